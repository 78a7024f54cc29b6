"""Sum up a series of matches: each agent's return, and the wins, draws and losses from each side."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any

from a3c.agents.matches import Match, Result
from a3c.reporting.writing import Table

OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}
_STANDARD_ERRORS = 3


def figures_of(matches: Sequence[Match], teams: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Return the figures of matches against one opponent. Only teams that compete have outcomes."""
    games, rewards = [game for match in matches for game in match.games], [match.reward for match in matches]
    returns = defaultdict[str, list[float]](list)
    for game in games:
        for agent, value in game.own_returns.items():
            returns[agent].append(value)
    figures = {
        "episodes": len(matches),
        "mean_reward": fmean(rewards),
        "std_reward": pstdev(rewards),
        "mean_length": sum(game.moves for game in games) / max(sum(map(len, returns.values())), 1),
        "returns": {agent: fmean(values) for agent, values in returns.items()},
        "cut_short": sum(game.is_cut_short for game in games),
    }
    if len(teams) == 1:
        return figures
    seats = {"+".join(team): [game for game in games if game.side == side] for side, team in enumerate(teams)}
    by_seat = {seat: _outcomes(own) for seat, own in seats.items() if own}
    return figures | _outcomes(games) | {"by_seat": by_seat}


def _outcomes(games: Sequence[Result]) -> dict[str, Any]:
    counts = {name: sum(game.outcome == outcome for game in games) for name, outcome in OUTCOMES.items()}
    return {"games": len(games), **counts, "mean_reward": fmean(game.reward for game in games)}


def is_clearly_better(one: Sequence[Match], other: Sequence[Match]) -> bool:
    """Return whether the first series earned more than the second, by more than chance. Both had the same seeds."""
    gains = [first.reward - second.reward for first, second in zip(one, other, strict=False)]
    return len(gains) > 1 and fmean(gains) > _STANDARD_ERRORS * standard_error(gains)


def standard_error(values: Sequence[float]) -> float:
    return pstdev(values) / math.sqrt(max(len(values) - 1, 1))


def table_of(figures: Mapping[str, Any], opponent: str | None = None) -> Table:
    """Lay out what `figures_of` returned, for the terminal or the report."""
    if "by_seat" not in figures:
        rows = [[agent, f"{value:.4g}"] for agent, value in figures["returns"].items()]
        title = f"Returns over {figures['episodes']:,} episodes"
        return Table(title, ["Agent", "Mean return"], [*rows, ["mean", f"{figures['mean_reward']:.4g}"]])
    rows = [
        [
            seat,
            f"{own['games']:,}",
            *(f"{own[name] / own['games']:.1%}" for name in OUTCOMES),
            f"{own['mean_reward']:.4g}",
        ]
        for seat, own in (*figures["by_seat"].items(), ("all", figures))
    ]
    return Table(f"Against {opponent}", ["Playing as", "Games", "Wins", "Draws", "Losses", "Mean return"], rows)
