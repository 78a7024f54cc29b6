"""Find where an env gives its action masks: in `info`, in the observation, or from an `action_masks()` method."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium import Space, spaces

from a3c.errors import InputError
from a3c.support.trees import Keys, part_at
from a3c.vector.actions import is_continuous
from a3c.vector.layers import layers_of, restacked
from a3c.vector.masks import MASK_KEY, MaskSource, choice_count
from a3c.vector.spaces import children_of


def mask_method(env: Any) -> Callable[[], Any] | None:
    """Return the env's `action_masks` method (sb3-contrib's convention), even from beneath wrappers, or None."""
    while not callable(method := getattr(env, "action_masks", None)):
        if (env := vars(env).get("env")) is None:
            return None
    return method  # type: ignore[no-any-return]


def find_mask_source(env: Any, observation: Space[Any], action: Space[Any], info: dict[str, Any]) -> MaskSource | None:
    """Return where the env gives its masks, judged by its spaces and the `info` of a reset."""
    if MASK_KEY in info:
        if is_continuous(action):
            raise InputError(f'info["{MASK_KEY}"] cannot apply to a Box action space')
        return "info"
    if is_continuous(action):
        return None
    method = mask_method(env)
    if path_to_mask(observation) == (MASK_KEY,) and not isinstance(getattr(method, "__self__", None), _ExposesMask):
        return "observation"
    return "method" if method else None


def path_to_mask(space: Space[Any]) -> Keys | None:
    """Return the keys that lead to the part `action_mask`, if there is one at the top or only one further down."""
    if MASK_KEY in (parts := children_of(space)):
        return (MASK_KEY,)
    paths = [(key, *path) for key, part in parts.items() if (path := path_to_mask(part))]
    return paths[0] if len(paths) == 1 else None


class _ExposesMask(gym.ObservationWrapper[Any, Any, Any]):
    """Offers the part of the observation at `path` as `action_masks()`."""

    def __init__(self, env: gym.Env[Any, Any], path: Keys) -> None:
        super().__init__(env)
        self._path = path

    def observation(self, observation: Any) -> Any:
        self._mask = part_at(observation, self._path)
        return observation

    def action_masks(self) -> Any:
        return self._mask


def with_reachable_mask(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Give the env an `action_masks()` if its observation's mask is nested, or a wrapper flattens or stacks it."""
    layers, size = layers_of(env), choice_count(env.action_space)
    if is_continuous(env.action_space) or mask_method(env):
        return env
    for index, layer in reversed(list(enumerate(layers))):
        if (path := path_to_mask(layer.observation_space)) and layer.action_space == env.action_space:
            part = part_at(layer.observation_space, path)
            if isinstance(part, spaces.Box | spaces.MultiBinary) and math.prod(part.shape) != size and index:
                continue
            if index == len(layers) - 1 and path == (MASK_KEY,):
                return env
            return restacked([*layers[: index + 1], _ExposesMask(layer, path), *layers[index + 1 :]])
    return env
