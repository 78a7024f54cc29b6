"""The action distributions. Actions are drawn one sample at a time, and scored a vector of samples at a time."""

import math

from a3c.kernels import tables
from a3c.kernels.compiling import Axes, DoubleRows, FlagRows, Float32Rows, Float32s, Kernel, inner
from a3c.kernels.functions import exp, log, tanh
from a3c.kernels.simd import LANES, Pointer, Vector, at, clipped, filled, load, store, where

_MASKED_LOGIT = -1e30
_HALF_LOG_TWO_PI, _LOG_TWO = 0.5 * math.log(2 * math.pi), math.log(2)


@inner
def hide_masked(outputs: Pointer, stride: int, masks: FlagRows, index: int) -> None:
    """Give one sample's forbidden choices a logit so low that their probability is 0."""
    for choice in range(masks.shape[1]):
        if not masks[index, choice]:
            outputs[choice * stride] = _MASKED_LOGIT


@inner
def _log_sigmoid(logit: float) -> float:
    return (logit if logit < 0 else 0.0) - math.log1p(math.exp(-abs(logit)))


@inner
def squashed(mean: Vector, log_std: Vector, noise: Vector) -> tuple[Vector, Vector, Vector]:
    """Return one axis of SAC's actions, their log-densities, and the standard deviations times the noise."""
    offset = exp(log_std) * noise
    unsquashed = mean + offset
    size = where(unsquashed < 0.0, 0.0 - unsquashed, unsquashed)
    log_slope = 2.0 * (_LOG_TWO - size - log(1.0 + exp(-2.0 * size)))  # this stays finite where tanh rounds to 1
    return clipped(tanh(unsquashed), 1.0), -0.5 * noise * noise - log_std - _HALF_LOG_TWO_PI - log_slope, offset


@inner
def score(
    axes: Axes, outputs: Pointer, taken: Pointer, by_log_prob: Pointer, by_entropy: Pointer, stride: int
) -> tuple[Vector, Vector]:
    """Return the log-probabilities of the `taken` actions, and the entropies, for one vector of samples.

    Their derivatives with respect to the `outputs` are written to `by_log_prob` and `by_entropy`. Those three are rows
    of the workspace, `stride` apart. `taken` holds one vector for each axis of the action.
    """
    log_prob = entropy = filled(0.0)
    for index in range(len(axes)):
        axis, action = axes[index], load(taken, index * LANES)
        first, last = axis.first, axis.end
        if axis.kind == tables.CATEGORICAL:
            highest, summed, weighted = load(outputs, first * stride), filled(0.0), filled(0.0)
            for choice in range(first + 1, last):
                logit = load(outputs, choice * stride)
                highest = where(logit > highest, logit, highest)
            for choice in range(first, last):
                shifted = load(outputs, choice * stride) - highest
                odds = exp(shifted)
                store(by_entropy, choice * stride, odds)
                summed += odds
                weighted += odds * shifted
            scale, log_sum, chosen = 1.0 / summed, log(summed), filled(math.nan)
            for choice in range(first, last):
                probability = load(by_entropy, choice * stride) * scale
                shifted, is_chosen = load(outputs, choice * stride) - highest, action == choice - first
                chosen = where(is_chosen, shifted, chosen)
                store(by_log_prob, choice * stride, where(is_chosen, 1.0, 0.0) - probability)
                store(by_entropy, choice * stride, probability * (weighted * scale - shifted))
            log_prob += chosen - log_sum
            entropy += log_sum - weighted * scale
        elif axis.kind == tables.BERNOULLI:
            logit = load(outputs, first * stride)
            below, above = where(logit > 0.0, 0.0, logit), where(logit > 0.0, logit, 0.0)
            log_sum = log(1.0 + exp(below - above))
            log_on, log_off = below - log_sum, 0.0 - above - log_sum
            on, off = exp(log_on), exp(log_off)
            log_prob += where(action > 0.0, log_on, log_off)
            entropy -= on * log_on + off * log_off
            store(by_log_prob, first * stride, where(action > 0.0, off, 0.0 - on))
            store(by_entropy, first * stride, 0.0 - logit * on * off)
        else:
            log_std = load(outputs, axis.log_std * stride)
            precision = exp(0.0 - log_std)
            noise = (action - load(outputs, first * stride)) * precision
            log_prob -= 0.5 * noise * noise + log_std + _HALF_LOG_TWO_PI
            entropy += log_std + (0.5 + _HALF_LOG_TWO_PI)
            store(by_log_prob, first * stride, noise * precision)
            store(by_log_prob, axis.log_std * stride, noise * noise - 1.0)
            store(by_entropy, first * stride, 0.0)
            store(by_entropy, axis.log_std * stride, 1.0)
    return log_prob, entropy


