"""A batch of envs whose observations hold lists."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.support.trees import Array, Tree, part_at
from a3c.vector.actions import action_parts
from a3c.vector.batch import LoopedEnvs
from a3c.vector.list_spaces import LENGTH, ItemChoice
from a3c.vector.lists import ListPadder, ListSettings
from a3c.vector.masks import choice_count, mask_columns
from a3c.vector.step_buffer import Step


class PaddedLists(gym.ObservationWrapper[Any, Any, Any]):
    """Pads the lists in an env's observations, and shows the spaces that `ListSettings.apply` gives."""

    def __init__(self, env: gym.Env[Any, Any], settings: ListSettings) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = settings.apply(env.observation_space, env.action_space)
        self._padder = ListPadder(self.observation_space)

    def observation(self, observation: Any) -> Tree:
        self.unpadded = observation
        return self._padder.pad(observation)


class ListEnvs(LoopedEnvs):
    """The masks from `reset` and `step` also forbid picking beyond a list's end, so that random play is legal.

    A network sees to that itself, so a worker's `stepper` records only the env's own masks.
    """

    def __init__(self, envs: Sequence[gym.Env[Any, Any]], settings: ListSettings) -> None:
        super().__init__([PaddedLists(env, settings) for env in envs])
        self.declared_space = envs[0].observation_space
        parts = zip(action_parts(self.action_space), mask_columns(self.action_space), strict=True)
        self._picks = [(part.list_keys, columns) for part, columns in parts if isinstance(part, ItemChoice)]

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        observations, masks = super().reset(seed)
        return observations, self._within_lists(observations, masks)

    def step(self, actions: Any) -> Step:
        step = super().step(actions)
        return step._replace(action_masks=self._within_lists(step.observations, step.action_masks))

    def as_given(self, observations: Tree, masks: Array | None) -> tuple[Any, Any]:
        return self.envs[0].get_wrapper_attr("unpadded"), super().as_given(observations, masks)[1]

    def _within_lists(self, observations: Tree, masks: Array | None) -> Array | None:
        if not self._picks:
            return masks
        masks = np.ones((self.count, choice_count(self.action_space)), np.bool_) if masks is None else masks.copy()
        for keys, columns in self._picks:
            own = masks[:, columns]
            allowed = own & (np.arange(own.shape[1]) < part_at(observations, keys)[LENGTH][:, None])
            np.copyto(own, allowed, where=allowed.any(1, keepdims=True))  # an empty list leaves the choice open
        return masks
