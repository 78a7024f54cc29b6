"""The stages that an actor-critic update takes each tile of steps through. `policy_gradient` puts them together.

A batch is dealt out in *units*. A unit is a step, or for a recurrent model all the steps of one env.
"""

from typing import NamedTuple

from numpy import float64

from a3c.kernels import objectives, recurrent
from a3c.kernels.compiling import (
    Axes,
    Doubles,
    Features,
    FlagRows,
    Flags,
    Float32Rows,
    Float32s,
    Ints,
    Layers,
    inner,
    subroutine,
)
from a3c.kernels.distributions import hide_masked, score
from a3c.kernels.functions import exp
from a3c.kernels.network import backward, forward, gather
from a3c.kernels.optimizers import FREE_SUMS, LOSS
from a3c.kernels.simd import LANES, at, load, store
from a3c.kernels.thread_team import TeamThread, gradient_row
from a3c.kernels.workspace import Workspace

POLICY_LOSS, VALUE_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION = range(FREE_SUMS, FREE_SUMS + 5)
"""The slots of a thread's sums that hold the last minibatch's means."""
VALUES, CORRECTIONS, ADVANTAGES, BOOTSTRAP_VALUES = range(4)
"""The rows of `Steps.estimates`. A value's target is the value plus its correction."""
_LOG_PROBS, _RATIOS, _ENTROPIES, SCORE_ROWS = range(4)
"""The rows that `evaluate` fills, from `Model.scores` on. The entropy's gradient follows, in a row for each output."""


class Model(NamedTuple):
    """An `ActorCritic`, as the tables describe it."""

    features: Features
    layers: Layers
    critic: Layers
    """The subset of `layers` that the value needs. It is empty if only the policy is trained."""
    weights: Float32s
    axes: Axes
    """The axes of an action. There are none if only the value is trained."""
    outputs: int
    """The number of the policy's outputs. Their rows follow the features, and the value's row follows them."""
    scores: int
    """The first row of the workspace that no layer uses."""


class Steps(NamedTuple):
    """What the policy saw and did, with one row for each step."""

    observations: Float32Rows
    actions: Float32Rows
    masks: FlagRows
    log_probs: Float32s
    estimates: Float32Rows
    """The values and advantages, with a column for each step. `estimate` fills them."""
    initial_state: Float32Rows
    """A recurrent model's state before the rollout, with a row for each env. For other models it has no rows."""
    done: Flags


class Estimator(NamedTuple):
    """Selects one of `objectives.advantage`'s functions."""

    kind: int
    settings: Doubles
    gamma: float


class Outcomes(NamedTuple):
    """What followed each of the `Steps` of a rollout of `width` envs. Step n is followed by step n + `width`."""

    width: int
    order: Ints
    """The units in the order of estimating their advantages. Steps go env by env, and from the last to the first."""
    final_observations: Float32Rows
    """A recurrent model finds these at the end of `Steps.observations` instead."""
    rewards: Float32s
    terminated: Flags
    truncated: Flags
    estimator: Estimator


class Loss(NamedTuple):
    """Selects one of `objectives.policy_loss`'s functions, and weights the other two terms."""

    kind: int
    settings: Doubles
    value_coef: float
    entropy_coef: float


Scales = tuple[float, float, float]
"""The weight of each step in the loss, and the mean and the factor by which its advantage is normalised."""


@inner
def is_recurrent(steps: Steps) -> bool:
    return len(steps.initial_state) > 0


@inner
def _has_policy(model: Model) -> bool:
    return len(model.axes) > 0


@inner
def unit_length(steps: Steps) -> int:
    """Return the number of steps in a unit."""
    return len(steps.log_probs) // len(steps.initial_state) if is_recurrent(steps) else 1


@inner
def units_a_tile(space: Workspace, steps: Steps) -> int:
    """Return how many units go into a tile. Each step of a sequence may need a second column to bootstrap from."""
    return space.tile // (2 * unit_length(steps)) if is_recurrent(steps) else space.tile


