"""Put a table of weights on the calendar of the bars: each row goes to the close at which it is decided."""

from functools import partial

import numpy as np
import pandas as pd

from a3c.trading.own_code.bars import Bars
from a3c.trading.own_code.function import OwnFunction
from a3c.trading.own_code.look_ahead import Checked
from a3c.trading.settings.trading import TradingConfig
from a3c_envs.arrays import Floats, Rows, Times
from a3c_envs.clock import DAY, Zone, are_dates, is_intraday
from a3c_envs.trading.context import bar_length
from a3c_envs.trading.split import iso_time

_MOST_LEVERAGE = 10


def weights_of(rule: OwnFunction, bars: Bars, trading: TradingConfig, first_traded: np.datetime64) -> Checked:
    """Return the rule's `[times, tickers]` weights, tested on histories that end among the dates that are traded.

    So a rule may fit a model on all the bars before those dates.
    """
    read = partial(weights_in, bars=bars, trading=trading)
    return bars.given_to(rule, read, shortest=int(bars.times.searchsorted(first_traded)))


def weights_in(table: pd.DataFrame, bars: Bars, trading: TradingConfig) -> Floats:
    """Return the `[times, tickers]` weights, with NaN for blanks. Raise `ValueError` if they make no sense."""
    table = table.sort_index()
    given, stamps = bars.numbers_in(table), _wall_times(pd.DatetimeIndex(table.index), bars)
    gross, limit = np.nansum(np.abs(given), axis=1), min(_MOST_LEVERAGE, 0.99 / (trading.dearest_trade or 1e-9))
    if (is_beyond := gross > limit + 1e-6).any():
        row = is_beyond.argmax()
        raise ValueError(
            f"on {iso_time(stamps[row])} its longs and shorts add up to {gross[row]:.4g} times the equity, and at most"
            f" {limit:.3g} can be held. Weights are fractions of equity, so that 0.25 is a quarter"
        )
    if trading.fill == "close" and not (is_intraday(bars.times) or are_dates(stamps[~np.isin(stamps, bars.times)])):
        raise ValueError(
            "its rows have times of day, but daily bars do not say when they close, and trading.fill=close needs to"
            " know which close an order was in time for; date each row by that close"
        )
    rows = _decision_rows(stamps, bars.times, trading.fill == "close")
    used = np.flatnonzero((rows < len(bars.times)) & ~np.isnan(given).all(1))
    latest = used[np.diff(rows[used], append=len(bars.times)) > 0]  # of the rows that meet at one close
    weights = np.full((len(bars.times), len(bars.tickers)), np.nan)
    weights[rows[latest]] = given[latest]
    return weights


def _wall_times(index: pd.DatetimeIndex, bars: Bars) -> Times:
    """Return the times on the clock of the bars. Dates stay as they are written, in any zone."""
    written: Times = index.tz_localize(None).to_numpy("datetime64[us]")
    if index.tz is None or are_dates(written):
        return written
    if zones := [each.zone for each in bars.prices if each.zone]:
        return Zone.shared_by(zones).wall_times(index.tz_convert(None).to_numpy("datetime64[us]"))
    if is_intraday(bars.times):
        raise ValueError("its times state a zone and the prices do not; set data.timezone to the zone of the prices")
    return written


def _decision_rows(stamps: Times, times: Times, fills_at_close: bool) -> Rows:
    """Return the bar at whose close each stamp's weights are decided. Among intraday bars, a date means its last.

    A stamp between two bars waits for the later one, so that no order fills before it was given. But an order of a
    weekend or a holiday is in time for the next open, so it counts as given at the close before.
    """
    is_by_day = are_dates(stamps) or not is_intraday(times)
    keys, stamps = (each.astype("datetime64[D]") if is_by_day else each for each in (times, stamps))
    latest = keys.searchsorted(stamps, side="right") - 1
    is_in_time = is_by_day and not fills_at_close and bool(bar_length(times) <= DAY)
    return np.where((latest >= 0) & ((keys[latest] == stamps) | is_in_time), latest, latest + 1)
