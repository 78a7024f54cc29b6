import json
from dataclasses import replace
from itertools import product
from threading import Event

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import a3c
from a3c.cli import main
from a3c.errors import InputError
from a3c.trading.simulation import portfolio_baselines
from a3c.trading.simulation.base import Rule
from a3c.trading.walk_forward import walk_forward
from a3c.training.task import opened_task
from a3c_envs.portfolio.allocation import Limits, weights_for
from a3c_envs.portfolio.env import TickersAsEnvs
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.synthetic import generate_prices, write_csv
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from tests.trading.helpers import Leaning, concluded, config_for, predicted, ragged, rows, scrambled_after, series

ID = "a3c_envs:Portfolio-v0"
EQUAL_WEIGHTS = Rule(lambda observations: np.zeros(len(observations)))


def portfolio_for(folder, prices, **overrides):
    return config_for(folder, prices, "a3c_portfolio", **overrides)


@pytest.mark.parametrize(
    ("scores", "limits", "expected"),
    [
        ([0, 0, 0, 0], {}, [0.25] * 4),
        ([-1, -1, -0.5, 0], {}, [0, 0, 1 / 16, 0.25]),
        ([1, 1, 0, -1], {"max_weight": 1}, [4 / 9, 4 / 9, 1 / 9, 0]),
        ([1, -1, -1, -1], {}, [0.4, 0, 0, 0]),
        ([1, 0.5, 0.5, 0], {"short": True}, [0.25, 0, 0, -0.25]),
        ([0.5, 0.5, 0.5, 0.5], {"short": True, "max_net": 0.6}, [0.15] * 4),
    ],
)
def test_weights_by_hand(scores, limits, expected):
    assert weights_for(np.array(scores, float), np.ones(4), Limits(**limits)) == pytest.approx(expected)


SIZES = st.floats(0.01, 3)


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(-1, 1), st.booleans()), min_size=1, max_size=30),
    st.builds(Limits, short=st.booleans(), max_weight=SIZES, max_gross=SIZES, max_net=st.just(0) | SIZES),
)
def test_any_scores_keep_every_limit(tickers, limits):
    scores, allowed = np.array(tickers, float).T
    weights = weights_for(scores, allowed, limits)
    assert not weights[allowed == 0].any()
    assert weights.min() >= (-limits.max_weight if limits.short else 0)
    assert weights.max() <= limits.max_weight
    assert np.abs(weights).sum() <= limits.max_gross + 1e-9
    assert abs(weights.sum()) <= limits.net_limit + 1e-9


def test_the_registered_env_passes_check_env_and_its_rewards_sum_to_log_equity():
    env = gym.make(ID, prices=ragged(), short=True, period="test")
    check_env(env.unwrapped)
    env.reset(seed=0)
    total, ended = 0.0, False
    while not ended:
        _, reward, _, ended, info = env.step(env.action_space.sample())
        total += reward
        assert np.log1p(info["ticker_profits"].sum()) == pytest.approx(reward)
    assert total == pytest.approx(np.log1p(info["total_profit"]))


@pytest.mark.parametrize("risk", [{}, {"volatility_target": 0.05, "stop_loss": 0.03}], ids=["plain", "risk rules"])
def test_the_backtest_earns_what_the_env_does(tmp_path, risk):
    config = portfolio_for(tmp_path, ragged(), trading=risk, **{"portfolio.short": True, "portfolio.band": 0.05})
    summary = concluded(tmp_path, config, agent := Leaning(config))
    env = gym.make(ID, prices=ragged(), short=True, band=0.05, period="test", window=config.trading.window, **risk)
    observation, ended = env.reset(seed=0)[0], False
    while not ended:
        observation, _, _, ended, info = env.step(agent.act(observation, None)[0])
    assert summary["test"]["total_return"] == pytest.approx(info["total_profit"], rel=1e-6)
    assert sum(row["test"]["profit"] for row in summary["tickers"]) == pytest.approx(info["total_profit"], rel=1e-6)


def batch_of(prices, count, limits, **rules):
    rules = Rules(**{"window": 1, "cost_bps": 0, "borrow_fee": 0} | rules)
    panel = Panel.build(prices, rules)
    envs = TickersAsEnvs(count, panel, Peers.build(prices, panel, Scaler.fit(prices, ["return"]), 1), rules, limits)
    envs.reset(seed=0)
    return envs