@subroutine
def lay_out(space: Workspace, model: Model, steps: Steps, units: Ints) -> int:
    """Make a tile: write the steps of `units` to the start of `space.chosen`, and return their number.

    Sequences go side by side in the order of time, and each step is linked to the one before it in its episode.
    """
    width, count = len(steps.initial_state), len(units)
    for column in range(count):
        space.chosen[column] = units[column]
    if not is_recurrent(steps):
        return count
    recurrent.pack(model.layers, model.weights, space)
    for column in range(count):
        recurrent.set_state(model.layers, space, column, steps.initial_state, units[column])
    for column in range(count, count * unit_length(steps)):
        before = space.chosen[column - count]
        space.chosen[column] = before + width
        space.previous[column] = recurrent.FRESH if steps.done[before] else column - count
    return count * unit_length(steps)


@subroutine
def bootstrap(space: Workspace, model: Model, steps: Steps, outcomes: Outcomes, order: Ints) -> None:
    """Value the observations that are not trained on: those after the last step, and truncated episodes' final ones.

    A recurrent model needs its state for that, so `estimate` values them with their sequences instead.
    """
    chosen, last_row = space.chosen, len(outcomes.rewards) - outcomes.width
    for are_finals in range(2):
        samples, count = outcomes.final_observations if are_finals else steps.observations[outcomes.width :], 0
        for position in range(len(order)):
            step = order[position]
            if not outcomes.terminated[step] and (outcomes.truncated[step] if are_finals else step >= last_row):
                chosen[count] = step
                count += 1
            if count == len(chosen) or (count and position == len(order) - 1):
                gather(model.features, model.weights, samples, chosen[:count], space.values)
                forward(model.critic, model.weights, space, count)
                values = at(space.values, (len(model.features) + model.outputs) * space.values.shape[1])
                for column in range(count):
                    steps.estimates[BOOTSTRAP_VALUES, chosen[column]] = values[column]
                count = 0


@subroutine
def evaluate(space: Workspace, model: Model, steps: Steps, tile: Ints) -> None:
    """Run the forward pass, and score the actions that were taken. The outputs' deltas get d log_prob / d output.

    The tile may end with observations that follow the steps. Only their values mean anything.
    """
    gather(model.features, model.weights, steps.observations, tile, space.values)
    forward(model.layers, model.weights, space, len(tile))
    stride, old_log_probs, taken = space.values.shape[1], at(space.spare, 0), at(space.spare, LANES)
    for column in range(0, len(tile) if _has_policy(model) else 0, LANES):
        first, scores = len(model.features) * stride + column, at(space.values, model.scores * stride + column)
        outputs, deltas = at(space.values, first), at(space.deltas, first)
        for lane in range(min(LANES, len(tile) - column)):
            step = min(tile[column + lane], len(steps.log_probs) - 1)
            hide_masked(at(outputs, lane), stride, steps.masks, step)
            old_log_probs[lane] = steps.log_probs[step]
            for axis in range(steps.actions.shape[1]):
                taken[axis * LANES + lane] = steps.actions[step, axis]
        log_probs, entropies = score(model.axes, outputs, taken, deltas, at(scores, SCORE_ROWS * stride), stride)
        store(scores, _LOG_PROBS * stride, log_probs)
        store(scores, _RATIOS * stride, exp(log_probs - load(old_log_probs, 0)))
        store(scores, _ENTROPIES * stride, entropies)


