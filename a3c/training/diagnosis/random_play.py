"""Collect a bounded sample of random play from one env."""

import math
import time
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.runtime.local.process import own_random_streams, seed_global_rngs
from a3c.support.trees import Array, Tree, leaves
from a3c.training.diagnosis.random_policy import RandomPolicy
from a3c.training.playing import DIAGNOSIS_SEED, ShouldContinue
from a3c.vector import EnvBatch, EnvSource
from a3c.vector.actions import ActionRows, action_parts, split_action
from a3c.vector.masks import part_sizes
from a3c.vector.spaces import lists_in, named_parts

USUAL_STEPS = 4000
"""The size of sample that the tests of an env were designed for. A smaller one makes them miss more."""
_TELLING_STEPS = 200
_MOST_FEATURES = 640
"""Wider observations and actions, such as images, are too costly to fit models to."""


@dataclass(frozen=True)
class RandomPlay:
    """N consecutive steps of one env under a random policy. An episode that ends is reset in the same step."""

    observations: Array | None
    """[N + 1, features], with categories one-hot. It is None for lists, images and other very wide observations."""
    checksums: Array
    """[N + 1]. They are equal where the observations are."""
    actions: Array | None
    """[N, features], with categories one-hot. It is None for very wide actions."""
    spare_actions: Array | None
    """A second action for each step, drawn like the first but not taken. It is the control in tests of their effect."""
    rewards: Array
    ended: Array
    """[N]. True where an episode was terminated or truncated."""
    returns: Array
    """The return of each whole episode. A game of several Atari lives is one episode here."""
    lengths: Array
    """The length of each whole episode."""
    seconds_per_step: float
    """The wall-clock time of the env's own step, with its resets. A native batch steps many envs in about this time."""

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def is_finite(self) -> bool:
        return all(values is None or np.isfinite(values).all() for values in (self.rewards, self.observations))

    @property
    def is_telling(self) -> bool:
        """Whether it is long enough to say that something never happens. A game's opening may stand still for long."""
        return self.steps >= (_TELLING_STEPS // 10 if len(self.returns) else _TELLING_STEPS)

    @property
    def ages(self) -> Array:
        """[N]. The number of steps that the episode had taken before each step."""
        rows = np.arange(self.steps)
        ages: Array = rows - np.maximum.accumulate(np.where(np.r_[True, self.ended][:-1], rows, 0))
        return ages


class Seeds(NamedTuple):
    env: int = DIAGNOSIS_SEED
    actions: int = DIAGNOSIS_SEED - 1


def sample_random_play(source: EnvSource, seconds: float = 1.0, steps: int = USUAL_STEPS) -> RandomPlay:
    """Open one env in this process, play for that many steps or seconds, whichever ends first, and close it.

    At least one step is taken. The global random generators are left as they were, so a seeded run is not changed.
    """
    with own_random_streams(), closing(InlineEnvsGuard()) as guard, guard.marking(), closing(source.open(1)) as env:
        deadline = time.monotonic() + seconds
        return play_randomly(env, Seeds(), lambda taken, _: taken >= steps, lambda: time.monotonic() < deadline)


def play_randomly(
    env: EnvBatch, seeds: Seeds, is_enough: Callable[[int, int], bool], should_continue: ShouldContinue
) -> RandomPlay:
    """Play a batch of one env, until `is_enough(steps, whole episodes)` or until `should_continue` says no."""
    seed_global_rngs(seeds.env)  # for envs that draw from them
    observation, masks = env.reset(seeds.env)
    policy, seen, taken = RandomPolicy(env.action_space, seeds.actions), _Rows(env.observation_space), []
    rewards, ended, episode_ends, seconds = list[float](), list[bool](), list[int](), 0.0
    rows, parts = ActionRows(env.action_space), action_parts(env.action_space)
    seen.add(observation)
    while not rewards or (not is_enough(len(rewards), len(episode_ends)) and should_continue()):
        taken.append(pair := rows.pack(policy.draw(2, masks)))
        action, began = rows.unpack(pair[:1]), time.perf_counter()
        step = env.step(action)
        seconds += time.perf_counter() - began
        seen.add(step.observations)
        masks = step.action_masks
        rewards.append(float(step.rewards[0]))
        ended.append(bool(step.terminated[0] or step.truncated[0]))
        if ended[-1] and (step.game_over is None or step.game_over[0]):
            episode_ends.append(len(rewards))
    starts = [0, *episode_ends]
    actions, spares = (
        _features(parts, split_action(env.action_space, rows.unpack(each))) for each in np.swapaxes(taken, 0, 1)
    )
    return RandomPlay(
        observations=seen.features(),
        checksums=np.array(seen.checksums),
        actions=actions,
        spare_actions=spares,
        rewards=np.array(rewards),
        ended=np.array(ended),
        returns=np.array([sum(rewards[start:end]) for start, end in zip(starts, episode_ends, strict=False)]),
        lengths=np.diff(starts),
        seconds_per_step=seconds / len(rewards),
    )


def checksum(observation: Tree) -> int:
    total = 0
    for part in leaves(observation):
        # A vector env may give its first observations in another float type than the later ones.
        total = zlib.crc32(np.ascontiguousarray(part, np.float64 if part.dtype.kind == "f" else None).data, total)
    return total


class _Rows:
    """Keeps a checksum of each observation, and a copy too unless they are very wide or hold lists."""

    def __init__(self, space: Space[Any]) -> None:
        self._spaces = [part for _, part in named_parts(space)]
        self._keeps_rows = _fits(self._spaces) and not lists_in(space)  # an item's place in its list means nothing
        self._parts: list[list[Array]] = [[] for _ in self._spaces] if self._keeps_rows else []
        self.checksums: list[int] = []

    def add(self, observation: Tree) -> None:
        self.checksums.append(checksum(observation))
        for rows, part in zip(self._parts, leaves(observation), strict=False):
            rows.append(np.array(part[0]))

    def features(self) -> Array | None:
        return _features(self._spaces, list(map(np.array, self._parts))) if self._keeps_rows else None


def _fits(parts: list[Space[Any]]) -> bool:
    return sum(sum(part_sizes(part)) or math.prod(part.shape or ()) for part in parts) <= _MOST_FEATURES


def _features(parts: list[Space[Any]], values: list[Array]) -> Array | None:
    """Return rows of values of these spaces as one matrix, with categories one-hot, or None if it would be too wide."""
    if not _fits(parts):
        return None
    columns = []
    for space, rows in zip(parts, values, strict=True):
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            indices = (rows - space.start).reshape(len(rows), -1).T
            columns += [each[:, None] == np.arange(size) for each, size in zip(indices, part_sizes(space), strict=True)]
        else:
            columns.append(rows.reshape(len(rows), -1))
    return np.concatenate(columns, 1, dtype=np.float64)
