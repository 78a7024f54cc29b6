import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
from a3c.algorithms.base import RunContext, resolve
from a3c.algorithms.off_policy.replay import RingBuffer
from a3c.errors import InputError, NonFiniteError
from a3c.support.trees import map_tree
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from a3c.tracking.run_folder import RunFolder
from a3c.vector import Spaces
from a3c.vector.spaces import observation_spec
from tests.episodic.helpers import build
from tests.offpolicy.helpers import SPACES, Follow, box_rollout

TINY = {"algo": "sac", "model.hidden": [8], "sac": {"batch": 4, "random_steps": 0, "buffer_size": 100}}
FOLLOW = {
    "algo": "sac",
    "total_steps": 1200,
    "workers": {"count": 0, "envs": 4},
    "model": {"hidden": [32], "activation": "relu"},
    "optim.lr": 0.01,
    "loss.gamma": 0.5,
    "sac": {"batch": 64, "random_steps": 400, "updates_per_step": 0.4},
    "log": {"console": False, "every_steps": 400},
}


def test_a_ring_keeps_the_latest_rows_in_any_capacity():
    ring = RingBuffer(4)
    for rows in ([0, 1, 2], [3, 4], range(5, 11)):
        ring.extend(np.array(rows))
        assert ring[ring.numbers()].tolist() == list(range(ring.count))[-4:]
    for capacity, kept in ((2, [9, 10]), (9, [7, 8, 9, 10])):
        other = RingBuffer(capacity)
        other.load_state_dict(ring.state_dict())
        assert other[other.numbers()].tolist() == other.numbers().tolist() == kept


def test_a_time_limit_is_bootstrapped_from_the_final_observation():
    sac = build(TINY, SPACES)
    sac.remember(box_rollout([[2, 4, 6]], truncated=[(0, 1)], terminated=[(0, 2)]))
    states, _, next_states, rewards, continues = sac.replay.columns(sac.replay[sac.replay.draw(50, sac.rng)], "cpu")
    seen = torch.column_stack([rewards, states, next_states, continues]).unique(dim=0)
    assert seen.tolist() == [[2, 0, 0, 1, 0, 1], [4, 0, 1, -1, -1, 1], [6, 0, 2, -1, -1, 0]]


@pytest.mark.parametrize(("ratio", "updates"), [(1, [0, 2, 8, 14]), (0.3, [0, 0, 2, 4]), (2, [0, 4, 16, 28])])
def test_updates_follow_the_env_steps_after_the_warm_up(ratio, updates):
    sac = build(TINY | {"sac.random_steps": 10, "sac.updates_per_step": ratio}, SPACES)
    metrics = [resolve(sac.update(box_rollout(np.ones((3, 2))))) for _ in range(4)]
    assert [each["train/gradient_updates"] for each in metrics] == updates


def test_workers_act_uniformly_until_the_warm_up_ends():
    sac = build(TINY | {"sac.random_steps": 4}, SPACES)
    sac.policy.body.bias1.data.copy_(torch.tensor([2.0, -9.0]))

    def actions(greedy=False):
        return a3c.Policy(sac.policy, greedy=greedy, seed=0).act(np.zeros((2000, 2)))[0]

    assert np.histogram(actions(), 4, (-2, 2))[0].min() > 440
    assert actions(greedy=True).min() > 1.5
    sac.update(box_rollout(np.ones((2, 2))))
    assert actions().min() > 1.5


@pytest.mark.parametrize("activation", ["relu", "tanh", "elu"])
@pytest.mark.parametrize(
    "space", [gym.spaces.Box(-1, 1, (2, 3)), gym.spaces.Dict(a=gym.spaces.Box(-1, 1, (2,)), b=gym.spaces.Discrete(3))]
)
def test_drawn_actions_have_their_log_probabilities(space, activation):
    settings = TINY | {"model.activation": activation, "model.normalize_observations": True}
    policy = build(settings, Spaces(space, gym.spaces.Box(-1, 3, (2,)))).policy.acting_copy()
    forward, rng = policy.array_forward, np.random.default_rng(0)
    policy.moments.update(torch.from_numpy(rng.random((9, policy.state_features), np.float32)) * 3)
    observations = map_tree(
        lambda spec: rng.uniform(0, 2, (5, *spec.shape)).astype(spec.dtype), observation_spec(space)
    )
    outputs, _ = forward(observations, policy.initial_state(5))
    actions, log_probs = policy.distribution.sample(outputs, None, rng)
    scored, _ = policy.distribution.log_prob_and_entropy(torch.from_numpy(outputs), torch.from_numpy(actions), None)
    np.testing.assert_allclose(log_probs, scored, atol=1e-2)


