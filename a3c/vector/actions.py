"""Convert mixed actions, those of a Dict or Tuple space, between the env's form and rows of numbers.

A batch of them is a dict or tuple of arrays, as in Gymnasium's vector envs. Other actions are plain arrays throughout.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeGuard

import numpy as np
from gymnasium import Space, spaces

from a3c.support.trees import Array, ArraySpec, part_at
from a3c.vector.spaces import keyed_parts


def is_mixed(space: Space[Any]) -> TypeGuard["spaces.Dict | spaces.Tuple[Any]"]:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def action_parts(space: Space[Any]) -> list[Space[Any]]:
    """Return the leaves of an action space, in its own order. A space that is not mixed is its only part."""
    return [part for _, part in keyed_parts(space)]


def is_continuous(space: Space[Any]) -> bool:
    """Return whether every part of the action is a Box, so that no mask can apply."""
    return all(isinstance(part, spaces.Box) for part in action_parts(space))


def slices_of(sizes: Iterable[int], first: int = 0) -> list[slice]:
    """Return where pieces of these sizes lie when they are put side by side, from the column `first` on."""
    return [slice(start, end) for start, end in pairwise(accumulate(sizes, initial=first))]


def split_action(space: Space[Any], action: Any) -> list[Any]:
    """Return the value of each of the `action_parts`, for one action or a batch."""
    return [part_at(action, keys) for keys, _ in keyed_parts(space)]


def join_action(space: Space[Any], values: Iterable[Any]) -> Any:
    """Undo `split_action`."""
    return _joined(space, iter(values))


def _joined(space: Space[Any], values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _joined(part, values) for key, part in space.spaces.items()}
    return tuple([_joined(part, values) for part in space.spaces]) if isinstance(space, spaces.Tuple) else next(values)


def stack_actions(space: Space[Any], actions: Sequence[Any]) -> Any:
    """Return single actions as a batch."""
    parts = keyed_parts(space)
    return join_action(space, [np.asarray([part_at(one, keys) for one in actions], part.dtype) for keys, part in parts])


def unstack_actions(space: Space[Any], batch: Any) -> Any:
    """Return the actions of a batch, one by one. Discrete ones are Python ints, which most envs are quicker with."""
    if isinstance(space, spaces.Discrete):
        return batch.tolist()
    if isinstance(space, spaces.Dict):
        columns = [unstack_actions(part, batch[key]) for key, part in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(unstack_actions, space.spaces, batch), strict=True))
    return batch


class ActionRows:
    """Holds a batch of actions in one array. A mixed action is a row of float64, with its parts side by side."""

    def __init__(self, space: Space[Any]) -> None:
        self._space, self._parts, self._is_mixed = space, action_parts(space), is_mixed(space)
        self._columns = slices_of(math.prod(part.shape or ()) for part in self._parts)
        row = ArraySpec((self._columns[-1].stop,), np.float64)
        self.spec = row if self._is_mixed else ArraySpec(space.shape or (), space.dtype)

    def pack(self, batch: Any) -> Any:
        if not self._is_mixed:
            return batch
        return np.hstack([values.reshape(len(values), -1) for values in split_action(self._space, batch)])

    def unpack(self, rows: Array) -> Any:
        """Return the batch that `rows` hold, as new arrays, since an env may keep or change its actions."""
        return self.from_numbers(rows) if self._is_mixed else rows.copy()

    def from_numbers(self, rows: Array) -> Any:
        """Return the batch whose actions have the numbers in `rows` [N, axes], each part in its own shape and type."""
        values = [_as_part(part, rows[:, columns]) for part, columns in zip(self._parts, self._columns, strict=True)]
        return join_action(self._space, values)


def _as_part(space: Space[Any], columns: Array) -> Array:
    values = columns if np.dtype(space.dtype).kind == "f" else np.rint(columns)
    return values.reshape(-1, *(space.shape or ())).astype(space.dtype)
