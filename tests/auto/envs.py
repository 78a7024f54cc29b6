"""Envs whose rewards have one of the traits that `algo=auto` looks for."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Slider(gym.Env):
    """A point that is pushed along a spring. `pays` names its reward."""

    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, pays="position", length=50):
        self.pays, self.length = pays, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = 0.0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        push, before = float(action[0]), self.position
        self.position, self.steps = 0.98 * before + push, self.steps + 1
        reward = {
            "position": self.position,
            "movement": self.position - before,  # the spring takes every gain back
            "control": -(push**2),
            "control and finds": 100 * (self.position > 7) - push**2,
            "control and position": 0.03 * self.position - push**2,
            "finds": float(self.position > 7),
            "wage": 1.0,
            "last": 100.0 if self.steps == self.length else self.position,
        }[self.pays]
        return np.array([self.position], np.float32), reward, False, self.steps == self.length, {}


class Single(Slider):
    """Only one can be open at a time, as with a robot."""

    is_open = False

    def __init__(self):
        super().__init__()
        assert not Single.is_open
        Single.is_open = True

    def close(self):
        Single.is_open = False
