"""Losses over flat [N] tensors, and the closed-form gradient of the commonest."""

import numpy as np
import torch
from torch import Tensor

from a3c.models.distributions import MASKED_LOGIT
from a3c.trees import Array


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    # `dot` refuses the [N] x [N, 1] mix-up that a product would broadcast.
    return torch.dot(log_probs, advantages / -len(advantages))


def clipped_policy_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's surrogate (Schulman et al. 2017)."""
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.mse_loss(values, targets)


def log_softmax(logits: Array, masks: Array | None) -> Array:
    """Over the first axis of [K, N]."""
    logits = logits if masks is None else np.where(masks, logits, MASKED_LOGIT)
    shifted: Array = logits - np.maximum.reduce(logits)
    shifted -= np.log(np.add.reduce(np.exp(shifted)))
    return shifted


def categorical_logit_gradient(
    log_probs: Array, actions: Array, advantages: Array, entropy_coef: float
) -> tuple[Array, float]:
    """The gradient [K, N] of `policy_gradient_loss` less the entropy bonus, and the mean entropy."""
    size = len(actions)
    probabilities = np.exp(log_probs)
    entropies = -np.add.reduce(probabilities * log_probs)
    gradient = probabilities * (advantages + entropy_coef * (log_probs + entropies))
    gradient[actions, np.arange(size)] -= advantages
    return gradient / size, float(np.add.reduce(entropies)) / size
