"""Market-on-close fills, interest and market impact: by hand, and alike in every form of the ledger."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch

import a3c
from a3c.config.sections import ModelConfig
from a3c.trading.data.loading import load_dataset
from a3c.trading.data.period import Period
from a3c.trading.simulation.account_planner import AccountPlanner
from a3c.trading.simulation.accounts import Accounts
from a3c.trading.simulation.base import Rule
from a3c.trading.simulation.portfolio import Portfolio
from a3c.trading.simulation.worker_envs import TradingEnvs
from a3c.vector import EnvSource
from a3c_envs.series import InterestRates
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.env import TradingEnv
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from tests.kernels.test_acting import assert_same_play
from tests.trading.helpers import (
    Constant,
    Leaning,
    Momentum,
    concluded,
    config_for,
    found,
    frame_of,
    noise,
    prediction,
    ragged,
    rows,
    series,
)

NAN = np.nan
FREE = {"window": 1, "cost_bps": 0, "borrow_fee": 0}
EVERYTHING = {"margin_spread": 0.3, "capital": 3e7, "borrow_fee": 0.2}
both_kinds = pytest.mark.parametrize("kind", [Accounts, Portfolio])
both_fills = pytest.mark.parametrize("fill", ["next_open", "close"])


def simulation(kind, prices, interest=0.0, **trading):
    config = a3c.load_config(None, {"trading": FREE | trading, "portfolio.max_gross": 3})
    prices = [replace(bars, interest=InterestRates.constant(interest)) for bars in prices]
    return kind(Period(prices, Rules(**FREE | trading), None, None), config)


def equity_of(kind, bars, targets, interest=0.0, **trading):
    """The first two bars are only seen. A portfolio gets an order where an account would trade."""
    plan = np.array(targets, float)
    if kind is Portfolio:
        plan = np.where(np.diff(plan, prepend=0) != 0, plan, NAN)
    return simulation(kind, [bars], interest, **trading).run([[plan]]).equity


def flat(bars):
    """Prices that move too little to matter, and enough not to be stale."""
    closes = 100 + 1e-8 * np.random.default_rng(0).normal(size=bars)
    return series(closes, closes)


@both_kinds
def test_a_market_on_close_order_earns_the_whole_next_bar(kind):
    bars = series([90, 95, 104, 99, 70], [91, 100, 110, 88, 77])
    bought = 1 / 1.01
    sold = bought * 0.88 * 0.99
    assert equity_of(kind, bars, [1, 1, 0], fill="close", cost_bps=100) == pytest.approx(
        [bought * 1.1, bought * 0.88, sold], rel=1e-10
    )


@both_kinds
def test_no_order_fills_at_a_close_that_was_carried_forward(kind):
    closes = [1, 2, 2, 4, 8]
    assert equity_of(kind, series(closes, closes), [0, 1, 1], fill="close")[:2].tolist() == [1, 1]


@both_kinds
@pytest.mark.parametrize(
    ("target", "trading", "expected"),
    [
        (0, {}, [1.001, 1.001**2, 1.001**3]),
        (1, {}, [1.001] * 3),
        (0.5, {}, 1.001 * (0.5 + 0.5 * 1.001 ** np.arange(3))),
        (2, {"margin_spread": 0.73}, 1.001 * (2 - 1.003 ** np.arange(3))),
        (-1, {"borrow_fee": 1.095}, 1.001 * np.array([1, 0.999, (2.002 - 0.003) * 1.001 - 0.003 - 1])),
        (2, {"margin_spread": 0.73, "fill": "close"}, 2 - 1.003 ** np.arange(1, 4)),
        (-1, {"borrow_fee": 0.73, "fill": "close"}, [1, 1, 1]),
    ],
    ids=["cash", "invested", "half", "a loan", "a short", "a loan from the close", "a short from the close"],
)
def test_interest_by_hand(kind, target, trading, expected):
    """Cash earns 0.1% a day, on what is held overnight. An order at the open leaves the first night in cash."""
    assert equity_of(kind, flat(5), [target] * 3, 0.365, **trading) == pytest.approx(expected, rel=1e-8)


@both_kinds
def test_market_impact_by_hand(kind):
    """A bar's volatility is 2%, and a million is traded in each. Selling 40,000 costs 2% times the root of 4%."""
    closes = 100 * np.exp(0.02 * (np.arange(30) % 2))
    opens = np.append(99, closes[:-1] * (1 + 1e-9))
    bars = replace(series(opens, closes), volume=1e6 / closes)
    targets = [0] * 24 + [1, 1, 0, 0]
    equity = equity_of(kind, bars, targets, capital=40_000)
    bought = next(x for x in np.roots([0.004, 1, 0, -1]).real if 0 < x < 1) ** 2  # x + 0.004 x^1.5 = 1
    assert equity[-1] == pytest.approx(bought * (1 - 0.004), rel=1e-8)
    assert equity_of(kind, bars, targets, capital=10_000, impact=2) == pytest.approx(equity)
    assert equity_of(kind, bars, targets, capital=1e15)[-1] == pytest.approx(0.9 / 1.1)


