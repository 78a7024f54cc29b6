"""Recognise a PettingZoo env, and make copies of it to play games in."""

import inspect
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from a3c.config.sections import EnvConfig
from a3c.errors import InputError
from a3c.vector.agents.game import Game, ParallelGame, TurnBasedGame
from a3c.vector.making import (
    TIME_LIMIT,
    EnvFactory,
    as_number,
    find_env,
    given_to,
    has_many_agents,
    indexed,
    with_checked_time_limit,
    without_time_limit,
    wrappers_of,
)
from a3c.vector.making_vectors import takes_num_envs

_NEEDLESS_WRAPPERS = {
    "OrderEnforcingWrapper",
    "AssertOutOfBoundsWrapper",
    "TerminateIllegalWrapper",
    "parallel_to_aec_wrapper",
}
"""PettingZoo's guards against moves that no player here makes, which can cost more than the game, and its converter."""


@dataclass(frozen=True)
class GameMaker:
    """A picklable recipe for the envs that games are played in."""

    factory: EnvFactory
    kwargs: dict[str, Any]
    wrappers: Sequence[EnvFactory]
    limit: int = sys.maxsize
    """The number of moves of one agent after which a game is cut short."""
    joins_turns: bool = False
    """Whether a turn-based env's agents move in cycles, each of which is to be taken as one parallel step."""

    @classmethod
    def of(cls, config: EnvConfig, factory: EnvFactory | None = None) -> Self:
        """Return the recipe for the env that `config` names or `factory` makes."""
        if isinstance(found := factory or find_env(config.id), EnvSpec):
            raise InputError(f"task: agents needs a PettingZoo env, and {config.id} is one of Gymnasium's")
        if TIME_LIMIT not in (kwargs := with_checked_time_limit(config.kwargs)):
            return cls(found, kwargs, wrappers_of(config))
        limit = as_number(kwargs[TIME_LIMIT])
        if TIME_LIMIT in inspect.signature(found).parameters:
            return cls(found, kwargs | {TIME_LIMIT: limit}, wrappers_of(config))
        return cls(found, without_time_limit(kwargs), wrappers_of(config), limit)

    def rendering(self) -> Self:
        """Return the recipe for the same envs, which can draw frames."""
        return replace(self, kwargs=self.kwargs | {"render_mode": "rgb_array"})

    def make(self, held: ExitStack) -> Game:
        """Make an env, which `held` will close."""
        if not has_many_agents(env := self.make_env(held)):
            raise InputError(f"task: agents needs a PettingZoo env, and the factory returns a {type(env).__name__}")
        env = _unguarded(env)
        if was_joined := _pettingzoo_name(env) == "aec_to_parallel_wrapper":
            env = _unguarded(env.aec_env)
        if not hasattr(type(env), "last"):
            return ParallelGame(env, self.limit)
        if not (was_joined or self.joins_turns):
            return TurnBasedGame(env, self.limit)
        from pettingzoo.utils import aec_to_parallel

        return ParallelGame(aec_to_parallel(env), self.limit)

    def make_env(self, held: ExitStack) -> Any:
        """Make the env as the user gave it, with its wrappers."""
        parameters, given = inspect.signature(self.factory).parameters, given_to(self.factory, self.kwargs)
        env = indexed(partial(self.factory, **self.kwargs), parameters, given, held)()
        for wrapper in self.wrappers:
            env = wrapper(env)
        held.callback(env.close)
        return env


def _pettingzoo_name(env: Any) -> str | None:
    """Return the name of the env's class if that is one of PettingZoo's own, and not a subclass of the user's."""
    return type(env).__name__ if type(env).__module__.startswith("pettingzoo.") else None


def _unguarded(env: Any) -> Any:
    while _pettingzoo_name(env) in _NEEDLESS_WRAPPERS:
        env = env.env
    return env


def names_many_agents(config: EnvConfig, factory: EnvFactory | None = None) -> bool:
    """Return whether the env is a PettingZoo env. Where the factory itself does not show that, one env is made."""
    # An env that cannot be made is reported, with its cause, when the task opens it.
    with suppress(Exception), ExitStack() as held:
        maker = GameMaker.of(config, factory)
        made_by = getattr(maker.factory, "func", maker.factory)
        is_single = isinstance(made_by, type) and issubclass(made_by, gym.Env)
        if not (is_single or takes_num_envs(maker.factory, maker.kwargs)) and find_spec("pettingzoo"):
            return has_many_agents(maker.make_env(held))
    return False
