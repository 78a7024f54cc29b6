"""The interface of a batch of envs, and the batch that loops over ordinary envs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from types import MappingProxyType
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.errors import InputError
from a3c.support.trees import Array, Tree, put, take
from a3c.vector.actions import ActionRows, unstack_actions
from a3c.vector.calls import EnvCall
from a3c.vector.checks import UnknownCategoryError, observation_check, one_number
from a3c.vector.mask_lookup import find_mask_source, mask_method
from a3c.vector.masks import MASK_KEY, MaskSource, mask_check
from a3c.vector.spaces import Spaces, own_form, supported_space
from a3c.vector.step_buffer import Step, StepBuffer

_NUMBERS = "reward", "terminated", "truncated"
OLD_API = (
    "the env uses the old Gym API: reset(seed=, options=) must return (observation, info), and step() must return "
    "(observation, reward, terminated, truncated, info)"
)
LATE_MASK = f'the env gives info["{MASK_KEY}"] from step() but not from reset(); give it from both'
NO_FRAMES = 'the env does not draw frames: it needs to support render_mode="rgb_array"'


class EnvBatch(ABC):
    """A batch of `count` envs. An episode that ends is reset in the same step, so no fake transition arises."""

    count: int
    observation_space: gym.Space[Any]
    """The env's observation space without its unsupported parts: see `supported_space`."""
    declared_space: gym.Space[Any] | None = None
    """The observation space as the env declares it, if that may differ."""
    action_space: gym.Space[Any]
    mask_source: MaskSource | None = None
    """Where the env gives its action masks. It is known after `reset`."""
    replaced_wrappers: Mapping[str, str] = MappingProxyType({})
    """The names of the wrappers that were taken off the env, by the config key that does their work."""
    is_native = False
    """Whether the envs step together in one call, which is far quicker than a loop in Python."""
    group_size = 1
    """A batch wastes no steps if its `count` is a multiple of this, as where several columns are one game's agents."""
    remarks: tuple[str, ...] = ()
    """Warnings about how the envs are run."""

    @abstractmethod
    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        """Start an episode in every env, and return the first observations and action masks."""

    @abstractmethod
    def step(self, actions: Any) -> Step:
        """Step each env. `actions` is an array [count, ...], or for a Dict or Tuple space a dict or tuple of those."""

    def stepper(self, buffer: StepBuffer, compiled: bool = False) -> Callable[[int], None]:
        """Return a function `step(row)` that takes `buffer.env_actions` and writes the results to that row.

        `compiled` says that the kernels have been loaded, and that an env which has one should use it.
        """
        views, env_actions, step_into = buffer.views(), buffer.env_actions, self._step_into
        unpack = ActionRows(buffer.spaces.action).unpack
        return lambda row: step_into(unpack(env_actions), views[row])

    def as_given(self, observations: Tree, masks: Array | None) -> tuple[Any, Any]:
        """Return the latest observation and mask of a batch of one, in the env's own form, for a user's function."""
        observation = own_form(self.declared_space or self.observation_space, take(observations, 0))
        return observation, None if masks is None else masks[0].copy()

    def check(self) -> None:  # noqa: B027
        """Make any checks that this kind of env needs before a run. It is called on a batch of one."""

    def gymnasium_envs(self) -> Sequence[Any]:
        """Return the envs that it steps, or its one vector env, with their wrappers. It is empty if it has neither."""
        return ()

    def _step_into(self, actions: Any, out: Step) -> None:
        step = self.step(actions)
        put(out.observations, ..., step.observations)
        out.rewards[:], out.terminated[:], out.truncated[:] = step.rewards, step.terminated, step.truncated
        if out.action_masks is not None:
            out.action_masks[:] = True if step.action_masks is None else step.action_masks
        if len(ended := (out.terminated | out.truncated).nonzero()[0]):
            put(out.final_observations, ended, take(step.final_observations, ended))
            if out.infos is not None and step.infos is not None:
                out.infos.write_all(step.infos)
            put(out.game_over, ..., True if step.game_over is None else step.game_over)

    @abstractmethod
    def call(self, call: EnvCall) -> None:
        """Call a method on every env."""

    @abstractmethod
    def render(self) -> Array:
        """Return an RGB frame [H, W, 3] of the first env."""

    @abstractmethod
    def close(self) -> None: ...


