"""The risk rules, the fallback, context, the benchmark and refitting, through whole runs with scripted agents."""

import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import a3c
from a3c.errors import InputError
from a3c.trading.trained_agent import evaluate_agent
from a3c.training.task import opened_task
from a3c_envs.synthetic import generate_prices, write_csv
from a3c_envs.trading.env import TradingEnv
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from tests.trading.helpers import Constant, Momentum, concluded, config_for, predicted, rows, series

FREE = {"window": 1, "cost_bps": 0, "borrow_fee": 0}
CAREFUL = {"trading.screen": True, "trading.fallback": "hold"}


def rewards_of(bars, actions, **rules):
    rules = Rules(**FREE | rules)
    env = TradingEnv(Market.build([bars], Scaler.fit([bars], ["return"]), rules), rules)
    env.reset(seed=0)
    return np.array([env.step(action)[1] for action in actions])


@pytest.mark.parametrize("side", [1, -1])
def test_a_stop_sells_at_the_next_open_and_waits(side):
    """Entered at 100. The close at 94 is 6% against it, the sale is at 92, and two bars later it is entered at 70."""
    opens, closes = np.array([[99, 99, 100, 96, 92, 80, 70], [99, 100, 96, 94, 85, 75, 77]])
    bars = series(100 + side * (opens - 100), 100 + side * (closes - 100))
    equity = np.exp(rewards_of(bars, [1 + side] * 5, stop_loss=0.05, stop_bars=2).cumsum())
    assert equity == pytest.approx([0.96, 0.94, 0.92, 0.92, 0.92 * (1 + 7 / (100 - 30 * side))])


def test_risk_aversion_takes_half_the_square():
    bars = series([3, 2, 1, 2], [3, 1, 2, 1])
    gain = np.log(2)
    assert rewards_of(bars, [2, 2], risk_aversion=3) == pytest.approx([gain - 1.5 * gain**2, -gain - 1.5 * gain**2])


@pytest.mark.parametrize(("target", "volatility"), [(0.1, 0.1), (5, 2 * 0.015 * 261**0.5)], ids=["met", "capped"])
def test_the_volatility_target_is_met_with_few_trades(tmp_path, target, volatility):
    config = config_for(tmp_path, generate_prices(autocorrelation=0), **{"trading.volatility_target": target})
    test = concluded(tmp_path, config, Constant(1))["test"]
    assert test["volatility"] == pytest.approx(volatility, rel=0.06)
    assert test["turnover"] < 4


def test_workers_train_under_the_risk_rules_and_costs_of_each_ticker(tmp_path):
    def reward(**trading):
        settings = {"run_dir": str(tmp_path / str(len(list(tmp_path.iterdir())))), "optim.lr": 0, "trading": trading}
        return a3c.train(config_for(tmp_path, generate_prices(bars=600, tickers=2), **settings)).summary["mean_reward"]

    usual = reward()
    assert reward(cost_bps_by_ticker={"SYN2": 200}) < usual - 0.5
    assert reward(risk_aversion=200) < usual - 1


def test_a_tickers_own_costs_apply_to_it_alone(tmp_path):
    config = config_for(tmp_path, generate_prices(bars=500, tickers=2))

    def returns(name, **trading):
        summary = concluded(tmp_path / name, config.updated({"trading": trading}), Momentum())
        return [row["test"]["total_return"] for row in summary["tickers"]]

    own = returns("own", cost_bps_by_ticker={"syn2": 50}, borrow_fee_by_ticker={"SYN2": 0.5})
    assert own == [returns("usual")[0], returns("dear", cost_bps=50, borrow_fee=0.5)[1]]


@pytest.mark.parametrize(
    ("autocorrelation", "agent", "overrides", "fallback", "reason"),
    [
        (0.3, Momentum(), CAREFUL, None, None),
        (0.3, Momentum(-1), CAREFUL, "buys and holds", "beat neither cash nor"),
        (0.3, Momentum(), {"trading.fallback": "hold"}, None, None),
        (0, Momentum(), CAREFUL, "buys and holds", "neither training nor validation"),
        (0, Momentum(), {"trading.fallback": "cash"}, "stays in cash", "the validation dates show no"),
        (0, Momentum(), CAREFUL | {"trading.positions": [-1, 0, 0.5]}, "keeps a position of 0.5", "neither"),
        (0, Momentum(), {"trading.screen": True}, None, "neither"),
    ],
)
def test_the_agent_is_used_only_as_far_as_the_evidence_goes(
    tmp_path, autocorrelation, agent, overrides, fallback, reason
):
    config = config_for(tmp_path, generate_prices(autocorrelation=autocorrelation), **overrides)
    summary = concluded(tmp_path, config, agent)
    assert summary["evidence"]["fallback"] == fallback
    assert (reason or "None") in str(summary["evidence"]["reason"])
    assert (summary["test"]["trades"] <= 1) == ("trained_agent" in summary) == bool(fallback)
    if fallback:
        alone = concluded(tmp_path / "alone", config.updated({"trading.fallback": None}), agent)
        assert summary["trained_agent"] == alone["test"]
        assert f"so the run {fallback}" in summary["verdict"]["sentence"]
        assert f"would have been {alone['test']['sharpe']:.2f}" in summary["verdict"]["sentence"]
        assert "trained_agent" in pd.read_csv(tmp_path / "equity.csv")


