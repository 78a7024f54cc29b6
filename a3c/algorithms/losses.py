"""Losses over flat [N] tensors."""

import torch
from torch import Tensor


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    # `dot` refuses the [N] x [N, 1] mix-up that a product would broadcast.
    return torch.dot(log_probs, advantages / -len(advantages))


def clipped_policy_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's surrogate (Schulman et al. 2017)."""
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.mse_loss(values, targets)
