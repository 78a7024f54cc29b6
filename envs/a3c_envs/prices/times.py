"""A date column, and a clock column if there is one, as wall-clock times."""

import re
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from a3c_envs.prices.cells import Cells, Group, Indices, is_missing
from a3c_envs.prices.date_order import choose_order, refuse_half_converted
from a3c_envs.prices.errors import FileProblem, quoted
from a3c_envs.prices.options import ReadOptions
from a3c_envs.prices.series import Times
from a3c_envs.prices.time_shapes import MORNING, Day, Spelling, places, spelling

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_NO_OFFSET = np.iinfo(np.int64).min
_NUMBER = re.compile(r"(-?)(0{5,19})(?:[.,](0*))?")
_SERIAL_DIGITS = 5
_SERIAL_START = np.datetime64("1899-12-30", "us")  # spreadsheets count days from here
_CENTURY_PIVOT = 50


class Stamps(NamedTuple):
    times: Times
    """NaT where a cell is not a date."""
    in_utc: bool
    """The file gives only UTC, so the exchange's own day is unknown."""
    order: str | None
    """The date order that was chosen, if there was a choice."""


def parse_times(dates: Cells, clocks: Cells | None, options: ReadOptions) -> Stamps:
    dates, clocks = replace(dates, exact=None), clocks and replace(clocks, exact=None)  # their digits are what counts
    times = np.full(len(dates), "NaT", "datetime64[us]")
    offsets = np.full(len(dates), _NO_OFFSET)
    since_midnight = np.zeros(len(dates), np.int64)
    spelled: list[tuple[Group, Spelling]] = []
    epochs = _holds_epochs(dates)
    for group in dates.groups:
        number = _NUMBER.fullmatch(group.shape)
        if number and epochs and len(number[2]) >= 8:
            times[group.rows], offsets[group.rows] = _epoch(group, number), 0
        elif number and not epochs and len(number[2]) == _SERIAL_DIGITS and not number[1]:
            seconds = group.integer(range(_SERIAL_DIGITS)) * 86_400 + _seconds_of_fraction(group, _SERIAL_DIGITS)
            times[group.rows] = _SERIAL_START + seconds.astype("timedelta64[s]")
        elif (found := spelling(_without_zero_fraction(group).shape)) and found.days:
            spelled.append((group, found))
            if found.clock:
                since_midnight[group.rows], offsets[group.rows] = _clock(group, found.clock)
    if clocks is not None:
        _read_clocks(clocks, since_midnight, offsets)
        times = times.astype("datetime64[D]").astype(times.dtype)
    order = None
    if spelled:
        intraday = len(np.unique(since_midnight[:1000])) > 2  # Daylight saving gives daily bars two clock times.
        days, order = _read_days(dates, spelled, options.date_order, intraday)
        times = np.where(np.isnat(days), times, days)
    times = times + since_midnight.astype("timedelta64[us]")
    times[(since_midnight < 0) | (times < np.datetime64("1700")) | (times >= np.datetime64("2200"))] = "NaT"
    if options.timezone:
        return Stamps(_in_zone(times, offsets, options.timezone), False, order)
    return Stamps(times, bool((offsets[~np.isnat(times)] == 0).all()), order)


def _holds_epochs(dates: Cells) -> bool:
    for group in dates.groups:
        number = _NUMBER.fullmatch(group.shape)
        length = len(number[2]) if number else 0
        # 200802141000 is a date and a clock; as milliseconds it would be in 1976.
        compact = length in (12, 14) and np.isin(group.integer(range(2)), (19, 20)).all()
        if length > 8 and not compact:
            return True
    return False


def _epoch(group: Group, number: re.Match[str]) -> Times:
    """The unit is judged by each cell's length, since vendors have changed it in the middle of a history."""
    length = len(number[2])
    places_to_microseconds = 6 if length <= 10 else 3 if length <= 13 else 0 if length <= 16 else -3
    wanted = length + places_to_microseconds
    present = min(wanted, group.shape.count("0"))
    microseconds = group.integer(range(present)) * 10 ** (wanted - present)
    times: Times = (-microseconds if number[1] else microseconds).astype("datetime64[us]")
    return times


def _seconds_of_fraction(group: Group, first_place: int) -> Indices:
    digits = range(first_place, group.shape.count("0"))[:12]
    return np.asarray(np.rint(group.integer(digits) / 10 ** len(digits) * 86_400), np.int64)


def _without_zero_fraction(group: Group) -> Group:
    """20080214.0 is what a date becomes in a column of floats."""
    if re.fullmatch(r"0+\.0", group.shape) and pc.all(pc.ends_with(group.texts, ".0")).as_py():
        return replace(group, shape=group.shape[:-2])
    return group


