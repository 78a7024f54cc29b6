"""What a user's subclass of `a3c.OffPolicy` gets with no further work, shown on the TD3 and DQN examples."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import a3c
from a3c.algorithms.base import RunContext, resolve
from a3c.cli import main
from a3c.errors import CheckpointError
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from a3c.tracking.run_folder import RunFolder
from a3c.training.resolving import build_algorithm
from a3c.vector import Spaces
from examples.dqn import DQN
from examples.td3 import TD3
from tests.episodic.helpers import Echo, make_rollout
from tests.offpolicy.helpers import SPACES, Follow, box_rollout
from tests.processes import ROOT

CHOICES = Spaces(SPACES.observation, gym.spaces.Discrete(4, start=5))
TINY = {"model.hidden": [8], "algo_settings": {"batch": 4, "random_steps": 0, "buffer_size": 100}}
QUICK = {
    "total_steps": 1200,
    "workers": {"count": 0, "envs": 4},
    "model.hidden": [32],
    "optim.lr": 0.01,
    "loss.gamma": 0.5,
    "log.console": False,
    "algo_settings": {"batch": 64, "random_steps": 400, "updates_per_step": 0.4},
}


def build(kind, settings=(), spaces=None):
    spaces = spaces or (CHOICES if issubclass(kind, DQN) else SPACES)
    return build_algorithm(a3c.load_config(None, TINY | {"algo": kind} | dict(settings)), spaces, RunContext())


def rollout_for(kind, rewards, **keywords):
    return (make_rollout if issubclass(kind, DQN) else box_rollout)(rewards, **keywords)


class Recording(DQN):
    def learn(self, batch):
        self.seen = batch
        return {}


def test_a_batch_by_hand():
    dqn = build(Recording, {"loss.gamma": 0.5, "reward.scale": 10, "algo_settings.batch": 50})
    dqn.update(make_rollout([[2, 4, 6]], truncated=[(0, 1)], terminated=[(0, 2)], actions=np.array([[3, 1, 0]])))
    assert dqn.seen.actions.dtype == torch.int64
    assert torch.column_stack(dqn.seen).unique(dim=0).tolist() == [
        [0, 0, 3, 1, 0, 20, 0.5],
        [0, 1, 1, -1, -1, 40, 0.5],
        [0, 2, 0, -1, -1, 60, 0],
    ]


def test_discrete_actions_are_uniform_in_the_warm_up_and_then_epsilon_greedy():
    dqn = build(Recording, {"algo_settings.random_steps": 4, "algo_settings.exploration_steps": 5})
    dqn.policy.body[0].bias1.data.copy_(torch.tensor([0, 0, 9, 0]))
    observations = np.zeros((1, 2))
    assert a3c.Policy(dqn.policy).probabilities(observations)[0] == pytest.approx([0.25] * 4, abs=1e-3)
    assert a3c.Policy(dqn.policy)(observations[0]) == 7
    dqn.update(make_rollout(np.ones((2, 2))))
    assert a3c.Policy(dqn.policy).probabilities(observations)[0] == pytest.approx([0.05, 0.05, 0.85, 0.05])


def test_box_actions_are_uniform_in_the_warm_up_and_then_noisy_within_their_bounds():
    td3 = build(TD3, {"algo_settings.random_steps": 4, "algo_settings.exploration_noise": 0.2})

    def drawn(bias):
        td3.policy.body[0].weight1.data.zero_()
        td3.policy.body[0].bias1.data.fill_(bias)
        outputs, _ = td3.policy.array_forward(np.zeros((4000, 2), np.float32), np.zeros((4000, 0)))
        return td3.policy.distribution.sample(outputs, None, np.random.default_rng(0))[0]

    assert np.histogram(drawn(9), 4, (-1, 1))[0].min() > 900
    td3.update(box_rollout(np.ones((2, 2))))
    assert (drawn(0).mean(), drawn(0).std()) == pytest.approx((0, 0.2), abs=0.01)
    assert (drawn(9) == 1).mean() == pytest.approx(0.5, abs=0.03)


class WithLooseParts(TD3):
    """It keeps its state in a bare tensor, a list and an optimiser that it made itself."""

    def __init__(self, policy, config, context):
        super().__init__(policy, config, context)
        self.total, self._heads = torch.zeros(()), [nn.Linear(2, 1), nn.Linear(2, 1)]
        self.others = {"adam": a3c.SharedAdam(self._heads[1].parameters())}

    def learn(self, batch):
        self.total += batch.rewards.sum()
        self.others["adam"].zero_grad()
        (loss := self._heads[1](batch.states).square().mean()).backward()
        self.others["adam"].step()
        return super().learn(batch) | {"total": self.total.item(), "head": loss.item()}


@pytest.mark.parametrize("kind", [TD3, DQN, WithLooseParts])
def test_a_restored_subclass_continues_bit_for_bit(tmp_path, kind):
    settings = {"algo_settings.buffer_size": 7, "algo_settings.updates_per_step": 0.8}
    first, second = build(kind, settings), build(kind, settings | {"seed": 1})
    rollout = rollout_for(kind, np.arange(12).reshape(6, 2))
    first.update(rollout)
    save_checkpoint(tmp_path / "state.pt", {"format_version": 3, **first.state_dict()})
    second.policy.load_state_dict(first.policy.state_dict())
    second.load_state_dict(load_checkpoint(tmp_path / "state.pt"))
    assert resolve(first.update(rollout)) == resolve(second.update(rollout))
    assert all(map(torch.equal, first.policy.weights(), second.policy.weights()))


def test_a_checkpoint_that_lacks_a_part_or_has_other_shapes_is_named():
    with pytest.raises(CheckpointError, match="has no total, which WithLooseParts now has"):
        build(WithLooseParts).load_state_dict(build(TD3).state_dict())
    with pytest.raises(CheckpointError, match="critics does not fit"):
        build(TD3, {"model.value_hidden": [3]}).load_state_dict(build(TD3).state_dict())


def test_a_subclasss_critics_and_learning_rates_follow_the_config():
    first, second = (build(TD3, {"reward.scale": scale, "optim.schedule": "linear"}) for scale in (2, 20))
    first.update(box_rollout(np.ones((3, 2))), progress=0.75)
    assert first.actor_optimizer.optimizer.param_groups[0]["lr"] == first.config.optim.lr / 4
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    inputs = torch.ones(1, 2), torch.ones(1, 1)
    for name in ("critics", "target_critics"):
        torch.testing.assert_close(getattr(second, name)(*inputs), 10 * getattr(first, name)(*inputs))


class OtherSettings(TD3):
    class Settings(a3c.Settings):
        tau: float = 0.1


class OtherPolicy(TD3):
    @classmethod
    def build_policy(cls, config, spaces):
        return a3c.ActorCritic(spaces.observation, spaces.action)


class Silent(TD3):
    def learn(self, batch):
        super().learn(batch)


@pytest.mark.parametrize(
    ("settings", "env", "message"),
    [
        ({"algo": TD3}, "CartPole-v1", "TD3 needs a Box action space"),
        ({"algo": DQN}, "Pendulum-v1", "DQN needs a Discrete action space"),
        ({"algo": DQN}, "Taxi-v4", "does not read action masks"),
        ({"algo": a3c.OffPolicy}, "Pendulum-v1", "must define learn"),
        ({"algo": OtherSettings}, "Pendulum-v1", "subclass of a3c.OffPolicySettings"),
        ({"algo": OtherPolicy}, "Pendulum-v1", "replace only its body"),
        ({"algo": Silent}, "Pendulum-v1", "Silent.learn must return a dict"),
        ({"algo": TD3, "algo_settings.batch": 0}, "Pendulum-v1", "algo_settings: batch"),
        ({"algo": TD3, "algo_settings.buffer_size": 10**10}, "Pendulum-v1", r"algo_settings\.buffer_size: .* GB"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, env, message):
    with pytest.raises(a3c.InputError, match=message):
        a3c.train(QUICK | settings | {"run_dir": tmp_path, "env.id": env})


@pytest.mark.parametrize(("kind", "env", "has_critics"), [(TD3, Follow, True), (DQN, Echo, False)])
def test_keys_that_are_not_read_get_a_warning(tmp_path, caplog, kind, env, has_critics):
    keys = {"sac.tau": 0.5, "loss.entropy_coef": 0.5, "model.value_hidden": [4], "reward.scale": 2}
    a3c.train(QUICK | keys | {"algo": kind, "total_steps": 16, "run_dir": tmp_path}, env)
    (warning,) = (record.getMessage() for record in caplog.records if "no effect" in record.getMessage())
    assert [key in warning for key in keys] == [True, True, not has_critics, False]
    assert "lower algo_settings.random_steps" in caplog.text


@pytest.mark.parametrize(
    ("kind", "env", "settings", "lowest", "highest"),
    [
        (TD3, Follow, {"workers.count": 1}, -1.5, 0),
        (TD3, Follow, {"algo_settings.actor_every": 10**6}, -20, -3.5),
        (DQN, Echo, {}, 4, 4),
        (DQN, Echo, {"optim.lr": 0, "seed": 1}, 0, 3),
    ],
)
def test_the_examples_learn_a_tiny_env(tmp_path, kind, env, settings, lowest, highest):
    a3c.train(QUICK | {"algo": kind, "run_dir": tmp_path} | settings, env)
    assert lowest <= a3c.evaluate(tmp_path / "checkpoints/last.pt")["mean_reward"] <= highest


def test_a_resumed_run_keeps_its_buffer_and_takes_a_new_amount_of_exploration(tmp_path):
    a3c.train(QUICK | {"algo": TD3, "total_steps": 480, "run_dir": tmp_path}, Follow)
    assert RunFolder(tmp_path).read_config().algo_settings.keys() == TD3.Settings.model_fields.keys()
    a3c.resume(tmp_path, {"total_steps": 640, "algo_settings.exploration_noise": 0.5})
    checkpoint = load_checkpoint(tmp_path / "checkpoints/last.pt")
    assert (checkpoint["algorithm"]["gradient_updates"], checkpoint["algorithm"]["replay"]["count"]) == (96, 640)
    assert checkpoint["policy"]["exploration"] == 0.5


@pytest.mark.lengthy
@pytest.mark.parametrize(("kind", "env"), [(TD3, "Pendulum-v1"), (DQN, "CartPole-v1")])
def test_a_subclass_exports_to_onnx(tmp_path, kind, env):
    onnxruntime = pytest.importorskip("onnxruntime")
    folder = a3c.train(QUICK | {"algo": kind, "total_steps": 480, "run_dir": tmp_path / "run", "env.id": env}).run_dir
    assert main(["export", str(folder), "--out", str(tmp_path / "policy.onnx")]) == 0
    observations = np.random.default_rng(0).normal(0, 0.3, (20, *gym.make(env).observation_space.shape)).astype("f")
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": observations})
    np.testing.assert_allclose(actions, a3c.load_policy(folder, greedy=True).act(observations)[0], atol=1e-4)


@pytest.mark.parametrize(
    "seed",
    [pytest.param(11, marks=pytest.mark.lengthy), *(pytest.param(s, marks=pytest.mark.slow) for s in range(12, 16))],
)
@pytest.mark.timeout(600)
def test_the_td3_example_solves_pendulum(tmp_path, seed):
    a3c.train(a3c.load_config(ROOT / "examples/td3.yaml", {"seed": seed, "run_dir": tmp_path}))
    assert a3c.evaluate(tmp_path, episodes=100, seed=10_000)["mean_reward"] >= -200


class Stateful(TD3):
    def __init__(self, policy, config, context):
        super().__init__(policy, config, context)
        self.tau, self.sigma, self.counts, self.average = self.settings.tau, np.float32(1), np.zeros(2), None
        self.nested, self.again = [[torch.zeros(1)]], [self.critics]
        self.listed = nn.ModuleList([self.make_critics(1)])

    def learn(self, batch):
        self.sigma, self.average = self.sigma / 2, torch.full((3,), 7.0)
        self.counts += 1
        self.nested[0][0] += 1
        return {}


def test_what_learning_changed_is_restored_and_the_rest_follows_the_config(tmp_path):
    first, second = build(Stateful), build(Stateful, {"algo_settings.tau": 0.5})
    first.update(box_rollout([[1.0], [2.0]]))
    torch.save(first.state_dict(), tmp_path / "state.pt")
    second.load_state_dict(torch.load(tmp_path / "state.pt"))
    assert (second.tau, second.sigma, second.nested[0][0].item()) == (0.5, 0.25, 2)
    assert (second.counts.tolist(), second.average.tolist()) == ([2, 2], [7, 7, 7])


def test_each_critic_is_rescaled_once_wherever_it_is_held():
    algorithm = build(Stateful)
    inputs = torch.ones(1, algorithm.policy.state_features), torch.ones(1, algorithm.policy.action_size)
    before = [critics(*inputs) for critics in (algorithm.critics, algorithm.listed[0])]
    algorithm.rescale_values(10)
    after = [critics(*inputs) / 10 for critics in (algorithm.critics, algorithm.listed[0])]
    torch.testing.assert_close(after, before)


def test_nested_overrides_of_own_settings_change_only_themselves():
    config = a3c.load_config(None, TINY | {"algo": TD3})
    assert config.updated({"algo_settings": {"tau": 0.1}}).algo_settings == TINY["algo_settings"] | {"tau": 0.1}
    assert config.updated({"algo": DQN, "algo_settings": {"tau": 0.1}}).algo_settings == {"tau": 0.1}


def test_a_shipped_section_cannot_be_extended_and_a_metric_must_be_a_number():
    with pytest.raises(a3c.InputError, match=r"must subclass a3c\.Settings; the ppo\.\* keys"):
        type("Mine", (a3c.PPO,), {"Settings": type("Settings", (a3c.PPO.Settings,), {"__module__": __name__})})
    with pytest.raises(a3c.InputError, match="metric my/q must be a single number"):
        resolve({"my/q": torch.ones(2)})
