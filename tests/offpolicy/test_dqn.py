import math

import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
from a3c.algorithms.base import resolve
from a3c.errors import NonFiniteError
from a3c.models.off_policy import EpsilonGreedy
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from a3c.vector import Spaces
from tests.episodic.helpers import build, make_rollout
from tests.offpolicy.helpers import SPACES

TINY = {"algo": "dqn", "model.hidden": [], "dqn": {"batch": 4, "random_steps": 0, "buffer_size": 100}}
both_forms = pytest.mark.parametrize("compiled", [True, False])


class Detour(gym.Env):
    """From the start, action 0 pays 1 and ends the episode. Action 1 pays nothing, and leads to a room.

    There action 0 pays `prize`, and action 1 costs 5. Action 2 is allowed only at the start, where it pays 0.9. It is
    a trap for a learner that ignores masks, which would value the room by that action too.
    """

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)

    def __init__(self, prize=2.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        self.is_in_room = False
        return np.float32([0]), {"action_mask": np.int8([1, 1, 1])}

    def step(self, action):
        assert not (self.is_in_room and action == 2)
        reward, ends = ([self.prize, -5][action], True) if self.is_in_room else ([1, 0, 0.9][action], action != 1)
        self.is_in_room = True
        return np.float32([1]), reward, bool(ends), False, {"action_mask": np.int8([1, 1, 0])}


def build_dqn(settings=(), masked=False):
    return build(TINY | dict(settings), Spaces(SPACES.observation, gym.spaces.Discrete(3), masked))


def set_values(body, values):
    body[0].weight0.data.zero_()
    body[0].bias0.data.copy_(torch.tensor(values))


@both_forms
@pytest.mark.parametrize(("mask", "next_value"), [([1, 1, 1], 20), ([1, 0, 1], 10), ([0, 0, 1], 40)])
def test_the_network_picks_an_allowed_next_action_and_the_target_values_it(compiled, mask, next_value):
    dqn = build_dqn({"compiled": compiled, "loss.gamma": 0.5, "dqn.tau": 0.25, "optim.lr": 0}, masked=True)
    set_values(dqn.policy.body, [2.0, 3, 1])
    set_values(dqn.target, [10.0, 20, 40])
    extras = {"next_masks": np.array([[mask, mask]], bool)}
    dqn.remember(make_rollout([[4, 6]], terminated=[(0, 1)], actions=np.array([[2, 0]]), extras=extras))
    dqn.learn_from(np.arange(2)[None])
    metrics, target = resolve(dqn.metrics()), 4 + next_value / 2
    assert metrics["train/batch_rewards"] == (target + 6) / 2
    assert metrics["train/loss_value"] == ((target - 1) ** 2 + (6 - 2) ** 2) / 2
    assert dqn.target[0].bias0.flatten().tolist() == [8, 15.75, 30.25]


def test_each_step_is_stored_with_the_mask_of_the_state_that_it_led_to():
    dqn = build(TINY, Spaces(Detour.observation_space, Detour.action_space, masked=True))
    dqn.policy.acts_randomly.fill_(1)
    worker = a3c.Worker(dqn.policy, Detour, envs=20, steps=2, recorders=dqn.recorders)
    worker.open(0)
    dqn.remember(rollout := worker.produce(worker.empty_rollout())[0])
    goes_on = ~rollout.terminated
    assert goes_on.any(1).all()
    assert dqn.next_masks[np.flatnonzero(goes_on)].tolist() == [[True, True, False]] * goes_on.sum()


def test_a_random_action_is_uniform_among_the_allowed_ones():
    distribution, count = EpsilonGreedy(4), 1000
    outputs = np.tile(np.float32([1, 9, 5, 2, 0.3, 0]), (count, 1))
    masks, expected = np.tile([True, False, True, True], (count, 1)), np.array([0.1, 0, 0.8, 0.1])
    actions, log_probs = distribution.from_noise(outputs, masks, (np.arange(count)[:, None] + 0.5) / count)
    assert np.bincount(actions) / count == pytest.approx(expected)
    assert np.exp(log_probs) == pytest.approx(expected[actions])
    tensors = torch.from_numpy(outputs), torch.from_numpy(actions), torch.from_numpy(masks)
    scored, entropies = distribution.log_prob_and_entropy(*tensors)
    assert scored.numpy() == pytest.approx(log_probs, abs=1e-6)
    assert entropies[0] == pytest.approx(-0.2 * math.log(0.1) - 0.8 * math.log(0.8))


def test_epsilon_falls_after_the_warm_up():
    dqn, found = build_dqn({"dqn.random_steps": 4, "dqn.epsilon": 0.2, "dqn.epsilon_steps": 8}), []
    for _ in range(4):
        dqn.update(make_rollout(np.ones((2, 2))))
        found.append(dqn.policy.exploration.item())
    assert found == pytest.approx([1, 0.6, 0.2, 0.2])


@both_forms
def test_a_value_that_is_not_finite_is_named_by_the_worker_and_by_the_learner(compiled):
    dqn = build(TINY | {"compiled": compiled}, Spaces(gym.spaces.Box(-9, 9, (4,)), gym.spaces.Discrete(2)))
    set_values(dqn.policy.body, [math.nan, 0])
    worker = a3c.Worker(dqn.policy, "CartPole-v1", compiled=compiled)
    worker.open(0)
    with pytest.raises(NonFiniteError, match="the policy's output"):
        worker.produce(worker.empty_rollout())
    with pytest.raises(NonFiniteError, match="Q network"):
        dqn.update(make_rollout([[1]], observations=np.zeros((2, 1, 4))))
    assert dqn.target[0].bias0.isfinite().all()


def test_a_new_scale_of_rewards_rescales_both_networks():
    first, second = (build_dqn({"reward.scale": scale}) for scale in (2, 20))
    first.update(make_rollout(np.ones((3, 2))))
    second.policy.load_state_dict(first.policy.state_dict())
    second.load_state_dict(first.state_dict())
    for read in (lambda dqn: dqn.policy.body, lambda dqn: dqn.target):
        torch.testing.assert_close(read(second)(torch.ones(1, 2)), 10 * read(first)(torch.ones(1, 2)))


def test_a_restored_learner_continues_bit_for_bit(tmp_path):
    settings = {"model.hidden": [8], "dqn.buffer_size": 17, "dqn.updates_per_step": 0.7, "dqn.n_steps": 3}
    first, second = build_dqn(settings, masked=True), build_dqn(settings | {"seed": 1}, masked=True)
    masks = np.eye(3, dtype=bool)[np.random.default_rng(0).integers(3, size=(6, 2))]
    rollout = make_rollout(np.arange(12).reshape(6, 2), extras={"next_masks": masks})
    first.update(rollout)
    save_checkpoint(tmp_path / "state.pt", {"format_version": 3, **first.state_dict()})
    second.policy.load_state_dict(first.policy.state_dict())
    second.load_state_dict(load_checkpoint(tmp_path / "state.pt"))
    assert resolve(first.update(rollout)) == resolve(second.update(rollout))
    assert all(map(torch.equal, first.policy.weights(), second.policy.weights()))


@pytest.mark.parametrize(
    ("settings", "score"),
    [
        ({}, 2),
        ({"workers.count": 1, "dqn.asynchronous": True}, 2),
        ({"loss.gamma": 0}, 1),
        ({"env.kwargs.prize": -1}, 1),
    ],
)
def test_it_learns_a_detour_unless_it_is_blind_to_later_rewards(tmp_path, settings, score):
    config = {"algo": "dqn", "env.id": f"{__name__}:Detour", "total_steps": 6000, "workers.count": 0}
    a3c.train(config | {"dqn.n_steps": 1, "log.console": False, "run_dir": tmp_path} | settings)
    assert a3c.evaluate(tmp_path / "checkpoints/last.pt", episodes=1, greedy=True)["mean_reward"] == score
