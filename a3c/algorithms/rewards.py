"""The rewards that are learned from, as opposed to those that are reported."""

import math
from typing import Any, ClassVar

import numpy as np

from a3c.config.sections import RewardConfig
from a3c.experience import ArraySpec, Rollout
from a3c.models.normalization import RunningMoments
from a3c.trees import Array


class RunningReturns:
    """Records each env's discounted sum of past rewards, whose spread normalises the rewards."""

    fields: ClassVar = {"running_returns": ArraySpec((), np.float32)}

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma
        self.carried: Array | float = 0.0

    def record(self, envs: Any, rollout: Rollout, step: int) -> None:
        returns = self.gamma * self.carried + rollout.rewards[step]
        rollout.extras["running_returns"][step] = returns
        self.carried = returns * ~(rollout.terminated[step] | rollout.truncated[step])


def _least(moments: RunningMoments) -> float:
    """A smaller deviation is rounding error."""
    return max(1e-5 * abs(moments.mean.item()), 1e-15)


def learning_rewards(rollout: Rollout, config: RewardConfig, return_moments: RunningMoments) -> Array:
    """[T, B]."""
    scale = config.scale
    # Returns that have not varied yet say nothing about their scale.
    if config.normalize and (deviation := math.sqrt(return_moments.variance.item())) > _least(return_moments):
        scale /= deviation
    rewards: Array = rollout.rewards * np.float32(scale)
    return rewards if config.clip is None else rewards.clip(-config.clip, config.clip)
