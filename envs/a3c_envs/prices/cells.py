"""A column of text, grouped by shape so that it can be read exactly and fast.

A cell's shape is its text with every digit made 0: `$1,234.50` is `$0,000.00`. A column has only a few shapes, so
each is parsed once in Python, and NumPy does the arithmetic on the digits of all its cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

MAX_CELL_BYTES = 96
"""Longer cells are neither numbers nor dates, and are compared by this much of their start."""

_ZERO = ord("0")
_MISSING = {"", "null", "nan", "na", "n/a", "n.a.", "#n/a", "#n/a n/a", "#nv", "#н/д", "none", "nil", "nat", "<na>"}
_MISSING |= {"\\n", "k.a.", "n/d", "nd", "н/д", "b/d", "missing", "undefined"}


def is_missing(text: str) -> bool:
    text = text.strip().casefold()
    return text in _MISSING or not text.strip("-.?$ \u2013\u2014\u2212\uff0d")


@dataclass(frozen=True)
class Group:
    """The cells of one shape."""

    shape: str
    rows: Indices
    digits: Bytes
    """`[cells, digits in the shape]`, each 0 to 9."""

    def integer(self, places: range) -> Indices:
        """The number that these digits spell in each cell; 0 for none."""
        value = np.zeros(len(self.rows), np.int64)
        for place in places:
            value *= 10
            value += self.digits[:, place]
        return value


@dataclass(frozen=True)
class Cells:
    buffer: Bytes
    """UTF-8, with `MAX_CELL_BYTES` of padding at the end."""
    starts: Indices
    lengths: Indices
    lines: Indices

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Cells":
        encoded = [text.encode() for text in texts]
        lengths = np.array([len(text) for text in encoded], np.int64)
        buffer = np.frombuffer(b"".join(encoded) + bytes(MAX_CELL_BYTES), np.uint8)
        return cls(buffer, lengths.cumsum() - lengths, lengths, np.arange(1, len(texts) + 1))

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, row: int) -> str:
        start = self.starts[row]
        return self.buffer[start : start + self.lengths[row]].tobytes().decode().strip()

    def line(self, row: int) -> int:
        return int(self.lines[row])

    @cached_property
    def groups(self) -> list[Group]:
        """One group a shape, in the order of their first rows."""
        characters = self._characters()
        digits = characters - np.uint8(_ZERO)
        is_digit = digits < 10
        shapes = characters - digits * is_digit
        groups = []
        for rows in _equal_rows(shapes):
            shape = shapes[rows[0]].tobytes().rstrip(b"\0").decode(errors="replace").strip()
            if self.lengths[rows[0]] >= MAX_CELL_BYTES:
                shape += "\u2026"
            groups.append(Group(shape, rows, digits[rows][:, is_digit[rows[0]]]))
        return groups

    def rows_by_text(self) -> dict[str, Indices]:
        found: dict[str, list[Indices]] = {}
        for rows in _equal_rows(self._characters()):
            found.setdefault(self.text(rows[0]), []).append(rows)
        return {text: np.sort(np.concatenate(parts)) for text, parts in found.items()}

    def _characters(self) -> Bytes:
        """`[cells, width]`, padded with zero bytes to whole 8-byte words."""
        width = min(MAX_CELL_BYTES, -(-int(self.lengths.max(initial=1)) // 8) * 8)
        characters: Bytes = sliding_window_view(self.buffer, width)[self.starts]
        characters *= np.arange(width, dtype=np.uint8) < np.minimum(self.lengths, width).astype(np.uint8)[:, None]
        return characters


def _equal_rows(characters: Bytes) -> list[Indices]:
    if not len(characters):
        return []
    varying = [word for word in characters.view(np.uint64).T if (word != word[0]).any()]
    if not varying:
        return [np.arange(len(characters))]
    order = np.lexsort(varying)
    changes = np.logical_or.reduce([np.diff(word[order]) != 0 for word in varying])
    return sorted(np.split(order, np.flatnonzero(changes) + 1), key=lambda rows: int(rows[0]))


_ZEROED = str.maketrans("123456789", "0" * 9)


def shape_of(text: str) -> str:
    return text.strip().translate(_ZEROED)
