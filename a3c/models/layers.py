"""Linear layers with orthogonal initialisation."""

import math
from collections.abc import Sequence
from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


def activation(name: str) -> nn.Module:
    return {"tanh": nn.Tanh(), "relu": nn.ReLU(inplace=True), "elu": nn.ELU()}[name]


def initialized(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def has_hooks(module: nn.Module) -> bool:
    return any((module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks))


def mlp(inputs: int, hidden: Sequence[int], activation_name: str, first: type[nn.Linear] = nn.Linear) -> nn.Sequential:
    """Return a linear layer of each width in `hidden`, each followed by the activation. The first is a `first`."""
    layers: list[nn.Module] = []
    for size_in, size_out in zip([inputs, *hidden], hidden, strict=False):
        layers += [initialized((nn.Linear if layers else first)(size_in, size_out)), activation(activation_name)]
    return nn.Sequential(*layers)
