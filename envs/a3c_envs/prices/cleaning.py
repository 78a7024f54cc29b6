"""From one ticker's rows to a `PriceSeries`: drop what is missing, sort, adjust, and say what looked wrong."""

from dataclasses import dataclass, replace

import numpy as np

from a3c_envs.prices.cells import Indices, Mask
from a3c_envs.prices.errors import FileProblem, NoBars, quoted
from a3c_envs.prices.names import PRICE_ROLES
from a3c_envs.prices.rows import counted
from a3c_envs.prices.series import Floats, PriceSeries, Times

_JUMP = 1.45  # Just under a 3-for-2 split.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class RawBars:
    """One ticker's rows, in the file's order, with NaN for missing values."""

    lines: Indices
    times: Times
    values: dict[str, Floats]
    """By role."""
    features: dict[str, Floats]

    def take(self, rows: Indices | Mask | slice) -> "RawBars":
        return RawBars(
            self.lines[rows],
            self.times[rows],
            {role: values[rows] for role, values in self.values.items()},
            {name: values[rows] for name, values in self.features.items()},
        )


def clean(ticker: str, bars: RawBars, warnings: list[str], *, adjust: bool, in_utc: bool) -> PriceSeries:
    bars = _keep_usable_columns(bars, warnings, adjust)
    bars = _drop_missing(bars, warnings)
    bars = _drop_duplicates(_sort(bars, warnings), warnings)
    bars = _fill_features(bars, warnings)
    raw_close = bars.values["close"]
    close = bars.values.get("adj_close", raw_close)
    closes_only = "open" not in bars.values
    if closes_only:
        warnings.append("there are no opening prices, so orders fill at the next bar's close instead of its open")
        opens, high, low = close.copy(), close.copy(), close.copy()
    else:
        # Dividing first keeps a high that equals the close equal to it.
        opens, high, low = (
            close * (prices / raw_close) if "adj_close" in bars.values else prices
            for prices in _open_high_low(bars, warnings)
        )
    _warn_of_jumps(bars, close, warnings)
    if in_utc:
        _warn_of_shifted_days(bars.times, warnings)
    volume = _volume(bars, warnings)
    return PriceSeries(
        ticker,
        bars.times,
        opens,
        high,
        low,
        close,
        raw_close.copy(),
        volume,
        bars.features,
        closes_only,
        tuple(warnings),
    )


def _keep_usable_columns(bars: RawBars, warnings: list[str], adjust: bool) -> RawBars:
    values = {role: column for role, column in bars.values.items() if (column > 0).any()}
    if "close" not in values:
        if "adj_close" not in values:
            raise NoBars("no row has a closing price above zero", int(bars.lines[0]) if len(bars.lines) else None)
        if "open" in values:
            warnings.append("open, high and low were left out: with no plain close, they cannot be adjusted to match")
        values = {role: column for role, column in values.items() if role in ("adj_close", "volume")}
        values["close"] = values.pop("adj_close")
    elif adjust and "adj_close" in bars.values and "adj_close" not in values:
        warnings.append("the adjusted close is empty, so prices are not adjusted for splits and dividends")
    unused = ([] if adjust else ["adj_close"]) + ([] if "open" in values else ["high", "low"])
    return replace(bars, values={role: column for role, column in values.items() if role not in unused})


def _drop_missing(bars: RawBars, warnings: list[str]) -> RawBars:
    present = {role: bars.values[role] > 0 for role in PRICE_ROLES if role in bars.values}
    complete: Mask = np.logical_and.reduce(list(present.values()))
    if not complete.any():
        raise NoBars("every row lacks one of its prices", int(bars.lines[0]))
    if complete.all():
        return bars
    warning = f"dropped {counted(bars.lines[~complete], 'bar')} with a missing, zero or negative price"
    sparsest = min(present, key=lambda role: int(present[role].sum()))
    if present[sparsest].sum() < 0.9 * present["close"].sum():
        warning += f"; data.columns.{sparsest}=null reads the file without that column"
    warnings.append(warning)
    return bars.take(complete)


def _sort(bars: RawBars, warnings: list[str]) -> RawBars:
    if (bars.times[1:] < bars.times[:-1]).sum() > (bars.times[1:] > bars.times[:-1]).sum():
        bars = bars.take(np.arange(len(bars.times))[::-1])
    early = bars.times[1:] < bars.times[:-1]
    if not early.any():
        return bars
    warnings.append(f"sorted {counted(bars.lines[1:][early], 'row')} that broke the order of time")
    return bars.take(np.argsort(bars.times, kind="stable"))


