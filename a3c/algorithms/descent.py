"""One guarded gradient step."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from a3c.errors import NonFiniteError
from a3c.optim import SharedOptimizer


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
        gradients = torch.autograd.grad(loss, self.sources, materialize_grads=True)
        norm = math.hypot(*torch.stack(torch._foreach_norm(gradients)).tolist())
        if (factor := self._clip_factor(loss.item(), norm, name)) < 1:
            gradients = torch._foreach_mul(gradients, factor)
        self._apply(gradients)
        return norm

    def step_flat(self, loss: float, gradient: Tensor) -> float:
        """`step` for a gradient that is known already: one flat CPU tensor, which is clipped in place."""
        values = gradient.numpy()
        norm = math.sqrt(values @ values)
        if (factor := self._clip_factor(loss, norm, "loss")) < 1:
            values *= factor
        if isinstance(self.optimizer, SharedOptimizer) and self.optimizer.is_flat():
            with self.lock:
                self.optimizer.step_flat(gradient)
        else:
            parts = gradient.split([target.numel() for target in self.targets])
            self._apply([part.view_as(target) for part, target in zip(parts, self.targets, strict=True)])
        return norm

    def _clip_factor(self, loss: float, norm: float, name: str) -> float:
        if not math.isfinite(loss):
            raise NonFiniteError(f"the {name} is {loss}; lower optim.lr, or scale down large rewards or observations")
        if not math.isfinite(norm):
            raise NonFiniteError(f"the gradient of the {name} is {norm}, though the {name} is finite ({loss:.3g})")
        return 1.0 if self.max_norm is None else self.max_norm / (norm + 1e-6)

    def _apply(self, gradients: Sequence[Tensor]) -> None:
        for parameter, gradient in zip(self.targets, gradients, strict=True):
            parameter.grad = gradient
        with self.lock:
            self.optimizer.step()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the optimiser's moments and steps. Its settings stay as the config has them."""
        self.optimizer.load_state_dict({**state, "param_groups": self.optimizer.state_dict()["param_groups"]})
