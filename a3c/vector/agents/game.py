"""One interface to PettingZoo's two kinds of env: some agents are to move, and each is told what followed its move."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Array
from a3c.vector.agents import contract
from a3c.vector.checks import observation_check
from a3c.vector.masks import MASK_KEY
from a3c.vector.spaces import is_text, supported_space, unsupported_parts


@dataclass(eq=False, slots=True)
class Seat:
    """One agent's time in one game, from when it joins until it leaves. The fields describe its latest turn."""

    agent: str
    observation: Any = None
    mask: Any = None
    """The action mask in the env's own form, or None if there is none."""
    info: Mapping[Any, Any] = field(default_factory=dict)
    reward: float = 0.0
    """The sum of the agent's rewards since its previous move, on whichever turns they were paid."""
    moves: int = 0
    terminated: bool = False
    truncated: bool = False
    memory: Any = None
    """What the seat's player keeps between its moves, such as a recurrent state."""
    needs_last_observation: bool = False
    """Whether `observation` must be brought up to date when the agent leaves."""


def _seen_part(agent: str, space: Space[Any]) -> Space[Any]:
    for name, part in unsupported_parts(space, reads_lists=False).items():
        if isinstance(part, spaces.Sequence) and not is_text(part):
            raise InputError(
                f"the {name} of {agent} is a Sequence, which is read only from an env with one agent. Pad it to a Box "
                "in one of env.wrappers"
            )
    return supported_space(space)