@pytest.mark.parametrize(
    ("limits", "scores", "aversion", "expected"),
    [
        ({"short": True}, [0.4, -0.4], 0, [0.8 * 0.02, 0.8 * 0.02]),
        ({"short": True, "max_net": 1}, [0.4, -0.4], 0, [0.8 * 0.1, -0.8 * 0.06]),
        ({"max_weight": 1}, [0, 0], 0, [0.02, -0.02]),
        ({"max_weight": 2}, [1, 0], 0, [2 * 0.8 * (0.1 - 0.092), 2 * 0.2 * (0.06 - 0.092)]),
        ({"max_weight": 1}, [0, -1], 0, [0.1, 0]),
        ({"max_weight": 1}, [0, -1], 10, [2 * (0.05 - 5 * 0.05**2), 0]),
    ],
    ids=["neutral", "free", "fully invested", "concentrated", "partly in cash", "risk-averse"],
)
def test_a_tickers_reward_is_its_own_profit_less_the_others_where_the_net_is_fixed(limits, scores, aversion, expected):
    prices = [series([2, 2, 1], [2, 1, close], name) for name, close in (("A", 1.1), ("B", 1.06))]
    envs = batch_of(prices, 2, Limits(**limits), risk_aversion=aversion)
    order = envs.episodes.book.tickers[0].copy()
    assert envs.step(np.array(scores)[order])[1] == pytest.approx(np.array(expected)[order])


@pytest.mark.parametrize("count", [4, 6, 20])
def test_any_number_of_envs_is_shared_into_accounts_of_distinct_tickers(count):
    envs, drawn = batch_of(ragged(), count, Limits(), episode_bars=3), set()
    book = envs.episodes.book
    for _ in range(90):
        observations, rewards, _, truncated, _ = envs.step(np.zeros((count, 1)))
        assert (len(observations), len(rewards), len(truncated)) == (count,) * 3
        assert all(len(set(tickers)) == len(tickers) for tickers in book.tickers.tolist())
        assert not book.weights[~book.is_used].any()
        drawn |= set(book.tickers[book.weights > 0].tolist())
    assert len(drawn) >= 5


def test_weights_drift_within_the_band_and_listings_holidays_and_delistings_are_followed(tmp_path):
    prices = ragged()
    config = portfolio_for(tmp_path, prices, **{"trading.test_fraction": 0.3})
    summary = concluded(tmp_path, config, EQUAL_WEIGHTS)
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"])
    by_ticker = dict(iter(trades.groupby("ticker")))
    assert 3 < trades["date"].nunique() < 15
    assert by_ticker["LATE"]["date"].min() == prices[2].times[config.trading.window + 1]
    sale = by_ticker["GONE"].iloc[-1]
    assert (sale["to_position"], sale["price"]) == (0, pytest.approx(prices[0].close[-1]))
    assert by_ticker["GONE"]["shares"].sum() == pytest.approx(0, abs=1e-12)
    for bars in prices[1:]:  # a suspended ticker too is traded only on its own bars
        assert set(by_ticker[bars.ticker]["date"]) <= set(pd.DatetimeIndex(bars.times))
    first = trades[trades["date"] == trades["date"].min()]
    assert (first["from_position"].tolist(), first["to_position"].tolist()) == ([0] * 5, pytest.approx([0.2] * 5))
    assert [row["ticker"] for row in summary["tickers"] if row["unseen"]] == ["LATE"]


def test_neither_workers_nor_validation_see_later_dates(tmp_path):
    def seen(last_kept):
        config = portfolio_for(
            tmp_path, [scrambled_after(bars, last_kept) for bars in generate_prices(bars=400, tickers=3)]
        )
        task = opened_task(config.updated({"trading.screen": True}))
        arrays = [array.tobytes() for array in task.source.arrays.values()]
        return arrays, task.validate(Leaning(config), Event())[task.score_tag]

    whole = seen(400)
    assert whole == seen(339) != seen(338)
    assert whole[0] == seen(279)[0] != seen(278)[0]


