"""Convert and check action masks. `mask_lookup.py` finds where an env gives them.

A mask is stored as one row, which holds the choices of the action's discrete parts side by side.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Array, Keys, Tree, part_at
from a3c.vector.actions import action_parts, is_mixed, join_action, slices_of
from a3c.vector.list_spaces import LENGTH, ItemChoice
from a3c.vector.spaces import children_of, keyed_parts, name_of

MASK_KEY = "action_mask"
MaskSource: TypeAlias = Literal["info", "method", "observation"]
_NAMES = {"info": f'info["{MASK_KEY}"]', "method": "action_masks()", "observation": f'observation["{MASK_KEY}"]'}


class MaskLengthError(InputError):
    """A mask does not have one entry for each choice."""


def choice_count(space: Space[Any]) -> int:
    """Return the number of entries in a mask for this action space."""
    return mask_columns(space)[-1].stop  # type: ignore[no-any-return]


def mask_columns(space: Space[Any]) -> list[slice]:
    """Return where a mask's row has each of the `action_parts`. A Box has no columns."""
    return slices_of(
        math.prod(part.shape) if isinstance(part, spaces.MultiBinary) else sum(part_sizes(part))
        for part in action_parts(space)
    )


def part_sizes(space: Space[Any]) -> list[int]:
    """Return the number of choices on each axis of a Discrete or MultiDiscrete space. Other spaces have none."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def within_lists(space: Space[Any], observations: Tree, masks: Array | None) -> Array | None:
    """Return the rows `masks`, or free ones for None, with the picks beyond the end of each list forbidden too."""
    for part, columns in zip(action_parts(space), mask_columns(space), strict=True):
        if isinstance(part, ItemChoice):
            lengths = part_at(observations, part.list_keys)[LENGTH][:, None]
            masks = np.ones((len(lengths), choice_count(space)), np.bool_) if masks is None else masks.copy()
            masks[:, columns] &= (np.arange(part.n) < lengths) | (lengths == 0)  # an empty list leaves the choice open
    return masks


def mask_check(space: Space[Any], source: MaskSource | None = None) -> "MaskCheck":
    """Return the check of the masks for that action space. Its errors name the `source`."""
    name = f"the env's {_NAMES[source]}" if source else "the action mask"
    return MixedMaskCheck(space, name) if is_mixed(space) else MaskCheck(space, name)


class MaskCheck:
    """Converts an env's masks to boolean rows, and refuses a mask that is malformed or allows no action."""

    def __init__(self, space: Space[Any], name: str) -> None:
        self._space, self._name = space, name
        self.size, sizes = choice_count(space), part_sizes(space)
        self._part_starts = np.cumsum([0, *sizes[:-1]]) if sizes else None

    def rows(self, masks: Any, count: int, observations: Tree = None) -> Array:
        """Return `masks` as booleans [count, choices]. A MultiDiscrete's may be a tuple of one array a part.

        An action that picks from a list needs the `observations` that go with the masks, with their lists padded.
        """
        if isinstance(masks, np.ndarray) and masks.dtype == object and masks.shape == (count,):
            # Gymnasium's vector envs collect lists and tuples like this, with None for an env that gave no mask.
            allowed = np.ones((1, self.size), np.bool_)
            return np.concatenate([allowed if mask is None else self.rows(mask, 1) for mask in masks])
        given = self._as_array(masks, count, observations)
        if given.dtype.kind not in "biuf":
            raise InputError(f"{self._name} must hold booleans, and is {masks!r:.100}")
        if isinstance(self._space, spaces.MultiBinary) and given.size == 2 * count * self.size:
            return self._from_pairs(given.reshape(count, -1, 2) != 0)
        if given.size != count * self.size:
            raise MaskLengthError(
                f"{self._name} has {given.size / count:g} entries, but {self._space} has {self.size} choices"
            )
        if given.dtype.kind == "f" and not given.min() >= 0:  # a mask that is added to the logits would be inverted
            raise InputError(f"{self._name} holds {given.min()}; it must be 1 where an action is allowed, and else 0")
        rows: Array = given.reshape(count, -1) != 0
        return rows

    def _as_array(self, masks: Any, count: int, observations: Tree) -> Array:
        if isinstance(self._space, ItemChoice):
            lengths = np.ravel(part_at(observations, self._space.list_keys)[LENGTH]).astype(int)
            if len(each := [masks] if count == 1 else masks) != count:
                raise InputError(f"{self._name} must hold a mask for each of the {count} observations")
            return np.array(list(map(self._fitted, map(np.ravel, each), lengths)))
        if isinstance(masks, dict):
            masks = tuple(masks.values())
        if isinstance(masks, tuple) or (isinstance(masks, list) and count == 1):
            return np.hstack([np.reshape(part, (count, -1)) for part in masks] or [np.zeros((count, 0))])
        return np.asarray(masks)

    def _fitted(self, mask: Array, length: int) -> Array:
        """Fit a mask for the items of a list to the list's capacity. An empty list leaves the choice open."""
        if len(mask) < length:
            raise InputError(f"{self._name} has {len(mask)} entries, but the list has {length} items")
        fitted = np.zeros(self.size, mask.dtype) if length else np.ones(self.size, np.bool_)
        fitted[:length] = mask[:length]
        return fitted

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
            part += " within the list" * isinstance(self._space, ItemChoice)
            raise InputError(
                f"{self._name} is all false{part}, so no action is allowed. It must be true where an action is "
                "allowed; end the episode, or allow an action that does nothing"
            )

    def __call__(self, masks: Any, count: int, observations: Tree = None) -> Array:
        self.require_a_choice(rows := self.rows(masks, count, observations))
        return rows

    def by_part(self, masks: Any) -> Iterator[tuple[Any, "MaskCheck", slice]]:
        """Yield each array in `masks`, with the check that reads it and the columns that it fills in a row."""
        if not isinstance(masks, dict):
            yield masks, self, slice(0, self.size)
            return
        for mask, columns in zip(masks.values(), slices_of(part_sizes(self._space)), strict=True):
            yield mask, MaskCheck(spaces.Discrete(columns.stop - columns.start), self._name), columns

    def entries_among(self, width: int) -> slice:
        """Return which of the `width` entries of an env's mask stand for the choices."""
        has_pairs = isinstance(self._space, spaces.MultiBinary) and width == 2 * self.size
        return slice(1, None, 2) if has_pairs else slice(self.size)

    def first_allowed(self, row: Array) -> Any:
        """Return an action that the mask allows, in the env's own form."""
        space = self._space
        if isinstance(space, spaces.Box):
            return np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)
        if self._part_starts is None:
            return np.zeros(space.shape or (), space.dtype)
        assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        allowed = [part.argmax() for part in np.split(row, self._part_starts[1:])]
        return np.asarray(np.reshape(allowed, space.shape or ()) + space.start)

    def random_rows(self, count: int, rng: np.random.Generator) -> Array:
        """Return random masks that each allow some action."""
        rows = rng.random((count, self.size)) < 0.7
        if isinstance(self._space, ItemChoice):
            rows[:, 0] = True  # the list may have no other item
        if self._part_starts is not None:
            rows[:, self._part_starts] |= ~np.logical_or.reduceat(rows, self._part_starts, axis=1)
        return rows


