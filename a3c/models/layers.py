"""Small building blocks."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
_NUMPY_TANH_FROM = 4096  # elements; below this, leaving torch costs more than it saves


class _NumpyTanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor) -> Tensor:
        outputs = torch.from_numpy(np.tanh(inputs.detach().numpy()))
        ctx.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)


class Tanh(nn.Tanh):
    """On a CPU, NumPy's tanh is several times faster than torch's, which would cost as much as the products."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.is_cpu and input.numel() >= _NUMPY_TANH_FROM:
            outputs: Tensor = _NumpyTanh.apply(input)  # type: ignore[no-untyped-call]
            return outputs
        return input.tanh()


def activation(name: str) -> nn.Module:
    return {"tanh": Tanh(), "relu": nn.ReLU(inplace=True), "elu": nn.ELU()}[name]


def initialized(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def mlp(inputs: int, hidden: Sequence[int], activation_name: str) -> nn.Sequential:
    """Linear layers, each followed by the activation."""
    layers: list[nn.Module] = []
    for size_in, size_out in zip([inputs, *hidden], hidden, strict=False):
        layers += [initialized(nn.Linear(size_in, size_out)), activation(activation_name)]
    return nn.Sequential(*layers)
