"""Convert and check action masks. `mask_lookup.py` finds where an env gives them."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Array

MASK_KEY = "action_mask"
MaskSource: TypeAlias = Literal["info", "method", "observation"]
_NAMES = {"info": f'info["{MASK_KEY}"]', "method": "action_masks()", "observation": f'observation["{MASK_KEY}"]'}


def choice_count(space: Space[Any]) -> int:
    """Return the number of entries in a mask for this action space."""
    return sum(part_sizes(space)) or math.prod(space.shape or ())


def part_sizes(space: Space[Any]) -> list[int]:
    """Return the number of choices in each part of a Discrete or MultiDiscrete action. MultiBinary has no parts."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


class MaskCheck:
    """Converts an env's masks to boolean rows, and refuses a mask that is malformed or allows no action."""

    def __init__(self, space: Space[Any], source: MaskSource | None = None) -> None:
        self._space, self._name = space, f"the env's {_NAMES[source]}" if source else "the action mask"
        self.size, sizes = choice_count(space), part_sizes(space)
        self._part_starts = np.cumsum([0, *sizes[:-1]]) if sizes else None

    def rows(self, masks: Any, count: int) -> Array:
        """Return `masks` as booleans [count, choices]. A MultiDiscrete's may be a tuple of one array a part."""
        if isinstance(masks, dict):
            masks = tuple(masks.values())
        if isinstance(masks, np.ndarray) and masks.dtype == object and masks.shape == (count,):
            # Gymnasium's vector envs collect lists and tuples like this, with None for an env that gave no mask.
            allowed = np.ones((1, self.size), np.bool_)
            return np.concatenate([allowed if mask is None else self.rows(mask, 1) for mask in masks])
        if isinstance(masks, tuple) or (isinstance(masks, list) and count == 1):
            masks = np.hstack([np.reshape(part, (count, -1)) for part in masks] or [np.zeros((count, 0))])
        given = np.asarray(masks)
        if given.dtype.kind not in "biuf":
            raise InputError(f"{self._name} must hold booleans, and is {masks!r:.100}")
        if self._part_starts is None and given.size == 2 * count * self.size:
            return self._from_pairs(given.reshape(count, -1, 2) != 0)
        if given.size != count * self.size:
            raise InputError(
                f"{self._name} has {given.size / count:g} entries, but {self._space} has {self.size} choices"
            )
        if given.dtype.kind == "f" and not given.min() >= 0:  # a mask that is added to the logits would be inverted
            raise InputError(f"{self._name} holds {given.min()}; it must be 1 where an action is allowed, and else 0")
        rows: Array = given.reshape(count, -1) != 0
        return rows

    def _from_pairs(self, pairs: Array) -> Array:
        """Convert sb3-contrib's MultiBinary masks, which say of each switch whether it may be off and on."""
        if not pairs[..., 0].all():
            raise InputError(
                f"{self._name} forbids a switch to be off; to force a switch on, use MultiDiscrete actions"
            )
        return pairs[..., 1].copy()

    def require_a_choice(self, rows: Array) -> None:
        if self._part_starts is None:
            return
        if not (has_choice := np.logical_or.reduceat(rows, self._part_starts, axis=1)).all():
            part = f" in part {has_choice.all(0).argmin()} of {self._space}" if len(self._part_starts) > 1 else ""
            raise InputError(
                f"{self._name} is all false{part}, so no action is allowed. It must be true where an action is "
                "allowed; end the episode, or allow an action that does nothing"
            )

    def __call__(self, masks: Any, count: int) -> Array:
        self.require_a_choice(rows := self.rows(masks, count))
        return rows

    def first_allowed(self, row: Array) -> Array:
        """Return an action that the mask allows, in the env's own form."""
        space = self._space
        if self._part_starts is None:
            return np.zeros(space.shape or (), space.dtype)
        assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        allowed = [part.argmax() for part in np.split(row, self._part_starts[1:])]
        return np.asarray(np.reshape(allowed, space.shape or ()) + space.start)

    def random_rows(self, count: int, rng: np.random.Generator) -> Array:
        """Return random masks that each allow some action."""
        rows = rng.random((count, self.size)) < 0.7
        if self._part_starts is not None:
            rows[:, self._part_starts] |= ~np.logical_or.reduceat(rows, self._part_starts, axis=1)
        return rows