@inner
def _draw_epsilon_greedy(outputs: Pointer, choices: int, noise: float) -> tuple[float, float]:
    """Return a choice and its log-probability. The values are followed by epsilon and by the warm-up's switch."""
    epsilon = min(float(outputs[choices] + outputs[choices + 1]), 1.0)
    best, allowed, flaw = 0, 0, 0.0
    for choice in range(choices):
        best = choice if outputs[choice] > outputs[best] else best
        allowed += outputs[choice] > _MASKED_LOGIT / 2
        flaw += 0 * outputs[choice]  # a value that is not finite must show in the log-probability
    drawn = best
    if noise < epsilon:
        to_pass = int(noise / epsilon * allowed)
        for choice in range(choices):
            if outputs[choice] > _MASKED_LOGIT / 2:
                drawn = choice if to_pass >= 0 else drawn
                to_pass -= 1
    return float(drawn), math.log(epsilon / allowed + (1 - epsilon if drawn == best else 0.0)) + flaw


@inner
def _draw(axes: Axes, outputs: Pointer, index: int, noise: float, odds: Pointer) -> tuple[float, float]:
    """Return one axis of an action, and its log-probability."""
    axis = axes[index]
    first, last = axis.first, axis.end
    if axis.kind == tables.EPSILON_GREEDY:
        return _draw_epsilon_greedy(outputs, last, noise)
    if axis.kind == tables.CATEGORICAL:
        highest, summed = outputs[first], 0.0
        for choice in range(first + 1, last):
            highest = outputs[choice] if outputs[choice] > highest else highest
        for choice in range(first, last):
            odds[choice] = math.exp(outputs[choice] - highest)
            summed += odds[choice]
        # The threshold lies in (0, sum], so a choice of zero probability is never reached.
        choice, threshold, reached = first, (1 - noise) * summed, float(odds[first])
        while reached < threshold and choice < last - 1:
            choice += 1
            reached += odds[choice]
        return float(choice - first), outputs[choice] - highest - math.log(summed)
    if axis.kind == tables.BERNOULLI:
        is_on = outputs[first] + noise > 0
        return 1.0 if is_on else 0.0, _log_sigmoid(float(outputs[first] if is_on else -outputs[first]))
    mean, log_std = float(outputs[first]), float(outputs[axis.log_std])
    if axis.kind == tables.GAUSSIAN:
        return mean + math.exp(log_std) * noise, -0.5 * noise * noise - log_std - _HALF_LOG_TWO_PI
    if outputs[2 * len(axes)]:  # during SAC's warm-up, actions are uniform
        return math.erf(noise / math.sqrt(2.0)), -_LOG_TWO
    unsquashed = mean + math.exp(log_std) * noise
    log_slope = 2 * (_LOG_TWO - abs(unsquashed) - math.log1p(math.exp(-2 * abs(unsquashed))))
    return math.tanh(unsquashed), -0.5 * noise * noise - log_std - _HALF_LOG_TWO_PI - log_slope


@Kernel
def sample(
    axes: Axes,
    scales: DoubleRows,
    outputs: Float32Rows,
    masks: FlagRows,
    noise: DoubleRows,
    odds: Float32s,
    drawn: Float32Rows,
    log_probs: Float32s,
    env_actions: DoubleRows,
    first: int,
) -> None:
    """Draw an action for each row of `outputs`, into the rows from `first` on of a rollout's flattened arrays.

    `env_actions` gets them in the env's range. The rows of `scales` are its centre, radius, lower and upper bound.
    """
    for env in range(len(outputs)):
        index, own, log_prob = first + env, at(outputs, env * outputs.shape[1]), 0.0
        hide_masked(own, 1, masks, index)
        for axis in range(len(axes)):
            drawn[index, axis], part = _draw(axes, own, axis, noise[index, axis], at(odds, 0))
            log_prob += part + 0 * drawn[index, axis]  # an action that is not finite must show here
            scaled, low, high = scales[0, axis] + scales[1, axis] * drawn[index, axis], scales[2, axis], scales[3, axis]
            env_actions[env, axis] = low if scaled < low else high if scaled > high else scaled
        log_probs[index] = log_prob
