"""Make a batch from a vector env, whatever its kind of autoreset, so that no fake transition arises."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from a3c.errors import InputError
from a3c.vector.batch import EnvBatch
from a3c.vector.layers import AnyVectorEnv, vector_layers_of
from a3c.vector.making import (
    SAME_ENV,
    TIME_LIMIT,
    EnvFactory,
    Options,
    accepts,
    as_number,
    given_to,
    indexed,
    looped_over,
    make_looped,
)
from a3c.vector.mask_lookup import path_to_mask
from a3c.vector.native import CartPoleEnvs, NativeEnvs
from a3c.vector.normalizers import vector_without_normalizers
from a3c.vector.restarting import EnvPoolEnvs, RestartedEnvs, require_usable_pool
from a3c.vector.single import SingleEnv
from a3c.vector.vector_traits import autoreset_mode, is_from, obstacle_to_restarts, vector_mask_method

_COUNT = "num_envs"


class _NotAVectorEnvError(InputError):
    pass


def takes_num_envs(factory: EnvFactory, kwargs: dict[str, Any]) -> bool:
    return _COUNT in inspect.signature(factory).parameters and _COUNT not in given_to(factory, kwargs)


def make_vector(
    factory: EnvFactory, kwargs: dict[str, Any], wrappers: Sequence[EnvFactory], options: Options, count: int
) -> EnvBatch:
    """Make a batch of `count` envs with a factory that takes `num_envs`."""
    parameters = inspect.signature(factory).parameters
    takes_limit = TIME_LIMIT not in kwargs or accepts(parameters, TIME_LIMIT)
    passed = _with_limit_as_number(kwargs) if takes_limit else {k: v for k, v in kwargs.items() if k != TIME_LIMIT}
    try:
        with ExitStack() as held:
            make = indexed(partial(factory, **passed), parameters, given_to(factory, kwargs), held)
            batch = _batch(partial(_opened, make, wrappers), options, count, held)
    except _NotAVectorEnvError:
        if parameters[_COUNT].default is inspect.Parameter.empty:
            raise
        return make_looped(factory, kwargs, wrappers, options, count)  # an ordinary env may have such a parameter
    if not takes_limit:
        batch.close()
        raise InputError(f"env.kwargs.{TIME_LIMIT}: a vector env ends its own episodes, so its factory must take that")
    return batch


def make_registered_vector(spec: EnvSpec, kwargs: dict[str, Any], options: Options, count: int) -> EnvBatch:
    """Make a batch from the id's own vector env, or from its ordinary env if that suits better."""
    make = partial(gym.make_vec, spec, vectorization_mode="vector_entry_point", **_with_limit_as_number(kwargs))
    otherwise = partial(make_looped, spec, kwargs, [], options, count) if spec.entry_point else None
    with ExitStack() as held:
        return _batch(partial(_opened, make, []), options, count, held, otherwise)


def _with_limit_as_number(kwargs: dict[str, Any]) -> dict[str, Any]:
    return kwargs | {TIME_LIMIT: as_number(kwargs[TIME_LIMIT])} if TIME_LIMIT in kwargs else kwargs


def _opened(make: EnvFactory, wrappers: Sequence[EnvFactory], count: int) -> AnyVectorEnv:
    if not isinstance(env := make(num_envs=count), VectorEnv):
        getattr(env, "close", lambda: None)()
        raise _NotAVectorEnvError(
            f"an env factory that takes {_COUNT} must return a gymnasium.vector.VectorEnv, not {type(env).__name__}"
        )
    with ExitStack() as on_error:
        on_error.callback(env.close)
        for name in (_COUNT, "single_observation_space", "single_action_space"):
            if getattr(env, name, None) is None:
                raise InputError(f"the vector env {type(env).__name__} does not set {name}")
        if env.num_envs != count:
            raise InputError(f"the env factory was called with {_COUNT}={count}, and made {env.num_envs} envs")
        if is_from("envpool", env):
            require_usable_pool(env)
        for wrapper in wrappers:
            kind = getattr(wrapper, "func", wrapper)
            is_for_one = isinstance(kind, type) and issubclass(kind, gym.Wrapper)
            if is_for_one or not isinstance(env := wrapper(env), VectorEnv):
                raise InputError(
                    f"env.wrappers: {getattr(kind, '__name__', kind)} cannot wrap a vector env. "
                    "Use one from gymnasium.wrappers.vector, or wrap each env inside the factory"
                )
        _require_visible_mask(env)
        on_error.pop_all()
    return env


def _require_visible_mask(env: AnyVectorEnv) -> None:
    hidden = [layer for layer in vector_layers_of(env)[:-1] if path_to_mask(layer.single_observation_space)]
    if hidden and not path_to_mask(env.single_observation_space) and not vector_mask_method(env):
        raise InputError("a wrapper of the vector env hides the observation's action_mask; leave that wrapper out")


def _batch(
    open_env: Callable[[int], AnyVectorEnv],
    options: Options,
    count: int,
    held: ExitStack,
    otherwise: Callable[[], EnvBatch] | None = None,
) -> EnvBatch:
    """Open a vector env, and return the batch that suits it, which takes over `held`.

    `otherwise` makes the batch if the envs of the vector env cannot be stepped together.
    """
    replaced: dict[str, str] = {}

    def prepared(env: AnyVectorEnv) -> AnyVectorEnv:
        if not options.keeps_normalizers:
            env, found = vector_without_normalizers(env)
            replaced.update(found)
        return env

    batch: EnvBatch
    with ExitStack() as first:
        first.callback((env := open_env(count)).close)
        if type(env) is SyncVectorEnv:  # it is only a loop, and ours can do more with its envs
            held.push(first.pop_all())
            return looped_over(env.envs, options, held)
        if kind := _class_for(env := prepared(env)):
            batch = native = kind(env)
            native.held.push(held.pop_all())
            first.pop_all()
            batch.replaced_wrappers = replaced
            return batch
        remark = f"each env gets a vector env of its own, which is slower, because {obstacle_to_restarts(env)}"
    if otherwise:
        return otherwise()
    held.close()  # which frees the first env's `env_index`
    envs, bare = [], set()
    for _ in range(count):
        with ExitStack() as on_error:
            on_error.callback((env := open_env(1)).close)
            envs.append(SingleEnv(prepared(env)))
            on_error.pop_all()
        held.callback(envs[-1].close)
        bare.add(id(vector_layers_of(env)[0]))
    if len(bare) < count:
        raise InputError(SAME_ENV)
    batch = looped_over(envs, options, held)
    batch.replaced_wrappers, batch.remarks = replaced, (remark,)
    return batch


def _class_for(env: AnyVectorEnv) -> type[NativeEnvs] | None:
    """Return the class that can step the env's copies together, if there is one."""
    if type(env) is CartPoleVectorEnv:
        return CartPoleEnvs
    if autoreset_mode(env) is AutoresetMode.SAME_STEP:
        return NativeEnvs
    if obstacle_to_restarts(env) is None:
        return EnvPoolEnvs if is_from("envpool", env) else RestartedEnvs
    return None
