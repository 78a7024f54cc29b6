"""Read what the user holds: a table of tickers and shares with a row for the cash, in any format that prices have."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias
from unicodedata import category

import numpy as np
import pandas as pd

from a3c.trading.data.loading import as_input_error
from a3c_envs.arrays import Floats
from a3c_envs.prices import PriceError, ReadOptions
from a3c_envs.prices.cells import Cells, is_missing
from a3c_envs.prices.errors import FileProblem, listed, located, quoted
from a3c_envs.prices.formats import sheets_in
from a3c_envs.prices.joining import ticker_key
from a3c_envs.prices.names import plain, role_of, ticker_column
from a3c_envs.prices.numbers import is_number, parse_numbers, proven_mark
from a3c_envs.prices.sides import LETTERS, LONG, SHORT, SIDE_HEADER
from a3c_envs.prices.table import Row, Sheet, Table, TypedSheet
from a3c_envs.prices.time_shapes import is_date

_SHARES = re.compile(r"(numberof|noof)?(shares|quantity|qty|qtyquantity|units|position|stuck|stucke|anzahl)(held)?")
_NO_SIDE = re.compile(r"term|period|gain|rating|recommend|signal")
"""The headers of columns whose `Short` or `Sell` means something else."""
_BOUGHT_ON = re.compile(r"acqui|purchase|bought|open|entry|trade|lot|kauf")
_VALUE = re.compile(r"(market|current|mktvalmarket)?value(usd|eur|gbp)?")
_CURRENCY = re.compile(r"currency(code|primary)?|ccy|curr?|wahrung|devise")
_CASH = re.compile(r"cash(balance|(and)?cashinvestments|(and)?cashequivalents)?")
_TOTAL = re.compile(r"((account|grand|portfolio|sub)?totals?|sum|summe|gesamt)")
_EXAMPLE = "it should have the header ticker,shares, a row such as AAPL,10 for each holding, and one such as cash,2500"
GivenHoldings: TypeAlias = "str | os.PathLike[str] | Mapping[str, float] | pd.Series[float] | pd.DataFrame"


class Holdings(NamedTuple):
    shares: dict[str, float]
    """The shares of each ticker, as the prices spell it. A short position is negative."""
    cash: float


def read_holdings(given: GivenHoldings, tickers: Sequence[str]) -> Holdings:
    """Read the holdings. Rows of one ticker, such as its lots, add up, and titles, notes and totals are skipped."""
    source = os.fspath(given) if isinstance(given, str | os.PathLike) else f"the {type(given).__name__}"
    with as_input_error(PriceError, key="--holdings"), located(source):
        found = [each for sheet in _sheets_of(given) if (each := _find_table(sheet))]
        if len(found) != 1:
            raise FileProblem(f"it holds {len(found) or 'no'} tables of tickers and shares; {_EXAMPLE}")
        return _holdings_in(*found[0], tickers)


def _sheets_of(given: GivenHoldings) -> Iterable[Sheet]:
    if isinstance(given, str | os.PathLike):
        return sheets_in(Path(given).expanduser(), ReadOptions()).values()
    if isinstance(given, Mapping | pd.Series):
        rows = [(str(ticker), shares) for ticker, shares in given.items()]
        return [TypedSheet.of(pd.DataFrame(rows, columns=["ticker", "shares"]))]
    if not isinstance(given, pd.DataFrame):
        raise FileProblem("give a dict of shares by ticker with the cash, a DataFrame or a file")
    is_by_ticker = given.index.dtype.kind == "O" and given.index.nlevels == 1 and given.index.name is None
    return [TypedSheet.of(given.rename_axis("ticker") if is_by_ticker else given)]


def _find_table(sheet: Sheet) -> tuple[Table, Row, str, int, int] | None:
    """Return the sheet's table of holdings with its header, separator, and columns of names and shares."""
    for separator, rows in sheet.first_rows(None):
        for index, header in enumerate(rows[:-1]):
            # `Position` may head the shares or their sides, so a column of numbers comes first.
            claims = _columns(header, _SHARES)
            claims.sort(key=lambda column: not any(is_number(row.cell(column)) for row in rows[index + 1 :]))
            if (names := ticker_column(header.cells)) is not None and claims:
                return sheet.table(separator, rows[index + 1], len(header.cells)), header, separator, names, claims[0]
        has_cash = any(len(row.cells) == 2 and _CASH.fullmatch(plain(row.cells[0])) for row in rows)
        if has_cash and is_number(rows[0].cell(1)):
            return sheet.table(separator, rows[0], 2), Row(0, ["ticker", "shares"]), separator, 0, 1
    return None


def _columns(header: Row, names: re.Pattern[str]) -> list[int]:
    return [column for column, cell in enumerate(header.cells) if names.fullmatch(plain(cell))]


