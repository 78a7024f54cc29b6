import math
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

import a3c
from a3c.config.sections import EnvConfig
from a3c.errors import InputError
from a3c.models.distributions import distribution_for
from a3c.training.diagnosis.random_policy import RandomPolicy
from a3c.vector import Spaces, env_source
from a3c.vector.actions import unstack_actions
from a3c.vector.masks import mask_check
from tests.structured.envs import NESTED, Grip, Match

QUICK = {"defaults": "adapted", "algo": "ppo", "env.id": None, "eval.time_share": 0}


def test_log_probabilities_and_entropies_equal_a_hand_calculation():
    distribution, log = distribution_for(NESTED), math.log
    # The job has odds 1:2:5, the switches 1:1 and 3:1, and the last two choices 1:3 and 1:1:2.
    logits = np.log([1, 2, 5, 1, 3, 1, 3, 1, 1, 2])
    outputs = torch.tensor([[*logits, 0.5, -0.5, 0.0, log(2), 0.0, log(0.5)]], dtype=torch.float32)
    action = torch.tensor([[1.5, -0.5, 1, 0, 1, 1.0, 1, 2]])
    masks = torch.tensor([[True, True, False] + [True] * 7])

    def entropy(*shares):
        return -sum(share * log(share) for share in shares)

    # The three Gaussians are 0.5, 0 and 2 deviations from their means, and their deviations multiply to 1.
    log_prob = log(2 / 3 * 1 / 2 * 3 / 4 * 3 / 4 * 1 / 2) - (0.25 + 0 + 4) / 2 - 1.5 * log(2 * math.pi)
    discrete = entropy(1 / 3, 2 / 3) + log(2) + 2 * entropy(1 / 4, 3 / 4) + entropy(1 / 4, 1 / 4, 1 / 2)
    found = distribution.log_prob_and_entropy(outputs, action, masks)
    assert [each.item() for each in found] == pytest.approx([log_prob, discrete + 1.5 * log(2 * math.pi * math.e)])

    greedy = distribution.to_env(distribution.mode(outputs, masks).numpy())
    np.testing.assert_equal(greedy, {"speed": [[17.5, 12.5]], "job": [2], "tools": ([[0, 1]], [4], [[1, 2]])})


def test_samples_follow_the_distribution_and_report_their_own_log_probabilities():
    distribution, count = distribution_for(NESTED), 20_000
    outputs = np.tile(np.float32([*np.log([1, 2, 5, 1, 3, 1, 3, 1, 1, 2]), 0.5, -0.5, 0, 0.7, 0, -0.7]), (count, 1))
    actions, log_probs = distribution.sample(outputs, None, np.random.default_rng(0))
    assert actions.mean(0) == pytest.approx([0.5, -0.5, 1.5, 0.5, 0.75, 0, 0.75, 1.25], abs=0.04)
    assert actions[:, [0, 1, 5]].std(0) == pytest.approx(np.exp([0.7, 0, -0.7]), rel=0.03)
    assert np.abs(np.corrcoef(actions.T) - np.eye(8)).max() < 0.03
    scored, _ = distribution.log_prob_and_entropy(torch.from_numpy(outputs), torch.from_numpy(actions), None)
    assert log_probs == pytest.approx(scored.numpy(), abs=1e-4)


