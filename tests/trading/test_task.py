"""A trading run from its data to its verdict, with scripted agents in place of training."""

import json
from dataclasses import replace
from threading import Event

import numpy as np
import pandas as pd
import pytest

import a3c
from a3c.errors import InputError
from a3c.trading.trained_agent import evaluate_agent
from a3c.training.task import opened_task
from a3c_envs.synthetic import generate_prices, write_csv
from tests.trading.helpers import (
    PLAIN,
    PRICE_FIELDS,
    Constant,
    Momentum,
    Remembering,
    concluded,
    config_for,
    predicted,
    rows,
    scrambled_after,
)


@pytest.fixture
def prices():
    return generate_prices(bars=1000, tickers=2)


def test_workers_are_given_nothing_from_after_the_training_dates(tmp_path, prices):
    def arrays(last_kept):
        return opened_task(config_for(tmp_path, [scrambled_after(bars, last_kept) for bars in prices])).source.arrays

    untouched, after_training, last_training_bar = arrays(1000), arrays(699), arrays(698)
    for name in ("features", "moves"):
        np.testing.assert_array_equal(untouched[name], after_training[name])
        assert not np.array_equal(untouched[name], last_training_bar[name])


def test_validation_does_not_see_the_test_dates(tmp_path, prices):
    def score(last_kept):
        task = opened_task(config_for(tmp_path, [scrambled_after(bars, last_kept) for bars in prices]))
        return task.validate(Momentum(), Event())[task.score_tag]

    assert score(1000) == score(849) != score(848)


def test_unseen_short_and_delisted_tickers_are_named(tmp_path, prices):
    others = [
        rows(prices[0], slice(900, None), ticker="NEW"),
        rows(prices[0], slice(995, None), ticker="TINY"),
        rows(prices[0], slice(500), ticker="GONE"),
    ]
    summary = concluded(tmp_path, config_for(tmp_path, prices + others), Momentum())
    assert {row["ticker"]: row["unseen"] for row in summary["tickers"]} == {"SYN1": False, "SYN2": False, "NEW": True}
    assert "Too short to use, with fewer than 12 bars: TINY." in summary["notes"]
    assert "Not tested, having no bars on the test dates: GONE." in summary["notes"]


def test_an_agent_that_is_always_long_is_buy_and_hold(tmp_path, prices):
    summary = concluded(tmp_path, config_for(tmp_path, prices), Constant(1))
    growth = np.mean([bars.close[-1] / bars.open[850] for bars in prices]) / 1.0005
    assert summary["test"] == summary["buy_and_hold"]
    assert summary["test"]["total_return"] == pytest.approx(growth - 1)
    assert (summary["test"]["trades"], summary["verdict"]["outcome"]) == (2, "inconclusive")


def test_an_agent_that_never_trades_gets_finite_numbers(tmp_path, prices):
    summary = concluded(tmp_path, config_for(tmp_path, prices), Constant(0))
    json.dumps(summary, allow_nan=False)
    assert set(summary["test"].values()) == {0}
    assert "stayed in cash" in summary["verdict"]["sentence"]


def test_the_cost_table_equals_runs_at_those_costs(tmp_path, prices):
    config = config_for(tmp_path, prices)
    table = concluded(tmp_path / "usual", config, Momentum())["costs"]
    dearer = concluded(
        tmp_path / "dear", config.updated({"trading.cost_bps": 25, "trading.borrow_fee": 0.05}), Momentum()
    )
    assert [row["factor"] for row in table] == [0, 1, 2, 5]
    assert table[3]["test"] == pytest.approx(dearer["test"])
    assert table[0]["test"]["total_return"] > table[1]["test"]["total_return"]


@pytest.mark.lengthy
def test_the_verdict_finds_a_planted_signal_and_rarely_a_random_walk(tmp_path):
    def outcome(autocorrelation, seed):
        synthetic = {"autocorrelation": autocorrelation, "seed": seed}
        config = a3c.load_config("a3c_stock", PLAIN | {"trading.synthetic": synthetic})
        return concluded(tmp_path / f"{autocorrelation}_{seed}", config, Momentum())["verdict"]["outcome"]

    assert (outcome(0.3, 0), outcome(-0.3, 0)) == ("edge", "worse")
    assert [outcome(0, seed) for seed in range(20)].count("edge") <= 2


