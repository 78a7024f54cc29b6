"""The geometry of line charts, which the template draws as inline SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

MARGIN_LEFT, MARGIN_RIGHT, MARGIN_TOP, MARGIN_BOTTOM = 58, 14, 10, 24


class Line(NamedTuple):
    label: str
    style: str
    """A CSS class."""
    x: Sequence[float]
    y: Sequence[float]
    area: bool = False
    """The points outline a band."""


class Path(NamedTuple):
    label: str
    style: str
    commands: str


class Tick(NamedTuple):
    at: float
    label: str


class Shade(NamedTuple):
    x: float
    width: float
    style: str
    opacity: float


@dataclass(frozen=True)
class Chart:
    title: str
    width: int
    height: int
    paths: list[Path]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    shades: list[Shade] = field(default_factory=list)
    left: int = MARGIN_LEFT
    top: int = MARGIN_TOP

    @property
    def right(self) -> int:
        return self.width - MARGIN_RIGHT

    @property
    def bottom(self) -> int:
        return self.height - MARGIN_BOTTOM


class Axis:
    """Maps values to pixels."""

    def __init__(self, low: float, high: float, start: float, end: float, *, log: bool = False) -> None:
        if high - low <= 1e-9 * max(abs(low), abs(high)):
            pad = abs(low) / 20 or 0.05
            low, high = low - pad, high + pad
        self.low, self.high, self._start, self._end, self._log = low, high, start, end, log

    def __call__(self, value: float) -> float:
        if self._log:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(self._start + share * (self._end - self._start), 1)

    def round_values(self) -> list[float]:
        """About five values that are easy to read."""
        if self._log and self.high > 8 * self.low:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            digits = (1, 2, 5) if len(powers) <= 4 else (1,)
            values = [digit * 10.0**power for power in powers[:: 1 + len(powers) // 8] for digit in digits]
        else:
            rough = (self.high - self.low) / 6
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(digit * unit for digit in (1, 2, 5, 10) if digit * unit >= rough)
            values = [count * step for count in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        return [value for value in values if self.low <= value <= self.high]


def short_number(value: float) -> str:
    for size, suffix in ((1e15, None), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value:.2g}" if suffix is None else f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}"
    return f"{value:z.6g}"


def percent(value: float) -> str:
    return f"{100 * value:z.4g}%"


def line_chart(
    title: str,
    lines: Sequence[Line],
    *,
    size: tuple[int, int],
    dates: Sequence[str] | None = None,
    y_label: Callable[[float], str] = short_number,
    log: bool = False,
    positions: Sequence[float] = (),
) -> Chart:
    """With `dates`, x counts bars, so that nights and weekends leave no gaps. `positions` shade the background."""
    width, height = size
    xs, ys = (np.concatenate([getattr(line, name) for line in lines]) for name in "xy")
    across = Axis(float(xs.min()), float(xs.max()), MARGIN_LEFT, width - MARGIN_RIGHT)
    up = Axis(float(ys.min()), float(ys.max()), height - MARGIN_BOTTOM - 4, MARGIN_TOP + 4, log=log)
    paths = []
    for line in lines:
        points = " ".join(f"{across(x):g},{up(y):g}" for x, y in zip(line.x, line.y, strict=True))
        # Closing a lone point draws it as a dot.
        paths.append(Path(line.label, line.style, f"M{points}{'Z' if line.area or len(line.x) == 1 else ''}"))
    if dates is None:
        x_ticks = [Tick(across(value), short_number(value)) for value in across.round_values()]
    else:
        indices = np.unique(np.linspace(0, len(dates) - 1, max(width // 170, 2) + 1).round().astype(int)).tolist()
        x_ticks = [Tick(across(index), dates[index][:16].replace("T", " ")) for index in indices]
    y_ticks = [Tick(up(value), y_label(value)) for value in up.round_values()]
    return Chart(title, width, height, paths, x_ticks, y_ticks, _shades(positions, across))


def _shades(positions: Sequence[float], across: Axis) -> list[Shade]:
    """A position is held up to its own bar's close, so it is shaded from the point before."""
    largest = max(map(abs, positions), default=0) or 1
    shades, start = [], 0
    for level, run in groupby(round(position / largest, 1) for position in positions):
        stop = start + len(list(run))
        if level:
            left, right = across(max(start - 1, 0)), across(stop - 1)
            shades.append(Shade(left, round(right - left, 1), "long" if level > 0 else "short", abs(level)))
        start = stop
    return shades
