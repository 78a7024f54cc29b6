"""The code that runs inside a worker process."""

import multiprocessing
import os
import random
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from a3c.experience import Rollout
from a3c.runtime.local.channel import Message, MessageQueue, SpinWaiter
from a3c.runtime.local.launching import detach_from_terminal, die_with_parent
from a3c.runtime.local.shared_state import RunOver, SharedState
from a3c.runtime.packed_worker import PackedWorker
from a3c.runtime.supervision import Failure
from a3c.support.memory import SharedArrays, disown_shared_blocks
from a3c.support.streams import forgiving_output


@dataclass
class WorkerArguments:
    index: int
    seed: tuple[int, ...]
    packed: PackedWorker
    state: SharedState
    slots: SharedArrays
    queue: MessageQueue
    control: Connection
    """The worker receives the numbers of free slots here, and sends a `Failure` if it fails."""
    calls: Connection
    """The worker receives env calls here: the list of earlier ones, if there are any, then each new one."""
    has_earlier_calls: bool
    environ: dict[str, str]
    has_own_core: bool


def slot_rollouts(slots: SharedArrays) -> list[Rollout]:
    return [Rollout(**fields) for fields in slots.arrays["rollouts"].values()]


def limit_threads_and_seed(seed: tuple[int, ...]) -> None:
    """Give this process one thread, and global random streams of its own for envs that use them."""
    torch.set_num_threads(1)  # first: after a fork, a parallel op would hang
    threadpool_limits(1)
    seed_global_rngs(int(np.random.SeedSequence(seed).generate_state(1)[0]))


def seed_global_rngs(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@contextmanager
def own_random_streams() -> Iterator[None]:
    """Restore the global random generators afterwards.

    Training envs may draw from them, so other play that is timed by the clock would keep a seeded run from being
    reproducible.
    """
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextmanager
def as_child_process(environ: dict[str, str]) -> Iterator[None]:
    """Set up a process that holds envs for the main process and must not outlive it. Wrap its whole life."""
    detach_from_terminal()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    die_with_parent()
    disown_shared_blocks()
    multiprocessing.current_process().daemon = False  # so that an env may start processes
    os.environ.update(environ)  # the fork server still has the variables of the first run
    with forgiving_output():
        yield


def run_worker(job: WorkerArguments) -> None:
    with as_child_process(job.environ):
        worker = None
        try:
            limit_threads_and_seed(job.seed)
            worker = job.packed.unpack()
            beat = job.state.heartbeat(job.index)
            sent, _, calls_sent = (row.data for row in job.slots.arrays["counts"])
            calls_made = 0
            earlier_calls = job.calls.recv() if job.has_earlier_calls else ()
            worker.open(job.seed, beat, earlier_calls, job.state.heartbeat(job.index, counts_steps=True))
            rollouts, version = slot_rollouts(job.slots), None
            for slot in _free_slots(job, beat):
                while calls_made < calls_sent[0]:
                    worker.call_envs(job.calls.recv())
                    calls_made += 1
                version = job.state.fetch(worker.weights, version)
                entries = worker.produce(rollouts[slot], version, job.state.progress)
                sent[0] += 1  # first, because a message longer than the pipe is not written until the learner reads
                job.queue.put(Message(slot, [None if isinstance(entry, Rollout) else entry for entry in entries]))
        except RunOver:
            pass
        except Exception as error:
            job.state.set_leaving(job.index, True)  # before the main process hears of it
            with suppress(OSError):
                job.control.send(Failure.of(error))
        finally:
            job.state.set_leaving(job.index, True)
            if worker is not None:
                with suppress(Exception):
                    worker.close()


def _free_slots(job: WorkerArguments, beat: Callable[[], None]) -> Iterator[int]:
    """Yield each slot that the learner frees, until the run is over. The heartbeat goes on during the wait."""
    (sent, freed, _), waiter = (row.data for row in job.slots.arrays["counts"]), SpinWaiter(job.has_own_core)
    sleep = partial(job.control.poll, 0.1)
    with suppress(EOFError, OSError):
        while True:
            beat()
            if waiter.wait(lambda: freed[0] > sent[0], sleep):
                if not (ticket := job.control.recv_bytes()):
                    break
                yield ticket[0]
