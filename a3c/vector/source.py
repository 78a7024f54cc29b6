"""A picklable recipe for a batch of envs."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from a3c.config.sections import EnvConfig, as_call
from a3c.errors import InputError
from a3c.importing import import_callable, import_user_module
from a3c.trees import Array
from a3c.vector.batch import OLD_API, EnvBatch, LoopedEnvs
from a3c.vector.native import CartPoleEnvs, NativeEnvs, resets_in_same_step
from a3c.vector.spaces import Spaces

EnvFactory: TypeAlias = Callable[..., gym.Env[Any, Any]]


@dataclass(frozen=True)
class EnvSource:
    make: Callable[..., EnvBatch | VectorEnv[Any, Any, Any]]
    """`make(count, **arrays)`."""
    arrays: dict[str, Array] = field(default_factory=dict)
    """Large read-only inputs, of which the workers on a machine share one copy."""
    has_lives: bool = False
    """Whether `env.end_on_life_loss` applies."""

    def open(self, count: int) -> EnvBatch:
        envs = self.make(count, **self.arrays)
        return envs if isinstance(envs, EnvBatch) else NativeEnvs(envs)

    def probe(self) -> tuple[Spaces, bool]:
        """Try one env here, so that a mistake shows before any worker starts. Also says whether it is native."""
        try:
            opened = self.open(1)
        except (gym.error.Error, TypeError, ImportError) as error:
            raise InputError(f"cannot make the env from env.id and env.kwargs: {error}") from error
        with closing(opened) as envs:
            Spaces(envs.observation_space, envs.action_space)
            _, masks = envs.reset(seed=0)
            spaces = Spaces(envs.observation_space, envs.action_space, masked=masks is not None)
            try:
                envs.step(np.asarray([_some_action(spaces.action, masks)]))
            except ValueError as error:
                # Gymnasium's own wrappers unpack the result before it gets here.
                if "expected 5, got 4" in str(error):
                    raise InputError(OLD_API) from error
                raise
            return spaces, isinstance(envs, NativeEnvs)


def _some_action(space: gym.Space[Any], masks: Array | None) -> Any:
    space.seed(0)
    if masks is None:
        return space.sample()
    if isinstance(space, gym.spaces.MultiBinary):
        return np.zeros(space.shape, space.dtype)
    assert isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete)
    sizes = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)
    if masks.shape[1] != sizes.sum():
        raise InputError(f'info["action_mask"] has {masks.shape[1]} entries, but {space} has {sizes.sum()} choices')
    allowed = [part.argmax() for part in np.split(masks[0], np.cumsum(sizes)[:-1])]
    return np.reshape(allowed, space.shape or ()) + space.start


def env_source(config: EnvConfig, factory: EnvFactory | None = None, *, render: bool = False) -> EnvSource:
    """The envs that `config` names, or that `factory` makes. With `render`, they can draw frames."""
    found = factory or _find(config.id)
    wrappers = [
        partial(import_callable(call.id, "env.wrappers"), **call.kwargs) for call in map(as_call, config.wrappers)
    ]
    kwargs: dict[str, Any] = config.kwargs | ({"render_mode": "rgb_array"} if render else {})
    if not isinstance(found, EnvSpec):
        return EnvSource(partial(_make_looped, partial(found, **kwargs), wrappers))
    # The spec itself travels, because a spawned worker does not inherit Gymnasium's registry.
    if config.native and str(found.entry_point).startswith("ale_py"):
        if wrappers:
            raise InputError("env.wrappers cannot wrap Atari's vector env: set env.native to false, or use env.kwargs")
        return EnvSource(partial(_make_atari, found, config, render), has_lives=True)
    if found.vector_entry_point and not wrappers and ((config.native and not render) or not found.entry_point):
        return EnvSource(partial(_make_native, found, kwargs))
    return EnvSource(partial(_make_looped, partial(gym.make, found, disable_env_checker=True, **kwargs), wrappers))


def _find(env_id: str | None) -> EnvSpec | EnvFactory:
    if env_id is None:
        raise InputError("env.id is not set; from Python, a factory can be passed as env= instead")
    module_name, _, name = env_id.rpartition(":")
    if module_name:
        import_user_module(module_name, "env.id")
        if name not in gym.registry and name.replace(".", "_").isidentifier():
            return import_callable(env_id, "env.id")
    elif name not in gym.registry:
        importlib.import_module("ale_py")  # registers the Atari ids
    try:
        return gym.spec(name)
    except gym.error.Error as error:
        raise InputError(f"env.id: {error}") from None


def _make_looped(factory: EnvFactory, wrappers: Sequence[EnvFactory], count: int) -> EnvBatch:
    envs = []
    for _ in range(count):
        env = factory()
        if not hasattr(env, "observation_space") or isinstance(env, VectorEnv):
            raise InputError(f"the env factory must return one Gymnasium env, not {type(env).__name__}")
        for wrapper in wrappers:
            env = wrapper(env)
        envs.append(env)
    if count > 1 and envs[0].unwrapped is envs[1].unwrapped:
        raise InputError("the env factory returns the same env each time; it must make a new one")
    return LoopedEnvs(envs)


def _make_native(spec: EnvSpec, kwargs: dict[str, Any], count: int) -> EnvBatch:
    env = gym.make_vec(spec, count, vectorization_mode="vector_entry_point", **kwargs)
    if type(env) is CartPoleVectorEnv:
        return CartPoleEnvs(env)
    if resets_in_same_step(env):
        return NativeEnvs(env)
    env.close()
    if not spec.entry_point:
        raise InputError(f"env.id: the vector env {spec.id} must use AutoresetMode.SAME_STEP")
    return _make_looped(partial(gym.make, spec, disable_env_checker=True, **kwargs), [], count)


def _make_atari(spec: EnvSpec, config: EnvConfig, render: bool, count: int) -> EnvBatch:
    from a3c.vector.atari import AtariEnvs

    return AtariEnvs(spec, count, config.kwargs, config.end_on_life_loss, render)
