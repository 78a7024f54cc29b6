"""Tell from random play whether the past predicts what the present observation and action do not.

A linear model gains from the past in any env with smooth nonlinear dynamics, since the last change stands in for the
terms that the model lacks. So a gain by a linear model only raises the suspicion. The past must then also beat a neural
network of the present, on held-out steps, by a wide margin and beyond the noise.
"""

import math
from typing import NamedTuple

import numpy as np

from a3c.support.trees import Array
from a3c.training.diagnosis.random_play import RandomPlay
from a3c.training.diagnosis.regression import (
    linear_errors,
    network_errors,
    products,
    sparse_errors,
    standardised,
    thin_directions,
)

_MOST_LEFT, _LEAST_GAIN = 0.5, 0.04
"""The past must halve the present's error, and explain at least this share of the variance on top of that."""
_MARGIN, _STRETCHES = 3.0, 20
"""The halving must hold by this many standard errors, over this many stretches of consecutive steps."""
_LEAST_SHARE = 1 / 3
"""The share of the predictable observed values that must need the past.

A robot has a few that do, through clipped velocities or kinematics that the network cannot learn so quickly.
"""
_SMALL_NONLINEARITY = 0.2
_ROWS_PER_VALUE = 100
"""The steps for each observed value that the network needs, if its failure to predict them is to mean anything."""
_FEWEST_REWARDS, _MOST_REWARDS = 40, 1500
_WIDE, _MOST_PRODUCTS, _LONGEST_LAG = 64, 128, 8


class MemoryEvidence(NamedTuple):
    """What the past predicts, with the share of its variance that is explained without and with the past."""

    target: str
    by_present: float
    with_past: float

    def __str__(self) -> str:
        return (
            f"the present observation and action explain {self.by_present:.0%} of the variance of {self.target}, "
            f"and with the past {self.with_past:.0%}"
        )


def memory_evidence(play: RandomPlay) -> MemoryEvidence | None:
    """Return the evidence that the env needs a policy with memory, or None if the sample holds none.

    Images and other very wide observations are not tested.
    """
    if play.observations is None or play.actions is None or not play.is_finite:
        return None
    history = _History(play, standardised(play.observations), standardised(play.actions))
    if not history.observations.size:  # there is nothing to remember
        return None
    return (
        history.predicts_changes()
        or history.predicts_rewards("an episode's last reward", play.ended)
        or history.predicts_rewards("the reward", _is_reward_open(play))
    )


