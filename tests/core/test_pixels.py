"""The shortcuts for images give what plain torch gives, and bfloat16 learns."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import a3c
from a3c.config.sections import ModelConfig
from a3c.config.stored import stored_config
from a3c.models import patches, precision
from a3c.models.encoders import Convolutions
from a3c.tracking.checkpoints import load_checkpoint

NATURE = {"hidden": [32], "activation": "relu", "shared": True}


def frames(count, height=84, width=84, channels=4, seed=0):
    """Sprites on a striped background, as [N, C, H, W]. Some frames differ from the others in one pixel alone."""
    rng, images = np.random.default_rng(seed), np.full((count, channels, height, width), 80, np.uint8)
    images[:, :, :9] = 200
    for image in images[::2]:
        y, x = rng.integers(height), rng.integers(width)
        image[:, y : y + 4, x : x + 2] = rng.integers(256, size=(channels, 1, 1))
    for image in images[1::4]:
        image[tuple(rng.integers(image.shape))] ^= 128
    return torch.from_numpy(images)


def model_for(images, **settings):
    torch.manual_seed(0)
    space = spaces.Box(0, 255, tuple(images.shape[1:]), np.uint8)
    model = a3c.ActorCritic(space, spaces.Discrete(3), ModelConfig(**NATURE | {"precision": "float32"} | settings))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    return model


def plain(model):
    """A hook keeps the convolutions from every shortcut."""
    model = copy.deepcopy(model)
    model.policy_trunk.encoder.layers.register_forward_hook(lambda *_: None)
    wide = model.policy_trunk.hidden[0]
    model.policy_trunk.hidden[0] = linear = nn.Linear(wide.in_features, wide.out_features)
    linear.load_state_dict(wide.state_dict())
    return model


def outputs_and_gradients(model, images):
    logits, values, _ = model(images)
    loss = (logits.sum(1) + values) @ torch.linspace(0, 1, len(images))
    return [logits, values, *torch.autograd.grad(loss, list(model.parameters()))]


def largest_error(found, expected):
    assert {tensor.dtype for tensor in found} == {torch.float32}
    return max(((a - b).norm() / b.norm()).item() for a, b in zip(found, expected, strict=True))


@pytest.fixture
def layers_shared(monkeypatch):
    """Lists how many layers each forward pass ran on distinct patches."""
    counts = []

    def counted(*arguments):
        counts.append((result := patches.convolve_distinct(*arguments))[1])
        return result

    monkeypatch.setattr("a3c.models.encoders.convolve_distinct", counted)
    return counts


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(
    "images",
    [
        pytest.param(frames(16), id="atari"),
        pytest.param(frames(20, 67, 90, 3).movedim(1, -1).contiguous(), id="odd sides, colours last"),
        pytest.param(frames(21, 90, 67, 1)[:, 0], id="grey"),
        pytest.param(frames(24, 64, 64, 6).unflatten(1, (2, 3)).movedim(2, -1).contiguous(), id="stacked colours"),
        pytest.param(frames(32)[::2], id="strided"),
    ],
)
def test_distinct_patches_give_the_plain_outputs_and_gradients(layers_shared, images, normalized):
    model = model_for(images, normalize_observations=normalized)
    model.normalizer.update(images)
    found = outputs_and_gradients(model, images)
    assert layers_shared[0] >= 2
    assert largest_error(found, outputs_and_gradients(plain(model), images)) < 2e-4
    with torch.no_grad():
        assert torch.equal(model(images)[0], found[0])


def test_each_layer_shares_patches_only_while_they_repeat(layers_shared):
    for noisy_rows in (0, 14, 84):
        images = frames(16)
        images[:, :, 84 - noisy_rows :] = torch.randint(256, (16, 4, noisy_rows, 84))
        images[:, :, 36, ::24] = torch.randint(256, (16, 4, 4)) if noisy_rows else 0
        model = model_for(images)
        assert largest_error(*(outputs_and_gradients(each, images) for each in (model, plain(model)))) < 2e-3
    assert 3 == layers_shared[0] > layers_shared[1] > layers_shared[2] == 0


def test_images_that_do_not_repeat_are_searched_only_now_and_then(layers_shared):
    noise, encoder = torch.randint(256, (64, 1, 36, 36), dtype=torch.uint8), Convolutions((1, 36, 36), ModelConfig())
    for images in [noise] * 3 + [frames(64, 36, 36, 1)] * 20:
        encoder(images)
    assert list(map(bool, layers_shared)) == [False, True, True]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_no_single_pixel_is_overlooked(dtype):
    layer = nn.Conv2d(2, 1, 8, 4)
    nn.init.ones_(layer.weight), nn.init.zeros_(layer.bias)
    images = np.zeros((128, 2, 8, 40), dtype)
    images[..., 12:20] = 128 * np.eye(128).reshape(128, 2, 8, 8)
    maps, applied = patches.convolve_distinct(torch.from_numpy(images), [layer], torch.float32)
    assert applied == 1
    torch.testing.assert_close(maps, layer(patches.as_fractions(torch.from_numpy(images), torch.float32)))


@pytest.mark.parametrize("images", [frames(80), frames(4)], ids=["distinct patches", "whole images"])
def test_bfloat16_rounds_but_keeps_the_gradient_of_the_background(images):
    exact = outputs_and_gradients(model_for(images), images)
    assert 1e-4 < largest_error(outputs_and_gradients(model_for(images, precision="bfloat16"), images), exact) < 0.15


@pytest.mark.parametrize("is_fast", [False, True])
def test_auto_takes_bfloat16_only_where_the_processor_has_it(monkeypatch, is_fast):
    monkeypatch.setattr(precision, "has_fast_bfloat16", lambda: is_fast)
    images = frames(2)
    values = {name: model_for(images, precision=name)(images)[1] for name in ("auto", "float32", "bfloat16")}
    assert [torch.equal(values["auto"], values[name]) for name in ("float32", "bfloat16")] == [not is_fast, is_fast]


def test_a_stored_run_keeps_float32():
    assert {stored_config({"model": {}}, version).model.precision for version in (1, 2)} == {"float32"}


def test_changed_layers_and_gradients_of_pixels_are_honoured():
    images, encoder = frames(16), Convolutions((4, 84, 84), ModelConfig(precision="float32"))
    pixels = (images / 255).requires_grad_()
    assert torch.autograd.grad(encoder(pixels).sum(), pixels)[0].any()
    assert copy.deepcopy(encoder).double()(pixels.double()).dtype == torch.float64
    encoder.layers[5] = nn.Tanh()
    assert encoder(images).min() < 0


class Spot(gym.Env):
    """One step: say which third of a noisy frame holds a faint spot. A blind agent earns a third."""

    observation_space, action_space = spaces.Box(0, 255, (1, 36, 36), np.uint8), spaces.Discrete(3)

    def __init__(self, blind=False):
        self.blind = blind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        y, x = self.np_random.integers(10, 18), self.np_random.integers(4)
        self.third, self.frame = self.np_random.integers(3), self.np_random.integers(100, 108, (1, 36, 36), np.uint8)
        self.frame[:, y : y + 8, 12 * self.third + x :][..., :8] += np.uint8(0 if self.blind else 40)
        return self.frame, {}

    def step(self, action):
        return self.frame, float(action == self.third), True, False, {}


SPOT = {"model": NATURE | {"precision": "bfloat16", "normalize_observations": True}, "optim.lr": 5e-4}


@pytest.mark.lengthy
@pytest.mark.parametrize(("algo", "blind"), [("a3c", False), ("hogwild", False), ("ppo", False), ("hogwild", True)])
def test_bfloat16_learns_from_pixels_but_not_blind(configure, algo, blind):
    settings = {"algo": algo, "total_steps": 3200, "workers.envs": 16, "rollout.steps": 2, "eval.time_share": 0}
    env = {"env.id": f"{__name__}:Spot", "env.kwargs.blind": blind, "loss.entropy_coef": 0.1}
    run = a3c.train(
        configure(SPOT | settings | env | ({"ppo.epochs": 1, "ppo.minibatches": 2} if algo == "ppo" else {}))
    )
    score = a3c.evaluate(run.run_dir / "checkpoints/last.pt", episodes=200)["mean_reward"]
    assert score < 0.45 if blind else score > 0.9


def test_a_bfloat16_run_stores_and_serves_float32(configure):
    runs = [
        a3c.train(configure(SPOT | {"model.precision": name, "total_steps": 64}), Spot)
        for name in ("bfloat16", "float32")
    ]
    rounded, exact = (load_checkpoint(run.run_dir / "checkpoints/last.pt")["policy"] for run in runs)
    assert [(name, each.dtype, each.shape) for name, each in rounded.items()] == [
        (name, torch.float32, each.shape) for name, each in exact.items()
    ]
    images, policy = frames(3, 36, 36, 1), a3c.load_policy(runs[0].run_dir / "checkpoints/last.pt")
    np.testing.assert_allclose(policy.values(images.numpy()), plain(policy.network)(images)[1].detach(), atol=1e-6)


@pytest.mark.lengthy
@pytest.mark.parametrize("algo", ["a2c", "hogwild"])
def test_acting_and_learning_agree_in_bfloat16_as_the_weights_change(configure, algo):
    """A worker rounds its weights once for each rollout. If it kept them longer, PPO's ratios would be wrong."""
    config, make_env = configure(SPOT | {"algo": algo, "optim.lr": 3e-3}), partial(Spot)
    model = a3c.ActorCritic(Spot.observation_space, Spot.action_space, config.model).share_memory()
    kind, optimizer = {"a2c": a3c.A2C, "hogwild": a3c.Hogwild}[algo], a3c.SharedAdam(model.parameters(), 3e-3)
    algorithm = kind(model, optimizer.share_memory(), config)
    worker = a3c.Worker(model, make_env, envs=16, steps=4, trainer=algorithm.worker_trainer())
    worker.open(0)
    rollout = worker.empty_rollout()
    for _ in range(12):
        acted_with, worker.weights[:] = model.acting_copy(), model.flat_weights()
        worker.produce(rollout)
        if algo == "a2c":
            algorithm.update(rollout)
        learned = acted_with.unroll(rollout)[0].log_probs.detach()
        np.testing.assert_allclose(learned, rollout.log_probs.ravel(), atol=0.01)
    assert rollout.log_probs.std() > 0.1
    worker.close()
