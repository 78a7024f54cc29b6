"""The `agents.*` keys."""

import re
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Field

from a3c.config.base import Fraction, IdleKeys, Int, Settings
from a3c.config.sections import Reference

RANDOM = "random"
Groups: TypeAlias = Literal["auto", "together", "separate"] | list[Annotated[list[str], Field(min_length=1)]]


def names_a_function(opponent: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.<>#]+", opponent))


class AgentsSettings(Settings):
    """The `agents.*` keys, for a PettingZoo env."""

    policies: Groups = "auto"
    """Who shares a policy: `auto` (agents with the same spaces), `together`, `separate`, or lists of names."""
    teams: Groups = "auto"
    """Who is on one side: `auto` (as random play shows), `together`, `separate`, or lists of names."""
    critic_state: bool | Literal["auto"] = "auto"
    """Show the env's `state()` to the critic. `auto` does so for agents that have teammates, where it can."""
    pool_size: Int = Field(default=8, ge=1, le=100)
    """The most earlier selves that are kept to train against, and to rate against."""
    pool_share: Fraction = 0.25
    """The share of training games against the pool. The rest are against the latest weights."""
    opponent: Reference = None
    """Your own opponent, to train and rate against: `module:function`, a run folder or a checkpoint."""
    opponent_share: Fraction = 0.25
    """The share of training games against `agents.opponent`. `agents.pool_share` divides the rest."""

    path_keys: ClassVar = ("opponent",)

    def is_path(self, value: Any) -> bool:
        return value != RANDOM and not names_a_function(value)

    def idle_keys(self) -> IdleKeys:
        yield self.opponent is None, "opponent_share", "agents.opponent is null"
        yield self.opponent and self.opponent_share == 1, "pool_share", "agents.opponent_share is 1"
