"""A vector env of one env, seen as an ordinary env.

A vector env with next-step autoreset spends a step on each reset, and all its envs must take that step together. If it
cannot restart just some of them, the only way to leave the step out is to give each env a vector env of its own.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from a3c.errors import InputError
from a3c.vector.actions import stack_actions
from a3c.vector.layers import AnyVectorEnv
from a3c.vector.restarting import reseeded_pool
from a3c.vector.vector_traits import (
    autoreset_mode,
    checked_reset,
    checked_step,
    final_observations_in,
    first_frame,
    is_from,
    method_of,
    vector_mask_method,
)


class SingleEnv(gym.Env[Any, Any]):
    def __init__(self, vector: AnyVectorEnv) -> None:
        self.vector, self._mode = vector, autoreset_mode(vector)
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space
        self._next_start: tuple[Any, dict[str, Any]] | None = None
        """The observations and infos with which the env has already begun its next episode."""
        self._ignored_actions: Any = None
        """The actions for the step that only resets, if that step is due."""
        if masks := vector_mask_method(vector):
            self.action_masks = lambda: _first(masks())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        start, actions, self._next_start, self._ignored_actions = self._next_start, self._ignored_actions, None, None
        if seed is not None and is_from("envpool", self.vector):
            self.vector, seed, actions = reseeded_pool(self.vector, seed), None, None
        if seed is None and actions is not None:
            observations, _, terminated, truncated, infos = checked_step(self.vector.step(actions), 1)
            if terminated[0] or truncated[0]:
                raise InputError(
                    "the vector env declares next-step autoreset, but the step after an episode's end ended one too. "
                    'Declare its true mode in metadata["autoreset_mode"]'
                )
        elif seed is None and start:
            observations, infos = start
        else:
            observations, infos = checked_reset(self.vector.reset(seed=seed))
        return _first(observations), _first_info(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = stack_actions(self.action_space, [action])
        observations, rewards, terminated, truncated, infos = checked_step(self.vector.step(actions), 1)
        if terminated[0] or truncated[0]:
            if (finals := final_observations_in(infos)) is not None:  # it has reset in this step, whatever it declares
                self._next_start = observations, infos
                observations, infos = finals, infos.get("final_info", {})
            elif self._mode is AutoresetMode.NEXT_STEP:
                self._ignored_actions = actions
        return _first(observations), rewards[0], terminated[0], truncated[0], _first_info(infos)

    def get_wrapper_attr(self, name: str) -> Any:
        return method_of(self.vector, name)

    def render(self) -> Any:
        return first_frame(self.vector)

    def close(self) -> None:
        self.vector.close()


def _first(batch: Any) -> Any:
    """Return the first env's part of a batch. A tuple of arrays is a Tuple space's, and one of strings a Text's."""
    if isinstance(batch, Mapping):
        return {key: _first(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(_first, batch))
    if isinstance(batch, list):
        return batch[0]
    return array[0] if (array := np.asarray(batch)).ndim else batch


def _first_info(infos: Any) -> dict[str, Any]:
    if not isinstance(infos, Mapping):
        return dict(infos[0] or {})
    marks = {f"_{key}" for key in infos}
    given = [key for key in infos if key not in marks and np.all(infos.get(f"_{key}", True))]
    return {key: _first(infos[key]) for key in given if not isinstance(infos[key], list) or infos[key]}
