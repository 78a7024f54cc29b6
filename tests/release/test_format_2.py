"""What a release stored in format 2 opens whole. If one of these fails, fix the code: see tests/fixtures/README.md."""

import threading

import numpy as np
import pytest
import yaml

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

FORMAT = "format_2"
EXPECTED = read_json(FIXTURES / FORMAT / "expected.json")
TRADING_RUNS = ["trading", "portfolio"]
ENV_RUNS = ["ppo", "sac", "gru", "scaled", "evaluated", "float64", "mask_by_method", "mask_in_observation", "wrapped"]


def stored_settings(folder):
    return yaml.safe_load((folder / "config.yaml").read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_acts_as_it_did(stored, name):
    folder = stored(name)
    source = folder / "checkpoints/best.pt" if "trading" in name else folder  # those runs fell back
    policy, expected, state = a3c.load_policy(source), EXPECTED[name], None
    for step, observations in enumerate(expected["observations"]):
        actions, state = policy.act(observations, state)
        assert_holds(actions.tolist(), expected["actions"][step])
        assert_holds(state.tolist(), expected["states"][step])


@pytest.mark.parametrize("name", [*ENV_RUNS, "pebble_human"])
def test_a_run_is_evaluated_and_reported_and_each_checkpoint_opens(stored, name):
    folder = stored(name)
    assert np.isfinite(a3c.evaluate(folder, episodes=2)["mean_reward"])
    assert main(["report", str(folder)]) == 0
    assert name in (folder / "report.html").read_text(encoding="utf-8")
    for path in (folder / "checkpoints").iterdir():
        assert np.isfinite(a3c.load_policy(path).act(EXPECTED[name]["observations"][0])[0]).all()


@pytest.mark.parametrize("name", [*ENV_RUNS, *TRADING_RUNS])
def test_resuming_loses_nothing(stored, name):
    """A run that is stopped before its first step saves what it has loaded."""
    folder, stop = stored(name), threading.Event()
    before, settings = last(folder), stored_settings(folder)
    stop.set()
    (folder / "checkpoints/previous.pt").unlink()
    assert a3c.resume(folder, {"total_steps": 8192}, stop=stop).status == "stopped"
    state = {key: before[key] for key in ("spaces", "policy", "env_steps", "algorithm", "counters", "tracker")}
    assert_holds(last(folder), state, 1e-7, ignore=("rng", "param_groups", "train_seconds", "time_spent", "masked"))
    assert last(folder)["spaces"]["masked"] == name.startswith("mask")  # the run goes on with the masks that it ignored
    assert_holds(stored_settings(folder), settings | {"total_steps": 8192}, 0)


@pytest.mark.parametrize("name", [*ENV_RUNS, *TRADING_RUNS])
def test_training_goes_on_from_where_it_was(stored, name):
    folder = stored(name)
    before, history = last(folder), read_lines(folder / "history.jsonl")
    total = before["env_steps"] + (96 if name == "sac" else 1024)
    summary = a3c.resume(folder, {"total_steps": total}).summary
    assert (summary["status"], summary["env_steps"]) == ("finished", total)
    steps = optimiser_steps(last(folder)["algorithm"])
    assert steps
    for place, earlier in optimiser_steps(before["algorithm"]).items():
        assert steps[place] > earlier, place
    assert read_lines(folder / "history.jsonl")[: len(history)] == history


@pytest.mark.parametrize("name", [*ENV_RUNS, *TRADING_RUNS])
def test_a_stored_config_trains_a_new_run_with_the_same_settings(stored, tmp_path, name):
    folder = stored(name)
    assert main(["train", "--config", str(folder / "config.yaml"), "run_dir=again"]) == 0
    assert_holds(stored_settings(tmp_path / "again"), stored_settings(folder), 0)
    assert last(tmp_path / "again")["counters"]["updates"] == last(folder)["counters"]["updates"]


@pytest.mark.parametrize("name", ["ppo", "sac", "gru", "float64", "mask_by_method", "trading"])
def test_stored_weights_start_a_new_run(stored, name):
    folder, stop = stored(name), threading.Event()
    stop.set()
    config = a3c.load_config(folder / "config.yaml", {"init_from": folder / "checkpoints/last.pt"})
    assert_holds(last(a3c.train(config, stop=stop).run_dir)["policy"], last(folder)["policy"], 1e-7)


def test_answers_that_only_the_label_file_holds_are_recovered(stored):
    folder, stop = stored("pebble_human"), threading.Event()
    (file,) = (folder / "labels").iterdir()
    written = file.read_bytes()
    # The budget is then spent, so a run that waits for an answer has lost one.
    patience = threading.Timer(60, stop.set)
    patience.start()
    try:
        assert a3c.resume(folder, {"total_steps": 220, "pebble.budget": 6}, stop=stop).status == "finished"
    finally:
        patience.cancel()
    assert_holds(last(folder)["algorithm"]["feedback"]["labels"], {"spent": 6, "values": [0, 1, 0.5, 1, 0]}, 0)
    assert contents(folder / "labels") == {file: written}


@pytest.mark.parametrize("name", TRADING_RUNS)
def test_a_trading_run_gives_the_same_backtest_and_positions(stored, capsys, name):
    folder, expected = stored(name), EXPECTED[name]
    assert_holds(printed_json(capsys, "evaluate", folder), expected["backtest"])
    assert_holds(printed_json(capsys, "predict", folder), expected["predict"])
    assert main(["report", str(folder)]) == 0
    assert expected["backtest"]["period"]["first"] in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.lengthy
def test_seeds_go_on_with_the_settings_that_they_began_with(stored):
    folder = stored("seeds")
    finished, before = contents(folder / "seed_0"), read_json(folder / "seeds.json")
    assert main(["train", "--resume", str(folder)]) == 0
    after = read_json(folder / "seeds.json")
    assert [run["status"] for run in after["runs"]] == ["finished"] * 3
    assert_holds(after["runs"][0], before["runs"][0], 0)
    assert contents(folder / "seed_0") == finished
    first, new = (RunFolder(folder / name).read_config() for name in ("seed_0", "seed_2"))
    assert new == first.updated({"seed": 2})


@pytest.mark.lengthy
@pytest.mark.parametrize(("name", "count"), [("sweep", 4), ("trading_sweep", 3)])
def test_a_sweep_goes_on_with_the_settings_that_it_began_with(stored, monkeypatch, capsys, name, count):
    monkeypatch.chdir(folder := stored(name))
    state = folder / "state"
    before = read_json(state / "sweep.json")
    finished = contents(state / "trial-001") | contents(state / "trial-002")

    assert main(["sweep", "sweep.yaml", "run_dir=state"]) == 0
    after = read_json(state / "sweep.json")
    assert [trial["status"] for trial in after["trials"]] == ["finished"] * count
    assert_holds(after["trials"][:2], before["trials"][:2], 0)
    assert after["metric"] == before["metric"]
    assert contents(state / "trial-001") | contents(state / "trial-002") == finished
    first, new = (RunFolder(state / f"trial-00{number}").read_config() for number in (1, count))
    assert new == first.updated(after["trials"][-1]["values"])
    assert printed_json(capsys, "compare", state)["groups"]