def test_the_volatility_target_scales_the_whole_portfolio(tmp_path):
    prices = generate_prices(bars=3000, tickers=4, market=0.01, autocorrelation=0)
    config = portfolio_for(tmp_path, prices, **{"trading.volatility_target": 0.08})
    summary = concluded(tmp_path, config, EQUAL_WEIGHTS)
    assert summary["test"]["volatility"] == pytest.approx(0.08, rel=0.12)
    assert summary["equal_weight"]["volatility"] > 0.15


def test_minimum_variance_is_the_best_on_a_grid_and_never_short():
    grid = np.array([each for each in product(range(21), repeat=4) if sum(each) == 20]) / 20
    for seed in range(30):
        factors = np.random.default_rng(seed).normal(1, 1, (6, 4))
        covariance = factors.T @ factors
        weights = portfolio_baselines.minimum_variance(covariance)
        assert (weights.min() >= 0, weights.sum()) == (True, pytest.approx(1))
        assert weights @ covariance @ weights <= ((grid @ covariance) * grid).sum(1).min() + 1e-12


def test_the_baselines_weight_by_risk_that_was_known():
    calm, wild = (
        generate_prices(bars=400, volatility=size, autocorrelation=0, seed=n)[0] for n, size in enumerate((0.01, 0.03))
    )
    whole, changed = (
        portfolio_baselines.rebalanced(Panel.build([calm, each], Rules(window=1)), 252)
        for each in (wild, scrambled_after(wild, 316))
    )
    for name, calm_share in (("equal_weight", 0.5), ("inverse_volatility", 0.75), ("minimum_variance", 0.9)):
        assert np.flatnonzero(~np.isnan(whole[name][:, 0])).tolist() == list(range(0, 398, 21))
        assert whole[name][315] == pytest.approx([calm_share, 1 - calm_share], abs=0.04)
        np.testing.assert_array_equal(whole[name][:316], changed[name][:316])


@pytest.mark.parametrize(("autocorrelation", "outcome"), [(0.3, "edge"), (0, "inconclusive")])
def test_random_portfolios_trade_as_much_with_none_of_the_skill(tmp_path, autocorrelation, outcome):
    prices = generate_prices(bars=2000, tickers=8, market=0.02, autocorrelation=autocorrelation)
    config = portfolio_for(tmp_path, prices, **{"portfolio.short": True, "trading.cost_bps": 0})
    summary = concluded(tmp_path, config, Leaning(config))
    assert summary["verdict"]["outcome"] == outcome
    assert abs(summary["random"]["sharpe"]) < 1
    assert (summary["ridge"]["sharpe"] > 5) == (outcome == "edge")
    for figure in ("turnover", "exposure"):
        assert summary["random"][figure] == pytest.approx(summary["test"][figure], rel=0.03)


def test_predict_decides_as_the_backtest_did(tmp_path):
    prices = ragged()
    config = portfolio_for(tmp_path, prices, **{"portfolio.band": 0.3})
    concluded(tmp_path, config, agent := Leaning(config))
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"]).query("ticker == 'SYN2'").set_index("date")
    checked = 0
    for known in (340, 345, 348, 349, 375, 376, 383, 389, 390, 391):
        date = prices[-1].times[known]
        write_csv([rows(bars, bars.times < date) for bars in prices], tmp_path / "newest.csv")
        row = next(
            each for each in predicted(config, agent, tmp_path, tmp_path / "newest.csv") if each["ticker"] == "SYN2"
        )
        assert (row["target"] != row["position"]) == (date in trades.index)
        if date in trades.index:
            checked += 1
            assert row["target"] == pytest.approx(trades["to_position"][date], rel=1e-6)
    assert checked > 3


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portfolio")
    prices = [replace(bars, ticker=bars.ticker.replace("SYN3", "<i>&")) for bars in ragged()]
    settings = {"run_dir": str(folder / "run"), "workers.count": 2, "portfolio.short": True, "portfolio.band": 0}
    return a3c.train(portfolio_for(folder, prices, **settings))


