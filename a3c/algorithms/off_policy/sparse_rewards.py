"""Recognise an env whose early rewards say nothing about its states, since its real reward is yet to be found."""

import numpy as np

from a3c.algorithms.off_policy.replay import ReplayBuffer
from a3c.support.trees import Array

_LEAST_TRANSITIONS = 100
_TRANSITIONS_PER_TERM = 10
NEARLY, EXACTLY = 0.1, 1e-6
"""Limits on the share of the rewards' variance that the control cost leaves unexplained."""
_SURPRISE = 5
"""A reward is a find if the control cost misses it by this many times its largest miss among the first rewards."""


def pays_only_for_actions(replay: ReplayBuffer, tolerance: float) -> bool:
    """Return whether the first rewards are constant, or only a control cost. It is False while there are too few.

    A control cost is a reward that a linear regression on the actions, their sizes and their squares explains.
    """
    if len(replay) < (count := _first_count(replay)):
        return False
    rewards, residuals = _without_control_cost(replay, count)
    return not np.ptp(rewards) or bool(residuals.var() < tolerance * rewards.var())


def count_finds(replay: ReplayBuffer) -> int:
    """Count the transitions that say something about the states, in an env that `pays_only_for_actions` at first.

    They are those whose reward the control cost does not explain. Where steps have a cost or a wage, a termination
    changes the return, so it counts too.
    """
    (rewards, residuals), first = _without_control_cost(replay, len(replay)), slice(_first_count(replay))
    usual = np.abs(residuals[first]).max() + 1e-6 * np.abs(rewards[first]).max()  # the second term is for rounding
    is_find = np.abs(residuals) > _SURPRISE * usual
    return int((is_find | (replay.terminated(replay.numbers()) & rewards[first].any())).sum())


def _first_count(replay: ReplayBuffer) -> int:
    return max(_LEAST_TRANSITIONS, _TRANSITIONS_PER_TERM * (3 * (replay.input_size - replay.state_size) + 1))


def _without_control_cost(replay: ReplayBuffer, count: int) -> tuple[Array, Array]:
    """Return the oldest `count` rewards, and what is left of them by a control cost that is fitted to the first."""
    numbers, first = replay.oldest + np.arange(count), slice(_first_count(replay))
    rewards, actions = replay.rewards(numbers).astype(np.float64), replay.actions(numbers)
    terms = np.column_stack([np.ones(count), actions, np.abs(actions), np.square(actions)])
    return rewards, rewards - terms @ np.linalg.lstsq(terms[first], rewards[first])[0]