def test_separate_accounts_share_the_capital():
    (bars,) = generate_prices(bars=60)
    plan = np.resize([1.0, -1], 58)
    alone = simulation(Accounts, [bars], capital=1e7).run([[plan]])
    both = simulation(Accounts, [bars, replace(bars, ticker="TWIN")], capital=2e7).run([[plan, plan]])
    assert both.equity == pytest.approx(alone.equity, rel=1e-12)
    assert alone.equity[-1] < 0.9 * simulation(Accounts, [bars]).run([[plan]]).equity[-1]


def market_with_everything(fill):
    (bars,) = generate_prices(bars=300)
    bars = replace(rows(bars, np.where(np.arange(300) % 11 == 5, np.arange(300) - 1, np.arange(300))), times=bars.times)
    bars = replace(bars, interest=InterestRates(bars.times[[0, 100, 200]], np.array([0.4, -0.05, 0.1])))
    rules = Rules(**EVERYTHING, window=3, fill=fill, positions=(-1.5, 0.5, 2), episode_bars=10**6)
    return bars, rules, Scaler.fit([bars], ["return", "range", "volume"])


@both_fills
def test_the_env_the_backtest_and_a_portfolio_agree(fill):
    bars, rules, scaler = market_with_everything(fill)
    agent = Rule(lambda observations: np.digitize(observations[:, :-1:3].sum(1), [-1, 1]))
    env, ended, rewards = TradingEnv(Market.build([bars], scaler, rules), rules), False, []
    observation = env.reset(seed=0)[0]
    while not ended:
        observation, reward, _, ended, _ = env.step(agent.choose(observation[None])[0])
        rewards.append(reward)
    trading = EVERYTHING | {"window": 3, "fill": fill}
    config, period = (
        a3c.load_config(None, {"trading": trading, "portfolio.max_gross": 3}),
        Period([bars], rules, None, None),
    )
    account = Accounts(period, config).run([AccountPlanner([bars], scaler, rules).plan(agent)])
    orders = np.where(account.accounts[0].traded != 0, account.accounts[0].position, NAN)
    assert not period.can_fill[0].all()
    np.testing.assert_allclose(account.equity, np.exp(np.cumsum(rewards)), rtol=1e-9)
    np.testing.assert_allclose(account.equity, Portfolio(period, config).run([[orders]]).equity, rtol=1e-9)


@both_fills
def test_the_kernel_equals_the_ledger(fill):
    torch.manual_seed(0)
    bars, rules, scaler = market_with_everything(fill)
    rules = replace(rules, episode_bars=9)
    market = Market.build([bars, bars], scaler, rules)._asdict()
    envs = TradingEnvs(1, rules=rules, **market)
    policy = a3c.ActorCritic(envs.observation_space, envs.action_space, ModelConfig(hidden=[]))
    torch.nn.init.zeros_(policy.policy_head.weight)
    assert_same_play(policy, EnvSource(partial(TradingEnvs, rules=rules), market), 30, 20, 2, 2e-7)


def test_a_one_day_effect_in_closes_shows_only_with_market_on_close_orders(tmp_path):
    frame_of(generate_prices(bars=3000)[0])["close"].to_csv(tmp_path / "closes.csv")
    config = config_for(tmp_path, [], **{"data.path": tmp_path / "closes.csv", "trading.screen": True})
    config = config.updated({"trading.cost_bps": 0, "trading.test_fraction": 0.3})
    late = concluded(tmp_path / "late", config, Momentum())
    at_close = concluded(tmp_path / "close", config.updated({"trading.fill": "close"}), Momentum())
    assert (late["test"]["sharpe"] < 2, at_close["test"]["sharpe"] > 3) == (True, True)
    assert at_close["one_bar_later"]["sharpe"] == pytest.approx(late["test"]["sharpe"], abs=1e-9)
    sentence = at_close["verdict"]["sentence"]
    assert sentence.endswith(
        f"close was known; filled one bar later, the Sharpe ratio is {late['test']['sharpe']:.2f}."
    )
    assert "close was known" not in late["verdict"]["sentence"]
    assert at_close["ridge"]["sharpe"] > 3
    trades = pd.read_csv(tmp_path / "close/trades.csv", index_col="date")
    closes = pd.read_csv(tmp_path / "closes.csv", index_col="date")["close"]
    assert trades["price"].tolist() == pytest.approx(closes[trades.index].tolist())
    assert (trades["to_position"] * (closes.pct_change()[trades.index] - closes.pct_change().mean()) > -1e-3).all()


