"""A worker that trains on its own rollouts and applies the gradients to the shared model."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from filelock import FileLock

from a3c.algorithms.base import resolve
from a3c.algorithms.batching import Batcher
from a3c.algorithms.policy_gradient import ActorCriticAlgorithm
from a3c.experience import Entry, Rollout, Timing, Updated
from a3c.memory import move_into
from a3c.runtime.worker import Worker
from a3c.vector import EnvSource

_METRICS_EVERY_SECONDS = 0.05


class HogwildWorker(Worker):
    """`shared` is the main process's algorithm, whose model and optimiser are in shared memory."""

    def __init__(self, shared: ActorCriticAlgorithm, env: EnvSource, lock_file: Path | None = None) -> None:
        config = shared.config
        sizes = {"envs": config.workers.envs, "steps": config.rollout.steps}
        super().__init__(shared.policy, env, **sizes, recorders=shared.recorders, compiled=config.compiled)
        self._shared, self._lock_file = shared, lock_file

    def open(self, seed: int | Sequence[int], heartbeat: Callable[[], None] = lambda: None) -> None:
        super().open(seed, heartbeat)
        shared = self._shared
        # A second module over the acting copy's memory, because that one must stay in evaluation mode.
        local = shared.policy.acting_copy().train()
        move_into(torch.from_numpy(self.weights), local.weights())
        self._algorithm = type(shared)(local, shared.descent.optimizer, shared.config)
        self._algorithm.descent.base_rates = shared.descent.base_rates
        if self._lock_file:
            # The kernel releases a file lock when its holder is killed.
            self._algorithm.descent.lock = FileLock(self._lock_file, poll_interval=1e-4)
        self._shared_weights = shared.policy.flatten()
        self._shared_step = shared.descent.optimizer.state[
            next(own for own in shared.policy.parameters() if own.requires_grad)
        ]["step"].numpy()
        self._statistics = slice(sum(parameter.numel() for parameter in local.parameters()), None)
        self._batcher = Batcher(shared.config.rollout.batch)
        self._metrics_due = 0.0

    def produce(self, rollout: Rollout, version: int = 0, progress: float = 0.0) -> list[Entry]:
        self.weights[:] = self._shared_weights
        acted_at = int(self._shared_step)
        _, *entries, timing = super().produce(rollout, version, progress)
        assert isinstance(timing, Timing)
        began = time.perf_counter()
        for index, batch in enumerate(self._batcher.add([rollout])):
            if index:
                self.weights[:] = self._shared_weights
            metrics = self._algorithm.update(batch, progress)
            # Running statistics have no gradient, so they are written back. The last writer wins.
            self._shared_weights[self._statistics] = self.weights[self._statistics]
            reported = {}
            if began >= self._metrics_due:
                self._metrics_due = began + _METRICS_EVERY_SECONDS
                reported = resolve({**metrics, "train/policy_lag": max(0, int(self._shared_step) - acted_at - 1)})
            entries.append(Updated(batch.size, reported))
            self._heartbeat()
        self._idle_since = time.perf_counter()
        return [*entries, timing._replace(learning=self._idle_since - began)]

    def close(self) -> None:
        super().close()
        if hasattr(self, "_algorithm"):
            self._algorithm.close()
