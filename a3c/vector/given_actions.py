"""Check actions that no network of ours drew: those of a user's function, or of recorded episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Array, Keys
from a3c.vector.actions import join_action
from a3c.vector.list_spaces import ItemChoice
from a3c.vector.masks import mask_columns, part_sizes
from a3c.vector.spaces import keyed_parts, name_of


def checked_actions(space: Space[Any], given: Callable[[Keys], Any], masks: Array | None) -> Any:
    """Return a batch of actions as `EnvBatch.step` takes it. Box parts are clipped, as a policy's are.

    `given(keys)` returns the batch of the part with those keys. For an action that the space does not hold, or that its
    mask forbids, this raises an `InputError` whose message is a clause.
    """
    parts = []
    for (keys, part), columns in zip(keyed_parts(space), mask_columns(space), strict=True):
        name = name_of(keys, "action")
        try:
            values = given(keys)
        except (LookupError, TypeError):
            raise InputError(f"{name} is missing, and the actions are {space}") from None
        parts.append(
            _checked_part(part, _as_batch(part, values, name), None if masks is None else masks[:, columns], name)
        )
    return join_action(space, parts)


def fits_shape(batch: Array, shape: tuple[int, ...]) -> bool:
    """Return whether each row has that shape, apart from axes of length 1, as when a number stands for a Box of one."""
    return [size for size in batch.shape[1:] if size != 1] == [size for size in shape if size != 1]


def _as_batch(space: Space[Any], given: Any, name: str) -> Array:
    try:
        actions = np.asarray(given)
    except (TypeError, ValueError, RuntimeError):
        actions = np.asarray(None)
    if actions.dtype.kind not in "biuf":
        raise InputError(f"{name} is {given[0]!r:.100}, which is not in {space}")
    if not fits_shape(actions, shape := space.shape or ()):
        raise InputError(f"{name} has the shape {actions.shape[1:]}, and one of {space} has {shape}")
    return actions.reshape(len(actions), *shape).astype(np.float64)


def _checked_part(space: Space[Any], actions: Array, masks: Array | None, name: str) -> Array:
    def require(holds: Array, complaint: Callable[[], str]) -> None:
        if not holds.all():
            row = int(holds.reshape(len(actions), -1).all(1).argmin())
            shown = np.array2string(np.asarray(actions[row]), formatter={"float": "{:g}".format}, threshold=20)
            raise InputError(f"{name} is {shown}{f' at step {row}' * (len(actions) > 1)}, which {complaint()}")

    require(np.isfinite(actions), lambda: "is not finite")
    if isinstance(space, spaces.Box):
        clipped = actions.clip(space.low, space.high)
        return np.asarray(clipped if space.dtype.kind == "f" else np.rint(clipped), space.dtype)
    choices, sizes = (actions - getattr(space, "start", 0)).reshape(len(actions), -1), part_sizes(space)
    require((choices >= 0) & (choices < (sizes or 2)) & (choices % 1 == 0), lambda: f"is not in {space}")
    if masks is not None:
        places = choices.astype(np.int64) + np.cumsum([0, *sizes[:-1]])
        allowed = np.take_along_axis(masks, places, 1) if sizes else masks | (choices == 0)
        beyond = "lies beyond the end of the list, or which " * isinstance(space, ItemChoice)
        require(allowed, lambda: f"{beyond}the action mask forbids")
    return actions.astype(space.dtype)
