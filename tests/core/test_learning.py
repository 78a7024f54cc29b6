"""Tiny envs must be learned, and their controls must not."""

import pytest
import torch

import a3c
from tests.tiny_envs import ACTIONS, OBSERVATIONS

ALGORITHMS = ["a3c", "a2c", "hogwild", "ppo"]
QUICK = {"optim.lr": 1e-2, "model.hidden": [16], "workers.envs": 16, "ppo.epochs": 2, "ppo.minibatches": 2}


def greedy_reward(config):
    return a3c.evaluate(a3c.train(config).run_dir / "checkpoints/last.pt", episodes=200)["mean_reward"]


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("terminates", [False, True])
def test_a_time_limit_bootstraps_and_a_termination_does_not(configure, algo, terminates):
    env = {"env.id": "tests.tiny_envs:Constant", "env.kwargs.terminates": terminates, "workers.envs": 2}
    settings = {"algo": algo, "loss.gamma": 0.9, "rollout.steps": 5, "total_steps": 2500, "optim.lr": 0.05}
    run = a3c.train(configure(QUICK | env | settings | {"optim.schedule": "linear", "ppo.minibatches": 1}))
    _, value, _ = a3c.load_policy(run.run_dir / "checkpoints/last.pt").network(torch.ones(1, 1))
    mean_of_five_returns = sum(10 * (1 - 0.9**steps) for steps in range(1, 6)) / 5
    assert value.item() == pytest.approx(mean_of_five_returns if terminates else 10, abs=0.15)


def identity(configure, overrides=(), **kwargs):
    env = {"env.id": "tests.tiny_envs:Identity", "env.kwargs": kwargs, "model.cnn": "small", "rollout.steps": 2}
    return greedy_reward(configure(QUICK | env | {"total_steps": 3200, "optim.schedule": "linear"} | dict(overrides)))


@pytest.mark.parametrize("observation", sorted(set(OBSERVATIONS) - {"offset"}))
def test_every_observation_space_learns(configure, observation):
    assert identity(configure, {"optim.lr": 1e-3} if observation == "image" else {}, observation=observation) == 1


@pytest.mark.lengthy
@pytest.mark.parametrize("action", ACTIONS)
def test_every_action_space_learns_but_not_blind(configure, action):
    assert identity(configure, {"algo": "ppo"}, action=action) > 0.85
    assert identity(configure, {"algo": "ppo", "total_steps": 1600}, action=action, blind=True) < 0.6


@pytest.mark.lengthy
@pytest.mark.parametrize(("algo", "workers"), [("a3c", 2), ("hogwild", 2)])
def test_shared_normalisation_reveals_a_tiny_signal(configure, algo, workers):
    settings = {"algo": algo, "workers.count": workers, "model.normalize_observations": True, "reward.normalize": True}
    assert identity(configure, settings, observation="offset") == 1
    assert identity(configure, {"algo": algo}, observation="offset") < 0.6


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("recurrent", ["lstm", "gru", None])
def test_a_memory_task_needs_the_recurrent_layer(configure, algo, recurrent):
    # Four steps a rollout against three an episode: the cue must also cross rollouts.
    env = {"env.id": "tests.tiny_envs:Memory", "rollout.steps": 4, "total_steps": 8000, "model.shared": True}
    settings = {"algo": algo, "model.recurrent": recurrent, "model.recurrent_size": 16, "compiled": True}
    reward = greedy_reward(configure(QUICK | env | settings))
    assert reward == 1 if recurrent else reward < 0.3


@pytest.mark.parametrize("action", ["discrete", "multidiscrete", "multibinary"])
@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_a_masked_action_is_never_taken(configure, action, algo):
    run = a3c.train(configure(QUICK | {"algo": algo, "env.id": "tests.tiny_envs:Masked", "env.kwargs.action": action}))
    for greedy in (True, False):
        assert a3c.evaluate(run.run_dir, greedy=greedy)["mean_reward"] > 0


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "name", [*(f"{algo}_cartpole" for algo in ALGORITHMS), "ppo_acrobot", "ppo_pendulum", "ppo_lunarlander"]
)
def test_shipped_configs_reach_their_goal(configure, name, seed):
    assert a3c.train(configure({"seed": seed}, base=name)).status == "solved"
