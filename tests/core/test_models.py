import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

import a3c
from a3c.algorithms.rewards import RunningReturns, learning_rewards
from a3c.bindings.learning import compiled_merge
from a3c.config.sections import ModelConfig, RewardConfig
from a3c.kernels.loading import load_imported
from a3c.models.distributions import distribution_for
from a3c.models.normalization import ImageMoments, RunningMoments
from a3c.vector import Spaces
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


def shaken_model(env, **settings):
    model = a3c.ActorCritic(env.observation_space, env.action_space, ModelConfig(hidden=[8, 8], **settings))
    for tensor in model.weights():
        tensor.data += 0.3 * torch.rand_like(tensor) - 0.1
    return model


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

    (unrolled, following), live = model.unroll(rollout), ~rollout.terminated
    np.testing.assert_allclose(unrolled.log_probs.detach(), rollout.log_probs.ravel(), atol=1e-5)
    np.testing.assert_allclose(following[live], np.stack(next_values)[live], atol=1e-5)
    torch.testing.assert_close(unrolled.values, torch.cat(values))
    trunk = list(model.trunks[-1].parameters())
    gradients = (torch.autograd.grad(both.mean(), trunk) for both in (unrolled.values, torch.cat(values)))
    torch.testing.assert_close(*gradients)


def test_running_moments_equal_those_of_all_the_data():
    data, moments = torch.randn(100, 3) * 5 + 20, RunningMoments((3,))
    for part in data.split([1, 60, 39]):
        moments.update(part)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(data, 0, correction=0))


@pytest.mark.parametrize("compiled", [True, False])
def test_an_input_that_is_mostly_zero_is_scaled_by_the_size_of_its_other_values(compiled):
    data, moments = torch.zeros(100, 3), RunningMoments((3,), sparse=True)
    data[70, 0], data[90, 0], data[:, 1] = 8, -8, torch.tensor([1.0, 5]).repeat(50)
    if compiled:
        load_imported()
    for part in data.split([1, 60, 20, 19]):
        compiled_merge(moments)(part.numpy()) if compiled else moments.update(part)
    # The first input's own deviation is 1.1, which would have made a 7 of its 8.
    assert moments(torch.tensor([8.0, 5, 3])).tolist() == pytest.approx([1, 1, 0])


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
    (moments := RunningMoments()).update(torch.tensor(returns))
    learned = learning_rewards(rollout, RewardConfig(scale=2, normalize=True), moments)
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
