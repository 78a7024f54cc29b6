"""There is one clock: series are joined by the instants at which their values are known, whatever zone a file is in."""

import random

import numpy as np
import pandas as pd
import pytest

import a3c
from a3c.errors import InputError
from a3c.trading.data.loading import load_dataset
from a3c.trading.data.period import Period
from a3c.trading.judging import data_checks
from a3c.trading.judging.benchmark import benchmark_equity
from a3c.trading.judging.lineage import seen_dates, why_not_held_out
from a3c.trading.record import new_record
from a3c.trading.simulation.base import Rule
from a3c.trading.simulation.kinds import simulation_of
from a3c.trading.simulation.metrics import returns_of, sharpe
from a3c.trading.trained_agent import evaluate_agent
from a3c_envs.prices import PriceError, read_prices
from a3c_envs.trading.context import is_behind, with_context
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from tests.trading.helpers import PLAIN, Momentum, concluded, predicted

ZONES = ["UTC", "America/New_York", "Asia/Tokyo", "Europe/London", "Asia/Kolkata", "Australia/Sydney"]
# Half-hours, through the autumn's changes of clocks in New York, London and Sydney.
TICKS = pd.date_range("2021-09-20", "2021-11-25", freq="30min", tz="UTC", inclusive="left")
TICK = pd.Timedelta("30min")


def moves(seed):
    """The log return of each tick, which is known at its end."""
    return pd.Series(np.random.default_rng(seed).normal(0, 0.002, len(TICKS)), TICKS)


def bars_of(returns, length, zone):
    """Bars stamped by their start. Days run from midnight to midnight in the zone, and shorter bars by UTC."""
    closes = 100 * np.exp(returns.cumsum())
    ticks = pd.DataFrame({"open": closes / np.exp(returns), "close": closes}).rename_axis("date")
    grouped = (ticks.tz_convert(zone) if length == "D" else ticks).resample(length)
    return grouped.agg({"open": "first", "close": "last"}).tz_convert(zone)


def configured(folder, tickers, context=None, name="a3c_stock", **keys):
    (folder / "prices").mkdir(parents=True)
    for ticker, frame in tickers.items():
        frame.to_csv(folder / "prices" / f"{ticker}.csv")
    if context is not None:
        context.to_csv(folder / "INDEX.csv")
        keys["data.context"] = str(folder / "INDEX.csv")
    return a3c.load_config(name, {"data.path": str(folder / "prices"), "trading.window": 2} | keys)


def loaded(folder, tickers, context=None, **keys):
    config = configured(folder, tickers, context, **keys)
    return load_dataset(config.data, config.trading)


def observed(config, scaler=None):
    """All that an agent is shown on the way through the bars, and so all that its decisions can depend on."""
    dataset, seen = load_dataset(config.data, config.trading), []
    simulation = simulation_of(config, dataset, "test", None, None)
    scaler = scaler or Scaler.fit(simulation.period.excerpts, ["return", "gap"])

    def decide(observations):
        seen.append(observations.copy())
        return np.zeros(len(observations), int)

    simulation.planner(scaler).plan(Rule(decide))
    return dataset, scaler, seen


