"""Each fast path equals a plain reference."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

import a3c
from a3c.algorithms.base import RunContext, resolve
from a3c.algorithms.rewards import RunningReturns, learning_rewards
from a3c.config.sections import ModelConfig, RewardConfig
from a3c.environments import Spaces, env_source
from a3c.models.distributions import distribution_for
from a3c.models.layers import Tanh
from a3c.models.network import PolicyNetwork
from a3c.models.normalization import ImageMoments, RunningMoments
from a3c.training.assembly import build_algorithm
from tests.tiny_envs import ACTIONS, OBSERVATIONS, Constant


def reference(kind, outputs):
    if kind == "discrete":
        return [distributions.Categorical(logits=outputs)]
    if kind == "multidiscrete":
        return [distributions.Categorical(logits=part) for part in outputs.split([2, 3], 1)]
    if kind == "multibinary":
        return [distributions.Bernoulli(logits=column) for column in outputs.T]
    return [distributions.Normal(outputs[:, 0], outputs[:, 1].exp())]


@pytest.mark.parametrize("kind", ACTIONS)
def test_distributions_equal_torchs(kind):
    ours = distribution_for(ACTIONS[kind][0])
    outputs = torch.randn(1, ours.head_size * (2 if kind == "box" else 1)).repeat(20_000, 1)
    actions, drawn_log_probs = ours.sample(outputs.numpy(), None, np.random.default_rng(0))
    log_probs, entropy = ours.log_prob_and_entropy(outputs, torch.from_numpy(actions), None)
    parts = list(zip(reference(kind, outputs), torch.from_numpy(actions).reshape(20_000, -1).T, strict=True))
    torch.testing.assert_close(log_probs, sum(part.log_prob(taken) for part, taken in parts))
    torch.testing.assert_close(entropy, sum(part.entropy() for part, _ in parts))
    np.testing.assert_allclose(drawn_log_probs, log_probs, atol=1e-4)
    for part, taken in parts:
        expected = part.sample().numpy()
        assert taken.numpy().mean() == pytest.approx(expected.mean(), abs=0.04 * float(expected.std()))
        assert taken.numpy().std() == pytest.approx(expected.std(), rel=0.05)


def test_numpy_tanh_has_torchs_values_and_gradients():
    inputs = torch.randn(128, 64, requires_grad=True)
    fast, plain = Tanh()(inputs), inputs.tanh()
    assert type(fast.grad_fn) is not type(plain.grad_fn)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(outputs.square().sum(), inputs) for outputs in (fast, plain)))


def shaken_model(env, **settings):
    model = a3c.ActorCritic(env.observation_space, env.action_space, ModelConfig(hidden=[8, 8], **settings))
    for tensor in model.weights():
        tensor.data += 0.3 * torch.rand_like(tensor) - 0.1
    return model


@pytest.mark.parametrize("recurrent", [None, "lstm", "gru"])
@pytest.mark.parametrize(
    ("env_id", "activation", "shared"), [("CartPole-v1", "tanh", False), ("Pendulum-v1", "relu", True)]
)
def test_numpy_acting_equals_torch_and_follows_the_weights(env_id, activation, shared, recurrent):
    env = gym.make(env_id)
    model = shaken_model(env, activation=activation, shared=shared, recurrent=recurrent, normalize_observations=True)
    weights, fast, plain = model.flatten(), model.array_forward(), PolicyNetwork.array_forward(model)
    assert fast.__qualname__ != plain.__qualname__
    weights *= 1.1
    inputs = torch.randn(5, *env.observation_space.shape).numpy() * 6, torch.randn(5, model.state_size).numpy()
    for ours, theirs in zip(fast(*inputs), plain(*inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("recurrent", [None, "lstm", "gru"])
@pytest.mark.parametrize("shared", [False, True])
def test_unrolling_equals_stepping(recurrent, shared):
    model = shaken_model(gym.make("CartPole-v1"), recurrent=recurrent, shared=shared)
    worker = a3c.Worker(model, lambda: gym.make("CartPole-v1", max_episode_steps=14), envs=24, steps=20)
    worker.open(0)
    rollout = worker.empty_rollout()
    worker.produce(rollout)
    worker.produce(rollout)
    assert rollout.terminated.any()
    assert rollout.truncated.any()
    assert rollout.initial_state.any() == bool(recurrent)

    state, values, next_values = torch.from_numpy(rollout.initial_state), [], []
    for step in range(20):
        _, value, state = model(torch.from_numpy(rollout.observations[step]), state)
        done = rollout.done[step, :, None]
        following = np.where(done, rollout.final_observations[step], rollout.observations[step + 1])
        values.append(value)
        next_values.append(model(torch.from_numpy(following), state)[1].detach().numpy())
        state = state * torch.from_numpy(~done)

    unrolled, live = model.unroll(rollout), ~rollout.terminated
    np.testing.assert_allclose(unrolled.log_probs.detach(), rollout.log_probs.ravel(), atol=1e-5)
    np.testing.assert_allclose(unrolled.next_values[live], np.stack(next_values)[live], atol=1e-5)
    torch.testing.assert_close(unrolled.values, torch.cat(values))
    trunk = list(model.trunks[-1].parameters())
    gradients = (torch.autograd.grad(both.mean(), trunk) for both in (unrolled.values, torch.cat(values)))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algo": "a2c", "model.shared": True, "model.activation": "relu", "optim.name": "rmsprop"},
        {"model.normalize_observations": True, "loss.normalize_advantage": True, "optim.max_grad_norm": None},
        {"model.hidden": [], "model.shared": True, "optim.weight_decay": 0.1},
        {"env.id": "tests.tiny_envs:Masked", "env.kwargs": {}, "model.hidden": [1, 5]},
    ],
)
def test_the_update_without_autograd_equals_the_one_with_it(configure, settings):
    config = configure({"env.kwargs": {"max_episode_steps": 14}, "optim.lr": 0.01, "optim.eps": 1e-3} | settings)
    source = env_source(config.env)
    fast, plain = (build_algorithm(config, source.probe()[0], RunContext()) for _ in range(2))
    plain.manual = None
    worker = a3c.Worker(fast.policy, source, envs=8, steps=16)
    worker.open(0)
    for _ in range(4):  # the worker keeps its first weights, so V-trace has work to do
        rollout = worker.produce(worker.empty_rollout())[0]
        assert resolve(fast.update(rollout)) == pytest.approx(resolve(plain.update(rollout)), rel=1e-3, abs=1e-4)
    assert fast.manual is not None
    assert fast.descent.optimizer.is_flat()
    torch.testing.assert_close(fast.policy.state_dict(), plain.policy.state_dict(), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(
        *(side.state_dict()["optimizer"]["state"] for side in (fast, plain)), rtol=1e-3, atol=1e-4
    )


def test_running_moments_equal_those_of_all_the_data():
    data, moments = torch.randn(100, 3) * 5 + 20, RunningMoments((3,))
    for part in data.split([1, 60, 39]):
        moments.update(part)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(data, 0, correction=0))


def test_image_normalisation_removes_the_background():
    frames, moments = torch.full((2, 4, 4), 100, dtype=torch.uint8), ImageMoments((4, 4))
    torch.testing.assert_close(moments(frames), frames / 255)
    frames[0, 0, 0] = 124
    moments.update(frames)
    # One pixel of sixteen has a variance of 144, so all are divided by the root of 144 / 16 + 1.
    assert moments(frames)[:, 0, 0].tolist() == pytest.approx([12 / 10**0.5, -12 / 10**0.5])
    assert moments(frames).count_nonzero() == 2


def test_rewards_are_scaled_normalised_and_clipped_for_learning_only():
    model = shaken_model(Constant())
    worker = a3c.Worker(model, Constant, envs=1, steps=7, recorders=[RunningReturns(0.5)])
    worker.open(0)
    rollout = worker.empty_rollout()
    worker.produce(rollout)
    returns = [1, 1.5, 1.75, 1.875, 1.9375, 1, 1.5]
    assert rollout.extras["running_returns"].ravel().tolist() == returns
    learned = learning_rewards(rollout, RewardConfig(scale=2, normalize=True), RunningMoments())
    np.testing.assert_allclose(learned, 2 / np.std(returns), rtol=1e-5)
    assert (learning_rewards(rollout, RewardConfig(scale=9, clip=3), RunningMoments()) == 3).all()
    assert (rollout.rewards == 1).all()


@pytest.mark.parametrize("shape", [(40, 40), (4, 40, 40), (40, 40, 3), (2, 40, 40, 3)])
@pytest.mark.parametrize("cnn", ["nature", "small"])
def test_every_image_layout_is_convolved(shape, cnn):
    model = a3c.ActorCritic(spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(3), ModelConfig(cnn=cnn))
    assert model.policy_trunk.encoder.layers[0].in_channels == np.prod(shape) // 1600
    assert model(torch.zeros(2, *shape, dtype=torch.uint8))[0].shape == (2, 3)


def test_spaces_survive_storage():
    for observation, _ in OBSERVATIONS.values():
        for action, _ in ACTIONS.values():
            assert Spaces.from_json(Spaces(observation, action).to_json()) == Spaces(observation, action)
