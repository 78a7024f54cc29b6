"""Exploration noise that lasts for several steps.

Noise that is drawn afresh at each step cancels out, so the agent stays near its path and misses a distant reward. Here
each draw is held for a time from a zeta distribution, as in ez-greedy exploration (Dabney et al. 2021). It is the
random numbers that are held, and not the action, so the policy still follows its observations and its masks.
"""

import numpy as np

from a3c.support.trees import Array
from a3c.vector.step_buffer import StepBuffer

_ZETA_EXPONENT = 1.5


class HeldNoise:
    """Repeats each env's noise for some steps, but never into the next episode."""

    def __init__(self, buffer: StepBuffer, rng: np.random.Generator) -> None:
        self._buffer, self._rng = buffer, rng
        self._noise: Array | float = 0.0
        self._steps_left = np.zeros(buffer.rewards.shape[1], np.int64)

    def begin_rollout(self, longest: int) -> bool:
        """Prepare to hold noise for at most `longest` steps. Returns False if there is then nothing to `apply`."""
        if longest > 1:
            self._holds = np.minimum(self._rng.zipf(_ZETA_EXPONENT, self._buffer.rewards.shape), longest)
            self._steps_left = np.minimum(self._steps_left, longest - 1)
        return longest > 1

    def apply(self, noise: Array, row: int) -> None:
        """Overwrite that row's fresh `noise` [B, axes] in the envs that still hold an earlier draw."""
        # Before row 0, the buffer's last row is still that of the previous rollout.
        is_held = (self._steps_left > 0) & ~(self._buffer.terminated[row - 1] | self._buffer.truncated[row - 1])
        self._steps_left = np.where(is_held, self._steps_left, self._holds[row]) - 1
        np.copyto(noise, self._noise, where=is_held[:, None])
        self._noise = noise.copy()
