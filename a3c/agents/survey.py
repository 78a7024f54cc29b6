"""Learn what kind of game an env is by playing it at random. That also tries its contract before any training."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from a3c.agents.players import RandomPlayer
from a3c.errors import InputError
from a3c.runtime.local.process import own_random_streams, seed_global_rngs
from a3c.support.trees import Array
from a3c.vector.agents.game import Game
from a3c.vector.agents.lineups import Lineup, play_round
from a3c.vector.agents.making import GameMaker
from a3c.vector.masks import MASK_KEY
from a3c.vector.spaces import Spaces

_FEW_GAMES, _MOST_GAMES, _MOST_MOVES, _MOST_SECONDS = 40, 150, 15_000, 10.0
_LONGEST_GAME, _CYCLES_TRIED = 1000, 30


class Survey(NamedTuple):
    """What random play showed."""

    maker: GameMaker
    """The maker to train with. It joins the turns of an env whose agents in effect move at once."""
    spaces: dict[str, Spaces]
    """Each agent's spaces, in the order of `possible_agents`."""
    state_size: int
    """The number of values in the env's `state()`, or 0 if it has none of a fixed size."""
    rewards: list[Array]
    """For each game, the rewards [rounds, agents]. In a round each agent has one turn, on average."""
    takes_turns: bool
    moves_a_game: int
    """The mean number of moves of all agents together."""
    seconds_a_game: float

    def stake(self, teams: Sequence[Sequence[str]]) -> float:
        """Return the largest lead of one team's mean return over another's."""
        columns = [[list(self.spaces).index(agent) for agent in team] for team in teams]
        return max(float(np.ptp([game[:, team].sum(0).mean() for team in columns])) for game in self.rewards)


def survey_of(maker: GameMaker) -> Survey:
    """Play a seeded sample of games. A breach of PettingZoo's contract raises `InputError`."""
    with ExitStack() as held, own_random_streams():
        seed_global_rngs(0)
        game = open_game(replace(maker, limit=min(maker.limit, _LONGEST_GAME)), held)
        spaces = {agent: _spaces_of(game, agent) for agent in game.agents}
        lineup = dict.fromkeys(game.agents, RandomPlayer(game.action_spaces))
        rewards, masked, state_sizes = list[Array](), set[str](), set[int]()
        began, moves, seconds = time.monotonic(), 0, 0.0
        while moves < _MOST_MOVES and seconds < _MOST_SECONDS and not _are_enough(rewards):
            game.reset(None if rewards else 0)
            rewards.append(_play_out(game, lineup, masked, None if rewards else state_sizes))
            moves, seconds = moves + game.moves.total(), time.monotonic() - began
        joins_turns = game.is_turn_based and _moves_in_cycles(game, lineup)
    spaces = {agent: replace(own, masked=True) if agent in masked else own for agent, own in spaces.items()}
    state_size = state_sizes.pop() if len(state_sizes) == 1 else 0
    takes_turns = game.is_turn_based and not joins_turns
    costs = max(moves // len(rewards), 1), seconds / len(rewards)
    return Survey(replace(maker, joins_turns=joins_turns), spaces, state_size, rewards, takes_turns, *costs)


def _are_enough(rewards: list[Array]) -> bool:
    """A few games settle the teams if the agents' returns always cancel out, or are always the same."""
    if len(rewards) != _FEW_GAMES:
        return len(rewards) >= _MOST_GAMES
    returns = np.array([game.sum(0) for game in rewards])
    is_duel = returns.shape[1] == 2 and np.allclose(returns.sum(1), 0)
    return bool(returns.any() and (is_duel or (returns == returns[:, :1]).all()))


def open_game(maker: GameMaker, held: ExitStack) -> Game:
    """Make the first env of a run or an evaluation, where a failure is most likely a mistake in the config."""
    try:
        return maker.make(held)
    except (gym.error.Error, TypeError, ImportError) as error:
        raise InputError(f"cannot make the env from env.id and env.kwargs: {error}") from error


def _spaces_of(game: Game, agent: str) -> Spaces:
    observation = game.seen_spaces[agent]
    has_mask = isinstance(observation, gym.spaces.Dict) and MASK_KEY in observation.spaces
    try:
        return Spaces(observation, game.action_spaces[agent], masked=has_mask, mask_in_observation=has_mask)
    except InputError as error:
        raise InputError(f"{agent}: {error}") from None


def _play_out(game: Game, lineup: Lineup, masked: set[str], state_sizes: set[int] | None) -> Array:
    """Finish a game and return its rewards. Note who is given a mask, and if asked, the size of each state."""
    columns = {agent: column for column, agent in enumerate(game.agents)}
    rounds = defaultdict[int, Array](lambda: np.zeros(len(columns)))
    turns_a_round, turn = len(columns) if game.is_turn_based else 1, 0
    while game.to_move:
        masked.update(seat.agent for seat in game.to_move if seat.mask is not None)
        if state_sizes is not None:
            state_sizes.add(_state_size(game))
        play_round([(game, lineup)])
        turn += 1
        for seat in (*game.to_move, *game.left):
            rounds[turn // turns_a_round][columns[seat.agent]] += seat.reward
    return np.array(list(rounds.values())).reshape(-1, len(columns))


def _state_size(game: Game) -> int:
    with suppress(Exception):  # envs without a state say so in many ways
        if np.isfinite(state := game.state()).all():
            return state.size
    return 0


def _moves_in_cycles(game: Game, lineup: Lineup) -> bool:
    """Return whether a turn-based env is right to declare that no agent sees the earlier moves of its own cycle."""
    env = game.env
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        return False
    for _ in range(_CYCLES_TRIED):
        if not game.to_move:
            game.reset()
        at_start = {str(agent): deepcopy(env.observe(agent)) for agent in env.agents}
        for place, (agent, observation) in enumerate(at_start.items()):
            if (place and game.left) or game.to_move[0].agent != agent:
                return False
            if not data_equivalence(game.to_move[0].observation, observation):
                return False
            play_round([(game, lineup)])
    return True
