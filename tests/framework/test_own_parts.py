"""A user's own algorithm, loss term and network."""

import ast
import json
import os
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import a3c
from a3c.algorithms.base import resolve
from a3c.cli import main
from a3c.tracking.checkpoints import load_checkpoint
from a3c.tracking.run_folder import RunFolder
from examples.custom_network import CalmPPO, Net
from tests.episodic.helpers import build, make_rollout
from tests.framework.parts import logged
from tests.kernels.helpers import Random, rollouts, shake
from tests.processes import MAIN, ROOT, run
from tests.release.dqn import DQN

CARTPOLE = gym.make("CartPole-v1")
DQN_CONFIG = ROOT / "tests/release/dqn.yaml"  # the example as it was released, on the plain `a3c.Algorithm`


@pytest.mark.lengthy
def test_the_dqn_example_solves_cartpole(tmp_path):
    assert run([*MAIN, "--config", "examples/dqn.yaml", f"run_dir={tmp_path}"], ROOT).returncode == 0
    result = json.loads(run([*MAIN, "evaluate", tmp_path, "--episodes=100", "--json"], ROOT).stdout)
    assert result["mean_reward"] >= 475


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_the_examples_use_only_public_names(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and getattr(node.value, "id", 0) == "a3c"}
    assert used <= set(a3c.__all__)
    assert "from a3c" not in path.read_text()
    assert "import a3c." not in path.read_text()


def test_own_settings_are_checked_stored_whole_and_survive_resuming_with_workers(configure):
    config = configure({"total_steps": 256, "workers.count": 1, "algo_settings.tau": "1e-1"}, DQN_CONFIG)
    folder = a3c.train(config).run_dir
    assert RunFolder(folder).read_config().algo_settings == DQN.Settings(tau=0.1).model_dump() | {
        key: value for key, value in config.algo_settings.items() if key != "tau"
    }
    assert main(["--resume", str(folder), "total_steps=512", "algo_settings.exploration_steps=1024"]) == 0
    assert logged(folder, "train/epsilon")[512] == 0.5
    assert load_checkpoint(folder / "checkpoints/last.pt")["algorithm"]["count"] == 512
    with pytest.raises(a3c.InputError, match="algo_settings: unknown key 'taus'; the nearest is 'tau'"):
        a3c.train(configure({"algo_settings.taus": 1}, DQN_CONFIG))


class Forgetful(DQN):
    def __init__(self, policy, config, context):
        self.policy = policy


@pytest.mark.parametrize(
    ("algo", "message"),
    [
        ("td3", "algo: should be a3c, .* or module:Class"),
        ("math:sqrt", "not a subclass of a3c.Algorithm"),
        (a3c.Algorithm, "must define load_state_dict, state_dict, update"),
        (Forgetful, r"must call super\(\).__init__"),
    ],
)
def test_a_wrong_algorithm_is_named(configure, algo, message):
    with pytest.raises(a3c.InputError, match=message):
        a3c.train(configure({"algo": algo}))


def test_next_observations_at_an_episodes_end_are_its_last():
    rollout = make_rollout(np.zeros((2, 2)), terminated=[(0, 1)], truncated=[(1, 0)])
    assert rollout.next_observations.tolist() == [[[1, 0], [-1, -1]], [[-1, -1], [2, 1]]]


