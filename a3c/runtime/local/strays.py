"""End the processes that a worker's envs started, such as simulators, however the worker ended.

Run as a script, this does so for the workers of a main process that was killed. So it imports nothing of ours.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

MARK = "A3C_WORKER"
"""An environment variable, which names the worker that a program descends from."""


def end_strays(workers: Mapping[str, int]) -> None:
    """`workers` has their process ids by mark. A fork stays in their group; a daemon leaves it, but is marked."""
    import psutil

    for group in workers.values() if hasattr(os, "killpg") else ():
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for process in psutil.process_iter() if workers else ():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK) in workers:
                process.kill()


class Guardian:
    """A small process that outlives this one just long enough to do that."""

    def __init__(self) -> None:
        self._workers: dict[str, int] = {}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, mark: str, worker: int) -> None:
        self._workers[mark] = worker
        self._tell()

    def clear_up(self, *marks: str) -> None:
        """After those workers have ended."""
        end_strays({mark: self._workers.pop(mark) for mark in marks})
        self._tell()

    def _tell(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.write(f"{' '.join(f'{mark}:{pid}' for mark, pid in self._workers.items())}\n".encode())

    def close(self) -> None:
        self.clear_up(*self._workers)
        with self._process:
            self._process.kill()


def _guard() -> None:
    latest = ""
    for line in sys.stdin:  # until the main process is gone
        latest = line
    end_strays({mark: int(pid) for mark, pid in (each.split(":") for each in latest.split())})


if __name__ == "__main__":
    _guard()
