"""The envs on which the defaults are judged."""

from typing import Any

import gymnasium as gym
import numpy as np

CHOSEN_ON = [
    "CartPole-v1",
    "Acrobot-v1",
    "Pendulum-v1",
    "FrozenLake-v1",
    "LunarLander-v3",
    "Hopper-v5",
    "MiniGrid-Empty-Random-6x6-v0",
    "benchmarks.suite_envs:Boiler",
]
HELD_OUT = ["Taxi-v4", "LunarLanderContinuous-v3", "InvertedDoublePendulum-v5", "MiniGrid-LavaGapS5-v0"]


class Boiler(gym.Env[Any, Any]):
    """Hold 20 kg of water at a set temperature while it is drawn off. All is in SI units, the reward in joules."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gym.spaces.Box(0, 20_000, (1,))
    _HEAT_CAPACITY, _MASS, _INLET, _SECONDS = 4186.0, 20.0, 283.0, 10.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.kelvin, self.wanted = self.np_random.uniform(310, 340, 2)
        self.flow, self.steps = self.np_random.uniform(1e-5, 6e-5), 0
        return self._seen(), {}

    def _seen(self) -> Any:
        pascals = 3e5 - 4e13 * self.flow**2
        return np.array([self.kelvin, self.wanted, self.flow, pascals], np.float32)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        watts = float(action[0])
        drawn = 1000 * self.flow * self._HEAT_CAPACITY * (self.kelvin - self._INLET)
        self.kelvin += (watts - drawn) * self._SECONDS / (self._MASS * self._HEAT_CAPACITY)
        self.flow = min(max(self.flow + self.np_random.normal(0, 3e-6), 1e-5), 6e-5)
        self.steps += 1
        missed_joules = abs(self.kelvin - self.wanted) * self._MASS * self._HEAT_CAPACITY
        return self._seen(), -missed_joules, False, self.steps == 100, {}
