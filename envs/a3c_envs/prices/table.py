"""Text cut into rows and cells, with every row's line number and length.

`pandas.read_csv` reports neither, and they are what tells a shifted or cut-off row from a sound one.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from a3c_envs.prices.cells import MAX_CELL_BYTES, Cells, Indices
from a3c_envs.prices.errors import FileProblem

SEPARATORS = (",", ";", "\t", "|", " ")
_UNIT_SEPARATOR = "\x1f"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def first_rows(text: str, separator: str, limit: int | None = 160) -> list[Row]:
    """The rows that are not blank. Each line is cut on its own, so that a stray quote in a title harms no other."""
    rows = []
    for number, line in enumerate(islice(_lines(text), limit), start=1):
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            continue
        cells = [cell.strip() for cell in cells]
        if any(cells):
            rows.append(Row(number, cells))
    return rows


def _lines(text: str) -> Iterator[str]:
    return (match.group() for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


class Table:
    """The rows from `first_line` on, as offsets into one buffer: a million rows make no Python objects."""

    def __init__(self, text: str, separator: str, first_line: int) -> None:
        self.ends_mid_line = not text.endswith("\n")
        body = text[sum(map(len, islice(_lines(text), first_line - 1))) :]
        if '"' in body or separator == " " or not separator.isascii():
            body, lines = _unquote(body, separator, first_line)
            separator = _UNIT_SEPARATOR
        else:
            lines = None
        data = body.removesuffix("\n").encode() + b"\n" + bytes(MAX_CELL_BYTES)
        self._buffer = np.frombuffer(data, np.uint8)
        # Cell i lies between bounds i and i + 1.
        self._bounds = np.r_[-1, np.flatnonzero((self._buffer == ord(separator)) | (self._buffer == ord("\n")))]
        row_ends = np.flatnonzero(self._buffer[self._bounds] == ord("\n"))
        self._first_cells = np.r_[0, row_ends[:-1]]
        self.widths: Indices = row_ends - self._first_cells
        self.lines: Indices = first_line + np.arange(len(row_ends)) if lines is None else lines

    def column(self, index: int, rows: Indices | None = None) -> Cells:
        """One column of the given rows. A row that is too short has a blank there."""
        chosen = slice(None) if rows is None else rows
        widths = self.widths[chosen]
        cells = self._first_cells[chosen] + np.minimum(index, widths - 1)
        starts = self._bounds[cells] + 1
        lengths = np.where(index < widths, self._bounds[cells + 1] - starts, 0)
        return Cells(self._buffer, starts, lengths, self.lines[chosen])

    def row(self, index: int) -> Row:
        first = self._first_cells[index]
        bounds = self._bounds[first : first + self.widths[index] + 1].tolist()
        cells = [self._buffer[start + 1 : end].tobytes().decode().strip() for start, end in pairwise(bounds)]
        return Row(int(self.lines[index]), cells)


def _unquote(body: str, separator: str, first_line: int) -> tuple[str, Indices]:
    """Rewrite the rows with a separator that needs no quotes."""
    reader = csv.reader(_lines(body), delimiter=separator, skipinitialspace=True)
    rows: list[str] = []
    lines = [first_line]
    try:
        for cells in reader:
            row = _UNIT_SEPARATOR.join(cells)
            if "\n" in row:
                _refuse_swallowed_rows(row, separator, lines[-1])
                row = row.replace("\n", " ")
            rows.append(row)
            lines.append(first_line + reader.line_num)
    except csv.Error:
        raise FileProblem("a quote opens here and is never closed", lines[-1]) from None
    return "\n".join(rows) + "\n", np.array(lines[:-1])


def _refuse_swallowed_rows(row: str, separator: str, line: int) -> None:
    """A note may span lines, but an unclosed quote takes the bars below it into one cell."""
    if re.search(rf"\n[^\n]*\d{re.escape(separator)}\s*\d[^\n]*(\n|$)", row):
        raise FileProblem("a quote opens here and is not closed on this line", line)
