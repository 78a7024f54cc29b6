"""Double DQN with n-step returns and action masks."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces as gym_spaces
from pydantic import Field
from torch import Tensor

from a3c.algorithms.base import Metrics, RunContext
from a3c.algorithms.off_policy.backend import Backend, ReplayBatch
from a3c.algorithms.off_policy.base import OffPolicy
from a3c.algorithms.off_policy.n_step import Returns
from a3c.algorithms.off_policy.replay import RingBuffer
from a3c.algorithms.off_policy.settings import OffPolicySettings
from a3c.config import Config
from a3c.config.base import Float, Fraction, Int, Settings
from a3c.experience import Rollout
from a3c.models.off_policy import QNetwork
from a3c.support.trees import ArraySpec
from a3c.vector import Spaces


class DQNSettings(OffPolicySettings):
    """The `dqn.*` keys."""

    tau: Float = Field(default=0.03, gt=0, le=1)
    """The share of the way to the Q network that the target network moves in each update."""
    epsilon: Fraction = 0.05
    """The probability of a random action, once it has stopped falling."""
    epsilon_steps: Int = Field(default=10_000, ge=0)
    """Env steps after the warm-up over which that probability falls from 1 to `dqn.epsilon`."""


class NextMasks:
    """Records the actions that are allowed in the state that each step leads to.

    Envs give no mask for an episode's last state. Where a time limit makes its value count, the mask before stands in.
    """

    def __init__(self, choices: int) -> None:
        self.fields = {"next_masks": ArraySpec((choices,), np.bool_)}

    def record(self, envs: Any, rollout: Rollout, step: int) -> None:
        masks = rollout.action_masks
        assert masks is not None
        rollout.extras["next_masks"][step] = np.where(rollout.truncated[step, :, None], masks[step], masks[step + 1])


class DQNBackend(Backend):
    """Hands `DQN.learn` the next states' masks with each batch."""

    algorithm: "DQN"

    def learn(self, returns: Returns) -> Metrics:
        if (masks := self.algorithm.next_masks) is None:
            return super().learn(returns)
        return self.algorithm.learn(self.batch(returns), self.policy.tensor(masks[returns.last_rows]))


class DQN(OffPolicy):
    """Learns the value of each Discrete action, and explores epsilon-greedily.

    See "Deep Reinforcement Learning with Double Q-learning" (van Hasselt et al. 2016).
    """

    Settings: ClassVar[type[Settings]] = DQNSettings
    action_space = gym_spaces.Discrete
    reads_masks = True
    reference_backend = DQNBackend
    compiled_backend = "a3c.algorithms.off_policy.compiled_dqn:CompiledDQN"
    student = "a3c.algorithms.imitation.off_policy:DQNStudent"
    policy: QNetwork

    def __init__(self, policy: QNetwork, config: Config, context: RunContext) -> None:
        super().__init__(policy, config, context)
        self.target = copy.deepcopy(policy.body).requires_grad_(False)
        self.optimizer = self.make_optimizer(policy.body.parameters(), "Q network")
        self.next_masks: RingBuffer | None = None
        if policy.spaces.masked:
            self.next_masks = RingBuffer(config.dqn.buffer_size, (policy.action_size,), np.bool_)
            self.recorders = [*self.recorders, NextMasks(policy.action_size)]
            self.large_buffers = {**self.large_buffers, "next_masks": self.next_masks}

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        shared = {"rollout.steps": 16, "optim.schedule": "linear", "loss.gamma": 0.995}
        updates = {"dqn.batch": 64, "dqn.updates_per_step": 0.5, "dqn.n_steps": 3}
        return super().defaults(spaces) | shared | updates | {"dqn.noise_steps": 16, "dqn.search_steps": 200_000}

    def exploration(self) -> float:
        dqn, steps = self.config.dqn, max(self.replay.count - self.warm_up_steps, 0)
        return dqn.epsilon + (1 - dqn.epsilon) * (1 - steps / dqn.epsilon_steps if steps < dqn.epsilon_steps else 0)

    def remember(self, rollout: Rollout) -> None:
        if self.next_masks is not None:
            self.next_masks.extend(rollout.extras["next_masks"].reshape(rollout.size, -1))
        super().remember(rollout)

    def learn(self, batch: ReplayBatch, next_masks: Tensor | None = None) -> Metrics:
        targets = self.targets(batch, next_masks)
        values = self.policy.body(batch.states).gather(1, batch.actions[:, None])[:, 0]
        loss = (values - targets).square().mean()
        self.optimizer.step(loss)
        self.soft_update(self.target, self.policy.body, self.config.dqn.tau)
        means = {"train/batch_rewards": targets.mean().item(), "train/values": values.mean().item()}
        return means | {"train/loss_value": loss.item()}

    @torch.no_grad()
    def targets(self, batch: ReplayBatch, next_masks: Tensor | None) -> Tensor:
        """The Q network picks an allowed next action and the target network values it, which curbs overestimation."""
        best = self.policy.distribution.mode(self.policy.body(batch.next_states), next_masks)
        next_values: Tensor = self.target(batch.next_states).gather(1, best[:, None])[:, 0]
        return batch.rewards + batch.discounts * next_values

    def rescale_values(self, ratio: float) -> None:
        for body in (self.policy.body, self.target):
            QNetwork.layers_of(body).rescale(ratio)

    def metrics(self) -> Metrics:
        return {**super().metrics(), "train/epsilon": self.exploration}
