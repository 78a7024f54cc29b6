"""What A3C, A2C, Hogwild and PPO share."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from a3c.algorithms.base import Algorithm, Metrics, RunContext
from a3c.algorithms.losses import value_loss
from a3c.algorithms.returns import explained_variance, gae, standardized, td_errors
from a3c.algorithms.rewards import RunningReturns, learning_rewards
from a3c.compiled.choice import choose
from a3c.config import Config
from a3c.experience import Rollout
from a3c.gradient_descent import Descent
from a3c.models.actor_critic import ActorCritic
from a3c.optim import build_optimizer, schedule_factor
from a3c.trees import Array, take
from a3c.vector import Spaces

if TYPE_CHECKING:
    from a3c.compiled.policy_gradient import CompiledActorCritic, Outcome


class ActorCriticAlgorithm(Algorithm):
    policy: ActorCritic
    kernel: "CompiledActorCritic | None" = None

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        self.policy, self.config = model, config
        self.descent = Descent(model.parameters(), optimizer, config.optim.max_grad_norm)
        self.recorders = [RunningReturns(config.loss.gamma)] if config.reward.normalize else []
        self._choose()
        self._chosen_for: object = None  # the model may yet be changed before the first update

    def _choose(self) -> None:
        self.close()
        self.choice = choose(self.config.compiled, self.policy, type(self), self.descent.optimizer)
        self.kernel = None
        if self.choice.learning:
            from a3c.compiled.policy_gradient import CompiledActorCritic

            self.kernel = CompiledActorCritic(self.policy, self.descent)

    def _circumstances(self) -> object:
        """What a caller may change between updates, and a kernel would miss: by sharing, moving, or freezing."""
        weights, optimizer = self.policy.weights(), self.descent.optimizer
        moments = next(iter(optimizer.state.values())).values() if self.kernel else ()
        addresses = [tensor.data_ptr() for tensor in (*weights, optimizer.param_groups[0]["params"][0], *moments)]
        return addresses, len(optimizer.param_groups), [tensor.requires_grad for tensor in weights]

    def __getstate__(self) -> dict[str, Any]:
        """A kernel is bound to this process's memory."""
        return vars(self) | {"kernel": None, "_chosen_for": None}

    @classmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> ActorCritic:
        return ActorCritic(spaces.observation, spaces.action, config.model, masked=spaces.masked)

    @classmethod
    def build(cls, config: Config, spaces: Spaces, context: RunContext) -> Self:
        model = cls.build_policy(config, spaces).to(context.device).share_memory()
        return cls(model, build_optimizer(model.parameters(), config.optim).share_memory(), config)

    def update(self, rollout: Rollout, progress: float = 0.0) -> Metrics:
        rate = self.descent.scale_rate(schedule_factor(self.config.optim.schedule, progress))
        if self._circumstances() != self._chosen_for:
            self._choose()
            self._chosen_for = self._circumstances()
        policy, kernel = self.policy, self.kernel
        if self.config.reward.normalize:
            returns = rollout.extras["running_returns"]
            if kernel:
                kernel.merge_returns(returns.reshape(-1, 1))
            else:
                policy.return_moments.update(policy.rows(returns))
        metrics = self.learn(rollout, learning_rewards(rollout, self.config.reward, policy.return_moments))
        # Afterwards, so that the update saw the observations as the workers did.
        if self.config.model.normalize_observations:
            seen = take(rollout.observations, slice(-1))
            if kernel:
                kernel.merge_observations(seen)
            else:
                policy.normalizer.update(policy.rows(seen))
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
        metrics = _estimate_metrics(values, targets, advantages)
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

    def outcome_metrics(self, outcome: "Outcome") -> Metrics:
        return {**_estimate_metrics(*outcome.estimates), **self.loss_metrics(*outcome.losses)}

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.descent.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.descent.load_state_dict(state["optimizer"])

    def close(self) -> None:
        if self.kernel:
            self.kernel.close()


def _estimate_metrics(values: Array, targets: Array, advantages: Array) -> Metrics:
    return {
        "train/advantage": advantages.mean,
        "train/values": values.mean,
        "train/batch_rewards": targets.mean,
        "train/explained_variance": lambda: explained_variance(values, targets),
    }
