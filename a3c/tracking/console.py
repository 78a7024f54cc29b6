"""Show a run's progress on standard error: a bar in a terminal, and plain lines elsewhere."""

import math
import sys
import time
from contextlib import ExitStack
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from a3c.support.streams import forgiving
from a3c.tracking.budget import Budget

_BAR_EVERY_SECONDS = 0.25
_LINE_EVERY_SECONDS = 5.0


class ConsoleProgress:
    """Shows the progress of one run, until `cleanup` closes."""

    def __init__(self, budget: Budget, cleanup: ExitStack) -> None:
        self._budget, self._due = budget, 0.0
        self._bar: Progress | None = None
        self._stream = forgiving(sys.stderr)
        if self._stream.isatty():
            columns = BarColumn(bar_width=16), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
            console = Console(file=self._stream)
            self._bar = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("starting", total=1)
            cleanup.enter_context(self._bar)

    def show(self, env_steps: int, train_seconds: float, mean_reward: float | None) -> None:
        now, budget = time.monotonic(), self._budget
        if now < self._due or not train_seconds:
            return
        self._due = now + (_BAR_EVERY_SECONDS if self._bar else _LINE_EVERY_SECONDS)
        env_steps = int(min(env_steps, budget.steps))
        progress, rate = min(budget.progress(env_steps, train_seconds), 1), env_steps / train_seconds
        left = timedelta(seconds=round(min(train_seconds / progress - train_seconds, 1e9))) if progress else "-"
        reward = "-" if mean_reward is None else f"{mean_reward:.4g}"
        text = f"{rate:,.{0 if rate >= 10 else 1}f} steps/s  reward {reward}  {left} left"
        if self._bar:
            self._bar.update(self._task, completed=progress, description=text, refresh=True)
        else:
            total = f"/{budget.steps:,}" if math.isfinite(budget.steps) else ""
            print(f"{env_steps:,}{total} steps  {text}", file=self._stream, flush=True)
