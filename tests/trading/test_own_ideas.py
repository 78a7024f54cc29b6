"""A user's rules, tables of weights, features, baselines and rewards, and the test for looking ahead."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import a3c
from a3c.cli import main
from a3c.trading.record import Record
from a3c.trading.walk_forward import walk_forward
from a3c_envs.synthetic import generate_prices, write_csv
from a3c_envs.trading.ledger import Costs, Ledger, Moves
from a3c_envs.trading.rewards import Rewards
from a3c_envs.trading.rules import Rules
from benchmarks.trading_signal import plant
from tests.trading import ideas
from tests.trading.helpers import Momentum, closes_of, concluded, config_for, found, frame_of, noise

IDEAS = "tests.trading.ideas"
OWN = {
    "trading.features": ["range", f"{IDEAS}:last_return"],
    "trading.baselines": [f"{IDEAS}:follow"],
    "trading.reward": f"{IDEAS}:log_return",
}


@pytest.mark.lengthy
def test_a_rule_and_its_table_get_one_verdict_and_a_report(backtest, frames):
    chosen = {"trading.test_fraction": 0.6, "trading.baselines": ideas.equal_weights}
    of_rule, of_table = (
        backtest(rule, **chosen) for rule in (ideas.follow, ideas.follow({"close": closes_of(frames)}))
    )
    summary = of_rule.summary
    assert (summary["verdict"]["outcome"], summary["findings"]) == ("edge", [])
    assert (summary["verdict"], summary["test"]) == (of_table.summary["verdict"], of_table.summary["test"])
    assert {"ridge", "equal_weight", "random", "costs", "one_bar_later"} <= summary.keys()
    assert list(summary["baselines"]) == [f"{IDEAS}:equal_weights"]
    (page := of_rule.run_dir / "report.html").unlink()
    assert main(["report", str(of_rule.run_dir)]) == 0
    assert all(text in page.read_text(encoding="utf-8") for text in ("The rule shows an edge", "ideas:equal_weights"))


def test_a_backtest_reports_a_key_that_has_no_effect(backtest, caplog):
    backtest(ideas.equal_weights)
    assert "no effect" not in caplog.text
    backtest(ideas.equal_weights, **{"trading.impact": 2})
    assert "trading.impact has no effect" in caplog.text


def rare(bars):
    later = bars["close"].pct_change().shift(-1)
    return 0.3 * (later > 0.035)


def month_end(bars):
    close = bars["close"]
    return 0.3 * (close.groupby(close.index.to_period("M")).transform("last") > close)


@pytest.mark.parametrize(
    "rule",
    [
        ideas.tomorrow,
        rare,
        month_end,
        lambda bars: 0.1 * ideas.against_all_time(bars),
        lambda bars: 0.3 * (bars["close"].rolling(5, center=True, min_periods=1).mean() > bars["close"]),
        lambda bars: 0.3 * (bars["open"].shift(-1) > bars["close"]),
        lambda bars: 0.3 * bars["close"].rank(pct=True),
    ],
    ids=["tomorrow", "rare", "month end", "whole mean", "centred", "next open", "rank in time"],
)
def test_a_rule_that_looks_ahead_is_named_and_gets_no_edge(backtest, rule):
    summary = backtest(rule, **{"trading.test_fraction": 0.5}).summary
    assert "looks ahead" in found(summary)["look_ahead"]["text"]
    assert (summary["verdict"]["outcome"] != "edge", summary["verdict"]["conditions"]["checks"]) == (True, False)


def fitted_early(bars):
    returns = bars["close"].pct_change()
    slope = returns[:300].corrwith(returns[:300].shift())
    return (returns * slope * 30).clip(-0.3, 0.3)


def spoils_its_argument(bars):
    bars["close"] /= bars["close"].iloc[0]
    return 0.3 * (bars["close"] > 1)


@pytest.mark.parametrize(
    "rule",
    [
        fitted_early,
        spoils_its_argument,
        lambda bars: 0.3 * (bars["close"].ewm(span=9).mean() > bars["close"].expanding().mean()),
        lambda bars: 0.3 * (bars["close"].resample("ME").last().pct_change() > 0),
        lambda bars: ideas.follow(bars).stack(),
    ],
    ids=["fitted early", "spoils its argument", "averages", "monthly", "long form"],
)
def test_an_honest_rule_passes(backtest, rule):
    summary = backtest(rule).summary
    assert ("look_ahead" in found(summary), summary["test"]["trades"] > 0) == (False, True)


def test_a_rule_that_cannot_be_tested_is_not_trusted(backtest, frames):
    random, table = np.random.default_rng(0), ideas.follow({"close": closes_of(frames)})
    for rule, words in [
        (lambda bars: random.uniform(0, 0.3, bars["close"].shape), "seed its random numbers"),
        (lambda bars: table, "reads more than its argument"),
    ]:
        finding = found(backtest(rule).summary)["look_ahead"]
        assert (words in finding["text"], bool(finding["blocks_edge"])) == (True, True)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda bars: bars["Close"], "KeyError.*a dict of open, high"),
        (lambda bars: None, "should be a DataFrame"),
        (lambda bars: bars["close"], "fractions of equity"),
        (lambda bars: bars["close"] * np.inf, "fractions of equity"),
        (lambda bars: ideas.follow(bars).add_prefix("X"), "columns should be among SYN1"),
        (lambda bars: ideas.follow(bars).reset_index(drop=True), "index should be the dates"),
        (lambda bars: bars["close"] * np.nan, "has no weights"),
        (f"{IDEAS}:absent", "has no 'absent'"),
        ("absent.csv", "No such file"),
        (3, "must be a function, a DataFrame or a file"),
    ],
)
def test_a_bad_rule_is_named(backtest, rule, message):
    with pytest.raises(a3c.InputError, match=message):
        backtest(rule)


def test_the_command_takes_a_function_or_a_file_in_either_form(tmp_path, frames, capsys):
    write_csv(generate_prices(bars=500, tickers=3), prices := tmp_path / "prices.csv")
    table = ideas.follow({"close": closes_of(frames)}).dropna()
    table.to_csv(tmp_path / "wide.csv", sep=";", decimal=",")
    table.rename_axis(columns="ticker").stack().rename("weight").to_csv(tmp_path / "long.csv")
    results = []
    for number, rule in enumerate([f"{IDEAS}:follow", tmp_path / "wide.csv", tmp_path / "long.csv"]):
        words = [f"data.path={prices}", f"run_dir={tmp_path / str(number)}", "trading.random_policies=20"]
        assert main(["backtest", str(rule), *words, "--json"]) == 0
        results.append(json.loads(capsys.readouterr().out)["test"])
    assert results[0] == pytest.approx(results[1]) == results[2]
    for command in ("predict", "evaluate"):
        assert main([command, str(tmp_path / "0")]) == 2


def test_a_feature_of_ones_own_is_seen_as_the_built_in_one_is(tmp_path):
    prices, summaries = generate_prices(bars=1500, tickers=2), []
    for feature in ("return", ideas.last_return):
        config = config_for(tmp_path, prices, **{"trading.features": [feature], "trading.screen": True})
        summaries.append(concluded(tmp_path, config, Momentum(features=1)))
    assert summaries[1]["test"] == summaries[0]["test"]
    assert (summaries[1]["evidence"]["inputs"], "leak" in found(summaries[1])) == ([f"{IDEAS}:last_return"], False)


@pytest.mark.parametrize(
    ("key", "function", "message"),
    [
        ("features", ideas.tomorrow, "ideas:tomorrow looks ahead"),
        ("features", ideas.against_all_time, "ideas:against_all_time looks ahead"),
        ("features", lambda bars: bars["close"] * 0, "no changing values"),
        ("baselines", lambda bars: 1 / 0, "ZeroDivisionError"),
        ("reward", lambda step: step["return"] - step["return"].mean(), "looks ahead"),
        ("reward", lambda step: 1.0, "a finite number for each entry"),
    ],
)
def test_a_bad_function_stops_a_run_before_it_trains(tmp_path, key, function, message):
    chosen = {f"trading.{key}": function if key == "reward" else [function], "run_dir": tmp_path / "run"}
    with pytest.raises(a3c.InputError, match=f"trading.{key}: .*{message}"):
        a3c.train(config_for(tmp_path, noise(bars=300), **chosen))


def test_a_baseline_that_looks_ahead_is_named_but_does_not_count_against_the_agent(tmp_path):
    config = config_for(tmp_path, generate_prices(bars=3000), **{"trading.baselines": [ideas.tomorrow, ideas.follow]})
    summary = concluded(tmp_path, config, Momentum())
    assert ("ideas:tomorrow looks ahead" in found(summary)["look_ahead"]["text"], len(found(summary))) == (True, 1)
    assert summary["verdict"]["outcome"] == "edge"


def test_what_a_reward_is_given_by_hand():
    steps, ledger = [], Ledger(1, 1)
    rewards = Rewards(1, Rules(reward=lambda step: steps.append(step) or step["drawdown"]))
    for order, move in [(-1, 0.9), (np.nan, 1.1)]:
        bar = ledger.advance(np.array([[order]], float), Moves(*np.array([[1], [move], [0], [0]])), Costs(0, 0))
        reward = rewards.of_accounts(bar, ledger.equity)
    loss, short = 1.01 / 1.1 - 1, -0.9 / 1.1
    expected = {"return": loss, "log_return": np.log1p(loss), "position": short, "exposure": -short}
    assert {name: values[0] for name, values in steps[1].items()} == pytest.approx(
        expected | {"turnover": 0, "drawdown": loss}
    )
    assert (steps[0]["turnover"], steps[0]["drawdown"], reward) == (1, 0, pytest.approx(loss))


@pytest.mark.parametrize(("name", "workers"), [("a3c_stock", 1), ("a3c_portfolio", 0)])
def test_the_agent_learns_what_the_reward_pays_for(tmp_path, name, workers):
    chosen = {"trading.reward": ideas.be_short, "total_steps": 20_000, "trading.validation_interval": 10**6}
    chosen |= {"workers.count": workers, "run_dir": tmp_path / "run", "portfolio": {"short": True, "max_net": 1}}
    run = a3c.train(config_for(tmp_path, noise(bars=400, tickers=2), name, **chosen)).run_dir
    assert pd.read_csv(run / "weights.csv", index_col=0).sum(axis=1).mean() < -0.6


@pytest.mark.lengthy
def test_own_functions_work_in_a_walk_forward_and_in_predict(tmp_path, monkeypatch):
    prices = generate_prices(bars=600, tickers=2)
    config = config_for(tmp_path, prices, **OWN, run_dir=tmp_path / "walk", total_steps=1024)
    folder, summary = walk_forward(config, folds=2, seeds=1)
    same_dates = {"run_dir": tmp_path / "alone", "trading.test_start": summary["period"]["first"]}
    assert (
        summary["baselines"][f"{IDEAS}:follow"]
        == a3c.backtest(ideas.follow, config.updated(same_dates)).summary["test"]
    )
    run = folder / "fold2_seed0"
    for trade in pd.read_csv(run / "trades.csv")[-3:].itertuples():
        known = {bars.ticker: frame_of(bars)[lambda frame, day=trade.date: frame.index < day] for bars in prices}
        assert a3c.predict(folder, data=known, as_of=trade.date).positions["target"][trade.ticker] == trade.to_position
    monkeypatch.setattr(ideas, "last_return", ideas.follow)
    with pytest.raises(a3c.InputError, match="gives other values for the training dates"):
        a3c.predict(folder)


@pytest.mark.lengthy
def test_a_sweep_chooses_among_own_functions(tmp_path):
    config = config_for(tmp_path, generate_prices(bars=600), **OWN, total_steps=1024)
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json", exclude_unset=True)))
    parameters = {"trading.reward": {"values": [f"{IDEAS}:be_short", f"{IDEAS}:log_return"]}}
    parameters["trading.features"] = {"values": [["range"], [f"{IDEAS}:last_return"]]}
    sweep = {"method": "grid", "metric": {"name": "validation/sharpe", "goal": "maximize"}, "parameters": parameters}
    sweep["command"] = ["${env}", "python", "${program}", "--config", str(tmp_path / "base.yaml"), "${args}"]
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep | {"program": "main.py"}))
    assert main(["sweep", str(tmp_path / "sweep.yaml"), f"run_dir={tmp_path / 'sweep'}"]) == 0
    trials = sorted(path.parent for path in (tmp_path / "sweep").glob("*/trading.json"))
    assert sorted(len(Record.load(trial).scaler.own) for trial in trials) == [0, 0, 1, 1]
    assert f"{IDEAS}:follow" in a3c.evaluate(trials[-1])["baselines"]


def test_trees_find_a_signal_that_ridge_cannot(tmp_path):
    pytest.importorskip("lightgbm")
    chosen = {"trading.features": ["return", "volume:20"], "trading.window": 1, "trading.baselines": "trees"}
    config = config_for(tmp_path, plant("volume_flips_it", 0, tickers=2).prices, **chosen)
    summary = concluded(tmp_path, config, Momentum(features=2))
    assert summary["trees"]["sharpe"] > 2 > 1 > summary["ridge"]["sharpe"]
    assert Record.load(tmp_path).trees is not None


def test_trees_without_lightgbm_name_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(a3c.InputError, match=r"a3c\[trees\]"):
        concluded(tmp_path, config_for(tmp_path, noise(bars=300), **{"trading.baselines": "trees"}), Momentum())
