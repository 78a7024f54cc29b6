"""Soft actor-critic with a learned temperature."""

import copy
import math
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from a3c.algorithms.base import Metrics, RunContext
from a3c.algorithms.off_policy.backend import ReplayBatch
from a3c.algorithms.off_policy.base import OffPolicy
from a3c.algorithms.off_policy.settings import OffPolicySettings
from a3c.config import Config
from a3c.config.base import Float, Int, Positive, Settings
from a3c.models.squashed import SquashedActor
from a3c.support.trees import Array
from a3c.vector import Spaces


class SACSettings(OffPolicySettings):
    """The `sac.*` keys, which PEBBLE reads too."""

    actor_every: Int = Field(default=1, ge=1)
    """The actor and the temperature learn in one of this many gradient updates."""
    target_every: Int = Field(default=1, ge=1)
    """The target critics move in one of this many gradient updates."""
    tau: Float = Field(default=0.005, gt=0, le=1)
    """The share of the way to the critics that the target critics move."""
    temperature: Positive = 0.1
    """The starting weight of the policy's entropy."""
    temperature_lr: Float | None = Field(default=None, ge=0)
    """The temperature's learning rate; null is `optim.lr`, and 0 keeps the temperature fixed."""
    target_entropy: Float | None = None
    """The entropy that the temperature steers to, for actions in -1..1; null is minus the number of action axes."""

    earlier_values: ClassVar = {
        3: {"search_steps": 0, "noise_steps": 1, "n_steps": 1, "hindsight": 0, "spare_updates_per_step": 0}
    }


class SAC(OffPolicy):
    """Maximises the return plus the policy's entropy, with twin critics and a tanh-squashed Gaussian actor.

    See "Soft Actor-Critic Algorithms and Applications" (Haarnoja et al. 2018).
    """

    Settings: ClassVar[type[Settings]] = SACSettings
    compiled_backend = "a3c.algorithms.off_policy.compiled_sac:CompiledSAC"
    student = "a3c.algorithms.imitation.off_policy:SACStudent"
    policy: SquashedActor

    def __init__(self, policy: SquashedActor, config: Config, context: RunContext) -> None:
        super().__init__(policy, config, context)
        sac = config.sac
        self.critics = self.make_critics(2)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_temperature = torch.tensor(math.log(sac.temperature), device=context.device, requires_grad=True)
        self.target_entropy = -policy.action_size if sac.target_entropy is None else sac.target_entropy
        self.critics_optimizer = self.make_optimizer(self.critics.parameters(), "critics")
        self.actor_optimizer = self.make_optimizer(policy.body.parameters(), "actor")
        lr = config.optim.lr if sac.temperature_lr is None else sac.temperature_lr
        self.temperature_optimizer = self.make_optimizer([self.log_temperature], "temperature", lr=lr, weight_decay=0)

    @classmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> SquashedActor:
        return SquashedActor(spaces, config.model)

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        shared = {"rollout.steps": 16, "optim.lr": 2e-3, "optim.schedule": "linear"}
        updates = {"sac.batch": 128, "sac.updates_per_step": 0.5, "sac.actor_every": 2, "sac.tau": 0.01}
        return super().defaults(spaces) | shared | updates | {"sac.n_steps": 3, "sac.search_steps": 200_000}

    def plan_update(self, size: int) -> tuple[Array, bool, float]:
        """Return the next update's noise [2, N, A], whether it trains the actor, and its tau, which may be 0.

        `CompiledSAC` calls this too, so that it takes the same random numbers as `learn`.
        """
        sac, count = self.config.sac, self.gradient_updates
        noise = self.rng.standard_normal((2, size, self.policy.action_size), np.float32)
        return noise, count % sac.actor_every == 0, sac.tau if count % sac.target_every == 0 else 0.0

    def learn(self, batch: ReplayBatch) -> Metrics:
        noise, trains_actor, tau = self.plan_update(len(batch.rewards))
        metrics = self.train_critics(batch, self.policy.tensor(noise[0]))
        if trains_actor:
            metrics |= self.train_actor(batch.states, self.policy.tensor(noise[1]))
        self.soft_update(self.target_critics, self.critics, tau)
        return metrics

    @torch.no_grad()
    def soft_targets(self, batch: ReplayBatch, noise: Tensor) -> Tensor:
        """Return r + gamma (min Q'(s', a') - temperature log pi(a' | s')) for each transition."""
        actions, log_probs = self.policy.draw(batch.next_states, noise)
        soft_values: Tensor = self.target_critics(batch.next_states, actions).amin(0) - self.temperature() * log_probs
        return batch.rewards + batch.discounts * soft_values

    def train_critics(self, batch: ReplayBatch, noise: Tensor) -> dict[str, float]:
        """Move both critics towards the soft targets."""
        targets = self.soft_targets(batch, noise)
        loss = (self.critics(batch.states, batch.actions) - targets).square().mean(1).sum()
        self.critics_optimizer.step(loss)
        return {"train/batch_rewards": targets.mean().item(), "train/loss_value": loss.item()}

    def train_actor(self, states: Tensor, noise: Tensor) -> dict[str, float]:
        """Move the actor towards higher soft values, and raise the temperature while its entropy is below target."""
        actions, log_probs = self.policy.draw(states, noise)
        values = self.critics(states, actions)
        loss = (self.temperature() * log_probs - values.amin(0)).mean()
        self.actor_optimizer.step(loss)
        entropy = -log_probs.mean().item()
        self.temperature_optimizer.step(self.log_temperature * (entropy - self.target_entropy))
        return {"train/values": values.mean().item(), "train/entropy": entropy, "train/loss_policy": loss.item()}

    def temperature(self) -> float:
        return self.log_temperature.exp().item()

    def rescale_values(self, ratio: float) -> None:
        super().rescale_values(ratio)
        if self.config.sac.temperature_lr != 0:  # the same entropy then needs a temperature in proportion
            self.log_temperature.detach().add_(math.log(ratio))

    def metrics(self) -> Metrics:
        return {**super().metrics(), "train/temperature": self.temperature}
