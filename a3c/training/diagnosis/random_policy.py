"""The policy that takes every allowed action with equal probability."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.support.trees import Array, Tree, take
from a3c.vector.actions import action_parts, join_action, slices_of
from a3c.vector.masks import mask_columns, part_sizes
from a3c.vector.spaces import bounded_axes


class RandomPolicy:
    """Acts uniformly within the masks and the bounds. It is used as a `Policy` is.

    On an axis that lacks a bound it draws from a standard normal, as an untrained agent does. The space's own `sample`
    is several times slower than a cheap env's step, and would change the space's generator.
    """

    def __init__(self, space: Space[Any], seed: int) -> None:
        self._space, rng = space, np.random.default_rng(seed)
        parts = zip(action_parts(space), mask_columns(space), strict=True)
        self._parts = [(_RandomPart(part, rng), columns) for part, columns in parts]

    def initial_state(self, count: int) -> Array:
        return np.zeros((count, 0), np.float32)

    def act(self, observations: Tree, state: Array, action_masks: Array | None) -> tuple[Any, Array]:
        return self.draw(len(state), action_masks), state

    def draw(self, count: int, masks: Array | None) -> Any:
        """Return `count` actions in the env's own form. `masks` has a row for each, or one for all."""
        values = [part.draw(count, take(masks, np.s_[:, columns])) for part, columns in self._parts]
        return join_action(self._space, values)


class _RandomPart:
    """Draws one of the `action_parts`."""

    def __init__(self, space: Space[Any], rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self._choices, self._parts = spaces.flatdim(space), slices_of(part_sizes(space))
        if isinstance(space, spaces.Box):
            self._bounded = bounded_axes(space)
            self._low, self._high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
            self._origin = np.where(self._bounded, self._low, np.clip(0, self._low, self._high))
            self._span = np.where(self._bounded, self._high, self._origin) - self._origin

    def draw(self, count: int, masks: Array | None) -> Array:
        space, uniform = self._space, self._rng.random((count, self._choices))
        shape = count, *(space.shape or ())
        if isinstance(space, spaces.Box):
            return self._continuous(uniform).reshape(shape).astype(space.dtype)
        scores = uniform if masks is None else np.where(masks, uniform, -1.0)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            chosen = np.array([scores[:, part].argmax(1) for part in self._parts]).T
            return np.asarray(chosen.reshape(shape) + space.start, space.dtype)
        return (scores >= 0.5).reshape(shape).astype(space.dtype)

    def _continuous(self, uniform: Array) -> Array:
        is_whole = np.dtype(self._space.dtype).kind != "f"
        values: Array = self._origin + uniform * (self._span + is_whole)
        if not self._bounded.all():
            values = np.where(self._bounded, values, self._origin + self._rng.standard_normal(uniform.shape))
        return (np.floor(values) if is_whole else values).clip(self._low, self._high)
