"""`predict` as a daily job: orders in lots, prices that are too old or too short, and the record since the test."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import a3c
from a3c.cli import main
from a3c.trading.serving.freshness import lateness
from a3c.trading.serving.holdings import Holdings, read_holdings
from a3c.trading.serving.lots import in_lots
from a3c.trading.serving.track_record import Expectation
from a3c.trading.simulation.base import Rule
from a3c_envs.synthetic import generate_prices, write_csv
from tests.trading.helpers import (
    PRICE_FIELDS,
    Constant,
    Momentum,
    concluded,
    config_for,
    frame_of,
    predicted,
    prediction,
    rows,
)

LAST_DAY = "1991-07-12"
CASH = {"cash": 100_000}


@pytest.fixture(scope="module")
def prices():
    return generate_prices(bars=400, tickers=2)


@pytest.fixture(scope="module")
def run(tmp_path_factory, prices):
    """A run that fell back on buying and holding, so that its orders are known."""
    folder = tmp_path_factory.mktemp("every_day")
    chosen = {"run_dir": folder / "run", "total_steps": 256, "trading.fallback": "hold", "trading.cost_bps": 0}
    result = a3c.train(config_for(folder, prices, **chosen, **{"trading.features": ["day_of_week"]}))
    assert result.summary["evidence"]["fallback"]
    return result.run_dir


@pytest.mark.parametrize(
    ("held", "order", "lot", "expected"),
    [
        (0, 10.9, 1, 10),
        (0, -10.9, 1, -10),
        (20, -5.1, 1, -6),
        (-20, 5.1, 1, 6),
        (0, 299, 100, 200),
        (150, -150, 100, -150),
        (150, -130, 100, -150),
        (150, -420, 100, -400),
        (2.5, 0, 1, 0),
        (0, 0.3, 0.1, 0.3),
        (0, 0.123456, 0, 0.123456),
    ],
)
def test_orders_in_lots_by_hand(held, order, lot, expected):
    assert in_lots(held, order, lot) == expected


@settings(deadline=None, derandomize=True)
@given(st.floats(-1e4, 1e4), st.floats(-1e4, 1e4), st.sampled_from([0.001, 1, 100]))
def test_a_rounded_position_is_within_a_lot_of_its_target_and_never_beyond(held, wanted, lot):
    order = in_lots(held, wanted - held, lot)
    assert -1e-4 <= abs(wanted) - abs(held + order) <= lot
    assert (held + order) * wanted >= 0
    assert order == -held or order / lot == pytest.approx(round(order / lot), abs=1e-6)


def test_python_gives_orders_in_whole_shares_or_lots(run, prices):
    data = {bars.ticker: frame_of(bars) for bars in prices}
    exact = np.array([50_000 / bars.close[-1] for bars in prices])
    for lots, sizes in [(1, [1, 1]), ({"syn2": 100}, [1, 100]), ({"*": 10, "SYN2": 0.5}, [10, 0.5])]:
        found = a3c.predict(run, data=data, holdings=CASH, as_of=date(1991, 7, 12), lots=lots)
        assert found.orders["quantity"].tolist() == (exact // sizes * sizes).tolist()
    assert (found.positions["target"].to_dict(), found.warnings) == ({"SYN1": 1, "SYN2": 1}, [])
    too_poor = a3c.predict(run, holdings={"cash": 1}, as_of=LAST_DAY)
    assert (too_poor.orders.empty, "less than one lot of 1" in too_poor.warnings[0]) == (True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lots": -1}, "-1 is not a number of shares"),
        ({"lots": {"TSLA": 1}}, "no prices for TSLA"),
        ({"as_of": "12/07/1991"}, "should be a date such as"),
        ({"as_of": "1980-01-01"}, "the prices begin on 1990-01-01"),
        ({"holdings": {"SYN1": 5}}, "how much cash"),
        ({"holdings": {"SYN1": np.nan, "cash": 1}}, "not a number"),
        ({"holdings": [5]}, "give a dict"),
        ({"overrides": {"trading.window": 3}}, "cannot change after training"),
    ],
)
def test_bad_arguments_are_named(run, options, message):
    with pytest.raises(a3c.InputError, match=message):
        a3c.predict(run, **{"holdings": CASH, "as_of": LAST_DAY} | options)


def test_holdings_may_be_a_dict_a_series_or_a_frame():
    amounts = {"a": 1.234, 7203: -40, "cash": 2500}
    table = pd.DataFrame({"Symbol": list(amounts), "Quantity": list(amounts.values())})
    for each in (amounts, pd.Series(amounts), pd.Series(amounts).to_frame("shares"), table):
        assert read_holdings(each, ["A", "7203"]) == Holdings({"A": 1.234, "7203": -40}, 2500)


def test_the_command_writes_orders_and_leaves_none_behind_when_the_prices_are_stale(run, prices, tmp_path, capsys):
    (tmp_path / "held.csv").write_text("ticker,shares\nSYN2,10000\ncash,0")
    out, (one, other) = tmp_path / "orders.csv", (bars.close[-1] for bars in prices)
    words = ["predict", str(run), "--holdings", str(tmp_path / "held.csv"), "--out", str(out)]
    assert main([*words, "--as-of", LAST_DAY, "--lot", "7", "--lot", "SYN1=1"]) == 0
    assert out.read_text().splitlines() == [
        "ticker,side,quantity,close,as_of",
        f"SYN2,sell,5005,{other},{LAST_DAY}",
        f"SYN1,buy,{int(5000 * other / one)},{one},{LAST_DAY}",
    ]
    for dates in ([], ["--as-of", "1991-08-01"]):
        assert (main(words + dates), out.exists()) == (2, False)
        assert f"or --as-of {LAST_DAY} if that date is meant" in capsys.readouterr().err
    assert main([*words[:-1], words[3]]) == 2
    assert (tmp_path / "held.csv").exists()


def test_stale_prices_give_targets_but_no_advice_to_trade(run, capsys):
    assert main(["predict", str(run)]) == 0
    printed = capsys.readouterr()
    assert (printed.out.count("no order: its price is stale"), "the prices are stale" in printed.err) == (2, True)
    assert main(["predict", str(run), "--json"]) == 0
    assert [(row["target"], row["stale"]) for row in json.loads(capsys.readouterr().out)] == [(1, True)] * 2


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_prices_up_to_today_need_no_date(run, prices, zone):
    days = pd.date_range(end=pd.Timestamp.now(zone).normalize(), periods=400, name="date")
    frame = frame_of(prices[0]).set_axis(days)
    assert len(a3c.predict(run, data={"SYN1": frame}, holdings=CASH).orders) == 1
    with pytest.raises(a3c.InputError, match="stale"):
        a3c.predict(run, data={"SYN1": frame[:-3]}, holdings=CASH)


WEEKDAYS = pd.bdate_range("2023-01-02", "2024-03-08")  # it ends on a Friday
HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in WEEKDAYS[-60:] for hour in range(10, 16)])


@pytest.mark.parametrize(
    ("times", "now", "missed", "is_stale"),
    [
        (WEEKDAYS, "2024-03-11T09:00", 0, False),
        (WEEKDAYS, "2024-03-12T09:00", 1, False),
        (WEEKDAYS, "2024-03-13T09:00", 2, True),
        (WEEKDAYS.delete([200, 201, 202]), "2024-03-14T09:00", 3, False),
        (WEEKDAYS.delete([2, 3, 4]), "2024-03-14T09:00", 3, True),
        (pd.date_range("2024-01-01", "2024-03-08"), "2024-03-11T09:00", 2, True),
        (HOURS, "2024-03-11T10:30", 0, False),
        (HOURS, "2024-03-11T14:30", 4, True),
        (HOURS.delete(range(60, 66)), "2024-03-12T10:30", 6, False),
        (HOURS.delete(range(60, 66))[:-4], "2024-03-08T15:30", 3, True),
        (WEEKDAYS[4::5], "2024-03-18", 0, False),
        (WEEKDAYS[4::5], "2024-03-25", 1, True),
    ],
    ids=[
        *("a weekend", "one holiday", "two days", "a holiday week that it has had", "one over a year ago", "a coin"),
        *("overnight", "hours behind", "a holiday among hours", "in mid-session", "weekly", "a week missed"),
    ],
)
def test_prices_are_stale_once_no_holiday_explains_the_missing_bars(times, now, missed, is_stale):
    late = lateness(times.to_numpy("datetime64[us]"), np.datetime64(now, "us"))
    assert (late.missed, late.is_stale) == (missed, is_stale)


@pytest.mark.parametrize("name", ["a3c_stock", "a3c_portfolio"])
@pytest.mark.parametrize("how", ["missing", "carried forward"])
def test_one_stale_ticker_gets_no_order_and_its_money_is_not_spent(tmp_path, prices, name, how):
    late = rows(prices[1], slice(398) if how == "missing" else np.arange(400).clip(0, 397))
    late = replace(late, times=prices[1].times[: len(late.times)])
    config = config_for(tmp_path, [prices[0], late], name, **{"trading.cost_bps": 0, "portfolio.max_weight": 1})
    agent = Constant(1) if name == "a3c_stock" else Rule(lambda observations: np.zeros(len(observations)))
    concluded(tmp_path, config, agent)
    held = {"SYN2": 7000 / late.close[-1], "cash": 3000}
    fresh, stale = predicted(config, agent, tmp_path, holdings=held, as_of=LAST_DAY, lots=0)
    assert (stale["stale"], stale["order"], "gets no order" in stale["warnings"][-1]) == (True, None, True)
    assert fresh["order"] * fresh["close"] == pytest.approx(3000)


def test_a_history_too_short_for_the_risk_rules_is_named_even_after_a_fallback(tmp_path, prices):
    risk = {"trading.volatility_target": 0.1, "trading.stop_loss": 0.2, "trading.fallback": "hold"}
    config, agent = config_for(tmp_path, prices[:1], **risk), Constant(0)
    assert concluded(tmp_path, config, agent)["evidence"]["fallback"]
    short = {"SYN1": frame_of(prices[0])[-30:]}
    assert predicted(config, agent, tmp_path)[0]["warnings"] == []
    target, stop = predicted(config, agent, tmp_path, short)[0]["warnings"]
    assert ("volatility_target needs 61 bars, and there are 30" in target, "stop_loss" in stop) == (True, True)
    with pytest.raises(a3c.InputError, match="volatility_target needs 61 bars"):
        predicted(config, agent, tmp_path, short, CASH, as_of=LAST_DAY)


def test_the_expected_range_by_hand():
    """A year after a test of one year: the growth of 10%, and 2.576 errors of 20% times the root of 2."""
    low, high = Expectation("", 250, 250, cagr=0.1, volatility=0.2).range_of_returns(250)
    assert (low, high) == pytest.approx(1.1 * np.exp(np.array([-1, 1]) * 2.5758 * 0.2 * 2**0.5) - 1, abs=1e-4)


@pytest.mark.parametrize(
    ("autocorrelation", "volatility", "words"),
    [(0.3, 0.015, "is within the"), (-0.3, 0.015, "is below the"), (0.1, 0.04, "far from the test's")],
    ids=["the same market", "the edge reversed", "a wilder market"],
)
def test_the_record_since_the_test_is_held_against_the_test(tmp_path, autocorrelation, volatility, words):
    (old,) = generate_prices(bars=2000)
    (new,) = generate_prices(bars=2250, autocorrelation=autocorrelation, volatility=volatility, seed=1)
    scale = old.close[-1] / new.close[1999]
    joined = {name: np.append(getattr(old, name), getattr(new, name)[2000:] * scale) for name in PRICE_FIELDS}
    config = config_for(tmp_path, [old])
    concluded(tmp_path, config, Momentum())
    assert prediction(config, Momentum(), tmp_path).since_test is None

    write_csv([replace(new, **joined)], config.data.path)
    found = prediction(config, Momentum(), tmp_path, as_of=str(new.times[-1]))
    longer = config.updated({"trading.test_start": str(old.times[1700]), "trading.test_fraction": 0.5})
    concluded(tmp_path / "longer", longer.updated({"trading.validation_start": str(old.times[1400])}), Momentum())
    equity = pd.read_csv(tmp_path / "longer/equity.csv")["agent"].to_numpy()
    record = found.since_test
    assert (record["bars"], record["total_return"]) == (250, pytest.approx(equity[-1] / equity[-251] - 1))
    assert (words in record["sentence"], record["is_as_expected"]) == (True, "within" in words)
    assert (record["sentence"] in found.warnings) != record["is_as_expected"]


def test_test_dates_that_were_not_run_stay_unseen(tmp_path, prices):
    config = config_for(tmp_path, prices, **{"trading.run_test": False})
    concluded(tmp_path, config, Momentum())
    assert prediction(config, Momentum(), tmp_path).since_test is None


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("a3c_stock", {"trading.volatility_target": 0.1, "trading.stop_loss": 0.03}),
        ("a3c_portfolio", {"portfolio.short": True, "portfolio.band": 0.3}),
    ],
    ids=["accounts", "portfolio"],
)
def test_one_bar_at_a_time_for_250_days_gives_the_backtests_positions(tmp_path, name, chosen):
    prices = generate_prices(bars=700, tickers=3, market=0.01)
    days, frames = prices[0].times[-250:], {bars.ticker: frame_of(bars) for bars in prices}
    chosen |= {"run_dir": tmp_path / "run", "total_steps": 40_000, "trading.test_start": str(days[0])}
    features = {"trading.features": ["return", "momentum:20", "rsi:14"], "trading.validation_interval": 20_000}
    run = a3c.train(config_for(tmp_path, prices, name, **chosen | features)).run_dir
    trades = pd.read_csv(run / "trades.csv", parse_dates=["date"]).set_index(["date", "ticker"])["to_position"]
    assert len(trades) > 100
    found = {}
    for day in map(pd.Timestamp, days):
        known = {ticker: frame[frame.index < day] for ticker, frame in frames.items()}
        rows = a3c.predict(run, data=known, as_of=day).rows
        found |= {(day, row["ticker"]): row["target"] for row in rows if row["target"] != row["position"]}
    assert found == pytest.approx(trades.to_dict(), abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "ticker,shares,currency\nSYN1,120,USD\ncash,1000,USD\ncash,90000,JPY\n",
        "ticker,shares\nSYN1,120\ncash,$1000\ncash,€900\n",
    ],
)
def test_cash_in_several_currencies_is_refused(tmp_path, text):
    (path := tmp_path / "held.csv").write_text(text, encoding="utf-8")
    with pytest.raises(a3c.InputError, match="give them all in the currency of the prices"):
        read_holdings(path, ["SYN1"])


def test_the_cash_is_its_value_and_not_its_quantity(tmp_path):
    (path := tmp_path / "held.csv").write_text("Symbol,Quantity,Price,Market Value\nSYN1,3,10,30\nCash,1,5000,5000\n")
    assert read_holdings(path, ["SYN1"]) == Holdings({"SYN1": 3}, 5000)


def test_a_time_of_day_cannot_say_whether_a_daily_bar_has_closed(run):
    with pytest.raises(a3c.InputError, match="name the last close that is known: 1991-07-11 or 1991-07-10"):
        a3c.predict(run, as_of="1991-07-11T09:00")
    assert a3c.predict(run, as_of="1991-07-07T09:00").rows[0]["as_of"] == "1991-07-05"  # a Sunday has no bar
