"""What a release stored in format 1 opens whole. If one of these fails, fix the code: see tests/fixtures/README.md."""

import csv
import json
import shutil
import threading

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.cli import main
from a3c.tracking.run_folder import RunFolder
from tests.release.helpers import (
    FIXTURES,
    assert_holds,
    contents,
    last,
    optimiser_steps,
    printed_json,
    read_json,
    read_lines,
)

FORMAT = "format_1"
EXPECTED = json.loads((FIXTURES / FORMAT / "expected.json").read_text())
TRADING_RUNS = [name for name, expected in EXPECTED.items() if "backtest" in expected]
STOPPED_FOLD = "walk_forward_stopped/fold2_seed0"
RESUMABLE = ["ppo", "hogwild_lstm", "sac", "pebble", "trading", STOPPED_FOLD]


def test_the_first_stored_run_still_opens(tmp_path):
    folder = shutil.copytree(FIXTURES / "run_format_1", tmp_path / "run")
    expected = read_json(folder / "expected_actions.json")
    policy = a3c.load_policy(folder)
    assert [policy(row).item() for row in expected["observations"]] == pytest.approx(expected["actions"], abs=1e-5)
    assert a3c.resume(folder, {"total_steps": 1024}).summary["updates"] == 16


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_acts_as_it_did(stored, name):
    policy, expected, state = a3c.load_policy(stored(name)), EXPECTED[name], None
    for step, observations in enumerate(expected["observations"]):
        actions, state = policy.act(np.array(observations), state)
        assert_holds(actions.tolist(), expected["actions"][step])
        assert_holds(state.tolist(), expected["states"][step])


@pytest.mark.parametrize("name", ["ppo", "hogwild_lstm", "sac", "pebble", "pebble_human"])
def test_a_run_is_evaluated_and_reported_and_each_checkpoint_opens(stored, name):
    folder = stored(name)
    assert np.isfinite(a3c.evaluate(folder, episodes=2)["mean_reward"])
    assert main(["report", str(folder)]) == 0
    assert name in (folder / "report.html").read_text(encoding="utf-8")
    for path in (folder / "checkpoints").iterdir():
        assert np.isfinite(a3c.load_policy(path)(np.array(EXPECTED[name]["observations"][0][0])))


@pytest.mark.parametrize("name", RESUMABLE)
def test_resuming_loses_nothing(stored, name):
    """A run that is stopped before its first step saves what it has loaded."""
    folder, stop = stored(name), threading.Event()
    before = last(folder)
    stop.set()
    (folder / "checkpoints/previous.pt").unlink()
    assert a3c.resume(folder, {"total_steps": 8192, "workers.count": 0}, stop=stop).status == "stopped"
    after = last(folder)
    assert after["config"]["total_steps"] == 8192
    state = {key: before[key] for key in ("spaces", "policy", "env_steps", "algorithm", "counters", "tracker")}
    assert_holds(after, state, 1e-7, ignore=("rng", "param_groups", "train_seconds", "time_spent"))


@pytest.mark.lengthy
@pytest.mark.parametrize("name", RESUMABLE)
def test_training_goes_on_from_where_it_was(stored, name):
    folder = stored(name)
    before, history = last(folder), read_lines(folder / "history.jsonl")
    total = EXPECTED[name]["env_steps"] + (100 if "replay" in EXPECTED[name] else 256)
    summary = a3c.resume(folder, {"total_steps": total}).summary
    assert (summary["status"], summary["env_steps"]) == ("finished", total)
    assert summary["updates"] == before["counters"]["updates"] * total // before["env_steps"]

    # The extension is the shorter part, so an optimiser that began again would not have caught up.
    steps = optimiser_steps(last(folder)["algorithm"])
    for place, earlier in optimiser_steps(before["algorithm"]).items():
        assert steps[place] == earlier if place.startswith("/feedback") else steps[place] > earlier, place

    extended = read_lines(folder / "history.jsonl")
    assert extended[: len(history)] == history
    assert extended[-1]["env_steps"] == total
    curve = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("time/train_seconds")
    assert [event.step for event in curve] == [row["env_steps"] for row in extended if "time/train_seconds" in row]


