"""What reports say, and the arithmetic of `a3c compare`."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.cli import main
from a3c.sweeps.comparison import Comparison, mean_curve
from a3c.sweeps.results import difference, outcome_in_words
from a3c.sweeps.state import Trial
from a3c.tracking.run_folder import RunFolder


def test_a_failed_run_has_a_report_and_a_resumed_one_drops_its_old_one(configure):
    stop, seen = threading.Event(), []

    class Acts(a3c.Callback):
        every_steps = 1

        def on_step(self, run):
            seen.append((folder / "report.html").exists())
            raise ValueError("<i>my own</i> fault")

    config = configure({"total_steps": 10**7})
    folder = Path(config.run_dir)
    stop.set()
    a3c.train(config, stop=stop)
    assert "<h1>Stopped after" in (folder / "report.html").read_text(encoding="utf-8")
    with pytest.raises(Exception, match="my own"):
        a3c.resume(folder, callbacks=[Acts()])
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert (seen, "<h1>Failed after" in page, "&lt;i&gt;my own&lt;/i&gt; fault" in page) == ([False], True, True)


def test_the_terminal_names_the_bottleneck_apart_and_ends_with_the_report(tmp_path, capsys):
    assert main(["--config=a3c_cartpole", "total_steps=1024", "workers.count=0", f"run_dir={tmp_path}"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert next(line for line in lines if "bottleneck" in line).split(": the ")[1] in ("workers", "learner")
    assert lines[-1] == f"Report: {tmp_path / 'report.html'}"


def stored_run(folder, seed, rewards, status="finished", **settings):
    """A reward every 100 steps, each of which takes a second."""
    (run := RunFolder(folder)).path.mkdir(parents=True)
    run.begin(a3c.load_config("a3c_cartpole", {"seed": seed} | settings))
    records = [
        {"env_steps": 100 * at, "time/train_seconds": at, "episode/reward_100": reward}
        for at, reward in enumerate(rewards, 1)
    ]
    run.history_file.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    run.write_summary({"status": status})


def test_welchs_interval_matches_hand_calculation():
    # Variances of the means 1/3 and 4/3, so 2.94 degrees of freedom, for which tables give 3.22.
    gap = difference([1, 2, 3], [5, 7, 9])
    assert gap["interval"] == pytest.approx([-5 - 3.219 * (5 / 3) ** 0.5, -5 + 3.219 * (5 / 3) ** 0.5], abs=0.01)
    assert (gap["exceeds_noise"], difference([1], [5, 7])["exceeds_noise"]) == (True, None)


def test_seeds_of_one_config_are_rarely_told_apart():
    draws = np.random.default_rng(0).normal(size=(400, 2, 3))
    assert 4 <= sum(difference(*pair.tolist())["exceeds_noise"] for pair in draws) <= 30


def test_compare_groups_seeds_and_judges_the_differences(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        stored_run(f"best/seed_{seed}", seed, [0, 100 + seed], **{"log.every_steps": 1 + seed})
        stored_run(f"near{seed}", seed, [0, 99 + seed], **{"optim.lr": 0.5})
        stored_run(f"sweep/trial-001-seed-{seed}", seed, [0, 10 + seed], **{"model.hidden": [4]})
    stored_run("again", 0, [0, 99], **{"optim.lr": 0.5})
    stored_run("cut", 7, [900], "stopped", **{"optim.lr": 0.5})
    assert main(["compare", "sweep", "near0", "near1", "near2", "again", "cut", "best", "best/seed_0", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    best, near, far = result["groups"]
    assert [(each["name"], each["mean"], each["seeds"]) for each in result["groups"]] == [
        ("best", 101, 3),
        ("near0", 100, 3),
        ("sweep/trial-001", 11, 3),
    ]
    assert (list(near["settings"]), near["settings"]["optim.lr"]) == (["model.hidden", "optim.lr"], 0.5)
    assert (best["difference"], near["difference"]["exceeds_noise"], far["difference"]["exceeds_noise"]) == (
        None,
        False,
        True,
    )
    assert (len(result["warnings"]), list(Path().glob("*.html"))) == (2, [])

    assert main(["compare", "best", "sweep", "--minimize", "--out", "page.html"]) == 0
    assert "sweep/trial-001 is the best, by more than the seeds' noise" in capsys.readouterr().out
    assert Path("page.html").exists()
    for words, message in (
        (["nothing"], "not a run"),
        (["best", "--metric=reward"], "nearest"),
        (["best", "--out=best/seed_0/config.yaml"], ".html"),
    ):
        assert main(["compare", *words]) == 2
        assert message in capsys.readouterr().err


def test_compare_tells_namesakes_apart(tmp_path):
    folders = [tmp_path / name for name in ("a/x/run", "b/x/run", "b/other")]
    for number, folder in enumerate(folders, 1):
        stored_run(folder, 0, [-number], **{"optim.lr": number})
    assert [group.name for group in Comparison(folders).groups] == ["a/x/run", "b/x/run", "other"]


def test_a_sweep_keeps_its_goal_in_a_comparison_and_a_run_from_its_trial_stands_alone(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("sweep.yaml").write_text(
        "method: grid\nmetric: {name: episode/length}\nparameters: {optim.lr: {values: [0.1, 0.2]}}\n"
        "command: [SOME_SWITCH=1, main.py, --config=a3c_cartpole, total_steps=2000, workers.count=0, workers.envs=2]"
    )
    assert main(["sweep", "sweep.yaml", "run_dir=sweep"]) == 0
    assert "cannot set SOME_SWITCH" in caplog.text
    signs = [Comparison([Path("sweep")], metric).sign for metric in (None, "episode/length", "episode/reward_100")]
    assert signs == [-1, -1, 1]
    assert main(["--config=sweep/trial-001/config.yaml", "run_dir=mine/again"]) == 0
    assert [len(list(Path(name).glob("*.js"))) for name in ("sweep", "mine")] == [1, 0]


def test_a_mean_curve_holds_a_run_that_ended_sooner(tmp_path):
    stored_run(tmp_path / "a", 0, [0, 10], "solved")
    stored_run(tmp_path / "b", 1, [2, 4, 6])
    (group,) = Comparison([tmp_path]).groups
    for across, ends in (("env_steps", [100, 300]), ("time/train_seconds", [1, 3])):
        mean = mean_curve((run.records for run in group.runs), "episode/reward_100", across)
        assert (mean.x[[0, -1]].tolist(), mean.mean[[0, -1]].tolist()) == (ends, [1, 8])
        assert mean.interval[:, -1].tolist() == [6, 10]


@pytest.mark.parametrize(
    ("second", "doubt"),
    [([8, 9, 10], " Its lead over trial 2 is within the seeds' noise."), ([1, 2, 3], ""), ([9], "")],
)
def test_a_sweeps_winner_is_doubted_where_the_seeds_leave_it_open(second, doubt):
    trials = [
        Trial(number=number, point={}, values={}, status="finished", seed_scores=scores, score=np.mean(scores))
        for number, scores in enumerate([[9, 10, 11], second], 1)
    ]
    assert outcome_in_words(trials, 1) == f"Trial 1 of 2 is the best, with 10.{doubt}"
