"""The forward and backward passes of the layers that pool a list's items, and that give each item a logit.

Dense layers with shared weights have embedded the items, into one range of rows for each place in the list. The places
that no sample of a tile fills are skipped throughout, so their rows hold leftovers.
"""

from typing import Any

from a3c.kernels import tables
from a3c.kernels.compiling import Layers, inner, subroutine
from a3c.kernels.functions import log
from a3c.kernels.simd import LANES, at, filled, load, store, where
from a3c.kernels.workspace import Workspace

LOADED_ON_REQUEST = True  # every network imports this module, but only one that reads a list calls it
_ABSENT_LOGIT = -1e9


@inner
def is_skipped(layer: Any, space: Workspace, count: int) -> bool:
    """Return whether a dense layer embeds a place that is beyond the end of all `count` samples' lists."""
    if layer.least_items == 0:
        return False
    lengths = at(space.values, layer.lengths * space.values.shape[1])
    column = 0
    while column < count and lengths[column] < layer.least_items:
        column += 1
    return column == count


@subroutine
def forward(layers: Layers, index: int, space: Workspace, count: int) -> None:
    if layers[index].kind == tables.POOL:
        _pool(layers[index], space, count)
    else:
        _point(layers[index], space, count)


@subroutine
def backward(layers: Layers, index: int, space: Workspace, count: int) -> None:
    """Set the deltas of the embeddings, and of a pointer's query. These layers have no weights."""
    if layers[index].kind == tables.POOL:
        _unpool(layers[index], space, count)
    else:
        _unpoint(layers[index], space, count)


@inner
def _longest(layer: Any, space: Workspace, count: int) -> int:
    longest = 0
    for column in range(count):
        longest = max(longest, int(space.values[layer.lengths, column]))
    return min(longest, layer.capacity)


@inner
def _pool(layer: Any, space: Workspace, count: int) -> None:
    """Output the embeddings' means, then their maxima, and then the logarithm of one more than the list's length."""
    stride, width, longest = space.values.shape[1], layer.inputs, _longest(layer, space, count)
    for column in range(0, count, LANES):
        items, out = at(space.values, layer.items * stride + column), at(space.values, layer.target * stride + column)
        length = load(at(space.values, layer.lengths * stride), column)
        for neuron in range(width):
            summed = highest = filled(0.0)
            for place in range(longest):
                value = where(length > place, load(items, (place * width + neuron) * stride), 0.0)
                summed += value
                highest = where(value > highest, value, highest)
            store(out, neuron * stride, summed / where(length > 1.0, length, 1.0))
            store(out, (width + neuron) * stride, highest)
        store(out, 2 * width * stride, log(1.0 + length))


@inner
def _unpool(layer: Any, space: Workspace, count: int) -> None:
    stride, width, longest = space.values.shape[1], layer.inputs, _longest(layer, space, count)
    for column in range(0, count, LANES):
        first_item, first_output = layer.items * stride + column, layer.target * stride + column
        items, item_deltas = at(space.values, first_item), at(space.deltas, first_item)
        outputs, deltas = at(space.values, first_output), at(space.deltas, first_output)
        length = load(at(space.values, layer.lengths * stride), column)
        for neuron in range(width):
            by_mean = load(deltas, neuron * stride) / where(length > 1.0, length, 1.0)
            highest, by_maximum = load(outputs, (width + neuron) * stride), load(deltas, (width + neuron) * stride)
            for place in range(longest):
                row = (place * width + neuron) * stride
                own = where(load(items, row) == highest, by_maximum, 0.0)
                by_maximum -= own  # of items that are alike, only the first gets it
                store(item_deltas, row, where(length > place, by_mean + own, 0.0))


@inner
def _point(layer: Any, space: Workspace, count: int) -> None:
    """Output for each place the product of its embedding with the query, which is the layer's source."""
    stride, width, longest = space.values.shape[1], layer.inputs, _longest(layer, space, count)
    for column in range(0, count, LANES):
        items, query = at(space.values, layer.items * stride + column), at(space.values, layer.source * stride + column)
        out, length = at(space.values, layer.target * stride), load(at(space.values, layer.lengths * stride), column)
        for place in range(layer.capacity):
            logit = filled(0.0)
            for neuron in range(width if place < longest else 0):
                logit += load(items, (place * width + neuron) * stride) * load(query, neuron * stride)
            store(out, place * stride + column, where(length > place, logit, _ABSENT_LOGIT))


@inner
def _unpoint(layer: Any, space: Workspace, count: int) -> None:
    stride, width, longest = space.values.shape[1], layer.inputs, _longest(layer, space, count)
    for column in range(0, count, LANES):
        first_item, first_query = layer.items * stride + column, layer.source * stride + column
        items, item_deltas = at(space.values, first_item), at(space.deltas, first_item)
        deltas = at(space.deltas, layer.target * stride + column)
        length = load(at(space.values, layer.lengths * stride), column)
        for neuron in range(width):
            query, summed = load(at(space.values, first_query), neuron * stride), filled(0.0)
            for place in range(longest):
                row, delta = (place * width + neuron) * stride, where(length > place, load(deltas, place * stride), 0.0)
                summed += delta * load(items, row)
                store(item_deltas, row, delta * query)
            store(at(space.deltas, first_query), neuron * stride, summed)
