"""A batch of envs that resets an ended episode in the same step, so that no fake transition arises."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from a3c.environments.spaces import observation_spec
from a3c.errors import InputError
from a3c.trees import Array, Tree, leaves, map_tree, put

OLD_API = (
    "the env uses the old Gym API: reset(seed=, options=) must return (observation, info), and step() must return "
    "(observation, reward, terminated, truncated, info)"
)


class Step(NamedTuple):
    observations: Tree
    """[B, ...]; where an episode ended, the next one's first. Valid until the next step."""
    rewards: Array
    terminated: Array
    truncated: Array
    final_observations: Tree
    """[B, ...], valid where an episode ended; may be None when none did."""
    action_masks: Array | None = None
    profits: Array | None = None
    """[2, B]: `total_profit` and `curr_profit`, valid where an episode ended."""
    game_over: Array | None = None
    """Where a score is complete, if that is not wherever an episode ended."""


class EnvBatch(ABC):
    count: int
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]

    @abstractmethod
    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        """The first observations and action masks."""

    @abstractmethod
    def step(self, actions: Array) -> Step: ...

    @abstractmethod
    def render(self) -> Array:
        """An RGB frame [H, W, 3] of the first env."""

    @abstractmethod
    def close(self) -> None: ...


class LoopedEnvs(EnvBatch):
    """Ordinary envs, stepped one after another."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        self.envs = envs
        self.count = len(envs)
        self.observation_space = envs[0].observation_space
        self.action_space = envs[0].action_space
        self._masks: Array | None = None

    def reset(self, seed: int) -> tuple[Tree, Array | None]:
        spec = observation_spec(self.observation_space)
        self._observations, self._finals = (
            map_tree(lambda leaf: np.zeros((self.count, *leaf.shape), leaf.dtype), spec) for _ in range(2)
        )
        for index, env in enumerate(self.envs):
            try:
                result = env.reset(seed=seed + index)
            except TypeError as error:
                if "seed" in str(error) or "options" in str(error) or "unpack" in str(error):
                    raise InputError(OLD_API) from error
                raise
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise InputError(OLD_API)
            observation, info = result
            _require_fit(self.observation_space, observation)
            if index == 0 and "action_mask" in info:
                self._masks = np.ones((self.count, _flat_mask(info["action_mask"]).size), np.bool_)
            self._show(index, observation, info)
        return self._observations, self._masks

    def step(self, actions: Array) -> Step:
        rewards = np.empty(self.count)
        terminated, truncated = np.empty((2, self.count), np.bool_)
        profits = None
        # Python ints make most envs faster than NumPy scalars do.
        each_action = actions.tolist() if isinstance(self.action_space, gym.spaces.Discrete) else actions
        for index, (env, action) in enumerate(zip(self.envs, each_action, strict=True)):
            result = env.step(action)
            if len(result) != 5:
                raise InputError(OLD_API)
            observation, rewards[index], terminated[index], truncated[index], info = result
            if result[2] or result[3]:
                put(self._finals, index, observation)
                if "total_profit" in info:
                    profits = np.zeros((2, self.count)) if profits is None else profits
                    profits[:, index] = info["total_profit"], info.get("curr_profit", 0.0)
                observation, info = env.reset()
            self._show(index, observation, info)
        return Step(self._observations, rewards, terminated, truncated, self._finals, self._masks, profits)

    def _show(self, index: int, observation: Any, info: dict[str, Any]) -> None:
        put(self._observations, index, observation)
        if self._masks is not None:
            self._masks[index] = _flat_mask(info["action_mask"]) if "action_mask" in info else True
        elif "action_mask" in info:
            raise InputError('the env gives info["action_mask"] from step() but not from reset(); give it from both')

    def render(self) -> Array:
        frame = self.envs[0].render()
        if not isinstance(frame, np.ndarray):
            raise InputError('the env does not draw frames: it needs to support render_mode="rgb_array"')
        return frame

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _require_fit(space: gym.Space[Any], observation: Any) -> None:
    """Storing an observation of another shape could broadcast it silently."""
    try:
        fits = all(
            leaves(map_tree(lambda spec, value: np.shape(value) == spec.shape, observation_spec(space), observation))
        )
    except (KeyError, IndexError, TypeError):
        fits = False
    if not fits:
        raise InputError(f"the env's observation does not have the shape of its space, {space}: {observation!r:.200}")


def _flat_mask(mask: Any) -> Array:
    """Gymnasium writes a MultiDiscrete mask as a tuple with one array for each part."""
    return np.hstack(mask) if isinstance(mask, tuple) else np.ravel(mask)