def test_a_portfolios_trades_at_the_close_replay_to_its_equity(tmp_path):
    prices = ragged()
    chosen = {"trading.fill": "close", "portfolio.short": True, "trading.borrow_fee": 0, "trading.test_fraction": 0.4}
    config = config_for(tmp_path, prices, "a3c_portfolio", **chosen)
    summary = concluded(tmp_path, config, Leaning(config))
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"])
    closes = pd.DataFrame({bars.ticker: frame_of(bars)["close"] for bars in prices}).ffill()
    assert trades["price"].tolist() == pytest.approx(
        [closes.at[each.date, each.ticker] for each in trades.itertuples()]
    )
    gains = trades["shares"] * (closes.iloc[-1][trades["ticker"]].to_numpy() - trades["price"]) - trades["cost"]
    assert gains.sum() == pytest.approx(summary["test"]["total_return"], abs=1e-8)
    assert "has passed" in prediction(config, Leaning(config), tmp_path).warnings[1]


def test_closes_that_come_hours_apart_cannot_fill_one_order():
    one, other = map(frame_of, generate_prices(bars=100, tickers=2))
    frames = {"TOKYO": one.tz_localize("Asia/Tokyo"), "NY": other.tz_localize("America/New_York")}
    with pytest.raises(ValueError, match="the day of TOKYO ends before"):
        gym.make("a3c_envs:Portfolio-v0", data=frames, fill="close")


def test_a_ticker_dated_a_bar_early_is_a_leak_for_orders_at_the_close(tmp_path):
    first, *others = noise(bars=1500, tickers=3, market=0.02)
    prices = [replace(rows(first, slice(1, None)), times=first.times[:-1]), *others]
    prices = [replace(bars, open=bars.close, high=bars.close, low=bars.close) for bars in prices]
    config = config_for(tmp_path, prices, "a3c_portfolio", **{"trading.run_test": False})
    assert "leak" not in found(concluded(tmp_path, config, Leaning(config)))
    assert "leak" in found(concluded(tmp_path, config.updated({"trading.fill": "close"}), Leaning(config)))


def test_ratios_are_net_of_interest_and_waiting_accounts_earn_it(tmp_path):
    early, late = noise(bars=600, tickers=2)
    config = config_for(tmp_path, [early, rows(late, slice(540, 580))], **{"trading.interest_rate": 0.2})
    summary = concluded(tmp_path, config, Constant(0))
    equity = pd.read_csv(tmp_path / "equity.csv", parse_dates=["date"], index_col="date")
    interest = 0.2 * np.diff(early.times[-91:]) / np.timedelta64(365, "D")
    assert equity["agent"].tolist() == pytest.approx(np.cumprod(1 + interest))
    assert (summary["test"]["sharpe"], "stayed in cash" in summary["verdict"]["sentence"]) == (0, True)
    excess = np.diff(np.log(equity["buy_and_hold"]), prepend=0)
    excess = np.expm1(excess) - interest
    expected = excess.mean() / excess.std(ddof=1) * summary["period"]["bars_per_year"] ** 0.5
    assert summary["buy_and_hold"]["sharpe"] == pytest.approx(expected)
    assert summary["verdict"]["sharpe_difference"]["estimate"] == pytest.approx(-expected)


