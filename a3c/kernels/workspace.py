"""The scratch memory in which one thread works on one tile of samples."""

import math
from typing import NamedTuple

import numpy as np

from a3c.kernels.cells import packed_size, record_size
from a3c.kernels.compiling import Float32Rows, Float32s, Ints
from a3c.kernels.loading import load_imported
from a3c.kernels.products import PACKED_SIZE
from a3c.kernels.simd import CACHE_LINE, LANES
from a3c.kernels.sparse import spare_size
from a3c.kernels.tables import FIRST_RECURRENT, POOL
from a3c.support.trees import Array

_TILE = 128


class Workspace(NamedTuple):
    """Holds a row for each input and neuron of a network, and a column for each sample of a tile."""

    values: Float32Rows
    """The features and the layers' outputs."""
    deltas: Float32Rows
    """The loss's gradient with respect to each of the values."""
    spare: Float32s
    """Scratch memory that any forward or backward pass may overwrite."""
    per_sample: Float32s
    """One number for each column, which the forward and backward passes leave alone."""
    chosen: Ints
    """Room for the indices of a tile's samples. It starts as 0, 1, 2, ..."""
    recurrent: Float32Rows
    """A row for each recurrent layer, with a copy of its weights and a record for each column."""
    previous: Ints
    """For recurrent layers, the earlier column whose state each column starts from."""
    tile: int
    """The number of columns that may be used."""


def make_workspace(rows: int, tile: int = 0, layers: Array | None = None) -> Workspace:
    """Allocate a workspace of `rows` rows, for at least `tile` samples, and for any recurrent ones among `layers`."""
    tile = -(-max(tile, _TILE) // 32) * 32
    # Rows that lie an odd number of cache lines apart do not evict each other.
    shape = rows + LANES, tile + CACHE_LINE
    spare = aligned_zeros(max((rows + sum(shape)) * LANES, PACKED_SIZE, spare_size(shape[1])))
    recurrent = [] if layers is None else layers[layers["kind"] >= FIRST_RECURRENT][["inputs", "outputs"]].tolist()
    if len(recurrent):
        load_imported("recurrent")
    if layers is not None and POOL in layers["kind"]:
        load_imported("lists")
    sizes = [packed_size(*layer) + tile * record_size(*layer) for layer in recurrent]
    memory, previous = aligned_zeros(len(sizes), max(sizes, default=0)), np.zeros(tile, np.int64)
    values, deltas, per_sample = aligned_zeros(*shape), aligned_zeros(*shape), aligned_zeros(shape[1])
    return Workspace(values, deltas, spare, per_sample, np.arange(tile), memory, previous, tile)


def aligned_zeros(*shape: int) -> Array:
    """Allocate a float32 array that starts on a cache line."""
    memory = np.zeros(math.prod(shape) + CACHE_LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % CACHE_LINE
    return memory[start : start + math.prod(shape)].reshape(shape)