class Game(ABC):
    """Plays games in one env. A game is cut short once an agent has made `limit` moves."""

    is_turn_based: ClassVar[bool]
    to_move: list[Seat]
    """The seats that must act now. It is empty once the game is over."""
    left: list[Seat]
    """The seats that the latest `play` ended."""
    returns: dict[str, float]
    """The sum of the rewards of each agent that has been in the game."""
    moves: Counter[str]
    is_cut_short: bool

    def __init__(self, env: Any, limit: int) -> None:
        self.env, self.limit = env, limit
        self._ids = contract.checked_agents(env)
        self.declared_spaces: dict[str, Space[Any]] = {
            name: env.observation_space(key) for name, key in self._ids.items()
        }
        self.seen_spaces = {name: _seen_part(name, space) for name, space in self.declared_spaces.items()}
        """The parts of each agent's observation that a policy can read."""
        self.action_spaces: dict[str, Space[Any]] = {name: env.action_space(key) for name, key in self._ids.items()}
        self._checks = {
            self._ids[name]: observation_check(space, name=f"observation of {name}")
            for name, space in self.seen_spaces.items()
        }

    @property
    def agents(self) -> list[str]:
        """The names of all agents that can ever play."""
        return list(self._ids)

    def reset(self, seed: int | None = None) -> None:
        self._seats: dict[Any, Seat] = {}
        self.to_move, self.left, self.returns, self.moves, self.is_cut_short = [], [], {}, Counter(), False
        self._begin(contract.checked_reset(self.env, seed))

    def play(self, actions: Mapping[Seat, Any]) -> None:
        """Make the moves of the seats in `to_move`, and go on until some agent must move again."""
        moving, self.to_move, self.left = self.to_move, [], []
        for seat in moving:
            seat.moves += 1
            self.moves[seat.agent] += 1
        self._step({self._ids[seat.agent]: actions[seat] for seat in moving})

    def state(self) -> Array:
        """Return the env's `state()` as a vector."""
        state = self.env.state()
        flat: Any = spaces.flatten(self.env.state_space, state) if isinstance(state, dict | tuple) else state
        return np.ravel(flat)

    @abstractmethod
    def _begin(self, result: Any) -> None:
        """Find the first seats to move. `result` is what the env's `reset` returned."""

    @abstractmethod
    def _step(self, actions: dict[Any, Any]) -> None:
        """Step the env with these actions, which go by its own ids, and `_report` what follows."""

    def _seat_of(self, agent: Any) -> Seat:
        if agent not in self._seats:
            if agent not in self._checks:
                raise contract.ContractError(f"{agent!r} is playing, but possible_agents does not list it")
            self._seats[agent] = Seat(str(agent))
        return self._seats[agent]

    def _report(self, agent: Any, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> None:
        """Record that it is the agent's turn, or that it has left."""
        seat = self._seat_of(agent)
        seat.reward, seat.info = contract.checked_reward(seat.agent, reward), info or {}
        self.returns[seat.agent] = self.returns.get(seat.agent, 0.0) + seat.reward
        if terminated or truncated:
            seat.terminated, seat.truncated = bool(terminated), bool(truncated)
            if seat.needs_last_observation and observation is not None:
                seat.observation = deepcopy(observation)  # the env may reuse the array for the next agent
            self.left.append(self._seats.pop(agent))
            return
        if observation is None:
            raise contract.ContractError(f"{agent} is in `agents`, but was given no observation")
        self._checks[agent](observation)
        has_mask = isinstance(observation, dict) and MASK_KEY in observation
        seat.observation, seat.mask = observation, (observation if has_mask else seat.info).get(MASK_KEY)
        self.to_move.append(seat)


class ParallelGame(Game):
    """A game in a `ParallelEnv`, where all agents move at once."""

    is_turn_based = False

    def _begin(self, result: Any) -> None:
        contract.require_dicts(result, "reset")
        observations, infos = result
        for agent in self.env.agents:
            self._report(agent, observations.get(agent), 0.0, False, False, infos.get(agent))

    def _step(self, actions: dict[Any, Any]) -> None:
        contract.require_dicts(result := self.env.step(dict(actions)), "step")
        (observations, rewards, terminations, truncations, infos), playing = result, dict.fromkeys(self.env.agents)
        for agent in actions:
            contract.require_outcome(agent, result, playing)
        self.is_cut_short = bool(playing) and max(self.moves.values()) >= self.limit
        for agent in actions | playing:
            ends = terminations.get(agent), truncations.get(agent) or (self.is_cut_short and agent in playing)
            self._report(agent, observations.get(agent), rewards.get(agent, 0.0), *ends, infos.get(agent))


class TurnBasedGame(Game):
    """A game in an `AECEnv`, where one agent moves at a time."""

    is_turn_based = True

    def _begin(self, result: Any) -> None:
        self._paid: dict[Any, float] = {}  # this is what each agent has been paid since its latest move
        self._find_mover()

    def _step(self, actions: dict[Any, Any]) -> None:
        ((mover, action),) = actions.items()
        self.env.step(action)
        self._paid[mover] = 0.0
        for agent, reward in self.env.rewards.items():
            if agent in self._paid:
                self._paid[agent] += contract.checked_reward(agent, reward)
        self._find_mover()

    def _find_mover(self) -> None:
        """Let the finished agents go, until the env selects one that must move or has none left."""
        env = self.env
        while env.agents:
            if (agent := env.agent_selection) not in env.agents:
                raise contract.ContractError(f"agent_selection is {agent!r}, which is not in `agents`")
            seat, is_done = self._seat_of(agent), env.terminations[agent] or env.truncations[agent]
            if not is_done and self.moves[seat.agent] >= self.limit:
                return self._cut_short()
            self._report(agent, *env.last(not is_done or seat.needs_last_observation))
            if agent in self._paid:
                contract.require_accumulated(agent, seat.reward, self._paid.pop(agent))
            if not is_done:
                return None
            contract.remove_finished(env, agent)
        for agent in self._seats:
            raise contract.vanished(agent)
        return None

    def _cut_short(self) -> None:
        env, self.is_cut_short = self.env, True
        for agent in env.agents:
            reward, terminated = env._cumulative_rewards[agent], env.terminations[agent]
            self._report(agent, env.observe(agent), reward, terminated, not terminated, env.infos[agent])
