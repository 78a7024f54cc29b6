"""The env of `from_sb3.py`."""

from typing import Any

import gymnasium as gym
import numpy as np


class Goal(gym.Env[Any, Any]):
    """Walk along a line to a goal that is `level` steps away, on either side."""

    observation_space = gym.spaces.Box(-4, 4, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, level: int = 1) -> None:
        self.level = level

    def set_level(self, level: int) -> None:
        self.level = level

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.offset, self.steps_left = self.level * int(self.np_random.choice([-1, 1])), self.level + 2
        return np.array([self.offset / 10], np.float32), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.offset += 1 if action else -1
        self.steps_left -= 1
        arrived = self.offset == 0
        observation = np.array([self.offset / 10], np.float32)
        return observation, float(arrived), arrived, not self.steps_left, {"is_success": arrived}
