"""Market-wide series, such as VIX, joined to each ticker as they stood at each bar's close."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from a3c_envs.trading.ledger import Floats
from a3c_envs.trading.split import LONGEST_HOLIDAY, Times

if TYPE_CHECKING:
    from a3c_envs.prices import PriceSeries

_DAY, _INSTANT = np.timedelta64(1, "D"), np.timedelta64(1, "us")


def with_context(prices: Sequence[PriceSeries], context: Sequence[PriceSeries]) -> list[PriceSeries]:
    if not context:
        return list(prices)
    return [replace(bars, context={each.ticker: closes_as_of(each, bars.times) for each in context}) for bars in prices]


def closes_as_of(series: PriceSeries, times: Times) -> Floats:
    """Its latest close that was known when each of those bars closed. NaN before it begins, and after it stops."""
    own_length, length, known_from = bar_length(series.times), bar_length(times), series.times
    if own_length > length:
        # A bar may be dated by its start, so a longer one is surely over only a whole length later.
        known_from = known_from + own_length - (_DAY if _are_dates(times) else 0 * _DAY)
    if own_length >= _DAY and _are_dates(times) and not _are_dates(series.times):
        known_from = known_from + np.timedelta64(12, "h")  # a day that begins in the evening, by UTC, is the next one
    closing = times + _DAY - _INSTANT if _are_dates(times) else times
    latest = known_from.searchsorted(closing, side="right") - 1
    is_known = (latest >= 0) & (times - known_from[latest] <= max(LONGEST_HOLIDAY, 2 * own_length))
    return np.where(is_known, series.close[latest], np.nan)


def is_behind(series: PriceSeries, times: Times) -> bool:
    """Whether it lacks the bar that goes with the last of `times`."""
    is_longer, unit = bar_length(series.times) > bar_length(times), "D" if bar_length(times) >= _DAY else "us"
    ends, newest = (each[-1].astype(f"datetime64[{unit}]") for each in (series.times, times))
    return bool(np.isnan(closes_as_of(series, times)[-1]) or (ends < newest and not is_longer))


def _are_dates(times: Times) -> bool:
    return bool((times == times.astype("datetime64[D]")).all())


def bar_length(times: Times) -> np.timedelta64:
    """The usual time from one bar to the next. A month counts as the longest one."""
    gaps = np.sort(np.diff(times))
    usual: np.timedelta64 = gaps[(len(gaps) - 1) // 2] if len(gaps) else _DAY
    return np.timedelta64(31, "D") if 28 * _DAY <= usual <= 31 * _DAY else usual
