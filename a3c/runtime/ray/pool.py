"""Workers as Ray actors, on this machine or a cluster."""

import logging
import time
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import torch

from a3c.config.sections import WorkersConfig
from a3c.errors import InputError
from a3c.experience import Entry, Rollout
from a3c.models.network import PolicyNetwork
from a3c.runtime.packed_worker import pickled_worker
from a3c.runtime.ray.actor import WorkerActor, expanded
from a3c.runtime.ray.cluster import cause_of, connected, node_cpus, ray
from a3c.runtime.ray.files import user_modules
from a3c.runtime.supervision import EXIT_GRACE_SECONDS, Failure, HangDetector
from a3c.runtime.transport import Delivery, Pool
from a3c.runtime.worker import Worker
from a3c.vector.calls import EnvCall

logger = logging.getLogger("a3c")

_CHECK_EVERY_SECONDS = 0.5
_SLOW_START_SECONDS = 30.0
_NETWORK_SECONDS = 10.0


class _Actor:
    """The handle on one worker actor.

    The learner thread requests and takes its rollouts. The supervising thread only checks its health.
    """

    def __init__(self, handle: Any, opening: Any, seed: tuple[int, ...], cpus: int, timeout: float, steps: int) -> None:
        self.handle, self.seed, self.cpus = handle, seed, cpus
        self.opened, self.delivered = False, 0
        self.unsent_calls: list[EnvCall] = []
        self.version: int | None = None
        self.requests: deque[Any] = deque()
        self.failure: Failure | None = None
        self.busy_since = time.monotonic()
        self._opening, self._timeout, self._steps = opening, timeout, steps
        self._hang_detector, self._idle_checks = HangDetector(0, timeout), 0

    def request(self, weights: Any, version: int, progress: float) -> None:
        if not self.requests:
            self.busy_since = time.monotonic()
        self.requests.append(self.handle.produce.remote(weights, version, progress, self.unsent_calls))
        self.version, self.unsent_calls = version, []

    def take(self) -> list[Entry] | None:
        entries = self._result(self.requests.popleft())
        if self.failure:
            return None
        self.delivered, self.busy_since = self.delivered + 1, time.monotonic()
        return [expanded(entry) if isinstance(entry, Rollout) else entry for entry in entries]

    def check_opening(self) -> None:
        if _finished(self._opening):
            self._result(self._opening)
            # The actor times its own steps. This detector catches an actor whose whole process is frozen.
            self._hang_detector = HangDetector(-1, self._timeout * (self._steps + 1) + _NETWORK_SECONDS)
            self.opened = self.failure is None
        elif self._hang_detector.check(0):
            self.failure = Failure("did not start: no CPU of the cluster became free, or making its envs hung")

    def check_for_hang(self) -> None:
        newest = list(self.requests.copy())[-1:]
        self._idle_checks += not newest or _finished(newest[0])  # waiting for the learner counts as being alive
        if failure := self._hang_detector.check(self.delivered + self._idle_checks):
            self.failure = failure

    def _result(self, reference: Any) -> Any:
        try:
            result = ray.get(reference, timeout=self._timeout + _NETWORK_SECONDS)
        except ray.exceptions.RayError as error:
            result = Failure(f"was lost ({cause_of(error)})")
            if self.opened and time.monotonic() - self.busy_since > self._timeout:
                result = Failure(f"hung for more than {self._timeout:g} s (workers.timeout_seconds), or was lost")
        if isinstance(result, Failure):
            self.failure = result
        return result


