"""Scores meet only if they measure the same thing."""

import json
import random

import pytest
import yaml

import a3c
from a3c.cli import main
from a3c.config.validation import is_within
from a3c.training.fingerprints import differences_in
from a3c.training.task import task_of
from a3c_envs.synthetic import generate_prices, write_csv
from tests.release.helpers import contents, printed_json
from tests.rules.values import FIELDS, other_value
from tests.trading.helpers import PLAIN, TINY, rows

SMALL = TINY | PLAIN | {"total_steps": 256, "data.path": "prices"}
WORDS = ["--config=a3c_stock", *(f"{key}={json.dumps(value)}" for key, value in SMALL.items() if key != "data.path")]
WORDS += ["data.path=prices"]


@pytest.fixture
def write_prices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "prices").mkdir()

    def write(part=slice(400), tickers=2):
        for path in folder.iterdir():
            path.unlink()
        for bars in generate_prices(autocorrelation=0, tickers=2, bars=500)[:tickers]:
            write_csv([rows(bars, part)], folder / f"{bars.ticker}.csv")

    write()
    return write


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("source", "measures"),
    [
        ("ppo_pendulum", ["env.id", "env.kwargs", "env.wrappers", "eval.kwargs"]),
        ("a3c_stock", ["env.id", "data", "trading.cost_bps", "trading.cost_bps_by_ticker"]),
    ],
)
def test_the_fingerprint_follows_what_is_measured_and_no_setting_of_the_agent(source, measures):
    config, rng = a3c.load_config(source), random.Random(0)
    terms = "borrow_fee borrow_fee_by_ticker fill interest_rate interest_unit margin_spread capital impact"
    measures = [*measures, *(f"trading.{key}" for key in terms.split() if "data" in measures)]
    inputs = [
        "data.path",
        "data.tickers",
        "data.features",
        "data.context",
        "data.trusted_features",
        "data.max_megabytes",
        "data.clock",
        "data.values",
    ]
    for key in FIELDS.keys() - {"algo"}:
        other = task_of(config.updated({key: other_value(config, key, rng)}))
        is_measure = is_within(key, measures) and key not in inputs  # of files, the content counts
        assert differences_in(task_of(config).inputs.fingerprint(), other.inputs.fingerprint()) == [key] * is_measure


def test_a_sweep_does_not_go_on_after_its_prices_have_changed(write_prices, tmp_path, capsys):
    sweep = {"method": "grid", "command": WORDS, "parameters": {"optim.lr": {"values": [0.01, 0.02]}}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    assert main(["sweep", "sweep.yaml", "--count=1"]) == 0
    before = contents(tmp_path / "runs")
    write_prices(slice(500))
    for count in (1, 2):
        assert main(["sweep", "sweep.yaml", f"--count={count}"]) == 2
        assert "the data files have changed" in capsys.readouterr().err
    assert contents(tmp_path / "runs") == before
    write_prices()
    assert main(["sweep", "sweep.yaml"]) == 0


class Appends(a3c.Callback):
    def on_end(self, run):
        for bars in generate_prices(autocorrelation=0, tickers=2, bars=500):
            write_csv([bars], run.config.data.path + f"/{bars.ticker}.csv")


def test_a_trial_on_prices_that_changed_in_mid_sweep_is_not_ranked(write_prices, tmp_path, capsys):
    command = [*WORDS, f"callbacks=['{__name__}:Appends']"]
    sweep = {"method": "grid", "command": command, "parameters": {"optim.lr": {"values": [0.01, 0.02, 0.03]}}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    assert main(["sweep", "sweep.yaml", "run_dir=state"]) == 2
    assert "the data files have changed" in capsys.readouterr().err
    trials = json.loads((tmp_path / "state/sweep.json").read_bytes())["trials"]
    assert [(trial["status"], trial["score"] is None) for trial in trials] == [("finished", False), ("failed", True)]


@pytest.mark.lengthy
def test_seeds_are_not_added_on_other_prices(write_prices, tmp_path, capsys):
    assert main([*WORDS, "--seeds=1", "run_dir=seeds"]) == 0
    before = contents(tmp_path / "seeds")
    write_prices(slice(500))
    for words in ([*WORDS, "run_dir=seeds"], ["--resume=seeds"]):
        assert main([*words, "--seeds=2"]) == 2
        assert "the data files have changed" in capsys.readouterr().err
    assert contents(tmp_path / "seeds") == before


def test_a_resumed_run_accepts_prices_that_grew_and_refuses_those_that_shrank(write_prices):
    folder = a3c.train(a3c.load_config("a3c_stock", SMALL)).run_dir
    for change, complaint in [({"tickers": 1}, "no longer hold"), ({"part": slice(50, 400)}, "and this run used")]:
        write_prices(**change)
        with pytest.raises(a3c.InputError, match=complaint):
            a3c.resume(folder, {"total_steps": 512})
    write_prices(slice(500))
    assert a3c.resume(folder, {"total_steps": 512}).status == "finished"


@pytest.mark.lengthy
def test_compare_ranks_only_runs_of_one_task_with_the_same_prices_dates_and_costs(write_prices, untuned, capsys):
    def train(change):
        return a3c.train(a3c.load_config("a3c_stock", SMALL | change)).run_dir

    def unlike(*folders):
        result = printed_json(capsys, "compare", *folders)
        assert main(["compare", *map(str, folders)]) == 0
        assert ("not ranked" in capsys.readouterr().out) == bool(result["unlike"])
        assert (result["groups"][1]["difference"] is None) == bool(result["unlike"])
        return result["unlike"]

    first = train({})
    assert unlike(first, train({"optim.lr": 0.1, "trading.stop_loss": 0.1, "trading.features": ["return"]})) == []
    assert unlike(first, train({"trading.test_fraction": 0.3})) == ["the dates"]
    assert unlike(first, train({"trading.cost_bps": 0})) == ["trading.cost_bps"]
    write_prices(slice(500))
    assert unlike(first, train({"seed": 1})) == ["the prices", "the dates"]
    level = untuned({"total_steps": 1024}).run_dir
    assert unlike(level, untuned({"total_steps": 1024, "env.kwargs.pay": 2}).run_dir) == ["env.kwargs"]
    assert unlike(level, first) == ["env.id"]


@pytest.mark.parametrize("change", [{"env.kwargs.pay": 2}, {"optim.lr": 0.5}, {"eval.kwargs.pay": 2}], ids=str)
def test_a_complete_run_is_not_relabelled_with_settings_that_it_never_trained_with(untuned, change):
    folder = untuned({"total_steps": 1024}).run_dir
    before = contents(folder)
    with pytest.raises(a3c.InputError, match="this run is complete, so it would train nothing"):
        a3c.resume(folder, change)
    assert contents(folder) == before
