"""What happens between updates: metrics, validation, the best policy and checkpoints."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from a3c.algorithms.base import Metrics, resolve
from a3c.config import Config
from a3c.policy import Policy, policy_of
from a3c.runtime.learner import Counters, Learner
from a3c.tracking import RunFolder
from a3c.tracking.checkpoints import DamagedCheckpointError, load_checkpoint, save_checkpoint, snapshot
from a3c.tracking.rewards import WINDOW
from a3c.tracking.sinks import Sink
from a3c.tracking.timing import TimeSpent
from a3c.training.task import Task

logger = logging.getLogger("a3c")
_MAX_LOG_INTERVAL = 25_000


class Monitor:
    def __init__(self, config: Config, folder: RunFolder, task: Task, learner: Learner) -> None:
        self.config, self.folder, self.task, self.learner = config, folder, task, learner
        self.sinks: Sequence[Sink] = ()
        self.best: dict[str, Any] | None = None
        self._frozen: Policy | None = None
        self._best_is_saved = True
        self._last_is_whole = True
        self._earlier_restarts = 0
        self._log_interval = config.log.every_steps or min(max(config.total_steps // 100, 1), _MAX_LOG_INTERVAL)
        self._logged_steps, self._logged_seconds = 0, 0.0
        self._saved_at = time.monotonic()

    @property
    def worker_restarts(self) -> int:
        return self._earlier_restarts + self.learner.transport.restarts

    def restore(self, path: Path, checkpoint: dict[str, Any]) -> None:
        """All that `save` stored, apart from the policy's weights."""
        learner, counters = self.learner, checkpoint["counters"]
        learner.algorithm.load_state_dict(checkpoint["algorithm"])
        learner.tracker.load_state_dict(checkpoint["tracker"])
        learner.counters = Counters(**counters | {"time_spent": TimeSpent(**counters["time_spent"])})
        self._earlier_restarts = checkpoint["worker_restarts"]
        self._logged_steps, self._logged_seconds = learner.counters.env_steps, learner.counters.train_seconds
        self._last_is_whole = path.name == "last.pt"
        if (best := self.folder.checkpoints / "best.pt").exists():
            try:
                self.best = load_checkpoint(best)
            except DamagedCheckpointError as error:
                logger.warning("%s; the best policy will be chosen afresh", error)

    def on_update(self, metrics: Metrics) -> None:
        # The last update is logged here too, while its metrics can still be read.
        if self.learner.done or self._crossed(self._log_interval) or self._crossed(self.task.validation_interval):
            self._log(resolve(metrics), final=self.learner.done)
        if time.monotonic() - self._saved_at >= self.config.checkpoint.every_seconds:
            self.save()

    def flush(self) -> None:
        """Log what has happened since the last record."""
        if self.learner.counters.env_steps > self._logged_steps:
            self._log({}, final=True)

    def _crossed(self, interval: int | None) -> bool:
        return interval is not None and self.learner.counters.env_steps // interval > self._logged_steps // interval

    def _log(self, metrics: dict[str, float], final: bool) -> None:
        learner, counters = self.learner, self.learner.counters
        metrics |= learner.tracker.take_metrics()
        if (seconds := counters.train_seconds - self._logged_seconds) > 0:
            metrics["time/steps_per_second"] = (counters.env_steps - self._logged_steps) / seconds
        metrics["time/train_seconds"] = counters.train_seconds
        metrics["time/worker_restarts"] = self.worker_restarts
        validating = self.task.validation_interval and (final or self._crossed(self.task.validation_interval))
        # One frozen copy is scored and kept, since Hogwild's workers go on changing the model.
        frozen = self._freeze() if validating else None
        if frozen is not None:
            metrics |= self.task.validate(frozen)
        self._logged_steps, self._logged_seconds = counters.env_steps, counters.train_seconds
        score = metrics.get(self.task.score_tag)
        # The mean of the first few episodes is too noisy to choose by.
        trusted = frozen is not None or learner.tracker.episodes >= WINDOW or final
        eligible = score is not None and trusted and learner.algorithm.may_see_rewards
        if eligible and (self.best is None or score >= self.best["score"]):
            network = learner.algorithm.policy if frozen is None else frozen.network
            self.best = snapshot(self.config, network, counters.env_steps) | {"score": float(score or 0.0)}
            self._best_is_saved = False
        for sink in self.sinks:
            sink.log(counters.env_steps, metrics)

    def _freeze(self) -> Policy:
        """The same copy each time, since making one would cost more than a validation."""
        network = self.learner.algorithm.policy
        if self._frozen is None:
            self._frozen = policy_of(self.config, network)
        else:
            self._frozen.network.load_state_dict(network.state_dict())
        return self._frozen

    def save(self) -> None:
        learner, folder = self.learner, self.folder.checkpoints
        if self.best is not None and not self._best_is_saved:
            save_checkpoint(folder / "best.pt", self.best)
            self._best_is_saved = True
        checkpoint = snapshot(self.config, learner.algorithm.policy, learner.counters.env_steps) | {
            "algorithm": learner.algorithm.state_dict(),
            "counters": asdict(learner.counters),
            "tracker": learner.tracker.state_dict(),
            "worker_restarts": self.worker_restarts,
        }
        save_checkpoint(folder / "last.pt", checkpoint, folder / "previous.pt" if self._last_is_whole else None)
        self._last_is_whole, self._saved_at = True, time.monotonic()