@subroutine
def estimate(space: Workspace, model: Model, steps: Steps, outcomes: Outcomes, tile: Ints) -> None:
    """Evaluate a tile that `lay_out` has made from a piece of the `order`, and fill its estimates."""
    rows, estimates, value_row = space.values, steps.estimates, len(model.features) + model.outputs
    size, count = len(outcomes.rewards), len(tile)
    for column in range(len(tile) if is_recurrent(steps) else 0):
        step = tile[column]
        if not outcomes.terminated[step] and (outcomes.truncated[step] or step + outcomes.width >= size):
            space.chosen[count] = step + outcomes.width + (size if outcomes.truncated[step] else 0)
            space.previous[count] = column
            count += 1
    evaluate(space, model, steps, space.chosen[:count])
    for column in range(len(tile), count):
        estimates[BOOTSTRAP_VALUES, tile[space.previous[column]]] = rows[value_row, column]

    for index in range(len(tile)):
        column = len(tile) - 1 - index if is_recurrent(steps) else index  # later steps must come first
        step, value = tile[column], rows[value_row, column]
        following = step + outcomes.width
        if outcomes.terminated[step]:
            next_value = next_correction = 0.0
        elif outcomes.truncated[step] or following >= len(outcomes.rewards):
            next_value, next_correction = estimates[BOOTSTRAP_VALUES, step], 0.0
        else:
            next_value, next_correction = estimates[VALUES, following], estimates[CORRECTIONS, following]
        error = outcomes.rewards[step] + outcomes.estimator.gamma * next_value - value
        ratio, estimates[VALUES, step] = rows[model.scores + _RATIOS, column], value
        estimates[CORRECTIONS, step], estimates[ADVANTAGES, step] = objectives.advantage(
            outcomes.estimator.kind, outcomes.estimator.settings, ratio, error, next_correction
        )


@subroutine
def add_gradient(thread: TeamThread, model: Model, steps: Steps, loss: Loss, tile: Ints, scales: Scales) -> None:
    """Add the losses of an evaluated tile to the thread's sums, and their gradient to its gradient."""
    space, first, stride = thread.space, len(model.features), thread.space.values.shape[1]
    estimates, (weight, advantage_mean, advantage_scale) = steps.estimates, scales
    scores, by_log_prob = at(space.values, model.scores * stride), at(space.spare, 0)
    policy_loss = value_loss = entropy = approx_kl = clipped = 0.0
    for column in range(len(tile) if _has_policy(model) else 0):
        log_prob, ratio = scores[_LOG_PROBS * stride + column], scores[_RATIOS * stride + column]
        advantage = (estimates[ADVANTAGES, tile[column]] - advantage_mean) * advantage_scale
        term, derivative, is_clipped = objectives.policy_loss(loss.kind, loss.settings, log_prob, ratio, advantage)
        by_log_prob[column] = -derivative
        policy_loss += term
        entropy += scores[_ENTROPIES * stride + column]
        approx_kl += ratio - 1 - (log_prob - steps.log_probs[tile[column]])
        clipped += is_clipped

    # The chain rule leads from the log-probability and the entropy to each output.
    for output in range(model.outputs if _has_policy(model) else 0):
        deltas, by_entropy = at(space.deltas, (first + output) * stride), at(scores, (SCORE_ROWS + output) * stride)
        for column in range(0, len(tile), LANES):
            ascent = load(by_log_prob, column) * load(deltas, column) + loss.entropy_coef * load(by_entropy, column)
            store(deltas, column, -weight * ascent)
        for column in range(len(tile) if output < steps.masks.shape[1] else 0):
            if not steps.masks[tile[column], output]:  # if every choice is masked, they would otherwise get a gradient
                deltas[column] = 0

    for column in range(len(tile) if len(model.critic) else 0):
        value, step = float64(space.values[first + model.outputs, column]), tile[column]
        error = value - estimates[VALUES, step] - estimates[CORRECTIONS, step]
        space.deltas[first + model.outputs, column] = 2 * loss.value_coef * weight * error
        value_loss += error * error

    backward(model.layers, model.weights, space, len(tile), thread.gradients[gradient_row(thread)])
    sums = thread.sums[thread.rank]
    sums[LOSS] += weight * (policy_loss + loss.value_coef * value_loss - loss.entropy_coef * entropy)
    sums[POLICY_LOSS] += weight * policy_loss
    sums[VALUE_LOSS] += weight * value_loss
    sums[ENTROPY] += weight * entropy
    sums[APPROX_KL] += weight * approx_kl
    sums[CLIP_FRACTION] += weight * clipped
