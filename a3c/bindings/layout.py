"""Build the tables of `a3c.kernels.tables`: place layers in a workspace, and find their weights in one block."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from a3c.kernels import tables
from a3c.models.stacked import StackedMLP
from a3c.support.trees import Array

_ACTIVATIONS = {"tanh": tables.TANH, "relu": tables.RELU, "elu": tables.ELU, "leaky_relu": tables.LEAKY_RELU}

Kind = TypeVar("Kind")


class Unsupported(Exception):
    """Raised for a model that has no kernel. The message tells the user which part."""


class Rows(NamedTuple):
    """Consecutive rows of the workspace."""

    first: int
    size: int


class Layout:
    """Hands out the workspace's rows, and collects the layers over `weights`, which lie side by side."""

    def __init__(self, weights: Sequence[Tensor], rows: int = 0) -> None:
        starts = accumulate((tensor.numel() for tensor in weights), initial=0)
        self._offsets = dict(zip(map(id, weights), starts, strict=False))
        self.rows = rows
        self._layers: list[dict[str, int]] = []

    def reserve(self, size: int) -> Rows:
        self.rows += size
        return Rows(self.rows - size, size)

    def offset(self, tensor: Any, *shape: int) -> int:
        """Return where `tensor` starts in the weights. Checking its `shape` here keeps the kernels within them."""
        if id(tensor) not in self._offsets or tensor.shape != shape or tensor.dtype != torch.float32:
            raise Unsupported("a layer's weights are not the float32 ones that it was built with")
        return self._offsets[id(tensor)]

    def add(self, source: Rows, target: Rows, activation: int = tables.IDENTITY, **fields: int) -> Rows:
        sizes = {"source": source.first, "inputs": source.size, "target": target.first, "outputs": target.size}
        self._layers.append({"activation": activation, **sizes, **fields})
        return target

    def linear(
        self, weight: Any, bias: Any, source: Rows, target: Rows, activation: int = tables.IDENTITY, **fields: int
    ) -> Rows:
        """Add a dense layer whose weights are stored as `nn.Linear` stores them."""
        fields |= {"weight": self.offset(weight, target.size, source.size), "bias": self.offset(bias, target.size)}
        return self.add(source, target, activation, input_stride=1, output_stride=source.size, **fields)

    def constant(self, tensor: Tensor, target: Rows) -> None:
        """Add a layer that outputs `tensor` for every sample."""
        shape = () if target.size == 1 and not tensor.dim() else (target.size,)
        self.add(Rows(0, 0), target, bias=self.offset(tensor, *shape))

    def stacked(self, mlp: StackedMLP, member: int, source: Rows, heads: Sequence[tuple[Rows, int]]) -> None:
        """Add one member of a stack. Its outputs are split among `heads`, each of which has its own activation."""
        for index, (weight, bias) in enumerate(mlp.layers):
            members, width = len(weight), weight.shape[2]
            weights = self.offset(weight, members, source.size, width) + member * source.size * width
            biases = self.offset(bias, members, 1, width) + member * width
            parts = heads if index == len(mlp.layers) - 1 else [(self.reserve(width), _ACTIVATIONS[mlp.activation])]
            assert sum(target.size for target, _ in parts) == width
            for target, activation in parts:
                self.add(source, target, activation, weight=weights, bias=biases, input_stride=width, output_stride=1)
                weights, biases = weights + target.size, biases + target.size
            source = target

    def take_layers(self) -> Array:
        """Return the table of the layers that were added since the last call."""
        taken, self._layers = self._layers, []
        return make_table(taken, tables.LAYER)


def for_learning(*parts: Array, down_to: Iterable[int] = ()) -> Array:
    """Join tables of layers, and mark them for a backward pass to every layer, and to the input rows `down_to`."""
    layers = np.concatenate(parts)
    wanted, written = {*layers["target"].tolist(), *down_to}, set()
    for layer in layers[::-1]:
        if layer["inputs"] and (source := int(layer["source"])) in wanted:
            layer["backward"] = tables.ADDS if source in written else tables.SETS
            written.add(source)
    return layers


def make_table(rows: Sequence[dict[str, int]], dtype: Any) -> Array:
    """Return `rows` as a structured array. A field that a row leaves out is 0."""
    return np.array([tuple(row.get(name, 0) for name in dtype.names) for row in rows], dtype)


def weight_and_bias(module: nn.Module) -> tuple[Tensor, Tensor]:
    linear = exactly(module, nn.Linear)
    return linear.weight, linear.bias


def exactly(module: object, kind: type[Kind]) -> Kind:
    """Return `module` if its type is `kind` itself, since a kernel would ignore whatever a subclass changes."""
    if type(module) is not kind:
        raise Unsupported(f"{type(module).__name__} has no kernel")
    return module