class _History:
    """Fits models to a sample's standardised observations and actions, without and with those of earlier steps."""

    def __init__(self, play: RandomPlay, observations: Array, actions: Array) -> None:
        self._play, self._ages, self.observations, self._actions = play, play.ages, observations, actions

    def predicts_changes(self) -> MemoryEvidence | None:
        """Test for hidden velocities and for delays, which show in how the observation changes."""
        rows = np.flatnonzero((self._ages > 0) & ~self._play.ended)
        if len(rows) < _ROWS_PER_VALUE * self.observations.shape[1]:
            return None
        changes = self.observations[rows + 1] - self.observations[rows]
        # A clock's change varies only by rounding, in a pattern that the past predicts.
        if not (targets := standardised(changes[:, changes.std(0) > 1e-3])).size:
            return None
        present = self._present(rows)
        linear, aided = linear_errors(present, targets), linear_errors(np.c_[present, self._recent(rows)], targets)
        needed = math.ceil(_LEAST_SHARE * max((aided.mean(0) < _MOST_LEFT).sum(), 1))
        return _confirmed("the observation's next change", present, targets, linear, aided, needed)

    def predicts_rewards(self, name: str, is_asked: Array) -> MemoryEvidence | None:
        """Test for cues: something seen earlier in the episode says which action is rewarded now."""
        rows = np.flatnonzero(is_asked & (self._ages > 0))[:_MOST_REWARDS]
        if len(rows) < _FEWEST_REWARDS or self.observations.shape[1] > _WIDE:
            return None
        if not (target := standardised(self._play.rewards[rows, None])).size:
            return None
        episodes = np.split(self.observations[:-1], np.flatnonzero(self._ages == 0)[1:])
        cues = [np.concatenate(list(map(extreme.accumulate, episodes)))[rows] for extreme in (np.maximum, np.minimum)]
        cues += [self._seen(rows, lag) for lag in (*range(1, _LONGEST_LAG + 1), self._play.steps)]
        present = self._present(rows)
        inputs = np.hstack([present, self._recent(rows), *(self._with_actions(cue, rows) for cue in cues)])
        linear, aided = sparse_errors(present, target), sparse_errors(standardised(inputs), target)
        return _confirmed(name, present, target, linear, aided, needed=1)

    def _seen(self, rows: Array, lag: int) -> Array:
        """Return the observations from `lag` steps earlier, or from the episode's start if that is later."""
        seen: Array = self.observations[rows - np.minimum(lag, self._ages[rows])]
        return seen

    def _present(self, rows: Array) -> Array:
        """Return what the past is measured against.

        That includes the previous action. Stacked frames do not show its effect yet, and agents do well without it.
        """
        seen, actions = self.observations[rows], np.c_[self._actions[rows], self._actions[rows - 1]]
        return standardised(np.c_[self._with_actions(seen, rows), thin_directions(seen), actions])

    def _recent(self, rows: Array) -> Array:
        """Return the latest changes of the observation, and the actions before the previous one."""
        action_lags = range(2, min(_WIDE // max(self._actions.shape[1], 1), _LONGEST_LAG) + 1)
        moves = [self.observations[rows] - self._seen(rows, lag) for lag in (1, 2)]
        taken = [self._actions[rows - lag] * (self._ages[rows, None] >= lag) for lag in action_lags]
        return standardised(np.hstack(moves + taken))

    def _with_actions(self, values: Array, rows: Array) -> Array:
        """Return `values` with their products with the action, if those are few enough."""
        actions = self._actions[rows]
        is_affordable = values.shape[1] * actions.shape[1] <= _MOST_PRODUCTS
        return np.c_[values, products(values, actions)] if is_affordable else values


def _is_reward_open(play: RandomPlay) -> Array:
    """Mark the steps whose observation does not always bring the same reward. The others would dilute the test."""
    _, first, group, counts = np.unique(play.checksums[:-1], True, True, True)
    differing = np.bincount(group, play.rewards != play.rewards[first][group])
    is_open: Array = ((differing > 0) | (counts < 5))[group]
    return is_open


def _confirmed(
    name: str, present: Array, targets: Array, linear: Array, aided: Array, needed: int
) -> MemoryEvidence | None:
    """Require that the errors `aided` by the past beat the `linear` ones and a network's, on `needed` targets."""
    if (suspects := _is_clear_gain(linear, aided)).sum() < needed:
        return None
    linear, aided = linear[:, suspects], aided[:, suspects]
    network = network_errors(present, targets[:, suspects])
    # Where the network does far better than the linear model, a larger one might do better still.
    is_levelled = (linear - network).mean(0) < np.maximum(_MOST_LEFT * linear.mean(0), _SMALL_NONLINEARITY)
    proven = _is_clear_gain(network, aided) & is_levelled
    if proven.sum() < needed:
        return None
    unexplained = min(float(linear[:, proven].mean()), float(network[:, proven].mean()), 1)
    return MemoryEvidence(name, 1 - unexplained, 1 - float(aided[:, proven].mean()))


def _is_clear_gain(alone: Array, aided: Array) -> Array:
    """Mark the targets whose error the past clearly cuts. Nearby steps err alike, so whole stretches are compared."""
    gaps = np.array([each.mean(0) for each in np.array_split(_MOST_LEFT * alone - aided, _STRETCHES)])
    gap, error = gaps.mean(0), gaps.std(0, ddof=1) / math.sqrt(_STRETCHES)
    marks: Array = (gap > _MARGIN * error) & (gap > _MOST_LEFT * _LEAST_GAIN) & (aided.mean(0) < _MOST_LEFT)
    return marks
