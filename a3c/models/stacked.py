"""Several MLPs of one shape that run as one: SAC's twin critics, or an ensemble."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "elu": functional.elu,
    "leaky_relu": functional.leaky_relu,
}


class StackedMLP(nn.Module):
    """M = `members` MLPs with the layer widths `sizes`, run with batched matrix products.

    Inputs are [N, in] for all members alike, or [M, N, in]. Outputs are [M, N, out], without an activation.
    """

    def __init__(self, members: int, sizes: Sequence[int], activation: str) -> None:
        super().__init__()
        self.activation = activation
        self.layers: list[tuple[Tensor, Tensor]] = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            weight, bias = (nn.Parameter(torch.empty(members, rows, outputs)) for rows in (inputs, 1))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))
        self.initialize()

    @torch.no_grad()
    def initialize(self, generator: torch.Generator | None = None) -> None:
        """Draw new weights, as `nn.Linear` does."""
        for weight, bias in self.layers:
            bound = weight.shape[1] ** -0.5
            for tensor in (weight, bias):
                tensor.copy_(torch.empty(tensor.shape).uniform_(-bound, bound, generator=generator))

    def rescale(self, ratio: float) -> None:
        """Multiply every output by `ratio`, through the last layer."""
        for tensor in self.layers[-1]:
            tensor.detach().mul_(ratio)

    def forward(self, inputs: Tensor) -> Tensor:
        for weight, bias in self.layers[:-1]:
            inputs = _ACTIVATIONS[self.activation](inputs @ weight + bias)
        weight, bias = self.layers[-1]
        return inputs @ weight + bias
