"""Give the lists in an observation their capacity, link them to the actions that pick from them, and pad them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from a3c.config.sections import ModelConfig
from a3c.errors import InputError
from a3c.support.trees import Array, Keys, Tree, part_at
from a3c.vector.actions import slices_of
from a3c.vector.list_spaces import ITEMS, LENGTH, USUAL_CAPACITY, ItemChoice, ItemList
from a3c.vector.masks import part_sizes
from a3c.vector.spaces import (
    item_choices_in,
    keyed_parts,
    lists_in,
    name_of,
    replace_parts,
    supported_space,
    with_capacities,
)


class ListSettings(NamedTuple):
    """The keys `model.choose_from` and `model.max_items`."""

    choose_from: Mapping[str, Any] = {}
    max_items: int | None = None

    @classmethod
    def of(cls, model: ModelConfig) -> "ListSettings":
        return cls(model.choose_from, model.max_items)

    def apply(self, observation: Space[Any], action: Space[Any]) -> tuple[Space[Any], Space[Any]]:
        """Return the spaces with an `ItemList` for each list, and an `ItemChoice` for each action that picks."""
        observation = supported_space(observation, reads_lists=True)
        lists = lists_in(observation)
        pickers = {keys: part for keys, part in keyed_parts(action) if isinstance(part, spaces.Discrete)}
        picks = {
            _find(part, pickers, f"model.choose_from.{part}: the action has no Discrete part"): _find(
                key, lists, f"model.choose_from.{part}: the observation has no Sequence"
            )
            for part, key in _dotted(self.choose_from)
        }
        capacities = {}
        for keys in lists:
            limits = [int(pickers[part].n) for part, picked in picks.items() if picked == keys]
            capacities[keys] = min([*limits, self.max_items] if self.max_items else limits, default=USUAL_CAPACITY)
        choices = {part: ItemChoice(1, int(pickers[part].start), keys) for part, keys in picks.items()}
        return with_capacities(observation, replace_parts(action, choices), capacities)


def _dotted(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", str(value)


def _dotted_name(keys: Keys) -> str:
    return ".".join(map(str, keys))


def _find(name: str, parts: Mapping[Keys, Any], problem: str) -> Keys:
    """Return the keys of the part with that dotted name. A space that is itself the only part goes by any name."""
    named = {_dotted_name(keys): keys for keys in parts}
    if () in parts or name in named:
        return named.get(name, ())
    raise InputError(f"{problem} named {name!r}; it has {', '.join(named) or 'none'}")


def unlinked_choices(observation: Space[Any], action: Space[Any]) -> list[str]:
    """Return the settings that would link a Discrete action to a list, if no action picks from any list yet."""
    if item_choices_in(action):
        return []
    pickers = [keys for keys, part in keyed_parts(action) if isinstance(part, spaces.Discrete)]
    return [
        f"model.choose_from.{_dotted_name(part) or 'action'}={_dotted_name(keys) or 'observation'}"
        for part in pickers
        for keys in lists_in(observation)
    ]


class ListPadder:
    """Replaces each list in an env's observation by the arrays of its `ItemList`. The other parts stay as they are."""

    def __init__(self, space: Space[Any]) -> None:
        self._readers = {keys: _ListReader(part, name_of(keys)) for keys, part in lists_in(space).items()}

    def pad(self, observation: Any, may_grow: bool = False) -> Tree:
        """Pad one observation. A list beyond its capacity is refused, unless the arrays `may_grow`."""
        return self._replaced(observation, lambda reader, items: reader.pad(items, may_grow))

    def pad_batch(self, observations: Any) -> Tree:
        """Pad a batch, in which a list is a sequence of each env's own, or is padded already. The arrays may grow."""
        return self._replaced(observations, _ListReader.pad_batch)

    def capacities(self, batch: Tree) -> dict[Keys, int]:
        """Return how many items each list of a padded batch has room for."""
        return {keys: np.shape(part_at(batch, keys)[ITEMS])[-2] for keys in self._readers}

    def _replaced(self, observation: Any, change: Callable[["_ListReader", Any], Tree]) -> Tree:
        for keys, reader in self._readers.items():
            try:
                items = part_at(observation, keys)
            except (LookupError, TypeError):
                raise InputError(f"{reader.name} is missing from {observation!r:.200}") from None
            observation = _with_part(observation, keys, change(reader, items))
        return observation


def _with_part(whole: Any, keys: Keys, part: Any) -> Any:
    if not keys:
        return part
    parts = dict(whole if isinstance(whole, Mapping) else enumerate(whole))
    return parts | {keys[0]: _with_part(parts[keys[0]], keys[1:], part)}


class _ListReader:
    def __init__(self, space: ItemList, name: str) -> None:
        self._space, self.name = space, name
        self._parts = [(keys, part, _one_hot_table(part)) for keys, part in keyed_parts(space.item)]

    def pad(self, items: Any, may_grow: bool) -> Tree:
        features = self._features(items)
        if (length := len(features)) > self._space.capacity and not may_grow:
            raise InputError(
                f"the env's {self.name} holds {length} items, and the limit is {self._space.capacity}. Raise "
                "model.max_items; an action that picks from the list also needs a choice for each item"
            )
        padded = np.zeros((max(self._space.capacity, length), self._space.features))
        padded[:length] = features
        return {ITEMS: padded, LENGTH: length}

    def pad_batch(self, lists: Any) -> Tree:
        if isinstance(lists, Mapping) and lists.keys() == {ITEMS, LENGTH}:
            return lists
        each = list(map(self._features, lists))
        lengths = np.array(list(map(len, each)), np.int64)
        padded = np.zeros((len(each), lengths.max(initial=self._space.capacity), self._space.features))
        for row, features in zip(padded, each, strict=True):
            row[: len(features)] = features
        return {ITEMS: padded, LENGTH: lengths}

    def _features(self, items: Any) -> Array:
        """Return [length, features] for a list as the env gives it."""
        with suppress(LookupError, TypeError, ValueError):
            columns = [self._columns(items, *part) for part in self._parts]
            return columns[0] if len(columns) == 1 else np.hstack(columns)
        raise InputError(f"{self.name} must be a list of items that fit {self._space.item}, and is {items!r:.200}")

    def _columns(self, items: Any, keys: Keys, part: Space[Any], one_hot: tuple[Array, Array] | None) -> Array:
        """Return the features of one part of all items. Raises `ValueError` if they do not fit that part."""
        if isinstance(items, Mapping) or self._space.is_stacked:
            values = np.asarray(part_at(items, keys), np.float64)
        else:
            values = np.asarray([part_at(item, keys) for item in items] if keys else list(items), np.float64)
        if len(values) and values.shape[1:] != part.shape:
            raise ValueError
        values = values.reshape(len(values), int(np.prod(part.shape or ())))
        if one_hot is None:
            return values
        matches: Array = values[:, one_hot[0]] == one_hot[1]
        if np.count_nonzero(matches) != values.size:
            raise ValueError
        return matches


def _one_hot_table(space: Space[Any]) -> tuple[Array, Array] | None:
    """Return for each one-hot feature of a category its axis and its value, or None if `space` is no category."""
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return None
    sizes = part_sizes(space)
    shifts = np.ravel(space.start) - [columns.start for columns in slices_of(sizes)]
    return np.repeat(np.arange(len(sizes)), sizes), np.arange(sum(sizes)) + np.repeat(shifts, sizes)
