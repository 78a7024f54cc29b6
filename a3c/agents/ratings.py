"""Elo ratings from matches against opponents whose ratings are fixed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from a3c.support.trees import Array

_SCALE = 400.0
"""A lead of this many points means odds of ten to one."""
_REACH, _HALVINGS = 4000.0, 40


class Rating(NamedTuple):
    value: float
    error: float
    """The standard error of the value, if the opponents' ratings are taken as exact."""


def expected_points(rating: float, opponents: Array) -> Array:
    expected: Array = 1 / (1 + 10 ** ((opponents - rating) / _SCALE))
    return expected


def performance_rating(opponents: Sequence[float], points: Sequence[float]) -> Rating:
    """Return the rating at which a player would expect just these `points` against opponents with these ratings.

    One drawn match against the strongest of them is added, so that a player who wins or loses all has a finite rating.
    """
    ratings, earned = np.array([*opponents, max(opponents)]), np.array([*points, 0.5])
    low, high = ratings.min() - _REACH, ratings.max() + _REACH
    for _ in range(_HALVINGS):
        expected = expected_points(middle := (low + high) / 2, ratings)
        low, high = (middle, high) if expected.sum() < earned.sum() else (low, middle)
    slope = expected @ (1 - expected) * math.log(10) / _SCALE  # of the expected points, by the rating
    return Rating(round(float(middle), 1), round(float(np.linalg.norm(earned - expected) / slope), 1))
