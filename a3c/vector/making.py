"""Find the env that a user names, and make copies of it."""

import importlib
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, load_env_creator, parse_env_id
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from a3c.config.sections import EnvConfig, as_call
from a3c.errors import InputError
from a3c.support.importing import bare_name, import_callable, import_user_module, is_portable
from a3c.vector.batch import EnvBatch, LoopedEnvs
from a3c.vector.compiled.batch import batch_of
from a3c.vector.compiled.env import CompiledEnv
from a3c.vector.indices import free_indices
from a3c.vector.layers import layers_of
from a3c.vector.list_envs import ListEnvs
from a3c.vector.lists import ListSettings
from a3c.vector.mask_lookup import with_reachable_mask
from a3c.vector.normalizers import without_normalizers
from a3c.vector.packages import advice_for_id, advice_for_module, package_of
from a3c.vector.spaces import lists_in, supported_space

EnvFactory: TypeAlias = Callable[..., Any]
"""A function that returns a new env, or a vector env if it has a parameter named `num_envs`."""

TIME_LIMIT, NO_TIME_LIMIT = "max_episode_steps", -1
_ONE_COPY_ADVICE = (
    "If only one copy of this env can be open at a time, set workers.count=0 workers.envs=1, and no eval.every_steps. "
    "If each copy needs a port or a folder of its own, give the env a parameter named env_index"
)
_ENDLESS = 2**31 - 1  # Gymnasium's vectorised CartPole counts its steps in int32
SAME_ENV = "the env factory returns the same env each time; it must make a new one"


class Options(NamedTuple):
    """What the config says about how to run the envs."""

    keeps_normalizers: bool
    compiles: bool
    """Whether a `CompiledEnv` is compiled."""
    lists: ListSettings | None = ListSettings()
    """How the lists in an observation are read, or None if they are left out."""


def find_env(env_id: str | None) -> EnvSpec | EnvFactory:
    """Return the Gymnasium spec or the factory that `env.id` names."""
    if env_id is None:
        raise InputError("env.id is not set; from Python, the env can be passed as env= instead")
    module_name, _, name = env_id.rpartition(":")
    if not is_portable(env_id) and "#" in name:
        raise InputError(
            f"env.id: {bare_name(env_id)} was passed from Python as an object or a function with no name, and "
            "only that process remembers it. Pass it again as env=, or name one with env.id=module:Class"
        )
    if module_name.partition(".")[0] == "pettingzoo" and not find_spec("pettingzoo"):
        raise InputError("env.id: PettingZoo is not installed; add the extra: pip install 'a3c[pettingzoo]'")
    if module_name:
        try:
            module = import_user_module(module_name, "env.id")
        except InputError as error:
            raise InputError(f"{error}{advice_for_module(module_name)}") from error.__cause__
        is_id = name in gym.registry or (not hasattr(module, name) and _versioned(name) in gym.registry)
        if not is_id and name.replace(".", "_").isidentifier():
            return import_callable(env_id, "env.id")
    elif _versioned(name) not in gym.registry and find_spec(package := package_of(name).module):
        importlib.import_module(package)
    try:
        return gym.spec(_versioned(name))
    except gym.error.Error as error:
        advice = f"Importing {module_name} did not register it" if module_name else advice_for_id(name)
        raise InputError(f"env.id: {error} {advice}") from None


def wrappers_of(config: EnvConfig) -> list[EnvFactory]:
    return [partial(import_callable(call.id, "env.wrappers"), **call.kwargs) for call in map(as_call, config.wrappers)]


def has_many_agents(env: Any) -> bool:
    """Return whether `env` is one of PettingZoo's kind, whose spaces are looked up by the name of an agent."""
    return callable(getattr(env, "observation_space", None))


def _versioned(env_id: str) -> str:
    """Give an id without a version its latest one, as `gym.make` does."""
    with suppress(gym.error.Error):
        namespace, name, version = parse_env_id(env_id)
        if version is None:
            return get_env_id(namespace, name, find_highest_version(namespace, name))
    return env_id


