"""Where a run's time went."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from a3c.experience import Timing


@dataclass
class TimeSpent:
    """Seconds. Those of the workers are summed over all of them."""

    env: float = 0.0
    acting: float = 0.0
    worker_learning: float = 0.0
    worker_waiting: float = 0.0
    learning: float = 0.0
    bookkeeping: float = 0.0
    learner_waiting: float = 0.0
    person: float = 0.0
    """Waiting for a person, which is in none of the others."""

    def add(self, timing: Timing) -> None:
        self.env += timing.env
        self.acting += timing.acting
        self.worker_learning += timing.learning
        self.worker_waiting += timing.waiting

    def summary(self) -> dict[str, Any]:
        """Each side's shares of its own time, and the side that the other one waits for more."""
        workers = _shares(env=self.env, acting=self.acting, learning=self.worker_learning, waiting=self.worker_waiting)
        learner = _shares(learning=self.learning, bookkeeping=self.bookkeeping, waiting=self.learner_waiting)
        bottleneck = "learner" if workers["waiting"] > learner["waiting"] else "workers"
        person = {"person_seconds": self.person} if self.person else {}
        return {"workers": workers, "learner": learner, "bottleneck": bottleneck, **person}


def shares_in_words(time_spent: Mapping[str, Any]) -> list[str]:
    return [
        f"{side}: {', '.join(f'{name} {share:.0%}' for name, share in time_spent[side].items() if share)}"
        for side in ("workers", "learner")
    ]


def _shares(**seconds: float) -> dict[str, float]:
    total = sum(seconds.values()) or 1.0
    return {name: round(value / total, 3) for name, value in seconds.items()}
