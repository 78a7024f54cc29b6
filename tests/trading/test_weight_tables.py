"""A ready table of weights goes through the ledger as it is meant, in whatever form it comes."""

import numpy as np
import pandas as pd
import pytest

import a3c
from tests.trading import ideas
from tests.trading.helpers import Leaning, Momentum, closes_of, concluded, config_for, noise, ragged


def test_weights_by_hand(backtest, frames):
    """Half the equity is bought at the open after its date, and sold at the open after the next row's."""
    bars = frames["SYN1"]
    weights = pd.DataFrame({"SYN1": [0.5, 0]}, bars.index[[450, 460]])
    result = backtest(weights, **{"trading.cost_bps": 100})
    at_open = 1 / 1.005
    expected = at_open * (0.5 + 0.5 * bars["open"].iloc[461] / bars["open"].iloc[451] * 0.99)
    assert result.equity["agent"].iloc[-1] == pytest.approx(expected, rel=1e-9)
    assert list(result.trades.index) == list(bars.index[[451, 461]])
    assert "cannot be tested for looking ahead" in result.summary["notes"][0]


@pytest.mark.parametrize(
    ("name", "prices", "tolerance"),
    [("a3c_stock", noise(bars=400, tickers=3), 1e-9), ("a3c_stock", ragged(), 2e-3), ("a3c_portfolio", ragged(), 1e-9)],
    ids=["accounts", "accounts with holidays and a delisting", "portfolio"],
)
@pytest.mark.parametrize(
    "terms",
    [{}, {"fill": "close", "interest_rate": 0.1, "cost_bps_by_ticker": {"SYN2": 40}, "volatility_target": 0.1}],
    ids=["plain", "other terms"],
)
def test_a_runs_own_weights_give_its_equity(tmp_path, name, prices, tolerance, terms):
    chosen = {f"trading.{key}": value for key, value in (terms | {"test_fraction": 0.3}).items()}
    config = config_for(tmp_path, prices, name, **chosen, **{"portfolio.short": True})
    summary = concluded(tmp_path, config, Momentum() if name == "a3c_stock" else Leaning(config))
    result = a3c.backtest(tmp_path / "weights.csv", config.updated({"run_dir": tmp_path / "again"}))
    equity = pd.read_csv(tmp_path / "equity.csv")
    assert summary["test"]["trades"] > 100
    for column in ("agent", "buy_and_hold", "moving_average"):
        np.testing.assert_allclose(result.equity[column], equity[column], rtol=tolerance)


def monthly_winners(frames):
    closes = closes_of(frames)
    return 0.3 * np.sign(closes.groupby(closes.index.to_period("M")).last().pct_change()[1:-1]).rename_axis("date")


@pytest.mark.parametrize("form", ["periods", "rows of periods", "a column of periods", "file", "month names"])
def test_a_month_of_a_table_is_decided_when_it_ends(backtest, frames, tmp_path_factory, form):
    table, path = monthly_winners(frames), tmp_path_factory.mktemp("weights") / "monthly.csv"
    table.set_axis(table.index.strftime("%b %Y" if form == "month names" else "%Y-%m")).to_csv(path)
    rows = table.rename_axis(columns="ticker").stack().to_frame("weight")
    given = {"periods": table, "rows of periods": rows, "a column of periods": rows.reset_index()}.get(form, path)
    by_ends = table.set_axis(table.index.to_timestamp(how="end").normalize())
    pd.testing.assert_frame_equal(backtest(given).equity, backtest(by_ends).equity)


def test_monthly_weights_belong_to_monthly_bars_that_are_dated_by_their_first_day(backtest, frames):
    months = pd.period_range("1960-01", periods=500, freq="M")
    data = {ticker: frame.set_axis(months.to_timestamp()) for ticker, frame in frames.items()}
    result = backtest(pd.DataFrame({"SYN1": [0.5, 0]}, months[[450, 460]]), data)
    assert list(result.trades.index) == list(months[[451, 461]].to_timestamp())


@pytest.mark.parametrize(("how", "checks"), [("start", ["look_ahead"]), ("end", [])])
def test_a_months_winners_that_are_dated_by_its_first_day_are_named(backtest, frames, how, checks):
    closes = closes_of(frames)
    table = closes.groupby(closes.index.to_period("M")).last().pct_change()[1:-1]
    summary = backtest(table.set_axis(table.index.to_timestamp(how=how).normalize())).summary
    assert [each["check"] for each in summary["findings"] if each["check"] == "look_ahead"] == checks


@pytest.mark.lengthy
def test_a_column_of_sides_is_obeyed_or_refused(backtest, frames):
    table = ideas.follow({"close": closes_of(frames)})[-60:].rename_axis(index="date", columns="ticker")
    rows = table.stack().to_frame("weight").reset_index()

    def with_sides(long, short):
        return rows.assign(weight=rows["weight"].abs(), side=np.where(rows["weight"] < 0, short, long))

    for sides in (("Long", "Short"), ("L", "S")):
        pd.testing.assert_frame_equal(backtest(with_sides(*sides)).equity, backtest(table).equity)
    with pytest.raises(a3c.InputError, match="'sell' does not say whether this is long or short"):
        backtest(with_sides("buy", "sell"))


def test_a_lone_ticker_takes_a_column_of_any_name_but_another_tickers(backtest, frames):
    alone, weights = {"SYN1": frames["SYN1"]}, pd.Series([0.5, 0], frames["SYN1"].index[[450, 460]])
    assert len(backtest(weights.to_frame("WEIGHT"), alone).trades) == 2
    with pytest.raises(a3c.InputError, match="unlike SYN2"):
        backtest(weights.to_frame("SYN2"), alone)


def test_an_evenings_weights_cannot_fill_at_that_days_close(backtest, frames):
    weights = pd.DataFrame({"SYN1": [0.5, 0]}, frames["SYN1"].index[[450, 460]] + pd.Timedelta(hours=20))
    assert list(backtest(weights).trades.index) == list(frames["SYN1"].index[[451, 461]])
    with pytest.raises(a3c.InputError, match="daily bars do not say when they close"):
        backtest(weights, **{"trading.fill": "close"})
