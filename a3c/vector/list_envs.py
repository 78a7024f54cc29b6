"""A batch of envs whose observations hold lists."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from a3c.errors import InputError
from a3c.support.trees import Array, Tree
from a3c.vector.batch import LoopedEnvs
from a3c.vector.lists import ListPadder, ListSettings, unlinked_choices
from a3c.vector.masks import MaskLengthError, within_lists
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

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        observations, masks = super().reset(seed)
        return observations, within_lists(self.action_space, observations, masks)

    def step(self, actions: Any) -> Step:
        step = super().step(actions)
        return step._replace(action_masks=within_lists(self.action_space, step.observations, step.action_masks))

    def as_given(self, observations: Tree, masks: Array | None) -> tuple[Any, Any]:
        return self.envs[0].get_wrapper_attr("unpadded"), super().as_given(observations, masks)[1]

    def _write_observation(self, out: Step, index: int, observation: Any, info: dict[str, Any]) -> None:
        try:
            super()._write_observation(out, index, observation, info)
        except MaskLengthError as error:
            if not (settings := unlinked_choices(self.observation_space, self.action_space)):
                raise
            raise InputError(f"{error}. If it masks the items of a list, set {' or '.join(settings)}") from None
