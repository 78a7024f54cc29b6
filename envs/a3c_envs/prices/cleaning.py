"""From one ticker's rows to a `PriceSeries`: drop what is missing, sort, adjust, and say what looked wrong."""

from typing import Any

import numpy as np
import pandas as pd

from a3c_envs.prices.cells import Indices, Mask
from a3c_envs.prices.errors import FileProblem, NoPrices, quoted
from a3c_envs.prices.names import PRICE_ROLES, VALUE_ROLES
from a3c_envs.prices.rows import counted
from a3c_envs.prices.series import Floats, PriceSeries, Times

JUMP = 1.45  # Just under a 3-for-2 split.
_ROUNDING = 1e-6
RawBars = dict[str, Any]
"""One ticker's rows, in the file's order: arrays by role, with NaN for missing values, and their `line` and `time`."""
FEATURE = "feature:"


def take(bars: RawBars, rows: Indices | Mask | slice) -> RawBars:
    return {name: values[rows] for name, values in bars.items()}


def clean(ticker: str, bars: RawBars, warnings: list[str], *, adjust: bool, in_utc: bool) -> PriceSeries:
    bars = _keep_usable_columns(ticker, bars, warnings, adjust)
    bars = _drop_missing(bars, warnings)
    bars = _drop_duplicates(_sort(bars, warnings), warnings)
    bars = _fill_features(bars, warnings)
    features = {name.removeprefix(FEATURE): values for name, values in bars.items() if name.startswith(FEATURE)}
    raw_close = bars["close"]
    close = bars["adj_close" if "adj_close" in bars else "close"]
    closes_only = "open" not in bars
    if closes_only:
        warnings.append("there are no opening prices, so orders fill at the next bar's close instead of its open")
        opens, high, low = close.copy(), close.copy(), close.copy()
    else:
        # Dividing first keeps a high that equals the close equal to it.
        opens, high, low = (
            close * (prices / raw_close) if "adj_close" in bars else prices for prices in _open_high_low(bars, warnings)
        )
    _warn_of_jumps(bars, close, warnings)
    if in_utc:
        _warn_of_shifted_days(bars["time"], warnings)
    volume = _volume(bars, warnings)
    prices = opens, high, low, close, raw_close.copy()
    return PriceSeries(ticker, bars["time"], *prices, volume, features, closes_only, tuple(warnings))


def _keep_usable_columns(ticker: str, bars: RawBars, warnings: list[str], adjust: bool) -> RawBars:
    values = {role: column for role, column in bars.items() if role not in VALUE_ROLES or (column > 0).any()}
    if {"split_factor", "close"} <= values.keys():
        values.setdefault(
            "adj_close", values["close"] / np.where((factor := values["split_factor"]) > 0, factor, np.nan)
        )
    if "close" not in values:
        if "adj_close" not in values:
            raise NoPrices(f"no row of {quoted(ticker)} has a closing price above zero", next(iter(bars["line"]), None))
        if "open" in values:
            warnings.append("open, high and low were left out: with no plain close, they cannot be adjusted to match")
        values = {role: column for role, column in values.items() if role not in ("open", "high", "low")}
        values["close"] = values.pop("adj_close")
    elif adjust and "adj_close" in bars and "adj_close" not in values:
        warnings.append("the adjusted close is empty, so prices are not adjusted for splits and dividends")
    unused = ([] if adjust else ["adj_close"]) + ([] if "open" in values else ["high", "low"])
    return {role: column for role, column in values.items() if role not in unused}


def _drop_missing(bars: RawBars, warnings: list[str]) -> RawBars:
    present = {role: bars[role] > 0 for role in PRICE_ROLES if role in bars}
    complete: Mask = np.logical_and.reduce(list(present.values()))
    if not complete.any():
        raise NoPrices("every row lacks one of its prices", int(bars["line"][0]))
    if complete.all():
        return bars
    warning = f"dropped {counted(bars['line'][~complete], 'bar')} with a missing, zero or negative price"
    sparsest = min(present, key=lambda role: int(present[role].sum()))
    if present[sparsest].sum() < 0.9 * present["close"].sum():
        warning += f"; data.columns.{sparsest}=null reads the file without that column"
    warnings.append(warning)
    return take(bars, complete)


