# ruff: noqa: RUF001
"""Numbers as people write them: either decimal mark, thousands marks, currencies and K/M/B."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from a3c_envs.prices.cells import Cells, Group, is_missing, shape_of
from a3c_envs.prices.errors import FileProblem, quoted
from a3c_envs.prices.series import Floats

MARKS = (".", ",")
_POWERS = {
    **dict.fromkeys(("k", "tsd", "tys", "тыс", "к", "千", "천"), 3),
    **dict.fromkeys(("万", "萬", "만"), 4),
    **dict.fromkeys(("m", "mn", "mio", "mln", "млн", "м"), 6),
    **dict.fromkeys(("亿", "億", "억"), 8),
    **dict.fromkeys(("b", "bn", "mrd", "mld", "млрд"), 9),
    "t": 12,
    "%": -2,
    "": 0,
}
_CURRENCY = re.compile(
    r"(?:us|hk|nt|nz|[acrs])?\$|[€£¥₩₽₹₺₿円元원株주]|zł|(?:руб|rs)\.?|р\.|"
    r"usdt?|eur|gb[px]|chf|pln|rub|jpy|krw|cny|rmb|hkd|inr|cad|aud|sek|nok|dkk"
)
_EXACT_DIGITS = 15  # An integer this long, scaled by a power of ten up to 22, is correctly rounded.


class _Reading(NamedTuple):
    """How to turn a shape's digits into a number."""

    sign: int
    digits: int
    power: int
    exponent_sign: int
    grouped: bool


@lru_cache(maxsize=4096)
def _reading(shape: str, mark: str) -> _Reading | None:
    text = unicodedata.normalize("NFKC", shape).casefold().replace("−", "-").replace("’", "'")
    text = _CURRENCY.sub("", text.removeprefix("=").strip("'\"")).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    other = "," if mark == "." else r"\."
    match = re.fullmatch(
        rf"(?P<sign>[-+]?) ?(?P<whole>0*|0{{1,3}}(?P<gap>[{other} '])(?:00(?P=gap))*000(?:(?P=gap)000)*)"
        rf"(?:[{mark}](?P<fraction>0*))?(?:e(?P<exponent>[-+]?0{{1,3}}))? ?(?:(?P<suffix>[^\W\d]+|%)\.?)?",
        text,
    )
    if not match or (match["suffix"] or "") not in _POWERS or text.count("0") != shape.count("0"):
        return None
    decimals = len(match["fraction"] or "")
    digits = match["whole"].count("0") + decimals
    if not digits:
        return None
    exponent_sign = 0 if not match["exponent"] else -1 if "-" in match["exponent"] else 1
    power = _POWERS[match["suffix"] or ""] - decimals
    return _Reading(-1 if match["sign"] == "-" else 1, digits, power, exponent_sign, bool(match["gap"]))


def is_number(text: str) -> bool:
    shape = shape_of(text)
    return any(_reading(shape, mark) for mark in MARKS)


def _misfit(group: Group, mark: str) -> int | None:
    """The first row that is not a number with this decimal mark."""
    reading = _reading(group.shape, mark)
    if reading is None:
        return int(group.rows[0])
    if reading.grouped and not group.digits[:, 0].all():  # 0,125 has no thousands.
        return int(group.rows[group.digits[:, 0].argmin()])
    return None


def proven_mark(cells: Cells) -> str | None:
    """The decimal mark that most of the column's telling cells need."""
    votes = dict.fromkeys(MARKS, 0)
    for group in cells.groups:
        fitting = [mark for mark in MARKS if _misfit(group, mark) is None]
        if len(fitting) == 1:
            votes[fitting[0]] += len(group.rows)
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def first_ambiguous(cells: Cells) -> int | None:
    """The first row whose value depends on the decimal mark."""
    for group in cells.groups:
        with_point, with_comma = (_reading(group.shape, mark) for mark in MARKS)
        if with_point and with_comma and with_point != with_comma:
            return int(group.rows[0])
    return None


def parse_numbers(cells: Cells, mark: str, *, column: str | None = None) -> Floats:
    """NaN where a cell is missing. Other text is an error in a named `column`, and otherwise NaN too."""
    values = np.full(len(cells), np.nan)
    for group in cells.groups:
        reading, misfit = _reading(group.shape, mark), _misfit(group, mark)
        if reading and misfit is None:
            values[group.rows] = _values(group, reading)
        elif column is not None and misfit is not None and not _stands_for_no_value(group.shape):
            raise _not_a_number(cells, misfit, mark, column)
    values[np.isinf(values)] = np.nan
    return values


def _stands_for_no_value(shape: str) -> bool:
    failed_formula = re.fullmatch(r"#[^\W\d]+(/0)?[!?]|[-+]?inf(inity)?", shape, re.IGNORECASE)
    return is_missing(shape) or bool(failed_formula)


def _not_a_number(cells: Cells, row: int, mark: str, column: str) -> FileProblem:
    text = cells.text(row)
    if is_number(text):
        why = f"does not fit the decimal mark {mark!r}; correct the cell, or set data.decimal"
    else:
        why = "is not a number; correct or empty the cell, or choose another column with data.columns"
    return FileProblem(f"{quoted(text)} in column {column} {why}", cells.line(row))


def _values(group: Group, reading: _Reading) -> Floats:
    if reading.digits <= _EXACT_DIGITS and not reading.exponent_sign:
        whole = reading.sign * group.integer(range(reading.digits))
        scale = float(10 ** abs(reading.power))
        return np.asarray(whole / scale if reading.power < 0 else whole * scale, np.float64)
    power = reading.power + reading.exponent_sign * group.integer(range(reading.digits, group.digits.shape[1]))
    text = np.empty((len(group.rows), reading.digits + 6), np.uint8)
    text[:, : reading.digits] = group.digits[:, : reading.digits] + ord("0")
    text[:, -6] = ord("e")
    text[:, -5] = np.where(power < 0, ord("-"), ord("+"))
    for place in range(4):
        text[:, -1 - place] = np.abs(power) // 10**place % 10 + ord("0")
    with np.errstate(over="ignore"):
        return reading.sign * text.view(f"S{text.shape[1]}")[:, 0].astype(np.float64)
