"""Say which policy plays each agent, what that policy is shown, and who is on whose side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Array, Tree, map_tree, put
from a3c.vector.agents.game import Game, Seat
from a3c.vector.masks import MaskCheck, mask_check
from a3c.vector.spaces import CRITIC_KEY, Spaces, observation_spec, require_same_spaces

OBSERVATION_KEY, AGENT_KEY = "observation", "agent"
ROSTER_ENTRY = "agents"
"""The entry of a checkpoint that holds `Roster.to_json`, and that of `summary.json` about the agents."""


@dataclass(frozen=True)
class Role:
    """The agents that one policy plays.

    The policy's network is shown a Dict. Its `observation` is the agent's own. If the policy has several agents,
    `agent` is the index of the one to move, or their number when the policy is not told. If `state_size` is not 0, a
    last part holds the env's `state()`, which only the critic reads.
    """

    name: str
    agents: tuple[str, ...]
    spaces: Spaces
    """The spaces that the env gives each of these agents."""
    state_size: int = 0

    @cached_property
    def shown_space(self) -> Space[Any]:
        parts: list[tuple[str, Space[Any]]] = [(OBSERVATION_KEY, self.spaces.observation)]
        if len(self.agents) > 1:
            parts.append((AGENT_KEY, spaces.Discrete(len(self.agents) + 1)))
        if self.state_size:
            parts.append((CRITIC_KEY, spaces.Box(-np.inf, np.inf, (self.state_size,))))
        return spaces.Dict(parts)

    def index_of(self, agent: str | None) -> int:
        """Return what the policy is shown when it plays `agent`, or with None an agent that it is not told of."""
        return len(self.agents) if agent is None else self.agents.index(agent)

    def blank(self, count: int) -> Tree:
        """Return a batch of zeros for `show` to fill. It is float64, so that an offset can still be subtracted."""
        return map_tree(lambda spec: np.zeros((count, *spec.shape), spec.dtype), self._spec)

    def show(self, batch: Tree, row: int, seat: Seat, is_named: bool) -> None:
        """Write to a row of `batch` what the policy needs to act in `seat`. The critic's part is left as it is."""
        put(batch[OBSERVATION_KEY], row, seat.observation)
        if AGENT_KEY in batch:
            batch[AGENT_KEY][row] = self.index_of(seat.agent if is_named else None)

    def masks(self, seats: Sequence[Seat]) -> Array | None:
        """Return the action masks of `seats` as rows, or None if these agents have none."""
        if self.spaces.masked:
            return masks_of(seats, self._mask_check)
        for seat in (seat for seat in seats if seat.mask is not None):
            raise InputError(f"the env gives {seat.agent} an action mask only now and then; give it one on every turn")
        return None

    @cached_property
    def _spec(self) -> Tree:
        return observation_spec(self.shown_space, np.float64)

    @cached_property
    def _mask_check(self) -> MaskCheck:
        return mask_check(self.spaces.action)


def masks_of(seats: Sequence[Seat], check: MaskCheck) -> Array:
    """Return the seats' masks as rows. A seat without one may take any action."""
    rows = np.ones((len(seats), check.size), np.bool_)
    for row, seat in enumerate(seats):
        if seat.mask is not None:
            rows[row] = check.rows(seat.mask, 1)
    check.require_a_choice(rows)
    return rows


@dataclass(frozen=True)
class Roster:
    """The policies and the teams of a game. Agents that do not compete are all on one team."""

    roles: tuple[Role, ...]
    teams: tuple[tuple[str, ...], ...]

    @property
    def is_competitive(self) -> bool:
        return len(self.teams) > 1

    @cached_property
    def role_of(self) -> dict[str, Role]:
        """Each agent's role, by the agent's name."""
        return {agent: role for role in self.roles for agent in role.agents}

    def require_fit(self, game: Game, owner: str) -> None:
        """Refuse a game with other agents, or other spaces, than the policies of `owner` were trained on."""
        if set(game.agents) != self.role_of.keys():
            raise InputError(
                f"{owner} does not fit the env: it plays {', '.join(self.role_of)}, and the env has "
                f"{', '.join(game.agents)}"
            )
        for agent, role in self.role_of.items():
            found = Spaces(game.seen_spaces[agent], game.action_spaces[agent], role.spaces.masked)
            require_same_spaces(role.spaces, found, f"{agent} of {owner}")

    def to_json(self) -> dict[str, Any]:
        policies = {
            role.name: {"agents": list(role.agents), "spaces": role.spaces.to_json(), "state_size": role.state_size}
            for role in self.roles
        }
        return {"policies": policies, "teams": list(map(list, self.teams))}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        roles = (
            Role(name, tuple(role["agents"]), Spaces.from_json(role["spaces"]), role["state_size"])
            for name, role in values["policies"].items()
        )
        return cls(tuple(roles), tuple(map(tuple, values["teams"])))