def _read_days(
    dates: Cells, spelled: list[tuple[Group, Spelling]], order: str | None, intraday: bool
) -> tuple[Times, str | None]:
    def read(order: str) -> Times:
        days = np.full(len(dates), "NaT", "datetime64[D]")
        for group, found in spelled:
            only = next(iter(found.days.values())) if len(found.days) == 1 else None
            if day := only or found.days.get(order):
                days[group.rows] = _days(group, day)
        return days

    if order is None and (months := _compact_months(dates)) is not None:
        return months, None
    open_orders = {order for _, found in spelled if len(found.days) > 1 for order in found.days}
    if not open_orders:
        return read("ymd"), None
    readings = {each: read(each) for each in ([order] if order else sorted(open_orders))}
    order = order or choose_order(readings, dates, intraday=intraday)
    refuse_half_converted(readings[order], [group for group, found in spelled if len(found.days) == 1], dates)
    return readings[order], order


def _compact_months(dates: Cells) -> Times | None:
    """200802 is February 2008, not 2 August 2020, when the column runs through whole years like that."""
    for group in dates.groups:
        if group.shape == "000000":
            months = _days(group, Day(range(4), range(4, 6), range(0)))
            steps = np.diff(np.unique(months).astype("datetime64[M]")).astype(np.int64)
            if len(steps) >= 12 and (steps == 1).all():
                days = np.full(len(dates), "NaT", "datetime64[D]")
                days[group.rows] = months
                return days
    return None


def _days(group: Group, fields: Day) -> Times:
    year = group.integer(fields.year)
    if len(fields.year) == 2:
        year += np.where(year < _CENTURY_PIVOT, 2000, 1900)
    month = group.integer(fields.month) if isinstance(fields.month, range) else np.full_like(year, fields.month)
    day = group.integer(fields.day) if fields.day else np.ones_like(year)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    exists = (year >= 1700) & (year < 2200) & (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
    return np.where(exists, days, np.datetime64("NaT", "D"))


def _clock(group: Group, match: re.Match[str]) -> tuple[Indices, Indices | int]:
    """Microseconds since midnight (-1 where impossible), and the UTC offset."""
    hour, minute, second = (group.integer(places(match, field)) for field in ("hour", "minute", "second"))
    possible, fraction = (minute < 60) & (second <= 60), places(match, "fraction")[:6]
    if half := match["before"] or match["after"]:
        is_morning = bool(re.fullmatch(MORNING, half))
        possible &= hour <= (12 if is_morning else 23)
        hour = hour % 12 + 12 * (not is_morning)
    clock = ((hour * 60 + minute) * 60 + second) * _SECOND + group.integer(fraction) * 10 ** (6 - len(fraction))
    clock[~possible | (clock > _DAY)] = -1
    if not (offset := places(match, "offset")):
        return clock, 0 if match["zone"] in ("z", "utc", "gmt") else _NO_OFFSET
    hours, minutes = np.divmod(group.integer(offset) * (1 if len(offset) > 2 else 100), 100)
    return clock, (-1 if "-" in match["offset"] else 1) * (hours * 60 + minutes) * 60 * _SECOND


def _read_clocks(clocks: Cells, since_midnight: Indices, offsets: Indices) -> None:
    # Spreadsheets strip leading zeros, so the longest cell says whether 930 is 09:30 or 00:09:30.
    groups = [_without_zero_fraction(group) for group in clocks.groups]
    longest = max((len(group.shape) for group in groups if group.shape.isdigit()), default=0)
    width = longest + longest % 2 if longest <= 6 else 9
    for group in groups:
        if group.shape.isdigit() and len(group.shape) <= width:
            digits = pc.utf8_rpad(pc.utf8_lpad(group.digits(range(width)), width, "0"), 9, "0")
            if (compact := spelling("00:00:00.000")) and compact.clock:
                since_midnight[group.rows] = _clock(Group("0" * 9, group.rows, digits), compact.clock)[0]
        elif re.fullmatch(r"0[.,]0+", group.shape) and not group.integer(range(1)).any():
            since_midnight[group.rows] = _seconds_of_fraction(group, 1) * _SECOND
        elif (found := spelling(group.shape)) and found.clock:
            since_midnight[group.rows], offsets[group.rows] = _clock(group, found.clock)
        elif not is_missing(group.shape) or len(clocks.groups) > 1:
            since_midnight[group.rows] = -1


def _in_zone(times: Times, offsets: Indices, name: str) -> Times:
    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise FileProblem(f"data.timezone={quoted(name)} is not a time zone such as America/New_York") from None
    known = offsets != _NO_OFFSET
    utc = pd.DatetimeIndex(times[known] - offsets[known].astype("timedelta64[us]"), tz="UTC")
    times[known] = utc.tz_convert(zone).tz_localize(None).to_numpy()
    return times
