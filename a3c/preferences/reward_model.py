"""An ensemble of reward networks, fitted to preferences by the Bradley-Terry model."""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.stepper import Stepper
from a3c.config.pebble import RewardModelConfig
from a3c.config.sections import OptimConfig
from a3c.models.stacked import StackedMLP
from a3c.trees import Array

_ROWS_AT_ONCE = 4096


def preference_logits(rewards: Tensor) -> Tensor:
    """Rewards [..., 2, H] give the log-odds [...] that the second segment is preferred."""
    returns = rewards.sum(-1)
    return returns[..., 1] - returns[..., 0]


def preference_gradients(networks: StackedMLP, pairs: Tensor, labels: Tensor) -> tuple[list[Tensor], Tensor]:
    """Of each member's mean cross-entropy on its own pairs [M, N, 2, H, D] and labels [M, N]. Also the logits."""
    trace = networks.trace(pairs.flatten(1, 3))
    rewards = trace[-1].tanh().view(pairs.shape[:4])
    logits = preference_logits(rewards)
    by_logit = (logits.sigmoid() - labels) / labels.shape[1]
    by_output = torch.stack([-by_logit, by_logit], 2)[..., None] * (1 - rewards.square())
    return networks.parameter_gradients(trace, by_output.view(trace[-1].shape)), logits


class RewardModel:
    """Inputs are a state and an action side by side, [..., D]."""

    def __init__(self, input_size: int, config: RewardModelConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.networks = StackedMLP(config.members, [input_size, *config.hidden, 1], "leaky_relu").to(device)
        optim = OptimConfig(lr=config.lr, eps=1e-8, max_grad_norm=None)
        self.stepper = Stepper("reward model", self.networks.parameters(), optim)

    def rewards(self, inputs: Array) -> Array:
        """[...]: the members' mean."""
        return self._member_rewards(inputs).mean(0).numpy(force=True)

    def preferences(self, pairs: Array) -> Array:
        """[M, N]: each member's probability that the second of a pair [N, 2, H, D] is preferred."""
        return preference_logits(self._member_rewards(pairs)).sigmoid().numpy(force=True)

    def _member_rewards(self, inputs: Array) -> Tensor:
        rows = torch.from_numpy(inputs.reshape(-1, inputs.shape[-1]))
        outputs = [self.networks.trace(chunk.to(self.device))[-1] for chunk in rows.split(_ROWS_AT_ONCE)]
        return torch.cat(outputs, 1).tanh_().view(-1, *inputs.shape[:-1])

    def fit(self, pairs: Array, labels: Array, rng: np.random.Generator, stop: threading.Event) -> dict[str, float]:
        """Returns the last pass's metrics. Each member sees the pairs [N, 2, H, D] in an order of its own."""
        config = self.config
        metrics: dict[str, float] = {}
        for epoch in range(1, config.epochs + 1):
            orders = np.stack([rng.permutation(len(labels)) for _ in range(config.members)])
            targets, parts = torch.from_numpy(labels[orders]).to(self.device), []
            for start in range(0, len(labels), config.batch):
                if stop.is_set():
                    return metrics
                batch = slice(start, start + config.batch)
                inputs = torch.from_numpy(pairs[orders[:, batch]]).to(self.device)
                gradients, part = preference_gradients(self.networks, inputs, targets[:, batch])
                self.stepper.step(gradients)
                parts.append(part)
            logits = torch.cat(parts, 1)
            # No ranking is right for a tie, so counting ties would put the goal out of reach.
            correct = ((logits > 0) == (targets > 0.5))[targets != 0.5]
            metrics = {
                "reward_model/loss": functional.binary_cross_entropy_with_logits(logits, targets).item(),
                "reward_model/accuracy": correct.sum().item() / max(len(correct), 1),
                "reward_model/epochs": epoch,
            }
            if metrics["reward_model/accuracy"] >= config.accuracy:
                break
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {"networks": self.networks.state_dict(), "optimizer": self.stepper.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.stepper.load_state_dict(state["optimizer"])
