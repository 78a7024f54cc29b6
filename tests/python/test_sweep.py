"""A local sweep from a dict."""

import threading

import numpy as np
import pytest

import a3c
from tests.sweeps.envs import Paying

TINY = {"total_steps": 64, "workers.count": 0, "workers.envs": 2, "eval.time_share": 0, "log.console": False}
GRID = {"method": "grid", "parameters": {"env.kwargs.pay": {"values": np.array([1, 3, 2])}}}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sweep_ranks_its_trials_and_goes_on_in_its_folder():
    first = a3c.sweep(GRID, TINY | {"run_dir": "out"}, "tests.sweeps.envs:Paying", count=1)
    result = a3c.sweep(GRID, TINY | {"run_dir": "out"}, Paying)
    assert result.trials["episode/reward_100"].to_dict() == {2: 15, 3: 10, 1: 5}
    assert result.trials.at[1, "seconds"] == first.trials.at[1, "seconds"]
    assert (result.status, result.best.summary["mean_reward"]) == ("finished", 15)
    assert "Trial 2 of 3 is the best" in result._repr_html_()
    assert (result.run_dir / "report.html").exists()


def test_the_same_dict_with_another_nameless_env_is_another_sweep():
    for bonus in (0, 10):
        result = a3c.sweep(GRID, TINY, lambda pay, bonus=bonus: Paying(pay + bonus), count=1, seeds=2)
        assert a3c.evaluate(result.best.run_dir, episodes=1)["mean_reward"] == 5 * (1 + bonus)
        assert len(list(result.run_dir.glob("trial-001-seed-*"))) == 2


def test_a_sweep_that_is_stopped_at_once_has_no_best():
    (stop := threading.Event()).set()
    result = a3c.sweep(GRID, TINY, Paying, stop=stop)
    assert (result.status, result.best, len(result.trials)) == ("stopped", None, 0)


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"optim.rl": {"values": [1]}}, a3c.InputError, "the sweep: parameters: unknown key"),
        ({"optim.lr": [1, 2]}, a3c.InputError, "write it as"),
        ({"env.id": {"values": ["CartPole-v1"]}}, a3c.InputError, "takes no env"),
        ({"optim.lr": {"values": [-1]}}, a3c.TrainingError, "every trial failed"),
    ],
)
def test_a_bad_sweep_is_refused(parameters, error, message):
    with pytest.raises(error, match=message):
        a3c.sweep({"method": "grid", "parameters": parameters}, TINY, Paying)
