"""Whole runs that start from a teacher."""

import json
import threading
from functools import partial

import numpy as np
import pytest

import a3c
from a3c.cli import main
from a3c.tracking.run_folder import RunFolder
from benchmarks.controllers import cart_pole
from benchmarks.imitation import record
from examples import job_shop
from tests.export.c_policy import CPolicy
from tests.goals.envs import Bits
from tests.imitation.envs import Dial, Lock, picks, turns
from tests.tiny_envs import Faulty, Identity, Masked, Memory

lengthy = pytest.mark.lengthy
LOCKS = [("ppo", Lock, picks), ("ppo", Dial, turns), ("dqn", Lock, picks), ("sac", Dial, turns)]


def score_of(agent, env):
    return a3c.evaluate(getattr(agent, "run_dir", agent), env=env, episodes=50)["mean_reward"]


class Remembers:
    def reset(self):
        self.cue = None

    def act(self, observation):
        self.cue = observation[0] > 0 if self.cue is None else self.cue
        return self.cue


@lengthy
@pytest.mark.parametrize(("algo", "env", "teacher"), LOCKS)
def test_a_sparse_task_is_solved_from_a_teacher_or_twenty_episodes_and_never_alone(train, tmp_path, algo, env, teacher):
    np.savez(tmp_path / "steps.npz", **record(env(), teacher, range(20)))
    settings = {"algo": algo, "total_steps": 6000}
    assert score_of(train(settings, env), env) == 0
    for start in ({"imitation.policy": teacher}, {"imitation.data": tmp_path / "steps.npz"}):
        result = train(settings | start, env)
        assert score_of(result, env) >= 0.9
        assert result.summary["compiled"]["learning"]
        assert result.summary["imitation"]["teacher"]["mean"] == 1


@lengthy
@pytest.mark.parametrize("algo", ["sac", "a3c", "dqn"])
def test_training_does_not_first_destroy_the_clone(train, algo):
    env, teacher = (Dial, turns) if algo == "sac" else (Lock, picks)
    result = train({"algo": algo, "imitation.policy": teacher, "total_steps": 6000}, env)
    assert result.summary["mean_reward"] > 0.3


@lengthy
def test_the_job_shops_rule_is_passed_in_steps_that_are_far_too_few_without_it(train):
    settings = {"model.choose_from.job": "jobs", "total_steps": 8000, "imitation.updates": 400}
    rule, alone = (score_of(each, job_shop.JobShop) for each in (job_shop.rule, train(settings, job_shop.JobShop)))
    result = train(settings | {"imitation.policy": job_shop.rule}, job_shop.JobShop)
    assert alone < rule < score_of(result, job_shop.JobShop)
    assert result.summary["imitation"]["agent"]["verdict"] == "better"
    assert result.summary["compiled"]["learning"]


def test_a_teachers_steps_are_replayed_beside_relabelled_ones_in_a_buffer_that_they_overfill(train):
    def flips(seen):
        return np.argmax(seen["achieved_goal"] != seen["desired_goal"])

    settings = {"algo": "dqn", "imitation.policy": flips, "dqn.buffer_size": 200, "total_steps": 2000}
    assert train(settings, partial(Bits, 4)).summary["success_rate"] > 0.8


@lengthy
def test_best_pt_is_the_clone_if_training_only_does_harm(train):
    result = train({"imitation.policy": picks, "optim.lr": 1.0, "imitation.anchor": 0, "total_steps": 8000}, Lock)
    assert score_of(result, Lock) >= 0.9 > a3c.evaluate(result.run_dir / "checkpoints/last.pt")["mean_reward"]
    assert result.summary["best"]["env_steps"] == result.summary["imitation"]["env_steps"]


@lengthy
def test_a_teacher_with_memory_needs_a_recurrent_clone_and_the_run_says_so(train, caplog):
    settings = {"imitation.policy": Remembers().act, "imitation.updates": 30, "total_steps": 2000}
    assert train(settings | {"model.recurrent": "lstm"}, Memory).summary["imitation"]["clone"]["mean"] == 1
    assert "does not match" not in caplog.text
    result = train(settings, Memory)
    assert result.summary["imitation"]["agent"]["verdict"] == "worse"
    for text in (caplog.text, (result.run_dir / "report.html").read_text("utf-8")):
        assert "clone does not match its teacher" in text


@pytest.mark.parametrize(
    ("settings", "observation", "action", "teacher"),
    [
        ({"algo": "cem"}, "dict", "multidiscrete", lambda seen: [seen["inner"]["bit"], 3 - seen["inner"]["bit"]]),
        (
            {"algo": "a2c", "model.shared": True},
            "offset",
            "multibinary",
            lambda seen: [seen[0] > 1000, seen[0] <= 1000],
        ),
        pytest.param({"algo": "reinforce"}, "discrete", "box", lambda seen: 1 + 2 * seen, marks=lengthy),
        pytest.param({"algo": "ppo"}, "image", "discrete", lambda seen: seen.any(), marks=lengthy),
        pytest.param({"algo": "auto"}, "vector", "discrete", lambda seen: seen[0] > 0, marks=lengthy),
        *(
            pytest.param(
                {"algo": algo, "workers.count": 2}, "vector", "discrete", lambda seen: seen[0] > 0, marks=lengthy
            )
            for algo in ("hogwild", "a3c", "dqn")
        ),
    ],
)
def test_every_algorithm_clones_every_kind_of_space(train, settings, observation, action, teacher):
    env = partial(Identity, observation, action)
    summary = train(settings | {"imitation.policy": teacher, "total_steps": 1500}, env).summary
    assert summary["imitation"]["clone"]["mean"] > 0.95
    assert summary["mean_reward"] > (0.55 if action == "box" else 0.65)  # the noise alone costs a Box 0.35


