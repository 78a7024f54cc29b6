"""`total_minutes`. Most tests replace the clock with one that only the env's steps move, so they assert no speeds."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from gymnasium import spaces

import a3c
from a3c.algorithms.base import RunContext
from a3c.cli import main
from a3c.runtime.transport import InlineTransport
from a3c.tracking import budget
from a3c.tracking.budget import Budget, TrainingClock
from a3c.tracking.run_folder import RunFolder
from a3c.training.task import config_without_file
from tests.preferences.helpers import PEBBLE
from tests.tiny_envs import Constant
from tests.trading.helpers import TINY

TIMED = {
    **{"algo": "a2c", "defaults": "fixed", "env.id": f"{__name__}:Ticking", "total_minutes": 1, "eval.time_share": 0},
    **{"workers.count": 0, "workers.envs": 2, "rollout.steps": 2, "optim.schedule": "linear", "log.console": False},
}


class Time:
    now = 0.0


class Ticking(Constant):
    """Each step takes `seconds` of the tests' clock, and pays `pay`."""

    def __init__(self, seconds=1 / 16, pay=1.0, is_continuous=False):
        super().__init__()
        self.seconds, self.pay = seconds, pay
        if is_continuous:
            self.action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        Time.now += self.seconds
        observation, _, *rest = super().step(action)
        return observation, self.pay + (float(action[0]) if np.ndim(action) else 0), *rest


class Sleeping(Constant):
    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


@pytest.fixture
def ticking(monkeypatch):
    monkeypatch.setattr(Time, "now", 0.0)
    monkeypatch.setattr(budget, "perf_counter", lambda: Time.now)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ending(result):
    return tuple(result.summary[key] for key in ("status", "finished_by", "env_steps", "train_seconds"))


def logged(run_dir, tag):
    return {record["env_steps"]: record[tag] for record in RunFolder(run_dir).read_history() if tag in record}


def test_the_budget_by_hand():
    both = Budget.limited_to(1000, 2)
    assert (both.progress(500, 30), both.progress(100, 30)) == (0.5, 0.25)
    assert (both.expected_steps(500, 30), both.expected_steps(100, 30)) == (1000, 400)
    assert (str(both), str(Budget.limited_to(None, 1))) == ("2 minutes or 1,000 steps", "1 minute")
    assert Budget.limited_to(None, 60).part(100, 25_000, 10).parts == 360
    assert Budget.limited_to(10**7, None).part(100, 25_000, 10) == 25_000


def test_a_pause_is_not_training_time(ticking):
    clock = TrainingClock()
    clock.run_from(3)
    Time.now += 1
    with clock.paused():
        Time.now += 100
        assert clock.seconds == 4
    Time.now += 1
    assert (clock.seconds, clock.paused_seconds) == (5, 100)


@pytest.mark.parametrize("algo", ["a2c", "hogwild"])
@pytest.mark.parametrize(
    ("steps", "expected"), [({}, ("total_minutes", 956, 60)), ({"total_steps": 480}, ("total_steps", 480, 30))]
)
def test_the_run_and_its_schedule_follow_the_limit_that_ends_first(ticking, algo, steps, expected):
    """The env makes 16 steps a second. The rollout during which the time ends is not trained on."""
    result = a3c.train(TIMED | {"algo": algo, "optim.lr": 0.01, "log.every_steps": 240} | steps)
    assert ending(result) == ("finished", *expected)
    if algo == "a2c":  # Hogwild reports its metrics only now and then
        half_way = 240 if steps else 480
        assert logged(result.run_dir, "train/learning_rate")[half_way] == pytest.approx(0.005, rel=0.02)


def test_unset_steps_are_no_limit_and_the_stored_config_says_so(ticking):
    stored = RunFolder(a3c.train(TIMED | {"total_minutes": 0.1}).run_dir).read_config()
    assert (stored.total_steps, stored.total_minutes) == (None, 0.1)
    assert a3c.load_config("ppo_cartpole", {"total_minutes": 1}).step_limit == 2_000_000
    assert config_without_file({"env.id": "a3c_envs:Trading-v0", "total_minutes": 1}).step_limit is None


@pytest.mark.parametrize("values", [{"total_steps": None}, {"total_minutes": 0}, {"total_minutes": "soon"}])
def test_a_run_without_an_end_is_refused(values):
    with pytest.raises(a3c.InputError, match="total_minutes"):
        a3c.load_config(None, values)


def test_time_already_spent_counts_and_a_larger_budget_continues(ticking, caplog):
    run_dir = a3c.train(TIMED | {"optim.lr": 0.01, "log.every_steps": 4}).run_dir
    Time.now += 1000
    assert ending(a3c.resume(run_dir)) == ("finished", "total_minutes", 956, 60)
    assert "to extend it, raise total_minutes" in caplog.text
    with pytest.raises(a3c.InputError, match="Also raise total_minutes"):
        a3c.resume(run_dir, {"optim.lr": 0.1})
    assert ending(a3c.resume(run_dir, {"total_minutes": 1.5})) == ("finished", "total_minutes", 956 + 476, 90)
    assert logged(run_dir, "train/learning_rate")[960] == pytest.approx(0.01 / 3, rel=0.02)


class Judged(a3c.Task):
    score_tag = "my/score"

    def validate(self, policy, stop):
        return {} if stop.is_set() else {"my/score": 1.0}


