"""Show the prices to a user's function as DataFrames of dates by tickers, and read the table that it returns."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from a3c.support.user_text import listed, spreadsheet_text
from a3c.trading.own_code.function import OwnFunction
from a3c.trading.own_code.look_ahead import Checked, checked_for_look_ahead
from a3c_envs.arrays import Floats
from a3c_envs.clock import HOUR
from a3c_envs.prices import PriceSeries
from a3c_envs.prices.joining import ticker_key
from a3c_envs.trading.context import bar_length
from a3c_envs.trading.split import calendar, iso_times

ALL_TICKERS = "a Series"
"""The name of the one column that a Series by date becomes."""
_WHAT_IT_HOLDS = re.compile(r"WEIGHT|POSITION|SIGNAL|TARGET|EXPOSURE|VALUE|CLOSE|^W$")
_FIELDS = ("open", "high", "low", "close", "raw_close", "volume")


class Bars:
    """All the tickers' bars on one calendar. A ticker has NaN on the dates that it lacks."""

    def __init__(self, prices: Sequence[PriceSeries]) -> None:
        self.prices, self.times, self.tickers = prices, calendar(prices), [bars.ticker for bars in prices]
        self.slots = [self.times.searchsorted(bars.times) for bars in prices]
        self.fields: dict[str, Floats] = {}
        for index, bars in enumerate(prices):
            own = bars.context | bars.features | {name: getattr(bars, name) for name in _FIELDS}
            for name, values in own.items():
                if values is not None:
                    if name not in self.fields:
                        self.fields[name] = np.full((len(self.times), len(prices)), np.nan)
                    self.fields[name][self.slots[index], index] = values

    def digest(self) -> str:
        """Return text that is equal for two sets of bars if a function cannot tell them apart."""
        digest = hashlib.sha256(repr(self.tickers).encode() + self.times.tobytes())
        for name in sorted(self.fields):
            digest.update(self.fields[name].tobytes())
        return digest.hexdigest()

    def log_closes(self) -> Floats:
        """Return the logarithm of each ticker's latest close, on every date."""
        logs: Floats = np.log(pd.DataFrame(self.fields["close"]).ffill().to_numpy())
        return logs

    def given_to(self, function: OwnFunction, read: Callable[[pd.DataFrame], Floats], shortest: int = 1) -> Checked:
        """Call the function, under the test for looking ahead.

        `read` turns its table into `[times, tickers]` values, and raises `ValueError` for a table that makes no sense.
        """

        def compute(count: int) -> Floats:
            # Each call gets copies, so that a function which changes its argument spoils nothing.
            dates = pd.DatetimeIndex(self.times[:count], name="date")
            frames = {
                name: pd.DataFrame(each[:count], dates, self.tickers, copy=True) for name, each in self.fields.items()
            }
            result = function(frames)
            try:
                return read(self._as_table(result, dates))
            except ValueError as error:
                raise function.error(f"returned a table that cannot be used: {error}") from None

        next_moves = np.nan_to_num(np.abs(np.diff(self.log_closes(), axis=0, append=np.nan))).max(1)
        return checked_for_look_ahead(compute, iso_times(self.times), self.tickers, shortest, next_moves)

    def _as_table(self, result: Any, dates: pd.DatetimeIndex) -> pd.DataFrame:
        if isinstance(result, np.ndarray) and result.shape == (len(dates), len(self.tickers)):
            return pd.DataFrame(result, dates, self.tickers)
        if isinstance(result, pd.Series):
            result = result.unstack() if result.index.nlevels == 2 else result.to_frame(ALL_TICKERS)
        if not isinstance(result, pd.DataFrame):
            raise ValueError(f"it should be a DataFrame of dates by tickers, and is a {type(result).__name__}")
        if isinstance(result.index, pd.PeriodIndex):
            return result.set_axis(self.dates_of(result.index))
        if not isinstance(result.index, pd.DatetimeIndex):
            raise ValueError("its index should be the dates of the bars")
        return result

    def dates_of(self, periods: pd.PeriodIndex) -> pd.DatetimeIndex:
        """Return the time of each period's last bar, or a later one. What is said of a month is known when it ends."""
        starts, ends = periods.to_timestamp(), periods.to_timestamp(how="end").floor("us")
        lengths = (ends - starts).to_numpy()
        if (lengths < 1.2 * bar_length(self.times)).all():  # the period's only bar may be dated by its start
            return starts
        return ends.normalize() if (lengths > 23 * HOUR).all() else ends

    def numbers_in(self, table: pd.DataFrame) -> Floats:
        """Return the table's numbers with a column for each ticker, in order. One that it does not name has NaN."""
        if table.index.has_duplicates or table.index.hasnans:
            raise ValueError("each row should have a date of its own")
        try:
            given = table.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            raise ValueError("it should hold only numbers") from None
        if given.shape[1] == len(self.tickers) == 1 and not _are_two_tickers(str(table.columns[0]), self.tickers[0]):
            return given
        spellings = ((index, name) for index, own in enumerate(self.tickers) for name in (spreadsheet_text(own), own))
        places = {ticker_key(name): index for index, name in spellings}
        keys = [ticker_key(str(name)) for name in table.columns]
        known = {*places, "cash"}  # the cash is what the weights leave
        if unknown := [str(name) for name, key in zip(table.columns, keys, strict=True) if key not in known]:
            raise ValueError(f"its columns should be among {listed(self.tickers, 8)}, unlike {listed(unknown, 8)}")
        if len(set(keys)) < len(keys):
            raise ValueError("it has two columns for one ticker")
        values = np.full((len(given), len(self.tickers)), np.nan)
        for key, column in zip(keys, given.T, strict=True):
            if key in places:
                values[:, places[key]] = column
        return values


def _are_two_tickers(column: str, ticker: str) -> bool:
    """A lone ticker is often named only by its file, and a lone column by what it holds. Real tickers are capitals."""
    return (
        column.isupper()
        and ticker.isupper()
        and not (_WHAT_IT_HOLDS.search(column) or column in ticker or ticker in column)
    )