@pytest.mark.parametrize(("status", "run_test"), [("stopped", True), ("finished", False)])
def test_the_test_dates_can_wait_for_evaluate(tmp_path, prices, status, run_test):
    config = config_for(tmp_path, prices)
    expected = concluded(tmp_path, config, Momentum())
    summary = concluded(tmp_path, config.updated({"trading.run_test": run_test}), Momentum(), status)
    assert "test" not in summary
    assert summary["validation"] == expected["validation"]
    assert not (tmp_path / "trades.csv").exists()

    evaluation = evaluate_agent(config, Momentum(), tmp_path)
    assert evaluation["test"] == expected["test"]
    assert evaluation["mean_reward"] == pytest.approx(
        np.mean([np.log1p(row["test"]["total_return"]) for row in expected["tickers"]])
    )
    assert len(pd.read_csv(tmp_path / "trades.csv")) == expected["test"]["trades"]


def test_grown_files_keep_the_runs_dates_and_statistics(tmp_path, prices):
    config, agent = config_for(tmp_path, [rows(bars, slice(800)) for bars in prices]), Momentum(threshold=1)
    arrays = opened_task(config).source.arrays
    concluded(tmp_path, config, agent)
    before = pd.read_csv(tmp_path / "equity.csv")
    write_csv([scrambled_after(bars, 799) for bars in prices], config.data.path)

    evaluation = evaluate_agent(config, agent, tmp_path)
    after = pd.read_csv(f"{evaluation['output_dir']}/equity.csv")
    assert len(after) == len(before) + 200
    assert after["agent"][: len(before)].equals(before["agent"])
    assert "have changed" in evaluation["notes"][0]
    assert pd.read_csv(tmp_path / "equity.csv").equals(before)

    resumed = opened_task(config)
    resumed.inputs.adopt(tmp_path)
    np.testing.assert_array_equal(resumed.source.arrays["features"], arrays["features"])


def test_a_resumed_run_cannot_move_its_dates(tmp_path, prices):
    config = config_for(tmp_path, prices)
    concluded(tmp_path, config, Momentum())
    with pytest.raises(InputError, match=r"trading\.test_fraction: this run began with 0\.15"):
        opened_task(config.updated({"trading.test_fraction": 0.3})).inputs.adopt(tmp_path)


def test_another_policys_result_does_not_replace_the_runs_own(tmp_path, prices):
    config = config_for(tmp_path, prices)
    (tmp_path / "summary.json").write_text(json.dumps(concluded(tmp_path, config, Momentum())))
    trades = (tmp_path / "trades.csv").read_text()
    assert evaluate_agent(config, Momentum(), tmp_path)["output_dir"] == str(tmp_path)
    assert "evaluations" in evaluate_agent(config, Momentum(-1), tmp_path)["output_dir"]
    assert (tmp_path / "trades.csv").read_text() == trades


def test_other_files_are_tested_only_on_dates_that_training_never_saw(tmp_path, prices):
    config = config_for(tmp_path, prices, **{"data.tickers": ["SYN1"]})
    summary = concluded(tmp_path, config, Momentum())
    (tmp_path / "prices.csv").unlink()
    other = tmp_path / "other.csv"

    write_csv([replace(prices[0], ticker="COPY")], other)
    evaluation = evaluate_agent(config, Momentum(), tmp_path, str(other))
    assert (evaluation["test"], evaluation["tickers"][0]["unseen"]) == (summary["test"], True)

    write_csv([rows(prices[0], slice(700))], other)
    evaluation = evaluate_agent(config, Momentum(), tmp_path, str(other))
    assert evaluation["period"]["bars"] == 700 - 11
    assert "overlap" in evaluation["verdict"]["sentence"]