@pytest.mark.parametrize("seconds", [1 / 16, 1 / 64])
def test_records_and_validations_divide_the_time_whatever_the_speed(ticking, seconds):
    result = a3c.train(TIMED | {"task": Judged, "env.kwargs.seconds": seconds})
    times = logged(result.run_dir, "time/train_seconds")
    assert list(times.values()) == pytest.approx(np.arange(1, 101) * 0.6, abs=0.25)
    assert [times[step] for step in logged(result.run_dir, "my/score")] == pytest.approx(range(6, 61, 6), abs=0.25)
    assert result.summary["my/score"] == 1  # the end of the time is no interruption


def test_hyperband_compares_trials_at_the_same_time(ticking):
    words = [f"{key}={value}" for key, value in TIMED.items()]
    sweep = {"method": "grid", "command": ["${program}", *words, "${args}"]}
    trials = [{"pay": 2}, {"pay": 3}, {"pay": 1, "seconds": 1 / 64}]
    sweep["parameters"] = {"env.kwargs": {"values": trials}}
    Path("sweep.yaml").write_text(yaml.dump(sweep | {"early_terminate": {"type": "hyperband", "min_iter": 25}}))
    assert main(["sweep", "sweep.yaml", "run_dir=out"]) == 0
    state = json.loads(Path("out/sweep.json").read_text())
    assert [trial["status"] for trial in state["trials"]] == ["finished", "finished", "pruned"]
    for trial in ("out/trial-001", "out/trial-003"):
        judged_at = list(logged(trial, "episode/reward_100"))[24]
        assert logged(trial, "time/train_seconds")[judged_at] == pytest.approx(15, abs=1)


@pytest.mark.lengthy
def test_each_seed_gets_the_minutes_and_can_be_given_more():
    words = [f"{key}={value}" for key, value in TIMED.items()]
    assert main([*words, "total_minutes=0.005", "--seeds=2", "--parallel=1", "run_dir=out"]) == 0
    assert main(["--resume=out", "--parallel=1", "total_minutes=0.02"]) == 0
    assert all(RunFolder(f"out/seed_{seed}").read_summary()["train_seconds"] >= 1.2 for seed in (0, 1))


def test_the_rounds_of_pebble_shrink_with_the_time_left(ticking):
    """960 steps fit, and rounds are at steps 400, 600 and 800: they ask 48, 48 x 360/960 and 48 x 160/960 queries."""
    own = {"total_steps": None, "pebble.schedule": "decay", "pebble.queries": 48, "env.kwargs.is_continuous": True}
    settings = {key: TIMED[key] for key in ("env.id", "total_minutes")} | PEBBLE | own
    counts = logged(a3c.train(settings).run_dir, "preferences/queries")
    assert (counts[500], counts[700], counts[900]) == (48, 66, 74)


class Endless(a3c.A2C):
    """An update that goes on until it is told to stop."""

    def update(self, rollout, progress=0.0):
        Time.now += 100
        assert self.context.stop.wait(60)
        return {}


def test_a_long_update_is_told_when_the_time_is_up(ticking):
    summary = a3c.train(TIMED | {"algo": Endless}).summary
    assert (summary["status"], summary["updates"]) == ("finished", 1)


@pytest.mark.parametrize(("seconds_an_update", "updates"), [(0, 1), (10, 0)])
def test_an_update_that_would_end_well_after_the_time_is_not_begun(ticking, configure, seconds_an_update, updates):
    config = configure()
    model = a3c.ActorCritic(Ticking.observation_space, Ticking.action_space)
    algorithm = a3c.A2C.with_context(model, a3c.SharedAdam(model.parameters()), config, RunContext())
    transport = InlineTransport(a3c.Worker(model, lambda: Ticking(1), envs=1, steps=3))
    learner = a3c.Learner(algorithm, transport, total_minutes=1)
    learner.counters.train_seconds, learner.counters.updates = 55, 1
    learner.counters.time_spent.learning = seconds_an_update
    learner.run()
    assert (learner.counters.updates - 1, learner.spent_limit) == (updates, "total_minutes")
    assert not algorithm.context.stop.is_set()


@pytest.mark.lengthy
@pytest.mark.parametrize("workers", [0, 1])
def test_a_slow_env_shows_its_steps_and_ends_within_its_first_rollout(workers, monkeypatch, capfd, caplog):
    """The rollout would take twenty minutes."""
    monkeypatch.setattr("a3c.tracking.console._LINE_EVERY_SECONDS", 0.1)
    own = {"env.id": f"{__name__}:Sleeping", "workers.count": workers, "rollout.steps": 30_000, "log.console": True}
    result = a3c.train(TIMED | own | {"total_minutes": 0.02})
    assert ending(result)[:3] == ("finished", "total_minutes", 0)
    assert "the time was up before the first batch" in caplog.text
    shown = [int(line.split()[0]) for line in capfd.readouterr().err.splitlines() if "steps/s" in line]
    assert len(set(shown)) > 2


def test_hogwild_workers_follow_the_time():
    own = {"algo": "hogwild", "env.id": "CartPole-v1", "workers.count": 1, "total_minutes": 0.02, "optim.lr": 0.01}
    result = a3c.train(TIMED | own)
    rates = list(logged(result.run_dir, "train/learning_rate").values())
    assert result.summary["finished_by"] == "total_minutes"
    assert rates[-1] < rates[0] / 2


def test_a_timed_trading_run_is_validated_and_tested(configure):
    result = a3c.train(configure(TINY | {"total_steps": None, "total_minutes": 0.01}, "a3c_synthetic"))
    assert result.summary["finished_by"] == "total_minutes"
    assert {"validation", "test"} <= result.summary.keys()
    assert "0.01 minutes" in (result.run_dir / "report.html").read_text("utf-8")
