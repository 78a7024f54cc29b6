"""Describe to the kernels how an observation becomes a network's features, with the layers for grids and lists."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from torch import nn

from a3c.bindings.grids import as_strips, convolve, convolved_size
from a3c.bindings.layout import Layout, Rows, Unsupported, exactly, make_table
from a3c.bindings.lists import ListRows, pool, pooled_size
from a3c.kernels import tables
from a3c.models.encoders import Concatenated, Convolutions, Flat, GridConvolution, OneHot
from a3c.models.item_lists import ListEncoder
from a3c.models.normalization import GridMoments, ItemMoments, ObservationNormalizer, RunningMoments
from a3c.support.trees import Array, Keys, Tree, leaves, map_tree
from a3c.vector.list_spaces import ItemList
from a3c.vector.spaces import CRITIC_KEY, lists_in, observation_spec

_EXACT_IN_FLOAT32 = 2**24


def plain_features(columns: range) -> Array:
    """Return a table of features that copy those `columns` of each sample."""
    return make_table([{"column": column} for column in columns], tables.FEATURE)


def standardized(features: Array, moments: RunningMoments | None, layout: Layout) -> Array:
    """Mark `features`, in place, to be standardised by `moments`, and return them."""
    if moments is not None:
        shape = (
            moments if type(moments) in (GridMoments, ItemMoments) else exactly(moments, RunningMoments)
        ).mean.shape
        places = np.arange(math.prod(shape)).reshape(shape)
        places = np.broadcast_to(places, getattr(moments, "shape", shape)).ravel()  # cells and items share statistics
        if len(places) != len(features):
            raise Unsupported("the normaliser does not fit the observation space")
        features["is_standardized"], features["epsilon"] = True, moments.epsilon
        features["mean"] = layout.offset(moments.mean, *shape) + places
        features["variance"] = layout.offset(moments.variance, *shape) + places
    return features


class Inputs:
    """Lays an observation out as one row of floats, with its parts side by side, and describes the features of it."""

    def __init__(self, space: Space[Any], encoder: nn.Module, normalizer: nn.Module | None, layout: Layout) -> None:
        self._spec, self.width = observation_spec(space), 0
        self.moments: list[tuple[RunningMoments, int]] = []
        """The running statistics of each part that has them, with that part's first column."""
        self.lists: dict[Keys, ListRows] = {}
        """Where `lay_out` has put the features of each list."""
        self.grids: list[Array] = []
        """The features of each grid that a convolution reads, in that grid's shape."""
        self._list_spaces = lists_in(space)
        self._parts: list[tuple[Array, GridConvolution | ListEncoder | None]] = []
        """The features of each part, with the layers that read them before the trunk does."""
        self._read(space, encoder, normalizer, layout)
        self.features = np.concatenate([features for features, _ in self._parts])

    def _read(self, space: Space[Any], encoder: nn.Module, normalizer: nn.Module | None, layout: Layout) -> None:
        if type(encoder) is Convolutions:
            raise Unsupported("convolutions have no kernel")
        own = None if normalizer is None else exactly(normalizer, ObservationNormalizer)
        if isinstance(space, ItemList):
            items = self._take_columns(space.capacity * space.features, own, layout)
            self._parts.append(
                (np.concatenate([items, self._take_columns(1, None, layout)]), exactly(encoder, ListEncoder))
            )
            return
        if isinstance(space, spaces.Dict):
            normalizers = own.parts if own and own.keys else [None] * len(space)
            encoders = exactly(encoder, Concatenated)
            if encoders.keys != [key for key in space if key != CRITIC_KEY or key in encoders.keys]:
                raise Unsupported("the encoder does not fit the observation space")
            for part in zip(space.values(), encoders.parts, normalizers, strict=False):  # a policy lacks the last
                self._read(*part, layout)
            return
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            first, self.width = self.width, self.width + math.prod(space.shape or ())
            one_hot = exactly(encoder, OneHot)
            if one_hot.value.abs().max() > _EXACT_IN_FLOAT32 or one_hot.parts != self.width - first:
                raise Unsupported("the observation's categories are too large")
            pairs = zip(one_hot.part.tolist(), one_hot.value.tolist(), strict=True)
            rows = [{"column": first + part, "is_one_hot": True, "category": value} for part, value in pairs]
            self._parts.append((make_table(rows, tables.FEATURE), None))
            return
        features = self._take_columns(math.prod(space.shape or ()), own, layout)
        if type(encoder) is GridConvolution:
            self.grids.append(features.reshape(space.shape or ()))
            self._parts.append((as_strips(self.grids[-1], encoder), encoder))
        else:
            exactly(encoder, Flat)
            self._parts.append((features, None))

    def _take_columns(self, count: int, normalizer: ObservationNormalizer | None, layout: Layout) -> Array:
        """Return the features of the next `count` columns of a sample, standardised as `normalizer` does."""
        first, self.width, moments = self.width, self.width + count, normalizer.moments if normalizer else None
        if moments:
            self.moments.append((moments, first))
        return standardized(plain_features(range(first, self.width)), moments, layout)

    def lay_out(self, layout: Layout, trunks: Sequence["Inputs"]) -> list[Callable[[], Rows]]:
        """Reserve the features' rows. For each of `trunks`, return a function that completes and gives its own rows.

        The outputs of a trunk's layers for a grid or a list go into a gap among that trunk's own copy of the other
        features, so that its next layer reads one range.
        """
        if len({trunk._kinds_of_layers() for trunk in trunks}) > 1:
            raise Unsupported("the trunks have different encoders")
        if not (table := [features for features, layers in self._parts if layers]):
            first = layout.reserve(len(self.features)).first
            return [partial(Rows, first, len(trunk.features)) for trunk in trunks]
        sources = [layout.reserve(len(features) if layers else 0) for features, layers in self._parts]
        of_lists = [rows for rows, (_, layers) in zip(sources, self._parts, strict=True) if type(layers) is ListEncoder]
        for (keys, space), rows in zip(self._list_spaces.items(), of_lists, strict=True):
            self.lists[keys] = ListRows(rows, space.capacity)
        own = [[_gap(layers) if layers else features for features, layers in trunk._parts] for trunk in trunks]
        targets = [[layout.reserve(len(features)) for features in each] for each in own]
        self.features = np.concatenate([*table, *chain(*own)])
        return [partial(self._fill_gaps, *pair, sources, layout) for pair in zip(trunks, targets, strict=True)]

    def add_features(self, features: Array, layout: Layout) -> Rows:
        """Give further features the rows that follow those of `lay_out`."""
        assert layout.rows == len(self.features)
        self.features = np.concatenate([self.features, features])
        return layout.reserve(len(features))

    def _kinds_of_layers(self) -> tuple[tuple[int, type], ...]:
        return tuple((place, type(layers)) for place, (_, layers) in enumerate(self._parts) if layers)

    def _fill_gaps(self, trunk: "Inputs", targets: list[Rows], sources: list[Rows], layout: Layout) -> Rows:
        whole, lists = Rows(targets[0].first, sum(rows.size for rows in targets)), iter(self.lists.values())
        # This empty layer makes `for_learning` pass deltas down into the range, whichever part comes first.
        layout.add(Rows(0, 0), Rows(whole.first, 0))
        for (_, layers), source, target in zip(trunk._parts, sources, targets, strict=False):  # see `_read`
            if isinstance(layers, ListEncoder):
                pool(layers, next(lists), layout, target)
            elif layers:
                convolve(layers, source, layout, target)
        return whole

    def flatten(self, observations: Tree, axes: int) -> Array:
        """Return observations that have `axes` leading axes as rows [N, width]. It is a view where that is possible."""
        if isinstance(self._spec, dict):
            parts = leaves(map_tree(lambda spec, leaf: _as_rows(leaf, spec.shape, axes), self._spec, observations))
            return np.concatenate(list(parts), 1)
        return _as_rows(observations, self._spec.shape, axes)


def _gap(layers: GridConvolution | ListEncoder) -> Array:
    """Return the entries of the features' table for the rows that these layers compute."""
    size = pooled_size(layers) if isinstance(layers, ListEncoder) else convolved_size(layers)
    return make_table([{"column": tables.NO_COLUMN}] * size, tables.FEATURE)


def _as_rows(array: Array, shape: tuple[int, ...], axes: int) -> Array:
    if array.shape[axes:] != shape:
        raise ValueError(f"the model takes observations of shape {shape}, not {array.shape[axes:]}")
    return np.ascontiguousarray(array, np.float32).reshape(math.prod(array.shape[:axes]), math.prod(shape))