def _sort(bars: RawBars, warnings: list[str]) -> RawBars:
    if (bars["time"][1:] < bars["time"][:-1]).sum() > (bars["time"][1:] > bars["time"][:-1]).sum():
        bars = take(bars, np.arange(len(bars["time"]))[::-1])
    early = bars["time"][1:] < bars["time"][:-1]
    if not early.any():
        return bars
    warnings.append(f"sorted {counted(bars['line'][1:][early], 'row')} that broke the order of time")
    return take(bars, np.argsort(bars["time"], kind="stable"))


def _drop_duplicates(bars: RawBars, warnings: list[str]) -> RawBars:
    repeated = bars["time"][1:] == bars["time"][:-1]
    if not repeated.any():
        return bars
    close = bars["close"]
    differing = np.flatnonzero(repeated & (close[1:] != close[:-1]))
    if len(differing) >= max(3, len(close) / 5):
        first = differing[0]
        raise FileProblem(
            f"{len(differing):,} rows repeat a time with another price, like this one and line {bars['line'][first]}; "
            "if the file holds several tickers or times of day, set data.columns.ticker or data.columns.time",
            int(bars["line"][first + 1]),
        )
    prices = f"; {len(differing):,} had another close" if len(differing) else ""
    warnings.append(
        f"dropped {counted(bars['line'][:-1][repeated], 'bar')} with a duplicate time, keeping the last{prices}"
    )
    return take(bars, np.r_[~repeated, True])


def _fill_features(bars: RawBars, warnings: list[str]) -> RawBars:
    """A gap takes the last known value. Bars before the first one go, since filling them would leak the future."""
    start, lines = 0, bars["line"]
    for key in [key for key in bars if key.startswith(FEATURE)]:
        name, known = quoted(key.removeprefix(FEATURE)), ~np.isnan(bars[key])
        if not known.any():
            raise FileProblem(f"data.features: column {name} has no values from here on", int(lines.min()))
        first = int(known.argmax())
        if not known[first:].all():
            warnings.append(f"{name} keeps its last value in {counted(lines[first:][~known[first:]], 'bar')}")
        bars[key], start = pd.Series(bars[key]).ffill().to_numpy(), max(start, first)
    if start:
        warnings.append(f"dropped {counted(lines[:start], 'bar')} from before every feature has a value")
    return take(bars, slice(start, None))


def _open_high_low(bars: RawBars, warnings: list[str]) -> tuple[Floats, Floats, Floats]:
    opens, close = bars["open"], bars["close"]
    top, bottom = np.maximum(opens, close), np.minimum(opens, close)
    high, low = np.asarray(bars.get("high", top)), np.asarray(bars.get("low", bottom))
    if absent := [role for role in ("high", "low") if role not in bars]:
        warnings.append(f"there is no {' or '.join(absent)}, so the open and the close stand in")
    outside = (top > high * (1 + _ROUNDING)) | (bottom < low * (1 - _ROUNDING))
    if outside.any():
        warnings.append(f"the open or the close is outside low..high in {counted(bars['line'][outside], 'bar')}")
    return opens, high, low


def _volume(bars: RawBars, warnings: list[str]) -> Floats | None:
    volume = bars.get("volume")
    if volume is None:
        return None
    known = volume >= 0
    if not known.all():
        warnings.append(f"the volume is missing, and taken as 0, in {counted(bars['line'][~known], 'bar')}")
    return np.where(known, volume, 0.0)


def _warn_of_jumps(bars: RawBars, close: Floats, warnings: list[str]) -> None:
    moves = np.diff(np.log(close))
    jumps = np.flatnonzero(np.abs(moves) > np.log(JUMP)) + 1
    if len(jumps):
        largest = int(np.abs(moves).argmax()) + 1
        change = float(close[largest]) / float(close[largest - 1]) - 1
        warnings.append(
            f"the close jumps in {counted(bars['line'][jumps], 'bar')}, by as much as {change:+.1%} on "
            f"{bars['time'][largest].astype('datetime64[D]')}; kept as a real move, so check for a split or a bad price"
        )


def _warn_of_shifted_days(times: Times, warnings: list[str]) -> None:
    """Midnight east of Greenwich is the day before in UTC, which turns Monday to Friday into Sunday to Thursday."""
    days = times.astype("datetime64[D]")
    daily = len(times) >= 5 and bool((days[1:] != days[:-1]).all()) and bool((times != days).all())
    if daily and np.is_busday(days, weekmask="Sun").any() and not np.is_busday(days, weekmask="Fri Sat").any():
        warnings.append("times are in UTC and bars fall on Sundays; set data.timezone to get the exchange's own days")
