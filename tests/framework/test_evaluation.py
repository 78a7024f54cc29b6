"""Periodic evaluation, and the numbers in an episode's last info."""

import csv
import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
from a3c.cli import main
from a3c.experience import EpisodeInfos
from a3c.tracking.checkpoints import load_checkpoint
from a3c.vector import EnvSource
from tests.framework.parts import LEVELS, Climb, Levels, logged
from tests.tiny_envs import Constant


def test_evaluation_uses_separate_envs_and_changes_no_weight(configure):
    settings = {"eval": {"every_steps": 500, "episodes": 11, "kwargs": {"level": 7}}, "env.kwargs.length": 2}
    with_it, without = (
        a3c.train(configure(LEVELS | own), callbacks=[Climb()]) for own in (settings, {"env.kwargs.length": 2})
    )
    assert logged(with_it.run_dir, "eval/reward") == {512: 7, 1024: 7}
    assert with_it.summary["eval"] == {"reward": 7, "length": 2, "is_success": 1, "first_level": 7, "steps": 2}
    weights = (load_checkpoint(run.run_dir / "checkpoints/last.pt")["policy"] for run in (with_it, without))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


class Forgets(a3c.Callback):
    """Wipes the weights late in the run, so that the last policy is not the best."""

    every_steps = 1

    def on_step(self, run):
        if run.env_steps > 7000:
            for weights in run._learner.algorithm.policy.parameters():
                weights.data.zero_()


@pytest.mark.parametrize("greedy", [True, False])
def test_it_chooses_the_best_policy(configure, greedy):
    settings = {"algo": "a2c", "optim.lr": 0.05, "total_steps": 8192, "checkpoint.every_steps": 512}
    run = a3c.train(configure(settings | {"eval": {"every_steps": 512, "greedy": greedy}}), callbacks=[Forgets()])
    scores, best = logged(run.run_dir, "eval/reward"), load_checkpoint(run.run_dir / "checkpoints/best.pt")
    assert scores[best["env_steps"]] == best["score"] == max(scores.values()) > scores[8192]
    then = load_checkpoint(run.run_dir / f"checkpoints/step_{best['env_steps']}.pt")
    torch.testing.assert_close(best["policy"], then["policy"], rtol=0, atol=0)


@pytest.mark.parametrize(("training", "evaluated", "ending"), [(0, 5, ("solved", 256)), (5, 0, ("finished", 1024))])
def test_the_goal_is_held_against_it_alone_also_after_resuming(configure, training, evaluated, ending):
    settings = {"env.kwargs.level": training, "eval": {"every_steps": 256, "kwargs": {"level": evaluated}}}
    run = a3c.train(configure(LEVELS | settings | {"stop_reward": 5}))
    for summary in (run.summary, a3c.resume(run.run_dir).summary):
        assert (summary["status"], summary["env_steps"]) == ending


def test_pebble_is_evaluated_but_not_chosen_by_it(configure):
    run = a3c.train(configure({"total_steps": 100, "eval": {"every_steps": 50, "episodes": 1}}, "pebble_pendulum"))
    assert logged(run.run_dir, "eval/reward")
    assert not (run.run_dir / "checkpoints/best.pt").exists()


def test_wrong_arguments_for_its_envs_are_refused_before_training(configure):
    with pytest.raises(a3c.InputError, match=r"eval\.kwargs: .*levl"):
        a3c.train(configure(LEVELS | {"eval": {"every_steps": 10**6, "kwargs": {"levl": 1}}}))
    settings = {"env.id": "tests.tiny_envs:Identity", "eval": {"every_steps": 9, "kwargs": {"action": "box"}}}
    with pytest.raises(a3c.InputError, match=r"eval\.kwargs: the agent does not fit"):
        a3c.train(configure(settings))


class Talkative(Levels):
    """Every second episode of an env has a bonus."""

    episodes = 0

    def step(self, action):
        *result, _ = super().step(action)
        self.episodes += result[2]
        info = {
            "flag": np.True_,
            "steps": np.int8(self.steps),
            "scalar": np.array(2.5),
            "vector": np.ones(2),
            "reward": 9,
        }
        info |= {"text": "a", "nested": {"x": 1}, "total_profit": 3.0}
        return *result, info | ({} if self.episodes % 2 else {"bonus": self.episodes})


@pytest.mark.parametrize("is_vector", [False, True])
def test_which_values_of_the_last_info_are_sent(is_vector):
    def make_vector(count):
        return gym.vector.SyncVectorEnv([Talkative] * count, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)

    policy = a3c.ActorCritic(Levels.observation_space, Levels.action_space)
    worker = a3c.Worker(policy, EnvSource(make_vector) if is_vector else Talkative, envs=2, steps=4)
    worker.open(0)
    always = {"flag": [1, 1], "steps": [4, 4], "info_reward": [9, 9], "scalar": [2.5, 2.5]}
    for expected in (always, always | {"bonus": [2, 2]}, always):
        entries = worker.produce(worker.empty_rollout())
        (infos,) = (entry.values for entry in entries if isinstance(entry, EpisodeInfos))
        assert {name: values for name, values in infos.items() if values} == expected
        assert [entry for entry in entries if isinstance(entry, a3c.TotalProfit)] == [(3, 0)] * 2


def test_they_are_logged_and_evaluated(configure, capsys):
    run = a3c.train(configure(LEVELS | {"workers.count": 1, "log.every_steps": 64}), callbacks=[Climb()])
    rates = logged(run.run_dir, "episode/is_success")
    assert [rates[256], rates[320], rates[448], rates[1024]] == pytest.approx([0, 16 / 80, 48 / 100, 1])
    assert run.summary["episode"] == {"is_success": 1, "first_level": pytest.approx(2.56), "steps": 4}
    assert a3c.evaluate(run.run_dir)["info"] == {"is_success": 0, "first_level": 0, "steps": 4}
    assert main(["evaluate", str(run.run_dir), "env.kwargs.level=1"]) == 0
    assert "is_success 1, first_level 1" in capsys.readouterr().out


@pytest.mark.parametrize("metric", ["episode/first_level", "eval/first_level", None])
def test_a_sweep_ranks_by_them_and_scores_trials_that_a_callback_stopped(tmp_path, monkeypatch, metric):
    monkeypatch.chdir(tmp_path)
    sweep = {"method": "grid", "parameters": {"env.kwargs.level": {"values": [2, 5, 1]}}}
    (tmp_path / "sweep.yaml").write_text(
        json.dumps(sweep | ({"metric": {"name": metric, "goal": "maximize"}} if metric else {}))
    )
    words = ["--config=a2c_cartpole", f"env.id={LEVELS['env.id']}", "workers.count=0", "eval.every_steps=100"]
    assert main(["sweep", "sweep.yaml", *words, "callbacks=[tests.framework.parts:Stop]", "run_dir=out"]) == 0
    with (tmp_path / "out/results.csv").open() as file:
        rows = [(row["status"], float(row[metric or "eval/reward"])) for row in csv.DictReader(file)]
    assert rows == [("finished", 5), ("finished", 2), ("finished", 1)]


def test_evaluating_uses_one_thread_and_leaves_the_callers_setting(configure):
    seen = set()

    class Counting(Constant):
        def step(self, action):
            seen.add(torch.get_num_threads())
            return super().step(action)

    folder = a3c.train(configure(), Constant).run_dir
    torch.set_num_threads(2)
    a3c.evaluate(folder, env=Counting)
    assert (seen, torch.get_num_threads()) == ({1}, 2)
