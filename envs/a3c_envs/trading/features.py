"""What the agent can see of a bar. Every value is a ratio that uses that bar and earlier ones, and nothing later."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from a3c_envs.arrays import Floats
from a3c_envs.series import PriceSeries
from a3c_envs.trading.split import history_of

if TYPE_CHECKING:
    import pandas as pd

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FADING = 4
"""An exponential average has all but forgotten what lies this many look-backs behind."""


def _series(values: Floats) -> "pd.Series[float]":
    import pandas as pd  # workers are handed finished features, and are spared its memory

    return pd.Series(values)


def momentum(close: Floats, bars: int) -> Floats:
    return np.asarray(_series(np.log(close)).diff(bars))


def _volatility(close: Floats, bars: int) -> Floats:
    return np.asarray(np.log(_series(momentum(close, 1) ** 2).rolling(bars).mean()) / 2)


def _mean_range(bars: PriceSeries, length: int) -> Floats:
    """A bar's range says several times more about its volatility than its return, so a change shows sooner."""
    return np.asarray(np.log(_series(np.log(bars.high / bars.low)).ewm(span=length, min_periods=length).mean()))


def _rsi(close: Floats, bars: int) -> Floats:
    changes = _series(close).diff()
    rises, moves = (part.ewm(alpha=1 / bars, min_periods=bars).mean() for part in (changes.clip(0), changes.abs()))
    return np.asarray(100 * rises / moves)


def _macd(close: Floats, bars: int) -> Floats:
    fast, slow = (_series(close).ewm(span=span, min_periods=bars).mean() for span in (max(bars * 12 / 26, 1), bars))
    return np.asarray((fast - slow) / close)


def _against_average(values: Floats, bars: int) -> Floats:
    return np.asarray(np.log(values / _series(values).rolling(bars).mean()))


def _volume(bars: PriceSeries) -> Floats:
    return np.full(len(bars.close), np.nan) if bars.volume is None else bars.volume


def _time_of_day(bars: PriceSeries) -> list[Floats]:
    angle = 2 * np.pi * ((bars.times - bars.times.astype("datetime64[D]")) / np.timedelta64(1, "D"))
    return [np.sin(angle), np.cos(angle)]


def _day_of_week(bars: PriceSeries) -> list[Floats]:
    weekday = (bars.times.astype("datetime64[D]").astype(np.int64) + 3) % 7  # day 0 was a Thursday
    return [(weekday == day).astype(np.float64) for day in range(7)]


_ONE_BAR: dict[str, Callable[[PriceSeries], Floats]] = {
    "return": lambda bars: np.log(bars.close / np.append(np.nan, bars.close[:-1])),
    "gap": lambda bars: np.log(bars.open / np.append(np.nan, bars.close[:-1])),
    "range": lambda bars: np.log(bars.high / bars.low),
    "close_location": lambda bars: np.clip((bars.close - bars.low) / (bars.high - bars.low), 0, 1),
    "volume": lambda bars: np.diff(np.log(_volume(bars)), prepend=np.nan),
}
_LOOKING_BACK: dict[str, tuple[int, Callable[[PriceSeries, int], Floats]]] = {
    "momentum": (20, lambda bars, length: momentum(bars.close, length)),
    "volatility": (20, lambda bars, length: _volatility(bars.close, length)),
    "range": (5, _mean_range),
    "rsi": (14, lambda bars, length: _rsi(bars.close, length)),
    "macd": (26, lambda bars, length: _macd(bars.close, length)),
    "distance": (50, lambda bars, length: _against_average(bars.close, length)),
    "volume": (20, lambda bars, length: _against_average(_volume(bars), length)),
}
"""The features that look back, each with its default number of bars."""
_OF_THE_CLOCK: dict[str, tuple[Sequence[str], Callable[[PriceSeries], list[Floats]]]] = {
    "time_of_day": (("sine", "cosine"), _time_of_day),
    "day_of_week": (_WEEKDAYS, _day_of_week),
}
_OF_CONTEXT = {"return": (1, momentum), "momentum:20": (20, momentum), "distance:250": (250, _against_average)}


class Column(NamedTuple):
    name: str
    is_windowed: bool = False
    """Whether the agent sees the column for each bar of its window. Otherwise it sees only the latest value."""
    is_shared: bool = False
    """Whether the column is the same for all tickers."""
    history: int = 1
    """The number of earlier bars that its value depends on."""


def _parse(name: str) -> tuple[str, int]:
    """Split a name such as `momentum:60` into its kind and look-back, which is 0 for a feature that has none."""
    kind, colon, length = name.partition(":")
    if name in _ONE_BAR or name in _OF_THE_CLOCK:
        return name, 0
    if kind not in _LOOKING_BACK:
        known = [*_ONE_BAR, *(f"{each}:N" for each in _LOOKING_BACK), *_OF_THE_CLOCK]
        raise ValueError(f"unknown feature {name!r}; choose from {', '.join(known)}")
    if colon and not (length.isdecimal() and int(length) >= 2):
        raise ValueError(f"the look-back of {name!r} must be a whole number of bars, 2 or more")
    return kind, int(length) if colon else _LOOKING_BACK[kind][0]


def columns_of(built_in: Sequence[str], own: Sequence[str], context: Sequence[str]) -> list[Column]:
    columns = []
    for name in built_in:
        kind, length = _parse(name)
        if length:
            columns.append(Column(name, history=length * (_FADING if kind in ("range", "rsi", "macd") else 1)))
        elif name in _OF_THE_CLOCK:
            columns += [Column(f"{name} ({part})", is_shared=True) for part in _OF_THE_CLOCK[name][0]]
        else:
            columns.append(Column(name, is_windowed=True))
    columns += [Column(name, is_windowed=True) for name in own]
    for series in context:
        columns += [Column(f"{series} {name}", length == 1, True, length) for name, (length, _) in _OF_CONTEXT.items()]
    return columns


def raw_features(bars: PriceSeries, built_in: Sequence[str], own: Sequence[str], context: Sequence[str] = ()) -> Floats:
    """Return `[T - 1, F]` features in the order of `columns_of`, for each bar but the first.

    Undefined values are NaN.
    """
    history = history_of(bars)
    first = len(history.times) - len(bars.times) + 1
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.stack([column[first:] for column in _values(history, built_in, own, context)], axis=1)
    values[np.isinf(values)] = np.nan
    return values


def _values(bars: PriceSeries, built_in: Sequence[str], own: Sequence[str], context: Sequence[str]) -> Iterator[Floats]:
    for kind, length in map(_parse, built_in):
        if length:
            yield _LOOKING_BACK[kind][1](bars, length)
        elif kind in _OF_THE_CLOCK:
            yield from _OF_THE_CLOCK[kind][1](bars)
        else:
            yield _ONE_BAR[kind](bars)
    yield from (bars.features[name] for name in own)
    for series in context:
        yield from (compute(bars.context[series], length) for length, compute in _OF_CONTEXT.values())
