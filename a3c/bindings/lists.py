"""Describe to the kernels the layers that read a list of items, and that pick one of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import nn

from a3c.bindings.layout import Layout, Rows, Unsupported, exactly, weight_and_bias
from a3c.kernels import tables
from a3c.models.item_lists import ListEncoder, Pointer, Pointers
from a3c.support.trees import Keys


class ListRows(NamedTuple):
    """Where a list's features lie in the workspace: those of each place in turn, and then the length."""

    rows: Rows
    capacity: int


def pool(encoder: ListEncoder, source: ListRows, layout: Layout, target: Rows) -> None:
    """Add a `ListEncoder`, whose outputs go to `target`."""
    embedded, fields = _embed(encoder.embedding, source, layout)
    assert target.size == 2 * embedded.size + 1
    layout.add(embedded, target, kind=tables.POOL, **fields)


def pooled_size(encoder: ListEncoder) -> int:
    return 2 * len(_linear_layers(encoder.embedding)[-1].weight) + 1


def head_with_pointers(
    head: nn.Module, pointers: Pointers, lists: Mapping[Keys, ListRows], layout: Layout, source: Rows, target: Rows
) -> None:
    """Add a policy's head as one dense layer for each part of the action, and a pointer after each that is a query."""
    weight, bias = weight_and_bias(head)
    weights, biases = layout.offset(weight, sum(pointers.sizes), source.size), layout.offset(bias, len(weight))
    strides, first, own = (
        {"input_stride": 1, "output_stride": source.size},
        target.first,
        dict(pointers.pointers.items()),
    )
    for place, size in enumerate(pointers.sizes):
        pointer = exactly(own[str(place)], Pointer) if str(place) in own else None
        outputs = Rows(first, size) if pointer is None else layout.reserve(size)
        layout.add(source, outputs, weight=weights, bias=biases, **strides)
        if pointer is not None:
            embedded, fields = _embed(pointer.embedding, items := lists[pointer.list_keys], layout)
            if embedded.size != size:
                raise Unsupported("a pointer's layers do not fit the policy's head")
            outputs = layout.add(outputs, Rows(first, items.capacity), kind=tables.POINTER, **fields)
        first, weights, biases = first + outputs.size, weights + size * source.size, biases + size


def _embed(embedding: nn.Module, source: ListRows, layout: Layout) -> tuple[Rows, dict[str, int]]:
    """Add the dense layers for each place. Return the first place's embedding, and the fields that find them all."""
    (first, size), capacity, layers = source.rows, source.capacity, _linear_layers(embedding)
    lengths, features, width = first + size - 1, (size - 1) // capacity, len(layers[-1].weight)
    items = layout.reserve(capacity * width).first
    for place in range(capacity):
        rows = Rows(first + place * features, features)
        for layer in layers:
            target = Rows(items + place * width, width) if layer is layers[-1] else layout.reserve(len(layer.weight))
            rows = layout.linear(
                layer.weight, layer.bias, rows, target, tables.RELU, lengths=lengths, least_items=place + 1
            )
    return Rows(items, width), {"items": items, "lengths": lengths, "capacity": capacity}


def _linear_layers(embedding: nn.Module) -> Sequence[nn.Linear]:
    modules = list(exactly(embedding, nn.Sequential))
    if not modules or list(map(type, modules)) != [nn.Linear, nn.ReLU] * (len(modules) // 2):
        raise Unsupported("the layers that read a list's items were changed")
    return [exactly(module, nn.Linear) for module in modules[::2]]
