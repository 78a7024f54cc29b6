"""The spaces that stand for a list of varying length, and for an action that picks one of its items."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.support.trees import Keys

ITEMS, LENGTH = "items", "length"
USUAL_CAPACITY = 64


class ItemList(spaces.Dict):
    """A `Sequence` as it is stored: `items` [capacity, features], of which the first `length` rows count.

    An item's features are those of `gymnasium.spaces.flatten`, so its categories are one-hot.

    Args:
        item: The space of one item, as `supported_space` gives it.
        capacity: The most items that the list can hold.
        is_stacked: Whether the env gives one array for each part of the items, as with `Sequence(stack=True)`.
    """

    def __init__(self, item: Space[Any], capacity: int, is_stacked: bool) -> None:
        self.item, self.capacity, self.is_stacked = item, capacity, is_stacked
        self.features: int = spaces.flatdim(item)
        items = spaces.Box(-np.inf, np.inf, (capacity, self.features))
        super().__init__([(ITEMS, items), (LENGTH, spaces.Discrete(capacity + 1))])

    def __repr__(self) -> str:
        return f"Sequence({self.item})"


class ItemChoice(spaces.Discrete):
    """A Discrete action that picks an item of the observation's list at `list_keys`. `n` is that list's capacity."""

    def __init__(self, n: int, start: int, list_keys: Keys) -> None:
        super().__init__(n, start=start)
        self.list_keys = list_keys
