"""Find out how a Gymnasium vector env behaves, and check what it returns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import (
    AsyncVectorEnv,
    AutoresetMode,
    SyncVectorEnv,
    VectorActionWrapper,
    VectorObservationWrapper,
    VectorRewardWrapper,
)
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward

from a3c.errors import InputError
from a3c.support.trees import Array
from a3c.vector.layers import AnyVectorEnv, vector_layers_of
from a3c.vector.mask_lookup import mask_method

_TRANSFORMERS = VectorObservationWrapper, VectorRewardWrapper, VectorActionWrapper


def autoreset_mode(env: AnyVectorEnv) -> AutoresetMode | None:
    """Return the mode that the env declares, or None. A wrapper with metadata of its own may change the mode."""
    bare = vector_layers_of(env)[0]
    # ale-py shares `metadata` between instances, so the attribute comes first.
    mode = getattr(bare, "autoreset_mode", bare.metadata.get("autoreset_mode"))
    if env.metadata is not bare.metadata:
        mode = env.metadata.get("autoreset_mode", mode)
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        raise InputError(
            f"the vector env's autoreset_mode must be a gymnasium.vector.AutoresetMode: {mode!r}"
        ) from None


def is_from(package: str, env: AnyVectorEnv) -> bool:
    """Return whether the bare env's class, or one of its bases, is from that package."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(vector_layers_of(env)[0]).__mro__)


def obstacle_to_restarts(env: AnyVectorEnv) -> str | None:
    """Return None if `reset(options={"reset_mask": ...})` is known to restart just those envs, and nothing else.

    No trial could show that: an env that ignores the option, or that restarts them again at the next step, may return
    observations that look right. Otherwise, tell the user what is in the way, and how to remove it.
    """
    bare, *wrappers = vector_layers_of(env)
    mode = autoreset_mode(env)
    if mode is not AutoresetMode.DISABLED and (obstacle := _obstacle_in(bare, mode)):
        return obstacle
    for wrapper in wrappers:
        name = type(wrapper).__name__
        if isinstance(wrapper, NormalizeObservation | NormalizeReward):
            return f"{name} cannot restart single envs. To step them together, set env.keep_normalizers=false"
        if mode is AutoresetMode.DISABLED:  # the mode has no other way to go on
            continue
        if is_from("envpool", env) and isinstance(wrapper, VectorObservationWrapper):
            return f"{name} cannot take the rows that EnvPool returns for a restart. To step them together, remove it"
        if not _passes_restarts_on(wrapper):
            return (
                f"{name} has its own step() or reset(), which may mishandle the restart of single envs. To step them "
                "together, remove it, or give the env inside it AutoresetMode.SAME_STEP"
            )
    return None


def _obstacle_in(bare: AnyVectorEnv, mode: AutoresetMode | None) -> str | None:
    name = type(bare).__name__
    if isinstance(bare, AsyncVectorEnv) and _inherits_steps(bare, AsyncVectorEnv):
        if bare.shared_memory:
            return None
        return (
            f"{name} without shared memory restarts an env twice. To step them together, give it "
            "autoreset_mode=AutoresetMode.SAME_STEP"
        )
    if _inherits_steps(bare, SyncVectorEnv) or is_from("envpool", bare) or type(bare).__module__.startswith("ale_py."):
        return None
    if mode is None:
        cause = f'{name} does not say when it resets, in metadata["autoreset_mode"]'
    else:
        cause = f"{name} spends a step on each reset, which one env of a batch cannot skip while the others move"
    return (
        f"{cause}. To step them together, give it AutoresetMode.SAME_STEP, or AutoresetMode.DISABLED and "
        'reset(options={"reset_mask": ...})'
    )


def _inherits_steps(env: AnyVectorEnv, base: type[AnyVectorEnv]) -> bool:
    return type(env).step is base.step and type(env).reset is base.reset


def _passes_restarts_on(wrapper: AnyVectorEnv) -> bool:
    is_plain = any(_inherits_steps(wrapper, base) for base in _TRANSFORMERS)
    return is_plain or type(wrapper).__module__.startswith("gymnasium.")


def inner_envs_have(env: AnyVectorEnv, name: str) -> bool:
    """Return whether the vector env holds ordinary envs, and they or their wrappers have that attribute."""
    bare = vector_layers_of(env)[0]
    return isinstance(bare, SyncVectorEnv | AsyncVectorEnv) and all(bare.call("has_wrapper_attr", name))


def method_of(env: AnyVectorEnv, name: str) -> Any:
    """Return the vector env's method, even from beneath wrappers, or else one that calls that of each env in it."""
    layers: list[Any] = vector_layers_of(env)
    for layer in reversed(layers):
        if hasattr(layer, name):
            return getattr(layer, name)
    if isinstance(layers[0], SyncVectorEnv | AsyncVectorEnv) and not inner_envs_have(env, name):
        return None
    return partial(layers[0].call, name) if hasattr(layers[0], "call") else None


def vector_mask_method(env: AnyVectorEnv) -> Callable[[], Any] | None:
    """Return a function that gives the masks of all envs, if the vector env or those in it have `action_masks()`."""
    if (own := mask_method(env)) or not inner_envs_have(env, "action_masks"):
        return own
    each = method_of(env, "action_masks")
    return lambda: np.fromiter(each(), object)


def first_frame(env: AnyVectorEnv) -> Array | None:
    try:
        frames = env.render()
    except NotImplementedError:
        return None
    if isinstance(frames, np.ndarray) and frames.ndim == 3:  # one picture of the whole batch
        return frames
    return None if frames is None or not len(frames) or frames[0] is None else np.asarray(frames[0])


def checked_reset(result: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise InputError("a vector env's reset() must return (observations, infos)")
    return result[0], _checked_infos(result[1])


def checked_step(result: Any, count: int) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
    """Return the result of a vector env's step, with its rewards and flags as arrays [count]."""
    if len(result) != 5:
        raise InputError("a vector env's step() must return (observations, rewards, terminated, truncated, infos)")
    arrays = []
    for name, values in zip(("rewards", "terminated", "truncated"), result[1:4], strict=True):
        if (array := np.asarray(values)).size != count or array.dtype.kind not in "biuf":
            raise InputError(f"the vector env's {name} must hold one number for each of {count} envs: {values!r:.200}")
        arrays.append(array.reshape(count))
    terminated, truncated = (flags.astype(np.bool_) for flags in arrays[1:])
    return result[0], arrays[0], terminated, truncated, _checked_infos(result[4])


def _checked_infos(infos: Any) -> dict[str, Any]:
    if not isinstance(infos, dict | None):
        raise InputError(f"a vector env's infos must be one dict of arrays, not a {type(infos).__name__}")
    return infos or {}


def final_observations_in(info: dict[str, Any], is_needed: Array | None = None) -> Any:
    """Return the last observations in the info of a same-step env, or None. They must be there if any `is_needed`."""
    finals = info.get("final_obs", info.get("final_observation"))
    if finals is None and is_needed is not None and is_needed.any():
        raise InputError(
            'a vector env with same-step autoreset must give info["final_obs"] when it truncates an episode, '
            "since the rest of the return is estimated from that observation"
        )
    return finals
