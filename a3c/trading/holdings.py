"""What the user really holds: a CSV file of tickers and shares, with a row for the cash."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from a3c.errors import InputError
from a3c.user_text import listed

_TICKER_HEADERS, _SHARES_HEADERS = ("ticker", "symbol"), ("shares", "quantity", "qty")
_EXAMPLE = "it should have the header ticker,shares, a row such as AAPL,10 for each holding, and one such as cash,2500"


@dataclass(frozen=True)
class Holdings:
    shares: dict[str, float]
    """By ticker, as the prices spell it. A short position is negative."""
    cash: float


def read_holdings(path: Path, tickers: Sequence[str]) -> Holdings:
    """Rows of one ticker, such as its lots, add up."""
    import pandas as pd

    try:
        table = pd.read_csv(
            path, sep=None, engine="python", dtype=str, na_filter=False, header=None, encoding="utf-8-sig"
        )
    except OSError as error:
        raise InputError(f"--holdings: {path}: {error.strerror}") from None
    except Exception as error:  # pandas passes on the errors of csv and of the codecs, besides its own
        raise InputError(f"--holdings: {path} is not a UTF-8 table ({error}); {_EXAMPLE}") from None
    header, *rows = ([str(cell).strip() for cell in row] for row in table.to_numpy())
    places = [
        next((at for at, name in enumerate(header) if name.casefold() in names), None)
        for names in (_TICKER_HEADERS, _SHARES_HEADERS)
    ]
    if places[0] is None or places[1] is None:
        raise InputError(f"--holdings: {path} has the header {listed(header)}; {_EXAMPLE}")
    has_semicolons = b";" in path.read_bytes().partition(b"\n")[0]
    known = {"cash": "", "$cash": ""} | {ticker.casefold(): ticker for ticker in tickers}
    rows = [[row[places[0]], row[places[1]]] for row in rows if any(row)]
    if unknown := [name for name, _ in rows if name.casefold() not in known]:
        raise InputError(f"--holdings: there are no prices for {listed(unknown)}; list only what this agent manages")
    amounts: dict[str, float] = {}
    for name, text in rows:
        if has_semicolons and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text):
            raise InputError(
                f"--holdings: in a file with semicolons, {text} may be thousands; write it without a point"
            )
        amounts[known[name.casefold()]] = amounts.get(known[name.casefold()], 0) + _number(text, name, path)
    if "" not in amounts:
        name = "$cash" if known["cash"] else "cash"
        raise InputError(f"--holdings: {path} does not say how much cash there is; add a row such as {name},0")
    return Holdings(cash=amounts.pop(""), shares=amounts)


def _number(text: str, name: str, path: Path) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f"--holdings: {path} has {text!r} for {listed([name])}; write a plain number, such as 1250.5")
