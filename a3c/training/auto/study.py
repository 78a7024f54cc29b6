"""Measure what `algo=auto` chooses by: the costs of the env and of arithmetic, and what random play shows."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.runtime.local.process import own_random_streams
from a3c.support.trees import Array
from a3c.training.diagnosis.memory import memory_evidence
from a3c.training.diagnosis.random_play import RandomPlay, sample_random_play
from a3c.training.diagnosis.random_policy import RandomPolicy
from a3c.training.diagnosis.regression import linear_errors, standardised
from a3c.vector import EnvSource
from a3c.vector.source import ProbeResult

_TIMED_LOOPED_ENVS, _STEPS_A_TIMING = 4, 8
_SECONDS_OF_TIMING, _LONGEST_TIMED_STEP = 0.2, 2e-3
_MATRIX_SIDE = 128
_RARE_SHARE, _UNEXPLAINED_SHARE = 0.02, 0.005
_FEWEST_STEPS_TO_JUDGE = 200
_LAST_REWARD_FACTOR = 10
_SHORT_WINDOW, _LONG_WINDOW, _MOST_VARIANCE_RATIO = 30, 300, 0.5
_STEPS_FOR_WINDOWS, _FEWEST_STEPS_FOR_WINDOWS = 20_000, 8_000


class Study(NamedTuple):
    """What was measured before a run. It holds only plain values, so that the run can store it."""

    step_seconds: float
    """The time of one step of one env, in a batch."""
    flops: float
    """The floating-point operations a second of one core, in a small matrix product."""
    episode_steps: int
    """The length of the longest episode, which may be one that did not end."""
    is_sparse: bool = False
    """Whether random play seldom or never met a reward that depends on the state."""
    pays_at_the_end: bool = False
    """Whether an episode's last reward is far larger than the others."""
    takes_rewards_back: bool = False
    """Whether rewards tend to be cancelled by later ones, hundreds of steps on."""
    memory: str | None = None
    """The evidence that the past predicts what the present does not, or None if there is none."""


def study_env(source: EnvSource, probe: ProbeResult, seconds: float, most_envs: int) -> Study:
    """Study the env by random play, for about `seconds` at most, with no more than `most_envs` open at once."""
    deadline = time.monotonic() + seconds
    play = long_play = sample_random_play(source, seconds)
    has_long_episodes = not len(play.lengths) or np.median(play.lengths) >= 2 * _LONG_WINDOW
    seconds_left = deadline - time.monotonic()
    if has_long_episodes and np.ptp(play.rewards) and seconds_left > _FEWEST_STEPS_FOR_WINDOWS * play.seconds_per_step:
        long_play = sample_random_play(source, seconds_left, _STEPS_FOR_WINDOWS)
    # A batch of one overstates the cost of a quick env. A slow env may also be slow to open, so it is not opened again.
    is_quick = play.seconds_per_step < _LONGEST_TIMED_STEP and not probe.is_io_bound
    timed_envs = most_envs if probe.is_native else min(_TIMED_LOOPED_ENVS, most_envs)
    is_judged = play.is_finite and play.steps >= _FEWEST_STEPS_TO_JUDGE
    evidence = memory_evidence(play)
    return Study(
        step_seconds=_step_seconds(source, timed_envs) if is_quick else play.seconds_per_step,
        flops=_flops(),
        episode_steps=int(max(play.ages.max() + 1, play.lengths.max(initial=0))),
        is_sparse=is_judged and is_sparse(play),
        pays_at_the_end=is_judged and pays_at_the_end(play),
        takes_rewards_back=is_judged and takes_rewards_back(long_play.rewards, long_play.ended),
        memory=str(evidence) if evidence else None,
    )


def is_sparse(play: RandomPlay) -> bool:
    """Return whether the rewards are nearly always zero, or else only a wage or a control cost that nothing ends."""
    if np.count_nonzero(play.rewards) < _RARE_SHARE * play.steps:
        return True
    if len(set(play.lengths.tolist())) > 1:  # then even a constant reward tells good states from bad ones
        return False
    if not np.ptp(play.rewards) or play.actions is None:
        return not np.ptp(play.rewards)
    errors = _errors_of_control_cost(play.actions, play.rewards)
    is_usual = errors <= np.quantile(errors, 1 - _RARE_SHARE)  # a few finds would spoil the fit
    actions, rewards = play.actions[is_usual], play.rewards[is_usual]
    return not np.ptp(rewards) or bool(_errors_of_control_cost(actions, rewards).mean() < _UNEXPLAINED_SHARE)


def _errors_of_control_cost(actions: Array, rewards: Array) -> Array:
    costs = standardised(np.c_[actions, np.abs(actions), np.square(actions)])
    return linear_errors(costs, standardised(rewards[:, None]))[:, 0]


def pays_at_the_end(play: RandomPlay) -> bool:
    last, others = np.abs(play.rewards[play.ended]), np.abs(play.rewards[~play.ended])
    return bool(len(last) and len(others) and last.mean() > _LAST_REWARD_FACTOR * others.mean())


def takes_rewards_back(rewards: Array, ended: Array) -> bool:
    """Test whether sums of rewards over long windows vary less than their parts would if those were independent.

    This is the variance ratio of Lo and MacKinlay (1988). It is low where a reward is a swing that later swings back.
    """
    episodes = np.split(rewards - rewards.mean(), np.flatnonzero(ended) + 1)
    sums = [np.r_[0, np.cumsum(episode)] for episode in episodes if len(episode) >= 2 * _LONG_WINDOW]
    if sum(map(len, sums)) < _FEWEST_STEPS_FOR_WINDOWS:
        return False
    short, long = (
        np.square(np.concatenate([each[window:] - each[:-window] for each in sums])).mean() / window
        for window in (_SHORT_WINDOW, _LONG_WINDOW)
    )
    return bool(long < _MOST_VARIANCE_RATIO * short)


def _step_seconds(source: EnvSource, count: int) -> float:
    with (
        own_random_streams(),
        closing(InlineEnvsGuard()) as guard,
        guard.marking(),
        closing(source.open(count)) as envs,
    ):
        policy, masks = RandomPolicy(envs.action_space, 0), envs.reset(0)[1]

        def time_steps() -> float:
            nonlocal masks
            seconds = 0.0
            for _ in range(_STEPS_A_TIMING):
                actions, began = policy.draw(count, masks), time.perf_counter()
                masks = envs.step(actions).action_masks
                seconds += time.perf_counter() - began
            return seconds

        return _undisturbed(time_steps, _SECONDS_OF_TIMING) / (count * _STEPS_A_TIMING)


def _flops() -> float:
    matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)

    def time_product() -> float:
        began = time.perf_counter()
        np.matmul(matrix, matrix)
        return time.perf_counter() - began

    return 2 * math.pow(_MATRIX_SIDE, 3) / _undisturbed(time_product, _SECONDS_OF_TIMING / 10)


def _undisturbed(timing: Callable[[], float], seconds: float) -> float:
    """Repeat `timing` for that long, and return what it takes when no other program has the core.

    The lower quartile escapes the interruptions of a short timing, and the CPU time those of a long one.
    """
    deadline, began, results = time.monotonic() + seconds, time.process_time(), [timing()]
    while time.monotonic() < deadline:
        results.append(timing())
    cpu_seconds = (time.process_time() - began) / len(results) or math.inf  # the CPU clock may be coarse
    return max(min(float(np.quantile(results, 0.25)), cpu_seconds), 1e-9)
