"""Several MLPs of one shape that run as one, with their backward pass written out.

Autograd would cost more than the arithmetic of a small net, and would use torch's slower products on a large one.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAK = 0.01


class Activation(NamedTuple):
    in_place: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]
    """The gradient of the input, from that of the output and the output itself."""


_aten = torch.ops.aten
_ACTIVATIONS = {
    "relu": Activation(torch.relu_, lambda grad, out: _aten.threshold_backward.default(grad, out, 0)),
    "tanh": Activation(torch.tanh_, _aten.tanh_backward.default),
    "elu": Activation(functional.elu_, lambda grad, out: _aten.elu_backward.default(grad, 1, 1, 1, True, out)),
    "leaky_relu": Activation(
        lambda values: functional.leaky_relu_(values, _LEAK),
        lambda grad, out: _aten.leaky_relu_backward.default(grad, out, _LEAK, True),
    ),
}


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`. On one core NumPy's is faster, by up to ten times for the thin first and last layers."""
    if left.shape[-1] == 1:
        return left * right
    if left.is_cpu and torch.get_num_threads() == 1:
        return torch.from_numpy(np.matmul(left.numpy(), right.numpy()))
    return left @ right


class StackedMLP(nn.Module):
    """Inputs are [N, in] for all M members alike, or [M, N, in]. Outputs are [M, N, out], without an activation.

    The parameters do not require gradients: `parameter_gradients` computes them.
    """

    def __init__(self, members: int, sizes: Sequence[int], activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.layers: list[tuple[Tensor, Tensor]] = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            weight, bias = (nn.Parameter(torch.empty(members, rows, outputs), False) for rows in (inputs, 1))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))
        self.initialize()

    def initialize(self, generator: torch.Generator | None = None) -> None:
        """Draw new weights, as `nn.Linear` does."""
        for weight, bias in self.layers:
            bound = weight.shape[1] ** -0.5
            for tensor in (weight, bias):
                tensor.copy_(torch.empty(tensor.shape).uniform_(-bound, bound, generator=generator))

    def forward(self, inputs: Tensor) -> Tensor:
        """In plain torch, which can be differentiated and exported."""
        for weight, bias in self.layers[:-1]:
            inputs = _ACTIVATIONS[self.activation].in_place(inputs @ weight + bias)
        weight, bias = self.layers[-1]
        return inputs @ weight + bias

    def trace(self, inputs: Tensor) -> list[Tensor]:
        """The fast forward pass: the input of each layer, and last the outputs."""
        trace, activate = [inputs], _ACTIVATIONS[self.activation].in_place
        for weight, bias in self.layers:
            outputs = product(trace[-1], weight).add_(bias)
            trace.append(activate(outputs) if len(trace) < len(self.layers) else outputs)
        return trace

    def parameter_gradients(self, trace: list[Tensor], output_gradient: Tensor) -> list[Tensor]:
        """In the order of `parameters()`."""
        gradients = []
        for inputs, gradient in zip(trace, self._layer_gradients(trace, output_gradient), strict=False):
            gradients += [product(inputs.mT, gradient), gradient.sum(1, keepdim=True)]
        return gradients

    def input_gradient(self, trace: list[Tensor], output_gradient: Tensor, columns: slice) -> Tensor:
        """[N, columns], summed over the members."""
        first_weight = self.layers[0][0][:, columns]
        return product(self._layer_gradients(trace, output_gradient)[0], first_weight.mT).sum(0)

    def _layer_gradients(self, trace: list[Tensor], output_gradient: Tensor) -> list[Tensor]:
        """With respect to each layer's output before its activation."""
        gradients, backward = [output_gradient], _ACTIVATIONS[self.activation].backward
        for index in range(len(self.layers) - 1, 0, -1):
            gradients.append(backward(product(gradients[-1], self.layers[index][0].mT), trace[index]))
        return gradients[::-1]
