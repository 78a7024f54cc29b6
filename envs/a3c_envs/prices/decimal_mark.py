"""Whether 1,234 is a thousand or one, decided from the whole file."""

import numpy as np

from a3c_envs.prices.cells import Cells
from a3c_envs.prices.errors import FileProblem, quoted
from a3c_envs.prices.numbers import MARKS, first_ambiguous, parse_numbers, proven_mark


def decimal_mark(cells: Cells, neighbours: list[Cells], separator: str, local_mark: str | None) -> str:
    """The column's decimal mark.

    `neighbours` are the file's other columns, most trusted first. `local_mark` is usual in the header's language.
    """
    if mark := proven_mark(cells):
        return mark
    row = first_ambiguous(cells)
    if row is None:
        return "."
    for neighbour in neighbours:
        if mark := proven_mark(neighbour):
            return mark
    if mark := _mark_without_leaps(cells):
        return mark
    text = cells.text(row)
    if local_mark == "." or any(sign in text for sign in "$£¥₩"):
        return "."
    if local_mark == "," and "," in text:
        return ","
    if local_mark is None and "." in text and separator != ";":
        return "."  # What every program writes, unless it is set to a language that would also use semicolons.
    raise FileProblem(
        f"{quoted(text)} may have a decimal mark or a thousands mark, and nothing else in the file tells; "
        "set data.decimal='.' or data.decimal=','",
        cells.line(row),
    )


def _mark_without_leaps(cells: Cells) -> str | None:
    """998 followed by 1.002 has crossed a thousand; it has not fallen to a thousandth."""
    smooth = []
    for mark in MARKS:
        values = parse_numbers(cells, mark)
        leaps = np.abs(np.diff(np.log10(values[values > 0])))
        if leaps.max(initial=0) < 2:
            smooth.append(mark)
    return smooth[0] if len(smooth) == 1 else None
