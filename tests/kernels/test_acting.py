"""From the same seed, a compiled worker plays the same rollouts as the reference, in compiled envs too."""

import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import a3c
from a3c.bindings.acting import CompiledActor
from a3c.config.sections import EnvConfig, ModelConfig
from a3c.experience import Timing
from a3c.kernels.loading import load_kernels
from a3c.models.off_policy import QNetwork
from a3c.models.squashed import SquashedActor
from a3c.support.trees import take
from a3c.trading.simulation.worker_envs import TradingEnvs
from a3c.vector import EnvSource, Spaces, env_source
from a3c.vector.step_buffer import StepBuffer
from a3c_envs.trading.rules import Rules
from tests.kernels.helpers import ACTIONS, OBSERVATIONS, Random, examples, models, shake


def assert_same_play(policy, env, envs, steps, count=2, tolerance=1e-4):
    """Returns the episodes' entries."""
    played = []
    for compiled in (True, False):
        worker = a3c.Worker(policy, env, envs=envs, steps=steps, compiled=compiled)
        worker.open(3)
        assert isinstance(worker._actor, CompiledActor) == compiled
        entries = [entry for _ in range(count) for entry in worker.produce(worker.empty_rollout())]
        played.append(
            [vars(each) if isinstance(each, a3c.Rollout) else each for each in entries if type(each) is not Timing]
        )
    torch.testing.assert_close(*played, rtol=tolerance, atol=tolerance)
    return [entry for entry in played[0] if not isinstance(entry, dict)]


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("recurrent", [None, "lstm", "gru"])
@examples(7)
@given(
    st.sampled_from(list(OBSERVATIONS)),
    st.booleans(),
    models,
    st.booleans(),
    st.sampled_from([1, 2, 5, 17, 131]),
    st.sampled_from([7, 32, 45]),
)
def test_an_actor_critic(recurrent, action, observation, masked, model, shared, envs, size):
    torch.manual_seed(0)
    env = Random(observation, action, masked and "box" not in action)
    config = ModelConfig(**model, shared=shared, recurrent=recurrent, recurrent_size=size)
    policy = shake(a3c.ActorCritic(env.observation_space, env.action_space, config, masked=env.masked))
    assert_same_play(policy, partial(Random, observation, action, env.masked), envs, 4)


@pytest.mark.parametrize("observation", OBSERVATIONS)
@examples(4)
@given(models, st.booleans(), st.sampled_from([1, 19]))
def test_sacs_actor(observation, model, is_warming_up, envs):
    torch.manual_seed(0)
    make = partial(Random, observation, "box")
    policy = shake(SquashedActor(make().spaces, ModelConfig(**model)))
    policy.acts_randomly.fill_(is_warming_up)
    assert_same_play(policy, make, envs, 4)


@pytest.mark.parametrize("action", ["discrete", "many"])
@examples(12)
@given(st.sampled_from(list(OBSERVATIONS)), st.booleans(), models, st.sampled_from([0, 0.4, 1]), st.booleans())
def test_a_q_network(action, observation, masked, model, epsilon, is_warming_up):
    torch.manual_seed(0)
    make = partial(Random, observation, action, masked)
    policy = shake(QNetwork(make().spaces, ModelConfig(**model)))
    policy.exploration.fill_(epsilon)
    policy.acts_randomly.fill_(is_warming_up)
    assert_same_play(policy, make, 19, 4)


