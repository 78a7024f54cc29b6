"""The `env` argument of `train`, `resume`, `evaluate` and `sweep`, and how a run finds that env again."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym

from a3c.config import Config
from a3c.errors import InputError
from a3c.support.importing import import_callable, importable_name
from a3c.training.nameless_envs import as_it_is_now, name_of
from a3c.vector import EnvFactory
from a3c.vector.copies import EnvCopies, is_env

GivenEnv: TypeAlias = str | EnvFactory | gym.Env[Any, Any] | None
"""An env's id, its class, any other function that makes it, or the env itself."""
_NAMELESS: dict[tuple[Path, str | None], EnvFactory] = {}
"""The factories that cannot be imported, by the folder and the `env.id` of each run that this process gave one."""


def id_and_factory(env: GivenEnv) -> tuple[dict[str, Any], EnvFactory | None]:
    """Return the override of `env.id` if `env` is an id, and otherwise its factory."""
    if isinstance(env, str):
        return {"env.id": env}, None
    if is_env(env):
        return {}, EnvCopies(env)
    if env is None or callable(env):
        return {}, env
    raise InputError(f"env must be an id, a class, an env or a function that makes one, not {type(env).__name__}")


def with_env(config: Config, env: GivenEnv) -> tuple[Config, EnvFactory | None]:
    """Return a run's config, whose `env.id` names `env`, and the factory of its envs."""
    named, factory = id_and_factory(env)
    if factory is not None:
        named = {"env.id": _importable_as(factory) or name_of(factory)}
    return config.updated(named) if named else config, factory


def _importable_as(factory: EnvFactory) -> str | None:
    with suppress(InputError):
        # In a notebook, the name may already belong to a later definition.
        if (name := importable_name(factory)) and import_callable(name, "env") == factory:
            return name
    return None


def with_env_to_resume(config: Config, env: GivenEnv) -> tuple[Config, EnvFactory | None]:
    """Do as `with_env` does for a stored run, whose env stays what it was unless another is given."""
    if env is None:
        return config, remembered_env(Path(str(config.run_dir)), config)
    named, factory = with_env(config, env)
    # Formats 1 and 2 stored no name for a script's env, so nothing says that this one is another.
    return config if factory is not None and config.env.id is None else named, factory


def remember_env(run_dir: Path, config: Config, factory: EnvFactory | None) -> None:
    if factory is not None and (config.env.id is None or _importable_as(factory) is None):
        _NAMELESS[run_dir.resolve(), config.env.id] = as_it_is_now(factory)


def remembered_env(run_dir: Path, config: Config) -> EnvFactory | None:
    """Return the factory that this process gave the run, unless `config` names another env."""
    return _NAMELESS.get((run_dir.expanduser().resolve(), config.env.id))
