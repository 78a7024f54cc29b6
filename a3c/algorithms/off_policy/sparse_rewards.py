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


def without_control_cost(actions: Array, rewards: Array, fitted_on: slice = slice(None)) -> Array:
    """Return what a control cost leaves of the rewards: a linear regression on the actions, their sizes and squares."""
    terms = np.column_stack([np.ones(len(actions)), actions, np.abs(actions), np.square(actions)])
    residuals: Array = rewards - terms @ np.linalg.lstsq(terms[fitted_on], rewards[fitted_on])[0]
    return residuals


def is_control_cost(actions: Array, rewards: Array, tolerance: float) -> bool:
    """Return whether the rewards are constant, or only a control cost. Too few rewards would fit any such cost."""
    if not np.ptp(rewards):
        return True
    is_enough = len(rewards) >= _fewest_to_fit(actions.shape[1])
    return is_enough and bool(without_control_cost(actions, rewards).var() < tolerance * rewards.var())


def pays_only_for_actions(replay: ReplayBuffer, tolerance: float) -> bool:
    """Return whether the buffer's first rewards are only a control cost. It is False while there are too few."""
    count = _fewest_to_fit(replay.action_size)
    return len(replay) >= count and is_control_cost(*_oldest(replay, count), tolerance)


def count_finds(replay: ReplayBuffer) -> int:
    """Count the transitions that say something about the states, in an env that `pays_only_for_actions` at first.

    They are those whose reward the control cost does not explain. Where steps have a cost or a wage, a termination
    changes the return, so it counts too.
    """
    (actions, rewards), first = _oldest(replay, len(replay)), slice(_fewest_to_fit(replay.action_size))
    residuals = without_control_cost(actions, rewards, first)
    usual = np.abs(residuals[first]).max() + 1e-6 * np.abs(rewards[first]).max()  # the second term is for rounding
    is_find = np.abs(residuals) > _SURPRISE * usual
    return int((is_find | (replay.terminated(replay.numbers()) & rewards[first].any())).sum())


def _fewest_to_fit(action_size: int) -> int:
    return max(_LEAST_TRANSITIONS, _TRANSITIONS_PER_TERM * (3 * action_size + 1))


def _oldest(replay: ReplayBuffer, count: int) -> tuple[Array, Array]:
    """Return the actions and the rewards of the oldest `count` transitions."""
    numbers = replay.oldest + np.arange(count)
    return replay.actions(numbers), replay.rewards(numbers).astype(np.float64)
