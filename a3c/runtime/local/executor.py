"""Train whole runs side by side on this machine, as many as it has the cores for."""

import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Any

from a3c.config import Config
from a3c.runtime.executor import Executor, Job, with_fixed_threads
from a3c.runtime.local.launching import (
    die_with_parent,
    interrupts_blocked,
    process_context,
    safe_child_imports,
    start_fork_server,
)
from a3c.runtime.signals import stop_on_signals
from a3c.support.resources import usable_cores
from a3c.tracking.run_folder import RunFolder

_stop_flag: Any = None


class ProcessExecutor(Executor):
    """Keeps processes that each train many runs, to import torch once. If one dies, only its run is lost.

    The runs are like `config`, and lie in `folder`. The future of a lost run raises `BrokenProcessPool`.
    """

    def __init__(self, stop: threading.Event, config: Config, folder: Path, parallel: int | None) -> None:
        super().__init__(stop)
        self._config, self._folder, self._slots = config, folder, parallel
        self._context = process_context("spawn")
        self._stop_flag = self._context.RawValue("b", 0)  # it has no lock for a killed process to hold
        # Each process has a pool of its own, since one death breaks a whole pool. The key is its latest job.
        self._pools: dict[Future[Any], ProcessPoolExecutor] = {}
        threading.Thread(target=self._pass_on_stop, name="a3c-stop", daemon=True).start()

    def _pass_on_stop(self) -> None:
        self.stop.wait()
        self._stop_flag.value = 1

    def slots(self) -> int:
        """Return how many runs fit at once. With `workers.count: auto` that is one, until a run has chosen a count."""
        if self._slots is None:
            config = self._config
            if config.workers.count == "auto" and (begun := next(self._folder.glob("*/config.yaml"), None)):
                config = RunFolder(begun.parent).read_config()
            if (workers := config.workers).count != "auto":
                cores = usable_cores() if workers.backend == "local" else 0
                self._slots = max(1, cores // (workers.count + config.threads))
        return self._slots or 1

    def submit(self, job: Job) -> Future[Any]:
        if self._slots != 1:  # the runs' progress bars would overwrite each other
            job = job._replace(configs=[config.updated({"log.console": False}) for config in job.configs])
        if (self._slots or 1) > 1:
            job = job._replace(configs=list(map(with_fixed_threads, job.configs)))
        ended = next((future for future in self._pools if future.done()), None)
        pool = self._pools.pop(ended) if ended else ProcessPoolExecutor(1, self._context, _begin, (self._stop_flag,))
        with suppress(BrokenProcessPool), interrupts_blocked(), safe_child_imports():
            future = pool.submit(_run, job)
            self._pools[future] = pool
            return future
        return self.submit(job)  # that process has died

    def close(self) -> None:
        super().close()
        for pool in self._pools.values():
            pool.shutdown()


def _begin(stop_flag: Any) -> None:
    global _stop_flag
    _stop_flag = stop_flag
    die_with_parent()


class _Stop(threading.Event):
    """An event that also counts as set once the main process has raised its flag."""

    def is_set(self) -> bool:
        return super().is_set() or bool(_stop_flag.value)


def _run(job: Job) -> Any:
    with stop_on_signals(stop := _Stop()):
        start_fork_server(job.configs[0])
        return job.function(stop, *job.configs)
