"""Take a tile of samples through a network: `gather` its inputs, then `forward`, and then `backward`.

The two passes walk the table of layers, and hand each layer to the module of its kind. A new kind of layer needs a
constant in `tables`, a module like `dense`, and a branch in each pass. Every kernel that uses the passes then has it.
"""

import math

from a3c.kernels import dense, lists, recurrent, tables
from a3c.kernels.compiling import Features, Float32Rows, Float32s, Ints, Layers, subroutine
from a3c.kernels.simd import LANES, at, clipped, filled, load, store, where
from a3c.kernels.workspace import Workspace

_CLIP = 10.0
_STILL_SHARE_OF_EPSILON, _STILL_SHARE_OF_MEAN = 1e-6, 1e-8  # `RunningMoments` has the same limits


@subroutine
def gather(features: Features, weights: Float32s, samples: Float32Rows, chosen: Ints, values: Float32Rows) -> None:
    """Write the features of the `chosen` rows of `samples` into the first rows of the workspace's `values`."""
    width, count = samples.shape[1], len(chosen)
    for index in range(len(features)):
        feature, row = features[index], at(values, index * values.shape[1])
        if feature.column == tables.NO_COLUMN:
            continue
        if feature.column == tables.ZERO_COLUMN:
            for column in range(0, count, LANES):
                store(row, column, filled(0.0))
            continue
        source = at(samples, feature.column)
        for column in range(count):
            row[column] = source[chosen[column] * width]
        if feature.is_one_hot:
            for column in range(0, count, LANES):
                store(row, column, where(load(row, column) == feature.category, 1.0, 0.0))
        if feature.is_standardized:
            mean, variance = weights[feature.mean], weights[feature.variance]
            has_varied = variance > _STILL_SHARE_OF_EPSILON * feature.epsilon + (_STILL_SHARE_OF_MEAN * mean) ** 2
            scale = 1 / math.sqrt(variance + feature.epsilon) if has_varied else 0.0
            for column in range(0, count, LANES):
                store(row, column, clipped((load(row, column) - mean) * scale, _CLIP))


@subroutine
def forward(layers: Layers, weights: Float32s, space: Workspace, count: int) -> None:
    """Compute every layer's values for the first `count` columns. Recurrent layers need `recurrent.pack` first."""
    for index in range(len(layers)):
        if layers[index].kind == tables.DENSE:
            if not lists.is_skipped(layers[index], space, count):
                dense.forward(layers[index], weights, space, count)
        elif layers[index].kind < tables.FIRST_RECURRENT:
            lists.forward(layers, index, space, count)
        else:
            recurrent.forward(layers, index, space, count)


@subroutine
def backward(layers: Layers, weights: Float32s, space: Workspace, count: int, gradient: Float32s) -> None:
    """Backpropagate the deltas that a loss has set in the output rows, and add the weights' gradient to `gradient`.

    If all layers are dense, an empty `gradient` asks for the deltas alone.
    """
    for index in range(len(layers) - 1, -1, -1):
        if layers[index].kind == tables.DENSE:
            if not lists.is_skipped(layers[index], space, count):
                dense.backward(layers[index], weights, space, count, gradient)
        elif layers[index].kind < tables.FIRST_RECURRENT:
            lists.backward(layers, index, space, count)
        else:
            recurrent.backward(layers, index, weights, space, count, gradient)
