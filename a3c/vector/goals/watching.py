"""See each step's goals and info beneath an env's wrappers, where `compute_reward` is defined."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from a3c.support.trees import Array
from a3c.vector.goals.functions import GoalFunction
from a3c.vector.layers import layers_of, vector_layers_of
from a3c.vector.single import SingleEnv
from a3c.vector.vector_traits import final_observations_in

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class GoalStep(NamedTuple):
    """One step of one env, in the units that `compute_reward` reads."""

    achieved: Array
    desired: Array
    desired_before: Array
    """The goal before the step. It differs from `desired` in an env that changes its goal within an episode."""
    info: dict[str, Any]


def all_layers_of(env: Any) -> list[Any]:
    """Return the bare env and then its wrappers, whether they are ordinary or vector envs."""
    layers: list[Any] = vector_layers_of(env) if isinstance(env, VectorEnv) else layers_of(env)
    return [*vector_layers_of(layers[0].vector), *layers] if isinstance(layers[0], SingleEnv) else layers


def goal_space_of(layer: Any) -> gym.spaces.Dict | None:
    """Return the space of one env's observations at this layer, if they have both goals."""
    space = getattr(layer, "single_observation_space" if isinstance(layer, VectorEnv) else "observation_space", None)
    return space if isinstance(space, gym.spaces.Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys() else None


def owner_of(name: str, layers: Sequence[Any]) -> int | None:
    """Return the index of the outermost layer that defines this method. Passing lookups on does not define it."""
    for index in reversed(range(len(layers))):
        if (not index or name in dir(layers[index])) and callable(getattr(layers[index], name, None)):
            return index
    return None


class GoalWatcher:
    """Keeps the latest step of a goal env, or of each env in a vector env, and works out rewards for other goals.

    It replaces `step` and `reset` on the env object itself. A wrapper of ours within the user's stack would hide the
    env's attributes from the wrapper above it.
    """

    steps: list[GoalStep]
    """The latest step of each env."""

    def __init__(self, env: Any) -> None:
        layers = all_layers_of(env)
        owner, ender = owner_of("compute_reward", layers), owner_of("compute_terminated", layers)
        assert owner is not None
        self.layer = next(layer for layer in layers[owner:] if goal_space_of(layer))
        """The layer whose observations hold the goals that `compute_reward` reads."""
        self.compute_reward = GoalFunction(layers[owner].compute_reward)
        self.compute_terminated = None if ender is None else GoalFunction(layers[ender].compute_terminated)
        self._reward_wrappers = [each for each in layers[owner + 1 :] if type(each).step is gym.RewardWrapper.step]
        self.is_of_vector_env = isinstance(self.layer, VectorEnv)
        self._outermost = env

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep `steps` up to date within this context, which must begin before a reset."""
        with (
            calling_after(self.layer, "reset", self._on_reset),
            calling_after(self.layer, "step", self._on_step),
            calling_after(self._outermost, "step", self._on_outermost_step),
        ):
            yield

    def rewards(self, achieved: Array, desired: Array, infos: Array) -> Array:
        """Return the rewards of `compute_reward`, as any `RewardWrapper` around it changes them."""
        rewards = self.compute_reward(achieved, desired, infos)
        for wrapper in map(copy.copy, self._reward_wrappers):  # a copy keeps any count of its own from moving
            distinct, places = np.unique(rewards, return_inverse=True)
            rewards = np.array([float(wrapper.reward(reward)) for reward in distinct])[places]
        return rewards

    def _on_reset(self, result: Any) -> None:
        self._desired = np.array(result[0][DESIRED])

    def _on_step(self, result: Any) -> None:
        observation, _, terminated, truncated, info = result
        achieved, desired, before = np.array(observation[ACHIEVED]), np.array(observation[DESIRED]), self._desired
        self._desired = desired
        if not self.is_of_vector_env:
            self._latest = [GoalStep(achieved, desired, before, _snapshot(info or {}))]
            return
        self._latest, finals = [], final_observations_in(info or {})
        for index, has_ended in enumerate(np.logical_or(terminated, truncated)):
            goals, infos = (achieved[index], desired[index]), info or {}
            if has_ended and finals is not None:  # the env has already begun its next episode
                final = _row(finals, index) if isinstance(finals, Mapping) else finals[index]
                goals, infos = (np.array(final[ACHIEVED]), np.array(final[DESIRED])), info.get("final_info", info)
            own = _row(infos, index) if isinstance(infos, Mapping) else infos[index]
            self._latest.append(GoalStep(*goals, before[index], _snapshot(own or {})))

    def _on_outermost_step(self, _: Any) -> None:
        """Keep this step, since a wrapper may take others within the reset that follows it."""
        self.steps = self._latest


@contextmanager
def calling_after(env: Any, name: str, listener: Callable[[Any], None]) -> Iterator[None]:
    """Have this one object's method pass each of its results to `listener`, before it returns."""
    own = vars(env).get(name)
    # Unlike a closure, a partial follows an env that makes a deep copy of itself to look ahead.
    setattr(env, name, partial(_call_and_tell, getattr(env, name), listener))
    try:
        yield
    finally:
        if own is None:
            delattr(env, name)
        else:
            setattr(env, name, own)


def _call_and_tell(method: Any, listener: Callable[[Any], None], /, *arguments: Any, **keywords: Any) -> Any:
    listener(result := method(*arguments, **keywords))
    return result


def _row(batch: Any, index: int) -> Any:
    """Return one env's part of a vector env's observations or infos."""
    if isinstance(batch, Mapping):
        return {key: _row(part, index) for key, part in batch.items()}
    return batch[index] if isinstance(batch, np.ndarray) and batch.ndim else batch


def _snapshot(info: Mapping[str, Any]) -> dict[str, Any]:
    """Copy an info, whose dict and arrays the env may reuse."""
    return {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in info.items()}