def _holdings_in(
    table: Table, header: Row, separator: str, names: int, shares: int, tickers: Sequence[str]
) -> Holdings:
    known = {ticker_key(ticker): ticker for ticker in tickers}
    values = min(_columns(header, _VALUE), default=None)
    # This maps the column and then the row of each amount to its ticker, or to None for cash.
    owners: dict[int, dict[int, str | None]] = {shares: {}}
    unknown: dict[str, int] = {}
    for index, row in enumerate(map(table.row, range(len(table.lines)))):
        name, has_amount = row.cell(names), is_number(row.cell(shares))
        if ticker_key(name) in known:
            owners[shares][index] = known[ticker_key(name)]
        elif _CASH.fullmatch(plain(name)):  # A broker gives the cash a value, and a quantity of 1 or none.
            column = shares if values is None or (has_amount and is_missing(row.cell(values))) else values
            owners.setdefault(column, {})[index] = None
        else:
            if has_amount and not any(_TOTAL.fullmatch(plain(cell)) for cell in (name, row.cells[0])):
                unknown.setdefault(name, row.line)
            continue
        if any(row.cells[len(header.cells) :]):
            raise FileProblem(
                f"the row is longer than the header; put quotes around values with {separator!r}", row.line
            )
    if unknown:
        raise FileProblem(
            f"there are no prices for {listed(list(unknown))}; list only what this agent manages", min(unknown.values())
        )
    amounts: dict[str | None, float] = {}
    held = {index: (owner, table.row(index)) for by_row in owners.values() for index, owner in by_row.items()}
    others = [column for column in range(len(header.cells)) if column not in (names, shares, values)]
    _refuse_several_dates(held.values(), header, others)
    _refuse_several_currencies([row for _, row in held.values()], header)
    short = _short_lines([row for owner, row in held.values() if owner is not None], header, others)
    for column, by_row in owners.items():
        found = _amounts(table, column, np.array(list(by_row), np.int64), header, separator) if by_row else np.empty(0)
        for (index, owner), amount in zip(by_row.items(), found, strict=True):
            amounts[owner] = amounts.get(owner, 0) + float(-abs(amount) if table.lines[index] in short else amount)
    if None not in amounts:
        raise FileProblem(f"it does not say how much cash there is; add a row such as {'$' * ('cash' in known)}cash,0")
    return Holdings({ticker: amount for ticker, amount in amounts.items() if ticker is not None}, amounts[None])


def _refuse_several_dates(held: Collection[tuple[str | None, Row]], header: Row, columns: list[int]) -> None:
    """Refuse one holding under two dates. Those of lots would add up, but snapshots would not."""
    for column in (column for column in columns if not _BOUGHT_ON.search(plain(header.cell(column)))):
        first, name = dict[str | None, str](), role_of(header.cell(column))
        for owner, row in held:
            text = row.cell(column)
            is_dated = is_date(text) and (not is_number(text) or (name and name.role == "date"))
            if is_dated and first.setdefault(owner, text) != text:
                raise FileProblem(
                    f"{quoted(owner or 'cash')} is listed for both {first[owner]} and {text}; keep only the latest"
                    " date's rows, or head the column `Purchase date` if the rows are lots that add up",
                    row.line,
                )


def _refuse_several_currencies(rows: list[Row], header: Row) -> None:
    """The prices state no currency, so nothing could be converted."""
    codes = [
        {row.cell(column).upper() for row in rows if not is_missing(row.cell(column))}
        for column in _columns(header, _CURRENCY)
    ]
    signs = {sign for row in rows for cell in row.cells if is_number(cell) for sign in cell if category(sign) == "Sc"}
    for found in (each for each in (*codes, signs) if len(each) > 1):
        raise FileProblem(f"it has amounts in {listed(sorted(found))}; give them all in the currency of the prices")


def _short_lines(rows: list[Row], header: Row, columns: list[int]) -> set[int]:
    """Return the lines of short positions. Some brokers write positive quantities, beside a column of any name."""
    lines = set()
    for column in (column for column in columns if not _NO_SIDE.search(plain(header.cell(column)))):
        letters = LETTERS if column in _columns(header, SIDE_HEADER) else {}
        sides = [letters.get(word := plain(row.cell(column)), word) for row in rows]
        if letters or any(map(SHORT.fullmatch, sides)):
            for row, side in zip(rows, sides, strict=True):
                if SHORT.fullmatch(side):
                    lines.add(row.line)
                elif not LONG.fullmatch(side):
                    raise FileProblem(f"{quoted(row.cell(column))} is not a side; write long or short", row.line)
    return lines


def _amounts(table: Table, column: int, rows: np.ndarray, header: Row, separator: str) -> Floats:
    cells = table.column(column, rows)
    values = parse_numbers(cells, _decimal_mark(cells, table, separator))
    for row in (row for row in range(len(cells)) if np.isnan(values[row]) or "%" in cells.text(row)):
        raise FileProblem(
            f"{quoted(cells.text(row))} in column {quoted(header.cell(column))} is not a number like the others;"
            " write one such as 1250.5",
            cells.line(row),
        )
    return values


def _decimal_mark(cells: Cells, table: Table, separator: str) -> str:
    """Return the decimal mark. Unlike prices, the amounts are unrelated, so only their spelling can tell it."""
    if mark := proven_mark([cells, *map(table.column, range(len(table.columns)))]):
        return mark
    # Where the comma is the decimal mark, spreadsheets do not separate cells with it.
    for row in range(len(cells)) if separator != "," else ():
        if re.search(r"\d[.,]\d", text := cells.text(row)) and is_number(text):
            raise FileProblem(
                f"{quoted(text)} may have a decimal mark or a thousands mark; write it with no mark or four decimals",
                cells.line(row),
            )
    return "."