def test_the_fallback_does_not_depend_on_the_test_dates_and_holds_on_other_files(tmp_path):
    (noise,), (signal,) = generate_prices(autocorrelation=0), generate_prices(autocorrelation=0.5)
    config = config_for(tmp_path, [noise], **CAREFUL)
    (tmp_path / "summary.json").write_text(json.dumps(concluded(tmp_path, config, Momentum())))
    (tmp_path / "prices.csv").unlink()
    write_csv([signal], other := tmp_path / "other.csv")
    evaluation = evaluate_agent(config, Momentum(), tmp_path, str(other))
    assert evaluation["trained_agent"]["sharpe"] > 3
    assert (evaluation["test"], evaluation["verdict"]["outcome"]) == (evaluation["buy_and_hold"], "inconclusive")
    (row,) = predicted(config, Constant(-1), tmp_path, other)
    assert (row["target"], row["trained_agent_target"]) == (1, -1)


def test_ridge_finds_the_signal_and_validation_stands_beside_buy_and_hold(tmp_path):
    config = config_for(tmp_path, generate_prices(autocorrelation=-0.3), **{"trading.screen": True})
    summary, long = concluded(tmp_path, config, Momentum(-1)), concluded(tmp_path, config, Constant(1))
    assert summary["ridge"]["sharpe"] > 0.85 * summary["test"]["sharpe"] > 2
    assert summary["validation"]["buy_and_hold_sharpe"] == long["validation"]["sharpe"]


def test_the_env_on_its_own_can_see_what_the_run_saw(tmp_path):
    config = config_for(tmp_path, prices := generate_prices(), **{"trading.screen": True})
    env = gym.make("a3c_envs:Trading-v0", prices=prices, screen=True)
    ours = opened_task(config).source.open(1).reset(seed=3)[0][0]
    np.testing.assert_allclose(env.reset(seed=3)[0], ours, atol=1e-5)
    assert np.flatnonzero(ours).tolist() == [27]


def test_context_is_seen_and_never_traded_even_from_the_same_folder(tmp_path, monkeypatch):
    (index,), folder = generate_prices(bars=1500, autocorrelation=0), tmp_path / "prices"
    follower = series(np.append([1, 1], 1.001 * index.close[:-2]), np.append(1, index.close[:-1]), "X", index.times)
    folder.mkdir()
    write_csv([rows(replace(follower, volume=index.volume), slice(2, None))], folder / "X.csv")
    write_csv([replace(index, ticker="VIX")], folder / "VIX.csv")
    monkeypatch.chdir(tmp_path)
    settings = {"data.path": "prices", "data.context": "prices/VIX.csv", "run_dir": "run", "total_steps": 40_000}
    summary = a3c.train(config_for(tmp_path, [index], **settings | CAREFUL)).summary
    assert [row["ticker"] for row in summary["tickers"]] == ["X"]
    assert (summary["evidence"]["inputs"][0], summary["test"]["sharpe"] > 6) == ("VIX return", True)
    assert {"leak", "too_good"} <= {finding["check"] for finding in summary["findings"] if finding["blocks_edge"]}
    monkeypatch.chdir(folder)
    assert a3c.evaluate(tmp_path / "run")["test"] == summary["test"]
    with pytest.raises(InputError, match="trained with VIX, and these are none"):
        a3c.evaluate(tmp_path / "run", overrides={"data.context": []})
    write_csv([rows(index, slice(1400), ticker="VIX")], folder / "VIX.csv")
    assert any("VIX, of data.context, has no value" in note for note in a3c.evaluate(tmp_path / "run")["notes"])


