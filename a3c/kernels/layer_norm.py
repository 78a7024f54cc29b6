"""The forward and backward passes of layer normalisation (Ba et al. 2016) and the activation after it.

The layer has no weights. The two rows after its outputs keep each sample's mean and its reciprocal standard deviation.
"""

from typing import Any

from a3c.kernels import tables
from a3c.kernels.compiling import inlined
from a3c.kernels.dense import _activated, _backpropagated
from a3c.kernels.functions import tanh
from a3c.kernels.simd import LANES, at, filled, load, root, store
from a3c.kernels.workspace import Workspace


@inlined
def forward(layer: Any, space: Workspace, count: int) -> None:
    """Standardise each sample's rows of the source, and write their activations into the layer's rows."""
    stride, activation = space.values.shape[1], layer.activation
    end, each = layer.outputs * stride, 1 / layer.outputs
    for column in range(0, count, LANES):
        source = at(space.values, layer.source * stride + column)
        target = at(space.values, layer.target * stride + column)
        mean = variance = filled(0.0)
        for row in range(0, end, stride):
            mean += load(source, row)
        mean *= each
        for row in range(0, end, stride):
            offset = load(source, row) - mean
            variance += offset * offset
        scale = 1.0 / root(variance * each + tables.NORM_EPSILON)
        for row in range(0, end, stride):
            standard = (load(source, row) - mean) * scale
            store(target, row, tanh(standard) if activation == tables.TANH else _activated(activation, standard))
        store(target, end, mean)
        store(target, end + stride, scale)


@inlined
def backward(layer: Any, space: Workspace, count: int) -> None:
    """Set the deltas of the source, which no other layer may read."""
    stride, activation = space.values.shape[1], layer.activation
    end, each = layer.outputs * stride, 1 / layer.outputs
    for column in range(0, count, LANES):
        before, after = layer.source * stride + column, layer.target * stride + column
        source, target = at(space.values, before), at(space.values, after)
        source_deltas, deltas = at(space.deltas, before), at(space.deltas, after)
        mean, scale = load(target, end), load(target, end + stride)
        summed = weighted = filled(0.0)
        for row in range(0, end, stride):
            delta = _backpropagated(activation, load(target, row), load(deltas, row))
            store(source_deltas, row, delta)
            summed += delta
            weighted += delta * (load(source, row) - mean)
        # Through the mean and the deviation, each input takes back a part of every other's delta.
        shift, slope = summed * each, weighted * scale * scale * each
        for row in range(0, end, stride):
            store(source_deltas, row, scale * (load(source_deltas, row) - shift - slope * (load(source, row) - mean)))