@pytest.mark.parametrize("agent", [Momentum(threshold=1.5), Remembering()], ids=["by position", "recurrent"])
def test_predict_decides_as_the_backtest_did(tmp_path, prices, agent):
    config = config_for(tmp_path, prices[:1])
    concluded(tmp_path, config, agent)
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"], index_col="date")
    positions = trades["to_position"].reindex(prices[0].times).ffill().fillna(0).tolist()
    assert len(set(positions[850:])) > 1
    for known in [850, *range(851, 1000, 7)]:
        write_csv([rows(prices[0], slice(known))], tmp_path / "newest.csv")
        (row,) = predicted(config, agent, tmp_path, str(tmp_path / "newest.csv"))
        assert (row["position"], row["target"]) == (positions[known - 1], positions[known])


def test_predict_needs_only_one_window_and_names_shorter_tickers(tmp_path, prices):
    config = config_for(tmp_path, prices)
    concluded(tmp_path, config, Constant(-1))
    write_csv([rows(prices[0], slice(-11, None)), rows(prices[1], slice(-10, None))], config.data.path)
    assert [row["target"] for row in predicted(config, Constant(-1), tmp_path)] == [-1, None]


def test_ruin_is_named_and_ends_the_predictions(tmp_path, prices):
    squeeze = np.where(np.arange(1000) >= 900, 10, 1)
    prices[1] = replace(prices[1], **{name: getattr(prices[1], name) * squeeze for name in PRICE_FIELDS})
    config = config_for(tmp_path, prices)
    summary = concluded(tmp_path, config, Constant(-1))
    assert summary["tickers"][1]["test"]["total_return"] == pytest.approx(-0.99)
    assert summary["notes"] == ["The agent's account fell to the equity floor, and was closed: SYN2."]
    assert [(row["target"], row["ruined"]) for row in predicted(config, Constant(-1), tmp_path)] == [
        (-1, False),
        (0, True),
    ]


def test_a_sweeps_trials_deflate_the_sharpe_ratio(tmp_path, prices):
    config, scores = config_for(tmp_path, prices, **{"trading.run_test": False}), []
    for name, sweep, agent in [
        ("a", "x", Momentum()),
        ("b", "x", Momentum(-1)),
        ("c", "x", Constant(1)),
        ("d", "y", Constant(0)),
    ]:
        summary = concluded(tmp_path / name, config.updated({"trading.sweep_id": sweep}), agent)
        (tmp_path / name / "summary.json").write_text(json.dumps(summary))
        scores.append(summary["validation"]["sharpe"])

    def deflated(**trading):
        return evaluate_agent(config.updated({"trading": trading}), Momentum(), tmp_path / "a")["verdict"][
            "deflated_sharpe"
        ]

    assert deflated() is None
    counted = deflated(sweep_id="x")
    assert (counted["trials"], counted["variance"]) == (3, pytest.approx(np.var(scores[:3], ddof=1)))
    assert deflated(sweep_trials=30, sweep_variance=counted["variance"])["probability"] < counted["probability"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"trading.window": 900}, "trading.window=900"),
        ({"trading.test_start": "2050-01-01"}, "no ticker has a test bar"),
        ({"trading.validation_start": "1980-01-01"}, "no ticker has a training bar"),
        ({"trading.validation_start": "2050-01-01"}, "too few dates"),
        ({"trading.validation_start": "1993-01-01", "trading.test_start": "1992-01-01"}, "must be before"),
        ({"trading.test_start": "01/02/1993"}, "trading.test_start"),
        ({"trading.features": []}, "trading.features"),
        ({"trading.positions": [1, 1]}, "trading.positions"),
        ({"trading.synthetic.seed": 1}, "both set"),
        ({"data.path": "missing.csv"}, "missing.csv"),
    ],
)
def test_bad_input_is_named_before_training(tmp_path, prices, overrides, message):
    with pytest.raises(InputError, match=message):
        opened_task(config_for(tmp_path, prices, **overrides))


def test_a_record_from_a_newer_version_is_refused(tmp_path, prices):
    config = config_for(tmp_path, prices)
    concluded(tmp_path, config, Momentum())
    record = tmp_path / "trading.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="newer version"):
        evaluate_agent(config, Momentum(), tmp_path)
