"""Find out whether an env has goals that can be relabelled, and where its observations show them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from a3c.support.trees import Array, leaves, take
from a3c.vector.batch import EnvBatch
from a3c.vector.goals.functions import GoalFunction
from a3c.vector.goals.watching import (
    ACHIEVED,
    DESIRED,
    GoalStep,
    GoalWatcher,
    all_layers_of,
    calling_after,
    goal_space_of,
    owner_of,
)
from a3c.vector.spaces import Goals, has_image, lists_in, named_parts, supported_space
from a3c.vector.step_buffer import Step

_LATER_STATES = 4
_ARGUMENTS = f"{ACHIEVED}, {DESIRED}, info"
_WRAPPER_ADVICE = "Leave that wrapper out, or give it a compute_reward of its own"


class _UnusableGoalsError(Exception):
    """Its text says why the env's goals cannot be relabelled."""


def find_goals(envs: EnvBatch, some_actions: Callable[[Array | None], Any]) -> Goals | None:
    """Try a batch of one env, and return its goals, or None if it has none. `some_actions` obeys the masks it gets."""
    layers = [layer for env in envs.gymnasium_envs() for layer in all_layers_of(env)]
    if not any(map(goal_space_of, layers)):
        return None
    try:
        _require_goal_interface(layers, envs.observation_space)
        with (watcher := GoalWatcher(layers[-1])).watching():
            # An episode that seems to begin at its goal shows whether the wrappers treat both goals alike.
            with calling_after(watcher.layer, "reset", _move_to_goal):
                observations, masks = envs.reset(0)
            at_goal = _flattened(envs.observation_space, take(observations, 0))
            stepped = envs.step(some_actions(masks))
            _require_pure_rewards(watcher, _going_on(envs, stepped, some_actions, watcher.is_of_vector_env))
            desired, achieved = _columns(layers, watcher.steps[0].achieved.shape, at_goal)
            return Goals(desired, tuple(achieved.tolist()), _has_terminations(watcher))
    except _UnusableGoalsError as error:
        return Goals(obstacle=str(error))


def _move_to_goal(result: Any) -> None:
    result[0][ACHIEVED] = copy.copy(result[0][DESIRED])


def _tried(function: GoalFunction, name: str, step: GoalStep, goal: Array) -> Array:
    try:
        return function(step.achieved[None], goal[None], np.array([step.info], object))
    except Exception as error:
        raise _UnusableGoalsError(f"{name}({_ARGUMENTS}) gave no number: {type(error).__name__}: {error}") from error


def _going_on(
    envs: EnvBatch, step: Step, some_actions: Callable[[Array | None], Any], resets_itself: bool
) -> Iterator[None]:
    """Yield in some of the later states in which the env may be when a step is relabelled."""
    for _ in range(_LATER_STATES):
        if not (step.terminated[0] or step.truncated[0]):
            step = envs.step(some_actions(step.action_masks))
        if not (step.terminated[0] or step.truncated[0]):
            yield
    for seed in range(_LATER_STATES * resets_itself):
        envs.reset(1 + seed)
        yield


def _require_pure_rewards(watcher: GoalWatcher, later_states: Iterator[None]) -> None:
    """Refuse a function that keeps state, or whose reward for a goal depends on what the env does afterwards."""
    (step,) = watcher.steps

    def rewards(*goals: Array) -> Array:
        return np.hstack([_tried(watcher.compute_reward, "compute_reward", step, goal) for goal in goals])

    own, at_goal, again = rewards(step.desired, step.achieved, step.desired)
    if not np.allclose(own, again, equal_nan=True):
        raise _UnusableGoalsError("compute_reward gives different results for the same arguments")
    for _ in later_states:
        # A term that is the same for all goals does no harm, since only the change in reward is used.
        if not np.allclose(np.diff(rewards(step.desired, step.achieved)), at_goal - own, 1e-4, 1e-5, equal_nan=True):
            raise _UnusableGoalsError("compute_reward reads state of the env that changes. Pass that state in info")


def _has_terminations(watcher: GoalWatcher) -> bool:
    if watcher.compute_terminated is None:
        return False
    try:
        _tried(watcher.compute_terminated, "compute_terminated", watcher.steps[0], watcher.steps[0].desired)
    except _UnusableGoalsError as error:
        if isinstance(error.__cause__, NotImplementedError):  # Gymnasium-Robotics' base class leaves it so
            return False
        raise
    return True


def _columns(layers: Sequence[Any], goal_shape: tuple[int, ...], at_goal: Array) -> tuple[range, Array]:
    """Return the columns of the flattened observation that hold the desired goal, and those to fill them from."""
    # `FlattenObservation` keeps the order of the Dict beneath it.
    outer = supported_space(next(filter(None, map(goal_space_of, reversed(layers)))))
    assert isinstance(outer, spaces.Dict)
    if len(at_goal) != spaces.flatdim(outer):
        raise _UnusableGoalsError(f"a wrapper hides {ACHIEVED} or {DESIRED}. {_WRAPPER_ADVICE}")
    desired, achieved = _columns_of(outer, DESIRED), np.array(_columns_of(outer, ACHIEVED))
    if (shape := outer[ACHIEVED].shape) and shape[1:] == goal_shape:
        achieved = np.tile(achieved.reshape(shape[0], -1)[-1], shape[0])  # every frame of a stack shows the one goal
    if len(desired) != len(achieved) or not np.allclose(at_goal[desired], at_goal[achieved]):
        raise _UnusableGoalsError(f"the agent sees {ACHIEVED} and {DESIRED} in different forms. {_WRAPPER_ADVICE}")
    return desired, achieved


def _require_goal_interface(layers: Sequence[Any], outermost: Space[Any]) -> None:
    if (owner := owner_of("compute_reward", layers)) is None:
        if isinstance(layers[0], SyncVectorEnv | AsyncVectorEnv):
            raise _UnusableGoalsError(f"{type(layers[0]).__name__} hides compute_reward. Give a factory of single envs")
        raise _UnusableGoalsError(f"the env has no compute_reward({_ARGUMENTS})")
    if (space := next(filter(None, map(goal_space_of, layers[owner:])), None)) is None:
        raise _UnusableGoalsError(f"{type(layers[owner]).__name__} has compute_reward, but its observations lack goals")
    if space[ACHIEVED].shape is None or space[ACHIEVED].shape != space[DESIRED].shape:
        raise _UnusableGoalsError(f"{ACHIEVED} and {DESIRED} are not arrays of one shape")
    if has_image(outermost) or lists_in(outermost):
        raise _UnusableGoalsError("the observations hold an image or a list")


def _columns_of(space: spaces.Dict, key: str) -> range:
    first = sum(spaces.flatdim(space[earlier]) for earlier in list(space)[: list(space).index(key)])
    return range(first, first + spaces.flatdim(space[key]))


def _flattened(space: Space[Any], observation: Any) -> Array:
    """Flatten as Gymnasium does, but without rounding a Box to the type that it declares."""
    pairs = zip(named_parts(space), leaves(observation), strict=True)
    parts: list[Any] = [own if isinstance(part, spaces.Box) else spaces.flatten(part, own) for (_, part), own in pairs]
    return np.concatenate([np.ravel(part) for part in parts])