@pytest.mark.parametrize("recurrent", [None, "gru"])
@pytest.mark.parametrize("kind", [a3c.A3C, a3c.A2C, a3c.PPO])
def test_an_extra_term_that_is_an_entropy_bonus_equals_that_bonus(kind, recurrent):
    class Own(kind):
        def extra_loss(self, batch):
            assert len({len(part) for part in batch}) == 1
            return -0.3 * torch.distributions.Categorical(logits=batch.outputs).entropy().mean()

    env, settings = Random("vector", "discrete"), {"model.recurrent": recurrent, "optim.eps": 0.02}
    name = kind.__name__.lower()
    own = build(settings | {"algo": name, "loss.entropy_coef": 0}, env.spaces)
    own = Own(own.policy, own.gradient_step.optimizer, own.config)
    built_in = build(settings | {"algo": name, "loss.entropy_coef": 0.3}, env.spaces)
    for side in (own, built_in):
        shake(side.policy)
    (rollout,) = rollouts(own, lambda: Random("vector", "discrete"), 8, 9, 1)
    found, expected = (resolve(side.update(rollout)) for side in (own, built_in))
    assert found["train/loss_extra"] == pytest.approx(expected["train/loss_entropy"], rel=1e-3)
    torch.testing.assert_close(own.policy.state_dict(), built_in.policy.state_dict(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("kind", [a3c.A3C, a3c.A2C, a3c.PPO, a3c.Hogwild])
def test_a_subclass_has_its_runs_context_from_its_constructor_on(configure, kind):
    class Own(kind):
        def __init__(self, model, optimizer, config):
            super().__init__(model, optimizer, config)
            (self.context.run_dir / "constructed").touch()

        def extra_loss(self, batch):
            (self.context.run_dir / "updated").touch()

    folder = a3c.train(configure({"algo": Own, "workers.count": 0, "total_steps": 1})).run_dir
    assert {"constructed", "updated"} <= {path.name for path in folder.iterdir()}


def test_an_algorithm_that_is_built_by_hand_has_a_context_without_a_folder():
    model = a3c.ActorCritic(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2))
    context = a3c.PPO(model, a3c.SharedAdam(model.parameters()), a3c.load_config(None, {})).context
    assert (context.device.type, context.run_dir, context.stop.is_set()) == ("cpu", None, False)


class PushLeft(a3c.Hogwild):
    def extra_loss(self, batch):
        (self.context.run_dir / f"updated by {os.getpid()}").touch()
        return -100 * batch.outputs.log_softmax(1)[:, 0].mean()


def test_an_extra_term_runs_in_hogwilds_workers(configure):
    folder = a3c.train(configure({"algo": PushLeft, "workers.count": 1, "optim.lr": 0.01, "total_steps": 4096})).run_dir
    assert a3c.load_policy(folder / "checkpoints/last.pt").probabilities(np.zeros((1, 4)))[0, 0] > 0.99
    assert [path.name != f"updated by {os.getpid()}" for path in folder.glob("updated by *")] == [True]


@pytest.mark.lengthy
def test_the_custom_network_example_learns_and_exports(configure, tmp_path):
    run = a3c.train(configure({"algo": CalmPPO, "model.network": Net, "stop_reward": 150}, "ppo_cartpole"))
    assert (run.status, run.summary["compiled"]["reason"]) == ("solved", "Net has no kernel")
    assert a3c.evaluate(run.run_dir)["mean_reward"] > 100
    assert main(["export", str(run.run_dir), f"--out={tmp_path / 'agent.onnx'}"]) == 0


class Plain(nn.Module):
    def __init__(self, observation_space, action_space, outputs=1, blind=False):
        super().__init__()
        self.layers, self.blind = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, outputs + 1)), blind

    def forward(self, observations):
        both = self.layers(observations * (not self.blind))
        return both[:, :-1], both[:, -1]


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("algo", "action", "outputs", "blind"),
    [
        ("ppo", "box", 1, False),
        ("ppo", "box", 2, False),
        ("hogwild", "discrete", 3, False),
        ("a3c", "discrete", 3, True),
    ],
)
def test_a_plain_module_learns_and_a_blind_one_cannot(configure, algo, action, outputs, blind):
    settings = {"env.id": "tests.tiny_envs:Identity", "env.kwargs.action": action, "algo": algo, "workers.count": 1}
    model = {"network": Plain, "network_kwargs": {"outputs": outputs, "blind": blind}}
    folder = a3c.train(configure(settings | {"model": model, "total_steps": 12_000, "optim.lr": 0.01})).run_dir
    assert (a3c.evaluate(folder, episodes=100)["mean_reward"] > 0.8) != blind


def test_a_plain_module_in_a_hand_written_main():
    module, config = Net(CARTPOLE.observation_space, CARTPOLE.action_space), a3c.load_config("a3c_cartpole")
    with pytest.raises(a3c.InputError, match=r"wrap it as a3c\.ActorCritic"):
        a3c.Worker(module, "CartPole-v1")
    model = a3c.ActorCritic(CARTPOLE.observation_space, CARTPOLE.action_space, config.model, network=module)
    algorithm = a3c.A3C(model.share_memory(), a3c.SharedAdam(module.parameters(), lr=3e-3), config)
    pool, tracker = a3c.WorkerPool(a3c.Worker(model, "CartPole-v1", envs=64), 1), a3c.RewardTracker(80)
    a3c.Learner(algorithm, pool, tracker, total_steps=400_000).run()
    assert tracker.solved


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda *spaces: nn.Linear(4, 2), r"outputs \[N, 2\] and the values \[N\]; for N = 2 it gave \[\[2, 2\]\]"),
        (lambda space, _: Net(space, gym.spaces.Discrete(3)), r"it gave \[\[2, 3\], \[2, 1\]\]"),
        (lambda *spaces: nn.Linear(5, 2), "cannot read a batch"),
        (nn.Tanh, "must take the observation space, the action space"),
        (lambda *spaces: 3, "not a torch module"),
    ],
)
def test_a_wrong_network_is_named(configure, network, message):
    with pytest.raises(a3c.InputError, match=rf"model\.network: .*{message}"):
        a3c.train(configure({"model.network": network}))


