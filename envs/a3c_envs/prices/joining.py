"""Which rows are one ticker's: it may be spread over files, or spelled in two letter cases."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from a3c_envs.prices.cleaning import RawBars
from a3c_envs.prices.errors import listed

_DATES = r"((19|20)\d\d([-_.]?(\d\d|Q\d)){0,2}[-_. ]*(to[-_ ])?){1,2}"
_PIECE = re.compile(rf"(^|[-_. ]+){_DATES}$|^{_DATES}[-_ ]| ?\(\d+\)$|[-_ ]part[-_ ]?\d+$", re.IGNORECASE)


class Piece(NamedTuple):
    source: str
    name: str
    family: str
    """Its name if others prove to be the rest of it."""
    bars: RawBars
    warnings: list[str]
    in_utc: bool


def without_dates(name: str) -> str:
    """`AAPL` for `AAPL_2019`, `AAPL-2024-01` or `AAPL (2)`."""
    return _PIECE.sub("", name)


def joined(pieces: list[Piece]) -> Iterator[Piece]:
    """Pieces with other prices for the same dates, or with bars of another length, are different tickers."""
    families = defaultdict(list)
    for piece in pieces:
        families[piece.family.casefold()].append(piece)
    for family in families.values():
        family.sort(key=lambda piece: piece.bars["time"].min(initial=np.datetime64("2200")))
        if len(family) == 1 or any(_conflict(one.bars, other.bars) for one, other in pairwise(family)):
            yield from family
            continue
        whole = pd.concat(pd.DataFrame(piece.bars) for piece in family).sort_values("time", kind="stable")
        warnings = list(dict.fromkeys(warning for piece in family for warning in piece.warnings))
        if len(spellings := sorted({piece.family for piece in family})) > 1:
            warnings.append(f"{listed(spellings)} were read as one ticker")
        main, others = max(family, key=lambda piece: len(piece.bars["time"])), len({each.source for each in family}) - 1
        bars = {name: whole[name].to_numpy() for name in whole.columns}
        yield Piece(main.source + f" and {others} more" * bool(others), main.family, "", bars, warnings, main.in_utc)


def _conflict(one: RawBars, other: RawBars) -> bool:
    if min(len(one["time"]), len(other["time"])) >= 20:  # daily and hourly bars share no times
        shorter, longer = sorted(np.median(np.abs(np.diff(bars["time"]))) for bars in (one, other))
        if longer > 3 * shorter:
            return True
    _, here, there = np.intersect1d(one["time"], other["time"], return_indices=True)
    closes = [bars["close" if "close" in bars else "adj_close"][rows] for bars, rows in ((one, here), (other, there))]
    return bool(2 * np.count_nonzero(closes[0] != closes[1]) > min(len(one["time"]), len(other["time"])))
