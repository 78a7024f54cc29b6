"""Several threads inside one kernel. Each runs all of it on its share of the work, and they wait at barriers."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types

from a3c.kernels.compiling import DoubleRows, Float32Rows, IntRows, inner
from a3c.kernels.simd import LANES, call, instruction
from a3c.kernels.workspace import Workspace, aligned_zeros

_SLOTS = 16  # this gives each thread two cache lines, so that no two threads write to one
_SPINS = 20_000  # a waiting thread spins this often before it yields its core
_LINGERING = 2000  # a finished helper yields its core this often, for about a millisecond, before it sleeps
_ABANDONED = 1  # this slot of the first thread's arrivals says that the caller was interrupted

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
binding.add_symbol("a3c_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)


class TeamThread(NamedTuple):
    """The first argument of a kernel that a `ThreadTeam` runs. The three arrays have a row for each thread."""

    rank: int
    arrivals: IntRows
    """How many barriers each thread has reached."""
    sums: DoubleRows
    """Each thread's part of the sums over a batch, such as the loss."""
    gradients: Float32Rows
    """Each thread's part of the gradient. There is one row for all if the threads train different weights."""
    space: Workspace


class ThreadTeam:
    """Runs kernels on `size` threads, of which the caller is the first. Results never depend on timing.

    The threads share out the samples of a batch. In a team that `splits_weights`, each takes all the samples through
    weights of its own instead, which then stay in its core's cache.
    """

    def __init__(self, size: int, weights: int, workspace: Callable[[], Workspace], splits_weights: bool) -> None:
        self.size, self._sums = size, np.zeros((size, _SLOTS))
        self._arrivals = np.zeros((size, _SLOTS), np.int64)
        gradients = aligned_zeros(1 if splits_weights else size, -(-weights // LANES) * LANES)
        self._threads = [TeamThread(rank, self._arrivals, self._sums, gradients, workspace()) for rank in range(size)]
        self._jobs: list[SimpleQueue[Callable[[], object] | None]] = [SimpleQueue() for _ in range(size - 1)]
        helpers = [threading.Thread(target=_help, args=(jobs,), name="a3c-kernel", daemon=True) for jobs in self._jobs]
        for helper in helpers:
            helper.start()
        self.close = weakref.finalize(self, _dismiss, self._jobs, helpers)

    def run(
        self,
        kernel: Callable[Concatenate[TeamThread, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call `kernel` on every thread. It must begin with a `barrier`, return if that fails, and end with one."""
        self._settle()
        try:
            for jobs, thread in zip(self._jobs, self._threads[1:], strict=True):
                jobs.put(partial(kernel, thread, *arguments, **keywords))
            return kernel(self._threads[0], *arguments, **keywords)
        except BaseException:  # after Ctrl-C, the helpers that have started would wait for ever
            self._arrivals[0, _ABANDONED] = 1
            raise

    def _settle(self) -> None:
        """After an abandoned call, wait for the helpers to leave it."""
        if self._jobs and self._arrivals[0, _ABANDONED]:
            for jobs in self._jobs:
                jobs.put((idle := threading.Event()).set)
                idle.wait()
            self._arrivals[:] = 0

    def totals(self) -> list[float]:
        """Return each of the sums, added up over the threads."""
        totals: list[float] = (self._sums[0] if self.size == 1 else self._sums.sum(0)).tolist()
        return totals


def _help(jobs: "SimpleQueue[Callable[[], object] | None]") -> None:
    while job := jobs.get():
        with suppress(TypeError):  # the caller has the same arguments, and raises it
            job()


def _dismiss(queues: Sequence["SimpleQueue[Any]"], helpers: Sequence[threading.Thread]) -> None:
    for jobs, helper in zip(queues, helpers, strict=True):
        jobs.put(None)
        if helper is not threading.current_thread():
            helper.join()


@instruction(types.int64, types.CPointer(types.int64), types.int64)
def _read(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.load_atomic(builder.gep(pointer, [offset]), "acquire", 8)


@instruction(types.none, types.CPointer(types.int64), types.int64, types.int64)
def _write(builder: Any, pointer: Any, offset: Any, value: Any) -> None:
    builder.store_atomic(value, builder.gep(pointer, [offset]), "release", 8)


@instruction(types.none)
def _yield_core(builder: Any) -> None:
    call(builder, "a3c_give_way", ir.IntType(32))


@inner
def barrier(arrivals: IntRows, rank: int) -> bool:
    """Wait until every thread has come this far, and its writes are visible. Returns False if the caller has left."""
    count, spins = _read(arrivals, rank * _SLOTS) + 1, 0
    _write(arrivals, rank * _SLOTS, count)
    for other in range(len(arrivals)):
        while _read(arrivals, other * _SLOTS) < count:
            spins += 1
            if spins > _SPINS:
                if _read(arrivals, _ABANDONED):
                    return False
                _yield_core()
    return True


@inner
def linger(arrivals: IntRows, rank: int) -> None:
    """Keep a helper awake until the caller is in the next kernel, if that is soon: waking it would take longer."""
    for _ in range(_LINGERING if rank else 0):
        if _read(arrivals, 0) > _read(arrivals, rank * _SLOTS):
            break
        _yield_core()


@inner
def team_total(sums: DoubleRows, slot: int) -> float:
    """Add up one of the sums over the threads. They must have passed a barrier since they wrote it."""
    total = 0.0
    for rank in range(len(sums)):
        total += sums[rank, slot]
    return total


@inner
def splits_weights(thread: TeamThread) -> bool:
    return len(thread.gradients) < len(thread.arrivals)


@inner
def gradient_row(thread: TeamThread) -> int:
    return 0 if splits_weights(thread) else thread.rank


@inner
def share(thread: TeamThread, count: int, unit: int) -> tuple[int, int]:
    """Return the start and end of the thread's share of `count` things, which are handed out `unit` at a time."""
    units, size = (count + unit - 1) // unit, len(thread.arrivals)
    return min(units * thread.rank // size * unit, count), min(units * (thread.rank + 1) // size * unit, count)