def with_checked_time_limit(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Check `max_episode_steps` in `kwargs`. As in `gym.make`, None keeps the env's limit and -1 removes it."""
    if (limit := kwargs.get(TIME_LIMIT)) is None:
        return without_time_limit(kwargs)
    if type(limit) not in (int, float) or limit % 1 or not (limit >= 1 or limit == NO_TIME_LIMIT):
        raise InputError(f"env.kwargs.{TIME_LIMIT} must be a whole number of steps, or -1 for no limit (got {limit!r})")
    return kwargs | {TIME_LIMIT: int(limit)}


def without_time_limit(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name != TIME_LIMIT}


def as_number(limit: int) -> int:
    """Turn -1 into a limit that is never reached. Except in `gym.make`, -1 would end every episode at once."""
    return _ENDLESS if limit == NO_TIME_LIMIT else limit


def make_looped(
    found: EnvSpec | EnvFactory, kwargs: dict[str, Any], wrappers: Sequence[EnvFactory], options: Options, count: int
) -> EnvBatch:
    """Make a batch of `count` ordinary envs, each with `wrappers` around it."""
    make: EnvFactory
    if isinstance(found, EnvSpec):
        creator = load_env_creator(found.entry_point) if isinstance(found.entry_point, str) else found.entry_point
        make, given = partial(gym.make, found, disable_env_checker=True), found.kwargs | kwargs
    else:
        creator = make = found
        given = given_to(found, kwargs)
    parameters = inspect.signature(creator).parameters if creator else {}
    if TIME_LIMIT in kwargs:
        limit = as_number(kwargs[TIME_LIMIT])
        wrappers = [partial(_with_compiled_time_limit, limit), *wrappers]
        if not isinstance(found, EnvSpec):
            kwargs = without_time_limit(kwargs) | ({TIME_LIMIT: limit} if accepts(parameters, TIME_LIMIT) else {})
            if TIME_LIMIT not in parameters:  # `**kwargs` may pass it on, or swallow it
                wrappers = [partial(_with_time_limit, limit), *wrappers]

    with ExitStack() as held:
        make, envs = indexed(partial(make, **kwargs), parameters, given, held), []
        for _ in range(count):
            held.callback((env := _wrapped(make(), wrappers)).close)
            envs.append(env)
        return looped_over(envs, options, held)


def given_to(factory: EnvFactory, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that the user has chosen for a factory. A `partial` has keywords of its own."""
    return dict(getattr(factory, "keywords", {})) | kwargs


def accepts(parameters: Mapping[str, inspect.Parameter], name: str) -> bool:
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def indexed(make: EnvFactory, parameters: Container[str], given: Container[str], held: ExitStack) -> EnvFactory:
    """Return a factory that gives `make` a free `env_index` if it wants one. `held` keeps the indices reserved."""
    indices = free_indices(held) if "env_index" in parameters and "env_index" not in given else None

    def make_one(**kwargs: Any) -> Any:
        try:
            return make(**kwargs, **({"env_index": next(indices)} if indices else {}))
        except OSError as error:
            error.add_note(_ONE_COPY_ADVICE)
            raise

    return make_one


def looped_over(made: Sequence[gym.Env[Any, Any]], options: Options, held: ExitStack) -> LoopedEnvs:
    """Return the batch of these envs. It takes over `held`, which closes them."""
    envs, replaced = [], dict[str, str]()
    for env in made:
        if not options.keeps_normalizers:
            env, replaced = without_normalizers(env)
        envs.append(with_reachable_mask(env))
    if len(envs) > 1 and envs[0].unwrapped is envs[1].unwrapped:
        raise InputError(SAME_ENV)
    if options.lists and lists_in(supported_space(envs[0].observation_space, reads_lists=True)):
        batch: LoopedEnvs = ListEnvs(envs, options.lists)
    else:
        batch = batch_of(envs, options.compiles)
    batch.held, batch.replaced_wrappers = held.pop_all(), replaced
    return batch


def _with_compiled_time_limit(limit: int, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """A `CompiledEnv` has a limit of its own, which a `TimeLimit` around it could only shorten."""
    if isinstance(bare := layers_of(env)[0], CompiledEnv):
        bare.max_episode_steps = limit
    return env


def _with_time_limit(limit: int, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Give `env` the time limit, in place of any that the factory's own `gym.make` has set."""
    limits = [layer for layer in layers_of(env) if isinstance(layer, TimeLimit)]
    for layer in limits:
        layer._max_episode_steps = limit
    return env if limits else TimeLimit(env, limit)


def _wrapped(env: Any, wrappers: Sequence[EnvFactory]) -> gym.Env[Any, Any]:
    if isinstance(env, VectorEnv):
        with suppress(Exception):
            env.close()
        raise InputError(
            f"the env factory returns a vector env, {type(env).__name__}, so it needs a parameter named num_envs. "
            "The run passes that itself: set workers.envs in place of any value of your own"
        )
    if not hasattr(env, "observation_space"):
        raise InputError(f"the env factory must return one Gymnasium env, not {type(env).__name__}")
    for wrapper in wrappers:
        env = wrapper(env)
    if has_many_agents(env):
        raise InputError(
            f"{type(getattr(env, 'unwrapped', env)).__module__} makes a multi-agent env, such as PettingZoo's, and "
            "only a run with task=agents can play that"
        )
    return env  # type: ignore[no-any-return]