@pytest.mark.parametrize("seed", range(40))
def test_what_becomes_known_after_an_instant_changes_no_input_up_to_it(tmp_path, seed):
    pick = random.Random(seed)
    length, zone = pick.choice(["h", "4h", "D"]), pick.choice(ZONES)
    own_length, own_zone = pick.choice(["30min", "h", "4h", "D", "D"]), pick.choice(ZONES)
    keys = pick.choice([{}, {}, {"data.timezone": pick.choice(ZONES)}, {"data.clock": "utc"}])
    # Dates with no zone, beside intraday bars that have one, may be those of any place.
    bare = pick.choice([None, (length, own_length).index("D")]) if (length == "D") != (own_length == "D") else None
    keys = keys if bare is None else {}

    def features(folder, cut):
        returns = [moves(number).where(cut >= TICKS + TICK, moves(number + 9)) for number in (0, 1)]
        frames = [bars_of(returns[0], length, zone), bars_of(returns[1], own_length, own_zone)]
        frames = [frame.tz_localize(None) if place == bare else frame for place, frame in enumerate(frames)]
        (bars,) = loaded(folder, {"A": frames[0]}, frames[1], **keys).prices
        return bars, np.c_[bars.open, bars.close, bars.context["INDEX"]]

    bars, whole = features(tmp_path / "whole", TICKS[-1] + TICK)
    starts = bars_of(moves(0), length, zone).index
    assert np.isfinite(whole[len(whole) // 4 :]).all()
    for number, row in enumerate(pick.sample(range(len(starts) // 4, len(starts) - 9), 3)):
        _, changed = features(tmp_path / str(number), starts[row + 1])  # the instant at which that bar is over
        known = int(np.isclose(bars.close, bars_of(moves(0), length, zone)["close"].iloc[row], 1e-12).argmax()) + 1
        np.testing.assert_array_equal(changed[:known], whole[:known])
        assert not np.array_equal(changed[known + 5], whole[known + 5])


@pytest.mark.parametrize("seed", range(6))
def test_a_portfolio_decides_the_same_up_to_an_instant_whatever_comes_after_it(tmp_path, seed):
    pick = random.Random(seed)
    zones, row = pick.sample(ZONES, 4), pick.randrange(100, 200)

    def config(name, cut):
        returns = [moves(number).where(cut >= TICKS + TICK, moves(number + 9))[:600] for number in range(4)]
        context, *frames = (bars_of(each, "h", zone) for each, zone in zip(returns, zones, strict=True))
        return configured(tmp_path / name, dict(zip("ABC", frames, strict=True)), context, "a3c_portfolio")

    _, scaler, whole = observed(config("whole", TICKS[-1]))
    _, _, changed = observed(config("changed", TICKS[2 * row + 2]), scaler)
    decisions = row - 1  # the first is made at the close of the third bar
    np.testing.assert_array_equal(changed[:decisions], whole[:decisions])
    assert not np.array_equal(changed[decisions], whole[decisions])


@pytest.mark.parametrize("zone", ZONES[1:])
def test_context_and_benchmark_are_the_same_in_any_zone(tmp_path, zone):
    index = bars_of(moves(1), "h", zone)
    index.to_csv(tmp_path / "B.csv")
    dataset = loaded(tmp_path, {"A": bars_of(moves(0), "h", "UTC")}, index, **{"trading.benchmark": tmp_path / "B.csv"})
    (bars,) = dataset.prices
    np.testing.assert_allclose(bars.context["INDEX"], index["close"])
    np.testing.assert_allclose(benchmark_equity(dataset.benchmark, bars.times), index["close"] / 100)
    assert not is_behind(dataset.context[0], bars.times)


@pytest.mark.parametrize(
    ("zone", "own_zone", "lag"),
    [("Asia/Tokyo", "America/New_York", 1), ("America/New_York", "Asia/Tokyo", 0), ("Asia/Tokyo", "Asia/Tokyo", 0)],
)
def test_a_day_is_known_when_it_is_over_in_its_own_zone(tmp_path, zone, own_zone, lag):
    days = pd.date_range("2021-10-20", periods=30, name="date")
    frame = pd.DataFrame({"close": 100.0 + np.arange(30)}, days)
    keys = {"trading.benchmark": "INDEX"}
    dataset = loaded(tmp_path, {"A": frame.tz_localize(zone)}, frame.tz_localize(own_zone), **keys)
    np.testing.assert_array_equal(dataset.prices[0].times, days)
    np.testing.assert_array_equal(dataset.prices[0].context["INDEX"], frame["close"].shift(lag))
    np.testing.assert_allclose(benchmark_equity(dataset.benchmark, dataset.prices[0].times), frame["close"] / 100)


@pytest.mark.parametrize("role", ["ticker", "context", "benchmark"])
@pytest.mark.parametrize("bare", [0, 1])
def test_one_intraday_file_without_a_zone_needs_the_key(tmp_path, role, bare):
    frames = [bars_of(moves(0)[:200], "h", zone) for zone in ("Asia/Tokyo", "America/New_York")]
    zone = str(frames[bare].index.tz)
    frames[bare] = frames[bare].tz_localize(None)
    frames[1].to_csv(tmp_path / "B.csv")

    def load(name, **keys):
        tickers = {"A": frames[0]} | ({"B": frames[1]} if role == "ticker" else {})
        keys |= {"trading.benchmark": tmp_path / "B.csv"} if role == "benchmark" else {}
        return loaded(tmp_path / name, tickers, frames[1] if role == "context" else None, **keys)

    with pytest.raises(InputError, match=r"UTC offset.*set data\.timezone"):
        load("without")
    dataset = load("with", **{"data.timezone": zone})
    other = dataset.benchmark or [*dataset.prices, *dataset.context][1]
    np.testing.assert_array_equal(other.times, dataset.prices[0].times)


def test_tickers_keep_a_clock_that_they_share_and_otherwise_move_to_utc():
    york, tokyo = (bars_of(moves(0)[:200], "h", zone) for zone in ("America/New_York", "Asia/Tokyo"))
    for series in read_prices({"A": york, "B": york[50:]}):
        assert series.times[-1] == york.index[-1].tz_localize(None)
    for series in read_prices({"A": york, "B": tokyo}):
        np.testing.assert_array_equal(series.times, york.index.tz_convert(None))
        assert "all times are in UTC" in series.warnings[0]
    for series in with_context([*read_prices(york), *read_prices(tokyo)], []):
        np.testing.assert_array_equal(series.times, york.index.tz_convert(None))


def test_a_stored_run_keeps_the_wall_clocks_that_it_was_trained_on(tmp_path):
    york, tokyo = (bars_of(moves(0)[:200], "h", zone) for zone in ("America/New_York", "Asia/Tokyo"))
    dataset = loaded(tmp_path, {"A": york, "B": tokyo}, york.tz_localize(None), **{"data.clock": "as_written"})
    for bars, frame in zip(dataset.prices, (york, tokyo), strict=True):
        np.testing.assert_array_equal(bars.times, frame.index.tz_localize(None))
    np.testing.assert_allclose(dataset.prices[0].context["INDEX"], york["close"])


def test_the_hour_that_repeats_never_reorders_bars(read):
    text = "time,close\n" + "".join(
        f"2021-11-07 {clock},{10 + row}\n"
        for row, clock in enumerate(["00:30-04:00", "01:30-04:00", "01:00-05:00", "02:00-05:00"])
    )
    (series,) = read(text)
    assert (series.close.tolist(), "data.clock=utc" in series.warnings[0]) == ([10, 12, 13], True)
    assert read(text, clock="utc")[0].close.tolist() == [10, 11, 12, 13]


@pytest.mark.parametrize("name", ["EDT", "EST", "America/New_York", "[America/New_York]"])
def test_a_zones_name_counts_as_its_offset(read, name):
    (series,) = read(f"time,close\n2021-07-01 09:30 {name},5\n", timezone="UTC")
    assert series.times[0] == np.datetime64("2021-07-01T13:30")


def test_a_file_that_states_only_some_offsets_needs_the_key(read):
    with pytest.raises(PriceError, match=r"line 4: .*data\.timezone"):
        read("time,close\n2021-07-01 09:30Z,5\n2021-07-01 10:30Z,5\n2021-07-01 11:30,5\n")


@pytest.mark.parametrize("clock", ["auto", "as_written"])
def test_a_portfolio_fills_no_order_at_an_open_that_came_before_another_tickers_close(tmp_path, clock):
    hours = pd.date_range("2012-01-01", periods=24 * 2500, freq="h", tz="UTC")
    market, *own = np.random.default_rng(0).normal(0, 0.002, (3, len(hours)))
    frames = {
        name: bars_of(pd.Series(market + each / 2, hours), "D", place)
        for name, each, place in zip("AB", own, ("Asia/Tokyo", "America/New_York"), strict=True)
    }
    config = configured(tmp_path, frames, None, "a3c_portfolio", **{"data.clock": clock, "trading.cost_bps": 0})
    dataset = load_dataset(config.data, config.trading)
    simulation = simulation_of(config, dataset, "test", "2012-02-01", "2018-01-01")
    in_new_york = frames["B"]["close"].pct_change().shift().tz_localize(None)[simulation.period.times].to_numpy()
    returns = returns_of(simulation.run([[0.4 * np.sign(in_new_york), 0 * in_new_york]]).equity)
    is_leak = clock == "as_written"  # without one, the Sharpe ratio is 0 with a standard error of 0.4
    assert (sharpe(returns, 365) > 2, bool(list(data_checks.leaks(dataset.prices, [])))) == (is_leak, is_leak)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Pacific/Honolulu"])
def test_a_file_in_another_zone_is_tested_from_the_same_instant(tmp_path, zone):
    bars = bars_of(moves(0), "h", "America/New_York")
    config = configured(tmp_path, {"A": bars}, **PLAIN)
    summary = concluded(tmp_path / "run", config, Momentum())
    bars.tz_convert(zone).to_csv(tmp_path / "A.csv")
    result = evaluate_agent(config, Momentum(), tmp_path / "run", str(tmp_path / "A.csv"))
    assert (result["period"]["bars"], result["test"]) == (
        summary["period"]["bars"],
        pytest.approx(summary["test"], 1e-3),
    )


@pytest.mark.parametrize(("zone", "first"), [("America/Chicago", 0), ("UTC", 0), ("UTC", -100)])
def test_an_agent_that_sees_the_time_of_day_refuses_a_file_on_another_clock(tmp_path, zone, first):
    bars, file = bars_of(moves(0), "h", "America/New_York"), str(tmp_path / "A.csv")
    config = configured(tmp_path, {"A": bars}, **PLAIN | {"trading.features": ["return", "time_of_day"]})
    concluded(tmp_path / "run", config, Momentum())
    bars[first:].to_csv(file)
    expected = predicted(config, Momentum(), tmp_path / "run", file)
    bars[first:].tz_convert(zone).to_csv(file)
    with pytest.raises(InputError, match=r"another time zone.*data\.timezone"):
        predicted(config, Momentum(), tmp_path / "run", file)
    assert (
        predicted(config.updated({"data.timezone": "America/New_York"}), Momentum(), tmp_path / "run", file) == expected
    )


@pytest.mark.parametrize(("hours_later", "is_seen"), [(0, True), (1, False)])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Pacific/Honolulu"])
def test_an_ancestors_dates_are_compared_as_instants(tmp_path, zone, hours_later, is_seen):
    bars = bars_of(moves(0), "h", "America/New_York")
    config = configured(tmp_path, {"A": bars}, **PLAIN)
    record = new_record(config, load_dataset(config.data, config.trading))
    start = (pd.Timestamp(record.last_bar, tz="America/New_York") + pd.Timedelta(hours=hours_later)).tz_convert(zone)
    period = Period(
        read_prices({"A": bars.tz_convert(zone)}), Rules(window=2), start.tz_localize(None).isoformat(), None
    )
    assert bool(why_not_held_out(seen_dates(record, config), period, "parent")) == is_seen