@pytest.mark.parametrize("recurrent", [None, "lstm", "gru"])
@pytest.mark.parametrize("observation", ["vector", "dict"])
def test_a_policy(observation, recurrent):
    env = Random(observation, "box")
    network = shake(a3c.ActorCritic(env.observation_space, env.action_space, ModelConfig(recurrent=recurrent)))
    worker = a3c.Worker(network, partial(Random, observation, "box"), envs=300, steps=1)
    worker.open(0)
    seen, state = take(worker.produce(worker.empty_rollout())[0].observations, 0), torch.randn(300, network.state_size)
    kept = state.clone()
    results = [a3c.Policy(network, compiled=compiled).act(seen, state.numpy()) for compiled in (True, False)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
    assert torch.equal(state, kept)
    torch.testing.assert_close(pickle.loads(pickle.dumps(a3c.Policy(network))).act(seen, state.numpy()), results[0])
    with pytest.raises(a3c.InputError, match="300 rows"):
        a3c.Policy(network).act(seen, state.numpy()[:7])


@pytest.mark.parametrize("activation", ["tanh", "elu"])
def test_the_activations_over_their_whole_range(activation):
    line = gym.spaces.Box(-np.inf, np.inf, (1,))
    network = a3c.ActorCritic(line, line, ModelConfig(hidden=[1], activation=activation))
    for layer in (network.policy_trunk.hidden[0], network.policy_head):
        torch.nn.init.ones_(layer.weight)
    inputs = np.float32([*np.linspace(-20, 20, 40_001), -1e30, 1e-20, np.nan])[:, None]
    forwards = [a3c.Policy(network, compiled=compiled)._forward for compiled in (True, False)]  # `act` refuses NaN
    found, expected = (forward(inputs, network.initial_state(len(inputs)))[0] for forward in forwards)
    np.testing.assert_allclose(found, expected, rtol=1.5e-6)


def test_cartpole_equals_gymnasiums_single_env():
    assert load_kernels() is None
    batch, single = env_source(EnvConfig(id="CartPole-v1", kwargs={"max_episode_steps": 25})).open(3), None
    buffer = StepBuffer(Spaces(batch.observation_space, batch.action_space), 400, 3)
    batch.reset(0)
    batch.env.step = None  # so only a kernel can step it
    step = batch.stepper(buffer, compiled=True)
    for row, buffer.env_actions[:] in enumerate(np.random.default_rng(0).integers(2, size=(400, 3))):
        if single is None:
            (single := gym.make("CartPole-v1", max_episode_steps=25)).reset()
            single.unwrapped.state = batch.env.state[:, 1].copy()
        step(row)
        observation, *results, _ = single.step(buffer.env_actions[1])
        assert [buffer.rewards[row, 1], buffer.terminated[row, 1], buffer.truncated[row, 1]] == results
        single = None if any(results[1:]) else single
        shown = buffer.observations[row + 1, 1] if single else buffer.final_observations[row, 1]
        np.testing.assert_allclose(shown, observation, rtol=1e-6)
    assert buffer.terminated[:, 1].sum() > 5 < buffer.truncated.sum()


@pytest.mark.parametrize("kwargs", [{"max_episode_steps": 12}, {"sutton_barto_reward": True}])
def test_cartpole_beyond_its_first_stock_of_starts(kwargs):
    env = gym.make("CartPole-v1")
    source = env_source(EnvConfig(id="CartPole-v1", kwargs=kwargs))
    assert len(assert_same_play(a3c.ActorCritic(env.observation_space, env.action_space), source, 200, 50, 6)) > 2400


@examples(12)
@given(
    st.sampled_from([(-1, 0, 1), (0, 1), (-3, 0.5, 4)]),
    st.sampled_from([0, 40]),
    st.sampled_from([(1, 1), (3, 2), (4, 4), (10, 3), (33, 2)]),
    st.sampled_from([0.01, 0.3]),
)
def test_trading_equals_the_ledger(positions, cost_bps, window_and_width, volatility):
    torch.manual_seed(0)
    (window, width), rng = window_and_width, np.random.default_rng(0)
    rules = Rules(window=window, positions=positions, cost_bps=cost_bps, borrow_fee=0.3, episode_bars=9)
    bounce_fees = np.resize([0, 0.002, -0.001], 160)
    no_interest_or_impact = np.zeros((160, 2))
    market = {
        "features": rng.normal(size=(160, width)).astype(np.float32),
        "moves": np.column_stack(
            [rng.lognormal(0, volatility, (160, 2)), rng.choice([1, 3], 160) / 365, bounce_fees, no_interest_or_impact]
        ),
        "spans": np.array([[window - 1, window + 3], [2 * window + 3, 159]]),
        "sizes": np.ones(160),
        "costs": rules.costs_of(["A", "B"]),
        "offsets": rng.permutation(window * width) - (window - 1) * width,
        "shown": (rng.random(window * width) < 0.8).astype(np.float32),
    }
    envs = TradingEnvs(1, rules=rules, **market)
    policy = a3c.ActorCritic(envs.observation_space, envs.action_space, ModelConfig(hidden=[]))
    torch.nn.init.zeros_(policy.policy_head.weight)
    entries = assert_same_play(policy, EnvSource(partial(TradingEnvs, rules=rules), market), 90, 40, 3, 2e-7)
    profits = [entry.total_profit for entry in entries if isinstance(entry, a3c.TotalProfit)]
    assert len(profits) > 1100
    assert (min(profits) == -0.99) == (volatility > 0.1 and min(positions) < 0)


def test_a_model_that_does_not_fit_an_env_never_reaches_its_kernel():
    policy = a3c.ActorCritic(gym.spaces.Box(-1, 1, (4,)), gym.spaces.Discrete(3))
    worker = a3c.Worker(policy, "CartPole-v1")
    worker.open(0)
    with pytest.raises(AssertionError, match="invalid"):
        worker.produce(worker.empty_rollout())
