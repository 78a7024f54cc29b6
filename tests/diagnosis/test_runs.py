"""Whole runs are set beside a random policy, and told what is wrong."""

import json
import os
import threading
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

import a3c
from a3c.cli import main
from a3c.training.playing import DIAGNOSIS_SEED
from benchmarks.broken_envs import unrewarded
from tests.tiny_envs import Constant, Identity


@pytest.fixture(autouse=True)
def _limited_by_steps_alone(monkeypatch):
    monkeypatch.setattr("a3c.training.diagnosis.diagnosing._LEAST_SECONDS", 60)
    monkeypatch.setattr("a3c.training.diagnosis.diagnosing._LONGEST_USUAL_SECONDS", 60)


def report_of(run_dir):
    return Path(run_dir, "report.html").read_text(encoding="utf-8")


def test_a_broken_env_is_named_in_the_terminal_the_summary_and_the_report(tmp_path, capsys, caplog):
    words = ["env.id=benchmarks.broken_envs:numb", "env.kwargs.id=CartPole-v1", "total_steps=2048", "workers.count=0"]
    assert main([*words, f"run_dir={tmp_path}"]) == 0
    summary, printed = json.loads((tmp_path / "summary.json").read_bytes()), capsys.readouterr().out
    random = summary["against_random"]["random"]
    figures = "{:.4g} ({} episodes, 95% interval {:.4g} to {:.4g})".format(
        random["mean"], random["episodes"], *random["interval"]
    )
    for shown in (printed, report_of(tmp_path)):
        assert "Not clearly better than a random policy" in shown
        assert f"andom policy: {figures}" in shown
    assert "diagnosis: the actions have no effect\n" in printed
    assert summary["diagnoses"]["idle_actions"] in caplog.text
    assert summary["diagnoses"]["idle_actions"] in report_of(tmp_path)

    del summary["against_random"], summary["diagnoses"]  # as in a run of an earlier release
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    assert main(["report", str(tmp_path)]) == 0
    assert "random policy" not in report_of(tmp_path)


@pytest.mark.parametrize(("rate", "verdict"), [(0.01, "better"), (0, "level")])
def test_only_a_run_that_learns_beats_a_random_policy(configure, rate, verdict):
    result = a3c.train(configure({"total_steps": 4096, "optim.lr": rate, "eval.greedy": False}), Identity)
    compared = result.summary["against_random"]
    assert (compared["verdict"], result.summary["diagnoses"]) == (verdict, {})
    assert compared["random"]["interval"][0] < 1 / 3 < compared["random"]["interval"][1]
    assert ("No fault of the env was found" in report_of(result.run_dir)) == (verdict == "level")


class Aiming(Constant):
    """Pays for actions near 0, which is where an untrained policy's greedy ones are."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation * self.steps / 5, -float(action[0] ** 2), *rest


def test_a_good_policy_is_not_hidden_by_the_noise_of_its_training(configure):
    compared = a3c.train(configure({"optim.lr": 0}), Aiming).summary["against_random"]
    assert (compared["verdict"], compared["agent"]["played_in"]) == ("better", "evaluation")
    assert compared["random"]["mean"] == pytest.approx(-5 / 3, abs=0.25)


class CloseArms(gym.Env):
    """A bandit whose better arm leads by a quarter of the noise, which a hundred episodes cannot show."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 0.25 * action + self.np_random.normal(), True, False, {}


@pytest.mark.lengthy
def test_a_small_lead_is_shown_by_many_short_episodes(configure):
    summary = a3c.train(configure({"total_steps": 16_384, "eval.greedy": True}), CloseArms).summary
    compared = summary["against_random"]
    assert (compared["verdict"], summary["diagnoses"]) == ("better", {})
    assert compared["agent"]["episodes"] == compared["random"]["episodes"] > 1000


def test_where_no_episode_ends_the_steps_are_compared(configure):
    class Endless(Aiming):
        def step(self, action):
            self.steps %= 4
            return super().step(action)

    result = a3c.train(configure({"optim.lr": 0}), Endless)
    compared = result.summary["against_random"]
    assert (compared["verdict"], compared["random"]["steps"], compared["agent"]["steps"]) == ("better", 250, 250)
    assert compared["random"]["mean"] == pytest.approx(-1 / 3, abs=0.06)
    assert "a step (250 steps, 95% interval" in report_of(result.run_dir)