@lengthy
def test_a_teacher_with_masks_is_cloned(train):
    settings = {"algo": "dqn", "imitation.policy": lambda seen, mask: np.flatnonzero(mask)[-1], "total_steps": 1000}
    scores = train(settings, Masked).summary["imitation"]
    assert scores["clone"]["mean"] == scores["teacher"]["mean"]


@lengthy
def test_a_resumed_run_clones_only_if_cloning_was_interrupted(train):
    stop, calls = threading.Event(), []

    def teacher(observation):
        calls.append(1)
        if len(calls) == 5:
            stop.set()
        return picks(observation)

    class StopsEarly(a3c.Callback):
        def on_step(self, run):
            if not stop.is_set():
                stop.set()
                run._learner.stop.wait(30)  # the run polls the event, and the anchor would let go in further updates

    result = train({"imitation.policy": teacher, "total_steps": 8000}, Lock, stop=stop)
    assert (result.status, "imitation" in result.summary) == ("stopped", False)
    stop.clear()
    cloned = a3c.resume(result.run_dir, stop=stop, callbacks=[StopsEarly()]).summary["imitation"]
    assert cloned["clone"]["mean"] >= 0.9
    with pytest.raises(a3c.InputError, match="a resumed run keeps its teacher"):
        a3c.resume(result.run_dir, {"imitation.policy": cart_pole})

    count, records = len(calls), len(RunFolder(result.run_dir).read_history())
    summary = a3c.resume(result.run_dir, {"imitation.anchor": 1}, callbacks=[StopsEarly()]).summary
    assert (summary["status"], len(calls), summary["imitation"]["clone"]) == ("finished", count, cloned["clone"])
    assert RunFolder(result.run_dir).read_history()[records]["train/anchor"] > 0
    other_task = a3c.resume(result.run_dir, {"total_steps": 9000, "env.kwargs.max_episode_steps": 5}).summary
    assert other_task["imitation"]["teacher"] is None


def test_cloning_counts_in_the_minutes_and_leaves_time_to_train(train):
    settings = {"algo": "ppo", "total_steps": None, "total_minutes": 0.03, "imitation.updates": 10**6}
    summary = train(settings | {"imitation.policy": picks}, Lock).summary
    assert summary["updates"]
    assert summary["train_seconds"] > summary["imitation"]["seconds"] > 0


def test_the_terminal_and_the_report_set_the_teacher_beside_the_agent(tmp_path, capsys):
    words = ["env.id=tests.imitation.envs:Dial", "imitation.policy=tests.imitation.envs:turns", "imitation.updates=100"]
    assert main([*words, "total_steps=3000", "workers.count=0", f"run_dir={tmp_path}"]) == 0
    printed = capsys.readouterr()
    assert "model.log_std_init is -1.5, to suit imitation" in printed.err
    assert "the teacher scores 1 and the clone scores 1" in printed.err
    assert "Level with the teacher:\n  final policy: 1 (50 episodes" in printed.out
    assert "<li>Teacher: 1 (50 episodes" in (tmp_path / "report.html").read_text("utf-8")


@lengthy
def test_each_trial_of_a_sweep_clones_and_its_policy_is_exported(tmp_path):
    np.savez(tmp_path / "steps.npz", **record(Lock(), picks, range(20)))
    words = ["env.id=tests.imitation.envs:Lock", f"imitation.data={tmp_path / 'steps.npz'}", "total_steps=3000"]
    metric, values = {"name": "imitation/agent/mean", "goal": "maximize"}, {"imitation.anchor": {"values": [0, 1]}}
    (tmp_path / "sweep.yaml").write_text(json.dumps({"method": "grid", "metric": metric, "parameters": values}))
    assert main(["sweep", str(tmp_path / "sweep.yaml"), *words, "workers.count=0", f"run_dir={tmp_path / 'out'}"]) == 0
    first, second = sorted(tmp_path.glob("out/trial-*"))
    assert score_of(first, Lock) > 0.5
    exported, greedy = CPolicy(second, tmp_path), a3c.load_policy(second, greedy=True)
    assert score_of(lambda seen: exported(seen)[0], Lock) == score_of(greedy, Lock) > 0.5


@pytest.mark.parametrize(
    ("settings", "env", "error", "complaint"),
    [
        ({"algo": "pebble"}, Dial, a3c.InputError, "pebble cannot start from a teacher"),
        ({"env.id": "a3c_envs:Trading-v0", "trading.screen": False}, None, a3c.InputError, "judges in its own way"),
        ({"imitation.policy": "tests.imitation.envs:none"}, Lock, a3c.InputError, "imitation.policy: module"),
        ({"imitation.policy": lambda seen: 1 / 0}, Lock, a3c.InputError, "imitation.policy: .* raised ZeroDivision"),
        (
            {"imitation.policy": lambda seen: 0},
            partial(Faulty, "inf_reward"),
            a3c.TrainingError,
            "reward .* not finite",
        ),
    ],
)
def test_what_cannot_be_cloned_is_refused(train, settings, env, error, complaint):
    with pytest.raises(error, match=complaint):
        train({"imitation.policy": picks} | settings, env)
