"""Tiny games are learned, and their controls are not."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.policy import trained_policy
from a3c.tracking.run_folder import RunFolder
from a3c.vector.spaces import CRITIC_KEY, sample_observations
from tests.agents import games


def nim_mistakes(policy):
    return sum(policy(games.nim_observation(n)) != n % 3 - 1 for n in (1, 2, 4, 5, 7, 8, 10))


@pytest.mark.lengthy
def test_self_play_learns_nim_from_both_seats(settings):
    run = a3c.train(settings("Nim", 8192, env__kwargs={"starts": [7, 8, 9, 10]})).run_dir
    assert [nim_mistakes(a3c.load_policy(run, agent=agent)) for agent in ("first", None)] == [0, 0]
    result = a3c.evaluate(run, opponent=games.perfect_nim, overrides={"env.kwargs.starts": [9]})
    assert [(seat["wins"], seat["losses"]) for seat in result["by_seat"].values()] == [(0, 20), (20, 0)]
    assert (result["wins"], result["draws"], result["losses"]) == (20, 0, 20)

    untrained = a3c.train(settings("Nim", 256, optim__lr=0)).run_dir
    assert nim_mistakes(a3c.load_policy(untrained, agent="first"))
    assert a3c.evaluate(run, opponent=untrained, episodes=50)["mean_reward"] > 0.3
    assert a3c.evaluate(untrained, opponent=a3c.load_policy(run), episodes=50)["mean_reward"] < -0.3


def test_a_shared_policy_knows_who_it_is(settings, caplog):
    run = a3c.train(settings("Split", 3072)).run_dir
    assert [a3c.load_policy(run, agent=agent)(np.zeros(1)) for agent in "ab"] == [0, 1]
    assert a3c.evaluate(run)["mean_reward"] == 1
    assert "plays better when told" not in caplog.text
    a3c.load_policy(run)  # it takes the same action for both, and so earns nothing
    assert "plays better when told its agent" in caplog.text


@pytest.mark.lengthy
@pytest.mark.parametrize(("is_mute", "low", "high"), [(False, -0.2, 0), (True, -1, -0.5)])
def test_agents_with_different_spaces_learn_to_signal(settings, is_mute, low, high):
    result = a3c.train(settings("Signal", 10_240, env__kwargs={"is_mute": is_mute}))
    assert result.summary["compiled"]["learning"]
    assert low <= a3c.evaluate(result.run_dir, episodes=100)["mean_reward"] <= high


def test_a_dict_action_is_learned_within_its_mask(settings):
    run = a3c.train(settings("Mixed", 5120)).run_dir
    assert a3c.evaluate(run)["mean_reward"] > 0.8
    assert a3c.load_policy(run)(games.Mixed().reset()[0]["a"])["gear"] == 1


@pytest.mark.parametrize("critic_state", ["auto", False])
def test_a_teams_critic_sees_the_state_and_its_policy_does_not(settings, critic_state):
    result = a3c.train(settings("Hidden", 4096, agents__critic_state=critic_state))
    explained = RunFolder(result.run_dir).read_history()[-1]["train/explained_variance"]
    assert explained > 0.9 if critic_state else explained < 0.1
    # A policy that saw the state would bet on the secret 2, which does not pay on average.
    shown = {"observation": np.zeros((3, 1)), "agent": np.zeros(3, int), CRITIC_KEY: np.eye(3)}
    assert trained_policy(result.run_dir).act(shown)[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize(("recurrent", "low", "high"), [("gru", 1.9, 2), (None, 0.6, 1.4)])
def test_each_seat_has_a_memory_of_its_own(settings, recurrent, low, high):
    run = a3c.train(settings("Recall", 5120, model__recurrent=recurrent, model__recurrent_size=16)).run_dir
    assert low <= a3c.evaluate(run, episodes=100)["mean_reward"] <= high


@pytest.mark.parametrize(
    ("algo", "workers"),
    [
        ("a3c", 0),
        ("dqn", 0),
        ("hogwild", 0),
        *(pytest.param(algo, 2, marks=pytest.mark.lengthy) for algo in ("a3c", "hogwild", "ppo")),
    ],
)
@pytest.mark.parametrize("policies", ["auto", "separate"])
def test_every_kind_of_algorithm_learns_as_it_is(settings, algo, workers, policies):
    own = {"dqn.random_steps": 256, "optim.lr": 2e-3} if algo == "dqn" else {"rollout.steps": 4}
    run = a3c.train(settings("Split", 2048, algo=algo, workers__count=workers, agents__policies=policies, **own))
    assert a3c.evaluate(run.run_dir)["mean_reward"] == 1


@pytest.mark.parametrize("model", [{}, {"model.grid_filters": 4}, {"model.recurrent": "lstm"}, {"model.shared": True}])
def test_the_kernels_keep_the_critics_part_from_the_policy_as_the_reference_does(model):
    parts = [
        ("board", spaces.Box(0, 1, (5, 5, 2))),
        ("agent", spaces.Discrete(3)),
        (CRITIC_KEY, spaces.Box(-9, 9, (4,))),
    ]
    space, rng, weights = spaces.Dict(parts), np.random.default_rng(0), []
    for compiled in (True, False):
        config = a3c.load_config(None, {"compiled": compiled, "model.normalize_observations": True, **model})
        torch.manual_seed(0)
        network = a3c.ActorCritic(space, spaces.Discrete(3), config.model)
        if compiled:
            rollout = a3c.Worker(network, "CartPole-v1", envs=8, steps=4).empty_rollout()
            for key, values in sample_observations(space, 40, rng).items():
                rollout.observations[key][:] = values.reshape(5, 8, *values.shape[1:])
            rollout.rewards[:], rollout.actions[:], rollout.log_probs[:] = (
                rng.random((4, 8)),
                rng.integers(3, size=(4, 8)),
                -1.1,
            )
        algorithm = a3c.PPO(network, a3c.SharedAdam(network.parameters(), lr=1e-3), config)
        for _ in range(2):
            algorithm.update(rollout)
        algorithm.close()
        weights.append(dict(network.named_parameters()))
    for name, tensor in weights[0].items():
        torch.testing.assert_close(tensor, weights[1][name], atol=2e-4, rtol=0)
