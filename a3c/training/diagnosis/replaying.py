"""Play a sample's env again with one thing changed, to see what its episodes depend on."""

from collections.abc import Callable

import numpy as np

from a3c.training.diagnosis.random_play import RandomPlay, Seeds, play_randomly
from a3c.training.playing import ShouldContinue
from a3c.vector import EnvBatch

Likeness = Callable[[RandomPlay, RandomPlay], bool]
"""Tests whether a sample begins like a replay, which may be shorter."""
SAME_SEEDS = Seeds()
OTHER_ACTIONS, OTHER_ENV_SEED = Seeds(actions=SAME_SEEDS.actions - 1), Seeds(env=SAME_SEEDS.env + 1)
_FIRST_STEPS, _MOST_STEPS = 16, 2000


def same_outcomes(sample: RandomPlay, replay: RandomPlay) -> bool:
    steps = replay.steps
    return np.array_equal(sample.rewards[:steps], replay.rewards) and np.array_equal(sample.ended[:steps], replay.ended)


def same_states(sample: RandomPlay, replay: RandomPlay) -> bool:
    is_seen_alike = np.array_equal(sample.checksums[: replay.steps + 1], replay.checksums)
    return is_seen_alike and np.array_equal(sample.ended[: replay.steps], replay.ended)


def same_in_all(sample: RandomPlay, replay: RandomPlay) -> bool:
    return same_outcomes(sample, replay) and same_states(sample, replay)


class Replayer:
    """Replays the `sample` that `env` gave with the usual seeds."""

    def __init__(self, env: EnvBatch, sample: RandomPlay, should_continue: ShouldContinue) -> None:
        self.env, self.sample, self.should_continue = env, sample, should_continue

    def repeated(self, seeds: Seeds, is_like: Likeness) -> RandomPlay | None:
        """Return the replay with these seeds if it is like the sample, and long enough for that to mean something."""
        if not is_like(self.sample, self._play(seeds, _FIRST_STEPS)):  # most envs differ at once
            return None
        replay = self._play(seeds, _MOST_STEPS)
        return replay if replay.is_telling and is_like(self.sample, replay) else None

    def _play(self, seeds: Seeds, most_steps: int) -> RandomPlay:
        steps = min(most_steps, self.sample.steps)
        return play_randomly(self.env, seeds, lambda taken, _: taken >= steps, self.should_continue)
