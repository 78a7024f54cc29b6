"""Choose who plays each agent of a game, and have them move."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from a3c.vector.agents.game import Game, Seat

UNNAMED_SHARE = 0.2
"""In this share of its games a shared policy is not told which agent it is, so that it can be used without that."""


class Player(Protocol):
    """Anything that can choose moves: a policy, a function, or chance."""

    def act(self, seats: Sequence[Seat]) -> Sequence[Any]:
        """Return an action for each of `seats`, which may be those of different agents and games."""

    def seeded(self, seed: int) -> "Player":
        """Return the same player, with a random generator of its own."""


Lineup: TypeAlias = Mapping[str, Player]
"""The player of each agent in one game."""


def play_round(games: Iterable[tuple[Game, Lineup]], given: Mapping[Seat, Any] | None = None) -> None:
    """Make the next move in each game. A player is asked once for all its seats that have no `given` move."""
    games, actions, asked = list(games), dict(given or {}), defaultdict[Player, list[Seat]](list)
    for game, lineup in games:
        for seat in game.to_move:
            if seat not in actions:
                asked[lineup[seat.agent]].append(seat)
    for player, seats in asked.items():
        actions.update(zip(seats, player.act(seats), strict=True))
    for game, _ in games:
        game.play(actions)


@dataclass
class Matchmaker:
    """Draws the lineups of training games. The learner's team always has the latest weights."""

    teams: Sequence[Sequence[str]]
    latest: Player
    latest_unnamed: Player
    """The latest weights again, where they are not told which agent they play."""
    pool_share: float = 0.0
    opponent: Player | None = None
    opponent_share: float = 0.0
    pool: Sequence[Player] = ()
    _rng: np.random.Generator = field(default_factory=np.random.default_rng)

    def seed(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.latest, self.latest_unnamed = self._seeded(self.latest), self._seeded(self.latest_unnamed)
        self.opponent = self.opponent and self._seeded(self.opponent)
        self.set_pool(self.pool)

    def set_pool(self, players: Sequence[Player]) -> None:
        self.pool = list(map(self._seeded, players))

    def _seeded(self, player: Player) -> Player:
        return player.seeded(int(self._rng.integers(2**30)))

    def draw(self, agent: str, round_number: int) -> Lineup:
        """Return a lineup for a game in which `agent` learns.

        The games of one `round_number` meet the same member of the pool, which then moves in all of them at once.
        """
        unnamed, opposed, pooled = self._rng.random(3)
        own = other = self.latest_unnamed if unnamed < UNNAMED_SHARE else self.latest
        if self.opponent and opposed < self.opponent_share:
            other = self.opponent
        elif self.pool and pooled < self.pool_share:
            other = self.pool[round_number % len(self.pool)]
        return {each: own if agent in team else other for team in self.teams for each in team}
