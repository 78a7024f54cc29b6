"""Envs that are broken in the ways that a run should name. Most are a Gymnasium env with one fault added."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

Env = gym.Env[Any, Any]


def showing(id: str, kept: list[int]) -> Env:
    """Show only some of the observation's values."""
    space = spaces.Box(-np.inf, np.inf, (len(kept),))
    return TransformObservation(gym.make(id), lambda seen: seen[kept].astype(np.float32), space)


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
