"""The scale of SAC's rewards, and the warm-up in which they are found."""

import shutil
from itertools import groupby

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import a3c
from a3c.algorithms.off_policy.sac import SAC
from a3c.vector import Spaces
from tests.episodic.helpers import build, make_rollout
from tests.offpolicy.helpers import SPACES, box_rollout
from tests.release.helpers import FIXTURES, last

TINY = {"algo": "sac", "model.hidden": [8], "sac": {"batch": 4, "random_steps": 3, "buffer_size": 100}}


class Reach(gym.Env):
    """A bonus far to the right, and a tiny cost for moving. The best return is 21 units."""

    observation_space, action_space = gym.spaces.Box(-2, 2, (1,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, unit=1.0):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = 0.0, 0
        return np.float32([0]), {}

    def step(self, action):
        self.x, self.steps = float(np.clip(self.x + 0.1 * action[0], -2, 2)), self.steps + 1
        reward = (self.x > 0.9) - 0.001 * float(action[0]) ** 2
        return np.float32([self.x]), self.unit * reward, False, self.steps >= 30, {}


def take_without_learning(sac, rewards):
    sac.context.stop.set()
    sac.update(box_rollout(rewards))


def learned(sac):
    return sac.learning_rewards(sac.replay.numbers())


def values(sac):
    states, actions = torch.ones(1, 2), torch.ones(1, 1)
    return torch.cat([critics(states, actions) for critics in (sac.critics, sac.target_critics)]).detach()


@pytest.mark.parametrize(("seed", "unit"), [(0, 1), (1, 1e-6)])
def test_a_distant_bonus_is_found_despite_a_control_cost(tmp_path, seed, unit):
    config = {"algo": "sac", "total_steps": 3500, "seed": seed, "workers.count": 0, "log.console": False}
    a3c.train(config | {"env.id": f"{__name__}:Reach", "env.kwargs.unit": unit, "run_dir": tmp_path})
    assert a3c.evaluate(tmp_path / "checkpoints/last.pt", episodes=1)["mean_reward"] > 19 * unit


@pytest.mark.parametrize("compiled", [True, False])
def test_warm_up_actions_are_uniform_and_last_but_not_into_the_next_episode(compiled):
    sac = build(TINY, Spaces(Reach.observation_space, Reach.action_space))
    sac.policy.acts_randomly.fill_(1)
    sac.policy.noise_steps.fill_(100)
    worker = a3c.Worker(sac.policy, Reach, envs=100, steps=4, compiled=compiled)
    worker.open(0)
    rollouts = [worker.produce(worker.empty_rollout())[0] for _ in range(15)]
    actions = np.concatenate([rollout.actions[..., 0] for rollout in rollouts])
    places = np.concatenate([rollout.next_observations[..., 0] for rollout in rollouts])
    np.testing.assert_allclose(places[:20], (0.1 * actions[:20]).cumsum(0), atol=1e-5)
    holds = [len(list(run)) for column in actions.T for _, run in groupby(column)]
    assert (min(holds), max(holds)) == (1, 30)
    assert (actions[29] != actions[30]).all()
    assert np.histogram(actions, 4, (-1, 1))[0].min() > 0.18 * actions.size

    worker.policy.noise_steps.fill_(1)
    after = worker.produce(worker.empty_rollout())[0].actions
    assert len(np.unique(after)) == after.size


@pytest.mark.parametrize(
    ("algo", "reward", "holds"),
    [
        ("sac", lambda action, state: 0 * action, True),
        ("sac", lambda action, state: -1 - 1e-3 * action**2, True),
        ("sac", lambda action, state: -1e-9 * abs(action), True),
        ("sac", lambda action, state: state - action**2, False),
        ("pebble", lambda action, state: 0 * action, False),
    ],
)
def test_actions_are_held_only_where_the_first_rewards_say_nothing_about_states(algo, reward, holds):
    sac = build({"algo": algo, "model.hidden": [8], "sac.random_steps": 300}, SPACES)
    actions, states = np.random.default_rng(0).uniform(-1, 1, (2, 50, 2)).astype(np.float32)
    for rewards in (reward(actions, states), states > 0.9):  # a bonus that is found does not end the holding
        sac.update(make_rollout(rewards, actions=actions[..., None]))
        assert (sac.policy.acts_randomly, sac.policy.noise_steps) == (1, 100 if holds else 1)


def test_the_unit_is_measured_again_when_the_rewards_have_far_outgrown_it():
    sac = build(TINY | {"reward": {"normalize": True, "scale": 2}}, SPACES)
    for rewards in ([[3, -3]], [[1, 9]]):  # their root mean square is 5
        sac.update(box_rollout(rewards))
    assert learned(sac).tolist() == pytest.approx([1.2, -1.2, 0.4, 3.6])
    before = values(sac)
    take_without_learning(sac, [[50]])
    assert learned(sac).tolist() == pytest.approx([1.2, -1.2, 0.4, 3.6, 20])
    take_without_learning(sac, [[(6 * 500**2 - 2600) ** 0.5]])  # with this one, it is 500
    assert learned(sac)[:5].tolist() == pytest.approx([0.012, -0.012, 0.004, 0.036, 0.2])
    torch.testing.assert_close(values(sac), before / 100)


def test_the_first_reward_after_only_zeros_sets_the_unit():
    sac = build(TINY | {"reward.normalize": True}, SPACES)
    sac.update(box_rollout(np.zeros((4, 2))))
    before = values(sac)
    take_without_learning(sac, [[1e-20]])
    assert learned(sac)[-1] == pytest.approx(3)
    assert torch.equal(values(sac), before)


reward_settings = st.fixed_dictionaries(
    {"scale": st.sampled_from([1e-3, 1, 7]), "normalize": st.booleans(), "clip": st.sampled_from([None, 0.5])}
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(reward_settings, min_size=2, max_size=4))
def test_after_any_changes_on_resuming_all_rewards_have_the_latest_scale(changes):
    steady, state = build(TINY | {"reward": changes[-1]}, SPACES), None
    for count, reward in enumerate(changes, 1):
        sac = build(TINY | {"reward": reward}, SPACES)
        if state:
            sac.load_state_dict(state)
        for each in (sac, steady):
            each.update(box_rollout(count * np.array([[1, -2], [0.1, 3]])))
        state = sac.state_dict()
    # A run that turns normalising on measures the unit then, so the units may differ, but never within a buffer.
    rewards, reward = sac.replay.rewards(sac.replay.numbers()), changes[-1]
    assert rewards.tolist() == steady.replay.rewards(steady.replay.numbers()).tolist()
    limit = reward["clip"] or np.inf
    np.testing.assert_allclose(learned(sac), (rewards * sac.replay_rewards.factor).clip(-limit, limit), rtol=1e-6)
    assert sac.replay_rewards.factor / steady.replay_rewards.factor == pytest.approx(1, abs=0.7 * reward["normalize"])


@pytest.mark.parametrize(("temperature_lr", "temperature_ratio"), [(None, 10), (0, 1)])
def test_the_critics_and_a_learned_temperature_follow_a_new_scale(temperature_lr, temperature_ratio):
    first, second = (
        build(TINY | {"reward.scale": scale, "sac.temperature_lr": temperature_lr}, SPACES) for scale in (2, 20)
    )
    first.update(box_rollout(np.ones((3, 2))))
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(values(second), 10 * values(first))
    assert second.temperature() == pytest.approx(temperature_ratio * first.temperature())


@pytest.mark.lengthy
@pytest.mark.parametrize(("name", "stored_scale"), [("format_1/sac", 1), ("format_1/sac", 5), ("format_2/sac", 5)])
def test_a_buffer_of_scaled_rewards_goes_on_in_one_scale(tmp_path, monkeypatch, name, stored_scale):
    """Pendulum's reward follows from the state and the action, so the factor of each transition can be worked out."""
    folder, closed = shutil.copytree(FIXTURES / name, tmp_path / "run"), []
    checkpoint = last(folder)
    checkpoint["algorithm"]["replay"]["rows"][:, -2] *= stored_scale
    checkpoint["config"]["reward"]["scale"] = stored_scale
    torch.save(checkpoint, folder / "checkpoints/last.pt")
    text = (folder / "config.yaml").read_text()
    (folder / "config.yaml").write_text(text.replace("reward:\n  scale: 1.0", f"reward:\n  scale: {stored_scale}"))
    monkeypatch.setattr(SAC, "close", lambda sac: closed.append(sac))
    for steps, scale in ((80, 3), (160, 0.5)):
        changes = {"reward.scale": scale, "reward.normalize": False, "reward.clip": None}
        a3c.resume(folder, changes | {"total_steps": checkpoint["env_steps"] + steps})
        sac = closed.pop()
        cosine, sine, speed, action = sac.replay.inputs(sac.replay.numbers()).T
        costs = np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * (2 * action) ** 2
        np.testing.assert_allclose(learned(sac), -scale * costs, rtol=1e-3, atol=1e-5)