class RayPool(Pool):
    """Runs `count` copies of `worker` as actors, seeded as in `WorkerPool`, and replaces those that are lost."""

    def __init__(self, worker: Worker, count: int, seed: tuple[int, ...], settings: WorkersConfig) -> None:
        super().__init__(count, seed, settings.timeout_seconds, settings.max_restarts)
        shared: list[torch.Tensor] = []
        pickled, modules = pickled_worker(worker, shared), user_modules()
        if shared:
            raise InputError("this worker uses shared memory, which Ray's nodes lack; set workers.backend to local")
        self._steps = worker.steps
        self._unsent: PolicyNetwork | None = None
        self._weights: Any = None
        self._actors: list[_Actor] = []
        self._ready: deque[_Actor] = deque()
        self._unreleased = [0] * count
        self._check_at, self._warn_once = 0.0, cache(logger.warning)
        # Joining now refuses a wrong address before the run folder is written.
        with ExitStack() as connection:
            connection.enter_context(connected(settings.address, count))
            self._packed = [ray.put(part) for part in (modules, pickled, worker.source.arrays)]
            self._connection = connection.pop_all()

    def start(self, max_lag: int) -> None:
        self._max_lag = max_lag
        cpus = sum(node_cpus())
        for index in range(self._count):
            self._actors.append(self._launch((*self._seed, index, 0), cpus=int(index < cpus)))
        if cpus < self._count:
            self._warn_of_sharing(cpus)

    def _launch(self, seed: tuple[int, ...], cpus: int) -> _Actor:
        handle: Any = ray.remote(WorkerActor).options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()
        opening = handle.open.remote(*self._packed, seed, self._timeout, list(self.env_calls))
        return _Actor(handle, opening, seed, cpus, self._timeout, self._steps)

    def steps_taken(self) -> int | None:
        return 0 if any(actor.opened for actor in self._actors) else None  # an actor reports only whole rollouts

    def call_envs(self, call: EnvCall) -> None:
        with self._launching:
            super().call_envs(call)
            for actor in self._actors:
                actor.unsent_calls.append(call)

    def publish(self, policy: PolicyNetwork | None, version: int, progress: float) -> None:
        self._progress = progress
        if policy is not None:
            self._unsent, self._version = policy, version

    def _take(self, timeout: float) -> tuple[int, Delivery] | None:
        """Keep every actor busy as far as the lag allows, then take one rollout. Those that are ready take turns."""
        working = {actor: index for index, actor in enumerate(self._actors) if actor.opened and not actor.failure}
        for actor, index in working.items():
            while len(actor.requests) + self._unreleased[index] <= self._max_lag:
                weights = None if actor.version == self._version else self._stored_weights()
                actor.request(weights, self._version, self._progress)
        if not self._ready:
            self._ready.extend(_with_rollouts(working, timeout))
        if not self._ready or (actor := self._ready.popleft()) not in working or (entries := actor.take()) is None:
            return None
        index = working[actor]
        self._unreleased[index] += 1
        return index, Delivery(entries, partial(self._release, index))

    def _release(self, index: int) -> None:
        self._unreleased[index] -= 1

    def _stored_weights(self) -> Any:
        """Return a reference to the latest weights, which enter the object store when an actor first needs them."""
        if self._unsent is not None:
            self._weights, self._unsent = ray.put(self._unsent.flat_weights()), None
        return self._weights

    def supervise(self) -> None:
        if due := time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _CHECK_EVERY_SECONDS
        for index, actor in enumerate(self._actors):
            if not actor.opened:
                actor.check_opening()
            elif due:
                actor.check_for_hang()
            if actor.failure:
                self._count_restart(index, actor.failure, actor.delivered)
                # An actor that never opened may have been waiting for a CPU that another job holds.
                self._replace(index, (*self._seed, index, self.restarts), actor.cpus if actor.opened else 0)
        if due:
            self._fit_to_cluster()

    def _fit_to_cluster(self) -> None:
        """Make workers share CPUs if a lost node has left too few, or a run in lockstep would wait for ever."""
        waiting = [index for index, actor in enumerate(self._actors) if actor.cpus and not actor.opened]
        if not waiting:
            return
        cpus = sum(node_cpus())
        for index in waiting[: max(0, sum(actor.cpus for actor in self._actors) - cpus)]:
            self._replace(index, self._actors[index].seed, cpus=0)
            self._warn_of_sharing(cpus)
        if any(time.monotonic() - self._actors[index].busy_since > _SLOW_START_SECONDS for index in waiting):
            self._warn_once("some Ray workers have not started yet; other jobs may hold the CPUs (see `ray status`)")

    def _replace(self, index: int, seed: tuple[int, ...], cpus: int) -> None:
        ray.kill(self._actors[index].handle)
        with self._launching:
            self._actors[index] = self._launch(seed, cpus)

    def _warn_of_sharing(self, cpus: int) -> None:
        self._warn_once(f"the Ray cluster has {cpus} CPUs for {self._count} workers, so they share them")

    def close(self) -> None:
        actors, self._actors = self._actors, []
        with self._connection:
            if closing := [actor.handle.close.remote() for actor in actors]:
                ray.wait(closing, num_returns=len(closing), timeout=EXIT_GRACE_SECONDS)
            for actor in actors:
                ray.kill(actor.handle)
            self._packed, self._weights = [], None


def _finished(reference: Any) -> bool:
    return bool(ray.wait([reference], timeout=0, fetch_local=False)[0])


def _with_rollouts(actors: Iterable[_Actor], timeout: float) -> list[_Actor]:
    """Return the actors whose oldest request is ready, waiting up to `timeout` seconds for one."""
    oldest = {actor.requests[0]: actor for actor in actors if actor.requests}
    if not oldest:
        time.sleep(min(timeout, 0.01))
        return []
    # Take all that are ready, since Ray's choice of one is arbitrary, and could starve an actor.
    ready = ray.wait(list(oldest), num_returns=len(oldest), timeout=0)[0] if len(oldest) > 1 else []
    return [oldest[reference] for reference in ready or ray.wait(list(oldest), timeout=timeout)[0]]