def test_policies_act_in_the_envs_own_form():
    policy = a3c.Policy(a3c.ActorCritic(Box(0, 1, (2,)), NESTED), greedy=False, seed=0)
    batches = policy.act(np.zeros((50, 2)))[0], RandomPolicy(NESTED, 0).draw(50, None)
    for action in (policy([0, 0]), *(one for batch in batches for one in unstack_actions(NESTED, batch))):
        assert (list(action), type(action["job"])) == (["speed", "job", "tools"], int)
        switches, level, choices = action["tools"]
        assert action | {"tools": (switches, np.array(level, np.int32), choices)} in NESTED
    assert policy.probabilities(np.zeros((1, 2))).sum() == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({"job": [0, 1, 1]}, "011 11 11111"),
        ({"tools": ([1, 0], None, ([0, 1], [1, 0, 1])), "speed": None, "job": np.int8([1, 0, 0])}, "100 10 01101"),
        ({"tools": {2: [1, 0, 0, 0, 1]}}, "111 11 10001"),
        ([1, 0, 0, 0, 0, 1, 0, 0, 1, 0], "100 00 10010"),
        ({}, "111 11 11111"),
    ],
)
def test_each_part_has_its_own_mask(masks, expected):
    assert "".join(map(str, mask_check(NESTED)(masks, 1)[0].astype(int))) == expected.replace(" ", "")


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"jobs": [1, 1, 1]}, "has 'jobs', and the action's parts are 'speed', 'job', 'tools'"),
        ({"job": [1, 1]}, r"\['job'\] has 2 entries"),
        ({"job": [0, 0, 0]}, r"\['job'\] is all false"),
        ({"speed": [1, 1]}, "cannot apply to a Box"),
        ({"tools": [1, 0]}, "must hold a mask for each part"),
        ([1, 1, 1], "has 3 entries"),
    ],
)
def test_a_wrong_mask_is_named(masks, message):
    with pytest.raises(InputError, match=message):
        mask_check(NESTED)(masks, 1)


@pytest.mark.parametrize("action", [Dict(), Dict(say=Text(3)), Tuple([Discrete(2), Box(0, 1, (0,))])], ids=str)
def test_an_unsupported_part_is_refused(action):
    with pytest.raises(InputError, match="not supported"):
        Spaces(Discrete(2), action)


def test_the_spaces_are_stored_whole():
    assert repr(Spaces.from_json(Spaces(Discrete(2), NESTED).to_json()).action) == repr(NESTED)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("masks", "keys"),
    [
        ("info", {}),
        ("seen", {"compiled": False, "ppo.epochs": 4}),
        ("method", {"algo": "a3c", "workers.count": 1, "total_steps": 40_000}),
        ("info", {"model.recurrent": "gru"}),
    ],
)
def test_both_parts_are_learned_within_the_mask(configure, masks, keys):
    def score(**changes):
        config = configure(QUICK | {"total_steps": 16_000} | keys | changes)
        a3c.train(config, partial(Match, masks))
        return a3c.evaluate(config.run_dir, env=partial(Match, masks), episodes=64)["mean_reward"]

    assert score() > 0.85
    assert score(**{"optim.lr": 0, "total_steps": 1024}) < 0.6


def test_sac_learns_an_action_of_several_boxes(configure):
    def score(**changes):
        sac = {"algo": "sac", "model.hidden": [32, 32], "sac.random_steps": 256, "total_steps": 3000}
        a3c.train(config := configure({"defaults": "adapted", "env.id": None} | sac | changes), Grip)
        return a3c.evaluate(config.run_dir, env=Grip, episodes=64, greedy=True)["mean_reward"]

    assert score() > -0.5
    assert score(**{"optim.lr": 0, "total_steps": 512}) < -0.8


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_vector_env_gets_batches_of_each_part(mode):
    def make(num_envs):
        return AsyncVectorEnv([Match] * num_envs, autoreset_mode=mode, context="spawn")

    with closing(env_source(EnvConfig(), make).open(2)) as envs:
        (observations, masks), policy = envs.reset(0), RandomPolicy(envs.action_space, 0)
        for _ in range(20):
            actions = policy.draw(2, masks) | {"speed": observations["speed"].astype(np.float32)}
            expected = actions["job"] == observations["job"]
            observations, rewards, *_, masks = envs.step(actions)[:6]
            assert (masks.sum(1).tolist(), rewards.tolist()) == ([2, 2], expected.tolist())


def test_an_env_whose_parts_come_in_another_order_does_not_fit(configure):
    def reordered():
        env = gym.Wrapper(Match())
        env.action_space = Dict(list(Match.action_space.items())[::-1])
        return env

    a3c.train(config := configure(QUICK), Match)
    with pytest.raises(InputError, match="does not fit the env"):
        a3c.evaluate(config.run_dir, env=reordered)
