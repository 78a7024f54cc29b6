"""What workers send to the learner."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from a3c.support.trees import Array, ArraySpec, Tree, map_tree, put, take

BY_ENV = ("initial_state", "episode_starts", "versions")
"""The fields of a `Rollout` that have no time axis."""


class TotalReward(NamedTuple):
    """A finished episode, as a worker reports it.

    Args:
        reward: The episode's return, unscaled and unclipped.
        steps: The episode's length.
    """

    reward: float
    steps: int = 0


class TotalProfit(NamedTuple):
    """The profits that a trading env reported in the last `info` of an episode.

    Args:
        total_profit: The value of `info["total_profit"]`.
        curr_profit: The value of `info["curr_profit"]`, or 0 if the env gave none.
    """

    total_profit: float
    curr_profit: float


class EpisodeInfos(NamedTuple):
    """The other numbers in the last `info` of some finished episodes, by their keys."""

    values: dict[str, list[float]]


class WorkerUpdate(NamedTuple):
    """An update that a worker made itself, on `steps` transitions. `metrics` is empty for most updates."""

    steps: int
    metrics: dict[str, float]


class Timing(NamedTuple):
    """Where a worker's seconds went since its previous rollout."""

    env: float
    acting: float
    waiting: float
    learning: float = 0.0


@dataclass(frozen=True)
class Rollout:
    """T steps of B envs. The arrays are reused for later rollouts, so copy whatever must outlive the update.

    Args:
        observations: [T + 1, B, ...]. Action t was chosen from row t. After an episode ends, the next row is the first
            observation of the next episode.
        final_observations: [T, B, ...]. An episode's last observation, valid only at the step where it ended.
        actions: [T, B, ...], as the policy drew them, before they were scaled to the env's range.
        log_probs: [T, B]. The actions' log-probabilities under the weights that acted.
        rewards: [T, B], as the env gave them.
        terminated: [T, B]. True where the episode reached a terminal state.
        truncated: [T, B]. True where the episode was cut off, as by a time limit.
        action_masks: [T, B, choices], true where an action was allowed. None if the env gives no masks.
        initial_state: [B, S]. The recurrent state before step 0.
        episode_starts: [B]. True where step 0 is the first of an episode.
        versions: [B]. The version of the weights that acted, which is the number of updates before them.
        extras: The [T, B, ...] arrays that recorders filled, by name.
    """

    observations: Tree
    final_observations: Tree
    actions: Array
    log_probs: Array
    rewards: Array
    terminated: Array
    truncated: Array
    action_masks: Array | None
    initial_state: Array
    episode_starts: Array
    versions: Array
    extras: dict[str, Array] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of transitions, T * B."""
        return self.rewards.size

    @property
    def width(self) -> int:
        """The number of envs, B."""
        return int(self.rewards.shape[1])

    @property
    def done(self) -> Array:
        done: Array = self.terminated | self.truncated
        return done

    @property
    def next_observations(self) -> Tree:
        """The observations [T, B, ...] that the steps led to. At an episode's end, that is its last one."""
        following, done = map_tree(lambda seen: seen[1:].copy(), self.observations), self.done
        put(following, done, take(self.final_observations, done))
        return following

    def columns(self, index: slice | Array) -> "Rollout":
        """Return the rollout of the envs that `index` selects."""
        return _combine([self], lambda axis, array: array[:, index] if axis else array[index])

    def copy(self) -> "Rollout":
        return _combine([self], lambda _, array: array.copy())

    @staticmethod
    def concatenate(rollouts: Sequence["Rollout"]) -> "Rollout":
        """Join rollouts of equal length along the env axis."""
        return _combine(rollouts, lambda axis, *arrays: np.concatenate(arrays, axis))


def _combine(rollouts: Sequence[Rollout], function: Callable[..., Array]) -> Rollout:
    """Call `function(env_axis, *arrays)` on each field."""

    def combined(name: str) -> Any:
        axis = 0 if name in BY_ENV else 1
        return map_tree(lambda *arrays: function(axis, *arrays), *(getattr(rollout, name) for rollout in rollouts))

    return Rollout(**{name: combined(name) for name in vars(rollouts[0])})


class Recorder(Protocol):
    """Adds arrays to `Rollout.extras`. An algorithm offers it, and each worker runs its own copy."""

    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        """The shape and type that each array has for one transition, by name."""

    def record(self, envs: Any, rollout: Rollout, step: int) -> None:
        """Fill row `step`, just after the worker's `EnvBatch` has taken that step.

        `rollout` is still being made: only its [T, B, ...] arrays hold anything, and its actions may be floats.
        Its masks have one more row, as its observations do.
        """


@runtime_checkable
class OpenedRecorder(Recorder, Protocol):
    """A recorder that must be prepared for each new batch of envs."""

    def opened(self, envs: Any, rng: np.random.Generator) -> AbstractContextManager[None]:
        """Return the context in which the worker uses its `EnvBatch`. `rng` is seeded for this life of the worker."""


Entry: TypeAlias = Rollout | TotalReward | TotalProfit | EpisodeInfos | WorkerUpdate | Timing
