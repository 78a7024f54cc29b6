"""Decide whether prices are recent enough to trade on. A file's own bars stand in for an exchange's calendar."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np

from a3c.errors import InputError
from a3c.trading.data.loading import Dataset
from a3c.trading.settings.trading import iso_text
from a3c_envs.arrays import Rows, Times
from a3c_envs.clock import DAY, Zone, is_intraday
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.context import bar_length
from a3c_envs.trading.split import YEAR, calendar, distinct, iso_time, until

_WEEK = 7 * DAY
_RECENT = 4 * _WEEK
"""The bars of this long show on which weekdays, and at which times, a market is open."""


class Lateness(NamedTuple):
    missed: int
    """The number of bars that would have closed since the last one, if the market had kept its usual hours."""
    excused: int
    """The number that a holiday or a slow feed can explain."""

    @property
    def is_stale(self) -> bool:
        return self.missed > self.excused


def lateness(times: Times, now: np.datetime64) -> Lateness:
    """Return how late bars with these times are, at a time on their own clock.

    A gap is excused if the last year had one as long that began at the same time of day. One bar is always excused,
    unless the bars are longer than a day.
    """
    length, recent = bar_length(times), times[times >= times[-1] - YEAR]
    if length > 2 * DAY or recent[-1] - recent[0] < _WEEK:
        return Lateness(max(int((now - length - times[-1]) // length), 0), int(length <= DAY))
    if not is_intraday(recent):  # daylight saving time can move the hour that daily bars are stamped with
        length, recent = DAY, distinct(_days(recent))
    slots = np.unique((recent[recent >= recent[-1] - _RECENT] - recent[0]) % _WEEK)

    def usual_bars_until(ends: Times) -> Rows:
        weeks, rest = np.divmod(ends - recent[0], _WEEK)
        return np.asarray(weeks * len(slots) + slots.searchsorted(rest, side="right"))

    gaps, clocks = np.diff(usual_bars_until(np.append(recent, now - length))), recent - _days(recent)
    return Lateness(max(int(gaps[-1]), 0), int((gaps[:-1] - 1).max(where=clocks[:-1] == clocks[-1], initial=1)))


def _days(times: Times) -> Times:
    return times.astype("datetime64[D]").astype(times.dtype)


def time_now(prices: Sequence[PriceSeries]) -> np.datetime64:
    """Return the time on the clock of the prices, which is taken to be this computer's if they state no zone."""
    if not (zones := [bars.zone for bars in prices if bars.zone]):
        return np.datetime64(datetime.now(), "us")
    instant = np.array([datetime.now(UTC).replace(tzinfo=None)], "datetime64[us]")
    return np.datetime64(Zone.shared_by(zones).wall_times(instant)[0], "us")


def as_it_was(dataset: Dataset, as_of: str | date) -> tuple[Dataset, np.datetime64]:
    """Return the dataset without the bars after `as_of`, and that time. A date takes in all the bars of its day."""
    try:
        time = np.datetime64(iso_text(as_of), "us")
    except ValueError as error:
        raise InputError(f"--as-of: {as_of} {error}") from None
    day, times = time.astype("datetime64[D]"), calendar(dataset.prices)
    # Today's bar is in the file only if it is known by now.
    if (
        time != day
        and time not in times
        and not is_intraday(times)
        and day in _days(times)
        and day < time_now(dataset.prices) - DAY
    ):
        raise InputError(
            f"--as-of: daily bars do not say when they close, so name the last close that is known: {day} or {day - 1}"
        )
    end = time + (DAY if time == day else np.timedelta64(1, "us"))
    if not (prices := [until(bars, end) for bars in dataset.prices if bars.times[0] < end]):
        raise InputError(f"--as-of: the prices begin on {iso_time(times[0])}, after {as_of}")
    return replace(dataset, prices=prices), time
