"""Features, context and the screen."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import a3c
from a3c.trading.simulation.ridge import Ridge
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.context import closes_as_of, with_context
from a3c_envs.trading.evidence import Samples, find_evidence
from a3c_envs.trading.features import raw_features
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler, inputs_of
from a3c_envs.trading.split import excerpt
from tests.trading.helpers import EVERY_FEATURE, ragged, rows, scrambled_after, series

HOUR = np.timedelta64(1, "h")


def times(*texts):
    return np.array(texts, "datetime64[us]")


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("momentum:2", np.log(8 / 4)),
        ("volatility:2", np.log(np.log(2) * np.sqrt((1 + 4) / 2))),
        ("distance:3", np.log(8 / (14 / 3))),
        ("volume:2", np.log(30 / 20)),
        ("rsi:2", 100 * (6 + 2 / 4) / (6 + 2 / 2 + 2 / 4)),
        ("macd:3", (8 - 0.1613 * 6 + 0.026 * 2 - (8 + 2 / 2 + 4 / 4 + 2 / 8) / (15 / 8)) / 8),
    ],
)
def test_look_backs_by_hand(name, last):
    bars = replace(series([2, 4, 2, 8], [2, 4, 2, 8]), volume=np.array([5.0, 5, 10, 30]))
    values = raw_features(bars, [name], [])[:, 0]
    assert values[-1] == pytest.approx(last, rel=5e-3 if name == "macd:3" else 1e-9)
    assert np.isnan(values[0]) == (name != "volume:2")


def test_the_mean_range_by_hand():
    bars = series([1, 1, 1, 1], np.exp([0.1, -0.2, 0, 0.4]))
    expected = [np.nan, np.log((0.2 / 2 + 0.1 / 4) / (7 / 4)), np.log((0.4 + 0.2 / 4 + 0.1 / 8) / (15 / 8))]
    np.testing.assert_allclose(raw_features(bars, ["range:3"], [])[:, 0], expected)
    assert np.isnan(raw_features(series([1, 2, 3, 4], [1, 2, 3, 4]), ["range:2"], [])).all()  # closes alone


def test_the_clock_by_hand():
    bars = series([1] * 3, [1] * 3, times=times("2024-01-01", "2024-01-01T06", "2024-01-07T12"))
    expected = [[1, 0, 1, 0, 0, 0, 0, 0, 0], [0, -1, 0, 0, 0, 0, 0, 0, 1]]
    np.testing.assert_allclose(raw_features(bars, ["time_of_day", "day_of_week"], []), expected, atol=1e-12)


KINDS = st.sampled_from(["momentum", "volatility", "range", "rsi", "macd", "distance", "volume"])
NAMES = st.sampled_from(EVERY_FEATURE) | st.builds("{}:{}".format, KINDS, st.integers(2, 90))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(NAMES, min_size=1, max_size=4, unique=True), st.integers(1, 298), st.integers(0, 99))
def test_no_feature_reads_a_later_bar(names, last_known, seed):
    """Neither other later prices nor their absence changes a value, whether a ticker's own or its context's."""
    assert a3c.load_config(None, {"trading.features": names})
    bars, index = generate_prices(bars=300, tickers=2, seed=seed)

    def known(change):
        (joined,) = with_context([change(bars)], [change(index)])
        return raw_features(joined, names, [], [index.ticker])

    whole, scrambled = known(lambda each: each), known(lambda each: scrambled_after(each, last_known))
    np.testing.assert_array_equal(whole[:last_known], scrambled[:last_known])
    np.testing.assert_array_equal(whole[:last_known], known(lambda each: rows(each, slice(last_known + 1))))
    assert not np.array_equal(whole[last_known], scrambled[last_known], equal_nan=True)


@pytest.mark.parametrize("last_known", [100, 352, 358, 363, 380])
def test_a_portfolio_sees_nothing_later_not_even_who_will_delist(last_known):
    prices, rules = ragged(), Rules(window=3)
    scaler, end = Scaler.fit(prices, EVERY_FEATURE), prices[-1].times[last_known]

    def seen(prices):
        prices = [bars for bars in prices if len(bars.times) > rules.window]
        panel = Panel.build(prices, rules)
        row, everyone = panel.times.searchsorted([end]), np.arange(len(prices))[None]
        inputs = Peers.build(prices, panel, scaler, rules.window).inputs(row, everyone)[0]
        return {bars.ticker: own for bars, own, live in zip(prices, inputs, panel.is_live[row[0]], strict=True) if live}

    whole, cut = seen(prices), seen([rows(bars, bars.times <= end) for bars in prices])
    assert whole.keys() == cut.keys()
    for ticker, inputs in whole.items():
        np.testing.assert_allclose(inputs, cut[ticker], atol=1e-5)


def test_an_excerpts_look_backs_reach_before_it():
    (bars,) = generate_prices(bars=300)
    scaler, late = Scaler.fit([bars], EVERY_FEATURE), excerpt(bars, 2, str(bars.times[200]), str(bars.times[250]))
    np.testing.assert_array_equal(scaler.transform(late), scaler.transform(bars)[197:249])


def test_only_one_bar_features_fill_the_window():
    (bars,) = generate_prices(bars=50)
    scaler = Scaler.fit([bars], ["momentum:5", "return", "gap"])
    names = ["return 1 bar earlier", "gap 1 bar earlier", "return", "gap", "momentum:5"]
    assert [each.name for each in inputs_of(scaler.columns, 2)] == names
    earlier, latest = scaler.transform(bars)[19:21].tolist()
    market = Market.build([bars], replace(scaler, shown=(0, 1, 2, 4)), Rules(window=2))
    assert market.observe(np.array([20]), np.array([-1.0]))[0].tolist() == [*earlier[1:], latest[1], 0, latest[0], -1]


def test_statistics_are_pooled_over_tickers():
    prices = [rows(bars, slice(length)) for bars, length in zip(generate_prices(tickers=3), (4, 30, 200), strict=True)]
    scaler, values = (
        Scaler.fit(prices, ["momentum:9"]),
        np.vstack([raw_features(each, ["momentum:9"], []) for each in prices]),
    )
    assert (*scaler.mean, *scaler.std) == pytest.approx((np.nanmean(values), np.nanstd(values)))


DAYS = times("2024-01-01", "2024-01-02", "2024-01-03", "2024-01-05")


@pytest.mark.parametrize(
    ("own_times", "bar_times", "expected"),
    [
        (DAYS, times("2023-12-31", "2024-01-02", "2024-01-03", "2024-01-04", "2024-01-30"), [None, 2, 3, 3, None]),
        (DAYS, times("2024-01-02T09", "2024-01-02T10", "2024-01-02T11", "2024-01-03T09"), [1, 1, 1, 2]),
        (DAYS + 22 * HOUR, DAYS[:3], [None, 1, 2]),
        (DAYS[1] + np.array([10, 11, 12, 34]) * HOUR, DAYS[:3], [None, 3, 4]),
        (
            times("2024-01", "2024-02", "2024-03", "2024-04"),
            times("2024-01-29", "2024-01-30", "2024-01-31"),
            [None, None, 1],
        ),
    ],
    ids=[
        "daily",
        "a day's close is not known during the day",
        "days that begin in the evening",
        "hourly for daily",
        "nor a month's",
    ],
)
def test_context_is_joined_as_of_the_close(own_times, bar_times, expected):
    context = series([1, 2, 3, 4], [1, 2, 3, 4], times=own_times)
    np.testing.assert_array_equal(closes_as_of(context, bar_times), np.array(expected, float))


def samples_of(signal, seed, count=3000, tickers=1):
    """Each date's inputs and noise are the same for all its tickers, so they add no evidence."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, 12)).astype(np.float32)
    returns = (signal(inputs) + random.standard_t(4, count) / 2**0.5) / 100
    dates = np.arange(count).repeat(tickers)
    return Samples(inputs.__getitem__, dates, dates.astype("datetime64[D]"), returns[dates])


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (lambda x: 0.2 * x[:, 3] - 0.12 * x[:, 7], [(3,), (7,)]),
        (lambda x: 0.15 * x[:, 2] * x[:, 5], [(2, 5)]),
        (lambda x: 0.25 * np.abs(x[:, 4]), [(4, 4)]),
        (lambda x: 0.3, []),
    ],
    ids=["two inputs", "a product", "a size", "a drift"],
)
def test_the_screen_finds_what_is_planted(signal, expected):
    assert [term.inputs for term in find_evidence(samples_of(signal, 0))] == expected


@pytest.mark.parametrize("tickers", [1, 10])
def test_the_screen_rarely_passes_noise_however_many_tickers_repeat_it(tickers):
    assert sum(bool(find_evidence(samples_of(lambda x: 0, seed, 400, tickers))) for seed in range(60)) <= 6


def test_ridge_recovers_a_signal_and_shrinks_noise():
    signal, noise = (Ridge.fit(samples_of(lambda x, size=size: 0.1 + size * x[:, 1], 0)) for size in (0.5, 0))
    np.testing.assert_allclose(np.array(signal.weights) * 100, [0.1, 0, 0.5, *[0] * 10], atol=0.06)
    assert signal.spread == pytest.approx(0.005, rel=0.1)
    assert noise.spread < 0.0003  # least squares would have 0.0006
    assert Ridge.fit(samples_of(lambda x: 0, 0, count=4)) is None