def _drop_duplicates(bars: RawBars, warnings: list[str]) -> RawBars:
    repeated = bars.times[1:] == bars.times[:-1]
    if not repeated.any():
        return bars
    close = bars.values["close"]
    differing = np.flatnonzero(repeated & (close[1:] != close[:-1]))
    if len(differing) >= max(3, len(close) / 5):
        first = differing[0]
        raise FileProblem(
            f"{len(differing):,} rows repeat a time with another price, like this one and line {bars.lines[first]}; "
            "if the file holds several tickers or times of day, set data.columns.ticker or data.columns.time",
            int(bars.lines[first + 1]),
        )
    prices = f"; {len(differing):,} had another close" if len(differing) else ""
    warnings.append(
        f"dropped {counted(bars.lines[:-1][repeated], 'bar')} with a duplicate time, keeping the last{prices}"
    )
    return bars.take(np.r_[~repeated, True])


def _fill_features(bars: RawBars, warnings: list[str]) -> RawBars:
    """A gap takes the last known value. Bars before the first one go, since filling them would leak the future."""
    features, start = {}, 0
    for name, values in bars.features.items():
        known = ~np.isnan(values)
        if not known.any():
            raise FileProblem(f"data.features: column {quoted(name)} has no values from here on", int(bars.lines.min()))
        first = int(known.argmax())
        if not known[first:].all():
            warnings.append(
                f"{quoted(name)} keeps its last value in {counted(bars.lines[first:][~known[first:]], 'bar')}"
            )
        features[name] = values[np.maximum.accumulate(np.where(known, np.arange(len(values)), 0))]
        start = max(start, first)
    if start:
        warnings.append(f"dropped {counted(bars.lines[:start], 'bar')} from before every feature has a value")
    return replace(bars, features=features).take(slice(start, None))


def _open_high_low(bars: RawBars, warnings: list[str]) -> tuple[Floats, Floats, Floats]:
    opens, close = bars.values["open"], bars.values["close"]
    top, bottom = np.maximum(opens, close), np.minimum(opens, close)
    high, low = bars.values.get("high", top), bars.values.get("low", bottom)
    if absent := [role for role in ("high", "low") if role not in bars.values]:
        warnings.append(f"there is no {' or '.join(absent)}, so the open and the close stand in")
    outside = (top > high * (1 + _ROUNDING)) | (bottom < low * (1 - _ROUNDING))
    if outside.any():
        warnings.append(f"the open or the close is outside low..high in {counted(bars.lines[outside], 'bar')}")
    return opens, high, low


def _volume(bars: RawBars, warnings: list[str]) -> Floats | None:
    volume = bars.values.get("volume")
    if volume is None:
        return None
    known = volume >= 0
    if not known.all():
        warnings.append(f"the volume is missing, and taken as 0, in {counted(bars.lines[~known], 'bar')}")
    return np.where(known, volume, 0.0)


def _warn_of_jumps(bars: RawBars, close: Floats, warnings: list[str]) -> None:
    moves = np.diff(np.log(close))
    jumps = np.flatnonzero(np.abs(moves) > np.log(_JUMP)) + 1
    if len(jumps):
        largest = int(np.abs(moves).argmax()) + 1
        change = float(close[largest]) / float(close[largest - 1]) - 1
        warnings.append(
            f"the close jumps in {counted(bars.lines[jumps], 'bar')}, by as much as {change:+.1%} on "
            f"{bars.times[largest].astype('datetime64[D]')}; kept as a real move, so check for a split or a bad price"
        )


def _warn_of_shifted_days(times: Times, warnings: list[str]) -> None:
    """Midnight east of Greenwich is the day before in UTC, which turns Monday to Friday into Sunday to Thursday."""
    days = times.astype("datetime64[D]")
    daily = len(times) >= 5 and bool((days[1:] != days[:-1]).all()) and bool((times != days).all())
    if daily and np.is_busday(days, weekmask="Sun").any() and not np.is_busday(days, weekmask="Fri Sat").any():
        warnings.append("times are in UTC and bars fall on Sundays; set data.timezone to get the exchange's own days")
