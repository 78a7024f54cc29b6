"""Refuse prices whose closes are adjusted for dividends or splits while their opens are not, or the reverse."""

from collections.abc import Sequence

import numpy as np

from a3c.errors import InputError
from a3c.support.user_text import listed, printable
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.fills import is_stale
from a3c_envs.trading.split import iso_time

_BLOCK = 50


def refuse_mixed_adjustments(prices: Sequence[PriceSeries]) -> None:
    """Raise `InputError` for such prices. Every fill would gain or lose the difference, so no result would be true."""
    offsets = {bars.ticker: found for bars in prices if (found := _offset_of_opens(bars))}
    if offsets:
        ticker, (offset, date) = next(iter(offsets.items()))
        raise InputError(
            f"{listed(list(offsets))}: the closes seem adjusted for dividends or splits and the opens not, or the"
            f" reverse. From {date}, {printable(ticker)} opens {offset:+.1%} from its last close bar after bar,"
            " and gives that back by the next. Use prices that are all adjusted alike, or data.columns.open=null to"
            " trade on the closes alone"
        )


def _offset_of_opens(bars: PriceSeries) -> tuple[float, str] | None:
    """Return the largest lasting offset of the opens from the previous closes and its date, or None.

    An offset lasts through a block of bars if nine gaps in ten go one way, and the bars themselves undo them.
    """
    # Rows that were repeated or interpolated through a suspension have such an offset too, but no order fills at them.
    rows = 1 + np.flatnonzero(~is_stale(bars)[1:])
    gaps, moves = np.log(bars.open[rows] / bars.close[rows - 1]), np.log(bars.close / bars.open)[rows]
    size = min(_BLOCK, len(gaps))
    if size < 20:
        return None
    gaps, moves = (each[: len(each) // size * size].reshape(-1, size) for each in (gaps, moves))
    offsets = np.median(gaps, 1)
    is_one_way = (gaps * offsets[:, None] > 0).mean(1) >= 0.9
    is_undone = np.abs(offsets + np.median(moves, 1)) < np.abs(offsets) / 2
    lasting = is_one_way & is_undone & (np.abs(offsets) > 0.002)
    if lasting.sum() < max(min(2, len(offsets)), len(offsets) / 50):
        return None
    block = int(np.abs(offsets * lasting).argmax())
    return float(np.expm1(offsets[block])), iso_time(bars.times[rows[block * size]])
