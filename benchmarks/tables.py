"""Markdown tables, printed a row at a time."""

import statistics
from collections.abc import Sequence

from benchmarks.measuring import Measurement


def spread(values: Sequence[float], digits: int = 0) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}-{max(values):,.{digits}f})"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def median_rate(runs: Sequence[Measurement]) -> float:
    return statistics.median(run.rate for run in runs)


def times_and_memory(runs: Sequence[Measurement]) -> tuple[str, str, str]:
    return (
        f"{statistics.median(run.train_seconds for run in runs):.1f}",
        f"{statistics.median(run.command_seconds for run in runs):.1f}",
        f"{max(run.peak_megabytes for run in runs):,.0f}",
    )
