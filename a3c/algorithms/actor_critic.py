"""What A3C, A2C, Hogwild and PPO share."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from a3c.algorithms.base import Algorithm, Metrics, RunContext
from a3c.algorithms.descent import Descent
from a3c.algorithms.losses import value_loss
from a3c.algorithms.returns import explained_variance, gae, standardized, td_errors
from a3c.algorithms.rewards import RunningReturns, learning_rewards
from a3c.config import Config
from a3c.environments import Spaces
from a3c.experience import Rollout
from a3c.models.actor_critic import ActorCritic
from a3c.optim import build_optimizer, schedule_factor
from a3c.trees import Array, take


class ActorCriticAlgorithm(Algorithm):
    policy: ActorCritic

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        self.policy, self.config = model, config
        self.descent = Descent(model.parameters(), optimizer, config.optim.max_grad_norm)
        self.recorders = [RunningReturns(config.loss.gamma)] if config.reward.normalize else []

    @classmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> ActorCritic:
        return ActorCritic(spaces.observation, spaces.action, config.model, masked=spaces.masked)

    @classmethod
    def build(cls, config: Config, spaces: Spaces, context: RunContext) -> Self:
        model = cls.build_policy(config, spaces).to(context.device).share_memory()
        return cls(model, build_optimizer(model.parameters(), config.optim).share_memory(), config)

    def update(self, rollout: Rollout, progress: float = 0.0) -> Metrics:
        rate = self.descent.scale_rate(schedule_factor(self.config.optim.schedule, progress))
        rewards = learning_rewards(rollout, self.config.reward, self.policy.return_moments)
        metrics = self.learn(rollout, rewards)
        # Afterwards, so that the update saw the observations as the workers did.
        if self.config.model.normalize_observations:
            self.policy.normalizer.update(self.policy.rows(take(rollout.observations, slice(-1))))
        return {**metrics, "train/learning_rate": rate}

    @abstractmethod
    def learn(self, rollout: Rollout, rewards: Array) -> Metrics: ...

    def estimate(
        self, rollout: Rollout, rewards: Array, log_probs: Array, values: Array, next_values: Array
    ) -> tuple[Array, Array, Metrics]:
        """Value targets and advantages, both [T, B], and their metrics. `log_probs` and `values` are [T * B]."""
        values = values.reshape(rewards.shape)
        errors = td_errors(rewards, values, next_values, rollout.terminated, self.config.loss.gamma)
        corrections, advantages = self.accumulate(errors, rollout, log_probs.reshape(rewards.shape))
        targets = values + corrections
        metrics: Metrics = {
            "train/advantage": advantages.mean,
            "train/values": values.mean,
            "train/batch_rewards": targets.mean,
            "train/explained_variance": lambda: explained_variance(values, targets),
        }
        return targets, standardized(advantages) if self.config.loss.normalize_advantage else advantages, metrics

    def accumulate(self, errors: Array, rollout: Rollout, log_probs: Array) -> tuple[Array, Array]:
        """Sum TD errors over time into the values' corrections and the advantages."""
        advantages = gae(errors, rollout.done, self.config.loss.gamma, self.config.loss.gae_lambda)
        return advantages, advantages

    def descend(self, loss_policy: Tensor, values: Tensor, targets: Array, entropies: Tensor) -> Metrics:
        """Add the value and entropy terms to a policy loss, and take one gradient step."""
        weights = self.config.loss
        loss_value, entropy = value_loss(values, self.policy.tensor(np.ravel(targets))), entropies.mean()
        loss = loss_policy.add(loss_value, alpha=weights.value_coef).sub(entropy, alpha=weights.entropy_coef)
        norm = self.descent.step(loss)
        return self.loss_metrics(norm, loss.item(), loss_policy.item(), loss_value.item(), entropy.item())

    def loss_metrics(self, norm: float, loss: float, loss_policy: float, loss_value: float, entropy: float) -> Metrics:
        return {
            "train/grad_norm": norm,
            "train/loss_policy": loss_policy,
            "train/loss_value": loss_value,
            "train/loss_entropy": -self.config.loss.entropy_coef * entropy,
            "train/loss_total": loss,
            "train/entropy": entropy,
        }

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.descent.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.descent.load_state_dict(state["optimizer"])
