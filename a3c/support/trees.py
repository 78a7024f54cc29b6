"""Helpers for trees, in which observations and rollouts are held. A tree is an array, or a dict of trees."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Tree: TypeAlias = Any
Keys: TypeAlias = tuple[Any, ...]
"""The keys that lead to a part of a tree or of a nested space. The whole has none."""


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching leaves of trees that have the first one's keys. None stays None."""
    if isinstance(tree, dict):
        return {key: map_tree(function, value, *(other[key] for other in others)) for key, value in tree.items()}
    return None if tree is None else function(tree, *others)


def leaves(tree: Tree) -> Iterator[Any]:
    if isinstance(tree, dict):
        for value in tree.values():
            yield from leaves(value)
    elif tree is not None:
        yield tree


def part_at(tree: Tree, keys: Keys) -> Tree:
    return reduce(getitem, keys, tree)


def take(tree: Tree, index: Any) -> Tree:
    """Return the tree of `leaf[index]`."""
    return map_tree(lambda leaf: leaf[index], tree)


def put(tree: Tree, index: Any, values: Tree) -> None:
    """Set `leaf[index]` in each leaf of `tree` to the matching leaf of `values`."""
    if isinstance(tree, dict):
        for key, branch in tree.items():
            put(branch, index, values[key])
    else:
        tree[index] = values
