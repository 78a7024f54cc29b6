"""Proximal policy optimisation: several clipped passes over each batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from a3c.algorithms.base import Metrics
from a3c.algorithms.losses import clipped_policy_loss
from a3c.algorithms.policy_gradient import ActorCriticAlgorithm
from a3c.config import Config
from a3c.experience import Rollout
from a3c.models.actor_critic import ActorCritic
from a3c.trees import Array, map_tree, take


class PPO(ActorCriticAlgorithm):
    has_kernel = True

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        super().__init__(model, optimizer, config)
        self.max_policy_lag = int(config.ppo.asynchronous)
        self.rng = np.random.default_rng(config.seed)

    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        clip, tensor = self.config.ppo.clip, self.policy.tensor
        if self.kernel:
            orders = np.stack([self.rng.permutation(rollout.size) for _ in range(self.config.ppo.epochs)])
            parts = min(self.config.ppo.minibatches, rollout.size)
            done = self.kernel.update(
                rollout, rewards, self.config.loss, ratio_clip=clip, epochs=orders, minibatches=parts
            )
            clipping = {"train/approx_kl": done.approx_kl, "train/clip_fraction": done.clip_fraction}
            return {**self.outcome_metrics(done), **clipping}
        with torch.no_grad():
            targets, advantages, estimates = self.estimate(rollout, rewards, *self.policy.unroll(rollout).arrays())
        for _ in range(self.config.ppo.epochs):
            for index, (log_probs, entropies, values) in self._minibatches(rollout):
                log_ratios = log_probs - tensor(rollout.log_probs[index].ravel())
                ratios = log_ratios.exp()
                loss_policy = clipped_policy_loss(ratios, tensor(advantages[index].ravel()), clip)
                losses = self.descend(loss_policy, values, targets[index], entropies)
        return {
            **estimates,
            **losses,
            "train/approx_kl": lambda: (ratios - 1 - log_ratios).mean().item(),
            "train/clip_fraction": lambda: ((ratios - 1).abs() > clip).float().mean().item(),
        }

    def _minibatches(self, rollout: Rollout) -> Iterator[tuple[Any, tuple[Tensor, Tensor, Tensor]]]:
        """An index into [T, B] arrays, and the scores there. A recurrent model takes whole columns."""
        units = rollout.width if self.policy.state_size else rollout.size
        for chosen in np.array_split(self.rng.permutation(units), min(self.config.ppo.minibatches, units)):
            if self.policy.state_size:
                yield np.s_[:, chosen], self.policy.unroll(rollout.columns(chosen))[:3]
            else:
                index = np.divmod(chosen, rollout.width)
                inputs = (rollout.observations, rollout.actions, rollout.action_masks)
                yield index, self.policy.score(*(map_tree(self.policy.tensor, take(part, index)) for part in inputs))

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.rng.bit_generator.state = state["rng"]
