"""Subtract an offset from observations that are large but vary little, such as epoch seconds.

Networks compute in float32, which rounds 1,700,000,010 to 1,700,000,000. So the offset is subtracted in float64, before
anything is stored. The standardisation that follows makes the choice of offset irrelevant to what is learned.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.support.trees import Array, Tree, leaves, map_tree, part_at
from a3c.vector.batch import EnvBatch
from a3c.vector.calls import EnvCall
from a3c.vector.list_spaces import ITEMS, LENGTH, ItemList
from a3c.vector.spaces import Offsets, Spaces, is_image, keyed_parts, observation_spec
from a3c.vector.step_buffer import Step

_LARGEST_RATIO = 1e4
"""A value above this many times its spread gets an offset, since float32 keeps only three digits of the spread."""


def outgrows_float32(space: Space[Any], observations: Sequence[Tree]) -> bool:
    """Return whether float32 may round any part of these observations."""
    return any(map(_may_be_rounded, *_by_part(space, observations)))


def find_offsets(space: Space[Any], observations: Sequence[Tree]) -> Offsets:
    """Return the offsets that suit these observations, each of which is a batch of one."""
    offsets = []
    for part, samples in zip(*_by_part(space, observations), strict=True):
        with np.errstate(invalid="ignore"):
            spread = np.ptp(samples, axis=0)
            is_far = np.abs(samples[0]) > _LARGEST_RATIO * np.where(spread > 0, spread, 1)
        is_far &= np.isfinite(samples).all(0)
        has_offset = _may_be_rounded(part, samples) and is_far.any()
        offsets.append(tuple(np.where(is_far, samples[0], 0).tolist()) if has_offset else ())
    return tuple(offsets) if any(offsets) else ()


def _by_part(space: Space[Any], observations: Sequence[Tree]) -> tuple[list[Space[Any]], list[Array]]:
    """Return the leaves of the space, and each one's samples as rows. Each item of a list is a sample of its own."""
    parts, samples = list[Space[Any]](), list[Array]()
    for keys, part in keyed_parts(space):
        values = [part_at(observation, keys) for observation in observations]
        if isinstance(part, ItemList):
            items = np.concatenate([each[ITEMS][0, : each[LENGTH][0]] for each in values], dtype=np.float64)
            samples += [items if len(items) else np.zeros((1, part.features)), np.zeros((1, 1))]
            parts += part.spaces.values()
        else:
            samples.append(np.array([np.ravel(each) for each in values], np.float64))
            parts.append(part)
    return parts, samples


def _may_be_rounded(part: Space[Any], samples: Array) -> bool:
    """Return whether float32 may round this part. Envs often declare float32 and return float64."""
    if not isinstance(part, spaces.Box) or is_image(part):
        return False
    with np.errstate(over="ignore"):
        return not np.can_cast(part.dtype, np.float32) or bool((samples != samples.astype(np.float32)).any())


def offset_tree(env_spaces: Spaces) -> Tree:
    """Return the offsets as a tree like the observation's. A part that has no offset gets an empty array.

    The items of a list get one row, which they all share.
    """
    specs = observation_spec(env_spaces.observation)
    offsets = iter(env_spaces.offsets or [() for _ in leaves(specs)])
    return map_tree(lambda spec: np.reshape(offset := next(offsets), (-1, *spec.shape[1:]) if offset else 0), specs)


def subtract_offset(offset: Array, values: Any) -> Any:
    return np.subtract(values, offset, dtype=np.float64) if offset.size else values


def as_stored(env_spaces: Spaces, observations: Tree) -> Tree:
    """Return a batch of the env's observations as a rollout holds them: less their offsets, and in its types."""
    return map_tree(
        lambda spec, offset, values: np.ascontiguousarray(subtract_offset(offset, values), spec.dtype),
        observation_spec(env_spaces.observation),
        offset_tree(env_spaces),
        observations,
    )


def with_offsets_subtracted(envs: EnvBatch, env_spaces: Spaces) -> EnvBatch:
    """Wrap `envs` so that any offsets in `env_spaces` are subtracted from their observations."""
    return _OffsetEnvs(envs, env_spaces) if env_spaces.offsets else envs


class _OffsetEnvs(EnvBatch):
    def __init__(self, envs: EnvBatch, env_spaces: Spaces) -> None:
        self._envs, self._offsets = envs, offset_tree(env_spaces)
        self.count, self.observation_space, self.action_space = envs.count, envs.observation_space, envs.action_space

    def _subtracted(self, observations: Tree) -> Tree:
        return None if observations is None else map_tree(subtract_offset, self._offsets, observations)

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        observations, masks = self._envs.reset(seed)
        return self._subtracted(observations), masks

    def step(self, actions: Any) -> Step:
        step = self._envs.step(actions)
        finals = self._subtracted(step.final_observations)
        return step._replace(observations=self._subtracted(step.observations), final_observations=finals)

    def gymnasium_envs(self) -> Sequence[Any]:
        return self._envs.gymnasium_envs()

    def call(self, call: EnvCall) -> None:
        self._envs.call(call)

    def render(self) -> Array:
        return self._envs.render()

    def close(self) -> None:
        self._envs.close()
