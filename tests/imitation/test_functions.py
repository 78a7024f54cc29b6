"""A user's function as a policy: what it is given, what it may return, and `a3c.evaluate` of it."""

import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.cli import main
from benchmarks.controllers import cart_pole
from examples.job_shop import JobShop, rule
from tests.imitation.envs import Lock, picks
from tests.tiny_envs import Constant, Identity, Masked


class Wordy(Constant):
    observation_space = spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Text(5), spaces.Sequence(spaces.Discrete(3))])

    def reset(self, *, seed=None, options=None):
        return (super().reset(seed=seed)[0], "go", (2, 1)), {}

    def step(self, action):
        observation, *rest = super().step(action)
        return (observation, "on", ()), *rest


class Counting:
    """Answers 1 in an episode's first two steps."""

    def reset(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return self.steps <= 2

    def act(self, observation):
        return self(observation)


class PaysTheAction(Constant):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action), *rest


def test_a_function_scores_what_a_loop_by_hand_does():
    env, returns = gym.make("CartPole-v1"), []
    for seed in range(3, 8):
        (observation, _), is_over = env.reset(seed=seed), False
        returns.append(0)
        while not is_over:
            observation, reward, *ends, _ = env.step(cart_pole(observation))
            returns[-1], is_over = returns[-1] + reward, any(ends)
    assert a3c.evaluate(cart_pole, env=partial(gym.make, "CartPole-v1"), episodes=5, seed=3)["rewards"] == returns


def test_a_function_gets_the_observation_as_the_env_gave_it():
    seen = []
    a3c.evaluate(lambda observation: seen.append(observation[1:]) or 0, env=Wordy, episodes=2)
    assert seen == [("go", (2, 1)), *[("on", ())] * 4] * 2


def test_a_function_reads_a_list_as_it_is_and_needs_no_settings_of_the_model():
    env, total = JobShop(), 0
    observation, _ = env.reset(seed=0)
    for _ in range(10):
        observation, reward, *_ = env.step(rule(observation))
        total += reward
    assert a3c.evaluate(rule, env=JobShop, episodes=1)["rewards"] == pytest.approx([total])
    long = a3c.evaluate(rule, env=partial(JobShop, 70), episodes=1, overrides={"model.max_items": 70})
    assert long["mean_length"] == 70


def test_a_vector_env_gives_single_observations_of_its_own_type():
    seen = []
    a3c.evaluate(lambda observation: seen.append(observation) or 0, env="CartPole-v1", episodes=1)
    assert all(map(gym.make("CartPole-v1").observation_space.contains, seen))
    assert len({observation.tobytes() for observation in seen}) == len(seen) > 5


@pytest.mark.parametrize("controller", [Counting, Counting(), Counting().act])
def test_a_controller_with_a_state_is_reset_before_each_episode(controller):
    assert a3c.evaluate(controller, env=PaysTheAction, episodes=3)["rewards"] == [2, 2, 2]


def test_a_function_that_asks_for_the_mask_gets_the_envs_own():
    def last_allowed(observation, action_mask):
        return [np.flatnonzero(part)[-1] for part in action_mask]

    assert a3c.evaluate(last_allowed, env=partial(Masked, "multidiscrete"))["mean_reward"] > 0


def test_a_box_action_is_clipped_and_may_be_a_bare_number():
    assert a3c.evaluate(lambda seen: 11 if seen[0] < 0 else 99, env=partial(Identity, action="box"))["mean_reward"] < 1
    assert a3c.evaluate(lambda seen: 12 + seen[0], env=partial(Identity, action="box"))["mean_reward"] == 1


@pytest.mark.parametrize(
    ("function", "env", "complaint"),
    [
        (lambda seen: 4, Lock, r"action is 4, which is not in Discrete\(4\)"),
        (lambda seen: 0.5, Lock, "action is 0.5, which is not in"),
        (lambda seen: None, Lock, "action is None, which is not in"),
        (lambda seen: (1, None), Lock, r"action is \(1, None\), which is not in"),
        (lambda seen: [0, 1], Lock, r"has the shape \(2,\)"),
        (lambda seen: np.nan, partial(Identity, action="box"), "is not finite"),
        (lambda seen: 0, Masked, "the action mask forbids. To see the mask, give the function a parameter"),
        (lambda seen: [1, 1, 1, 1], partial(Masked, "multibinary"), "the action mask forbids"),
        (lambda seen: seen[7], Lock, r"(?s)raised IndexError.*test_functions.py.*The observation was array"),
        (lambda seen, info: 0, Lock, "must take an observation, and may take action_mask too"),
        (picks, None, "env.id is not set"),
        (picks, lambda size: Lock(), "cannot make the env"),
        (picks, "a3c_envs:Trading-v0", "judged in its own way"),
    ],
)
def test_a_faulty_function_is_named_with_its_fault(function, env, complaint):
    with pytest.raises(a3c.InputError, match=complaint):
        a3c.evaluate(function, env=env)


def test_the_command_evaluates_a_function(capsys):
    words = ["evaluate", "tests.imitation.envs:picks", "env.id=tests.imitation.envs:Lock"]
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_reward"] == 1
    assert main(words) == 0
    assert capsys.readouterr().out.startswith("Mean reward 1 ")
    assert main([*words, "--greedy"]) == main([*words, "optim.lr=1"]) == 2