def test_a_restored_learner_continues_bit_for_bit(tmp_path):
    settings = TINY | {"sac.buffer_size": 7, "sac.updates_per_step": 0.7, "sac.actor_every": 3}
    first, second = build(settings, SPACES), build(settings | {"seed": 1}, SPACES)
    rollout = box_rollout(np.arange(12).reshape(6, 2))
    first.update(rollout)
    save_checkpoint(tmp_path / "state.pt", {"format_version": 1, **first.state_dict()})
    second.policy.load_state_dict(first.policy.state_dict())
    second.load_state_dict(load_checkpoint(tmp_path / "state.pt"))
    assert resolve(first.update(rollout)) == resolve(second.update(rollout))
    assert all(map(torch.equal, first.policy.weights(), second.policy.weights()))


def test_a_stop_cuts_the_updates_short():
    context = RunContext()
    sac = build(TINY, SPACES, context)
    context.stop.set()
    sac.update(box_rollout(np.ones((3, 2))))
    assert (len(sac.replay), sac.gradient_updates) == (6, 0)


def test_an_overflow_is_named_before_it_reaches_the_weights():
    sac = build(TINY | {"reward.scale": 1e38, "reward.clip": 1e38}, SPACES)
    with pytest.raises(NonFiniteError, match="critics"):
        sac.update(box_rollout(np.ones((3, 2))))
    assert all(weight.isfinite().all() for weight in sac.critics.parameters())


@pytest.mark.parametrize(
    ("settings", "spaces", "message"),
    [
        ({}, Spaces(SPACES.observation, gym.spaces.Discrete(2)), "Box action space"),
        ({}, Spaces(SPACES.observation, gym.spaces.Box(0, np.inf, (1,))), "bounds"),
        ({}, Spaces(gym.spaces.Dict(eye=gym.spaces.Box(0, 255, (64, 64), np.uint8)), SPACES.action), "images"),
        ({"model.recurrent": "lstm"}, SPACES, "model.recurrent"),
        ({"model.encoder": "torch.nn:Identity"}, SPACES, "model.encoder"),
        ({"algo": "pebble", "reward.normalize": True}, SPACES, "reward.normalize"),
        ({"sac.buffer_size": 10**10}, Spaces(gym.spaces.Box(0, 1, (999,)), SPACES.action), "sac.buffer_size"),
    ],
)
def test_refusals(settings, spaces, message):
    with pytest.raises(InputError, match=message):
        build(TINY | settings, spaces)


@pytest.mark.parametrize(
    ("settings", "learns"),
    [
        ({}, True),
        ({"workers.count": 1, "sac.asynchronous": True, "model.normalize_observations": True}, True),
        ({"sac.actor_every": 10**6}, False),
    ],
)
def test_it_learns_a_tiny_env(tmp_path, settings, learns):
    a3c.train(a3c.load_config(None, FOLLOW | settings | {"run_dir": tmp_path}), Follow)
    score = a3c.evaluate(tmp_path / "checkpoints/last.pt")["mean_reward"]
    assert score > -1.5 if learns else score < -3.5


def test_a_resumed_run_keeps_its_buffer_and_skips_the_warm_up(tmp_path):
    a3c.train(a3c.load_config(None, FOLLOW | {"total_steps": 480, "run_dir": tmp_path}), Follow)
    a3c.resume(tmp_path, {"total_steps": 640})
    assert RunFolder(tmp_path).read_history()[-1]["train/gradient_updates"] == 0.4 * 240
    assert len(load_checkpoint(tmp_path / "checkpoints/last.pt")["algorithm"]["replay"]["rows"]) == 640


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_shipped_config_solves_pendulum(tmp_path, seed):
    a3c.train(a3c.load_config("sac_pendulum", {"seed": seed, "run_dir": tmp_path}))
    assert a3c.evaluate(tmp_path, episodes=100, seed=10_000)["mean_reward"] >= -200