class MixedMaskCheck(MaskCheck):
    """The masks of a Dict or Tuple action are nested as it is. A part that has no mask, or None, is free.

    One array stands for all the discrete parts side by side.
    """

    def __init__(self, space: Space[Any], name: str) -> None:
        super().__init__(space, name)
        self._parts = {
            keys: (MaskCheck(part, name_of(keys, name)), columns)
            for (keys, part), columns in zip(keyed_parts(space), mask_columns(space), strict=True)
        }

    def _as_array(self, masks: Any, count: int, observations: Tree) -> Array:
        if not self._is_nested(self._space, masks):
            flat = np.array(masks)
            if flat.size == count * self.size:
                flat = flat.reshape(count, self.size)
                for check, columns in self._parts.values():
                    if isinstance(check._space, ItemChoice):
                        flat[:, columns] = check.rows(flat[:, columns], count, observations)
            return flat
        rows = np.ones((count, self.size), np.bool_)
        for keys, mask, is_given in self._given(masks, self._space, ()):
            check, columns = self._parts[keys]
            np.copyto(rows[:, columns], check.rows(mask, count, observations), where=np.reshape(is_given, (-1, 1)))
        return rows

    def by_part(self, masks: Any) -> Iterator[tuple[Any, MaskCheck, slice]]:
        if self._is_nested(self._space, masks):
            yield from ((mask, *self._parts[keys]) for keys, mask, _ in self._given(masks, self._space, ()))
        else:
            yield from super().by_part(masks)

    def _given(self, masks: Any, space: Space[Any], keys: Keys) -> Iterator[tuple[Keys, Any, Any]]:
        """Yield the keys of each part that has a mask, that mask, and which envs of a vector env gave it."""
        name = name_of(keys, self._name)
        if not self._is_nested(space, masks):
            raise InputError(f"{name} must hold a mask for each part of {space}, and is {masks!r:.100}")
        given, children = dict(masks if isinstance(masks, Mapping) else enumerate(masks)), children_of(space)
        for key, mask in given.items():
            if key not in children and not (str(key).startswith("_") and str(key)[1:] in given):
                raise InputError(f"{name} has {key!r}, and the action's parts are {', '.join(map(repr, children))}")
            if key not in children or mask is None:
                continue
            if is_mixed(children[key]):
                yield from self._given(mask, children[key], (*keys, key))
            elif isinstance(children[key], spaces.Box):
                raise InputError(f"{name}[{key!r}] cannot apply to a Box; leave that part out, or make it None")
            else:
                yield (*keys, key), mask, given.get(f"_{key}", True)

    @staticmethod
    def _is_nested(space: Space[Any], masks: Any) -> bool:
        is_listed = isinstance(masks, tuple | list) and not any(map(np.isscalar, masks))
        return isinstance(masks, Mapping) or (
            is_listed and isinstance(space, spaces.Tuple) and len(masks) == len(space)
        )

    def require_a_choice(self, rows: Array) -> None:
        for check, columns in self._parts.values():
            check.require_a_choice(rows[:, columns])

    def first_allowed(self, row: Array) -> Any:
        return join_action(self._space, [check.first_allowed(row[columns]) for check, columns in self._parts.values()])

    def random_rows(self, count: int, rng: np.random.Generator) -> Array:
        return np.hstack([check.random_rows(count, rng) for check, _ in self._parts.values()])
