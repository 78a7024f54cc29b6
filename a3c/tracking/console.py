"""Show a run's progress: a bar in a terminal or a notebook, and plain lines on standard error elsewhere."""

import math
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from a3c.support.notebook import NotebookBar, in_notebook
from a3c.support.streams import forgiving
from a3c.tracking.budget import Budget

_BAR_EVERY_SECONDS = 0.25
_LINE_EVERY_SECONDS = 5.0
_FIRST_LINE_SHARE = 0.2
"""The first line with steps comes after this share of the usual gap. Any sooner, its speed would mean nothing."""


class _TerminalBar:
    def __init__(self, stream: TextIO) -> None:
        columns = BarColumn(bar_width=16), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        console = Console(file=stream)
        self._bar = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("starting", total=1)
        self._bar.start()

    def update(self, share: float, text: str) -> None:
        self._bar.update(self._task, completed=share, description=text, refresh=True)

    def close(self) -> None:
        self._bar.stop()


class ConsoleProgress:
    """Shows the progress of one run, until `cleanup` closes. Its first update needs `first_update_at` env steps.

    `start` holds the env steps and the seconds that are already spent, as on cloning. They say nothing about the speed.
    """

    def __init__(
        self, budget: Budget, first_update_at: int, cleanup: ExitStack, start: tuple[int, float] = (0, 0.0)
    ) -> None:
        self._budget, self._first_update_at = budget, first_update_at
        self._start_steps, self._start_seconds = start
        self._shown_at, self._shown_steps = time.monotonic(), 0
        self._began = self._shown_at
        self._bar: _TerminalBar | NotebookBar | None = None
        self._stream = forgiving(sys.stderr)
        if in_notebook() or self._stream.isatty():
            self._bar = NotebookBar() if in_notebook() else _TerminalBar(self._stream)
            cleanup.callback(self._bar.close)

    def show(
        self,
        env_steps: int,
        train_seconds: float,
        score: float | None,
        success: float | None = None,
        label: str = "reward",
    ) -> None:
        now, gap = time.monotonic(), _BAR_EVERY_SECONDS if self._bar else _LINE_EVERY_SECONDS
        env_steps, seconds = int(min(env_steps, self._budget.steps)), max(train_seconds - self._start_seconds, 0)
        env_steps = env_steps if seconds and env_steps > self._start_steps else 0
        are_first_steps = env_steps and not self._shown_steps and (self._bar or seconds > _FIRST_LINE_SHARE * gap)
        if now < self._shown_at + gap and not are_first_steps:
            return
        self._shown_at, self._shown_steps = now, env_steps
        progress = min(self._budget.progress(env_steps, train_seconds), 1)
        if env_steps:
            text = self._figures(env_steps, seconds, progress, _score(label, score, success))
        else:
            awaited = "waiting for the envs' first steps" if seconds else "starting the envs"
            text = f"{awaited}  {_clock_time(now - self._began)}"
        if self._bar:
            self._bar.update(progress, text)
        else:
            print(text, file=self._stream, flush=True)

    def _figures(self, env_steps: int, seconds: float, progress: float, state: str) -> str:
        rate, limit = (env_steps - self._start_steps) / seconds, self._budget.steps
        total = f"/{limit:,}" if math.isfinite(limit) and not self._bar else ""
        if (wait := (self._first_update_at - env_steps) / rate) > _LINE_EVERY_SECONDS:
            state = f"first update in {_clock_time(wait)}"
        gained = progress - self._budget.progress(self._start_steps, self._start_seconds)
        left = _clock_time(seconds * (1 - progress) / max(gained, 1e-12))
        return f"{env_steps:,}{total} steps  {rate:,.{0 if rate >= 10 else 1}f} steps/s  {state}  {left} left"


def _score(label: str, score: float | None, success: float | None) -> str:
    if score is None:
        return f"{label} -"
    return f"{label} {score:.4g}" + ("" if success is None else f"  success {success:.0%}")


def _clock_time(seconds: float) -> timedelta:
    return timedelta(seconds=round(min(seconds, 1e9)))
