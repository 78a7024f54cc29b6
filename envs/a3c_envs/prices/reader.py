"""The steps from a path to its price series."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from a3c_envs.prices.cells import Indices
from a3c_envs.prices.cleaning import RawBars, clean
from a3c_envs.prices.columns import Columns, find_columns
from a3c_envs.prices.decimal_mark import decimal_mark
from a3c_envs.prices.decoding import read_text
from a3c_envs.prices.errors import FileProblem, NoBars, PriceError, listed
from a3c_envs.prices.files import price_files, resolve, ticker_of
from a3c_envs.prices.header import Head, find_head
from a3c_envs.prices.names import PRICE_ROLES
from a3c_envs.prices.numbers import parse_numbers
from a3c_envs.prices.options import ReadOptions
from a3c_envs.prices.rows import find_bar_rows
from a3c_envs.prices.series import Floats, PriceSeries
from a3c_envs.prices.table import Table
from a3c_envs.prices.times import parse_times


def read_prices(path: str | Path | None = None, options: ReadOptions | None = None) -> list[PriceSeries]:
    """Read a price file, a folder of them or, by default, the sample: one series a ticker, sorted by ticker.

    Raises `PriceError` rather than guess where a file can be read in two ways.
    """
    path, options = resolve(path), options or ReadOptions()
    wanted = {ticker.casefold() for ticker in options.tickers}
    sources: dict[str, Path] = {}
    found: list[PriceSeries] = []
    empty: dict[str, PriceError] = {}
    for file in price_files(path, options):
        try:
            for ticker, bars, warnings, in_utc in _read_file(file, options, named_by_file=file != path):
                if ticker in sources:
                    raise FileProblem(f"{listed([ticker])} is also in {sources[ticker]}; keep a ticker in one file")
                sources[ticker] = file
                if wanted and ticker.casefold() not in wanted:
                    continue
                try:
                    found.append(clean(ticker, bars, warnings, adjust=options.adjust, in_utc=in_utc))
                except NoBars as problem:
                    empty[ticker] = _located(file, problem)
        except FileProblem as problem:
            raise _located(file, problem) from None

    present = {ticker.casefold() for ticker in sources}
    if absent := [ticker for ticker in options.tickers if ticker.casefold() not in present]:
        raise PriceError(f"{path}: data.tickers names {listed(absent)}, but there is only {listed(sorted(sources))}")
    if empty and (wanted or not found):
        raise next(iter(empty.values()))
    found.sort(key=lambda series: series.ticker)
    if empty:
        found[0] = replace(found[0], warnings=(*found[0].warnings, f"left out {listed(list(empty))}: no usable bars"))
    return found


def _located(file: Path, problem: FileProblem) -> PriceError:
    return PriceError(f"{file}{f', line {problem.line}' if problem.line else ''}: {problem}")


def _read_file(
    file: Path, options: ReadOptions, *, named_by_file: bool
) -> Iterator[tuple[str, RawBars, list[str], bool]]:
    """Each ticker's name, rows and warnings so far, and whether its times are in UTC."""
    text, guessed_encoding = read_text(file, options.encoding)
    head = find_head(text, options)
    columns = find_columns(head, options)
    table = Table(text, head.separator, head.sample[0].line)
    del text
    clocks = None if columns.time is None else table.column(columns.time)
    stamps = parse_times(table.column(columns.date), clocks, options)
    bar_rows = find_bar_rows(table, head, columns, stamps)
    rows = bar_rows.rows
    numbers = _read_numbers(table, rows, head, columns, options)
    _void_cut_price(table, rows, columns, numbers)
    lines, times = table.lines[rows], stamps.times[rows]
    features = {name: numbers[column] for name, column in columns.features.items()}

    parts = list(_split_by_ticker(table, rows, columns))
    for ticker, roles, selection in parts:
        warnings = [*columns.warnings, *bar_rows.warnings]
        if not ticker or (named_by_file and len(parts) == 1):
            ticker = ticker_of(file)
        elif guessed_encoding and not ticker.isascii():
            warnings.append(
                f"the ticker's name was decoded as {guessed_encoding}; if it looks wrong, set data.encoding"
            )
        bars = RawBars(lines, times, {role: numbers[column] for role, column in roles.items()}, features)
        yield ticker, bars.take(selection), warnings, stamps.in_utc


def _read_numbers(table: Table, rows: Indices, head: Head, columns: Columns, options: ReadOptions) -> dict[int, Floats]:
    used = columns.numeric
    others = [c for c in range(head.width) if c not in (*used, columns.date, columns.time, columns.ticker)]
    neighbours = [table.column(column, rows) for column in used]
    neighbours += [table.column(column, rows[:1000]) for column in others]
    numbers = {}
    for column, cells in zip(used, neighbours, strict=False):
        mark = options.decimal or decimal_mark(cells, neighbours, head.separator, columns.local_mark)
        numbers[column] = parse_numbers(cells, mark, column=head.label(column))
    return numbers


def _void_cut_price(table: Table, rows: Indices, columns: Columns, numbers: dict[int, Floats]) -> None:
    """A download that stopped inside its last price leaves 12 of 124.06, and no line end."""
    if not table.ends_mid_line or len(rows) < 2 or rows[-1] != len(table.lines) - 1:
        return
    column = int(table.widths[-1]) - 1
    if any(roles.get(role) == column for roles in columns.values.values() for role in PRICE_ROLES):
        before, last = (table.row(row) for row in rows[-2:])
        same_ticker = columns.ticker is None or before.cell(columns.ticker) == last.cell(columns.ticker)
        shorter = len(last.cell(column)) < len(before.cell(column))
        if same_ticker and shorter and numbers[column][-1] < numbers[column][-2] / 5:
            numbers[column][-1] = np.nan


def _split_by_ticker(
    table: Table, rows: Indices, columns: Columns
) -> Iterator[tuple[str, dict[str, int], Indices | slice]]:
    """Each ticker's name ("" if the file gives none), its columns, and its places among `rows`."""
    if columns.ticker is None or len(columns.values) > 1:
        for ticker, roles in columns.values.items():
            yield ticker, roles, slice(None)
        return
    (roles,) = columns.values.values()
    cells = table.column(columns.ticker, rows)
    by_ticker = cells.rows_by_text()
    if "" in by_ticker and len(by_ticker) > 2:
        raise FileProblem(
            "the ticker is blank; fill it in, or choose another column with data.columns.ticker",
            cells.line(by_ticker[""][0]),
        )
    if "" in by_ticker:  # One name, written only once.
        yield max(by_ticker), roles, slice(None)
        return
    for ticker, selection in by_ticker.items():
        yield ticker, roles, selection
