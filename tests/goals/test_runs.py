"""Whole runs on envs with goals."""

import json
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium import wrappers

import a3c
from a3c.cli import main
from a3c.config.stored import stored_config
from a3c.errors import NonFiniteError
from a3c.tracking.run_folder import RunFolder
from tests.goals import checking
from tests.goals.envs import Bits, EndlessLine, Line, Reach, goal_space

QUICK = {"algo": "dqn", "total_steps": 256, "dqn.random_steps": 64, "dqn.updates_per_step": 0.1, "eval.time_share": 0}


def relabelled_shares(run_dir):
    return [row["train/relabelled"] for row in RunFolder(run_dir).read_history() if "train/relabelled" in row]


def success_rate(tmp_path, env, settings):
    quiet = {"workers.count": 0, "log.console": False, "eval.time_share": 0, "run_dir": tmp_path}
    assert a3c.train(settings | quiet, env).summary["compiled"]["learning"]
    return a3c.evaluate(tmp_path, episodes=100, greedy=True)["success_rate"]


@pytest.mark.lengthy
@pytest.mark.parametrize("control", [{}, {"dqn.hindsight": 0}], ids=["defaults", "control"])
def test_untuned_dqn_flips_twelve_bits_but_not_without_hindsight(tmp_path, control):
    rate = success_rate(tmp_path, Bits, {"algo": "dqn", "total_steps": 20_000, "dqn.search_steps": 0} | control)
    assert rate < 0.2 if control else rate > 0.9


@pytest.mark.lengthy
@pytest.mark.parametrize("control", [{}, {"sac.hindsight": 0}], ids=["defaults", "control"])
def test_untuned_sac_reaches_a_small_target_but_not_without_hindsight(tmp_path, control):
    rate = success_rate(tmp_path, Reach, {"algo": "sac", "total_steps": 30_000} | control)
    assert rate < 0.2 if control else rate > 0.9


def test_goals_stay_within_their_episodes_with_several_workers_a_restart_and_resuming(configure, tmp_path):
    workers = {"workers.count": 2, "algo_settings.asynchronous": True, "rollout.batch": 20}
    dies = {"env.kwargs.dies_once": str(tmp_path / "died")}
    result = a3c.train(configure(checking.SETTINGS).updated(workers, dies, {"total_steps": 3000}))
    assert result.summary["worker_restarts"] >= 1
    a3c.resume(result.run_dir, {"total_steps": 3400, "algo_settings.buffer_size": 500, "workers.count": 0})
    assert min(shares := relabelled_shares(result.run_dir)) > 0.5
    assert np.mean(shares) == pytest.approx(0.78, abs=0.06)


@pytest.mark.lengthy
@pytest.mark.linux
def test_workers_on_ray_label_their_episodes(configure, tmp_path, monkeypatch):
    pytest.importorskip("ray", reason="needs the ray extra")
    offline = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("cannot make the namespace that keeps Ray off the network")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    config = configure(checking.SETTINGS | {"workers.backend": "ray", "workers.count": 2})
    script = "import a3c, json, sys; a3c.train(a3c.load_config(None, json.loads(sys.argv[1])))"
    subprocess.run([*offline, sys.executable, "-c", script, json.dumps(config.given("json"))], check=True)
    assert min(relabelled_shares(config.run_dir)) > 0.5


def test_a_sweep_may_search_the_share_that_is_relabelled(configure, tmp_path):
    (tmp_path / "base.yaml").write_text(yaml.dump(configure(checking.SETTINGS).given("json") | {"run_dir": None}))
    search = {"method": "grid", "parameters": {"algo_settings.hindsight": {"values": [0, 1]}}}
    (tmp_path / "sweep.yaml").write_text(yaml.dump(search))
    assert main(["sweep", str(tmp_path / "sweep.yaml"), f"--config={tmp_path}/base.yaml", f"run_dir={tmp_path}"]) == 0
    assert [relabelled_shares(tmp_path / f"trial-00{n}")[-1] for n in (1, 2)] == pytest.approx([0, 1], abs=0.1)


