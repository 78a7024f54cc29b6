"""Print trading results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from a3c.reporting.terminal import plain, print_table
from a3c.tracking.run_folder import REPORT_FILE
from a3c.trading.reporting import tables

REFIT_SENTENCE = "Refitted on all the dates, so there is no verdict. The predict command gives its orders."
_COLOURS = {"edge": "bold green", "worse": "bold red", "inconclusive": "bold yellow"}


def print_result(result: Mapping[str, Any]) -> None:
    """Print a run's summary, an evaluation or a walk-forward result."""
    console = Console(soft_wrap=True)
    if "verdict" in result:
        period = result["period"]
        console.print(plain(f"Test dates: {period['first']} to {period['last']}, after costs"))
        print_table(tables.ticker_table(result))
        print_table(tables.strategy_table(result, (*tables.BRIEF, "exposure")))
        if "capacity" in result:
            print_table(tables.capacity_table(result))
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
    if result.get("output_dir") and Path(result["output_dir"], REPORT_FILE).exists():
        console.print(plain(f"Report, beside the trades and the equity: {Path(result['output_dir'], REPORT_FILE)}"))
