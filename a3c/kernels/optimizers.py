"""One step of `SharedAdam` or `SharedRMSprop`, in place on their memory, with clipping and a guard against NaN."""

import math
from typing import NamedTuple

from numpy import float32

from a3c.kernels.compiling import Float32s, Ints, Kernel, inner, subroutine
from a3c.kernels.simd import LANES, at, filled, load, store, total
from a3c.kernels.thread_team import TeamThread, barrier, gradient_row, share, splits_weights, team_total

LOSS, _SQUARES = range(2)
FREE_SUMS = 2
"""The first slot of a thread's sums that a kernel may use for its own metrics."""
# The moments of a dead neuron decay into subnormal numbers, on which some processors are a hundred times slower.
_TINY = float32(1e-36)


class Optimizer(NamedTuple):
    """The memory and the settings of an optimiser."""

    weights: Float32s
    means: Float32s
    """The gradient's running mean. It is empty for RMSprop."""
    squares: Float32s
    steps: Ints
    lr: float
    mean_decay: float
    square_decay: float
    eps: float
    weight_decay: float
    max_norm: float
    is_deferred: bool
    """Whether `optimizer_step` leaves the gradient for `deferred_step`. That suits only an update of one step."""


@inner
def zero_gradient(thread: TeamThread, optimizer: Optimizer) -> None:
    """Zero the thread's own part of the gradient and of the loss."""
    gradient, count = at(thread.gradients[gradient_row(thread)], 0), len(optimizer.weights)
    first, last = share(thread, count, LANES) if splits_weights(thread) else (0, count)
    for index in range(first, last, LANES):
        store(gradient, index, 0.0)
    if splits_weights(thread):  # a share does not end exactly where the thread's own weights do
        barrier(thread.arrivals, thread.rank)
    thread.sums[thread.rank, LOSS] = 0


@subroutine
def optimizer_step(thread: TeamThread, optimizer: Optimizer) -> tuple[float, float]:
    """Sum the threads' gradients, clip the sum, and step. Every thread of the team must call it.

    Returns the loss and the gradient's norm. Unless both are finite, no step is taken.
    """
    gradients, sums, rank = thread.gradients, thread.sums, thread.rank
    first, last = share(thread, len(optimizer.weights), LANES)
    step = optimizer.steps[0] + 1
    barrier(thread.arrivals, rank)
    if optimizer.is_deferred:
        return 0.0, 0.0
    squares = filled(0.0)
    for index in range(first, last, LANES):
        summed = load(gradients, index)
        for other in range(1, len(gradients)):
            summed += load(gradients, other * gradients.shape[1] + index)
        store(gradients, index, summed)
        squares += summed * summed
    sums[rank, _SQUARES] = total(squares)
    barrier(thread.arrivals, rank)
    loss, norm = float(float32(team_total(sums, LOSS))), math.sqrt(team_total(sums, _SQUARES))
    if math.isfinite(loss + norm):
        clip = optimizer.max_norm / (norm + 1e-6)
        _step(optimizer, gradients[0], clip if clip < 1 else 1.0, step, first, last)
        if rank == 0:
            for index in range(len(optimizer.steps)):
                optimizer.steps[index] += 1
    barrier(thread.arrivals, rank)
    return loss, norm


@inner
def _step(optimizer: Optimizer, gradient: Float32s, clip: float, step: int, first: int, last: int) -> None:
    weights, gradients = at(optimizer.weights, first), at(gradient, first)
    means, squares = at(optimizer.means, first), at(optimizer.squares, first)
    is_adam, rate, unbias = len(optimizer.means) > 0, float32(optimizer.lr), float32(1)
    if is_adam:
        rate = float32(optimizer.lr / (1 - math.pow(optimizer.mean_decay, float(step))))
        unbias = float32(1 / math.sqrt(1 - math.pow(optimizer.square_decay, float(step))))
    scale, decay, eps = float32(clip), float32(optimizer.weight_decay), float32(optimizer.eps)
    mean_rate, square_rate = float32(1 - optimizer.mean_decay), float32(1 - optimizer.square_decay)
    for index in range(last - first):
        direction = scale * gradients[index] + decay * weights[index]
        square = squares[index] + square_rate * (direction * direction - squares[index])
        squares[index] = square if square > _TINY else float32(0)
        if is_adam:
            direction = means[index] + mean_rate * (direction - means[index])
            means[index] = direction if abs(direction) > _TINY else float32(0)
        weights[index] -= rate * direction / (math.sqrt(square) * unbias + eps)


@inner
def soft_update(thread: TeamThread, targets: Float32s, weights: Float32s, tau: float) -> None:
    """Move the thread's part of `targets` the share `tau` of the way to `weights` (Polyak averaging)."""
    first, last = share(thread, len(weights), LANES)
    old, new, rate = at(targets, first), at(weights, first), float32(tau)
    for index in range(last - first):
        old[index] += rate * (new[index] - old[index])


@Kernel
def deferred_step(thread: TeamThread, optimizer: Optimizer) -> tuple[float, float]:
    """Step along a gradient that an earlier call left, so that a lock need be held for the step alone."""
    return optimizer_step(thread, optimizer) if barrier(thread.arrivals, thread.rank) else (0.0, 0.0)
