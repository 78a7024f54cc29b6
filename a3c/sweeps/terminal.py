"""Print a sweep's progress and its leaderboard."""

import sys

from rich.console import Console
from rich.table import Column, Table

from a3c.support.notebook import progress_stream
from a3c.support.user_text import as_argument, brief, printable
from a3c.sweeps.local import LocalSweep
from a3c.sweeps.pages import write_sweep_report
from a3c.sweeps.results import BEST_FILE, RESULTS_FILE, best_trial, leaderboard, outcome_in_words
from a3c.sweeps.state import Trial, leaders, ranked
from a3c.tracking.files import warning_of_unwritten_report
from a3c.training.task import task_of

_LEADERBOARD_ROWS = 10


def show_progress(sweep: LocalSweep, trial: Trial) -> None:
    if trial.status == "running":
        values = " ".join(f"{name}={brief(value)}" for name, value in trial.values.items())
        tell(f"Trial {trial.number} of {sweep.count}: {values}")
    elif trial.status == "failed":
        tell(f"warning: trial {trial.number} failed: {trial.error}")
    elif trial.ended and (best := leaders(sweep.trials, sweep.plan.metric.sign)):
        holders = f"{len(best)} trials tie" if best[1:] else f"trial {best[0].number}"
        tell(
            f"  {trial.status} in {trial.seconds:.1f} s: {sweep.plan.metric.name} {brief(trial.score)}"
            f" (best {brief(best[0].score)}, {holders})"
        )


def print_results(sweep: LocalSweep) -> None:
    """Print the leaderboard and the next steps."""
    _print_leaderboard(sweep)
    print(f"All trials: {as_argument(sweep.folder / RESULTS_FILE)}")
    with warning_of_unwritten_report():
        print(f"Report: {as_argument(write_sweep_report(sweep.folder))}")
    if (best := best_trial(sweep.plan, sweep.trials)) is None:
        return
    print(outcome_in_words(sweep.trials, sweep.plan.metric.sign))
    print(f"Train the best config: a3c train --config {as_argument(sweep.folder / BEST_FILE)}")
    purpose = task_of(sweep.plan.config_at(best.point)).display.evaluation_purpose
    print(f"{purpose} the best trial: a3c evaluate {as_argument(sweep.folder / best.run_dirs[0])}")


def _print_leaderboard(sweep: LocalSweep) -> None:
    metric = sweep.plan.metric
    _, names, rows = leaderboard(sweep.folder, ranked(sweep.trials, metric.sign)[:_LEADERBOARD_ROWS], metric.name)
    table = Table(*(Column(printable(name), overflow="fold") for name in names), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 10_000  # in a file, a row is one line
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def tell(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=progress_stream(), flush=True)
