"""Find the teams of a game from the rewards of random play."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from a3c.support.trees import Array

_ALLIED, _OPPOSED = 0.5, -0.1
"""The correlations of rewards above which agents are teammates, and below which they may be rivals."""
_FEWEST_GAMES, _STANDARD_ERRORS = 10, 3.0
_ROUNDING = 1e-9


def teams_in(rewards: Sequence[Array]) -> list[list[int]]:
    """Return the teams as lists of columns of `rewards`, which holds an array [rounds, agents] for each game.

    Agents whose rewards rise and fall together are a group. If no group gains where another loses, all are one team.
    Both the rounds and the whole games are looked at: a prize that one agent takes from the others shows only in a
    game's total, and a rare clash among other rewards only in its round.
    """
    totals = [game.sum(0, keepdims=True) for game in rewards]
    paid, returns, rewards = np.concatenate(rewards), np.concatenate(totals), _without_trend(rewards)
    rounds = np.concatenate(rewards)

    def are_allied(pair: list[int]) -> bool:
        is_same = np.array_equal(*paid[:, pair].T)
        return is_same or all(_correlation(each[:, pair]) > _ALLIED for each in (rounds, returns))

    groups: list[list[int]] = []
    for agent in range(rounds.shape[1]):
        if group := next((group for group in groups if are_allied([group[0], agent])), None):
            group.append(agent)
        else:
            groups.append([agent])
    pairs = list(combinations(groups, 2))
    margin = _STANDARD_ERRORS + math.log10(len(pairs) or 1)  # among many pairs, some look opposed by chance
    is_zero_sum = returns.any() and np.allclose(returns.sum(1), 0)
    has_rivals = is_zero_sum or any(
        _are_opposed([np.stack([game[:, side].mean(1) for side in pair], 1) for game in games], margin)
        for pair in pairs
        for games in (totals, rewards)
    )
    return groups if has_rivals else [list(range(rounds.shape[1]))]


def _without_trend(rewards: Sequence[Array]) -> list[Array]:
    """Subtract each round's mean over the games. That agents are paid at different times does not make them rivals."""
    sums, counts = np.zeros((2, max(map(len, rewards)), rewards[0].shape[1]))
    for game in rewards:
        sums[: len(game)] += game
        counts[: len(game)] += 1
    return [game - (sums / counts)[: len(game)] for game in rewards]


def _correlation(pair: Array) -> float:
    """Return the correlation of two columns, or 0 if either is constant."""
    return float(np.corrcoef(pair.T)[0, 1]) if (np.ptp(pair, axis=0) > _ROUNDING).all() else 0.0


def _are_opposed(games: Sequence[Array], margin: float) -> bool:
    """Test for a negative covariance of two columns. The rows of a game depend on each other, so it is one sample."""
    if len(games) < _FEWEST_GAMES or _correlation(rows := np.concatenate(games)) > _OPPOSED:
        return False
    products = np.array([(game - rows.mean(0)).prod(1).sum() for game in games])
    return bool(products.mean() < -margin * products.std() / math.sqrt(len(games)))
