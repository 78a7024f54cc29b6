"""`a3c sweep`, with real trials."""

import csv
import json
import multiprocessing
import pickle
import signal
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import a3c
from a3c.cli import main
from a3c.config.validation import differences
from a3c.runtime.executor import Executor
from a3c.sweeps.local import LocalSweep
from a3c.sweeps.plan import load_plan
from a3c.sweeps.state import StoredConfig, SweepState, read_state
from a3c.tracking.run_folder import RunFolder
from tests.processes import ENVIRON, MAIN, open_handles, run, summary_of, wait_until
from tests.sweeps.shipping import retune, ship

OUT = Path("out")
METRIC = "episode/reward_100"
SMALL = ["total_steps=64", "workers.count=0", "workers.envs=2", "rollout.steps=4", "log.console=false"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_sweep(parameters, **keys):
    command = ["${program}", "--config=a3c_cartpole", "env.id=tests.sweeps.envs:Paying", *SMALL, "${args}"]
    sweep = {"method": "grid", "metric": {"name": METRIC, "goal": "maximize"}, "command": command}
    Path("sweep.yaml").write_text(yaml.dump(sweep | {"parameters": parameters} | keys, sort_keys=False))


def pays(*values):
    return {"env.kwargs.pay": {"values": list(values)}}


def sweep(*words):
    return main(["sweep", "sweep.yaml", f"run_dir={OUT}", *words])


def results():
    with (OUT / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def statuses():
    return [trial["status"] for trial in json.loads((OUT / "sweep.json").read_text())["trials"]]


def test_sweep_survives_failures_and_leaves_a_leaderboard_a_table_and_a_config(capsys):
    write_sweep({"optim.lr": {"values": [-1, 0.01]}} | pays(1, -1, 3))
    assert sweep() == 0
    rows = results()
    assert [(row["trial"], row[METRIC]) for row in rows[:2]] == [("6", "15.0"), ("4", "5.0")]
    assert [row["status"] for row in rows[2:]] == ["failed"] * 4
    assert "optim.lr" in rows[2]["error"]
    assert "the env's own complaint" in rows[5]["error"]
    printed = capsys.readouterr()
    assert printed.out.splitlines()[1].split() == ["6", "finished", "15", "0.01", "3"]
    assert "Trial 5 of 6" in printed.err
    assert a3c.train(a3c.load_config(OUT / "best.yaml")).summary["mean_reward"] == 15


@pytest.mark.lengthy
def test_a_table_that_is_open_elsewhere_does_not_end_the_sweep(monkeypatch, caplog):
    """Windows refuses by itself. Other systems are made to."""
    write_sweep(pays(1, 2))
    assert sweep("--count", "1") == 0
    replace = Path.replace

    def as_on_windows(new, path):
        if Path(path).name == "results.csv":
            raise PermissionError(13, "Access is denied")
        return replace(new, path)

    with (OUT / "results.csv").open(), monkeypatch.context() as patched:
        if sys.platform != "win32":
            patched.setattr(Path, "replace", as_on_windows)
        assert sweep() == 0
    assert (statuses(), len(results())) == (["finished"] * 2, 1)
    assert "results.csv is open elsewhere" in caplog.text
    assert (sweep(), len(results())) == (0, 2)


@pytest.mark.parametrize(("impute", "expected"), [("worst", None), ("best", 3.0), ("latest", 2.0)])
def test_a_failed_trial_is_imputed_from_what_it_logged(monkeypatch, impute, expected):
    def fails_late(config, stop, sinks, **options):
        for step, value in enumerate((1.0, 3.0, 2.0, float("nan"))):
            sinks[0].log(step, {METRIC: value})
        raise a3c.TrainingError("diverged")

    monkeypatch.setattr("a3c.sweeps.job.train_or_continue", fails_late)
    write_sweep(pays(1), metric={"name": METRIC, "goal": "maximize", "impute": impute})
    assert sweep() == 1
    assert json.loads((OUT / "sweep.json").read_text())["trials"][0]["imputed"] == expected


def test_repeating_the_command_continues_and_a_changed_sweep_starts_afresh():
    write_sweep({"env.kwargs.pay": {"min": 1.0, "max": 2.0}}, method="random")
    assert main(["sweep", "sweep.yaml", "--count", "2"]) == 0
    (summary,) = Path("runs").glob("*/trial-001/summary.json")
    written = summary.stat().st_mtime_ns
    assert main(["sweep", "sweep.yaml", "--count", "3"]) == 0
    assert summary.stat().st_mtime_ns == written
    assert len({summary_of(path)["mean_reward"] for path in Path("runs").glob("*/trial-*")}) == 3
    assert main(["sweep", "sweep.yaml", "--count", "1", "seed=5"]) == 0
    assert len(list(Path("runs").iterdir())) == 2


def test_a_sweep_keeps_its_config_when_the_shipped_one_or_a_default_changes(monkeypatch, caplog):
    shipped = ship(monkeypatch, "a3c_cartpole")
    write_sweep(pays(1, 2))
    assert main(["sweep", "sweep.yaml", "--count", "1"]) == 0
    retune(shipped, {"optim.lr": 0.5, "loss.gamma": 0.5})
    (state,) = Path("runs").glob("*/sweep.json")
    stored = json.loads(state.read_text())
    assert "checkpoint.every_seconds" not in stored["configs"][0]["given"]
    stored["configs"][0]["values"]["checkpoint"]["every_seconds"] = 7.0  # as if that had been the default
    state.write_text(json.dumps(stored))

    assert main(["sweep", "sweep.yaml"]) == 0
    first, second = (RunFolder(state.parent / name).read_config() for name in ("trial-001", "trial-002"))
    assert differences(first, second) == {"env.kwargs": {"pay": 2}, "checkpoint.every_seconds": 7.0}
    assert "keeps the checkpoint.every_seconds, loss.gamma, optim.lr that it began with" in caplog.text


def test_a_change_to_your_own_config_file_starts_another_sweep():
    write_sweep(pays(1))
    for gamma, folders in ((0.5, 1), (0.5, 1), (0.6, 2)):
        Path("mine.yaml").write_text(f"loss: {{gamma: {gamma}}}")
        assert main(["sweep", "sweep.yaml", "--config", "mine.yaml"]) == 0
        assert len(list(Path("runs").iterdir())) == folders


@pytest.mark.parametrize("base", [{"env.kwargs.limit": float("inf"), "optim.lr": 1e-5}, {"defaults": "fixed"}])
def test_a_stored_config_is_read_back_with_the_same_keys_open(base):
    config = a3c.load_config(None, base)
    OUT.mkdir()
    SweepState(began_in=3, sweep_id="", fingerprint="", configs=[StoredConfig.of(config)]).save(OUT)
    assert read_state(OUT).configs[0].read(3).given() == config.given()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "upgrade a3c"), ({"fingerprint": "x"}, "another"), ({"trials": 3}, "damaged")],
)
def test_state_that_cannot_be_continued_is_refused_untouched(capsys, change, message):
    write_sweep(pays(1))
    assert sweep() == 0
    state = OUT / "sweep.json"
    state.write_text(changed := json.dumps(json.loads(state.read_text()) | change))
    assert sweep() == 2
    assert message in capsys.readouterr().err
    assert state.read_text() == changed


