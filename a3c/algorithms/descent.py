"""One guarded gradient step."""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from a3c.errors import NonFiniteError


class Descent:
    """Takes gradients for `parameters`, and has `optimizer` apply them to its own.

    Those are the same tensors, except in Hogwild, where the first are a worker's and the second the shared ones.
    """

    def __init__(self, parameters: Iterable[Tensor], optimizer: Optimizer, max_norm: float | None) -> None:
        self.optimizer, self.max_norm = optimizer, max_norm
        targets = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self.targets = [parameter for parameter in targets if parameter.requires_grad]
        self.sources = [parameter for parameter in parameters if parameter.requires_grad]
        self.base_rates = [group["lr"] for group in optimizer.param_groups]
        self.lock: AbstractContextManager[Any] = nullcontext()

    def scale_rate(self, factor: float) -> float:
        """Set the learning rate to `factor` times the one that the optimiser came with, and return it."""
        for group, rate in zip(self.optimizer.param_groups, self.base_rates, strict=True):
            group["lr"] = rate * factor
        return float(self.base_rates[0] * factor)

    def step(self, loss: Tensor, name: str = "loss") -> float:
        """Returns the gradient's norm before clipping. NaN or infinity raises before any weight changes."""
        if not math.isfinite(value := loss.item()):
            raise NonFiniteError(f"the {name} is {value}; lower optim.lr, or scale down large rewards or observations")
        gradients = torch.autograd.grad(loss, self.sources, materialize_grads=True)
        norm = math.hypot(*torch.stack(torch._foreach_norm(gradients)).tolist())
        if not math.isfinite(norm):
            raise NonFiniteError(f"the gradient of the {name} is {norm}, though the {name} is finite ({value:.3g})")
        if self.max_norm is not None and norm > self.max_norm:
            gradients = torch._foreach_mul(gradients, self.max_norm / (norm + 1e-6))
        for parameter, gradient in zip(self.targets, gradients, strict=True):
            parameter.grad = gradient
        with self.lock:
            self.optimizer.step()
        return norm

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the optimiser's moments and steps. Its settings stay as the config has them."""
        self.optimizer.load_state_dict({**state, "param_groups": self.optimizer.state_dict()["param_groups"]})
