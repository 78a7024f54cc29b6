"""The gradients of SAC's losses (Haarnoja et al. 2018), in closed form. `noise` is standard normal, [N, A]."""

from typing import NamedTuple

import torch
from torch import Tensor

from a3c.algorithms.replay import Batch
from a3c.models.squashed import LOG_STD_MIDDLE, LOG_STD_RADIUS, squashed_log_prob
from a3c.models.stacked import StackedMLP


class Drawn(NamedTuple):
    actions: Tensor
    log_probs: Tensor
    offsets: Tensor
    """Standard deviation times noise."""
    spread: Tensor
    """The log standard deviation on the scale -1..1."""


def draw(outputs: Tensor, noise: Tensor) -> Drawn:
    """Reparameterised actions from the actor's outputs [1, N, 2A]."""
    mean, unbounded = outputs[0].chunk(2, 1)
    spread = unbounded.contiguous().tanh()
    log_std = spread.mul(LOG_STD_RADIUS).add_(LOG_STD_MIDDLE)
    offsets = log_std.exp().mul_(noise)
    unsquashed = offsets + mean
    return Drawn(unsquashed.tanh(), squashed_log_prob(unsquashed, noise, log_std), offsets, spread)


def soft_targets(
    actor: StackedMLP, target_critics: StackedMLP, batch: Batch, noise: Tensor, temperature: float, gamma: float
) -> Tensor:
    """[N]: r + gamma (min Q'(s', a') - temperature log pi(a' | s')), where the episode continues."""
    drawn = draw(actor.trace(batch.next_states)[-1], noise)
    values = target_critics.trace(torch.cat([batch.next_states, drawn.actions], 1))[-1]
    soft_values = values.amin((0, 2)).sub_(drawn.log_probs, alpha=temperature)
    return batch.rewards.addcmul(batch.continues, soft_values, value=gamma)


def critic_gradients(critics: StackedMLP, batch: Batch, targets: Tensor) -> tuple[list[Tensor], Tensor]:
    """Of the sum of the two critics' mean squared errors. Also returns the errors [2, N, 1]."""
    trace = critics.trace(torch.cat([batch.states, batch.actions], 1))
    errors = trace[-1] - targets[:, None]
    return critics.parameter_gradients(trace, errors * (2 / len(targets))), errors


def actor_gradients(
    actor: StackedMLP, critics: StackedMLP, states: Tensor, noise: Tensor, temperature: float
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Of the mean of temperature log pi(a | s) - min Q(s, a). Also returns log pi [N] and both Q [2, N, 1]."""
    count, state_size = states.shape
    trace = actor.trace(states)
    actions, log_probs, offsets, spread = draw(trace[-1], noise)
    critic_trace = critics.trace(torch.cat([states, actions], 1))
    values = critic_trace[-1]
    first_is_lower = values[0] <= values[1]
    by_value = torch.stack([first_is_lower, ~first_is_lower]).to(values.dtype).mul_(-1 / count)
    by_action = critics.input_gradient(critic_trace, by_value, slice(state_size, None))

    # With a = tanh(u) and u = mean + std * noise: d log pi / du = 2a, and d log pi / d log std = -1 at fixed u.
    through_tanh = torch.ops.aten.tanh_backward.default
    by_mean = through_tanh(by_action, actions).add_(actions, alpha=2 * temperature / count)
    by_log_std = (by_mean * offsets).sub_(temperature / count)
    by_outputs = torch.cat([by_mean, through_tanh(by_log_std.mul_(LOG_STD_RADIUS), spread)], 1)
    return actor.parameter_gradients(trace, by_outputs[None]), log_probs, values


def temperature_gradient(log_probs: Tensor, target_entropy: float) -> Tensor:
    """Of log(temperature) (entropy - target), with respect to that logarithm."""
    return log_probs.mean().neg_().sub_(target_entropy)
