"""Measure how far a trade moves a ticker's price, by the square-root law. `ledger.fees_on` charges for it."""

from collections.abc import Sequence

import numpy as np

from a3c_envs.arrays import Floats
from a3c_envs.series import PriceSeries
from a3c_envs.trading.split import history_of

_BARS = 20


def require_volume(prices: Sequence[PriceSeries]) -> None:
    if lacking := [bars.ticker for bars in prices if bars.volume is None]:
        others = f" and {len(lacking) - 1} more" * bool(lacking[1:])
        raise ValueError(f"market impact needs the volume, and there is none for {lacking[0]!r}{others}")


def illiquidity(bars: PriceSeries) -> Floats:
    """Return, at each close, a bar's volatility over the square root of the money that is traded in a bar.

    Both are means over the last 20 bars. Times the square root of an order's value, this is the share by which that
    order moves the price.
    """
    require_volume([whole := history_of(bars)])
    assert whole.volume is not None
    squares = np.diff(np.log(whole.close), prepend=np.log(whole.close[0])) ** 2
    sums = [np.convolve(each, np.ones(_BARS))[: len(each)] for each in (squares, whole.volume * whole.raw_close)]
    rows = np.arange(len(squares))
    variance, money = sums[0] / rows.clip(1, _BARS), sums[1] / (rows + 1).clip(1, _BARS)
    return np.asarray(np.sqrt(variance / money.clip(1e-12))[len(rows) - len(bars.times) :])
