"""The warm-up goes on while there is no reward to learn from."""

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.tracking.checkpoints import copied
from tests.episodic.helpers import build, make_rollout
from tests.offpolicy.helpers import SPACES

SEARCHING = {"algo": "sac", "model.hidden": [8], "sac": {"random_steps": 200, "search_steps": 600, "batch": 4}}
ACTIONS, STATES = np.random.default_rng(0).uniform(-1, 1, (2, 50, 2)).astype(np.float32)
COST = -0.1 * ACTIONS**2
FIVE = [(step, 0) for step in range(5)]


def rollout(rewards, bonuses=(), terminated=()):
    rewards = np.broadcast_to(rewards, ACTIONS.shape).copy()
    for place in bonuses:
        rewards[place] += 0.01
    return make_rollout(rewards, actions=ACTIONS[..., None], terminated=terminated)


@pytest.mark.parametrize(
    ("first", "later", "progress", "random_rollouts"),
    [
        (COST, rollout(COST), 0, 8),
        (COST, rollout(COST, bonuses=FIVE), 0, 3),
        (COST, rollout(COST), 0.3, 2),
        (COST + STATES, rollout(COST + STATES), 0, 2),
        (COST + STATES / 200, rollout(COST + STATES / 200), 0, 2),
        (-1.0, rollout(-1.0, terminated=FIVE), 0, 3),
        (0.0, rollout(0.0, terminated=FIVE), 0, 8),  # an end without a reward teaches nothing
    ],
)
def test_random_steps_go_on_until_ten_finds_or_a_limit(first, later, progress, random_rollouts):
    sac, count = build(SEARCHING | {"sac.updates_per_step": 0.01}, SPACES), 1
    sac.update(rollout(first))
    while sac.policy.acts_randomly:
        assert not sac.gradient_updates
        sac.update(later, progress)
        count += 1
    assert count == random_rollouts


def test_a_resumed_run_goes_on_searching():
    first, second = build(SEARCHING, SPACES), build(SEARCHING, SPACES)
    for _ in range(3):
        first.update(rollout(COST))
    second.load_state_dict(copied(first.state_dict()))
    assert (second.policy.acts_randomly, second.policy.noise_steps, second.warm_up_steps) == (1, 100, 360)


class Corridor(gym.Env):
    """Only the far end pays, after 25 more steps to the right than to the left, within 30 steps."""

    observation_space = gym.spaces.Box(-30, 30, (1,))

    def __init__(self, is_discrete):
        self.action_space = gym.spaces.Discrete(3, start=-1) if is_discrete else gym.spaces.Box(-1, 1, ())

    def reset(self, *, seed=None, options=None):
        self.x, self.steps = 0.0, 0
        return np.float32([0]), {}

    def step(self, action):
        self.x, self.steps = self.x + float(action), self.steps + 1
        return np.float32([self.x]), float(self.x >= 25), self.x >= 25, self.steps == 30, {}


@pytest.mark.parametrize("algo", ["sac", "dqn"])
@pytest.mark.parametrize("holds", [True, False])
def test_the_defaults_learn_to_reach_a_distant_goal_but_not_without_held_noise(tmp_path, monkeypatch, algo, holds):
    if not holds:
        monkeypatch.setattr("a3c.models.held_noise.HeldNoise.apply", lambda *arguments: None)
    config = {"algo": algo, "env.id": f"{__name__}:Corridor", "env.kwargs.is_discrete": algo == "dqn"}
    small = {"model.hidden": [16], "model.value_hidden": None, "workers.count": 0, "log.console": False}
    a3c.train(config | small | {"total_steps": 30_000, "run_dir": tmp_path})
    assert a3c.evaluate(tmp_path / "checkpoints/last.pt", episodes=1, greedy=True)["mean_reward"] == holds
