"""How far a run has come. Every schedule, cadence and ending reads that here, whether the run counts steps or time."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple, Self, TypeAlias

from a3c.config.schema import CoreConfig


class Share(NamedTuple):
    """An interval that is one of `parts` equal parts of a timed run, whose steps are not known in advance."""

    parts: int


Interval: TypeAlias = int | Share
"""How often something is due: a number of env steps, or a share of the run."""


class Position(NamedTuple):
    """A point of a run."""

    env_steps: int
    progress: float
    """The share of the budget that is spent. The last update may take it beyond 1."""

    def has_crossed(self, interval: Interval | None, earlier: "Position") -> bool:
        """Return whether a multiple of `interval` lies after `earlier`, and no later than this point."""
        if isinstance(interval, Share):
            return int(self.progress * interval.parts) > int(earlier.progress * interval.parts)
        return interval is not None and self.env_steps // interval > earlier.env_steps // interval


@dataclass(frozen=True)
class Budget:
    """The env steps and the seconds that a run may train for. It ends with whichever is spent first."""

    steps: float = math.inf
    seconds: float = math.inf

    @classmethod
    def limited_to(cls, total_steps: int | None, total_minutes: float | None) -> Self:
        return cls(total_steps or math.inf, 60 * (total_minutes or math.inf))

    @classmethod
    def of(cls, config: CoreConfig) -> Self:
        return cls.limited_to(config.step_limit, config.total_minutes)

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.seconds)

    @property
    def key(self) -> str:
        """The key that a user raises for a longer run."""
        limits = {"total_steps": self.steps, "total_minutes": self.seconds}
        return " or ".join(key for key, limit in limits.items() if math.isfinite(limit))

    def progress(self, env_steps: int, seconds: float) -> float:
        return max(env_steps / self.steps, seconds / self.seconds)

    def expected_steps(self, env_steps: int, seconds: float) -> int:
        """Return the env steps at which the run will end, if it goes on at its mean speed so far."""
        if not self.is_timed:
            return int(self.steps)
        return max(round(env_steps / (self.progress(env_steps, seconds) or 1)), 1)

    def part(self, parts: int, most_steps: float = math.inf, most_seconds: float = math.inf) -> Interval:
        """Return the interval that cuts the run into that many `parts`, or into more if those would be too long.

        A timed run is not held to `most_steps`, so that the trials of a sweep log equally often whatever their speed.
        """
        if self.is_timed:
            return Share(max(parts, math.ceil(self.seconds / most_seconds)))
        return int(min(max(self.steps // parts, 1), most_steps))

    def __str__(self) -> str:
        minutes = f"{self.seconds / 60:g} minute{'s' * (self.seconds != 60)}"
        limits = {minutes: self.seconds, f"{self.steps:,} steps": self.steps}
        return " or ".join(text for text, limit in limits.items() if math.isfinite(limit))


class TrainingClock:
    """The wall-clock time that a run has trained for. Any thread may read it."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._running_since: float | None = None
        self._lock = threading.Lock()
        self.paused_seconds = 0.0
        """The time that has been spent in `paused`."""

    @property
    def is_running(self) -> bool:
        return self._running_since is not None

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._seconds + (0.0 if self._running_since is None else perf_counter() - self._running_since)

    def run_from(self, seconds: float) -> None:
        with self._lock:
            self._seconds, self._running_since = seconds, perf_counter()

    def hold_at(self, seconds: float) -> None:
        with self._lock:
            self._seconds, self._running_since = seconds, None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the time of this block, such as a wait for a person, out of the training time and its budget."""
        was_running, seconds, began = self.is_running, self.seconds, perf_counter()
        self.hold_at(seconds)
        try:
            yield
        finally:
            self.paused_seconds += perf_counter() - began
            if was_running:
                self.run_from(seconds)
