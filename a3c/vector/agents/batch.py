"""The seats of one policy's agents, as a batch of ordinary envs.

A column follows one agent from its first move until it leaves, and that is the column's episode. A step is one move,
and its reward is all that the agent is paid until its next turn. A seat without a column is played inside the batch.
"""

from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.support.trees import Array, Tree, put, take
from a3c.vector.actions import unstack_actions
from a3c.vector.agents.game import Game, Seat
from a3c.vector.agents.lineups import Lineup, Matchmaker, play_round
from a3c.vector.agents.making import GameMaker
from a3c.vector.agents.roster import Role
from a3c.vector.batch import NO_FRAMES, EnvBatch
from a3c.vector.calls import EnvCall
from a3c.vector.infos import FinalInfos
from a3c.vector.spaces import CRITIC_KEY
from a3c.vector.step_buffer import Step

SET_POOL = "set_pool_of_opponents"
"""The env call that gives the batch its pool of earlier selves, as a list of players."""
_MOST_GAMES_WITHOUT_A_MOVE = 1000


@dataclass(eq=False)
class _Table:
    """A game in progress."""

    game: Game
    lineup: Lineup
    learners: Collection[str]
    """The agents of this batch's policy that have the latest weights here, and so may be given a column."""
    is_named: bool
    awaited: Collection[str]
    """One column is kept until any of these agents has its first turn. It is empty from then on."""
    columns: dict[Seat, int] = field(default_factory=dict)

    @property
    def needs_the_learner(self) -> bool:
        return any(seat in self.columns for seat in self.game.to_move)


