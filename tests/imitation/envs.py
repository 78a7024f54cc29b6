"""Envs with their teachers."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Lock(gym.Env):
    """Pays 1 for twenty right answers in a row, and ends at a wrong one. Chance opens it once in 4**20 episodes."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Discrete(4)

    def _ask(self):
        corner = self.np_random.choice([-1, 1], 2) * self.np_random.uniform(0.1, 1, 2)
        self.seen = np.array([*corner, self.steps], np.float32)
        return self.seen.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._ask(), {}

    def is_right(self, action):
        return action == picks(self.seen)

    def step(self, action):
        is_right, self.steps = self.is_right(action), self.steps + 1
        is_open = is_right and self.steps == 20
        return self._ask(), float(is_open), is_open or not is_right, False, {}


class Dial(Lock):
    """The lock with a continuous answer, which chance gets right one time in four."""

    action_space = spaces.Box(0, 10, (1,))

    def is_right(self, action):
        return abs(action[0] - turns(self.seen)[0]) < 1.25


def picks(observation):
    return 2 * (observation[0] > 0) + (observation[1] > 0)


def turns(observation):
    return 5 + 3 * observation[:1]
