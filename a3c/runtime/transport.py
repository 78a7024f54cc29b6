"""Transports carry weights from the learner to the workers, and rollouts back."""

import logging
import threading
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, Self

from a3c.errors import InputError, TrainingError
from a3c.experience import Entry
from a3c.models.network import PolicyNetwork
from a3c.runtime.call_log import CallLog
from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.runtime.local.shared_state import RunOver
from a3c.runtime.supervision import Failure
from a3c.runtime.worker import Worker
from a3c.vector.calls import EnvCall

logger = logging.getLogger("a3c")
# An env that raises every few steps has a bug, so after an exception it takes more to show progress.
ROLLOUTS_AFTER_EXCEPTION = 20


class Delivery(NamedTuple):
    """What the learner receives at one time."""

    entries: list[Entry]
    """The entries of one worker's rollout, or in lockstep those of every worker in order."""
    release: Callable[[], None]
    """The learner calls this when it has used the rollouts, so that their workers may collect again."""


class Transport(ABC):
    """Connects a learner to its workers.

    The learner thread calls `publish`, `receive` and `call_envs`. The thread that owns the run calls the rest.
    """

    restarts: int = 0
    env_calls: CallLog
    """The env calls so far. Every new worker replays them before its first rollout."""

    @abstractmethod
    def start(self, max_lag: int) -> None:
        """Start the workers, after a first `publish`. Each may run `max_lag` rollouts ahead; 0 is lockstep."""

    @abstractmethod
    def publish(self, policy: PolicyNetwork | None, version: int, progress: float) -> None:
        """Offer the workers new weights and the run's progress (0..1). A `policy` of None keeps the weights."""

    @abstractmethod
    def receive(self, timeout: float) -> Delivery | None:
        """Return the next delivery, or None if there was none within `timeout` seconds."""

    def steps_taken(self) -> int | None:
        """Return the env steps known of since `start`, delivered or not. It is None until a worker is ready."""
        return None

    def abandon_rollout(self) -> None:  # noqa: B027
        """Make a `receive` that outlasts its timeout return None soon, since the run is ending."""

    def call_envs(self, call: EnvCall) -> None:
        """Have every worker make `call` before the next rollout that it begins."""
        self.env_calls.add(call)

    @abstractmethod
    def supervise(self) -> None:
        """Replace dead and hung workers. Raises `TrainingError` when that does not help."""

    @abstractmethod
    def close(self) -> None:
        """End every worker. Safe to call twice, or without `start`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Pool(Transport):
    """The base of the transports whose workers are other processes, on this machine or on Ray."""

    _max_lag: int

    def __init__(self, count: int, seed: int | tuple[int, ...], timeout_seconds: float, max_restarts: int) -> None:
        if count < 1:
            raise InputError(f"a pool needs at least one worker, got {count}")
        self.env_calls = CallLog()
        self._count, self._timeout = count, timeout_seconds
        self._seed = (seed,) if isinstance(seed, int) else seed
        self._max_restarts, self._streaks = max_restarts, Counter[int]()
        self._round: dict[int, Delivery] = {}  # in lockstep, the deliveries that wait for the other workers'
        self._launching = threading.Lock()  # so that a replacement gets each env call exactly once

    def _count_restart(self, worker: int, failure: Failure, rollouts: int) -> None:
        """Count the restart of a worker that delivered `rollouts`. Raise after too many in a row without progress."""
        if failure.fatal:
            raise failure.fatal(f"worker {worker}: {failure.reason}")
        if rollouts >= (ROLLOUTS_AFTER_EXCEPTION if failure.traceback else 1):
            self._streaks[worker] = 0
        if self._streaks[worker] >= self._max_restarts:
            raise TrainingError(
                f"worker {worker} {failure.reason}, after {self._streaks[worker]} restarts without progress "
                f"(workers.max_restarts)\n{failure.traceback}".rstrip()
            )
        self._streaks[worker] += 1
        self.restarts += 1
        logger.warning("worker %d %s; replacing it", worker, failure.reason)

    @abstractmethod
    def _take(self, timeout: float) -> tuple[int, Delivery] | None:
        """Return the index and the next delivery of any worker that is not yet in `_round`, or None."""

    def receive(self, timeout: float) -> Delivery | None:
        while len(self._round) < self._count:
            if (taken := self._take(timeout)) is None:
                return None
            index, delivery = taken
            if self._max_lag:
                return delivery
            self._round[index] = delivery
        # They go in the workers' order, whichever finished first, so that a run in lockstep is reproducible.
        deliveries = [self._round.pop(index) for index in range(self._count)]

        def release() -> None:
            for delivery in deliveries:
                delivery.release()

        return Delivery([entry for delivery in deliveries for entry in delivery.entries], release)


class InlineTransport(Transport):
    """One worker that runs in the learner's thread: no processes, so a debugger sees everything."""

    def __init__(self, worker: Worker, seed: int | tuple[int, ...] = 0) -> None:
        self._worker, self._seed = worker, seed
        self._rollout = worker.empty_rollout()
        self._unsent: PolicyNetwork | None = None
        self._held = ExitStack()
        self._steps, self._is_abandoned = 0, False
        self.env_calls, self._unmade = CallLog(), deque[EnvCall]()

    def start(self, max_lag: int) -> None:
        self._guard = self._held.enter_context(closing(InlineEnvsGuard()))
        self._unmade.clear()  # the calls so far are made as the worker opens
        self._steps, self._is_abandoned = 0, False
        with self._guard.marking():
            self._worker.open(self._seed, calls=list(self.env_calls), on_step=self._count_step)

    def _count_step(self) -> None:
        self._steps += self._worker.width
        if self._is_abandoned:
            raise RunOver

    def steps_taken(self) -> int:
        return self._steps

    def abandon_rollout(self) -> None:
        self._is_abandoned = True

    def call_envs(self, call: EnvCall) -> None:
        super().call_envs(call)
        self._unmade.append(call)

    def publish(self, policy: PolicyNetwork | None, version: int, progress: float) -> None:
        self._unsent, self._version, self._progress = policy or self._unsent, version, progress

    def receive(self, timeout: float) -> Delivery | None:
        while self._unmade:
            self._worker.call_envs(self._unmade.popleft())
        if self._unsent is not None:
            self._worker.weights[:] = self._unsent.flat_weights()
            self._unsent = None
        with self._guard.marking(), suppress(RunOver):
            return Delivery(self._worker.produce(self._rollout, self._version, self._progress), lambda: None)
        return None

    def supervise(self) -> None:
        """Do nothing: the worker's errors are raised in the learner thread."""

    def close(self) -> None:
        with self._held:
            self._worker.close()
