"""Decide at what price an order fills: only at a price that someone could have traded at.

A file often holds prices that were made up for bars with no trade. The market has moved since such a price was real, so
filling at it would be a sure gain. Each bar is judged by itself and by earlier bars, never by later ones.
"""

from collections.abc import Sequence

import numpy as np

from a3c_envs.arrays import Flags, Floats, Times
from a3c_envs.clock import DAY, are_dates
from a3c_envs.series import PriceSeries
from a3c_envs.trading.impact import illiquidity
from a3c_envs.trading.ledger import price_moves
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.split import calendar, history_of

_SAME, _IN_LINE, _ROUNDING = 1e-12, 1e-7, 1e-6
"""Relative differences that are put down to arithmetic or to the digits of a file."""
_SAME_QUOTE = 2e-5
"""Two closes this near are one quote. Prices that were compounded from five-digit returns differ by that much."""
_BOUNCE_BARS, _FEWEST_STALE_BARS, _MAX_BOUNCE_FEE = 250, 12, 0.1
_FEWEST_LINES = 12
_LONG_BAR = 3
"""A ticker that keeps missing this many bars of the others may have longer bars than they do."""


def is_stale(bars: PriceSeries) -> Flags:
    """Return which bars show no trade, since their prices were carried forward or interpolated."""
    whole = history_of(bars)
    # An adjustment for dividends can change a close that the file carried forward.
    is_unchanged = _repeats(whole.close) | _repeats(whole.raw_close)
    is_lifeless = (whole.high == whole.low) | _repeats(whole.open) | _repeats(_raw_open(whole))
    if whole.volume is not None:
        is_lifeless |= whole.volume == 0
    stale: Flags = (is_unchanged & is_lifeless) | is_interpolated(whole)
    return stale[len(stale) - len(bars.times) :]


def fill_prices(bars: PriceSeries, order_times: Times | None = None, opens_early: Flags | bool = False) -> Floats:
    """Return each bar's open, or its close where only the open is stale, or NaN where the whole bar is stale.

    In a portfolio, orders are given at the closes of all the tickers. `order_times` holds those times, and
    `opens_early` marks the bars of this ticker's history that open before their order is given.
    """
    whole = history_of(bars)
    stale, raw_open = is_stale(whole), _raw_open(whole)
    missed = np.zeros(len(stale), np.int64)
    if order_times is not None:
        missed[1:] = np.diff(order_times.searchsorted(whole.times)) - 1
    is_last_close = _repeats(whole.open, whole.close) | _repeats(raw_open, whole.raw_close)
    is_out_of_range = (whole.open > whole.high * (1 + _ROUNDING)) | (whole.open < whole.low * (1 - _ROUNDING))
    has_stale_open = (
        (is_last_close & (_after(stale) | (missed > 0)))
        | ((is_last_close | _repeats(raw_open)) & is_out_of_range)
        # The first bar of an interpolated gap cannot be told from a real one, and its open is partly the last open.
        | np.logical_or.accumulate(is_interpolated(whole))
        # A weekly bar among daily ones opened days before the order was given.
        | ((missed >= _LONG_BAR) & _after(missed >= _LONG_BAR))
        | opens_early
    )
    prices = np.where(stale, np.nan, np.where(has_stale_open, whole.close, whole.open))
    return prices[len(prices) - len(bars.times) :]


def early_opens(prices: Sequence[PriceSeries]) -> list[Flags]:
    """Return, for each ticker, which daily bars begin while an earlier date is still running in another's zone.

    A portfolio decides once every ticker's bar of a date is known, so such an open may be older than the order.
    """
    times = calendar(prices)
    decided_at = times - DAY
    for bars in prices:
        if bars.zone and are_dates(times):
            np.maximum.at(decided_at, times.searchsorted(bars.times), bars.zone.instants(bars.times + DAY))
    ordered_at = np.append(decided_at[0] - 2 * DAY, decided_at)
    return [
        bars.zone.instants(bars.times) < ordered_at[times.searchsorted(bars.times)]
        if bars.zone
        else np.zeros(len(bars.times), bool)
        for bars in prices
    ]


