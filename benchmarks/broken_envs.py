"""Envs that are broken in the ways that a run should name. Most are a Gymnasium env with one fault added."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward

Env = gym.Env[Any, Any]


def showing(id: str, kept: list[int]) -> Env:
    """Show only some of the observation's values."""
    space = spaces.Box(-np.inf, np.inf, (len(kept),))
    return TransformObservation(gym.make(id), lambda seen: seen[kept].astype(np.float32), space)


def unrewarded(id: str) -> Env:
    return TransformReward(gym.make(id), lambda _: 0.0)


def blind(id: str) -> Env:
    return TransformObservation(env := gym.make(id), np.zeros_like, env.observation_space)


def numb(id: str) -> Env:
    """Take the same action, whichever the agent chooses."""
    env = gym.make(id)
    env.action_space.seed(0)
    fixed = env.action_space.sample()
    return TransformAction(env, lambda _: fixed, env.action_space)


class Unplugged(gym.Wrapper[Any, Any, Any, Any]):
    """Charges for the action, but applies none."""

    def __init__(self, id: str) -> None:
        super().__init__(gym.make(id))

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(np.zeros_like(action))
        return observation, float(reward) - 0.1 * float(action @ action), *rest


class Stale(gym.Wrapper[Any, Any, Any, Any]):
    """Shows the first observation for the whole episode."""

    def __init__(self, id: str) -> None:
        super().__init__(gym.make(id))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._first, info = self.env.reset(seed=seed)
        return self._first, info

    def step(self, action: Any) -> Any:
        return self._first, *self.env.step(action)[1:]


class Misseeded(gym.Wrapper[Any, Any, Any, Any]):
    """Resets with one seed `always`, or only `by default`, or `never` with any."""

    def __init__(self, env: str | Env, when: str = "always") -> None:
        super().__init__(gym.make(env) if isinstance(env, str) else env)
        self._when = when

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seeds = {"always": 42, "by default": 42 if seed is None else seed, "never": None}
        return self.env.reset(seed=seeds[self._when])


class Market(gym.Env[Any, Any]):
    """Shows the position taken, but pays the price's change whatever that is."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps, change = self._steps + 1, self.np_random.normal()
        return np.array([change, action - 1], np.float32), change, False, self._steps == 50, {}


class Recall(gym.Env[Any, Any]):
    """A cue is shown at step `shown_at`, among noise, and the last action must repeat it."""

    def __init__(self, length: int = 8, cues: int = 2, shown_at: int = 0, noise: int = 2) -> None:
        self.observation_space, self.action_space = spaces.Box(-9, 9, (cues + 1 + noise,)), spaces.Discrete(cues)
        self._length, self._cues, self._shown_at, self._noise = length, cues, shown_at, noise

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._steps = self.np_random.integers(self._cues), 0
        return self._seen(), {}

    def _seen(self) -> Any:
        cue = (np.arange(self._cues) == self._cue) & (self._steps == self._shown_at)
        return np.r_[cue, self._steps == self._length - 1, self.np_random.normal(size=self._noise)].astype(np.float32)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        ended = self._steps == self._length
        return self._seen(), float(ended and action == self._cue), ended, False, {}
