"""An optimiser step for gradients that were computed without autograd."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from a3c.config.sections import OptimConfig
from a3c.errors import NonFiniteError
from a3c.optim import build_optimizer


class Stepper:
    def __init__(self, name: str, parameters: Iterable[Tensor], config: OptimConfig) -> None:
        self.name, self.parameters, self.config = name, list(parameters), config
        self.optimizer = build_optimizer(self.parameters, config)

    def scale_rate(self, factor: float) -> None:
        self.optimizer.param_groups[0]["lr"] = self.config.lr * factor

    def step(self, gradients: Sequence[Tensor]) -> None:
        """NaN or infinity raises before any weight changes."""
        norm = math.hypot(*torch.stack(torch._foreach_norm(list(gradients))).tolist())
        if not math.isfinite(norm):
            raise NonFiniteError(
                f"the gradient of the {self.name} is {norm}; "
                "lower the learning rate, or scale down large rewards or observations"
            )
        if (limit := self.config.max_grad_norm) is not None and norm > limit:
            gradients = torch._foreach_mul(list(gradients), limit / (norm + 1e-6))
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        self.optimizer.step()

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the moments and steps. The settings stay as the config has them."""
        self.optimizer.load_state_dict({**state, "param_groups": self.optimizer.state_dict()["param_groups"]})
