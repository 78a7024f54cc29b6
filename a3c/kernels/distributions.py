"""The action distributions, one sample at a time. Its outputs are a column of the workspace, `stride` apart."""

import math
from typing import Any, NamedTuple

from a3c.kernels import tables
from a3c.kernels.compiling import DoubleRows, FlagRows, FloatRows, Floats, Ints, Kernel, inner
from a3c.kernels.simd import Pointer, at

_MASKED_LOGIT = -1e30
_HALF_LOG_TWO_PI, _LOG_TWO = 0.5 * math.log(2 * math.pi), math.log(2)


class Actions(NamedTuple):
    kind: int
    ends: Ints
    """For each axis of an action, where its outputs end. A Gaussian's log standard deviations follow the last."""


@inner
def hide_masked(outputs: Pointer, stride: int, masks: FlagRows, index: int) -> None:
    for choice in range(masks.shape[1]):
        if not masks[index, choice]:
            outputs[choice * stride] = _MASKED_LOGIT


@inner
def _softmax(logits: Pointer, stride: int, first: int, last: int, odds: Pointer) -> tuple[float, float, float]:
    """Sets `odds` to exp(logit - highest). Returns the highest, the sum of the odds, and that of odds x log odds."""
    highest = logits[first * stride]
    for choice in range(first + 1, last):
        highest = logits[choice * stride] if logits[choice * stride] > highest else highest
    summed = weighted = 0.0
    for choice in range(first, last):
        shifted = logits[choice * stride] - highest
        odds[choice] = own = math.exp(shifted)
        summed += own
        weighted += own * shifted
    return highest, summed, weighted


@inner
def _log_sigmoid(logit: float) -> float:
    return (logit if logit < 0 else 0.0) - math.log1p(math.exp(-abs(logit)))


@inner
def squashed(mean: float, log_std: float, noise: float) -> tuple[float, float, float]:
    """One axis of SAC's action, its log-density, and the standard deviation times the noise."""
    offset = math.exp(log_std) * noise
    unsquashed = mean + offset
    small = math.exp(-2 * abs(unsquashed))
    log_slope = 2 * (_LOG_TWO - abs(unsquashed) - math.log(1 + small))  # of tanh; finite where tanh rounds to 1
    action = math.copysign((1 - small) / (1 + small), unsquashed)
    return action, -0.5 * noise * noise - log_std - _HALF_LOG_TWO_PI - log_slope, offset


@inner
def score(
    kind: int, ends: Ints, outputs: Pointer, stride: int, action: Pointer, by_log_prob: Pointer, by_entropy: Pointer
) -> tuple[float, float]:
    """The action's log-probability and the entropy. Also writes the gradient of each, side by side."""
    log_prob = entropy = 0.0
    axes = len(ends)
    for axis in range(axes):
        if kind == tables.CATEGORICAL:
            first, last = ends[axis - 1] if axis else 0, ends[axis]
            highest, summed, weighted = _softmax(outputs, stride, first, last, by_entropy)
            scale, chosen = 1 / summed, math.nan
            for choice in range(first, last):
                probability, shifted = by_entropy[choice] * scale, outputs[choice * stride] - highest
                is_chosen = choice - first == action[axis]
                chosen = shifted if is_chosen else chosen
                by_log_prob[choice] = is_chosen - probability
                by_entropy[choice] = probability * (weighted * scale - shifted)
            log_sum = math.log(summed)
            log_prob += chosen - log_sum
            entropy += log_sum - weighted * scale
        elif kind == tables.BERNOULLI:
            logit = float(outputs[axis * stride])
            log_on, log_off = _log_sigmoid(logit), _log_sigmoid(-logit)
            on, off = math.exp(log_on), math.exp(log_off)
            log_prob += log_on if action[axis] > 0 else log_off
            entropy -= on * log_on + off * log_off
            by_log_prob[axis], by_entropy[axis] = off if action[axis] > 0 else -on, -logit * on * off
        else:
            log_std = outputs[(axes + axis) * stride]
            precision = math.exp(-log_std)
            noise = (action[axis] - outputs[axis * stride]) * precision
            log_prob -= 0.5 * noise * noise + log_std + _HALF_LOG_TWO_PI
            entropy += log_std + 0.5 + _HALF_LOG_TWO_PI
            by_log_prob[axis], by_log_prob[axes + axis] = noise * precision, noise * noise - 1
            by_entropy[axis], by_entropy[axes + axis] = 0, 1
    return log_prob, entropy


@inner
def _draw(actions: Any, outputs: Pointer, axis: int, noise: float, odds: Pointer) -> tuple[float, float]:
    """One axis of an action, and its log-probability."""
    axes = len(actions.ends)
    if actions.kind == tables.CATEGORICAL:
        first, last = actions.ends[axis - 1] if axis else 0, actions.ends[axis]
        highest, summed, _ = _softmax(outputs, 1, first, last, odds)
        # The threshold lies in (0, sum], so a choice of zero probability is never reached.
        choice, threshold, reached = first, (1 - noise) * summed, float(odds[first])
        while reached < threshold and choice < last - 1:
            choice += 1
            reached += odds[choice]
        return float(choice - first), outputs[choice] - highest - math.log(summed)
    if actions.kind == tables.BERNOULLI:
        is_on = outputs[axis] + noise > 0
        return 1.0 if is_on else 0.0, _log_sigmoid(float(outputs[axis] if is_on else -outputs[axis]))
    mean, log_std = float(outputs[axis]), float(outputs[axes + axis])
    if actions.kind == tables.GAUSSIAN:
        return mean + math.exp(log_std) * noise, -0.5 * noise * noise - log_std - _HALF_LOG_TWO_PI
    if outputs[2 * axes]:  # SAC's warm-up
        return math.erf(noise / math.sqrt(2.0)), -_LOG_TWO
    action, log_prob, _ = squashed(mean, log_std, noise)
    return action, log_prob


@Kernel
def sample(
    actions: Actions,
    scales: DoubleRows,
    outputs: FloatRows,
    masks: FlagRows,
    noise: DoubleRows,
    odds: Floats,
    drawn: FloatRows,
    log_probs: Floats,
    commands: DoubleRows,
    first: int,
) -> None:
    """Draw an action for each row of `outputs`, into the rows from `first` on of a rollout's flattened arrays.

    `commands` gets them in the env's range, by the rows of `scales`: a centre, a radius, and the lowest and highest.
    """
    for env in range(len(outputs)):
        index, own, log_prob = first + env, at(outputs, env * outputs.shape[1]), 0.0
        hide_masked(own, 1, masks, index)
        for axis in range(len(actions.ends)):
            drawn[index, axis], part = _draw(actions, own, axis, noise[index, axis], at(odds, 0))
            log_prob += part + 0 * drawn[index, axis]  # an action that is not finite must show here
            command, low, high = (
                scales[0, axis] + scales[1, axis] * drawn[index, axis],
                scales[2, axis],
                scales[3, axis],
            )
            commands[env, axis] = low if command < low else high if command > high else command
        log_probs[index] = log_prob