def test_a_dict_may_hold_a_ready_module_or_a_local_class(tmp_path, caplog):
    class Local(nn.Flatten):
        def __init__(self, space):
            super().__init__()

    module, base = Net(CARTPOLE.observation_space, CARTPOLE.action_space), {"env.id": "CartPole-v1", "total_steps": 1}
    folder = a3c.train(base | {"model": {"network": module}, "optim.lr": 0, "run_dir": tmp_path / "a"}).run_dir
    torch.testing.assert_close(a3c.load_policy(folder).network.network.state_dict(), module.state_dict())
    folder = a3c.train(base | {"model.encoder": Local, "run_dir": tmp_path / "b"}).run_dir
    assert type(a3c.load_policy(folder).network.policy_trunk.encoder) is Local
    assert "model.encoder: Local exists only in this script" in caplog.text


@pytest.mark.lengthy
def test_the_port_from_sb3_works_is_no_longer_and_warns_of_its_class_in_main(tmp_path):
    done = run([sys.executable, "-m", "examples.from_sb3"], tmp_path)
    assert done.stdout == "Success rate: 1.0\n", done.stderr
    assert "model.encoder: Features exists only in this script, so no other program can load this run" in done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    assert RunFolder(folder).read_summary()["status"] == "solved"
    assert max(logged(folder, "curriculum/level").values()) > 1
    elsewhere = run([*MAIN, "evaluate", folder], tmp_path)
    assert (elsewhere.returncode, "exists only in the script that defined it" in elsewhere.stderr) == (2, True)
    ours, theirs = ((ROOT / f"examples/{name}.py").read_text().count("\n") for name in ("from_sb3", "sb3_original"))
    assert ours <= theirs


@pytest.mark.parametrize("recurrent", [None, "lstm"])
@pytest.mark.parametrize("action", ["discrete", "multidiscrete", "multibinary"])
def test_a_policys_probabilities_and_values_are_those_that_training_sees(action, recurrent):
    env = Random("dict", action, masked=True)
    algorithm = build({"algo": "a2c", "model": {"recurrent": recurrent, "value_hidden": [7]}}, env.spaces)
    policy = a3c.Policy(shake(algorithm.policy))
    _, rollout = rollouts(algorithm, lambda: Random("dict", action, masked=True), 6, 1, 2)
    first = {"z": rollout.observations["z"][0], "inner": {k: v[0] for k, v in rollout.observations["inner"].items()}}
    table, actions = policy.probabilities(first, rollout.initial_state, rollout.action_masks[0]), rollout.actions[0]
    assert not table[~rollout.action_masks[0]].any()
    if action == "multibinary":
        chosen = np.where(actions, table, 1 - table)
    else:
        chosen = np.take_along_axis(table, actions.reshape(6, -1) + ([0] if action == "discrete" else [0, 3, 5, 6]), 1)
    np.testing.assert_allclose(np.log(chosen).sum(1), rollout.log_probs[0], atol=1e-5)
    expected = algorithm.policy.unroll(rollout)[0].values.detach()
    np.testing.assert_allclose(policy.values(first, rollout.initial_state), expected, atol=1e-5)
    assert (algorithm.policy.policy_head.in_features, algorithm.policy.value_trunk.hidden[0].out_features) == (64, 7)


def test_what_a_policy_cannot_give_is_said():
    policy = a3c.Policy(build({"algo": "sac"}, Random("vector", "box").spaces).policy)
    for ask, message in ((policy.values, "no value function"), (policy.probabilities, "continuous")):
        with pytest.raises(a3c.InputError, match=message):
            ask(np.zeros((1, 5)))