@pytest.mark.parametrize("number", [pytest.param(signal.SIGINT, marks=pytest.mark.posix), None])
@pytest.mark.lengthy
def test_an_interrupted_trial_goes_on_from_its_checkpoint(number):
    write_sweep({"env.kwargs.seconds": {"values": [0, 0.02, 0.0]}, "total_steps": {"value": 400}})
    words, second = ["checkpoint.every_seconds=0.01"], RunFolder(OUT / "trial-002")
    with subprocess.Popen([*MAIN, "sweep", "sweep.yaml", f"run_dir={OUT}", *words], env=ENVIRON) as process:
        try:
            wait_until(lambda: len(second.read_history()) >= 4)
        finally:
            process.send_signal(number) if number else process.kill()
    assert (process.returncode == 0) == bool(number)
    assert statuses() == ["finished", "interrupted" if number else "running"]
    early = second.read_history()[:2]
    assert sweep(*words) == 0
    assert statuses() == ["finished"] * 3
    assert second.read_history()[:2] == early  # with the same timings, so it was not trained again
    assert [record["env_steps"] for record in second.read_history()] == list(range(8, 401, 8))


def test_a_trial_that_keeps_killing_the_sweep_is_given_up():
    write_sweep(pays(1, 2))
    assert sweep("--count", "1") == 0
    state = json.loads((OUT / "sweep.json").read_text())
    state["trials"][0] |= {"status": "running", "deaths": 1, "score": None}
    (OUT / "sweep.json").write_text(json.dumps(state))
    assert sweep() == 0
    assert statuses() == ["failed", "finished"]


@pytest.mark.lengthy
def test_hyperband_stops_a_poor_trial_and_spares_its_other_seeds():
    write_sweep(pays(2, 3, 1, 4), early_terminate={"type": "hyperband", "min_iter": 2})
    assert sweep("--seeds", "2", "env.kwargs.seconds=0.002", "total_steps=200") == 0
    assert statuses() == ["finished", "finished", "pruned", "finished"]
    assert summary_of(OUT / "trial-003-seed-0")["env_steps"] < 200
    assert not (OUT / "trial-003-seed-1").exists()


def test_a_score_is_the_mean_over_seeds():
    write_sweep({"optim.lr": {"values": [0.001]}})
    assert sweep("--seeds", "3", "env.id=CartPole-v1", "total_steps=256", "seed=7") == 0
    rewards = [summary_of(OUT / f"trial-001-seed-{seed}")["mean_reward"] for seed in (7, 8, 9)]
    (row,) = results()
    assert float(row[METRIC]) == pytest.approx(statistics.mean(rewards))
    assert float(row["seed_std"]) == pytest.approx(statistics.stdev(rewards)) != 0


