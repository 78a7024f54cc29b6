"""The `env` argument of `train`, `resume`, `evaluate` and `sweep`, and how a run finds that env again."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym

from a3c.config import Config
from a3c.errors import InputError
from a3c.support.importing import import_callable, importable_name
from a3c.vector import EnvFactory
from a3c.vector.copies import EnvCopies

GivenEnv: TypeAlias = str | EnvFactory | gym.Env[Any, Any] | None
"""An env's id, its class, any other function that makes it, or the env itself."""
_NAMELESS: dict[Path, EnvFactory] = {}
"""The factories that `env.id` cannot name, by the folders of the runs that this process trained with them."""


def id_and_factory(env: GivenEnv) -> tuple[dict[str, Any], EnvFactory | None]:
    """Return the override of `env.id` if `env` is an id, and otherwise its factory."""
    if isinstance(env, str):
        return {"env.id": env}, None
    if not isinstance(env, type) and hasattr(env, "step") and hasattr(env, "reset"):
        return {}, EnvCopies(env)
    if env is None or callable(env):
        return {}, env
    raise InputError(f"env must be an id, a class, an env or a function that makes one, not {type(env).__name__}")


def with_env(config: Config, env: GivenEnv) -> tuple[Config, EnvFactory | None]:
    """Return a new run's config and factory. `env.id` gets the factory's name, or None if no name leads to it."""
    named, factory = id_and_factory(env)
    if factory is not None:
        named = {"env.id": None}
        with suppress(InputError):
            # In a notebook, the name may already belong to a later definition.
            if (name := importable_name(factory)) and import_callable(name, "env") == factory:
                named = {"env.id": name}
    return config.updated(named) if named else config, factory


def remember_env(run_dir: Path, config: Config, factory: EnvFactory | None) -> None:
    if factory is not None and config.env.id is None:
        _NAMELESS[run_dir.resolve()] = factory


def remembered_env(run_dir: Path, config: Config) -> EnvFactory | None:
    """Return the factory that this process gave the run, if `config` names no env."""
    return _NAMELESS.get(run_dir.resolve()) if config.env.id is None else None
