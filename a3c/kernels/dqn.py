"""A whole gradient update of double DQN, straight from the replay buffer."""

import math
from typing import NamedTuple

from a3c.kernels.compiling import Features, FlagRows, Float32Rows, Float32s, Ints, Kernel, Layers, inlined
from a3c.kernels.network import backward, forward, gather
from a3c.kernels.optimizers import FREE_SUMS, LOSS, Optimizer, optimizer_step, soft_update, zero_gradient
from a3c.kernels.simd import LANES
from a3c.kernels.thread_team import TeamThread, barrier, linger, share

TARGETS, VALUES = range(FREE_SUMS, FREE_SUMS + 2)
"""The slots of a thread's sums that hold the batch's means."""


class Network(NamedTuple):
    """The workspace's rows begin with the state, and then the value of each action."""

    states: Features
    next_states: Features
    layers: Layers
    weights: Float32s
    """The Q network's weights, and the statistics that standardise the features."""
    target_weights: Float32s


class Batch(NamedTuple):
    """The fields after `replay` are those of `Returns`."""

    replay: Float32Rows
    """In each row the action follows the state, and the last column is 0 where the episode terminated, or else 1."""
    rows: Ints
    last_rows: Ints
    rewards: Float32s
    discounts: Float32s
    next_masks: FlagRows
    """The actions that are allowed in the next state of each row of `replay`. It is empty if all are."""


@Kernel
def update(thread: TeamThread, network: Network, batch: Batch, optimizer: Optimizer, tau: float) -> tuple[float, float]:
    """Return the loss and the gradient's norm. Nothing changes unless both are finite."""
    if not barrier(thread.arrivals, thread.rank):
        return 0.0, 0.0
    zero_gradient(thread, optimizer)
    _gradient(thread, network, batch)
    loss, norm = optimizer_step(thread, optimizer)
    if math.isfinite(loss + norm):
        soft_update(thread, network.target_weights, optimizer.weights, tau)
    barrier(thread.arrivals, thread.rank)
    linger(thread.arrivals, thread.rank)
    return loss, norm


@inlined
def _gradient(thread: TeamThread, network: Network, batch: Batch) -> None:
    """Add the gradient of Q's squared distance from the rewards plus the discounted Q'(s', argmax Q(s', .))."""
    (first, last), space, sums = share(thread, len(batch.rows), LANES), thread.space, thread.sums[thread.rank]
    values, deltas, targets, best = space.values, space.deltas, space.per_sample, space.chosen
    q, actions, weight = len(network.states), network.layers[-1].outputs, 1 / len(batch.rows)
    is_masked, continues = len(batch.next_masks) > 0, batch.replay.shape[1] - 1
    sums[TARGETS] = sums[VALUES] = 0
    for start in range(first, last, space.tile):
        rows, last_rows = batch.rows[start:last][: space.tile], batch.last_rows[start:last][: space.tile]
        gather(network.next_states, network.weights, batch.replay, last_rows, values)
        forward(network.layers, network.weights, space, len(rows))
        for column in range(len(rows)):
            best[column], highest = 0, -math.inf
            for action in range(actions):
                if values[q + action, column] > highest and (
                    not is_masked or batch.next_masks[last_rows[column], action]
                ):
                    best[column], highest = action, values[q + action, column]
        forward(network.layers, network.target_weights, space, len(rows))
        for column in range(len(rows)):
            discount = batch.discounts[start + column] * batch.replay[last_rows[column], continues]
            targets[column] = batch.rewards[start + column] + discount * values[q + best[column], column]
            sums[TARGETS] += weight * targets[column]

        gather(network.states, network.weights, batch.replay, rows, values)
        forward(network.layers, network.weights, space, len(rows))
        for action in range(actions):
            for column in range(len(rows)):
                deltas[q + action, column] = 0
        for column in range(len(rows)):
            taken = q + int(batch.replay[rows[column], q])
            miss = values[taken, column] - targets[column]
            deltas[taken, column] = 2 * weight * miss
            sums[LOSS] += weight * miss * miss
            sums[VALUES] += weight * values[taken, column]
        backward(network.layers, network.weights, space, len(rows), thread.gradients[thread.rank])
