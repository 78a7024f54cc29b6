"""Where local trials run."""

import threading
from concurrent.futures import Future
from typing import Protocol

from a3c.sweeps.job import TrialJob, TrialOutcome, run_job


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many trials may be under way at once."""

    def submit(self, job: TrialJob, stop: threading.Event) -> Future[TrialOutcome]:
        """Have `run_job(job)` called. The future must end soon after `stop` is set.

        An exception in it counts as a failed trial, or as an interrupted one once `stop` is set.
        """


class InProcessExecutor:
    """One trial after another in this process, which pays for its imports and its fork server once."""

    slots = 1

    def submit(self, job: TrialJob, stop: threading.Event) -> Future[TrialOutcome]:
        future: Future[TrialOutcome] = Future()
        future.set_result(run_job(job, stop))
        return future
