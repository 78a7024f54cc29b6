from functools import partial

import gymnasium as gym
import pytest
from gymnasium.wrappers import FrameStackObservation

from a3c.training.diagnosis.memory import memory_evidence
from benchmarks.broken_envs import Recall, showing
from tests.diagnosis.helpers import sample

NEEDING_MEMORY = {
    "CartPole without velocities": (partial(showing, "CartPole-v1", [0, 2]), "next change"),
    "Pendulum without its velocity": (partial(showing, "Pendulum-v1", [0, 1]), "next change"),
    "a cue among noise": (partial(Recall, length=12, shown_at=1), "last reward"),
    "a late observation": (lambda: gym.wrappers.DelayObservation(gym.make("CartPole-v1"), 2), "next change"),
}
NEEDING_NONE = {
    "stacked frames": lambda: FrameStackObservation(showing("CartPole-v1", [0, 2]), 2),
    "a cue that is shown when it is asked for": partial(Recall, length=4, shown_at=3),
    **{id: id for id in ("CartPole-v1", "Acrobot-v1", "Reacher-v5", "Walker2d-v5", "Blackjack-v1", "FrozenLake-v1")},
}


@pytest.mark.parametrize("name", NEEDING_MEMORY)
def test_the_past_predicts_what_is_hidden(name):
    env, target = NEEDING_MEMORY[name]
    evidence = memory_evidence(sample(env))
    assert target in evidence.target
    assert evidence.with_past > evidence.by_present + 0.1


@pytest.mark.parametrize("name", NEEDING_NONE)
def test_nonlinear_or_random_dynamics_are_not_taken_for_hidden_state(name):
    assert memory_evidence(sample(NEEDING_NONE[name])) is None


@pytest.mark.parametrize("steps", [1, 2, 50])
def test_a_tiny_sample_shows_nothing(steps):
    assert memory_evidence(sample(NEEDING_MEMORY["CartPole without velocities"][0], steps)) is None
