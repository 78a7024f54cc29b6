"""An order fills only at a price that someone could have traded at."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import a3c
from a3c.config.sections import ModelConfig
from a3c.trading.data.period import Period
from a3c.trading.simulation.account_planner import AccountPlanner
from a3c.trading.simulation.accounts import AccountsBacktest
from a3c.trading.simulation.base import Rule
from a3c.trading.simulation.worker_envs import TradingEnvs
from a3c.vector import EnvSource
from a3c_envs.portfolio.panel import Panel
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.env import TradingEnv
from a3c_envs.trading.fills import bounce_fees, fill_prices, is_interpolated, is_stale, returns_between_fills
from a3c_envs.trading.ledger import Costs, replay
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from a3c_envs.trading.split import has_stopped
from tests.kernels.test_acting import assert_same_play
from tests.trading.helpers import PRICE_FIELDS, Leaning, Momentum, concluded, config_for, predicted, rows, series

NAN = np.nan
FILLINGS = ["repeated rows", "carried closes", "closes only", "interpolated"]


def made_up(bars, trades, filling):
    """The bars outside `trades` are replaced in one of the usual ways."""
    frame = pd.DataFrame({name: getattr(bars, name) for name in (*PRICE_FIELDS, "volume")})
    if filling in ("closes only", "interpolated closes"):
        frame[list(PRICE_FIELDS)] = frame[["close"] * len(PRICE_FIELDS)].to_numpy()
    frame.loc[~trades & (frame.index > 0)] = NAN
    if filling == "carried closes":
        frame = frame.fillna({"volume": 0, **dict.fromkeys(PRICE_FIELDS, frame["close"].ffill())})
    frame = frame.interpolate() if "interpolated" in filling else frame.ffill()
    return replace(bars, **{name: frame[name].to_numpy() for name in frame})


def thin(filling, bars=300, seed=0):
    trades = np.random.default_rng(seed).random(bars) < 0.5
    return made_up(generate_prices(bars=bars, seed=seed)[0], trades, filling)


def weekly_half(filling, bars=2500):
    """Random walks that share a large move. Half of them trade only on Fridays."""
    prices = generate_prices(bars=bars, tickers=8, autocorrelation=0, volatility=0.006, market=0.012)
    fridays = np.arange(bars) % 5 == 4
    return prices[:4] + [
        rows(each, fridays) if filling == "gaps" else made_up(each, fridays, filling) for each in prices[4:]
    ]


@pytest.mark.parametrize(
    ("last_bar", "expected"),
    [
        ((11, 12.5, 10.5, 12, 7), 11),
        ((12, 12, 12, 12, 7), NAN),
        ((10, 13, 9, 12, 5), NAN),
        ((11, 12.5, 10.5, 12, 0), NAN),
        ((12, 14, 12, 14, 7), 12),
        ((10, 14, 13, 13.5, 7), 13.5),
    ],
    ids=["an unchanged close", "no range", "a repeated row", "no volume", "open at the last close", "a carried open"],
)
def test_the_price_of_a_fill_by_hand(last_bar, expected):
    opens, high, low, close, volume = np.array([(8, 9, 7, 9, 4), (10, 13, 9, 12, 5), last_bar], float).T
    bars = replace(series(opens, close), high=high, low=low, volume=volume)
    np.testing.assert_array_equal(fill_prices(bars), [8, 10, expected])


def test_an_open_that_is_a_carried_close_gives_way_to_the_bars_own_close():
    np.testing.assert_array_equal(fill_prices(series([1, 2, 2, 2, 3], [2, 2, 2, 3, 4])), [1, NAN, NAN, 3, 3])


def test_a_dividend_does_not_freshen_a_carried_close():
    bars = replace(series([4, 5, 5.1], [4, 5, 5.1]), raw_close=np.array([5.0, 6, 6]))
    assert is_stale(bars).tolist() == [False, False, True]


def test_a_weekly_bar_among_daily_ones_fills_at_its_close():
    (daily,) = generate_prices(bars=30)
    weekly = rows(daily, slice(4, None, 5))
    np.testing.assert_array_equal(fill_prices(weekly), weekly.open)
    np.testing.assert_array_equal(fill_prices(weekly, daily.times)[2:], weekly.close[2:])


def test_a_grid_of_ticks_is_not_taken_for_interpolation():
    closes = 100 + np.random.default_rng(0).choice([-1, 0, 1], 20_000).cumsum() / 100
    assert not is_interpolated(series(closes, closes)).any()
    assert is_interpolated(thin("interpolated")).mean() > 0.4


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(FILLINGS), st.integers(0, 99), st.integers(1, 299))
def test_no_fill_depends_on_a_later_bar(filling, seed, known):
    bars = thin(filling, seed=seed)
    np.testing.assert_array_equal(fill_prices(bars)[:known], fill_prices(rows(bars, slice(known))))
    coarse = series(bars.close.round(), bars.close.round())
    changed = series(*[np.append(coarse.close[:known], 1)] * 2)
    np.testing.assert_array_equal(bounce_fees(coarse)[:known], bounce_fees(changed)[:known])
    np.testing.assert_array_equal(fill_prices(coarse)[:known], fill_prices(changed)[:known])


def test_an_accounts_order_waits_for_a_real_price():
    closes = [1, 2, 2, 2, 3, 6, 6, 12]
    period = Period([series(closes, closes)], Rules(window=1), None, None)
    account = replay(np.array([1, 1, 1, 1, 0, 0.0]), period.moves[0], Costs(0, 0), period.can_fill[0])
    assert (account.position.tolist(), account.equity.tolist()) == ([0, 0, 1, 1, 1, 0], [1, 1, 1, 2, 2, 4])
    between = returns_between_fills(period.moves[0], period.can_fill[0])
    np.testing.assert_allclose(np.exp(between), [NAN, NAN, 2, 2, NAN, NAN])


@pytest.mark.parametrize("risk", [{}, {"stop_loss": 0.01, "stop_bars": 2, "volatility_target": 0.1}])
@pytest.mark.parametrize("filling", FILLINGS)
def test_the_env_and_the_backtest_agree_on_stale_bars(filling, risk):
    prices, rules, agent = [thin(filling)], Rules(window=3, episode_bars=10**6, **risk), Momentum(threshold=0.3)
    scaler, period = Scaler.fit(prices, ["return", "range", "volume"]), Period(prices, rules, None, None)
    plan = AccountPlanner(period.excerpts, scaler, rules).plan(agent)
    env, ended = TradingEnv(Market.build(prices, scaler, rules), rules), False
    observation = env.reset(seed=0)[0]
    while not ended:
        observation, _, _, ended, info = env.step(agent.act(observation[None], None)[0][0])
    backtest = AccountsBacktest(period, [plan], list(map(rules.costs, rules.costs_of(period.tickers))))
    assert backtest.equity[-1] == pytest.approx(1 + info["total_profit"], rel=1e-10)


def test_the_kernel_equals_the_ledger_on_stale_bars():
    torch.manual_seed(0)
    closes = 2 * (thin("repeated rows").close / 2).round()  # a coarse tick, so that the bounce fees are large
    prices, rules = [series(closes, closes)], Rules(window=2, episode_bars=9)
    market = Market.build(prices, Scaler.fit(prices, ["return"]), rules)._asdict()
    assert (len(market["stale_rows"]) > 100, np.abs(market["moves"][:, 3]).mean() > 1e-3) == (True, True)
    envs = TradingEnvs(1, rules=rules, **market)
    policy = a3c.ActorCritic(envs.observation_space, envs.action_space, ModelConfig(hidden=[]))
    assert_same_play(policy, EnvSource(partial(TradingEnvs, rules=rules), market), 30, 20, 2, 2e-6)


@pytest.mark.lengthy
@pytest.mark.parametrize("filling", ["gaps", *FILLINGS[:-1], "interpolated closes"])
def test_a_portfolio_gains_nothing_from_prices_that_lag_the_market(tmp_path, filling):
    prices, has_lines = weekly_half(filling), "interpolated" in filling
    config = config_for(tmp_path, prices, "a3c_portfolio", **{"portfolio.short": True, "trading.cost_bps": 0})
    summary = concluded(tmp_path, config.updated({"trading.screen": not has_lines}), Leaning(config, -1))
    assert has_lines or (abs(summary["test"]["sharpe"]) < 2, summary["evidence"]["inputs"]) == (True, [])
    checks = {finding["check"] for finding in summary["findings"]}
    assert ("stale" in checks, "interpolated" in checks) == (filling != "gaps", has_lines)
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"]).query("ticker == 'SYN8'")
    assert set(trades["date"].dt.day_name()) == {"Monday" if has_lines else "Friday"}
    by_date = pd.DataFrame({"open": prices[-1].open, "close": prices[-1].close}, prices[-1].times)
    np.testing.assert_allclose(trades["price"], by_date["close" if filling == "gaps" else "open"][trades["date"]])


@pytest.mark.lengthy
def test_interpolated_prices_rule_out_the_edge_of_a_portfolio_that_reads_the_future_in_them(tmp_path):
    config = config_for(tmp_path, weekly_half("interpolated closes"), "a3c_portfolio", **{"trading.cost_bps": 0})
    config = config.updated({"portfolio.short": True, "portfolio.max_net": 1, "trading.test_fraction": 0.5})
    by_the_mean_return = Rule(lambda observations: np.sign(observations[:, -4]))
    verdict = concluded(tmp_path, config, by_the_mean_return)["verdict"]
    assert (verdict["outcome"], "interpolated prices" in verdict["sentence"]) == ("inconclusive", True)


def test_the_baselines_and_predict_wait_for_a_real_price_too(tmp_path):
    (bars,) = generate_prices(bars=400)
    bars = made_up(bars, ~np.isin(np.arange(400), [340, 341, 342, *range(390, 400)]), "repeated rows")
    config = config_for(tmp_path, [bars], **{"trading.cost_bps": 0})
    summary = concluded(
        tmp_path, config, flipping := Rule(lambda observations: np.where(observations[:, -1] > 0, 0, 2))
    )
    assert summary["buy_and_hold"]["total_return"] == pytest.approx(bars.close[-1] / bars.open[343] - 1)
    last, (row,) = pd.read_csv(tmp_path / "trades.csv").iloc[-1], predicted(config, flipping, tmp_path)
    assert (np.datetime64(last["date"]), last["to_position"]) == (bars.times[389], row["position"])
    assert "may be stale" in row["warnings"][-1]


def test_a_price_that_is_carried_on_after_a_delisting_is_a_delisting():
    live, gone = generate_prices(bars=100, tickers=2)
    is_listed = np.arange(100) < 60
    carried, honest = (
        Panel.build([live, each], Rules())
        for each in (made_up(gone, is_listed, "carried closes"), rows(gone, is_listed))
    )
    for name in ("moves", "can_fill", "is_live"):
        np.testing.assert_array_equal(getattr(carried, name), getattr(honest, name))


def test_a_monthly_ticker_has_not_stopped_between_its_bars():
    (daily,) = generate_prices(bars=200)
    stopped = has_stopped(daily.times[:127:21], daily.times)
    assert (stopped[42:150].any(), stopped[165:].all()) == (False, True)


def test_weekly_bars_that_are_dated_by_their_start_are_refused():
    *daily, weekly = weekly_half("gaps")[:5]
    assert gym.make("a3c_envs:Portfolio-v0", prices=[*daily, weekly])
    with pytest.raises(ValueError, match=r"SYN5 .* dated by their start"):
        gym.make("a3c_envs:Portfolio-v0", prices=[*daily, replace(weekly, times=weekly.times - np.timedelta64(4, "D"))])
