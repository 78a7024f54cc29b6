"""An input that knows the future must not earn an edge, and clean data must raise no alarm."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import a3c
from a3c.cli import main
from a3c.trading.judging import data_checks
from a3c.trading.simulation.base import Rule
from a3c_envs.prices import read_prices
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.context import with_context
from tests.trading.helpers import (
    Momentum,
    concluded,
    config_for,
    found,
    frame_of,
    noise,
)


def test_a_leak_is_named_and_blocks_an_edge_until_it_is_vouched_for(tmp_path, capsys):
    (bars,) = noise()
    config = config_for(tmp_path, [bars], **{"data.features": ["target"], "run_dir": str(tmp_path / "run")})
    frame_of(bars, target=np.append(np.diff(np.log(bars.close)), 0)).to_csv(config.data.path)
    cheat = Rule(lambda observations: np.sign(observations[:, -2]).astype(int) + 1)
    summary = concluded(tmp_path, config, cheat)
    assert (summary["test"]["sharpe"] > 6, summary["verdict"]["outcome"]) == (True, "inconclusive")
    assert "'target' is likely to leak" in summary["verdict"]["sentence"]
    assert "data.trusted_features" in found(summary)["leak"]["text"]
    vouched = concluded(tmp_path, config.updated({"data.trusted_features": ["Target"]}), cheat)
    assert (vouched["verdict"]["outcome"], vouched["findings"]) == ("edge", [])

    assert main(["data", config.data.path, "data.features=target"]) == 0
    assert "check: The feature 'target'" in capsys.readouterr().out
    run = a3c.train(config)
    assert main(["evaluate", str(run.run_dir)]) == 0
    assert "Check: The feature 'target'" in capsys.readouterr().out
    page = (run.run_dir / "report.html").read_text(encoding="utf-8")
    assert page.index("vouch for it") < page.index("<svg")
    assert found(json.loads((run.run_dir / "summary.json").read_text()))["leak"]["blocks_edge"]


def with_feature(prices, make):
    def column(bars):
        close = pd.Series(bars.close)
        random = pd.Series(np.random.default_rng(int(bars.close[-1] * 1e6)).normal(size=len(close)))
        return make(close, np.log(close).diff(), random).ffill().bfill().to_numpy(float)

    return [replace(bars, features={"x": column(bars)}) for bars in prices]


LEAKS = {
    "noisy": lambda close, returns, random: returns.shift(-1) + 0.1 * random,
    "a label": lambda close, returns, random: returns.shift(-1) > 0,
    "five bars on": lambda close, returns, random: returns.shift(-5),
    "twenty bars, noisy": lambda close, returns, random: close.shift(-20) / close + 0.07 * random,
    "sixty bars": lambda close, returns, random: close.shift(-60) / close,
    "the next close": lambda close, returns, random: close.shift(-1),
    "a centred average": lambda close, returns, random: close.rolling(21, center=True).mean(),
    "distance from one": lambda close, returns, random: close / close.rolling(51, center=True).mean() - 1,
}
HONEST = {
    "the last return": lambda close, returns, random: returns,
    "an average": lambda close, returns, random: close.rolling(20).mean(),
    "distance from one": lambda close, returns, random: close / close.rolling(50).mean(),
    "the price": lambda close, returns, random: close,
    "volatility": lambda close, returns, random: returns.rolling(20).std(),
    "noise": lambda close, returns, random: random,
    "a wandering level": lambda close, returns, random: random.cumsum(),
    "a constant": lambda close, returns, random: 0 * random + 1,
}


@pytest.mark.parametrize("name", LEAKS)
@pytest.mark.parametrize(("tickers", "bars"), [(1, 3000), (10, 700)])
def test_noisy_and_several_bar_leaks_are_found(name, tickers, bars):
    assert list(data_checks.leaks(with_feature(noise(bars=bars, tickers=tickers), LEAKS[name]), []))


@pytest.mark.parametrize("bars_early", [0, 4])
def test_a_leak_that_shows_only_in_a_product_is_found(bars_early):
    def follows(close, returns, random):
        return ((returns * returns.shift(-1)).shift(-bars_early) > 0) ^ (random > 0.5)

    (finding,) = data_checks.leaks(with_feature(noise(tickers=2), follows), [])
    assert (" times " in finding.text, finding.blocks) == (True, "the feature 'x' is likely to leak the future")
    assert not list(data_checks.leaks(with_feature(noise(tickers=2), follows), ["x"]))


@pytest.mark.parametrize("market", [0, 0.015])
@pytest.mark.parametrize("degree", [0, 3, None])
def test_a_fit_over_the_whole_file_is_found_by_pooling_the_tickers(degree, market):
    def detrended(close, returns, random):
        logs = np.log(close)
        return logs if degree is None else logs - np.polyval(np.polyfit(logs.index, logs, degree), logs.index)

    prices = with_feature(noise(tickers=30, bars=1000, market=market), detrended)
    assert len(list(data_checks.leaks(prices, []))) == (degree is not None)


def test_a_feature_of_past_prices_is_no_leak_in_a_ticker_with_a_bounce_of_its_own():
    prices = [*generate_prices(autocorrelation=-0.3, bars=3000), *noise(tickers=6)[1:]]
    assert not list(data_checks.leaks(with_feature(prices, HONEST["the last return"]), []))


def early(values):
    return np.append(values[1:], values[-1])


def test_a_context_series_dated_a_day_early_blocks_an_edge_until_it_is_vouched_for(tmp_path, capsys):
    bars, index = noise(tickers=2, market=0.015)
    frame_of(index).to_csv(tmp_path / "honest.csv")
    frame_of(index).shift(-1).to_csv(tmp_path / "INDEX.csv")
    config = config_for(tmp_path, [bars], **{"data.context": str(tmp_path / "INDEX.csv")})
    summary = concluded(tmp_path, config, Rule(lambda seen: np.sign(seen[:, -4]).astype(int) + 1))
    assert (summary["test"]["sharpe"] > 4, summary["verdict"]["outcome"]) == (True, "inconclusive")
    assert "the context series 'INDEX' is likely to leak" in summary["verdict"]["sentence"]
    for name, vouched, is_found in (("INDEX", "", True), ("INDEX", "index", False), ("honest", "", False)):
        keys = [f"data.context={tmp_path / name}.csv", f"data.trusted_features=[{vouched}]"]
        assert main(["data", config.data.path, *keys]) == 0
        assert ("likely to leak" in capsys.readouterr().out) == is_found
    assert main(["data", config.data.path, "data.trusted_features=INDEX"]) == 2


@pytest.mark.parametrize("days_early", [0, 1])
def test_a_daily_series_beside_minute_bars_is_judged_by_the_day(days_early):
    (bars,), days = noise(bars=390 * 250, volatility=0.001), pd.bdate_range("2020-01-01", periods=250)
    bars = replace(bars, times=(days.repeat(390) + pd.to_timedelta(np.tile(np.arange(570, 960), 250), "min")).values)
    closes = bars.close[389::390] * np.exp(np.random.default_rng(0).normal(0, 0.02, 250).cumsum())
    index = read_prices(pd.DataFrame({"close": closes}, days).shift(-days_early))
    assert len(list(data_checks.leaks(with_context([bars], index), []))) == days_early


@pytest.mark.parametrize("name", ["open", "high", "low", "volume"])
def test_a_field_of_the_bars_meets_the_same_test(name):
    (bars,) = noise()
    values = bars.volume * (early(bars.close) / bars.close) ** 9 if name == "volume" else early(getattr(bars, name))
    prices = [replace(bars, **{name: early(values) if name == "open" else values})]
    assert [finding.blocks for finding in data_checks.leaks(prices, [])] == [
        f"the column {name!r} is likely to leak the future"
    ]
    assert not list(data_checks.leaks(prices, [name]))


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_ticker_that_is_dated_a_bar_apart_leaks_to_a_portfolio(shift):
    first, *others = noise(tickers=6, market=0.01)
    assert not list(data_checks.leaks([first, *others], []))
    prices = [replace(first, times=np.busday_offset(first.times.astype("M8[D]"), shift).astype("M8[us]")), *others]
    (finding,) = data_checks.leaks(prices, [])
    assert (finding.tickers[0], bool(finding.blocks)) == ("SYN1", True)
    assert not [*data_checks.leaks(prices, [], sees_peers=False), *data_checks.leaks(prices, finding.tickers)]


def test_a_leak_in_one_ticker_of_many_is_found():
    first, *others = noise(bars=700, tickers=40)
    prices = with_feature([first], LEAKS["a label"]) + with_feature(others, HONEST["noise"])
    assert [finding.tickers for finding in data_checks.leaks(prices, [])] == [["SYN1"]]


def clean(seed):
    signal = [
        {"autocorrelation": 0},
        {"autocorrelation": 0.3},
        {"autocorrelation": -0.3},
        {"autocorrelation": 0, "trend": 0.15},
    ]
    size = [
        {"bars": 4000},
        {"bars": 4000, "tickers": 2},
        {"bars": 2000, "tickers": 3},
        {"bars": 600, "tickers": 20},
        {"bars": 8000},
    ]
    return generate_prices(seed=seed, **signal[seed % 4], **size[seed % 5])


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", [*range(20), "the sample"])
def test_clean_data_raises_no_alarm_and_a_planted_signal_keeps_its_edge(tmp_path, seed):
    prices, sign = (read_prices(), 0) if seed == "the sample" else (clean(seed), [0, 1, -1, 0][seed % 4])
    assert not [name for name, make in HONEST.items() if list(data_checks.leaks(with_feature(prices, make), []))]
    summary = concluded(tmp_path, config_for(tmp_path, prices), Momentum(sign or 1))
    assert summary["findings"] == []
    assert summary["verdict"]["outcome"] == "edge" or not sign
