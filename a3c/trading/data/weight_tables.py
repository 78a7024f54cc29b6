"""Read a ready table of weights, and check it as far as one can without the code that made it."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from a3c.errors import InputError
from a3c.trading.data.side_files import read_side_table
from a3c.trading.own_code.bars import Bars
from a3c.trading.settings.data import DataConfig
from a3c_envs.arrays import Floats

_BELIEVABLE_CORRELATION, _ERRORS, _FEWEST_ROWS = 0.5, 2, 6


def table_in(given: Any, bars: Bars, data: DataConfig) -> pd.DataFrame:
    """Return a DataFrame, a Series or a file as numbers by date and ticker."""
    if isinstance(given, pd.Series):
        given = given.unstack() if given.index.nlevels == 2 else given.to_frame()
    if isinstance(given, str | os.PathLike):
        given = Path(given).expanduser()
    elif not isinstance(given, pd.DataFrame):
        raise InputError(f"the rule must be a function, a DataFrame or a file, not {type(given).__name__}")
    else:
        given = frame = _with_dates_for_periods(given, bars)
        if isinstance(frame.index, pd.DatetimeIndex) and all(dtype.kind in "fiub" for dtype in frame.dtypes):
            return frame
    table = read_side_table(given, data, "the weights", has_sides=True)
    if table.is_by_month:
        return table.values.set_axis(bars.dates_of(pd.DatetimeIndex(table.values.index).to_period("M")))
    return table.values


def _with_dates_for_periods(frame: pd.DataFrame, bars: Bars) -> pd.DataFrame:
    def dated(values: Any) -> Any:
        return bars.dates_of(pd.PeriodIndex(values)) if isinstance(values.dtype, pd.PeriodDtype) else values

    levels = [dated(frame.index.get_level_values(level)) for level in range(frame.index.nlevels)]
    frame = frame.set_axis(pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0])
    for place in range(frame.shape[1]):
        frame.isetitem(place, dated(frame.iloc[:, place]))
    return frame


def foresight_of(weights: Floats, bars: Bars) -> float | None:
    """Return the correlation of each row of weights with the returns until the next, if no forecast could reach it.

    Weights that were made from a month's returns and dated by its first day have too few rows for a Sharpe ratio that
    looks impossible.
    """
    if len(rows := np.flatnonzero(~np.isnan(weights).all(1))) < _FEWEST_ROWS:
        return None
    logs = bars.log_closes()[rows]
    held, moves = (each - each.mean(0) for each in map(np.nan_to_num, (weights[rows[:-1]], np.diff(logs, axis=0))))
    correlation = float((held * moves).sum() / (np.linalg.norm(held) * np.linalg.norm(moves) or 1))
    # The tickers move together, so only the rows count as samples for Fisher's z.
    limit = math.tanh(math.atanh(_BELIEVABLE_CORRELATION) + _ERRORS / math.sqrt(len(moves) - 3))
    return correlation if correlation > limit else None