def test_context_is_known_by_its_files_name_and_need_not_suit_the_prices_keys(tmp_path):
    stock, index = generate_prices(bars=400, tickers=2)
    (folder := tmp_path / "prices").mkdir()
    write_csv([stock], folder / "X.csv")
    write_csv([replace(index, ticker="^VIX")], folder / "VIX.csv")
    config = config_for(tmp_path, [stock], **{"data.path": folder, "data.context": folder / "VIX.csv"})
    assert [row["ticker"] for row in concluded(tmp_path, config, Constant(1))["tickers"]] == ["X"]
    (tmp_path / "german.csv").write_text((folder / "X.csv").read_text().replace(",", ";").replace(".", ","))
    german = config.updated({"data.path": tmp_path / "german.csv", "data.decimal": ",", "data.separator": ";"})
    assert "test" in concluded(tmp_path / "german", german, Constant(1))


@pytest.mark.parametrize("as_file", [True, False])
def test_the_benchmark_is_a_file_or_a_ticker(tmp_path, as_file):
    stock, index = generate_prices(bars=1000, tickers=2)
    write_csv([index], tmp_path / "index.csv")
    chosen = {"trading.benchmark": str(tmp_path / "index.csv") if as_file else "syn2", "data.tickers": ["SYN1"]}
    summary = concluded(tmp_path, config_for(tmp_path, [stock, index], **chosen), Constant(1))
    assert (summary["benchmark"]["name"], len(summary["tickers"])) == ("SYN2", 1)
    assert summary["benchmark"]["total_return"] == pytest.approx(index.close[-1] / index.open[850] - 1)
    difference = summary["benchmark"]["agent"]["sharpe_difference"]["estimate"]
    assert difference == pytest.approx(summary["test"]["sharpe"] - summary["benchmark"]["sharpe"])


def test_evaluate_takes_other_costs_and_leaves_the_runs_own_result(tmp_path):
    run = a3c.train(config_for(tmp_path, generate_prices(bars=600), run_dir=str(tmp_path / "run")))
    before = (run.run_dir / "equity.csv").read_bytes()
    dearer = a3c.evaluate(run.run_dir, overrides={"trading.cost_bps": 25, "trading.borrow_fee": 0.05})
    assert dearer["test"] == pytest.approx(run.summary["costs"][3]["test"])
    assert (run.run_dir / "equity.csv").read_bytes() == before
    with open(f"{dearer['output_dir']}/report.html", encoding="utf-8") as page:
        assert "25 bps a side" in page.read()
    with pytest.raises(InputError, match=r"trading\.window cannot change"):
        a3c.evaluate(run.run_dir, overrides={"trading.window": 3})


def test_a_refit_trains_on_all_dates_and_has_no_verdict_until_there_are_new_ones(tmp_path):
    (bars,) = generate_prices(bars=700)
    config = config_for(tmp_path, [rows(bars, slice(600))], run_dir=str(tmp_path / "run"), **{"trading.refit": True})
    assert len(opened_task(config).source.arrays["moves"]) == 599
    run = a3c.train(config)
    assert not {"verdict", "test", "validation"} & set(run.summary)
    assert "no verdict" in (run.run_dir / "report.html").read_text(encoding="utf-8")
    assert predicted(config, Constant(-1), run.run_dir)[0]["target"] == -1
    with pytest.raises(InputError, match="refitted on all its dates"):
        a3c.evaluate(run.run_dir)
    write_csv([bars], config.data.path)
    assert a3c.evaluate(run.run_dir)["period"]["bars"] == 100


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"trading.features": ["momentum:x"]}, "look-back"),
        ({"trading.features": ["moon"]}, "momentum:N"),
        ({"trading.cost_bps_by_ticker": {"SYM1": 3}}, "no prices for SYM1"),
        ({"trading.benchmark": "SPY"}, r"trading\.benchmark is no file"),
        ({"trading.benchmark": "early.csv"}, "OLD has no price for 1993"),
        ({"data.context": "missing.csv"}, r"data\.context: .*missing"),
        ({"data.context": ["late.csv"]}, "NEW has no changing values on the training dates"),
        ({"data.context": ["prices.csv"]}, "none to trade"),
        ({"trading.fallback": "cash", "trading.positions": [-1, 1]}, "cash needs 0"),
        ({"trading.benchmark": "weekly.csv"}, "same length"),
        ({"trading.stop_loss": 5}, r"trading\.stop_loss"),
    ],
)
def test_bad_input_is_named_before_training(tmp_path, monkeypatch, overrides, message):
    monkeypatch.chdir(tmp_path)
    (bars,) = generate_prices(bars=1000)
    write_csv([rows(bars, slice(900), ticker="OLD")], "early.csv")
    write_csv([rows(bars, slice(800, None), ticker="NEW")], "late.csv")
    write_csv([rows(bars, slice(None, None, 5))], "weekly.csv")
    with pytest.raises(InputError, match=message):
        opened_task(config_for(tmp_path, [bars], **overrides))
