"""What happens between updates: metrics, validation, callbacks and checkpoints."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from a3c.algorithms.base import Metrics, resolve
from a3c.config import Config
from a3c.errors import TrainingError
from a3c.lending import Loan
from a3c.policy import Policy, policy_of
from a3c.runtime.learner import Counters, Learner
from a3c.tracking import RunFolder
from a3c.tracking.checkpoints import save_checkpoint, snapshot, unstorable_part
from a3c.tracking.rewards import WINDOW
from a3c.tracking.sinks import Sink
from a3c.tracking.timing import TimeSpent
from a3c.training.best_policy import BestPolicy, changed_score_keys
from a3c.training.callbacks import Callback, Callbacks, Run
from a3c.training.task import Task

_MAX_LOG_INTERVAL = 25_000


class Monitor:
    def __init__(
        self, config: Config, folder: RunFolder, task: Task, learner: Learner, callbacks: Sequence[Callback]
    ) -> None:
        self.config, self.folder, self.task, self.learner = config, folder, task, learner
        self.sinks: Sequence[Sink] = ()
        self.best = BestPolicy(config, task, folder.checkpoints)
        self._latest: dict[str, float] = {}
        self._callbacks = Callbacks(Run(config, folder.path, learner, self._latest), callbacks)
        self._frozen: Policy | None = None
        self._last_is_whole = True
        self._loan = Loan()
        self._earlier_restarts = 0
        self._log_interval = config.log.every_steps or min(max(config.total_steps // 100, 1), _MAX_LOG_INTERVAL)
        self._previous_steps = self._logged_steps = self._validated_steps = 0
        self._logged_seconds, self._saved_at = 0.0, time.monotonic()

    @property
    def worker_restarts(self) -> int:
        return self._earlier_restarts + self.learner.transport.restarts

    def start(self) -> None:
        self.save()
        self._record({}, self._callbacks.start)

    def on_update(self, metrics: Metrics) -> None:
        learner, record = self.learner, {}
        # The last update is logged here too, while its metrics can still be read.
        validates = learner.done or self._crossed(self.task.validation_interval)
        if validates or self._crossed(self._log_interval):
            record = resolve(metrics) | self._measure(validates, final=learner.done)
        self._record(record, self._callbacks.step)
        if self._crossed(self.config.checkpoint.every_steps):
            save_checkpoint(self.folder.checkpoints / f"step_{learner.counters.env_steps}.pt", self._snapshot())
        self._previous_steps = learner.counters.env_steps
        if not self._loan.is_being_read:
            self._loan.wait()
            if time.monotonic() - self._saved_at >= self.config.checkpoint.every_seconds:
                self.save(may_return_early=True)

    def finish(self) -> None:
        """Log what has happened since the last record."""
        steps = self.learner.counters.env_steps
        validates = bool(self.task.validation_interval) and steps > self._validated_steps
        is_due = validates or steps > self._logged_steps
        self._record(self._measure(validates, final=True) if is_due else {}, self._callbacks.end)

    def log_played(self, metrics: dict[str, float]) -> None:
        """Of episodes that the final policy played."""
        if self.learner.algorithm.may_see_rewards:
            self.best.offer(self.learner.algorithm.policy, self.learner.counters.env_steps, metrics)
        self._record(metrics, lambda: None)

    def _crossed(self, interval: int | None) -> bool:
        return interval is not None and self.learner.counters.env_steps // interval > self._previous_steps // interval

    def _measure(self, validates: bool, final: bool) -> dict[str, float]:
        learner, counters = self.learner, self.learner.counters
        metrics, network = learner.tracker.take_metrics(), learner.algorithm.policy
        if (seconds := counters.train_seconds - self._logged_seconds) > 0:
            metrics["time/steps_per_second"] = (counters.env_steps - self._logged_steps) / seconds
        metrics["time/train_seconds"] = counters.train_seconds
        metrics["time/worker_restarts"] = self.worker_restarts
        self._logged_steps, self._logged_seconds = counters.env_steps, counters.train_seconds
        # The mean of the first few episodes is too noisy to choose by.
        is_trusted = learner.tracker.episodes >= WINDOW or final
        if validates and self.task.validation_interval:
            # One frozen copy is scored and kept, since workers that learn go on changing the model.
            frozen, self._validated_steps = self._freeze(), counters.env_steps
            metrics |= self.task.validate(frozen, learner.stop)
            network, is_trusted = frozen.network, True
            self._check_goal(metrics)
        if is_trusted and learner.algorithm.may_see_rewards:
            self.best.offer(network, counters.env_steps, metrics)
        return metrics

    def _check_goal(self, metrics: dict[str, float]) -> None:
        goal, tag = self.config.stop_reward, self.task.goal_tag
        if goal is not None and tag in metrics and metrics[tag] >= goal:
            self.learner.tracker.solved = True

    def _freeze(self) -> Policy:
        """The same copy each time, since making one would cost more than a validation."""
        network = self.learner.algorithm.policy
        if self._frozen is None:
            self._frozen = policy_of(self.config, network)
        else:
            self._frozen.network.copy_from(network)
        return self._frozen

    def _record(self, metrics: dict[str, float], call_back: Callable[[], None]) -> None:
        """The callbacks see `metrics`, and what they log joins it."""
        self._latest |= metrics
        try:
            call_back()
        finally:
            if metrics := metrics | self._callbacks.take_logged():
                self._latest |= metrics
                for sink in self.sinks:
                    sink.log(self.learner.counters.env_steps, metrics)

    def _snapshot(self) -> dict[str, Any]:
        return snapshot(self.config, self.learner.algorithm.policy, self.learner.counters.env_steps)

    def save(self, may_return_early: bool = False) -> None:
        self._loan.wait()
        learner, self._loan = self.learner, Loan()
        self.best.save()
        with self._loan.opened():
            states = {"algorithm": learner.algorithm.state_dict(), "callbacks": self._callbacks.state_dict()}
        if part := unstorable_part(states):
            raise TrainingError(f"a state_dict may hold only tensors and plain Python values, but {part}")
        checkpoint = {
            **self._snapshot(),
            **states,
            "counters": asdict(learner.counters),
            "tracker": learner.tracker.state_dict(),
            "metrics": self._latest,
            "worker_restarts": self.worker_restarts,
        }
        if may_return_early and self._loan.lent:
            self._loan.read_in_background(self._write, checkpoint)
        else:
            self._write(checkpoint)

    def _write(self, checkpoint: dict[str, Any]) -> None:
        folder = self.folder.checkpoints
        save_checkpoint(folder / "last.pt", checkpoint, folder / "previous.pt" if self._last_is_whole else None)
        self._last_is_whole, self._saved_at = True, time.monotonic()

    def restore(self, path: Path, checkpoint: dict[str, Any]) -> None:
        """All that `save` stored, apart from the policy's weights."""
        learner, counters = self.learner, checkpoint["counters"]
        learner.algorithm.load_state_dict(checkpoint["algorithm"])
        learner.tracker.load_state_dict(checkpoint["tracker"])
        learner.counters = Counters(**counters | {"time_spent": TimeSpent(**counters["time_spent"])})
        self._earlier_restarts = checkpoint["worker_restarts"]
        self._previous_steps = self._logged_steps = self._validated_steps = learner.counters.env_steps
        self._logged_seconds = learner.counters.train_seconds
        self._last_is_whole = path.name == "last.pt"
        if not (changed := changed_score_keys(self.task, checkpoint)):
            self._latest |= checkpoint.get("metrics", {})
            self._check_goal(self._latest)
        elif not all(key.startswith("eval.") for key in changed):
            learner.tracker.replace_recent()
        if "callbacks" in checkpoint:
            self._callbacks.load_state_dict(checkpoint["callbacks"])
        self.best.restore(learner.stop)
