"""Natively vectorised envs behind the `EnvBatch` interface."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import SyncVectorEnv

from a3c.errors import InputError
from a3c.support.trees import Array, Tree, map_tree, part_at, put
from a3c.vector.actions import is_continuous
from a3c.vector.batch import LATE_MASK, NO_FRAMES, EnvBatch
from a3c.vector.calls import EnvCall
from a3c.vector.checks import observation_check
from a3c.vector.infos import FinalInfos
from a3c.vector.layers import AnyVectorEnv, vector_layers_of
from a3c.vector.mask_lookup import find_mask_source, path_to_mask
from a3c.vector.masks import MASK_KEY, mask_check
from a3c.vector.spaces import observation_spec, supported_space
from a3c.vector.step_buffer import Step, StepBuffer
from a3c.vector.vector_traits import (
    checked_reset,
    checked_step,
    final_observations_in,
    first_frame,
    method_of,
    vector_mask_method,
)


class NativeEnvs(EnvBatch):
    """A Gymnasium vector env with same-step autoreset."""

    def __init__(self, env: AnyVectorEnv) -> None:
        self.env = env
        self.count = env.num_envs
        self.is_native = not isinstance(vector_layers_of(env)[0], SyncVectorEnv)  # that is a loop in Python
        self.declared_space = env.single_observation_space
        self.observation_space = supported_space(self.declared_space)
        self._spec = observation_spec(self.observation_space, np.float64)
        self._check = observation_check(self.observation_space, (self.count,))
        self.action_space = env.single_action_space
        self._infos = FinalInfos(self.count)
        self.held = ExitStack()
        """Closes the env. Whoever made the env may add to it."""
        self.held.callback(lambda: self.env.close())

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        observations, info = self._seeded_reset(seed)
        self._check(observations)
        self._mask_method, self._mask_path = vector_mask_method(self.env), path_to_mask(self.observation_space)
        self.mask_source = find_mask_source(self.env, self.observation_space, self.action_space, info)
        if (self._mask_method or self._mask_path) and not is_continuous(self.action_space):
            self.mask_source = self.mask_source or "method"
        self._mask_check = mask_check(self.action_space, self.mask_source)
        return self._as_tree(observations), self._checked(self._masks(observations, info, self.count))

    def _seeded_reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        return checked_reset(self.env.reset(seed=seed))

    def _masks(self, observations: Any, info: dict[str, Any], count: int) -> Array | None:
        if self.mask_source is None:
            if MASK_KEY in info:
                raise InputError(LATE_MASK)
            return None
        masks = observations[MASK_KEY] if self.mask_source == "observation" else info.get(MASK_KEY)
        if masks is None and self._mask_method:
            masks = self._mask_method()
        elif masks is None and self._mask_path:
            masks = part_at(observations, self._mask_path)
        if masks is None:
            return np.ones((count, self._mask_check.size), np.bool_)
        rows = self._mask_check.rows(masks, count)
        if self.mask_source == "info" and (given := info.get(f"_{MASK_KEY}")) is not None:
            rows[~np.asarray(given)] = True  # Gymnasium marks the envs whose info has the key
        return rows

    def _checked(self, masks: Array | None) -> Array | None:
        if masks is not None:
            self._mask_check.require_a_choice(masks)
        return masks

    def step(self, actions: Array) -> Step:
        observations, rewards, terminated, truncated, info = checked_step(self.env.step(actions), self.count)
        self._check(observations)
        observations = self._as_tree(observations)
        if (finals := final_observations_in(info, truncated & ~terminated)) is None:
            finals = observations  # no network sees those of a terminal state
        else:
            is_sparse = isinstance(finals, list) or (isinstance(finals, np.ndarray) and finals.dtype == object)
            finals = self._dense(finals) if is_sparse else self._as_tree(finals)
        self._infos.write_all(info.get("final_info", {}))
        masks = self._checked(self._masks(observations, info, self.count))
        return Step(observations, rewards, terminated, truncated, finals, masks, self._infos)

    def _as_tree(self, observations: Any) -> Tree:
        return map_tree(lambda _, part: np.asarray(part), self._spec, observations)

    def _dense(self, finals: Any) -> Tree:
        """Convert Gymnasium's object array of final observations, which has None for unfinished envs, to a tree."""
        dense = map_tree(lambda leaf: np.zeros((self.count, *leaf.shape), leaf.dtype), self._spec)
        for index, final in enumerate(finals):
            if final is not None:
                put(dense, index, final)
        return dense

    def gymnasium_envs(self) -> Sequence[Any]:
        return [self.env]

    def call(self, call: EnvCall) -> None:
        call.make(partial(method_of, self.env))

    def render(self) -> Array:
        if (frame := first_frame(self.env)) is None:
            raise InputError(NO_FRAMES)
        return frame

    def close(self) -> None:
        self.held.close()


class CartPoleEnvs(NativeEnvs):
    """Gymnasium's vectorised CartPole can only reset on the next step, so ended episodes are restarted here."""

    env: CartPoleVectorEnv

    def step(self, actions: Array) -> Step:
        env = self.env
        observations, rewards, terminated, truncated, _ = env.step(actions)
        ended = env.prev_done.nonzero()[0]
        if not len(ended):
            return Step(observations, rewards, terminated, truncated, None)
        finals = observations.copy()
        starts = self._starts(len(ended))
        assert env.state is not None
        env.state[:, ended] = starts.T
        env.steps[ended] = 0
        env.prev_done[ended] = False
        observations[ended] = starts
        return Step(observations, rewards, terminated, truncated, finals)

    def _starts(self, count: int) -> Array:
        return self.env.np_random.uniform(self.env.low, self.env.high, (count, 4))

    def stepper(self, buffer: StepBuffer, compiled: bool = False) -> Callable[[int], None]:
        env = self.env
        if not compiled or env._sutton_barto_reward or env.kinematics_integrator != "euler":
            return super().stepper(buffer)
        from a3c.kernels import cartpole
        from a3c.kernels.envs import compiled_stepper

        physics = cartpole.Physics(*(float(getattr(env, name)) for name in cartpole.Physics._fields))
        return compiled_stepper(cartpole.step, (physics, env.state, env.steps), buffer, self._starts)
