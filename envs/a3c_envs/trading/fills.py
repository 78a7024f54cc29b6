"""The one place that says at what price an order fills: only at a price that someone could have traded at.

A file often holds prices that were made up for bars with no trade. The market has moved since such a price was real,
so filling at it would be a sure gain. Each bar is judged by itself and by earlier bars, never by later ones.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from a3c_envs.trading.ledger import Floats, price_moves
from a3c_envs.trading.risk import Flags
from a3c_envs.trading.split import Times, history_of

if TYPE_CHECKING:
    from a3c_envs.prices import PriceSeries

_SAME, _IN_LINE, _ROUNDING = 1e-12, 1e-7, 1e-6
"""Relative differences that are put down to arithmetic or to the digits of a file."""
_FEWEST_LINES = 12
_LONG_BAR = 3
"""A ticker that keeps missing this many bars of the others may have longer bars than they do."""


def is_stale(bars: PriceSeries) -> Flags:
    """`[T]`: the bars that show no trade, since their prices were carried forward or interpolated."""
    whole = history_of(bars)
    # An adjustment for dividends can change a close that the file carried forward.
    is_unchanged = _repeats(whole.close) | _repeats(whole.raw_close)
    is_lifeless = (whole.high == whole.low) | _repeats(whole.open) | _repeats(_raw_open(whole))
    if whole.volume is not None:
        is_lifeless |= whole.volume == 0
    stale: Flags = (is_unchanged & is_lifeless) | is_interpolated(whole)
    return stale[len(stale) - len(bars.times) :]


def fill_prices(bars: PriceSeries, calendar: Times | None = None) -> Floats:
    """`[T]`: each bar's open, or its close where only the open is stale, or NaN where the whole bar is.

    `calendar` holds the times at which an order can be given, if those are more than the ticker's own closes.
    """
    whole = history_of(bars)
    stale, raw_open = is_stale(whole), _raw_open(whole)
    missed = np.zeros(len(stale), np.int64)
    if calendar is not None:
        missed[1:] = np.diff(calendar.searchsorted(whole.times)) - 1
    is_last_close = _repeats(whole.open, whole.close) | _repeats(raw_open, whole.raw_close)
    is_out_of_range = (whole.open > whole.high * (1 + _ROUNDING)) | (whole.open < whole.low * (1 - _ROUNDING))
    has_stale_open = (
        (is_last_close & (_after(stale) | (missed > 0)))
        | ((is_last_close | _repeats(raw_open)) & is_out_of_range)
        # The first bar of an interpolated gap cannot be told from a real one, and its open is partly the last open.
        | np.logical_or.accumulate(is_interpolated(whole))
        # A weekly bar among daily ones opened days before the order was given.
        | ((missed >= _LONG_BAR) & _after(missed >= _LONG_BAR))
    )
    prices = np.where(stale, np.nan, np.where(has_stale_open, whole.close, whole.open))
    return prices[len(prices) - len(bars.times) :]


def fill_moves(bars: PriceSeries) -> tuple[Floats, Flags]:
    """For each bar but the first: the `price_moves` on either side of its fill, and whether an order can fill."""
    prices = fill_prices(bars)
    can_fill = ~np.isnan(prices)
    return price_moves(bars.times, np.where(can_fill, prices, bars.close), bars.close), can_fill[1:]


def returns_between_fills(moves: Floats, can_fill: Flags) -> Floats:
    """`[T]`: the log return from each bar's fill to the next possible one. It is NaN where either is lacking."""
    rows, logs = np.flatnonzero(can_fill), np.log(moves[:, :2])
    at_fills = (logs.sum(1).cumsum() - logs[:, 1])[rows]
    returns = np.full(len(moves), np.nan)
    returns[rows[:-1]] = np.diff(at_fills)
    return returns


def is_interpolated(bars: PriceSeries) -> Flags:
    """`[T]`: the closes that go on in a straight line, by bar or by time, once the ticker has too many for chance.

    Prices on a grid of ticks repeat a step by chance, but then they take it back just as often.
    """
    whole = history_of(bars)
    steps, lengths = np.diff(whole.close), np.diff(whole.times).astype(np.float64)
    expected = np.stack([steps[:-1], steps[:-1] * lengths[1:] / lengths[:-1]])
    tolerance, is_in_line, is_taken_back = _IN_LINE * whole.close[2:], *np.zeros((2, len(whole.close)), bool)
    for flags, sign in ((is_in_line, 1), (is_taken_back, -1)):
        flags[2:] = (np.abs(steps[1:] - sign * expected).min(0) <= tolerance) & (np.abs(steps[1:]) > tolerance)
    is_beyond_chance = is_in_line.cumsum() >= 3 * is_taken_back.cumsum() + _FEWEST_LINES
    return np.asarray(is_in_line & is_beyond_chance)[len(is_in_line) - len(bars.times) :]


def _raw_open(bars: PriceSeries) -> Floats:
    return bars.open * (bars.raw_close / bars.close)


def _repeats(values: Floats, earlier: Floats | None = None) -> Flags:
    """Whether each value equals the one of the bar before, among `earlier` or else among the values themselves."""
    flags = np.zeros(len(values), bool)
    flags[1:] = np.abs(values[1:] - (values if earlier is None else earlier)[:-1]) <= _SAME * values[1:]
    return flags


def _after(flags: Flags) -> Flags:
    return np.append(False, flags)[:-1]
