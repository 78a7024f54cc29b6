"""An executor decides where whole runs take place: a sweep's trials, `--seeds`, or a walk-forward's folds."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from a3c.config import Config

_POLL_SECONDS = 0.1


class Job(NamedTuple):
    """The call `function(stop, *configs)`, which trains each config in its `run_dir`. It must be picklable.

    The configs stand apart from the function's other arguments, so that an executor can move their paths to another
    machine. They all read the same input files.
    """

    number: int
    """The number of the trial, the seed or the fold, by which the caller knows the job."""
    function: Callable[..., Any]
    configs: Sequence[Config]


def with_fixed_threads(config: Config) -> Config:
    """Set `threads` for a run that shares its machine with others, so that `algo=auto` does not take all the cores."""
    return config.updated({"threads": config.threads})


class Executor:
    """Runs one job after another in this process, which pays for its imports and its fork server once.

    Subclasses run several at a time, in other processes or on Ray. Every job ends soon after `stop` is set.
    """

    def __init__(self, stop: threading.Event | None = None) -> None:
        self.stop = stop or threading.Event()

    def slots(self) -> int:
        """Return how many jobs may be under way at once."""
        return 1

    def submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(job.function(self.stop, *job.configs))
        except Exception as error:
            future.set_exception(error)
        return future

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Future[Any]]]:
        """Yield each job's number and future as it ends. No job starts once `stop` is set.

        The next job is taken from `jobs` only when a slot is free, so it may depend on the results so far.
        """
        waiting, running = iter(jobs), dict[Future[Any], int]()
        while True:
            if len(running) < self.slots() and not self.stop.is_set() and (job := next(waiting, None)):
                running[self.submit(job)] = job.number
            elif running:
                for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    yield running.pop(future), future
            else:
                return

    def close(self) -> None:
        """Set `stop`, and wait for the jobs that are still under way."""
        self.stop.set()