def test_a_trial_too_short_for_an_episode_still_has_a_score():
    write_sweep(pays(2))
    assert sweep("total_steps=1") == 0
    assert summary_of(OUT / "trial-001")["episodes"] == 0
    assert results()[0][METRIC] == "10.0"


def test_reaching_the_target_ends_the_sweep():
    write_sweep(pays(3, 1, 2), metric={"name": "mean_reward", "goal": "minimize", "target": 6})
    assert sweep() == 0
    assert [row["trial"] for row in results()] == ["2", "1"]


@pytest.mark.lengthy
def test_a_metric_that_is_not_logged_is_named_and_ends_the_sweep_early(capsys):
    write_sweep(pays(1), method="random", metric={"name": "reward_100", "goal": "maximize"})
    assert sweep() == 1
    assert f"'reward_100' is not logged; the nearest is '{METRIC}'" in capsys.readouterr().err
    assert statuses() == ["failed"] * 5


def test_only_the_sweeps_own_trials_share_the_charting_library(caplog):
    write_sweep(pays(1), project="mine")
    assert sweep() == 0
    assert "no effect" not in caplog.text
    assert '<script src="../plotly-' in (OUT / "trial-001/report.html").read_text(encoding="utf-8")
    a3c.train(a3c.load_config(OUT / "trial-001/config.yaml", {"run_dir": "mine/trial-001"}))
    assert [path.name for path in Path("mine").iterdir()] == ["trial-001"]


def test_text_from_the_file_stays_text(capsys):
    labels = ["=SUM(A1)", "[/bold] :smile:", "red\x1b[31m", 'quote", é']
    write_sweep({"wandb.name": {"values": labels}})
    assert sweep() == 0
    assert [row["wandb.name"] for row in results()] == ["'=SUM(A1)", *labels[1:]]
    printed = capsys.readouterr()
    assert "[/bold] :smile:" in printed.out
    assert "\x1b" not in printed.out + printed.err


def test_trading_trials_leave_the_test_dates_and_the_pick_is_charged_for_the_search(capsys):
    write_sweep({"seed": {"values": [1, 2]}}, command=["--config=a3c_synthetic", *SMALL], metric=None)
    assert sweep("trading.synthetic.bars=600") == 0
    summaries = [summary_of(OUT / f"trial-00{number}") for number in (1, 2)]
    sharpes = [summary["validation"]["sharpe"] for summary in summaries]
    assert not any("test" in summary for summary in summaries)
    assert float(results()[0]["validation/sharpe"]) == max(sharpes)
    held = summaries[0]["validation"]["buy_and_hold_sharpe"]
    assert float(results()[0]["validation/buy_and_hold_sharpe"]) == held
    assert f"{held:.4g}" in capsys.readouterr().out
    trading = a3c.load_config(OUT / "best.yaml").trading
    assert (trading.run_test, trading.sweep_id, trading.sweep_trials) == (True, None, 2)
    assert trading.sweep_variance == pytest.approx(statistics.variance(sharpes))
    assert '"trials": 2' in json.dumps(a3c.evaluate(OUT / results()[0]["run_dir"]))


def test_an_executor_may_run_pickled_jobs_side_by_side():
    class Pair(Executor):
        both_submitted = threading.Barrier(2, timeout=60)

        def slots(self):
            return 2

        def submit(self, job):
            return pool.submit(self.work, pickle.dumps(job))

        def work(self, pickled):
            self.both_submitted.wait()
            job = pickle.loads(pickled)
            if job.configs[0].env.kwargs["pay"] == 4:
                raise ConnectionError("the node is gone")
            return pickle.loads(pickle.dumps(job.function(self.stop, *job.configs)))

    write_sweep(pays(1, 2, 3, 4))
    OUT.mkdir()
    local = LocalSweep(load_plan(Path("sweep.yaml"), None, {}, 1), OUT, 4)
    with ThreadPoolExecutor(2) as pool:
        assert local.run(Pair(), lambda trial: None) == "finished"
    assert [trial.score for trial in local.trials] == [5, 10, 15, None]
    assert "the node is gone" in local.trials[3].error


@pytest.mark.lengthy
def test_trials_with_workers_leave_no_process_thread_or_descriptor():
    def held():
        return len(multiprocessing.active_children()), threading.active_count(), open_handles()

    write_sweep(pays(1, 2, 3, 4))
    assert sweep("workers.count=1", "--count", "1") == 0
    before = held()
    assert sweep("workers.count=1") == 0
    assert statuses() == ["finished"] * 4
    wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)), seconds=10)


@pytest.mark.lengthy
def test_wandb_is_not_imported_when_it_is_disabled():
    write_sweep(pays(1))
    script = "import sys, a3c.cli; assert a3c.cli.main(['sweep', 'sweep.yaml']) == 0; print('wandb' in sys.modules)"
    finished = run([sys.executable, "-c", script], ".")
    assert finished.stdout.splitlines()[-1] == "False", finished.stderr
