"""The rules that stand between what the agent chooses and what the ledger is asked to trade."""

import numpy as np

from a3c_envs.arrays import Flags, Floats, Rows, Times
from a3c_envs.trading.split import YEAR

VOLATILITY_BARS, FEWEST_VOLATILITY_BARS = 60, 20
_RESIZE_AT, _DRIFT = 0.15, 0.1
"""A position is resized only when its size is this far off, or the price has moved this far, since that is a trade."""


def rates_so_far(times: Times) -> Floats:
    """Return, at each bar, the number of bars a year until then."""
    years = (times - times[0]) / YEAR
    rates: Floats = np.arange(len(times)) / np.where(years > 0, years, 1)
    return rates


def scale_for(target: float, yearly_variance: Floats, bars: Rows, max_scale: float) -> Floats:
    """Return the factor that brings a holding to the target volatility.

    It is 1 while there are too few bars to tell.
    """
    scale = np.where(bars >= FEWEST_VOLATILITY_BARS, target / np.sqrt(yearly_variance.clip(1e-18)), 1)
    return np.minimum(scale, max_scale)


def position_sizes(times: Times, close: Floats, target: float, max_scale: float) -> Floats:
    """Return the factor that the volatility target applies to a position chosen at each close."""
    totals, stops = np.append(0, np.diff(np.log(close)) ** 2).cumsum(), np.arange(len(close))
    bars = np.minimum(stops, VOLATILITY_BARS)
    variance = (totals - totals[stops - bars]) / np.maximum(bars, 1) * rates_so_far(times)
    sizes, prices = scale_for(target, variance, bars, max_scale).tolist(), close.tolist()
    sized_at = prices[0]
    for bar in range(1, len(sizes)):
        if abs(sizes[bar - 1] / sizes[bar] - 1) <= _RESIZE_AT and abs(prices[bar] / sized_at - 1) <= _DRIFT:
            sizes[bar] = sizes[bar - 1]
        else:
            sized_at = prices[bar]
            if sizes[bar] == sizes[bar - 1]:  # this happens at `max_scale`, and only a changed target trades
                sizes[bar] *= 1 - 1e-9
    return np.array(sizes)


class Stops:
    """Stop-losses. A close that is `loss` beyond a position's entry price bars the ticker for the next `bars` bars."""

    def __init__(self, shape: int | tuple[int, int], loss: float | None, bars: int) -> None:
        self._loss, self._bars = loss, bars
        self._side, self._since_entry, self._wait = np.zeros(shape), np.ones(shape), np.zeros(shape, np.int64)

    @property
    def allowed(self) -> Flags:
        flags: Flags = self._wait == 0
        return flags

    def restart(self, which: Flags) -> None:
        self._side[which] = self._wait[which] = 0

    def record(self, held: Floats, gap: Floats, move: Floats) -> None:
        """Follow one bar. `held` is the position from its open to its close."""
        if self._loss is None:
            return
        side = np.sign(held)
        self._since_entry, self._side = np.where(side == self._side, self._since_entry * gap, 1) * move, side
        is_hit = side * (1 - self._since_entry) >= self._loss
        self._wait = np.where(is_hit, self._bars, np.maximum(self._wait - 1, 0))
