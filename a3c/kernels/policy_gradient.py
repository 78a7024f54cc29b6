"""The updates of the on-policy algorithms, built from the stages in `actor_critic` and the optimiser's step.

The kernels that train return the last step's loss and gradient norm.
"""

import math
from typing import NamedTuple

from a3c.kernels import actor_critic as stages
from a3c.kernels.actor_critic import ADVANTAGES, APPROX_KL, Loss, Model, Outcomes, Steps
from a3c.kernels.compiling import Float32s, IntRows, Kernel, inner
from a3c.kernels.optimizers import Optimizer, optimizer_step, zero_gradient
from a3c.kernels.thread_team import TeamThread, barrier, linger, share, splits_weights, team_total


class Minibatches(NamedTuple):
    """Says how `train` divides the steps among its gradient steps."""

    orders: IntRows
    """For each epoch, the order of the units."""
    per_epoch: int
    """The number of minibatches in an epoch."""
    portion: int
    """The threads share out a minibatch this many units at a time."""
    normalize_advantage: bool
    max_kl: float
    """The first minibatch whose approximate KL divergence is above this takes no step, and ends the update."""


@Kernel
def estimate(thread: TeamThread, model: Model, steps: Steps, outcomes: Outcomes) -> None:
    """Fill the steps' `estimates` with their values and advantages under the current weights."""
    if not barrier(thread.arrivals, thread.rank):
        return
    first, last = share(thread, len(outcomes.order), len(outcomes.order) // outcomes.width)
    space, order, at_once = thread.space, outcomes.order[first:last], stages.units_a_tile(thread.space, steps)
    if not stages.is_recurrent(steps):
        stages.bootstrap(space, model, steps, outcomes, order)
    for start in range(0, len(order), at_once):
        tile = space.chosen[: stages.lay_out(space, model, steps, order[start : start + at_once])]
        stages.estimate(space, model, steps, outcomes, tile)
    barrier(thread.arrivals, thread.rank)
    linger(thread.arrivals, thread.rank)


@Kernel
def train(
    thread: TeamThread,
    models: tuple[Model, Model],
    steps: Steps,
    loss: Loss,
    minibatches: Minibatches,
    optimizer: Optimizer,
) -> tuple[float, float]:
    """Take a gradient step on each minibatch, with the steps' `estimates`. One that is not finite ends the update.

    The first thread trains the first of `models`, and any others the second. They differ in a team that splits weights.
    """
    if not barrier(thread.arrivals, thread.rank):
        return 0.0, 0.0
    model = models[min(thread.rank, 1)]
    advantages, size, total, norm, end = steps.estimates[ADVANTAGES], minibatches.orders.shape[1], 0.0, 0.0, 0
    space, at_once = thread.space, stages.units_a_tile(thread.space, steps)
    mean, scale = _standardizing(advantages) if minibatches.normalize_advantage and len(advantages) > 1 else (0.0, 1.0)
    for index in range(len(minibatches.orders) * minibatches.per_epoch):
        epoch, part = index // minibatches.per_epoch, index % minibatches.per_epoch
        begin, count = end if part else 0, size // minibatches.per_epoch + (part < size % minibatches.per_epoch)
        first, last = (0, count) if splits_weights(thread) else share(thread, count, minibatches.portion)
        order, end = minibatches.orders[epoch, begin + first : begin + last], begin + count
        _reset(thread, optimizer)
        for start in range(0, len(order), at_once):
            tile = space.chosen[: stages.lay_out(space, model, steps, order[start : start + at_once])]
            stages.evaluate(space, model, steps, tile)
            stages.add_gradient(
                thread, model, steps, loss, tile, (1 / (count * stages.unit_length(steps)), mean, scale)
            )
        if minibatches.max_kl < math.inf:
            barrier(thread.arrivals, thread.rank)
            if team_total(thread.sums, APPROX_KL) > minibatches.max_kl:
                break
        total, norm = optimizer_step(thread, optimizer)
        if not math.isfinite(total + norm):
            break
    linger(thread.arrivals, thread.rank)
    return total, norm


@Kernel
def estimate_and_train(
    thread: TeamThread, model: Model, steps: Steps, outcomes: Outcomes, loss: Loss, optimizer: Optimizer
) -> tuple[float, float]:
    """Do what `estimate` and one step of `train` on the whole rollout would, with one forward pass for both."""
    if not barrier(thread.arrivals, thread.rank):
        return 0.0, 0.0
    first, last = share(thread, len(outcomes.order), len(outcomes.order) // outcomes.width)
    space, order, at_once = thread.space, outcomes.order[first:last], stages.units_a_tile(thread.space, steps)
    if not stages.is_recurrent(steps):
        stages.bootstrap(space, model, steps, outcomes, order)
    _reset(thread, optimizer)
    for start in range(0, len(order), at_once):
        tile = space.chosen[: stages.lay_out(space, model, steps, order[start : start + at_once])]
        stages.estimate(space, model, steps, outcomes, tile)
        stages.add_gradient(thread, model, steps, loss, tile, (1 / len(outcomes.rewards), 0.0, 1.0))
    total, norm = optimizer_step(thread, optimizer)
    linger(thread.arrivals, thread.rank)
    return total, norm


@inner
def _reset(thread: TeamThread, optimizer: Optimizer) -> None:
    zero_gradient(thread, optimizer)
    for slot in range(stages.POLICY_LOSS, stages.CLIP_FRACTION + 1):
        thread.sums[thread.rank, slot] = 0


@inner
def _standardizing(values: Float32s) -> tuple[float, float]:
    """Return the mean, and one over the standard deviation."""
    mean = variance = 0.0
    for index in range(len(values)):
        mean += values[index]
    mean /= len(values)
    for index in range(len(values)):
        variance += (values[index] - mean) * (values[index] - mean)
    return mean, 1 / (math.sqrt(variance / len(values)) + 1e-8)
