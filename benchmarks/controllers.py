"""Rules of the kind that an engineer writes in a few minutes, and a sparse task, for `benchmarks.imitation`."""

import math
from typing import Any

import gymnasium as gym
import numpy as np


def cart_pole(observation: Any) -> int:
    """Push the way that the pole is turning, wherever it stands."""
    return int(observation[3] > 0)


def acrobot(observation: Any) -> int:
    """Swing the lower link the way that it is moving."""
    return 2 * int(observation[5] > 0)


def mountain_car(observation: Any) -> int:
    """Push the way that the car is moving."""
    return 2 * int(observation[1] > 0)


def pendulum(observation: Any) -> Any:
    """Pump energy in until the pendulum is nearly upright, and then hold it there with a PD controller."""
    cosine, sine, speed = observation
    if cosine > 0.85:
        return np.clip([-10 * sine - 2 * speed], -2, 2)
    missing = 15 * (1 - cosine) - speed**2 / 2
    return np.clip([np.copysign(1.0, speed) * missing], -1, 1)


class Courier(gym.Env[Any, Any]):
    """Steer a puck with inertia to five random addresses in turn. The only reward is a 1 for reaching the last."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (7,))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.address = self.np_random.uniform(-1, 1, (2, 2))
        self.velocity, self.left, self.steps = np.zeros(2), 5, 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.velocity = 0.9 * self.velocity + 0.02 * np.asarray(action)
        self.position, self.steps = self.position + self.velocity, self.steps + 1
        if math.dist(self.position, self.address) < 0.1:
            self.address, self.left = self.np_random.uniform(-1, 1, 2), self.left - 1
        return self._observe(), float(not self.left), not self.left, self.steps == 150, {}

    def _observe(self) -> Any:
        return np.array([*self.position, *self.velocity, *self.address, self.left], np.float32)


def courier(observation: Any) -> Any:
    """Steer to the address with a PD controller."""
    return np.clip(4 * (observation[4:6] - observation[:2]) - 15 * observation[2:4], -1, 1)
