"""Read a table of any numbers by date, such as weights or interest rates, in any form that prices can have."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from a3c_envs.arrays import Floats, Rows
from a3c_envs.prices.cells import is_missing
from a3c_envs.prices.errors import FileProblem, NoPrices, listed, located, quoted
from a3c_envs.prices.formats import sheets_in
from a3c_envs.prices.header import Head, find_head
from a3c_envs.prices.names import role_of, ticker_column
from a3c_envs.prices.numbers import decimal_mark, is_number, parse_numbers
from a3c_envs.prices.options import ReadOptions
from a3c_envs.prices.sides import apply_sides
from a3c_envs.prices.table import Sheet, Table, TypedSheet
from a3c_envs.prices.time_shapes import is_clock, is_date, spelling
from a3c_envs.prices.times import parse_times

_EXAMPLE = "it should have a header, a column of dates, and columns of numbers"
_FAILED = re.compile(r"[-+]?(inf|infinity|∞)|#.+", re.IGNORECASE)
"""What a failed calculation leaves. Taken for a blank, it would close a position."""


class DatedTable(NamedTuple):
    values: pd.DataFrame
    """The numbers by ascending time, with NaN for blanks. Times with an offset are in UTC, unless they are dates."""
    has_percent_signs: bool
    """Whether some cells are written like 5%, which is read as 0.05."""
    is_by_month: bool
    """Whether the dates name months, as 2025-02 does. Each is then given as its first day."""


def read_dated_table(source: Path | pd.DataFrame, options: ReadOptions, *, has_sides: bool = False) -> DatedTable:
    """Read a column for each name, or rows of a date, a ticker and a number. Raise `PriceError` if that fails.

    With `has_sides`, the numbers are positions, and a column of text may say which of them are short.
    """
    with located(str(source) if isinstance(source, Path) else "the DataFrame"):
        sheets = sheets_in(source, options) if isinstance(source, Path) else {"": TypedSheet.of(source)}
        found = [(sheet, head) for sheet in sheets.values() if (head := _head_of(sheet, options))]
        if len(found) != 1:
            raise FileProblem(f"it holds {len(found) or 'no'} tables of dates and numbers; {_EXAMPLE}")
        sheet, head = found[0]
        return _read(sheet.table(head.separator, head.sample[0], head.width), head, options, has_sides)


def _head_of(sheet: Sheet, options: ReadOptions) -> Head | None:
    try:
        return find_head(sheet, options)
    except NoPrices:
        return None


def _read(table: Table, head: Head, options: ReadOptions, has_sides: bool) -> DatedTable:
    columns = range(head.width)
    named = (column for column in columns if (name := role_of(head.name(column))) and name.role == "date")
    date = next((column for column in columns if head.mostly(column, is_date)), next(named, 0))
    texts = [column for column in columns if column != date and not head.mostly(column, is_number)]
    clock = next((column for column in texts if head.mostly(column, is_clock)), None)
    ticker = ticker_column([head.name(column) for column in columns])
    if ticker not in texts and head.width > 3:  # among many tickers, one may well be called SYMBOL or NAME
        ticker = None
    notes = [
        column for column in texts if head.values[column] and not any(map(_is_meant_as_number, head.values[column]))
    ]
    # pandas writes the numbers of the rows into a first column that has no name.
    numeric = [
        column
        for column in columns
        if column not in (date, clock, ticker, *notes)
        and (head.name(column) or (head.values[column] and column > date))
    ]
    if not numeric or (ticker is not None and numeric[1:]):
        raise FileProblem(f"it has {len(numeric)} columns of numbers{' beside the tickers' * bool(numeric)}", head.line)
    stamps = parse_times(table.column(date), None if clock is None else table.column(clock), options)
    rows = _dated_rows(table, head, date, numeric, np.isnat(stamps.times))
    times, offsets = stamps.times[rows], stamps.offsets[rows]
    is_zoned = not np.isnat(offsets).any() and (times != times.astype("datetime64[D]")).any()
    index = pd.DatetimeIndex(times - offsets, tz="UTC") if is_zoned else pd.DatetimeIndex(times)
    values = _numbers(table, head, numeric, rows, options)
    for column in notes if has_sides and len(numeric) == 1 else ():
        apply_sides(table.column(column, rows), head.name(column), values[:, 0])
    if ticker is None:
        frame = pd.DataFrame(values, index, [head.name(column) for column in numeric])
        _refuse_repeats(index, table.lines[rows])
    else:
        names = [text.strip() for text in table.column(ticker, rows).texts.to_pylist()]
        _refuse_repeats(pairs := pd.MultiIndex.from_arrays([index, names]), table.lines[rows])
        frame = pd.Series(values[:, 0], pairs).unstack()
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise FileProblem(f"two columns are headed {listed(repeated)}; {_EXAMPLE}", head.line)
    has_signs = any("%" in group.shape for column in numeric for group in table.column(column, rows).groups)
    spellings = [spelling(group.shape) for group in table.column(date, rows).groups]
    is_by_month = all(each and each.days and not any(day.day for day in each.days.values()) for each in spellings)
    return DatedTable(frame.sort_index(), has_signs, is_by_month)


def _is_meant_as_number(text: str) -> bool:
    return bool(is_number(text) or _FAILED.fullmatch(text.strip()))


def _dated_rows(table: Table, head: Head, date: int, numeric: list[int], has_no_date: np.ndarray) -> Rows:
    """Return the rows that have a date. Blank rows, notes and totals are skipped, but not a date that is misspelled."""
    for row in map(table.row, np.flatnonzero(has_no_date).tolist()):
        is_labelled = row.cell(date) and not re.search(r"\d", row.cell(date))
        if not is_labelled and any(is_number(row.cell(column)) for column in numeric) and row.cells != _names(head):
            raise FileProblem(f"{quoted(row.cell(date))} is not a date", row.line)
    if not len(rows := np.flatnonzero(~has_no_date)):
        raise FileProblem(f"it has no dates; {_EXAMPLE}")
    for row in map(table.row, rows[table.widths[rows] > head.width].tolist()):
        if any(row.cells[head.width :]):
            advice = f"put quotes around values with {head.separator!r}"
            raise FileProblem(f"the row is longer than the header; {advice}", row.line)
    return rows


def _names(head: Head) -> list[str]:
    return head.names.cells if head.names else []


def _numbers(table: Table, head: Head, numeric: list[int], rows: Rows, options: ReadOptions) -> Floats:
    columns, values = [table.column(column, rows) for column in numeric], []
    for column, cells in zip(numeric, columns, strict=True):
        for row in (int(each.rows[0]) for each in cells.groups if _FAILED.fullmatch(each.shape)):
            if not is_missing(text := cells.text(row)):
                raise FileProblem(f"{quoted(text)} is not a number; correct or empty the cell", cells.line(row))
        mark = options.decimal or decimal_mark(cells, columns, head.separator, None)
        values.append(parse_numbers(cells, mark, column=head.label(column)))
    return np.stack(values, axis=1)


def _refuse_repeats(keys: "pd.Index[str] | pd.DatetimeIndex | pd.MultiIndex", lines: Rows) -> None:
    if (is_repeated := keys.duplicated()).any():
        raise FileProblem("an earlier row has the same date; keep one of them", int(lines[is_repeated.argmax()]))