def bounce_fees(bars: PriceSeries) -> Floats:
    """Return the share of its value that a buy pays on each bar beyond the costs, or if negative, that a sale pays.

    An unchanged close may be a real trade, as is common on a coarse grid of ticks. An order that waits for a change
    would then buy at the bid after every close at the ask, which nobody can do. So a buy after a fall and a sale after
    a rise give that gain back. It is about the odds of a stale bar times the mean bounce, which is a move that the next
    one takes back exactly. Both come from earlier bars, and a ticker with only a few stale bars pays nothing.
    """
    whole = history_of(bars)
    is_fresh = ~is_stale(whole)
    rows, bounces = np.flatnonzero(is_fresh), np.zeros(len(is_fresh))
    logs = np.log(whole.raw_close[rows])
    bounces[rows[2:]] = np.abs(np.diff(logs[1:])) * (np.abs(logs[2:] - logs[:-2]) <= _SAME_QUOTE)
    totals = np.stack([bounces, ~is_fresh, is_fresh]).cumsum(1)
    ends = np.arange(len(is_fresh) - len(bars.times), len(is_fresh)) - 1
    bounced, stale, fresh = totals[:, ends.clip(0)] - totals[:, (ends - _BOUNCE_BARS).clip(0)]
    odds = (stale / fresh.clip(1)).clip(0, 1) * (stale >= _FEWEST_STALE_BARS)
    sides = -np.sign(np.diff(whole.close, prepend=whole.close[0]))[ends + 1]
    return np.asarray(sides * (odds * bounced / fresh.clip(1)).clip(0, _MAX_BOUNCE_FEE))


def order_prices(bars: PriceSeries, rules: Rules) -> Floats:
    """Return, for each bar, the price at which an order that was given at the close before fills, or NaN for none."""
    if rules.fills_at_close:
        return _shifted(np.where(is_stale(bars), np.nan, bars.close))
    return fill_prices(bars)


def fill_moves(bars: PriceSeries, rules: Rules) -> tuple[Floats, Flags]:
    """Return the `price_moves` of each bar but the first, and whether an order can fill on it."""
    prices, fees = order_prices(bars, rules), bounce_fees(bars)
    can_fill = ~np.isnan(prices)
    opens = np.where(can_fill, prices, bars.close)
    if rules.fills_at_close:
        opens, fees = _shifted(bars.close), _shifted(fees)
    impacts = _shifted(illiquidity(bars)) if rules.capital else np.zeros(len(prices))
    return price_moves(bars.times, opens, bars.close, fees, bars.interest.over_bars(bars.times), impacts), can_fill[1:]


def _shifted(values: Floats) -> Floats:
    return np.append(np.nan, values[:-1])


def returns_between_fills(moves: Floats, can_fill: Flags) -> Floats:
    """Return the log return from each bar's fill to the next possible one. It is NaN where either is lacking."""
    rows, logs = np.flatnonzero(can_fill), np.log(moves[:, :2])
    at_fills = (logs.sum(1).cumsum() - logs[:, 1])[rows]
    returns = np.full(len(moves), np.nan)
    returns[rows[:-1]] = np.diff(at_fills)
    return returns


def is_interpolated(bars: PriceSeries) -> Flags:
    """Return which closes go on in a straight line, by bar or by time, once the ticker has too many for chance.

    Prices on a grid of ticks repeat a step by chance, but then they take it back just as often.
    """
    whole = history_of(bars)
    steps, lengths = np.diff(whole.close), np.diff(whole.times).astype(np.float64)
    paces = np.stack([np.ones(len(lengths))[1:], lengths[1:] / lengths[:-1]])
    # Rounding can shift each of the two steps by almost one unit of the file's last digit.
    tolerances = np.maximum(_IN_LINE * whole.close[2:], 0.99 * _last_digit(whole)[2:] * (1 + paces))
    is_in_line, is_taken_back, is_clear = np.zeros((3, len(whole.close)), bool)
    for flags, sign in ((is_in_line, 1), (is_taken_back, -1)):
        flags[2:] = (np.abs(steps[1:] - sign * paces * steps[:-1]) <= tolerances).any(0) & (steps[1:] != 0)
    is_clear[2:] = np.abs(steps[1:]) > tolerances[0]
    is_beyond_chance = (is_in_line & is_clear).cumsum() >= 3 * (is_taken_back & is_clear).cumsum() + _FEWEST_LINES
    return np.asarray(is_in_line & is_beyond_chance)[len(is_in_line) - len(bars.times) :]


def _last_digit(bars: PriceSeries) -> Floats:
    """Return the unit of the last decimal that the closes have used so far, such as 0.01, or 0 beyond six decimals."""
    units = np.zeros(len(bars.times))
    for decimals in range(6, -1, -1):
        is_rounded = np.abs(bars.raw_close.round(decimals) - bars.raw_close) <= _SAME * bars.raw_close
        units[np.logical_and.accumulate(is_rounded)] = 10.0**-decimals
    return units * bars.close / bars.raw_close


def _raw_open(bars: PriceSeries) -> Floats:
    return bars.open * (bars.raw_close / bars.close)


def _repeats(values: Floats, earlier: Floats | None = None) -> Flags:
    """Return whether each value equals that of the bar before, among `earlier` or else among the values themselves."""
    flags = np.zeros(len(values), bool)
    flags[1:] = np.abs(values[1:] - (values if earlier is None else earlier)[:-1]) <= _SAME * values[1:]
    return flags


def _after(flags: Flags) -> Flags:
    return np.append(False, flags)[:-1]
