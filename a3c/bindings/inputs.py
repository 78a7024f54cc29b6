"""Describe to the kernels how an observation becomes a network's features, with the convolutions of small grids."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from torch import nn

from a3c.bindings.layout import Layout, Rows, Unsupported, exactly, make_table, weight_and_bias
from a3c.kernels import tables
from a3c.models.encoders import Concatenated, Convolutions, Flat, GridConvolution, OneHot
from a3c.models.normalization import GridMoments, ObservationNormalizer, RunningMoments
from a3c.support.trees import Array, Tree, leaves, map_tree
from a3c.vector.spaces import observation_spec

_EXACT_IN_FLOAT32 = 2**24


def plain_features(columns: range) -> Array:
    """Return a table of features that copy those `columns` of each sample."""
    return make_table([{"column": column} for column in columns], tables.FEATURE)


def standardized(features: Array, moments: RunningMoments | None, layout: Layout) -> Array:
    """Mark `features`, in place, to be standardised by `moments`, and return them."""
    if moments is not None:
        shape = (moments if type(moments) is GridMoments else exactly(moments, RunningMoments)).mean.shape
        places = np.arange(math.prod(shape)).reshape(shape)
        places = np.broadcast_to(places, moments.shape if isinstance(moments, GridMoments) else shape).ravel()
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
        self._parts: list[tuple[Array, GridConvolution | None]] = []
        self._read(space, encoder, normalizer, layout)
        self.features = np.concatenate([features for features, _ in self._parts])

    def _read(self, space: Space[Any], encoder: nn.Module, normalizer: nn.Module | None, layout: Layout) -> None:
        if type(encoder) is Convolutions:
            raise Unsupported("convolutions have no kernel")
        own = None if normalizer is None else exactly(normalizer, ObservationNormalizer)
        if isinstance(space, spaces.Dict):
            normalizers = own.parts if own and own.keys else [None] * len(space)
            for part in zip(space.values(), exactly(encoder, Concatenated).parts, normalizers, strict=True):
                self._read(*part, layout)
            return
        first, self.width = self.width, self.width + math.prod(space.shape or ())
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            one_hot = exactly(encoder, OneHot)
            if one_hot.value.abs().max() > _EXACT_IN_FLOAT32 or one_hot.parts != self.width - first:
                raise Unsupported("the observation's categories are too large")
            pairs = zip(one_hot.part.tolist(), one_hot.value.tolist(), strict=True)
            rows = [{"column": first + part, "is_one_hot": True, "category": value} for part, value in pairs]
            self._parts.append((make_table(rows, tables.FEATURE), None))
            return
        if own and own.moments:
            self.moments.append((own.moments, first))
        features = standardized(plain_features(range(first, self.width)), own.moments if own else None, layout)
        if type(encoder) is GridConvolution:
            self._parts.append((_as_strips(features.reshape(space.shape or ()), encoder), encoder))
        else:
            exactly(encoder, Flat)
            self._parts.append((features, None))

    def lay_out(self, layout: Layout, trunks: Sequence["Inputs"]) -> list[tuple[Rows, Array]]:
        """Reserve the features' rows. Return the rows that each of `trunks` reads, and the layers that complete them.

        A grid's convolution is one dense layer for each position, all with the same weights. Each trunk's outputs of
        it go into a gap among that trunk's own copy of the other features, so that its next layer reads one range.
        """
        grids = [features for features, grid in self._parts if grid]
        if len({tuple(grid is None for _, grid in trunk._parts) for trunk in trunks}) > 1:
            raise Unsupported("the trunks have different encoders")
        if not grids:
            return [(layout.reserve(len(self.features)), layout.take_layers())] * len(trunks)
        strips, table, results = [layout.reserve(len(features)) for features in grids], grids, []
        for trunk in trunks:
            first, sources = layout.rows, iter(strips)
            # This empty layer makes `for_learning` pass deltas down into the range, whichever part comes first.
            layout.add(Rows(0, 0), Rows(first, 0))
            for features, grid in trunk._parts:
                if grid:
                    features = np.zeros(_convolve(grid, next(sources), layout), tables.FEATURE)
                    features["column"] = tables.NO_COLUMN
                else:
                    layout.reserve(len(features))
                table.append(features)
            results.append((Rows(first, layout.rows - first), layout.take_layers()))
        self.features = np.concatenate(table)
        return results

    def flatten(self, observations: Tree, axes: int) -> Array:
        """Return observations that have `axes` leading axes as rows [N, width]. It is a view where that is possible."""
        if isinstance(self._spec, dict):
            parts = leaves(map_tree(lambda spec, leaf: _as_rows(leaf, spec.shape, axes), self._spec, observations))
            return np.concatenate(list(parts), 1)
        return _as_rows(observations, self._spec.shape, axes)


def _as_strips(features: Array, grid: GridConvolution) -> Array:
    """Order a grid's features in strips of three rows, column by column, so that each 3x3 patch is one range."""
    if features.shape != grid.shape:
        raise Unsupported("the convolution does not fit the observation space")
    cells = np.moveaxis(features, grid.axes, (0, 1)).reshape(*grid.sides, grid.planes)
    return np.stack([cells[:-2], cells[1:-1], cells[2:]], 2).ravel()


def _convolve(grid: GridConvolution, strips: Rows, layout: Layout) -> int:
    """Add a dense layer for each position on the grid, and return the number of their outputs."""
    (weight, bias), (height, width), first = weight_and_bias(grid.filters), grid.sides, layout.rows
    for y, x in product(range(height - 2), range(width - 2)):
        patch = Rows(strips.first + (y * width + x) * 3 * grid.planes, 3 * 3 * grid.planes)
        layout.linear(weight, bias, patch, layout.reserve(len(weight)), tables.RELU)
    return layout.rows - first


def _as_rows(array: Array, shape: tuple[int, ...], axes: int) -> Array:
    if array.shape[axes:] != shape:
        raise ValueError(f"the model takes observations of shape {shape}, not {array.shape[axes:]}")
    return np.ascontiguousarray(array, np.float32).reshape(math.prod(array.shape[:axes]), math.prod(shape))
