"""A whole gradient update of SAC, straight from the replay buffer: critics, actor, temperature and target critics."""

import math
from typing import NamedTuple

from a3c.kernels.compiling import Features, Float32Grid, Float32Rows, Float32s, Ints, Kernel, Layers, inlined, inner
from a3c.kernels.distributions import squashed
from a3c.kernels.network import backward, forward, gather
from a3c.kernels.optimizers import FREE_SUMS, LOSS, Optimizer, optimizer_step, soft_update, zero_gradient
from a3c.kernels.simd import LANES, at, load, store
from a3c.kernels.thread_team import TeamThread, barrier, linger, share
from a3c.kernels.workspace import Workspace

TARGETS, CRITIC_LOSS, VALUES, LOG_PROBS, ACTOR_LOSS = range(FREE_SUMS, FREE_SUMS + 5)
"""The slots of a thread's sums that hold the batch's means."""
CRITICS, ACTOR, TEMPERATURE = range(3)
"""The parts that an update trains, in their order."""


class Networks(NamedTuple):
    """The workspace's rows begin with the state, the action, the two critics' values, and the actor's outputs."""

    inputs: Features
    """The features of a stored state and action."""
    next_states: Features
    actor: Layers
    actor_weights: Float32s
    """The actor's weights, and the statistics that standardise the features."""
    critics: Layers
    action_gradient: Layers
    """The critics, as layers whose backward pass ends at the action's rows."""
    target_weights: Float32s


class Batch(NamedTuple):
    """The transitions that an update learns from, which are those `rows` of the `replay` buffer."""

    replay: Float32Rows
    """Each row ends with 0 where the episode terminated, or else with 1."""
    rows: Ints
    last_rows: Ints
    """This and the next two are as in `Returns`."""
    rewards: Float32s
    discounts: Float32s
    noise: Float32Grid
    """The noise [2, N, A] of the actions in the next states, and of those in the states."""


class Settings(NamedTuple):
    target_entropy: float
    trains_actor: bool
    tau: float
    """The share of the way that the target critics move. It is 0 in an update that `sac.target_every` skips."""


class Optimizers(NamedTuple):
    critics: Optimizer
    actor: Optimizer
    log_temperature: Optimizer


@Kernel
def update(
    thread: TeamThread, networks: Networks, batch: Batch, settings: Settings, optimizers: Optimizers
) -> tuple[int, float, float]:
    """Return the last part that was trained, with its loss and its norm. It ends early if those are not finite."""
    if not barrier(thread.arrivals, thread.rank):
        return CRITICS, 0.0, 0.0
    critics, actor, log_temperature = optimizers
    temperature = math.exp(log_temperature.weights[0])
    zero_gradient(thread, critics)
    _critics_gradient(thread, networks, batch, critics.weights, temperature)
    part, (loss, norm) = CRITICS, optimizer_step(thread, critics)
    if settings.trains_actor and math.isfinite(loss + norm):
        zero_gradient(thread, actor)
        _actor_gradient(thread, networks, batch, critics.weights, temperature)
        part, (loss, norm) = ACTOR, optimizer_step(thread, actor)
    if settings.trains_actor and math.isfinite(loss + norm):
        zero_gradient(thread, log_temperature)
        # The loss is log(temperature) (entropy - target), of which each thread has its own transitions' part.
        (first, last), entropy = share(thread, len(batch.rows), LANES), -thread.sums[thread.rank, LOG_PROBS]
        thread.gradients[thread.rank, 0] = entropy - settings.target_entropy * (last - first) / len(batch.rows)
        part, (loss, norm) = TEMPERATURE, optimizer_step(thread, log_temperature)
    if settings.tau and math.isfinite(loss + norm):
        soft_update(thread, networks.target_weights, critics.weights, settings.tau)
    barrier(thread.arrivals, thread.rank)
    linger(thread.arrivals, thread.rank)
    return part, loss, norm


@inner
def _draw_actions(space: Workspace, states: int, noise: Float32Rows, count: int) -> None:
    """Fill the actions' rows from the actor's outputs, and `per_sample` with the log-probabilities.

    The deltas of the log standard deviations are left holding each standard deviation times its noise.
    """
    stride, axes = space.values.shape[1], noise.shape[1]
    for axis in range(axes):
        actions, means = (states + axis) * stride, (states + axes + 2 + axis) * stride
        log_stds = means + axes * stride
        for column in range(count):
            space.values[states + axis, column] = noise[column, axis]
        for column in range(0, count, LANES):
            values = at(space.values, column)
            action, log_prob, offset = squashed(load(values, means), load(values, log_stds), load(values, actions))
            store(values, actions, action)
            store(space.deltas, log_stds + column, offset)
            store(space.per_sample, column, load(space.per_sample, column) + log_prob if axis else log_prob)


