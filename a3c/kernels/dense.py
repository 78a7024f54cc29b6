"""The forward and backward passes of a fully connected layer and its activation."""

from typing import Any

from a3c.kernels import products, sparse, tables
from a3c.kernels.compiling import Float32s, inlined, inner
from a3c.kernels.functions import tanh
from a3c.kernels.simd import LANES, Pointer, Vector, at, filled, lane_numbers, load, store, total, where
from a3c.kernels.workspace import Workspace

_LEAK = 0.01
_LOG_STD_MIDDLE, _LOG_STD_RADIUS = -1.5, 3.5


@inner
def _activated(activation: int, vector: Vector) -> Vector:
    """Apply any activation but tanh, which `forward` applies itself."""
    if activation == tables.RELU:
        return where(vector < 0.0, 0.0, vector)
    if activation == tables.IDENTITY:
        return vector
    if activation == tables.LEAKY_RELU:
        return where(vector < 0.0, _LEAK * vector, vector)
    if activation == tables.LOG_STD:
        return _LOG_STD_MIDDLE + _LOG_STD_RADIUS * tanh(vector)
    half = tanh(0.5 * vector)
    return where(vector < 0.0, 2.0 * half / (1.0 - half), vector)  # this is ELU's exp(x) - 1


@inner
def _backpropagated(activation: int, output: Vector, delta: Vector) -> Vector:
    """Return the gradient before an activation, from its output and the gradient after it."""
    if activation == tables.RELU:
        return where(output > 0.0, delta, 0.0)
    if activation == tables.TANH:
        return delta * (1.0 - output * output)
    if activation == tables.IDENTITY:
        return delta
    if activation == tables.LEAKY_RELU:
        return where(output > 0.0, delta, _LEAK * delta)
    if activation == tables.LOG_STD:
        offset = output - _LOG_STD_MIDDLE
        return delta * (_LOG_STD_RADIUS - offset * offset * (1 / _LOG_STD_RADIUS))
    return where(output > 0.0, delta, delta * (output + 1.0))


@inner
def _apply_matrix(
    out: Pointer,
    matrix: Pointer,
    by_row: int,
    by_depth: int,
    source: Pointer,
    stride: int,
    rows: int,
    columns: int,
    depth: int,
    adding: bool,
    spare: Pointer,
) -> None:
    """Multiply weights by rows of the workspace. The sparse product takes the rows that it is quicker for."""
    done = (
        0 if adding else sparse.apply_matrix(out, matrix, by_row, by_depth, source, stride, rows, columns, depth, spare)
    )
    out, matrix = at(out, done * stride), at(matrix, done * by_row)
    products.apply_matrix(out, matrix, by_row, by_depth, source, stride, rows - done, columns, depth, adding, spare)


@inlined
def _add_weight_gradient(layer: Any, space: Workspace, count: int, gradient: Float32s) -> None:
    """Add the products of the layer's inputs and deltas. `right` is the side whose gradients are adjacent, if any."""
    stride, spare, out = space.values.shape[1], at(space.spare, 0), at(gradient, layer.weight)
    left, lefts, by_left = at(space.deltas, layer.target * stride), layer.outputs, layer.output_stride
    right, rights, by_right = at(space.values, layer.source * stride), layer.inputs, layer.input_stride
    if by_left < by_right:
        left, lefts, by_left, right, rights, by_right = right, rights, by_right, left, lefts, by_left
    done = (
        sparse.add_row_products(out, by_left, left, lefts, right, rights, stride, count, spare) if by_right == 1 else 0
    )
    if done < rights:
        out, right = at(out, done), at(right, done * stride)
        products.add_row_products(out, by_left, by_right, left, lefts, right, rights - done, stride, count, spare)


@inlined
def forward(layer: Any, weights: Float32s, space: Workspace, count: int) -> None:
    """Compute the layer's rows of the workspace from those of its source."""
    stride, activation, outputs = space.values.shape[1], layer.activation, layer.outputs
    source, target = at(space.values, layer.source * stride), at(space.values, layer.target * stride)
    matrix, biases, spare = at(weights, layer.weight), at(weights, layer.bias), at(space.spare, 0)
    by_input, by_output, adding = layer.input_stride, layer.output_stride, layer.is_added != 0
    _apply_matrix(target, matrix, by_output, by_input, source, stride, outputs, count, layer.inputs, adding, spare)
    for output in range(outputs):
        row, bias = at(target, output * stride), filled(biases[output])
        if activation == tables.TANH:  # in a loop of its own, its constants stay in registers
            for column in range(0, count, LANES):
                store(row, column, tanh(load(row, column) + bias))
        else:
            for column in range(0, count, LANES):
                store(row, column, _activated(activation, load(row, column) + bias))


@inlined
def backward(layer: Any, weights: Float32s, space: Workspace, count: int, gradient: Float32s) -> None:
    """Add to the gradient of the layer's weights, unless `gradient` is empty, and pass the deltas on to its source."""
    stride, spare, learning = space.values.shape[1], at(space.spare, 0), len(gradient) > 0
    is_sample = lane_numbers() < (count - 1) % LANES + 1  # the last vector's other lanes hold leftovers
    activation, inputs, outputs = layer.activation, layer.inputs, layer.outputs
    values, deltas = at(space.values, layer.target * stride), at(space.deltas, layer.target * stride)
    for output in range(outputs):
        row, results = at(deltas, output * stride), at(values, output * stride)
        summed = delta = filled(0.0)
        for column in range(0, count, LANES):
            summed += delta
            delta = _backpropagated(activation, load(results, column), load(row, column))
            store(row, column, delta)
        if learning:
            at(gradient, layer.bias)[output] += total(summed + where(is_sample, delta, 0.0))
    by_input, by_output = layer.input_stride, layer.output_stride
    if learning and inputs:
        _add_weight_gradient(layer, space, count, gradient)
    if layer.backward != tables.STOPS:
        out, matrix = at(space.deltas, layer.source * stride), at(weights, layer.weight)
        adding = layer.backward == tables.ADDS
        _apply_matrix(out, matrix, by_input, by_output, deltas, stride, inputs, count, outputs, adding, spare)