class Sleeping(Aiming):
    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


def test_a_slow_env_is_played_only_for_its_share_of_the_time(configure, monkeypatch):
    monkeypatch.setattr("a3c.training.diagnosis.diagnosing._LEAST_SECONDS", 0)
    summary = a3c.train(configure({"total_steps": 16, "workers.envs": 2}), Sleeping).summary
    assert summary["against_random"]["verdict"] == "unclear"
    assert summary["diagnoses"] == {}


class Exclusive(Aiming):
    """Only one can be open at a time, and `pay` sets what its steps earn."""

    def __init__(self, lock):
        super().__init__()
        self.lock, self.wage = Path(lock), 0.0
        self.lock.touch(exist_ok=False)

    def pay(self, wage):
        self.wage = wage

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.wage, *rest

    def close(self):
        self.lock.unlink()


@pytest.mark.parametrize("workers", [0, 1])
def test_the_random_policy_waits_for_the_only_env_and_gets_its_calls(configure, tmp_path, workers):
    class Pays(a3c.Callback):
        def on_start(self, run):
            run.call_envs("pay", 3.0)

    config = configure({"workers.count": workers, "workers.envs": 1, "total_steps": 64})
    summary = a3c.train(config, partial(Exclusive, tmp_path / "lock"), callbacks=[Pays()]).summary
    assert summary["against_random"]["random"]["mean"] == 15
    assert not (tmp_path / "lock").exists()


class Fragile(Aiming):
    """Ends its process under the seeds of a diagnosis, or only raises."""

    def __init__(self, exits):
        super().__init__()
        self.exits = exits

    def reset(self, *, seed=None, options=None):
        if seed == DIAGNOSIS_SEED:
            os._exit(1) if self.exits else 1 / 0
        return super().reset(seed=seed)


@pytest.mark.parametrize(("workers", "reason"), [(0, "raised ZeroDivisionError"), (1, "ended its process")])
def test_an_env_that_fails_in_random_play_does_not_fail_the_run(configure, caplog, workers, reason):
    summary = a3c.train(configure({"workers.count": workers}), partial(Fragile, exits=workers)).summary
    assert (summary["status"], "best" in summary, "against_random" in summary) == ("finished", True, False)
    assert f"not compared with a random policy, because an env {reason}" in caplog.text


def test_a_stopped_run_and_its_continuation_are_both_compared(configure, monkeypatch):
    monkeypatch.setattr("a3c.training.diagnosis.diagnosing._SECONDS_AFTER_A_STOP", 60)
    stop = threading.Event()

    class Stops(a3c.Callback):
        every_steps = 512

        def on_step(self, run):
            stop.set()
            run._learner.stop.wait(30)  # the run polls the event, and so short a run could finish between two polls

    first = a3c.train(configure({"total_steps": 2048}), stop=stop, callbacks=[Stops()])
    second = a3c.resume(first.run_dir)
    assert (first.status, second.status) == ("stopped", "finished")
    before, after = (run.summary["against_random"]["random"]["episodes"] for run in (first, second))
    assert 5 <= before < after  # a longer run affords more


@pytest.mark.parametrize(("reads_rewards", "diagnoses"), [(True, ["constant_reward"]), (False, [])])
def test_an_env_needs_no_reward_if_the_algorithm_reads_none(configure, monkeypatch, reads_rewards, diagnoses):
    monkeypatch.setattr(a3c.PPO, "may_see_rewards", reads_rewards)
    summary = a3c.train(configure({"algo": "ppo"}), partial(unrewarded, "CartPole-v1")).summary
    assert (list(summary.get("diagnoses", ())), "against_random" in summary) == (diagnoses, reads_rewards)


@pytest.mark.parametrize("more", [{}, {"eval.every_steps": 512}])
def test_a_time_share_of_zero_plays_no_random_policy(configure, caplog, more):
    assert "against_random" not in a3c.train(configure({"eval.time_share": 0, **more})).summary
    assert "no effect" not in caplog.text
