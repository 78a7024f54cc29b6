"""Test random play for an effect of its actions, where a replay's rewards cannot simply be compared."""

import math

import numpy as np

from a3c.support.trees import Array
from a3c.training.diagnosis.random_play import RandomPlay
from a3c.training.diagnosis.regression import standardised

_FEWEST_STEPS, _LONGEST_DELAY = 1000, 4
_FALSE_EFFECTS = 0.02
"""The share of samples, at most, in which an effect is seen though there is none."""
_STEPS_A_TERM, _ROUNDING = 10, 1e-4


def shows_no_effect(play: RandomPlay) -> bool:
    """Return whether the sample is large, and the actions taken predict what follows no better than the spare ones.

    This serves envs that a seed does not repeat. If the actions have no effect, each difference of the two is as likely
    as its negative, whatever else happens. Its sum of products with anything then has tails no heavier than a normal's,
    once it is divided by its own norm.
    """
    if play.steps < _FEWEST_STEPS or play.observations is None or play.actions is None or play.spare_actions is None:
        return False
    # The squares show an effect of an action's size, and the products one that depends on the observation.
    contrasts = np.c_[play.actions - play.spare_actions, play.actions**2 - play.spare_actions**2]
    changes = np.diff(play.observations, axis=0) * ~play.ended[:, None]
    results = standardised(np.c_[changes, play.observations[1:], play.rewards, play.ended])
    rewards_by_context = (play.rewards - play.rewards.mean())[:, None] * standardised(play.observations[:-1])
    effects = np.c_[results, rewards_by_context, standardised(changes**2)]
    delays = range(_LONGEST_DELAY + 1)
    limit = math.sqrt(2 * math.log(2 * max(contrasts.shape[1] * effects.shape[1], 1) * len(delays) / _FALSE_EFFECTS))
    for delay in delays:
        causes, later = contrasts[: play.steps - delay], effects[delay:]
        if (np.abs(causes.T @ later) > limit * np.sqrt((causes**2).T @ later**2)).any():
            return False
    return True


def differs_by_a_cost(sample: RandomPlay, replay: RandomPlay) -> bool:
    """Return whether a penalty on the size of continuous actions is all that sets the two plays' rewards apart."""
    if sample.actions is None or replay.actions is None:
        return False
    sizes = _sizes(sample.actions[: replay.steps]) - _sizes(replay.actions)
    gains = sample.rewards[: replay.steps] - replay.rewards
    if replay.steps < _STEPS_A_TERM * sizes.shape[1]:
        return False
    unexplained = gains - sizes @ np.linalg.lstsq(sizes, gains)[0]
    return bool(unexplained.var() < _ROUNDING * gains.var() and gains @ sizes[:, -1] < 0)


def _sizes(actions: Array) -> Array:
    """Return the terms of the usual control costs. The last is the action's norm."""
    return np.column_stack([np.abs(actions), np.square(actions), np.linalg.norm(actions, axis=1)])
