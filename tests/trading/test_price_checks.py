"""Ordinary mistakes in the prices must not earn an edge."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from a3c.cli import main
from a3c.errors import InputError
from a3c.trading.data.adjustments import refuse_mixed_adjustments
from a3c.trading.data.loading import grouped
from a3c.trading.judging import data_checks, made_up
from a3c.trading.simulation.base import Rule
from a3c.training.task import opened_task
from a3c_envs.prices import read_prices
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.split import iso_time
from tests.trading.helpers import (
    PRICE_FIELDS,
    Constant,
    Leaning,
    Momentum,
    concluded,
    config_for,
    found,
    frame_of,
    noise,
    rows,
)


def opening_at(bars, close):
    opens = np.append(close[0], close[:-1])
    return replace(bars, open=opens, close=close, high=np.maximum(opens, close), low=np.minimum(opens, close))


@pytest.mark.parametrize("fault", ["bounce", "smoothing"])
@pytest.mark.parametrize("name", ["a3c_stock", "a3c_portfolio"])
def test_no_edge_rests_on_filling_at_a_price_already_seen(tmp_path, fault, name):
    def observed(bars):
        if fault == "smoothing":
            return pd.Series(bars.close).ewm(alpha=0.5).mean().to_numpy()
        return bars.close * (
            1 + 0.008 * np.random.default_rng(int(bars.close[-1] * 1e6)).choice([-1, 1], len(bars.close))
        )

    prices, sign = (
        [opening_at(bars, observed(bars)) for bars in noise(bars=4000, tickers=3)],
        1 if fault == "smoothing" else -1,
    )
    config = config_for(tmp_path, prices, name, **{"portfolio.short": True})
    summary = concluded(tmp_path, config, Momentum(sign) if name == "a3c_stock" else Leaning(config, sign))
    assert summary["test"]["sharpe"] > 2
    assert summary["one_bar_later"]["sharpe"] < 0.65 * summary["test"]["sharpe"]
    assert summary["verdict"]["conditions"] == {"buy_and_hold": True, "cash": True, "random": True, "checks": False}
    assert (summary["verdict"]["outcome"], "already seen" in summary["verdict"]["sentence"]) == ("inconclusive", True)


def test_a_slow_signal_survives_opens_that_equal_the_last_close(tmp_path):
    prices = [opening_at(bars, bars.close) for bars in noise(bars=4000, tickers=6, trend=0.2, trend_bars=10)]
    follower = Rule(lambda observations: np.sign(observations[:, :-1:3].sum(1)).astype(int) + 1)
    summary = concluded(tmp_path, config_for(tmp_path, prices), follower)
    assert (summary["verdict"]["outcome"], found(summary)["seen_price"]["blocks_edge"]) == ("edge", False)


def test_a_rounded_adjusted_close_does_not_hide_such_opens():
    (bars,) = noise(bars=300)
    bars = opening_at(bars, bars.close.round(2))
    adjusted = (0.83 * bars.close).round(2)
    assert made_up.opens_are_known(
        replace(bars, raw_close=bars.close, close=adjusted, open=bars.open * adjusted / bars.close)
    )


@pytest.mark.parametrize("holds_a_rising_stock", [False, True])
def test_a_result_from_one_ticker_points_to_context(tmp_path, holds_a_rising_stock):
    (stock,), (index,) = noise(bars=8000), generate_prices(autocorrelation=-0.3, volatility=0.06, seed=1)
    agent = Momentum(-1)
    if holds_a_rising_stock:  # which it knows by its small range
        stock = replace(stock, **{name: getattr(stock, name) * 1.0015 ** np.arange(8000) for name in PRICE_FIELDS})
        agent = Rule(lambda seen: np.where((seen[:, 1:-1:3].mean(1) < 0) | (seen[:, -4] < 0), 2, 0))
    summary = concluded(tmp_path, config_for(tmp_path, [stock, replace(index, ticker="VIX")]), agent)
    assert (summary["test"]["total_return"] > 40, summary["verdict"]["outcome"]) == (True, "inconclusive")
    assert "one ticker, VIX, supplies the result" in summary["verdict"]["sentence"]
    assert "data.context" in summary["verdict"]["sentence"]


@pytest.mark.parametrize("unadjusted", [("open",), ("open", "high", "low")])
def test_adjusted_closes_with_unadjusted_opens_stop_the_run(tmp_path, unadjusted):
    (bars,) = noise(bars=1000)
    dividends = 1.006 ** (np.arange(1000)[::-1] // 63)
    config = config_for(tmp_path, [replace(bars, **{name: getattr(bars, name) * dividends for name in unadjusted})])
    with pytest.raises(InputError, match=r"SYN1: the closes seem adjusted .*data\.columns\.open=null"):
        opened_task(config)
    assert main(["data", config.data.path]) == 2
    summary = concluded(tmp_path, config.updated({"data.columns.open": None}), Constant(1))
    assert summary["test"]["total_return"] == pytest.approx(bars.close[-1] / bars.close[850] / 1.0005 - 1)


@pytest.mark.parametrize("filling", ["ffill", "interpolate"])
def test_the_filled_rows_of_a_long_suspension_are_not_taken_for_unadjusted_opens(filling):
    (bars,) = noise(bars=1000)
    prices = pd.DataFrame({name: getattr(bars, name) for name in PRICE_FIELDS})
    prices.loc[[300, 460], "open"] = 1.02 * prices["close"]
    prices.loc[301:459] = np.nan
    prices = getattr(prices, filling)()
    bars = replace(bars, **{name: prices[name].to_numpy() for name in prices})
    refuse_mixed_adjustments([bars])
    with pytest.raises(InputError, match="the closes seem adjusted"):
        refuse_mixed_adjustments([replace(bars, open=1.05 * bars.open)])


def test_jumps_in_the_validation_and_test_dates_are_dated(tmp_path):
    (bars,) = noise(bars=1000)
    factor = np.select([np.arange(1000) < row for row in (100, 750, 900)], [80, 8, 4], 1)
    split = replace(bars, **{name: getattr(bars, name) * factor for name in PRICE_FIELDS})
    text = found(concluded(tmp_path, config_for(tmp_path, [split]), Constant(1)))["jump"]["text"]
    assert [f"on {str(bars.times[row])[:10]}" in text for row in (100, 750, 900)] == [False, True, True]
    assert "SYN1 -75%" in text


@pytest.mark.parametrize(("name", "fate"), [("a3c_stock", "keeps its value"), ("a3c_portfolio", "is sold")])
def test_a_ticker_that_ends_in_mid_test_is_named(tmp_path, name, fate):
    first, second = noise(bars=1000, tickers=2)
    agent = Constant(1) if name == "a3c_stock" else Rule(lambda observations: np.zeros(len(observations)))
    text = found(concluded(tmp_path, config_for(tmp_path, [first, rows(second, slice(900))], name), agent))["ended"][
        "text"
    ]
    assert f"SYN2 on {str(second.times[899])[:10]} (position {'1' if name == 'a3c_stock' else '0.'}" in text
    assert fate in text


def test_fills_without_volume_are_counted_and_an_edge_cannot_rest_on_them(tmp_path):
    (bars,), random = noise(bars=8000), np.random.default_rng(0)
    is_idle, returns = random.random(8000) < 1 / 3, np.diff(np.log(bars.close), prepend=np.log(bars.close[0]))
    for bar in np.flatnonzero(is_idle[1:]) + 1:  # stale quotes catch up
        returns[bar] = 0.9 * returns[bar - 1]
    close = 100 * np.exp(returns.cumsum())
    made = replace(opening_at(bars, close), volume=bars.volume * ~is_idle)
    made = replace(made, open=made.open * random.lognormal(0, 1e-4, 8000), high=made.high * 1.01, low=made.low / 1.01)
    summary = concluded(tmp_path, config_for(tmp_path, [made]), Momentum())
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"])
    count = trades["date"].isin(made.times[is_idle]).sum()
    assert found(summary)["no_volume"]["text"].startswith(f"{count} of {len(trades)} fills")

    signs = np.sign(np.diff(np.log(close), prepend=0) - np.diff(np.log(close[:5600])).mean())[6799:-1]
    kept = pd.Series(np.where(is_idle[6800:], np.nan, signs)).ffill().fillna(0).to_numpy()
    gains = kept * np.expm1(returns[6800:]) - 0.0005 * np.abs(np.diff(kept, prepend=0))
    reported = float(found(summary)["no_volume"]["text"].split("ratio is ")[1].split(",")[0])
    assert reported == pytest.approx(gains.mean() / gains.std() * 261**0.5, abs=0.15)
    assert (summary["test"]["sharpe"] > 3, summary["verdict"]["outcome"]) == (True, "inconclusive")


@pytest.mark.parametrize(
    ("changed", "price", "is_found"),
    [
        (slice(900, 903), -37.0, True),
        (slice(990, None), -37.0, True),
        (slice(990, None), 0.0, True),
        (slice(900, 903), 0.0, False),
        (slice(100, 103), -37.0, False),
    ],
)
def test_a_price_at_or_below_zero_in_the_test_dates_denies_an_edge(changed, price, is_found):
    (bars,) = noise(bars=1000)
    frame = frame_of(bars)
    frame.iloc[changed, :4] = price
    prices = read_prices(frame)
    end = iso_time(prices[0].times[-1] + np.timedelta64(1, "us"))
    findings = data_checks.before_training(prices, [], iso_time(bars.times[850]), end)
    assert [(each.check, bool(each.blocks)) for each in findings] == [("negative_price", True)] * is_found
    assert not is_found or f"from {iso_time(bars.times[changed][0])}" in findings[0].text
    assert not list(data_checks.worthless(prices, iso_time(bars.times[800]), iso_time(bars.times[899])))


def test_repeated_warnings_cannot_hide_another():
    same = [f"T{n}: dropped {n} bar{'s' * (n > 1)} (line {n}) with a missing price" for n in range(1, 40)]
    first, last = grouped([*same, "Z: the close jumps"])
    assert (first.startswith(same[0]), first.endswith("and 30 more)"), last) == (True, True, "Z: the close jumps")
