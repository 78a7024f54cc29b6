"""Round orders to the numbers of shares that a broker accepts."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

from a3c.errors import InputError
from a3c.support.user_text import listed
from a3c_envs.prices.joining import ticker_key

Lots = float | Mapping[str, float]
"""One lot size for all tickers, or sizes by ticker. A size of 0 allows any fraction of a share."""
OTHERS = "*"
"""The key of the size for the tickers that a mapping does not name. Without it, they trade in whole shares."""
_ROUNDING = 1e-9


def lot_sizes(lots: Lots, tickers: Sequence[str]) -> dict[str, float]:
    given = dict(lots) if isinstance(lots, Mapping) else {OTHERS: lots}
    for size in given.values():
        if not (isinstance(size, Real) and 0 <= float(size) < math.inf):
            raise InputError(f"--lot: {size!r} is not a number of shares, such as 100 or 0.001")
    usual, known = given.pop(OTHERS, 1), set(map(ticker_key, tickers))
    if unknown := [str(name) for name in given if ticker_key(str(name)) not in known]:
        raise InputError(f"--lot: there are no prices for {listed(unknown)}")
    own = {ticker_key(str(name)): size for name, size in given.items()}
    return {ticker: float(own.get(ticker_key(ticker), usual)) for ticker in tickers}


def in_lots(held: float, order: float, lot: float) -> float:
    """Return the order in whole lots. An order that closes the position also sells any odd shares.

    It is rounded so that the position ends no larger than its target. The sales then pay for the purchases, and no
    limit on leverage is passed.
    """
    wanted = held + order
    if abs(wanted) <= _ROUNDING * abs(held):
        return -held + 0.0
    if not lot:
        return order
    side = math.copysign(1, wanted)
    rounded = round(side * math.floor(side * order / lot + _ROUNDING) * lot, 12)
    return (rounded if side * (held + rounded) >= 0 else -held) + 0.0
