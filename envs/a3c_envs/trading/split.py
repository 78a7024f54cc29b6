"""Training, validation and test dates, shared by all tickers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from a3c_envs.arrays import Flags, Times
from a3c_envs.series import PriceSeries

PeriodName = Literal["train", "validation", "test"]
YEAR, LONGEST_HOLIDAY = np.timedelta64(int(365.25 * 24), "h"), np.timedelta64(10, "D")


@dataclass(frozen=True)
class Split:
    """The bounds of the periods, as ISO dates or times.

    A period includes its start and not its end; None is unbounded.
    """

    train_start: str | None
    validation_start: str
    test_start: str
    test_end: str | None

    def bounds(self, period: PeriodName) -> tuple[str | None, str | None]:
        return {
            "train": (self.train_start, self.validation_start),
            "validation": (self.validation_start, self.test_start),
            "test": (self.test_start, self.test_end),
        }[period]


def iso_times(times: Times) -> list[str]:
    """Format the times in the shortest ISO form that loses nothing from any of them."""
    units: tuple[Literal["D", "s", "us"], ...] = ("D", "s", "us")
    unit = next(unit for unit in units if (times.astype(f"datetime64[{unit}]") == times).all())
    texts: list[str] = np.datetime_as_string(times, unit).tolist()
    return texts


def iso_time(time: np.datetime64) -> str:
    return iso_times(np.array([time]))[0]


def distinct(times: Times) -> Times:
    """Return what `np.unique` does. Its hashing takes a second over a million times that are nearly in order."""
    ordered = np.sort(times, kind="stable")
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))


def calendar(prices: Sequence[PriceSeries]) -> Times:
    """Return every time at which any ticker has a bar."""
    return distinct(np.concatenate([bars.times for bars in prices]))


def locate(times: Times, start: str | None, end: str | None) -> tuple[int, int]:
    """Return the index range of the times from `start` up to `end`."""
    first = 0 if start is None else int(times.searchsorted(np.datetime64(start, "us")))
    stop = len(times) if end is None else int(times.searchsorted(np.datetime64(end, "us")))
    return first, stop


def cut_points(times: Times) -> Times:
    """Return the times at which a period may begin: each day's start, or every bar if there are too few days."""
    days = distinct(times.astype("datetime64[D]"))
    return days.astype(times.dtype) if len(days) >= 20 else times


def split_dates(
    times: Times,
    *,
    validation_fraction: float = 0.15,
    test_fraction: float = 0.15,
    train_start: str | None = None,
    validation_start: str | None = None,
    test_start: str | None = None,
    test_end: str | None = None,
) -> Split:
    """Fill in the dates that were not given. The periods that they bound keep their fractions' proportions."""
    points = cut_points(times[slice(*locate(times, train_start, test_end))])

    def last_share(candidates: Times, share: float) -> str:
        if len(candidates) < 2:
            raise ValueError("there are too few dates to split into training, validation and test")
        return iso_time(candidates[-min(max(round(len(candidates) * share), 1), len(candidates) - 1)])

    if test_start is None:
        later = points[slice(*locate(points, validation_start, None))]
        share = test_fraction if validation_start is None else test_fraction / (validation_fraction + test_fraction)
        test_start = last_share(later, share)
    if validation_start is None:
        earlier = points[slice(*locate(points, None, test_start))]
        validation_start = last_share(earlier, validation_fraction / (1 - test_fraction))
    return Split(train_start, validation_start, test_start, test_end)


def excerpt(bars: PriceSeries, window: int, start: str | None, end: str | None) -> PriceSeries:
    """Return the bars to trade between two dates, after the `window + 1` earlier bars that an observation needs."""
    first, stop = locate(bars.times, start, end)
    return replace(_rows(bars, slice(max(first - window - 1, 0), stop)), history=_rows(bars, slice(stop)))


def until(bars: PriceSeries, end: np.datetime64) -> PriceSeries:
    """Return the bars before `end`, as a file of that time would hold them."""
    return _rows(bars, slice(bars.times.searchsorted(end)))


def history_of(bars: PriceSeries) -> PriceSeries:
    return bars.history or bars


def _rows(bars: PriceSeries, rows: slice) -> PriceSeries:
    return replace(
        bars,
        **{name: getattr(bars, name)[rows] for name in ("times", "open", "high", "low", "close", "raw_close")},
        volume=None if bars.volume is None else bars.volume[rows],
        features={name: column[rows] for name, column in bars.features.items()},
        context={name: column[rows] for name, column in bars.context.items()},
    )


def has_stopped(times: Times, calendar: Times) -> Flags:
    """Return whether, at each time of the `calendar`, a ticker with these bars has been silent for over a holiday.

    That is three bars of the others, and either ten days or longer than it has ever been. A ticker whose bars are weeks
    apart may also be half as late again as its last two were. Nothing later is read.
    """
    latest = (times.searchsorted(calendar, side="right") - 1).clip(0)
    gaps = np.diff(times, prepend=times[0])
    usual = np.minimum(gaps, np.append(gaps[0], gaps[:-1]))
    allowed = np.maximum(np.minimum(np.maximum.accumulate(gaps), LONGEST_HOLIDAY), usual * 3 // 2)[latest]
    missed = np.arange(1, len(calendar) + 1) - calendar.searchsorted(times[latest], side="right")
    stopped: Flags = (missed >= 3) & (calendar - times[latest] > allowed)
    return stopped


def tradable(prices: Sequence[PriceSeries], window: int, start: str | None, end: str | None) -> list[PriceSeries]:
    """Return excerpts of the tickers that have at least one bar to trade between two dates."""
    excerpts = (excerpt(bars, window, start, end) for bars in prices)
    return [bars for bars in excerpts if len(bars.times) > window + 1]