def test_a_full_replay_buffer_drops_only_its_oldest_rows(stored):
    folder, expected = stored("sac"), EXPECTED["sac"]["replay"]
    before = last(folder)["algorithm"]["replay"]
    a3c.resume(folder, {"total_steps": expected["count"] + 40})
    after = last(folder)["algorithm"]["replay"]
    assert (len(after["rows"]), after["count"]) == (expected["rows"], expected["count"] + 40)
    assert torch.equal(after["rows"][:-40], before["rows"][40:])


def test_the_reward_model_gives_the_same_rewards_and_more_labels_join_the_old(stored):
    folder, expected = stored("pebble"), EXPECTED["pebble"]
    checkpoint = last(folder)
    before = checkpoint["algorithm"]
    # With the rewards wiped and the model frozen, the next round has to work them out from the stored weights.
    before["replay"]["rows"][:, -2] = 0
    torch.save(checkpoint, folder / "checkpoints/last.pt")
    a3c.resume(folder, {"total_steps": 340, "pebble.budget": 20, "reward_model.lr": 0})

    after = last(folder)["algorithm"]
    rows, labels = after["replay"]["rows"], after["feedback"]["labels"]
    assert_holds(rows[: len(expected["learned_rewards"]), -2].tolist(), expected["learned_rewards"])
    assert torch.equal(rows[: expected["replay"]["rows"], :-2], before["replay"]["rows"][:, :-2])
    assert labels["spent"] == expected["labels"]["spent"] + 4
    assert labels["values"][:-4] == expected["labels"]["values"]
    assert torch.equal(labels["pairs"][:-4], before["feedback"]["labels"]["pairs"])
    assert min(optimiser_steps(after["feedback"]).values()) > max(optimiser_steps(before["feedback"]).values())


def test_answers_that_only_the_label_file_holds_are_recovered(stored):
    """The run was killed in its second round, two answers after its last checkpoint."""
    folder = stored("pebble_human")
    (file,) = (folder / "labels").iterdir()
    written, answers, before = file.read_bytes(), read_lines(file)[1:], last(folder)["algorithm"]
    assert before["feedback"]["labels"]["spent"] == EXPECTED["pebble_human"]["labels"]["spent"] == 4
    assert [line["label"] for line in answers] == [0, 1, 0.5, None, 1, 0]

    # The budget is then spent, so a run that waits for an answer has lost one.
    stop = threading.Event()
    patience = threading.Timer(60, stop.set)
    patience.start()
    try:
        assert a3c.resume(folder, {"total_steps": 220, "pebble.budget": 6}, stop=stop).status == "finished"
    finally:
        patience.cancel()

    after = last(folder)["algorithm"]
    given = [line for line in answers if line["label"] is not None]
    labels = {"spent": 6, "values": [0, 1, 0.5, 1, 0], "pairs": torch.tensor([line["pair"] for line in given])}
    assert_holds(after["feedback"], {"labels": labels, "fitted_on": 5}, 0)
    assert_holds(after["feedback"]["teacher"], before["feedback"]["teacher"], 0)
    assert torch.equal(after["replay"]["rows"][: before["replay"]["count"], :-2], before["replay"]["rows"][:, :-2])
    assert contents(folder / "labels") == {file: written}


@pytest.mark.parametrize("name", TRADING_RUNS)
def test_a_trading_run_gives_the_same_backtest_and_positions(stored, capsys, name):
    folder, expected = stored(name), EXPECTED[name]
    assert_holds(printed_json(capsys, "evaluate", folder), expected["backtest"])
    assert_holds(printed_json(capsys, "predict", folder), expected["predict"])


def test_a_resumed_trading_run_keeps_its_dates_and_statistics(stored):
    folder = stored("trading")
    record, summary = read_json(folder / "trading.json"), read_json(folder / "summary.json")
    with pytest.raises(a3c.InputError, match=r"trading\.test_start"):
        a3c.resume(folder, {"trading.test_start": "2013-01-01"})
    resumed = a3c.resume(folder, {"total_steps": 1280}).summary
    assert_holds(read_json(folder / "trading.json"), record, 0, ignore=["format_version"])
    assert_holds(resumed, {key: summary[key] for key in ("split", "period", "buy_and_hold", "hashes")})
    assert resumed["best_score"] >= summary["best_score"] - 1e-12  # it is scored again, with other rounding


