"""What `algo=auto` measures, on envs whose traits are known."""

import time
from functools import partial

import numpy as np
import pytest

from a3c.config import load_config
from a3c.training.auto.study import study_env
from a3c.training.auto.traits import ends_early, is_sparse, pays_at_the_end, takes_rewards_back
from tests.auto.envs import Slider
from tests.diagnosis.helpers import sample, source_of


@pytest.mark.parametrize(
    ("pays", "expected"),
    [
        *((pays, True) for pays in ("finds", "wage", "control", "control and finds")),
        *((pays, False) for pays in ("position", "control and position")),
    ],
)
def test_rewards_are_sparse_if_they_seldom_depend_on_the_state(pays, expected):
    play = sample(partial(Slider, pays), 4000)
    assert is_sparse(play) == expected
    assert "finds" not in pays or play.rewards.max() > 0


def test_a_wage_is_not_sparse_if_failing_ends_it():
    assert not is_sparse(sample("CartPole-v1"))


def test_only_episodes_of_different_lengths_end_early():
    assert ends_early(sample("CartPole-v1", 200))
    assert not ends_early(sample(Slider, 220))


def test_a_large_last_reward_is_noticed():
    assert pays_at_the_end(sample(partial(Slider, "last")))
    assert not pays_at_the_end(sample(Slider))


@pytest.mark.parametrize(("pays", "expected"), [("movement", True), ("position", False), ("control", False)])
def test_rewards_that_are_taken_back_are_noticed(pays, expected):
    play = sample(partial(Slider, pays, 1000), 10_000)
    assert takes_rewards_back(play.rewards, play.ended) == expected


def test_too_few_steps_show_no_rewards_taken_back():
    assert not takes_rewards_back(np.resize([1.0, -1.0, 2.0, -2.0], 1000), np.zeros(1000, bool))


class Sleepy(Slider):
    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


def test_the_study_of_a_slow_env_times_it_and_claims_nothing_of_its_rewards():
    source = source_of(partial(Sleepy, "wage"))
    study = study_env(load_config(None, {"workers.count": 0}), source, source.probe(), 0.2, lambda: True)
    assert study.step_seconds >= 0.01
    assert not study.is_sparse
