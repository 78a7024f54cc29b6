"""The words with which a table marks a position as long or short. They match the `plain` form of a cell."""

import re

import numpy as np

from a3c_envs.arrays import Floats
from a3c_envs.prices.cells import Cells, rows_by_text
from a3c_envs.prices.errors import FileProblem, quoted
from a3c_envs.prices.names import plain

SIDE_HEADER = re.compile(r"(position)?side|direction|longshort|ls|buysell|bs")
SHORT = re.compile(r"(short|sell|sold|sld)(short|sale|sell|toopen|toclose|position)?")
LONG = re.compile(r"(long|buy|bought|bot)(long|tocover|toopen|toclose|position)?|cash|margin|")
LETTERS = {"s": "short", "ss": "short", "l": "long", "b": "long"}
"""These count only under a `SIDE_HEADER`. Elsewhere, an S may stand for a stock."""


def apply_sides(cells: Cells, header: str, values: Floats) -> None:
    """Make the values negative, in place, where a column of text says that they are short."""
    letters = LETTERS if SIDE_HEADER.fullmatch(plain(header)) else {}
    for text, rows in rows_by_text(cells.texts).items():
        word = letters.get(plain(text), plain(text))
        if SHORT.fullmatch(word) and "short" in word:
            values[rows] = -np.abs(values[rows])
        elif (SHORT.fullmatch(word) or (letters and not LONG.fullmatch(word))) and (values[rows] > 0).any():
            # A sale may as well leave a smaller long position.
            problem = f"{quoted(text)} does not say whether this is long or short; write that, or give shorts a minus"
            raise FileProblem(f"{problem} and remove the column", cells.line(int(rows[0])))