@inlined
def _critics_gradient(
    thread: TeamThread, networks: Networks, batch: Batch, weights: Float32s, temperature: float
) -> None:
    """Add the gradient of the critics' squared distances from r + gamma (min Q'(s', a') - temperature log pi(a'))."""
    (first, last), gradient = share(thread, len(batch.rows), LANES), thread.gradients[thread.rank]
    values, deltas, sums = thread.space.values, thread.space.deltas, thread.sums[thread.rank]
    states, axes, weight = len(networks.next_states), batch.noise.shape[2], 1 / len(batch.rows)
    q, continues = states + axes, batch.replay.shape[1] - 1
    log_probs = targets = thread.space.per_sample  # each target replaces the log-probability that went into it
    sums[TARGETS] = 0
    for start in range(first, last, thread.space.tile):
        rows = batch.rows[start:last][: thread.space.tile]
        last_rows = batch.last_rows[start:last][: thread.space.tile]
        gather(networks.next_states, networks.actor_weights, batch.replay, last_rows, values)
        forward(networks.actor, networks.actor_weights, thread.space, len(rows))
        _draw_actions(thread.space, states, batch.noise[0, start:], len(rows))
        forward(networks.critics, networks.target_weights, thread.space, len(rows))
        for column in range(len(rows)):
            one, other = values[q, column], values[q + 1, column]
            lower = (one if one < other else other) + 0 * one  # a NaN in either shows
            soft_value = lower - temperature * log_probs[column]
            discount = batch.discounts[start + column] * batch.replay[last_rows[column], continues]
            targets[column] = batch.rewards[start + column] + discount * soft_value
            sums[TARGETS] += weight * targets[column]

        gather(networks.inputs, networks.actor_weights, batch.replay, rows, values)
        forward(networks.critics, weights, thread.space, len(rows))
        for row in range(q, q + 2):
            for column in range(len(rows)):
                miss = values[row, column] - targets[column]
                deltas[row, column] = 2 * weight * miss
                sums[LOSS] += weight * miss * miss
        backward(networks.critics, weights, thread.space, len(rows), gradient)
    sums[CRITIC_LOSS] = sums[LOSS]


@inlined
def _actor_gradient(
    thread: TeamThread, networks: Networks, batch: Batch, critic_weights: Float32s, temperature: float
) -> None:
    """Add the gradient of temperature log pi(a | s) - min Q(s, a), where a = tanh(u) and u = mean + std x noise."""
    (first, last), gradient = share(thread, len(batch.rows), LANES), thread.gradients[thread.rank]
    values, deltas, sums = thread.space.values, thread.space.deltas, thread.sums[thread.rank]
    states, axes, weight = len(networks.next_states), batch.noise.shape[2], 1 / len(batch.rows)
    q, means, log_stds = states + axes, states + axes + 2, states + 2 * axes + 2
    sums[VALUES] = sums[LOG_PROBS] = 0
    for start in range(first, last, thread.space.tile):
        rows = batch.rows[start:last][: thread.space.tile]
        gather(networks.inputs[:states], networks.actor_weights, batch.replay, rows, values)
        forward(networks.actor, networks.actor_weights, thread.space, len(rows))
        _draw_actions(thread.space, states, batch.noise[1, start:], len(rows))
        forward(networks.critics, critic_weights, thread.space, len(rows))
        for column in range(len(rows)):
            lower = q if values[q, column] <= values[q + 1, column] else q + 1
            deltas[q, column] = deltas[q + 1, column] = 0
            deltas[lower, column] = -weight
            sums[VALUES] += weight * (values[q, column] + values[q + 1, column]) / 2
            sums[LOG_PROBS] += weight * thread.space.per_sample[column]
            sums[LOSS] += weight * (temperature * thread.space.per_sample[column] - values[lower, column])
        backward(networks.action_gradient, critic_weights, thread.space, len(rows), gradient[:0])
        # d log pi / du = 2a, and d log pi / d log std = -1 at a fixed u.
        for column in range(len(rows)):
            for axis in range(axes):
                action = values[states + axis, column]
                by_u = deltas[states + axis, column] * (1 - action * action) + 2 * weight * temperature * action
                deltas[means + axis, column] = by_u
                deltas[log_stds + axis, column] = by_u * deltas[log_stds + axis, column] - weight * temperature
        backward(networks.actor, networks.actor_weights, thread.space, len(rows), gradient)
    sums[ACTOR_LOSS] = sums[LOSS]
