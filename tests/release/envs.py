"""The envs that stored fixtures name. Their spaces and their behaviour must never change."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Levels(gym.Env):
    """Name which of three levels is shown, ten times. Its observations are float64."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), np.float64), spaces.Discrete(3)

    def observe(self):
        return np.array([1000.0 + 10 * self.level])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.level = 0, int(self.np_random.integers(3))
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(action == self.level), self.steps == 10, False, {}


class MaskedByMethod(Levels):
    """Format 2 ignored this mask."""

    def action_masks(self):
        return np.arange(3) != (self.level + 1) % 3


class MaskInObservation(Levels):
    """Format 2 read this mask as one more input."""

    observation_space = spaces.Dict(level=Levels.observation_space, action_mask=spaces.MultiBinary(3))

    def observe(self):
        return {"level": super().observe(), "action_mask": np.int8(np.arange(3) != (self.level + 1) % 3)}
