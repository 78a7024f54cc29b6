"""Print trading results. Text from users' files is never read as markup or as terminal codes."""

import sys
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from a3c.trading import tables
from a3c.user_text import printable

_MAX_ROWS = 40
REFIT_SENTENCE = "Refitted on all the dates, so there is no verdict. The predict command gives its orders."
_COLOURS = {"edge": "bold green", "worse": "bold red", "inconclusive": "bold yellow"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def print_table(table: tables.Table, *, max_rows: int | None = _MAX_ROWS) -> None:
    """A long table keeps its first rows and its last, which is the total."""
    rows = table.rows
    if max_rows is not None and len(rows) > max_rows:
        rows = [*rows[: max_rows - 2], [f"({len(rows) - max_rows + 1} more)"], rows[-1]]
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(table.header):
        if index:
            shown.add_column(plain(heading), justify="right", overflow="fold")
        else:
            shown.add_column(plain(heading), overflow="fold", no_wrap=max(len(row[0]) for row in rows) <= 24)
    for row in rows:
        shown.add_row(*map(plain, row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    console.print()
    console.print(plain(table.title, "bold"), soft_wrap=True)
    console.print(shown)


def print_result(result: Mapping[str, Any]) -> None:
    """Print a run's summary, an evaluation or a walk-forward result."""
    console = Console(soft_wrap=True)
    if "verdict" in result:
        period = result["period"]
        console.print(plain(f"Test dates: {period['first']} to {period['last']}, after costs"))
        print_table(tables.ticker_table(result))
        print_table(tables.strategy_table(result, (*tables.BRIEF, "exposure")))
        if "folds" in result:
            print_table(tables.fold_table(result), max_rows=None)
            print_table(tables.seed_table(result), max_rows=None)
        console.print()
        if "benchmark" in result:
            console.print(plain(tables.benchmark_sentence(result)))
    if "validation" in result:
        console.print(plain(f"Validation Sharpe ratio: {tables.validation_text(result['validation'])}."))
    for note in result.get("notes", []):
        console.print(plain(f"Note: {note}"))
    for finding in result.get("findings", []):
        console.print(plain(f"Check: {finding['text']}", "red" if finding["blocks_edge"] else "yellow"))
    if "verdict" in result:
        console.print(plain(result["verdict"]["sentence"], _COLOURS[result["verdict"]["outcome"]]))
    elif "validation" in result:
        console.print(plain("The test dates were not run; evaluate runs them."))
    elif result.get("refit"):
        console.print(plain(REFIT_SENTENCE))
    if result.get("output_dir"):
        console.print(plain(f"Trades and equity: {result['output_dir']}"))
