import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from a3c.training.diagnosis.random_play import sample_random_play
from a3c.training.diagnosis.random_policy import RandomPolicy
from tests.diagnosis.helpers import sample, source_of
from tests.tiny_envs import Masked, Memory


@pytest.mark.parametrize(
    ("space", "mean"),
    [
        (spaces.Discrete(3, start=5), 6),
        (spaces.MultiDiscrete([[2, 5]], start=[[1, 0]]), [[1.5, 2]]),
        (spaces.MultiBinary([2, 1]), [[0.5], [0.5]]),
        (spaces.Box(np.float32([0, -np.inf, 3]), np.float32([4, np.inf, np.inf])), [2, 0, 3.4]),
        (spaces.Box(-1, 2, (1,), np.int64), [0.5]),
    ],
)
def test_random_actions_fill_their_space_evenly(space, mean):
    actions = RandomPolicy(space, 0).draw(4000, None)
    assert all(map(space.contains, actions[:200]))
    np.testing.assert_allclose(actions.mean(0), mean, atol=0.08)


@pytest.mark.parametrize("action", ["discrete", "multidiscrete", "multibinary"])
def test_random_play_takes_no_masked_action(action):
    play = sample(partial(Masked, action), 300)  # the env raises if it does
    assert play.actions.any(0).all()


def test_a_sample_holds_whole_episodes_in_order():
    play = sample(Memory, 8)
    assert play.ages.tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert play.lengths.tolist() == [3, 3]
    assert play.returns.tolist() == play.rewards[[2, 5]].tolist()
    assert play.observations[:, 1].tolist() == [0, 0, 1] * 3
    assert play.checksums[1] == play.checksums[4] != play.checksums[2]


def test_images_are_kept_only_as_checksums():
    play = sample("ALE/Pong-v5", 30)
    assert play.observations is None
    assert len(set(play.checksums)) > 10


def test_sampling_ends_on_time_and_leaves_the_global_generators_alone():
    def make():
        return gym.wrappers.TransformReward(Memory(), lambda _: np.random.rand() + random.random())

    before = np.random.get_state()[1:3], random.getstate()
    assert sample_random_play(source_of(make), seconds=0).steps == 1
    np.testing.assert_equal((np.random.get_state()[1:3], random.getstate()), before)