class SeatBatch(EnvBatch):
    """A batch of `count` seats of `role`. It opens as many games as it needs to keep them filled.

    Where agents move at once, several columns share a game. Where they take turns, a game has one column, since all
    columns must move in every step. With `reports_role`, each episode's info gives its return under the role's name.
    """

    def __init__(self, maker: GameMaker, role: Role, matchmaker: Matchmaker, reports_role: bool, count: int) -> None:
        self.count, self._maker, self._role, self._matchmaker = count, maker, role, matchmaker
        self._return_key = f"reward_100/{role.name}" if reports_role else None
        self._held = ExitStack()
        self._games = [first := maker.make(self._held)]
        self.observation_space, self.action_space = role.shown_space, role.spaces.action
        self.declared_space = first.declared_spaces[role.agents[0]]
        self.group_size = 1 if first.is_turn_based else len(role.agents)

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        self._rng = np.random.default_rng(seed)
        self._matchmaker.seed(self._rng)
        self._idle, self._seeded, self._tables = self._games[::-1], set[Game](), list[_Table]()
        self._free, self._turns = list(range(self.count))[::-1], Counter[str]()
        self._games_begun = self._games_without_a_move = 0
        flags, shown = np.zeros((2, self.count), np.bool_), [self._role.blank(self.count) for _ in range(2)]
        self._out = Step(shown[0], np.zeros(self.count), flags[0], flags[1], shown[1], None, FinalInfos(self.count))
        self._play_until_all_columns_move()
        return self._out.observations, self._out.action_masks

    def step(self, actions: Any) -> Step:
        self._out.terminated[:] = self._out.truncated[:] = False
        self._play(self._tables, dict(zip(self._seats, unstack_actions(self.action_space, actions), strict=True)))
        self._play_until_all_columns_move()
        return self._out

    def _play_until_all_columns_move(self) -> None:
        while True:
            while len(self._free) > sum(bool(table.awaited) for table in self._tables):
                self._begin_game()
            if not (waiting := [table for table in self._tables if not table.needs_the_learner]):
                return self._write_turns()
            self._play(waiting, {})

    def _play(self, tables: list[_Table], actions: dict[Seat, Any]) -> None:
        play_round(((table.game, table.lineup) for table in tables), actions)
        for table in list(tables):
            for seat in table.game.left:
                if seat in table.columns:
                    self._end_episode(table, seat)
            self._review(table)

    def _begin_game(self) -> None:
        """Begin a game for the agent that has had the fewest turns to learn."""
        game = self._idle.pop() if self._idle else self._new_game()
        game.reset(None if game in self._seeded else int(self._rng.integers(2**30)))
        self._seeded.add(game)
        agent = min(self._role.agents, key=self._turns.__getitem__)
        lineup = self._matchmaker.draw(agent, self._games_begun // self.count)
        learners = [each for each in self._role.agents if lineup[each] is lineup[agent]]
        self._turns[agent] += 1
        self._games_begun += 1
        # An agent need not appear in every game, so after a game in vain any of the policy's agents will do.
        awaited = learners if self._games_without_a_move else [agent]
        self._tables.append(table := _Table(game, lineup, learners, lineup[agent] is self._matchmaker.latest, awaited))
        self._review(table)

    def _new_game(self) -> Game:
        self._games.append(self._maker.make(self._held))
        return self._games[-1]

    def _review(self, table: _Table) -> None:
        """Give out columns if an awaited agent has its first turn, and drop the game if no column needs it."""
        if table.awaited:
            self._seat_learners(table)
        if table.awaited and not table.game.to_move:
            table.awaited, self._games_without_a_move = (), self._games_without_a_move + 1
            if self._games_without_a_move > _MOST_GAMES_WITHOUT_A_MOVE:
                raise InputError(
                    f"none of {', '.join(self._role.agents)} got to move in {_MOST_GAMES_WITHOUT_A_MOVE:,} games in a "
                    "row, so their policy cannot learn; leave them out of the env's possible_agents"
                )
        if not (table.awaited or table.columns):
            self._tables.remove(table)
            self._idle.append(table.game)

    def _seat_learners(self, table: _Table) -> None:
        """Seat an awaited agent, and with it as many others that begin now as there are columns to spare."""
        beginning = [seat for seat in table.game.to_move if not seat.moves and seat.agent in table.learners]
        if not (first := next((seat for seat in beginning if seat.agent in table.awaited), None)):
            return
        spare = len(self._free) - sum(bool(each.awaited) for each in self._tables)
        others = sorted((seat for seat in beginning if seat is not first), key=lambda seat: self._turns[seat.agent])
        self._turns.update(seat.agent for seat in others[:spare])
        for seat in (first, *others[:spare]):
            table.columns[seat], seat.needs_last_observation = self._free.pop(), True
        table.awaited, self._games_without_a_move = (), 0

    def _end_episode(self, table: _Table, seat: Seat) -> None:
        out, column = self._out, table.columns.pop(seat)
        out.rewards[column] = seat.reward
        out.terminated[column], out.truncated[column] = seat.terminated, seat.truncated
        put(out.final_observations, column, take(out.observations, column))
        self._role.show(out.final_observations, column, seat, table.is_named)
        if self._role.state_size and seat.truncated:
            # An env need have no state once its agents are gone. The last one then stands.
            with suppress(Exception):
                out.final_observations[CRITIC_KEY][column] = table.game.state()
        assert out.infos is not None
        own = {self._return_key: table.game.returns[seat.agent]} if self._return_key else {}
        out.infos.write(column, {**seat.info, **own})
        self._free.append(column)

    def _write_turns(self) -> None:
        out, seats = self._out, {}
        for table in self._tables:
            state = table.game.state() if self._role.state_size else None
            for seat, column in table.columns.items():
                seats[column] = seat
                self._role.show(out.observations, column, seat, table.is_named)
                if state is not None:
                    out.observations[CRITIC_KEY][column] = state
                if seat.moves:  # a new seat's column holds the last reward of the seat before it
                    out.rewards[column] = seat.reward
        self._seats = [seats[column] for column in range(self.count)]
        self._out = out._replace(action_masks=self._role.masks(self._seats))

    def call(self, call: EnvCall) -> None:
        if call.method == SET_POOL:
            return call.make(lambda _: self._matchmaker.set_pool)
        while len(self._games) < self.count:  # no env may be made later, since it would have missed the call
            self._idle.insert(0, game := self._new_game())
            game.reset(int(self._rng.integers(2**30)))
        for game in self._games:
            call.make(partial(getattr, game.env if hasattr(game.env, call.method) else game.env.unwrapped))
        return None

    def render(self) -> Array:
        game = next(table.game for table in self._tables if self._seats[0] in table.columns)
        if not isinstance(frame := game.env.render(), np.ndarray):
            raise InputError(NO_FRAMES)
        return frame

    def close(self) -> None:
        self._held.close()
