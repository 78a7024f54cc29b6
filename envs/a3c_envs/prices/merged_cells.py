"""Tickers and dates that are written only where they change, as merged cells and pivot tables have them."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from a3c_envs.prices.columns import Columns
from a3c_envs.prices.table import Table


def fill_down(table: Table, columns: Columns) -> None:
    """Repeat such a cell in the blanks below it, if every row then has a ticker and time of its own.

    Otherwise the blanks are values that are missing, and they stay so.
    """
    keys = [key for key in (columns.ticker, columns.date, columns.time) if key is not None and key < len(table.columns)]
    if len(keys) < 2:
        return
    texts = {key: pc.utf8_trim_whitespace(table.columns[key]) for key in keys}
    is_written = {key: np.asarray(pc.not_equal(column, "")) for key, column in texts.items()}
    is_bar = np.logical_or.reduce(list(is_written.values()))
    if all((written == is_bar).all() for written in is_written.values()):
        return
    has_value = [np.asarray(pc.match_substring_regex(table.column(each).texts, r"\d")) for each in columns.numeric]
    is_bar &= np.logical_or.reduce(has_value) | np.logical_and.reduce(list(is_written.values()))
    filled, rows = {}, np.arange(len(is_bar))
    for key, written in is_written.items():
        is_gap, given = is_bar & ~written, texts[key].filter(written & is_bar)
        repeats = pc.sum(pc.equal(given[1:], given[:-1])).as_py() or 0
        is_total = is_gap.sum() == 1 and not is_bar[is_gap.argmax() + 1 :].any()
        if is_gap.any() and not is_total and written[is_bar.argmax()] and repeats <= len(given) / 10:
            filled[key] = texts[key].take(np.where(is_gap, np.maximum.accumulate(rows * written), rows))
    labels = {key: column.filter(is_bar).dictionary_encode().indices for key, column in (texts | filled).items()}
    if filled and not pd.DataFrame({key: codes.to_numpy() for key, codes in labels.items()}).duplicated().any():
        for key, column in filled.items():
            table.columns[key] = column
