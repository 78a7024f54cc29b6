"""Recognise in random play the traits of an env's rewards and episodes that `algo=auto` chooses by."""

import numpy as np

from a3c.algorithms.off_policy.sparse_rewards import is_control_cost, without_control_cost
from a3c.support.trees import Array
from a3c.training.diagnosis.random_play import RandomPlay

_RARE_SHARE, _UNEXPLAINED_SHARE = 0.02, 0.005
_LAST_REWARD_FACTOR = 10
_SHORT_WINDOW, _LONG_WINDOW, _MOST_VARIANCE_RATIO = 30, 300, 0.5
_FEWEST_STEPS_FOR_WINDOWS = 8000


def longest_episode(play: RandomPlay) -> int:
    """Return the length of the longest episode, which may be one that did not end."""
    return int(max(play.ages.max() + 1, play.lengths.max(initial=0)))


def ends_early(play: RandomPlay) -> bool:
    """Return whether episodes differ in length, as they do where something other than a time limit ends them."""
    return bool((play.lengths < longest_episode(play)).any())


def is_sparse(play: RandomPlay) -> bool:
    """Return whether the rewards are nearly always zero, or else only a wage or a control cost that nothing ends."""
    if np.count_nonzero(play.rewards) < _RARE_SHARE * play.steps:
        return True
    if ends_early(play):  # then even a constant reward tells good states from bad ones
        return False
    if not np.ptp(play.rewards) or play.actions is None:
        return not np.ptp(play.rewards)
    errors = np.abs(without_control_cost(play.actions, play.rewards))
    is_usual = errors <= np.quantile(errors, 1 - _RARE_SHARE)  # a few finds would spoil the fit
    return is_control_cost(play.actions[is_usual], play.rewards[is_usual], _UNEXPLAINED_SHARE)


def pays_at_the_end(play: RandomPlay) -> bool:
    last, others = np.abs(play.rewards[play.ended]), np.abs(play.rewards[~play.ended])
    return bool(len(last) and len(others) and last.mean() > _LAST_REWARD_FACTOR * others.mean())


def may_take_rewards_back(play: RandomPlay, seconds: float) -> bool:
    """Return whether a longer sample, of that many seconds, would be enough for `takes_rewards_back`."""
    has_long_episodes = not len(play.lengths) or np.median(play.lengths) >= 2 * _LONG_WINDOW
    has_time = seconds > _FEWEST_STEPS_FOR_WINDOWS * play.seconds_per_step
    return bool(has_long_episodes and has_time and np.ptp(play.rewards))


def takes_rewards_back(rewards: Array, ended: Array) -> bool:
    """Test whether sums of rewards over long windows vary less than their parts would if those were independent.

    This is the variance ratio of Lo and MacKinlay (1988). It is low where a reward is a swing that later swings back.
    """
    episodes = np.split(rewards - rewards.mean(), np.flatnonzero(ended) + 1)
    sums = [np.r_[0, np.cumsum(episode)] for episode in episodes if len(episode) >= 2 * _LONG_WINDOW]
    if sum(map(len, sums)) < _FEWEST_STEPS_FOR_WINDOWS:
        return False
    short, long = (
        np.square(np.concatenate([each[window:] - each[:-window] for each in sums])).mean() / window
        for window in (_SHORT_WINDOW, _LONG_WINDOW)
    )
    return bool(long < _MOST_VARIANCE_RATIO * short)