def test_a_run_in_workers_is_reported_evaluated_and_takes_other_tickers(run, tmp_path, capsys):
    page = (run.run_dir / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Minimum variance", "Inverse volatility", "Ridge", "&lt;i&gt;&amp;"))
    assert main(["evaluate", str(run.run_dir)]) == 0
    assert "What each ticker added" in capsys.readouterr().out
    assert a3c.evaluate(run.run_dir)["test"] == run.summary["test"]
    write_csv(generate_prices(bars=450, tickers=20, seed=1), tmp_path / "more.csv")
    evaluation = a3c.evaluate(run.run_dir, data=tmp_path / "more.csv")
    assert all(row["test"]["trades"] for row in evaluation["tickers"])
    assert sum(row["unseen"] for row in evaluation["tickers"]) == 18


def test_the_export_gives_weights_for_any_number_of_tickers(run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    assert main(["export", str(run.run_dir), "--out", str(tmp_path / "policy.onnx")]) == 0
    env = gym.make(ID, prices=generate_prices(bars=300, tickers=9), window=5, short=True, band=0)
    observation = env.reset(seed=0)[0]
    scores, weights = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": observation})
    np.testing.assert_allclose(scores, a3c.load_policy(run.run_dir).act(observation)[0], atol=1e-5)
    np.testing.assert_allclose(weights, weights_for(scores[:, 0], np.ones(9), Limits(short=True)), atol=1e-6)
    assert np.abs(weights).sum() > 0.01


@pytest.mark.parametrize(
    "overrides", [{"algo": "hogwild", "model.recurrent": "lstm"}, {"algo": "sac", "total_steps": 1200}]
)
def test_other_algorithms_train_it(tmp_path, overrides):
    summary = a3c.train(portfolio_for(tmp_path, ragged(), run_dir=str(tmp_path / "run"), **overrides)).summary
    assert summary["test"]["exposure"] > 0.1


@pytest.mark.lengthy
def test_a_walk_forward_carries_one_account_through_the_folds(tmp_path, capsys):
    config = portfolio_for(tmp_path, ragged(), run_dir=str(tmp_path / "run"), **{"trading.fallback": "hold"})
    folder, summary = walk_forward(config, folds=2, seeds=2)
    assert summary["period"]["bars"] == 160
    assert summary["verdict"]["sentence"].startswith("No edge found before the test, so every run holds equal weights")
    assert summary["test"]["exposure"] > 0.95
    assert summary["trained_agent"]["turnover"] > summary["test"]["turnover"] < 6
    assert main(["predict", str(folder), "--json"]) == 0
    targets = {row["ticker"]: row["target"] for row in json.loads(capsys.readouterr().out)}
    assert (targets.pop("GONE"), list(targets.values())) == (None, pytest.approx([0.2] * 5, abs=0.05))


@pytest.mark.parametrize(
    ("hours", "message"), [(24 * np.arange(300) + 5, "begin together"), (np.arange(300), "one length")]
)
def test_bars_that_overlap_those_of_another_ticker_are_refused(hours, message):
    one, other = generate_prices(bars=300, tickers=2)
    days = one.times[0] + np.arange(300) * np.timedelta64(1, "D")
    prices = [replace(one, times=days), replace(other, times=days[0] + hours * np.timedelta64(1, "h"))]
    with pytest.raises(ValueError, match=message):
        gym.make(ID, prices=prices)


def test_a_baseline_repeats_an_order_that_fell_on_a_holiday():
    one, other = generate_prices(bars=40, tickers=2)
    panel = Panel.build([one, rows(other, np.arange(40) != 23)], Rules(window=1))
    orders = portfolio_baselines.rebalanced(panel, 252)["equal_weight"]
    np.testing.assert_array_equal(orders[21:24], [[0.5, 0.5], [np.nan, 0.5], [np.nan, np.nan]])


def test_settings_that_cannot_apply_are_reported(tmp_path, caplog):
    with pytest.raises(InputError, match="two or more tickers"):
        opened_task(portfolio_for(tmp_path, generate_prices(bars=300)))
    idle = {"portfolio.max_net": 0.5, "trading.positions": [0, 1], "trading.run_test": False, "total_steps": 1}
    a3c.train(portfolio_for(tmp_path, ragged(), run_dir=str(tmp_path / "a"), **idle))
    a3c.train(config_for(tmp_path, ragged(), run_dir=str(tmp_path / "b"), total_steps=1, **{"portfolio.short": True}))
    assert all(
        f"{key} has no effect" in caplog.text for key in ("portfolio.max_net", "trading.positions", "portfolio.short")
    )