def test_a_resumed_run_may_turn_hindsight_on_and_off(configure):
    run_dir = a3c.train(configure(checking.SETTINGS).updated({"algo_settings.hindsight": 0})).run_dir
    latest = [relabelled_shares(run_dir)[-1]]
    for steps, share in ((2048, 1), (2400, 0)):
        a3c.resume(run_dir, {"total_steps": steps, "algo_settings.hindsight": share})
        latest.append(relabelled_shares(run_dir)[-1])
    assert latest == pytest.approx([0, 1, 0], abs=0.1)


def test_a_run_of_an_earlier_format_does_not_relabel():
    assert stored_config({"algo": "sac", "model": {}}, 2).sac.hindsight == 0


def test_a_seed_gives_the_same_weights(configure):
    first, second = (a3c.load_policy(a3c.train(configure(QUICK), Bits).run_dir).network for _ in range(2))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_the_warm_up_does_not_search_for_a_reward_that_hindsight_gives(tmp_path):
    config = {"algo": "dqn", "total_steps": 8000, "dqn.updates_per_step": 0.01, "workers.count": 0, "run_dir": tmp_path}
    a3c.train(config | {"eval.time_share": 0, "log.console": False}, EndlessLine)
    assert RunFolder(tmp_path).read_history()[-1]["train/gradient_updates"] == 70


@pytest.mark.parametrize(("env", "algo"), [(Bits, "dqn"), (Reach, "sac")])
def test_auto_chooses_a_replay_buffer_however_cheap_the_steps(capsys, env, algo):
    words = [f"env.id={env.__module__}:{env.__name__}", "total_minutes=600", "workers.count=0", "--dry-run"]
    assert main(words) == 0
    printed = capsys.readouterr().out
    assert yaml.safe_load(printed)["algo"] == algo
    assert "relabel them in hindsight" in printed


def test_the_success_rate_is_shown_with_the_reward(tmp_path, capsys):
    words = ["env.id=tests.goals.envs:Bits", "env.kwargs.bits=2", "workers.count=0", f"run_dir={tmp_path}"]
    assert main([*words, *(f"{key}={value}" for key, value in QUICK.items())]) == 0
    summary, printed = RunFolder(tmp_path).read_summary(), capsys.readouterr()
    assert 0 < (rate := summary["success_rate"]) == summary["episode"]["is_success"] < 1
    assert f"success rate {rate:.0%}" in printed.out
    assert "relabelled with those that were achieved" in printed.err
    report = (tmp_path / "report.html").read_text("utf-8")
    assert f"a success rate of {rate:.0%}" in report
    assert "Success rate of the last 100 training episodes" in report
    assert main(["evaluate", str(tmp_path)]) == 0
    assert "Success rate " in capsys.readouterr().out


@pytest.mark.lengthy
def test_an_exported_policy_reads_the_goal(configure, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    run_dir = a3c.train(configure(QUICK | {"model.normalize_observations": True}), Bits).run_dir
    assert main(["export", str(run_dir), "--out", str(tmp_path / "policy.onnx")]) == 0
    session, policy = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), a3c.load_policy(run_dir, greedy=True)
    bits = np.random.default_rng(0).integers(2, size=(2, 50, 12)).astype(np.float32)
    actions = session.run(None, {each.name: part for each, part in zip(session.get_inputs(), bits, strict=True)})[0]
    expected, _ = policy.act({"achieved_goal": bits[0], "desired_goal": bits[1]}, policy.initial_state(50))
    np.testing.assert_array_equal(actions, expected)


class NoFunction(EndlessLine):
    compute_reward = None

    def reward(self, achieved, desired):
        return -1.0


class Remembers(EndlessLine):
    distance = 0.0

    def compute_reward(self, achieved_goal, desired_goal, info):
        before, self.distance = self.distance, abs(achieved_goal - desired_goal).sum()
        return before - self.distance