@pytest.mark.parametrize("name", ["trading", "walk_forward"])
def test_each_stored_backtest_is_reported(stored, name):
    backtests = sorted(stored(name).rglob("backtest.json"))
    assert len(backtests) == {"trading": 2, "walk_forward": 3}[name]
    for path in backtests:
        result = read_json(path)["result"]
        assert main(["report", str(path.parent)]) == 0
        page = (path.parent / "report.html").read_text(encoding="utf-8")
        assert result["period"]["first"] in page
        assert f"{abs(result['test']['sharpe']):.2f}" in page


def test_a_stopped_walk_forward_keeps_its_finished_fold_and_the_other_can_be_finished(stored):
    folder = stored("walk_forward_stopped")
    finished = contents(folder / "fold1_seed0")
    # Whether the command refuses the folder or goes on with it, it must not train the first fold again.
    main(["walk-forward", "--config", str(folder / "config.yaml"), "--folds=2", "--seeds=1", f"run_dir={folder}"])
    assert main(["train", "--resume", str(folder / "fold2_seed0")]) == 0
    assert main(["report", str(folder)]) == 0
    assert contents(folder / "fold1_seed0") == finished
    summary, backtest = read_json(folder / "fold2_seed0/summary.json"), EXPECTED[STOPPED_FOLD]["backtest"]
    assert (summary["status"], summary["env_steps"]) == ("finished", 4096)
    assert_holds(summary, {key: backtest[key] for key in ("period", "buy_and_hold")})


@pytest.mark.parametrize("name", ["walk_forward", "walk_forward_stopped"])
def test_a_walk_forward_is_not_resumed_as_one_run(stored, name):
    before = contents(folder := stored(name))
    with pytest.raises(a3c.InputError, match="repeat the command that began them"):
        a3c.resume(folder)
    assert contents(folder) == before


def test_a_sweep_is_reported_and_compared(stored, capsys):
    folder = next(stored("sweep").rglob("sweep.json")).parent
    with (folder / "results.csv").open(newline="") as file:
        header, best, *_ = csv.reader(file)
    assert main(["report", str(folder)]) == 0
    assert f"<h1>Trial {best[0]} of" in (folder / "report.html").read_text(encoding="utf-8")
    result = printed_json(capsys, "compare", folder)
    assert (result["metric"], result["groups"][0]["mean"]) == (header[2], pytest.approx(float(best[2])))


@pytest.mark.lengthy
def test_a_sweep_goes_on_without_running_a_finished_trial_again(stored, monkeypatch):
    monkeypatch.chdir(folder := stored("sweep"))
    state = folder / "state"
    before = read_json(state / "sweep.json")["trials"]
    assert [trial["status"] for trial in before] == ["finished", "finished", "interrupted"]
    finished = contents(state / "trial-001") | contents(state / "trial-002")
    history = read_lines(state / "trial-003/history.jsonl")

    assert main(["sweep", "sweep.yaml", "run_dir=state"]) == 0
    after = read_json(state / "sweep.json")["trials"]
    assert [(trial["status"], trial["env_steps"]) for trial in after] == [("finished", 4096)] * 4
    assert_holds(after[:2], before[:2], 0)
    assert contents(state / "trial-001") | contents(state / "trial-002") == finished
    assert after[2]["values"] == before[2]["values"]
    first, new = (RunFolder(state / name).read_config() for name in ("trial-001", "trial-004"))
    assert new == first.updated(after[3]["values"])
    assert read_lines(state / "trial-003/history.jsonl")[: len(history)] == history
    with (state / "results.csv").open(newline="", encoding="utf-8") as file:
        scores = {int(row["trial"]): float(row["episode/reward_100"]) for row in csv.DictReader(file)}
    assert scores == pytest.approx({trial["number"]: trial["score"] for trial in after})


def test_a_sweeps_best_config_still_loads(stored):
    state = stored("sweep/state")
    best = max(read_json(state / "sweep.json")["trials"][:2], key=lambda trial: trial["score"])
    assert a3c.load_config(state / "best.yaml").optim.lr == best["values"]["optim.lr"]
