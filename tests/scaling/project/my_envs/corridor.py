"""A user's env, in a folder with no __init__.py, that reads a data file and imports another of the user's modules."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from witness import Witness


class Corridor(gym.Env):
    observation_space = gym.spaces.Box(-20, 20, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.length = int(Path(__file__).with_name("length.txt").read_text())
        self.witness = Witness()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = 0, 0
        return self.observe(), {}

    def step(self, action):
        self.witness.step()
        self.place += 1 if action else -1
        self.steps += 1
        return self.observe(), float(action), self.place == self.length, self.steps == 10, {"door": self.length}

    def lengthen(self, by):
        self.length += by

    def observe(self):
        return np.float32([self.place, self.np_random.normal()])
