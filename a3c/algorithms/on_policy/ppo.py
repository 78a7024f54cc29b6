"""Proximal policy optimisation: several clipped passes over each batch."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Space, flatdim
from pydantic import Field
from torch import Tensor
from torch.optim import Optimizer

from a3c.algorithms.base import Metrics
from a3c.algorithms.on_policy.backend import Minibatches
from a3c.algorithms.on_policy.base import COMPILED_BACKEND, ActorCriticAlgorithm
from a3c.algorithms.on_policy.returns import GAE, PolicyGradient
from a3c.config import Config
from a3c.config.base import Int, Positive, Settings
from a3c.experience import Rollout
from a3c.kernels import tables
from a3c.models.actor_critic import ActorCritic
from a3c.support.trees import Array
from a3c.vector.actions import is_continuous
from a3c.vector.spaces import Spaces, has_grid, has_image

_KL_MARGIN = 1.5  # Spinning Up and Stable-Baselines3 use the same margin, so a `target_kl` carries over
_DEFAULTS = {
    "workers.envs": 8,
    "rollout.steps": 128,
    "optim.lr": 1e-3,
    "optim.schedule": "linear",
    "loss.gae_lambda": 0.95,
    "loss.entropy_coef": 0.003,
    "loss.normalize_advantage": True,
    "ppo.epochs": 10,
    "ppo.minibatches": 8,
}
_FOR_DISCRETE_ACTIONS = {"loss.entropy_coef": 0.02, "ppo.minibatches": 16}
_FEW_AXES, _LEAST_LOG_STD = 3, -1.5  # with so few axes, gentler settings only slow a short run
_FOR_GRIDS = {
    "model.grid_filters": 16,
    "model.hidden": [64],
    "model.activation": "relu",
    "optim.lr": 2e-3,
    "ppo.epochs": 2,
}
_FOR_IMAGES = {
    "workers.envs": 16,
    "rollout.steps": 32,
    "optim.lr": 5e-4,
    "loss.entropy_coef": 0.01,
    "ppo.epochs": 3,
    "ppo.minibatches": 4,
}


def _for_box_actions(actions: Space[Any]) -> dict[str, Any]:
    """Explore and update more gently where an action has many axes, since the noise and the change add up over them.

    With wide noise on every joint, a robot loses reward at each step, and so learns to end its episodes at once.
    """
    if (axes := flatdim(actions)) <= _FEW_AXES:
        return {}
    return {"model.log_std_init": round(max(-math.log2(axes / _FEW_AXES), _LEAST_LOG_STD), 2), "ppo.target_kl": 0.02}


class PPOSettings(Settings):
    """The `ppo.*` keys."""

    clip: Positive = 0.2
    """How far the probability ratio may move from 1."""
    epochs: Int = Field(default=4, ge=1, le=1000)
    """Passes over each batch."""
    minibatches: Int = Field(default=4, ge=1)
    """Gradient steps a pass."""
    target_kl: Positive | None = None
    """End an update at the first minibatch whose approximate KL divergence is above 1.5 times this."""
    asynchronous: bool = False
    """Let workers collect during the update. Faster when both take long, but not reproducible."""

    earlier_values: ClassVar = {2: {"target_kl": None}}


@dataclass
class ClippedSurrogate(PolicyGradient):
    """PPO's policy loss, which gains nothing from moving a probability ratio further than `clip` from 1."""

    kernel = tables.CLIPPED_SURROGATE
    clip: float

    def __call__(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> tuple[Tensor, float]:
        ratios = (log_probs - old_log_probs).exp()
        clipped = ratios.clamp(1 - self.clip, 1 + self.clip)
        loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
        return loss, int(torch.count_nonzero(clipped != ratios)) / len(ratios)


class PPO(ActorCriticAlgorithm):
    """Makes several passes over each batch, in shuffled minibatches, on a loss that keeps the policy near the old one.

    See "Proximal Policy Optimization Algorithms" (Schulman et al. 2017). Advantages come from GAE.

    Args:
        model: The `ActorCritic` to train.
        optimizer: A torch optimiser over any of the model's parameters. Its learning rate is the one at the start.
        config: The run's config. Its `ppo`, `loss`, `reward` and `optim` sections shape the update.
    """

    Settings = PPOSettings
    compiled_backend = COMPILED_BACKEND

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        super().__init__(model, optimizer, config)
        self.ppo = self.read_settings(config, PPOSettings)
        self.max_policy_lag = int(self.ppo.asynchronous)
        self.rng = np.random.default_rng(config.seed)

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        by_action = _for_box_actions(spaces.action) if is_continuous(spaces.action) else _FOR_DISCRETE_ACTIONS
        if has_image(spaces.observation):
            return super().defaults(spaces) | _DEFAULTS | _FOR_IMAGES
        return super().defaults(spaces) | _DEFAULTS | by_action | (_FOR_GRIDS if has_grid(spaces.observation) else {})

    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        ppo, gae = self.ppo, GAE(self.loss.gamma, self.loss.gae_lambda)
        units = rollout.width if self.policy.state_size else rollout.size  # a recurrent model trains on whole envs
        minibatches = Minibatches(
            orders=np.stack([self.rng.permutation(units) for _ in range(ppo.epochs)]),
            per_epoch=min(ppo.minibatches, units),
            max_kl=math.inf if ppo.target_kl is None else _KL_MARGIN * ppo.target_kl,
        )
        return self.backend.train_on_rollout(rollout, rewards, gae, ClippedSurrogate(ppo.clip), minibatches)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.rng.bit_generator.state = state["rng"]
