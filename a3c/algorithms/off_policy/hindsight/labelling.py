"""The workers' part of hindsight: give each step of a finished episode some goals that were achieved later."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from a3c.errors import NonFiniteError
from a3c.experience import Rollout
from a3c.support.trees import Array, ArraySpec, map_tree, take
from a3c.vector import EnvBatch
from a3c.vector.goals.watching import GoalStep, GoalWatcher, calling_after

GOALS_A_STEP = 8
NO_STEP = -1
_LONGEST_EPISODE = 1000
"""A longer episode is labelled in parts, so that one which never ends gets labels too."""
LABEL_FIELDS = {
    "label_steps": ArraySpec((1 + GOALS_A_STEP,), np.int64),
    "label_rewards": ArraySpec((1 + GOALS_A_STEP,), np.float32),
    "label_ends": ArraySpec((1 + GOALS_A_STEP,), np.bool_),
}
"""The label of one step. Entry 0 of each array is for the step's own goal, and the others are for goals in hindsight.

`label_steps` names the step itself, and then the steps that achieved those goals. `label_rewards` and `label_ends` hold
what `compute_reward` and `compute_terminated` give for the step, under each goal.
"""


class _Outcomes(NamedTuple):
    """An episode's `future_steps`, and the `label_rewards` and `label_ends` that go with them."""

    future: Array
    rewards: Array
    ends: Array


def future_steps(length: int, rng: np.random.Generator) -> Array:
    """Draw [length, GOALS_A_STEP] steps of an episode. Those in row t are uniform over t and the steps after it.

    Each column keeps its goal until the step that achieves it, so an n-step return can follow one goal. Seen from the
    episode's end, this is reservoir sampling: step t takes the place of the later goal with probability 1 / (L - t).
    """
    steps = np.arange(length)[:, None]
    is_goal = rng.random((length, GOALS_A_STEP)) * (length - steps) < 1
    return np.minimum.accumulate(np.where(is_goal, steps, length)[::-1])[::-1]


class Labeller:
    """Records an id for each step, and the labels of earlier steps, which refer to those ids.

    A step can be labelled only when its episode is over, and a rollout has room for one label a step. So each env's
    labels wait in a queue, and travel in order with its next rollouts. The ids are unique to this life of this worker,
    so a label finds its step among any workers' rollouts, and a restart loses only the labels that were still queued.
    """

    fields: ClassVar = {"step_ids": ArraySpec((), np.int64), **LABEL_FIELDS}

    def __init__(self, has_terminations: bool) -> None:
        self._has_terminations = has_terminations

    def __reduce__(self) -> tuple[Any, ...]:
        return Labeller, (self._has_terminations,)

    @contextmanager
    def opened(self, envs: EnvBatch, rng: np.random.Generator) -> Iterator[None]:
        self._watchers, self._rng = [GoalWatcher(env) for env in envs.gymnasium_envs()], rng
        self._ids = int(rng.integers(2**62)) + np.arange(envs.count)
        self._episodes: list[list[tuple[GoalStep, float]]] = [[] for _ in range(envs.count)]
        empty = map_tree(lambda spec: np.zeros((0, *spec.shape), spec.dtype), LABEL_FIELDS)
        self._queues: list[dict[str, Array]] = [empty] * envs.count
        self._before_reset: dict[int, _Outcomes] = {}
        with ExitStack() as watching:
            for index, (watcher, env) in enumerate(zip(self._watchers, envs.gymnasium_envs(), strict=True)):
                watching.enter_context(watcher.watching())
                if not watcher.is_of_vector_env:
                    watching.enter_context(calling_after(env, "step", partial(self._on_step, index)))
            yield

    def _on_step(self, index: int, result: Any) -> None:
        """Work out an episode's outcomes before the env resets, since its functions may read what `reset` draws."""
        _, reward, terminated, truncated, _ = result
        if terminated or truncated:
            last = self._watchers[index].steps[0], float(np.ravel(reward)[0])
            self._before_reset[index] = self._outcomes(self._watchers[index], [*self._episodes[index], last])

    def record(self, envs: Any, rollout: Rollout, step: int) -> None:
        rollout.extras["step_ids"][step] = self._ids
        ended, rewards = (rollout.terminated[step] | rollout.truncated[step]).tolist(), rollout.rewards[step].tolist()
        for index, (watcher, seen) in enumerate((each, seen) for each in self._watchers for seen in each.steps):
            (episode := self._episodes[index]).append((seen, rewards[index]))
            if ended[index] or len(episode) == _LONGEST_EPISODE:
                ids = self._ids[index] - len(self._ids) * np.arange(len(episode))[::-1]
                known = self._before_reset.pop(index, None)
                future, *outcomes = known or self._outcomes(watcher, episode)
                labels = dict(zip(LABEL_FIELDS, [np.column_stack([ids, ids[future]]), *outcomes], strict=True))
                self._queues[index] = map_tree(lambda *both: np.concatenate(both), self._queues[index], labels)
                episode.clear()
        self._ids += len(self._ids)
        if step == len(rollout.rewards) - 1:
            self._send(rollout)

    def _send(self, rollout: Rollout) -> None:
        room = len(rollout.rewards)
        rollout.extras["label_steps"][...] = NO_STEP
        for index, queue in enumerate(self._queues):
            for name, values in take(queue, slice(room)).items():
                rollout.extras[name][: len(values), index] = values
            self._queues[index] = take(queue, slice(room, None))

    def _outcomes(self, watcher: GoalWatcher, episode: Sequence[tuple[GoalStep, float]]) -> _Outcomes:
        steps, paid = zip(*episode, strict=True)
        achieved, desired, before, infos = map(np.array, zip(*steps, strict=True))
        if not np.array_equal(desired, before):
            # Where the goal changed, the env may have paid for the old one or for the new one.
            old, new = (np.abs(watcher.rewards(achieved, goals, infos) - paid) for goals in (before, desired))
            desired[old < new] = before[old < new]
        future = future_steps(len(steps), self._rng)
        goals = np.concatenate([desired[:, None], achieved[future]], 1).reshape(-1, *achieved.shape[1:])
        given = achieved.repeat(1 + GOALS_A_STEP, 0), goals, infos.repeat(1 + GOALS_A_STEP)
        rewards = watcher.rewards(*given).reshape(len(steps), -1)
        if not np.isfinite(rewards).all() and np.isfinite(paid).all():  # the worker reports the env's own rewards
            raise NonFiniteError("compute_reward is not finite for a goal that the episode achieved")
        ends = np.zeros(rewards.shape, np.bool_)
        if self._has_terminations and watcher.compute_terminated:
            ends = watcher.compute_terminated(*given).reshape(ends.shape) != 0
        return _Outcomes(future, rewards, ends)
