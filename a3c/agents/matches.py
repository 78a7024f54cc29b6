"""Play matches with fixed players. A match is one game from each team's side, all from the same start."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from a3c.agents.survey import open_game
from a3c.runtime.local.process import own_random_streams, seed_global_rngs
from a3c.tracking.budget import Budget
from a3c.training.playing import ShouldContinue
from a3c.vector.agents.game import Game
from a3c.vector.agents.lineups import Lineup, Player, play_round
from a3c.vector.agents.making import GameMaker

_ENVS_AT_ONCE = 64
_OVERRUN = 2
"""To reach its fewest matches, a series may take this many times its share of the budget."""


class Result(NamedTuple):
    """One game, from the side of the player that is being judged."""

    own_returns: dict[str, float]
    """The return of each of the player's agents that took part."""
    other_returns: list[float]
    """The mean return of each other team that took part."""
    moves: int
    """The number of moves that the player made."""
    is_cut_short: bool
    side: int = 0
    """The index of the player's team."""

    @property
    def reward(self) -> float:
        return _mean(list(self.own_returns.values()))

    @property
    def outcome(self) -> int:
        """1 if the player's team earned more than every other, 0 if it tied with the best of them, and else -1."""
        return _sign(self.reward - max(self.other_returns, default=self.reward))


class Match(NamedTuple):
    opponent: int
    """The opponent's index among those of the series."""
    games: list[Result]
    """The game that the player had from the side of each team that took part."""

    @property
    def reward(self) -> float:
        return _mean([game.reward for game in self.games])

    def points(self, stake: float) -> float:
        """Return the player's share of the match, from 0 to 1. A mean lead of `stake` or more earns it all.

        An advantage of one side, or of the start, cancels out. With a `stake` of 0, any lead earns it all.
        """
        lead = _mean([game.reward - _mean(game.other_returns) for game in self.games if game.other_returns])
        return ((lead / stake if abs(lead) < stake else _sign(lead)) + 1) / 2


class Allowance(NamedTuple):
    """How many matches a series plays against each opponent: `most`, unless it has spent its `share` of `budget`."""

    most: int
    fewest: int = 1
    share: float = math.inf
    budget: Budget = Budget()

    def is_spent(self, matches: Sequence[Match], seconds: float) -> bool:
        moves = sum(game.moves for match in matches for game in match.games)
        return self.budget.progress(moves, seconds) > self.share * (_OVERRUN if len(matches) < self.fewest else 1)


class Arena:
    """Holds up to `width` envs, and plays matches between `teams` in them."""

    def __init__(self, maker: GameMaker, teams: Sequence[Sequence[str]], width: int = _ENVS_AT_ONCE) -> None:
        self.teams, self._maker, self._width = teams, maker, width
        self._held, self._games = ExitStack(), list[Game]()

    @property
    def first_game(self) -> Game:
        return self._open(1)[0]

    def series(
        self, player: Player, opponents: Sequence[Player], seed: int, allowance: Allowance, goes_on: ShouldContinue
    ) -> list[Match]:
        """Play `player` against each of `opponents` in turn. Returns no matches if `goes_on` stops the playing.

        With one `seed`, every player meets the same starts. A lone team has no use for its opponents.
        """
        matches, began, most = list[Match](), time.monotonic(), allowance.most * len(opponents)
        player, opponents = player.seeded(seed), [each.seeded(seed + 2**20 * n) for n, each in enumerate(opponents, 1)]
        with own_random_streams():
            seed_global_rngs(seed)  # for envs and functions that draw from them
            while len(matches) < most and not (matches and allowance.is_spent(matches, time.monotonic() - began)):
                # The batches grow, so that a series of long games does not overrun its share by much.
                count = min(max(len(matches), 2), most - len(matches))
                count = min(count, max(self._width // len(self.teams), 1))
                numbers = range(len(matches), len(matches) + count)
                pairings = [(seed + number, number % len(opponents)) for number in numbers]
                if not (played := self._play_matches(player, opponents, pairings, goes_on)):
                    return []
                matches += played
        return matches

    def _play_matches(
        self, player: Player, opponents: Sequence[Player], pairings: list[tuple[int, int]], goes_on: ShouldContinue
    ) -> list[Match]:
        """Play a match for each seed and index of an opponent in `pairings`."""
        fixtures = [(seed, opponents[index], team) for seed, index in pairings for team in self.teams]
        results: list[Result] = []
        for first in range(0, len(fixtures), self._width):
            tables: list[tuple[Game, Lineup]] = []
            batch = fixtures[first : first + self._width]
            for game, (seed, opponent, team) in zip(self._open(len(batch)), batch, strict=True):
                game.reset(seed)
                tables.append((game, {agent: player if agent in team else opponent for agent in game.agents}))
            while playing := [table for table in tables if table[0].to_move]:
                if not goes_on():
                    return []
                play_round(playing)
            results += [self._result(game, team) for (game, _), (*_, team) in zip(tables, batch, strict=True)]
        sides = len(self.teams)
        played = (results[first : first + sides] for first in range(0, len(results), sides))
        return [
            Match(index, [game for game in games if game.own_returns])
            for (_, index), games in zip(pairings, played, strict=True)
        ]

    def _result(self, game: Game, team: Sequence[str]) -> Result:
        def returns_of(agents: Sequence[str]) -> dict[str, float]:
            return {agent: game.returns[agent] for agent in agents if agent in game.returns}

        others = [_mean(list(own.values())) for other in self.teams if other is not team and (own := returns_of(other))]
        moves = sum(game.moves[agent] for agent in team)
        return Result(returns_of(team), others, moves, game.is_cut_short, self.teams.index(team))

    def _open(self, count: int) -> list[Game]:
        self._games += [open_game(self._maker, self._held) for _ in range(count - len(self._games))]
        return self._games[:count]

    def close(self) -> None:
        self._games = []
        self._held.close()


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else 0.0


def _sign(difference: float) -> int:
    return 0 if abs(difference) < 1e-9 else 1 if difference > 0 else -1
