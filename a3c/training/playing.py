"""Play whole episodes with a fixed policy, and film them."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from a3c.errors import InputError

if TYPE_CHECKING:
    from a3c.policy import Policy
    from a3c.support.trees import Array, Tree
    from a3c.vector import EnvBatch

logger = logging.getLogger("a3c")
_PROGRESS_SECONDS = 5.0
MAX_EPISODE_STEPS = 100_000  # a greedy policy can loop for ever in an env that has no time limit
# These seeds are far from each other and from `evaluate`'s, so no policy is reported on the episodes that chose it.
VALIDATION_SEED, CONCLUSION_SEED, DIAGNOSIS_SEED = 2**30, 2**30 + 2**29, 2**30 + 2**28
IMITATION_SEED = 2**30 + 2**27
ShouldContinue: TypeAlias = Callable[[], bool]
"""A function that is called before each step, and returns False to stop playing."""
FRAMES_PER_SECOND = 30
_SUFFIXES = (".mp4", ".gif")


class Agent(Protocol):
    """Anything that can play episodes, as a `Policy` does."""

    def initial_state(self, count: int, /) -> Array: ...

    def act(self, observations: Tree, state: Array, action_masks: Array | None, /) -> tuple[Any, Array]: ...


class Episode(NamedTuple):
    reward: float
    length: int
    info: dict[str, float]
    """The numbers in the episode's last `info`."""
    is_cut_short: bool


def play(
    policy: Agent, envs: EnvBatch, seed: int, should_continue: ShouldContinue, max_steps: int = MAX_EPISODE_STEPS
) -> list[Episode]:
    """Play one episode in each env. Taking the first episodes to end instead would favour short ones.

    Returns no episodes if `should_continue` stops the playing.
    """
    observations, masks = envs.reset(seed)
    state = policy.initial_state(envs.count)
    rewards, lengths, playing = np.zeros(envs.count), np.zeros(envs.count, np.int64), np.ones(envs.count, np.bool_)
    infos: list[dict[str, float]] = [{} for _ in range(envs.count)]
    for _ in range(max_steps):
        if not should_continue():
            return []
        actions, state = policy.act(observations, state, masks)
        step = envs.step(actions)
        observations, masks = step.observations, step.action_masks
        rewards[playing] += step.rewards[playing]
        lengths += playing
        done = step.terminated | step.truncated
        state[done] = 0
        for index in np.flatnonzero(playing & (done if step.game_over is None else step.game_over)):
            given = (step.infos or {}).items()
            infos[index] = {name: float(values[index]) for name, values in given if not np.isnan(values[index])}
            playing[index] = False
        if not playing.any():
            break
    return list(map(Episode, rewards.tolist(), lengths.tolist(), infos, playing.tolist()))


class PlayProgress:
    """A `ShouldContinue` that never stops the playing, and logs its progress every few seconds."""

    def __init__(self, episodes: int, max_steps: int) -> None:
        self._episodes, self._max_steps = episodes, max_steps
        self._due = time.monotonic() + _PROGRESS_SECONDS
        self.begin(0)

    def begin(self, played: int) -> None:
        self._played, self._steps = played, 0

    def __call__(self) -> bool:
        self._steps += 1
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PROGRESS_SECONDS
            logger.warning(
                f"{self._played} of {self._episodes} episodes played; the next are at step {self._steps:,} "
                f"of at most {self._max_steps:,} (--max-steps)"
            )
        return True


def play_many(policy: Policy, envs: EnvBatch, count: int, seed: int, should_continue: ShouldContinue) -> list[Episode]:
    """Play `count` episodes, or as many whole batches as `should_continue` allows."""
    episodes: list[Episode] = []
    while len(episodes) < count and (batch := play(policy, envs, seed + len(episodes), should_continue)):
        episodes += batch
    return episodes[:count]


def info_values(episodes: Sequence[Episode]) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    for episode in episodes:
        for name, value in episode.info.items():
            values.setdefault(name, []).append(value)
    return values


def info_means(episodes: Sequence[Episode]) -> dict[str, float]:
    """Return the mean of each info key, over the episodes that gave it."""
    return {name: sum(values) / len(values) for name, values in info_values(episodes).items()}


def mean_figures(episodes: Sequence[Episode]) -> dict[str, float]:
    reward, length = np.mean([(episode.reward, episode.length) for episode in episodes], 0).tolist()
    return {"reward": reward, "length": length, **info_means(episodes)}


def open_video(path: Path) -> Any:
    """Return imageio's writer of that file. It takes each frame through `append_data`, and must be closed."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--video: {path} must end in {' or '.join(_SUFFIXES)}")
    try:
        import imageio.v2 as imageio

        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".gif":
            return imageio.get_writer(path, duration=1000 / FRAMES_PER_SECOND, loop=0)
        # The path is absolute, so that ffmpeg cannot take the name for an option or a protocol.
        return imageio.get_writer(path.resolve(), fps=FRAMES_PER_SECOND, macro_block_size=2)
    except ImportError:
        raise InputError('--video needs the video extra: pip install ".[video]"') from None
    except OSError as error:
        raise InputError(f"--video: cannot write {path}: {error}") from None