class Raises(NoFunction):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["absent"]


class Hurried(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.steps * super().compute_reward(achieved_goal, desired_goal, info)


def relative():
    def change(seen):
        return seen | {"desired_goal": seen["desired_goal"] - seen["achieved_goal"]}

    return wrappers.TransformObservation(Line(), change, None)


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (NoFunction, "the env has no compute_reward"),
        (Remembers, "compute_reward gives different results"),
        (Hurried, "reads state of the env that changes"),
        (Raises, "gave no number: KeyError: 'absent'"),
        (relative, "in different forms"),
        (lambda: wrappers.FilterObservation(Line(), ["desired_goal"]), "a wrapper hides achieved_goal"),
        (lambda num_envs: wrappers.vector.ClipReward(gym.vector.SyncVectorEnv([Line] * num_envs), -1), "hides compute"),
    ],
)
def test_goals_that_cannot_be_relabelled_are_reported(configure, caplog, env, reason):
    a3c.train(configure(QUICK | {"dqn.hindsight": 0}), env)
    assert "not relabelled" not in caplog.text
    assert a3c.train(configure(QUICK), env).status == "finished"
    assert "not relabelled in hindsight, because" in caplog.text
    assert reason in caplog.text


def test_a_compute_reward_that_ignores_its_goal_misleads_no_batch(configure, caplog, monkeypatch):
    class OwnGoal(EndlessLine):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return super().compute_reward(achieved_goal, self.seen["desired_goal"], info)

    monkeypatch.setattr("a3c.algorithms.off_policy.hindsight.relabelling._PATIENCE", 100)
    assert not any(relabelled_shares(a3c.train(configure(checking.SETTINGS), OwnGoal).run_dir))
    assert caplog.text.count("the same reward for every goal") == 1


def test_a_reward_that_is_not_finite_at_the_goal_is_named(configure):
    class Inverse(EndlessLine):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return np.where(achieved_goal == desired_goal, np.inf, 0)[..., 0]

    with pytest.raises(NonFiniteError, match="compute_reward is not finite"):
        a3c.train(configure(QUICK), Inverse)


def test_the_key_is_reported_where_it_has_no_effect(configure, caplog):
    a3c.train(configure(QUICK | {"dqn.hindsight": 0.5}))
    assert "dqn.hindsight has no effect, because the observations have no achieved_goal" in caplog.text
    pebble = {"algo": "pebble", "sac.hindsight": 0.5, "total_steps": 64, "eval.time_share": 0}
    run_dir = a3c.train(configure(pebble), Reach).run_dir
    assert "sac.hindsight has no effect, because pebble must not act on the env's compute_reward" in caplog.text
    assert "label_steps" not in torch.load(run_dir / "checkpoints/last.pt")["algorithm"]


def test_goals_beside_mixed_actions_or_a_list_are_left_to_ppo(configure):
    class Mixed(EndlessLine):
        action_space = gym.spaces.Dict(gear=gym.spaces.Discrete(2), speed=gym.spaces.Box(0, 1))

    def listing():
        space = goal_space(Line.observation_space["desired_goal"], rocks=gym.spaces.Sequence(gym.spaces.Box(0, 1)))
        return wrappers.TransformObservation(Line(), lambda seen: seen | {"rocks": (np.ones(1, np.float32),)}, space)

    auto = {"algo": "auto", "defaults": "adapted", "total_steps": 64, "eval.time_share": 0}
    for env in (Mixed, listing):
        run = RunFolder(a3c.train(configure(auto), env).run_dir)
        assert run.read_config().algo == "ppo"


def test_an_env_that_outlives_the_run_is_left_as_it_was(configure):
    env = Line()
    a3c.train(configure(QUICK | {"workers.envs": 1}), lambda: env)
    assert not {"step", "reset"} & vars(env).keys()
