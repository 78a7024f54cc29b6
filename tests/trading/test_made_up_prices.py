"""Markets with no signal, whose prices are printed or dated in ways that a rule could exploit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from a3c.errors import InputError
from a3c.trading.judging import data_checks, made_up
from a3c.trading.serving.holdings import read_holdings
from a3c_envs.prices import PriceError, read_prices
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.fills import is_interpolated
from tests.trading.helpers import Leaning, Momentum, concluded, config_for, found, noise, series

BARS = 6000


def summary_on(tmp_path, closes, agent, name="a3c_stock"):
    """A run without costs on closes alone, with a ticker for each column."""
    frame = pd.DataFrame(closes).set_axis(pd.bdate_range("1990-01-01", periods=BARS, name="date"))
    (tmp_path / "closes").mkdir()
    for column in frame:
        frame[column].rename("close").to_csv(tmp_path / "closes" / f"T{column}.csv")
    settings = {"data.path": str(tmp_path / "closes"), "trading.cost_bps": 0, "trading.test_fraction": 0.6}
    config = config_for(tmp_path, generate_prices(bars=100), name, **settings, **{"portfolio.short": True})
    return concluded(tmp_path, config, agent if name == "a3c_stock" else Leaning(config, agent.sign))


def on_ticks(volatility, spread, traded_share=1.0, tickers=1):
    """Random walks that print at the bid or the ask. The volatility and the spread are in ticks."""
    rng, shape = np.random.default_rng(0), (BARS, tickers)
    ticks = np.floor(500 + rng.normal(0, volatility, shape).cumsum(0)) + spread * rng.integers(2, size=shape)
    return pd.DataFrame(ticks * 0.05).where(rng.random(shape) < traded_share).ffill().bfill().round(2)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("grid", [(0.05, 1), (0.2, 1), (0.2, 0), (0.05, 4), (1, 1), (0.2, 1, 0.5)], ids=str)
def test_a_bounce_between_bid_and_ask_earns_nothing(tmp_path, grid, sign):
    summary = summary_on(tmp_path, on_ticks(*grid), Momentum(sign, threshold=0.1))
    assert max(summary["test"]["sharpe"], summary["costs"][0]["test"]["sharpe"]) < 0.5


@pytest.mark.lengthy
def test_a_bounce_earns_a_portfolio_nothing_and_the_trades_show_what_it_paid(tmp_path):
    summary = summary_on(tmp_path, on_ticks(0.05, 1, tickers=4), Momentum(), "a3c_portfolio")
    assert summary["test"]["sharpe"] < 0.5
    trades = pd.read_csv(tmp_path / "trades.csv")
    fees = trades["cost"] / trades["shares"].abs()
    assert (fees.between(0.025, 0.06) | (fees == 0)).all()
    assert (fees > 0).mean() > 0.5


def test_interpolated_prices_that_were_rounded_earn_nothing(tmp_path):
    closes = pd.Series(100 * np.exp(np.random.default_rng(0).normal(0, 0.01, BARS).cumsum()))
    closes = closes.where(closes.index % 5 == 0).interpolate().round(2)
    assert is_interpolated(series(closes, closes)).mean() > 0.78  # the first of a gap's five steps cannot be told
    summary = summary_on(tmp_path, closes, Momentum())
    # Five bars in a row share one return, which raises the Sharpe ratio's standard error to 0.7.
    assert abs(summary["test"]["sharpe"]) < 1.4
    assert [each["check"] for each in summary["findings"]] == ["stale"]


@pytest.mark.parametrize("gap", [0.0001, 0.001])
def test_no_edge_rests_on_opens_that_are_all_but_the_last_close(tmp_path, gap):
    (bars,), rng = generate_prices(autocorrelation=0, bars=BARS), np.random.default_rng(0)
    closes = bars.close * (1 + 0.008 * rng.choice([-1, 1], BARS)) * 1.001 ** np.arange(BARS)
    opens = np.append(closes[0], closes[:-1]) * rng.lognormal(0, gap, BARS)
    summary = concluded(tmp_path, config_for(tmp_path, [series(opens, closes)]), Momentum(-1))
    assert summary["test"]["sharpe"] > 1.5
    assert (summary["verdict"]["outcome"], "already seen" in summary["verdict"]["sentence"]) == ("inconclusive", True)


@pytest.mark.lengthy
def test_many_tickers_do_not_make_any_result_plausible(tmp_path):
    prices = generate_prices(autocorrelation=0.25, bars=1500, tickers=60)
    summary = concluded(tmp_path, config_for(tmp_path, prices), Momentum())
    assert 15 < summary["test"]["sharpe"] < 5 * 60**0.5
    assert [(each["check"], each["tickers"]) for each in summary["findings"]] == [("too_good", [])]


@pytest.mark.parametrize(("gap", "is_seen"), [(0.01, True), (0.3, False)])
def test_an_open_that_is_all_but_the_last_close_was_already_seen(gap, is_seen):
    closes = 500 + np.random.default_rng(0).normal(0, 0.7, 500).cumsum()
    gaps = np.random.default_rng(1).normal(0, gap, 500)
    assert made_up.opens_are_known(series(np.roll(closes, 1) + gaps, closes)) == is_seen


def heikin_ashi(bars):
    closes = pd.Series((bars.open + bars.high + bars.low + bars.close) / 4)
    return series(closes.ewm(alpha=0.5, adjust=False).mean().shift().bfill(), closes, bars.ticker)


def with_old_opens(bars, share=0.15):
    is_lost = np.random.default_rng(int(bars.close[-1] * 1e6)).random(len(bars.times)) < share
    return series(pd.Series(bars.open).mask(is_lost).ffill().bfill(), bars.close, bars.ticker)


@pytest.mark.parametrize("spoil", [heikin_ashi, with_old_opens])
def test_no_edge_rests_on_opens_that_follow_from_earlier_bars(tmp_path, spoil):
    prices = list(map(spoil, noise(tickers=4, bars=4000)))
    summary = concluded(tmp_path, config_for(tmp_path, prices, **{"trading.cost_bps": 0}), Momentum())
    assert summary["test"]["sharpe"] > 2
    assert (summary["verdict"]["outcome"], found(summary)["seen_price"]["blocks_edge"]) == ("inconclusive", True)


def test_a_few_old_opens_show_when_the_tickers_are_pooled():
    prices = [with_old_opens(bars, 0.06) for bars in noise(tickers=20, bars=1000)]
    assert (made_up.opens_are_undone(prices[:1]), all(made_up.opens_are_undone(prices))) == ([False], True)


def test_a_bounce_of_the_closes_is_not_held_against_real_opens():
    rng, prices = np.random.default_rng(0), noise(tickers=8)
    prices = [series(bars.open, bars.close * rng.lognormal(0, 0.002, len(bars.times)), bars.ticker) for bars in prices]
    assert not list(data_checks.seen_prices(prices, prices))


def walks(tickers, volatility=0.015, seed=0):
    return pd.DataFrame(100 * np.exp(np.random.default_rng(seed).normal(0, volatility, (BARS, tickers)).cumsum(0)))


def sharing(closes):
    return made_up.sharing_returns([series(own, own, name) for name, own in closes.items()])


@pytest.mark.parametrize("fill", ["ffill", "interpolate"])
def test_an_exchange_rate_does_not_hide_closes_that_were_filled_in(fill):
    closes = walks(5, 0.01)
    closes.iloc[np.arange(BARS) % 4 > 0, 3:] = np.nan
    assert sharing((getattr(closes, fill)() * walks(1, 0.003, 1).to_numpy()).round(2)) == [3, 4]


def test_no_edge_rests_on_shared_returns(tmp_path):
    closes = walks(3).iloc[::4].reindex(range(BARS)).interpolate() * walks(1, 0.003, 1).to_numpy()
    summary = summary_on(tmp_path, closes, Momentum())
    assert (summary["verdict"]["outcome"], found(summary)["shared_returns"]["blocks_edge"]) == ("inconclusive", True)


def test_ticks_and_second_listings_share_no_returns():
    market = walks(1, 0.003, 1).to_numpy() / 100
    assert not sharing(on_ticks(1, 1, tickers=6))
    assert not sharing((walks(6, 0.001) * market / 30).round(2))
    assert not sharing(pd.DataFrame(market * [100, 100, 50]).round(2))


@pytest.mark.parametrize("lead", [0, 1, 2, 5, 13])
def test_tickers_that_are_dated_several_bars_early_are_a_leak(lead):
    prices = generate_prices(autocorrelation=0, tickers=6, market=0.015, bars=2000)
    early = np.busday_offset(prices[0].times.astype("datetime64[D]"), -lead).astype("datetime64[us]")
    prices[:3] = [replace(bars, times=early) for bars in prices[:3]]
    assert bool(list(data_checks.leaks(prices, []))) == bool(lead)


def test_a_column_of_dates_for_each_ticker_is_refused(tmp_path):
    rows = [f"2020-01-{day + 3:02},{10.5 + day},2020-01-{day:02},{20.5 + day}" for day in range(1, 9)]
    (tmp_path / "pairs.csv").write_text("\n".join(["Date,AAA,Date,BBB", *rows]))
    with pytest.raises(PriceError, match="columns 1 and 3 both hold dates"):
        read_prices(tmp_path / "pairs.csv")


def test_a_holding_on_the_short_side_is_negative(tmp_path):
    (path := tmp_path / "held.csv").write_text("Symbol,Quantity,Side\nA,120,Short\nB,-5,SHORT\nC,7,Long\ncash,10,\n")
    assert read_holdings(path, ["A", "B", "C"]).shares == {"A": -120, "B": -5, "C": 7}
    path.write_text("Symbol,Quantity,Side\nA,120,sideways\ncash,10,\n")
    with pytest.raises(InputError, match="is not a side"):
        read_holdings(path, ["A"])
