"""The source of each policy's training batches."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

from a3c.agents.players import LivePolicy, PolicyPlayer, RandomPlayer
from a3c.config import Config
from a3c.config.schema import Compiled
from a3c.models.network import PolicyNetwork
from a3c.vector import EnvSource
from a3c.vector.agents.batch import SeatBatch
from a3c.vector.agents.lineups import Matchmaker, Player
from a3c.vector.agents.making import GameMaker
from a3c.vector.agents.roster import Role, Roster


@dataclass(frozen=True)
class Sources:
    """All that a process needs to make the batch of any policy, apart from the pool, which comes by an env call."""

    maker: GameMaker
    roster: Roster
    pool_share: float
    opponent: Player | None
    opponent_share: float
    compiled: Compiled
    arrays_only: bool

    @classmethod
    def of_run(cls, config: Config, maker: GameMaker, roster: Roster, opponent: Player | None) -> Self:
        shares = config.agents.pool_share, opponent, config.agents.opponent_share
        return cls(maker, roster, *shares, config.compiled, config.env.arrays_only)

    def of(self, role: Role, latest: Mapping[str, PolicyNetwork] | None = None) -> EnvSource:
        """Return the source of a role's seats. The networks in `latest` play the other seats, or else chance does."""
        return EnvSource(partial(self._make, role, latest), arrays_only=self.arrays_only)

    def _make(self, role: Role, latest: Mapping[str, PolicyNetwork] | None, count: int) -> SeatBatch:
        named: Player
        unnamed: Player
        if latest is None:
            named = unnamed = RandomPlayer({agent: own.spaces.action for agent, own in self.roster.role_of.items()})
        else:
            live = partial(LivePolicy, greedy=False, compiled=self.compiled and "auto")
            player = PolicyPlayer(self.roster, {name: live(network) for name, network in latest.items()})
            named, unnamed = player, player.unnamed()
        matchmaker = Matchmaker(self.roster.teams, named, unnamed, self.pool_share, self.opponent, self.opponent_share)
        return SeatBatch(self.maker, role, matchmaker, len(self.roster.roles) > 1, count)