def rates_from(folder, text, **trading):
    (folder / "rates.csv").write_text(text, encoding="utf-8")
    config = config_for(folder, noise(bars=6), **{"trading": {"interest_rate": folder / "rates.csv"} | trading})
    (bars,) = load_dataset(config.data, config.trading).prices
    return bars.interest.over_bars(bars.times)[1:].tolist()


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("observation_date,DGS3MO\n1989-12-29,5.25\n1990-01-02,.\n1990-01-03,0\n1990-01-05,-0.5\n", "auto"),
        ("Zinsen\n\nDatum;Satz\n05.01.1990;-0,5 %\n03.01.1990;0 %\n29.12.1989;5,25 %\nQuelle: Bank\n", "auto"),
        ("date,rate,note\n1989-12-29,5.25,held\n1990-01-02,#N/A,\n1990-01-03,0,cut\n1990-01-05,-0.5,cut\n", "auto"),
        ("date,rate,term\n1989-12-29,5.25,short\n1990-01-03,0,short\n1990-01-05,-0.5,short\n", "auto"),
        ("date,rate,direction\n1989-12-29,5.25,up\n1990-01-03,0,down\n1990-01-05,-0.5,down\n", "auto"),
        ("1989-12-29,0.0525\n1990-01-03,0\n1990-01-05,-0.005\n", "fraction"),
    ],
)
def test_a_rate_holds_from_the_close_of_its_date(tmp_path, text, unit):
    """The bars are of January 1 to 5, and 8."""
    assert rates_from(tmp_path, text, interest_unit=unit) == pytest.approx([0.0525, 0.0525, 0, 0, -0.005])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,rate\n1990-01-01,0.05\n1990-01-08,0.04", "may be a percentage or a fraction"),
        ("date,rate\n1990-03-01,5\n1990-03-02,5", "the rates begin on 1990-03-01"),
        ("date,1m,3m\n1990-01-01,5,6", "one column of rates"),
        ("date,close\n1990-01-01,250", "and not prices"),
        ("date,rate\n1990-01-01,5\n1990-01-01,6", "line 3: an earlier row has the same date"),
        ("date,rate\n1990-01-01,5\n1990-13-45,6", "line 3: '1990-13-45' is not a date"),
        ("date,rate\n1990-01-01,5\n1990-01-02,5,25\n", "line 3: the row is longer than the header"),
        ("date,rate\n1990-01-01,5\n1990-01-02,5\n1990-01-03,high", "line 4: 'high'"),
        ("date,rate\n1990-01-01,5\n1990-01-02,#DIV/0!\n1990-01-03,5", "line 3: '#DIV/0!' is not a number"),
        ("date,rate\n1990-01-01,5\n1990-01-02,inf\n1990-01-03,5", "line 3: 'inf' is not a number"),
        ("nothing", "no tables of dates"),
    ],
)
def test_bad_rates_are_named(tmp_path, text, message):
    with pytest.raises(a3c.InputError, match=f"trading.interest_rate.*{message}"):
        rates_from(tmp_path, text)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"trading.interest_rate": 5}, "such as 0.05"),
        ({"trading.interest_rate": "5%"}, "such as 0.05"),
        ({"trading.interest_rate": "absent.csv"}, "absent.csv: No such file"),
        ({"trading.capital": 1e6, "data.columns.volume": None}, "trading.capital: market impact needs the volume"),
        ({"trading.capital": 1e6, "trading.positions": [0, 8]}, "with the impact of trading.capital"),
    ],
)
def test_bad_settings_are_named(tmp_path, chosen, message):
    with pytest.raises(a3c.InputError, match=message):
        concluded(tmp_path, config_for(tmp_path, noise(bars=200), **chosen), Momentum())


@pytest.mark.lengthy
@pytest.mark.parametrize("name", ["a3c_stock", "a3c_portfolio"])
def test_the_capacity_table_is_the_backtest_at_each_capital(tmp_path, name):
    prices = generate_prices(bars=800, tickers=3)
    config = config_for(tmp_path, prices, name, **{"trading.capital": 1e5, "trading.test_fraction": 0.4})
    config = config.updated({"portfolio.short": True} if name == "a3c_portfolio" else {})
    agent = Momentum() if name == "a3c_stock" else Leaning(config)
    table = {row["capital"]: row for row in concluded(tmp_path, config, agent)["capacity"]}
    sharpes = [row["test"]["sharpe"] for row in table.values()]
    assert sharpes == sorted(sharpes, reverse=True)
    assert (table[0]["is_ahead"], table[1e8]["is_ahead"]) == (True, False)
    free = concluded(tmp_path, config.updated({"trading.capital": None}), agent)
    assert (table[0]["test"]["sharpe"], "capacity" in free) == (pytest.approx(free["test"]["sharpe"], abs=0.02), False)
    larger = concluded(tmp_path, config.updated({"trading.capital": 1e6}), agent)
    assert table[1e6]["test"]["sharpe"] == pytest.approx(larger["test"]["sharpe"], abs=0.02)


@pytest.mark.parametrize("name", ["a3c_stock", "a3c_portfolio"])
def test_a_run_trains_and_reports_with_them_all(tmp_path, name, capsys):
    (tmp_path / "rates.csv").write_text("date,rate\n1990-01-01,5\n1991-01-01,3\n")
    trading = EVERYTHING | {"fill": "close", "interest_rate": tmp_path / "rates.csv"}
    chosen = {"run_dir": tmp_path / "run", "total_steps": 512, "log.console": True, "trading": trading}
    result = a3c.train(config_for(tmp_path, noise(bars=400, tickers=2), name, **chosen))
    page = (result.run_dir / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("market-on-close", "net of the interest", "with more or less money"))
    assert "rates.csv (interest)" in result.summary["hashes"]
    usual = a3c.evaluate(result.run_dir, overrides={"trading.interest_rate": 0, "trading.capital": None})
    assert (usual["cash"]["total_return"], result.summary["cash"]["total_return"] > 0.005) == (0, True)
    with pytest.raises(a3c.InputError, match=r"trading\.fill"):
        a3c.resume(result.run_dir, {"total_steps": 1024, "trading.fill": "next_open"})