class LoopedEnvs(EnvBatch):
    """Ordinary envs, stepped one after another."""

    held: ExitStack
    """Closes the envs and frees their `env_index` numbers. Whoever made the envs sets it."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        self.envs = envs
        self.count = len(envs)
        self.declared_space = envs[0].observation_space
        self.observation_space = supported_space(self.declared_space)
        self._check = observation_check(self.observation_space)
        self.action_space = envs[0].action_space
        self._given_observation: Any = None
        self._given_mask: Any = None

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        # The buffer is float64, so that a large offset can still be subtracted without rounding.
        buffer = StepBuffer(Spaces(self.observation_space, self.action_space), 1, self.count, np.float64)
        self._latest = buffer.views()[0]._replace(game_over=None)
        for index, env in enumerate(self.envs):
            try:
                result = env.reset(seed=seed + index)
            except TypeError as error:
                if "seed" in str(error) or "options" in str(error) or "unpack" in str(error):
                    raise InputError(OLD_API) from error
                raise
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict | None)):
                raise InputError(OLD_API)
            observation, info = result[0], result[1] or {}
            self._check(observation)
            if index == 0:
                self._find_masks(info)
            self._write_observation(self._latest, index, observation, info)
        if self._latest.action_masks is not None:
            self._mask_check.require_a_choice(self._latest.action_masks)
        return self._latest.observations, self._latest.action_masks

    def _find_masks(self, info: dict[str, Any]) -> None:
        self.mask_source = find_mask_source(self.envs[0], self.observation_space, self.action_space, info)
        if self.mask_source is not None:
            self._mask_check = mask_check(self.action_space, self.mask_source)
            self._mask_methods = list(map(mask_method, self.envs))
            self._latest = self._latest._replace(action_masks=np.ones((self.count, self._mask_check.size), np.bool_))

    def step(self, actions: Any) -> Step:
        self._step_into(actions, self._latest)
        return self._latest

    def _step_into(self, actions: Any, out: Step) -> None:
        self._step_envs(range(self.count), actions, out)
        if out.action_masks is not None and self.mask_source:
            self._mask_check.require_a_choice(out.action_masks)

    def _step_envs(self, indices: Iterable[int], actions: Any, out: Step) -> None:
        observations, rewards, terminated, truncated, finals, masks, infos, _ = out
        assert infos is not None
        is_plain, check = masks is None and isinstance(observations, np.ndarray), self._check
        each_action = unstack_actions(self.action_space, actions)
        for index in indices:
            result = (env := self.envs[index]).step(each_action[index])
            if len(result) != 5:
                raise InputError(OLD_API)
            try:
                observation, rewards[index], terminated[index], truncated[index], info = result
            except (TypeError, ValueError):
                observation, *numbers, info = result
                rewards[index], terminated[index], truncated[index] = map(one_number, numbers, _NUMBERS)
            if result[2] or result[3]:
                # No network sees a terminal observation, so an unknown category does no harm there.
                with suppress(UnknownCategoryError) if result[2] else nullcontext():
                    check(observation)
                put(finals, index, observation)
                infos.write(index, info or {})
                observation, info = env.reset()
            check(observation)
            if is_plain and not (info and MASK_KEY in info):
                observations[index] = self._given_observation = observation
            else:
                self._write_observation(out, index, observation, info or {})

    def as_given(self, observations: Tree, masks: Array | None) -> tuple[Any, Any]:
        if self.is_native:  # compiled code has written straight to the arrays
            return super().as_given(observations, masks)
        is_unsaid = self._given_mask is None and self.mask_source and masks is not None
        return self._given_observation, take(masks, 0) if is_unsaid else self._given_mask

    def _write_observation(self, out: Step, index: int, observation: Any, info: dict[str, Any]) -> None:
        self._given_observation = observation
        put(out.observations, index, observation)
        if self.mask_source is None:
            if MASK_KEY in info:
                raise InputError(LATE_MASK)
        elif out.action_masks is not None:
            mask = observation[MASK_KEY] if self.mask_source == "observation" else info.get(MASK_KEY)
            if mask is None and (method := self._mask_methods[index]):
                mask = method()
            out.action_masks[index] = True if mask is None else self._mask_check.rows(mask, 1, observation)
            self._given_mask = mask

    def gymnasium_envs(self) -> Sequence[Any]:
        return self.envs

    def call(self, call: EnvCall) -> None:
        for env in self.envs:
            call.make(env.get_wrapper_attr if isinstance(env, gym.Env) else partial(getattr, env))

    def render(self) -> Array:
        frame = self.envs[0].render()
        if not isinstance(frame, np.ndarray):
            raise InputError(NO_FRAMES)
        return frame

    def close(self) -> None:
        self.held.close()
