from typing import ClassVar

import gymnasium as gym
import numpy as np

from a3c.vector import Spaces
from tests.episodic.helpers import make_rollout

SPACES = Spaces(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Box(-2, 2, (1,)))


def box_rollout(rewards, **keywords):
    """The action at [t, b] is its reward over 100."""
    return make_rollout(rewards, actions=np.array(rewards, np.float32)[..., None] / 100, **keywords)


class Follow(gym.Env):
    """Ten steps, each costing the distance of the action in 0..2 from 1 + the observation. Chance is about -7."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(0, 2, (1,))

    def __init__(self, render_mode=None, sign=1):
        self.sign = sign

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._move(), {}

    def step(self, action):
        reward = -self.sign * abs(float(action[0] - 1 - self.target[0]))
        self.steps += 1
        return self._move(), reward, False, self.steps == 10, {}

    def _move(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target

    def render(self):
        """A grey whose level is the observation."""
        return np.full((16, 16, 3), 127.5 * (1 + self.target[0]), np.uint8)
