"""The state that the main process shares with all its workers. It has no locks, since a worker may be killed."""

import threading
import time
from collections.abc import Callable

import numpy as np

from a3c.models.network import PolicyNetwork
from a3c.support.memory import SharedArrays
from a3c.support.trees import Array, ArraySpec

_WRITING = -1
_BEATS, _LEAVING, _STEPS = range(3)  # the columns of a worker's heartbeats


class RunOver(BaseException):
    """Raised inside a worker to make it exit. It is not an `Exception`, since it is no failure."""


def _fence() -> None:
    """Keep this thread's earlier reads and writes before its later ones, as other cores see them. Arm reorders them.

    Python has no fence of its own, but releasing a lock and then taking it again is one. No other thread or process
    has this lock, so it can never wait.
    """
    lock = threading.Lock()
    with lock:
        pass
    with lock:
        pass


class SharedState:
    """The latest weights, the run's progress, and each worker's heartbeat.

    The weights are under a sequence lock: a reader checks their version before and after it copies them.
    """

    def __init__(self, weight_count: int, workers: int) -> None:
        self._shared = SharedArrays(
            {
                "weights": ArraySpec((weight_count,), np.float32),
                "version": ArraySpec((), np.int64),
                "progress": ArraySpec((), np.float64),
                "closing": ArraySpec((), np.bool_),
                "heartbeats": ArraySpec((workers, 8), np.int64),  # a cache line each
            }
        )

    def publish(self, policy: PolicyNetwork | None, version: int, progress: float) -> None:
        arrays = self._shared.arrays
        arrays["progress"][()] = progress
        if policy is not None:
            weights = policy.flat_weights()  # first, so that readers do not wait for a GPU
            arrays["version"][()] = _WRITING
            _fence()
            arrays["weights"][:] = weights
            _fence()
            arrays["version"][()] = version

    def fetch(self, weights: Array, held_version: int | None) -> int:
        """Bring `weights` up to date and return their version. A copy that a write overlapped is made again."""
        arrays = self._shared.arrays
        while True:
            version = int(arrays["version"])
            if version == _WRITING:
                if arrays["closing"]:  # the write may never be finished
                    raise RunOver
                time.sleep(1e-5)
                continue
            if version != held_version:
                _fence()
                weights[:] = arrays["weights"]
                _fence()
                held_version = None
            if arrays["version"] == version:
                return version

    @property
    def progress(self) -> float:
        return float(self._shared.arrays["progress"])

    def announce_closing(self) -> None:
        self._shared.arrays["closing"][()] = True

    def heartbeat(self, worker: int, counts_steps: bool = False) -> Callable[[], None]:
        """Return a function that counts a heartbeat of `worker`, and raises `RunOver` once the run has ended."""
        column = _STEPS if counts_steps else _BEATS
        counter = self._shared.arrays["heartbeats"][worker, column:].data  # a memoryview is quicker than NumPy
        closing = self._shared.arrays["closing"].reshape(1).data

        def beat() -> None:
            counter[0] += 1
            if closing[0]:
                raise RunOver

        return beat

    def set_leaving(self, worker: int, is_leaving: bool) -> None:
        self._shared.arrays["heartbeats"][worker, _LEAVING] = is_leaving

    def is_leaving(self, worker: int) -> bool:
        """Return whether `worker` is closing its envs before it exits."""
        return bool(self._shared.arrays["heartbeats"][worker, _LEAVING])

    def beats(self, worker: int) -> int:
        counts = self._shared.arrays["heartbeats"][worker]
        return int(counts[_BEATS] + counts[_STEPS])

    def steps(self) -> int | None:
        """Return how often the workers have stepped their batches of envs, or None if none has shown life yet."""
        counts = self._shared.arrays["heartbeats"].sum(0)
        return int(counts[_STEPS]) if counts[_BEATS] else None
