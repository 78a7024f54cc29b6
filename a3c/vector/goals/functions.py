"""Call an env's `compute_reward` or `compute_terminated` on many goals, whether or not it is vectorised."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from a3c.support.trees import Array

_TRIALS = 3


class GoalFunction:
    """Maps N achieved goals, N desired goals and N infos to N floats.

    A function that is not vectorised may return a wrong result for a batch without raising, as a norm over all axes
    does. So it is given whole batches only after its first few results have equalled those of single calls.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._arguments = function, 3
        with suppress(ValueError):  # a compiled function may have no signature
            try:
                inspect.signature(function).bind(None, None, None)
            except TypeError:
                self._arguments = 2
        self._takes_batches, self._trials_left = True, _TRIALS

    def __call__(self, achieved: Array, desired: Array, infos: Array) -> Array:
        given = (achieved, desired, infos)[: self._arguments]
        together = self._together(given) if self._takes_batches else None
        if together is not None and not self._trials_left:
            return together
        try:
            singly = np.array([self._function(*each) for each in zip(*_copied(given), strict=True)], np.float64)
        except Exception:
            if together is None:
                raise
            self._trials_left = 0  # it takes nothing but batches
            return together
        singly = singly.reshape(len(achieved))
        self._takes_batches = together is not None and np.allclose(together, singly, rtol=1e-4, atol=0)
        self._trials_left = max(self._trials_left - 1, 0)
        return singly

    def _together(self, given: tuple[Array, ...]) -> Array | None:
        """Return the results of one call on the whole batch, or None if there is not one for each goal."""
        try:
            return np.asarray(self._function(*_copied(given)), np.float64).reshape(len(given[0]))
        except Exception:
            return None


def _copied(arrays: tuple[Array, ...]) -> list[Array]:
    """The env's function may work on its arguments in place."""
    return [array.copy() for array in arrays]
