"""What happens between updates: metrics, validation, callbacks and checkpoints."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from typing import Any

from a3c.algorithms.base import Metrics, resolve
from a3c.config import Config
from a3c.errors import TrainingError
from a3c.runtime.learner import Counters, Learner
from a3c.tracking.checkpoints import config_in, copied, save_checkpoint, unstorable_part, write_in_background
from a3c.tracking.run_folder import RunFolder
from a3c.tracking.sinks import Sink
from a3c.tracking.timing import TimeSpent
from a3c.training.best.by_racing import ChoiceByRacing
from a3c.training.best.by_validation import ChoiceByValidation
from a3c.training.best.choosing import BestChoice
from a3c.training.callbacks import Callback, Callbacks, Run
from a3c.training.fingerprints import differences_in, fingerprint_in
from a3c.training.imitation.imitating import Imitation
from a3c.training.resolving import Start
from a3c.training.runners import Runner
from a3c.training.task import Task

_RECORDS_PER_RUN, _MOST_STEPS_A_RECORD, _MOST_SECONDS_A_RECORD = 100, 25_000, 10.0


class Monitor:
    """Logs, validates, calls the callbacks and writes checkpoints, each when it is due after an update."""

    def __init__(
        self, config: Config, folder: RunFolder, task: Task, learner: Learner, callbacks: Sequence[Callback]
    ) -> None:
        self.config, self.folder, self.task, self.learner = config, folder, task, learner
        self.sinks: Sequence[Sink] = ()
        plays = task.may_play and learner.algorithm.may_see_rewards
        self.runner = Runner(config)
        self.best: BestChoice
        if plays and not task.validation_interval:
            self.best = ChoiceByRacing(task, learner, folder.checkpoints, self.runner)
        else:
            self.best = ChoiceByValidation(task, learner, folder.checkpoints)
        self.imitation = Imitation(task, learner) if config.imitation.has_teacher else None
        self.latest: dict[str, float] = {}
        """The latest logged value of each metric."""
        self._training = task.training
        self._callbacks = Callbacks(Run(config, folder.path, learner, self.latest), callbacks)
        self._last_is_whole = True
        self._writing: Future[None] | None = None
        self._earlier_restarts = 0
        usual_interval = learner.budget.part(_RECORDS_PER_RUN, _MOST_STEPS_A_RECORD, _MOST_SECONDS_A_RECORD)
        self._log_interval = config.log.every_steps or usual_interval
        self._validation_interval = task.validation_interval
        self._previous, self._logged_steps, self._validated_steps = learner.position, 0, 0
        self._logged_episodes = 0
        self._logged_seconds, self._saved_at = learner.counters.train_seconds, time.monotonic()

    @property
    def worker_restarts(self) -> int:
        return self._earlier_restarts + self.learner.transport.restarts

    def start(self) -> None:
        self._training.start(self.learner)
        self.best.begin()
        self.save()
        self.log({}, self._callbacks.start)

    def on_update(self, metrics: Metrics) -> None:
        learner, record, position = self.learner, {}, self.learner.position
        crossed = partial(position.has_crossed, earlier=self._previous)
        # The last update is logged here too, while its metrics can still be read.
        validates = learner.done or crossed(self._validation_interval)
        if validates or crossed(self._log_interval):
            record = resolve(metrics) | self._measure(validates)
        self._training.after_update(learner, crossed)
        self.log(record, self._callbacks.step)
        if record:
            if self.task.may_play and not learner.done:
                self.runner.prepare()
            self.best.on_record()
        if crossed(self.config.checkpoint.every_steps):
            checkpoint = self.best.latest().checkpoint
            save_checkpoint(self.folder.checkpoints / f"step_{learner.counters.env_steps}.pt", checkpoint)
        self._previous = position
        if self._writing is None or self._writing.done():
            self._finish_writing()
            if time.monotonic() - self._saved_at >= self.config.checkpoint.every_seconds:
                self.save(in_background=bool(learner.algorithm.large_buffers))

    def finish(self) -> None:
        """Tell the algorithm that training has ended, and log what has happened since the last record."""
        self.learner.algorithm.end_training()
        steps = self.learner.counters.env_steps
        validates = bool(self._validation_interval) and steps > self._validated_steps
        # The episodes that solve a task end the run before their steps are trained on and counted.
        has_new_episodes = self.learner.tracker.episodes > self._logged_episodes
        is_due = validates or steps > self._logged_steps or has_new_episodes
        self.log(self._measure(validates) if is_due else {}, self._callbacks.end)

    def _measure(self, validates: bool) -> dict[str, float]:
        learner, counters = self.learner, self.learner.counters
        metrics = learner.tracker.take_metrics()
        if (seconds := counters.train_seconds - self._logged_seconds) > 0:
            metrics["time/steps_per_second"] = (counters.env_steps - self._logged_steps) / seconds
        metrics["time/train_seconds"] = counters.train_seconds
        metrics["time/worker_restarts"] = self.worker_restarts
        self._logged_steps, self._logged_seconds = counters.env_steps, counters.train_seconds
        self._logged_episodes = learner.tracker.episodes
        if validates and self._validation_interval:
            self._validated_steps = counters.env_steps
            metrics |= self.best.validate()
            self._check_goal(metrics)
        return metrics

    def _check_goal(self, metrics: dict[str, float]) -> None:
        goal, tag = self.config.stop_reward, self.task.goal_tag
        if goal is not None and tag in metrics and metrics[tag] >= goal:
            self.learner.tracker.solved = True

    def log(self, metrics: dict[str, float], call_back: Callable[[], None] = lambda: None) -> None:
        """Run `call_back`, in which callbacks can see `metrics`. Then log those, and whatever the callbacks logged."""
        self.latest |= metrics
        try:
            call_back()
        finally:
            if metrics := metrics | self._callbacks.take_logged():
                self.latest |= metrics
                for sink in self.sinks:
                    sink.log(self.learner.counters.env_steps, metrics)

    def save(self, in_background: bool = False) -> None:
        """Write `best.pt` if it has changed, and `last.pt`. With `in_background`, training goes on meanwhile."""
        self._finish_writing()
        learner = self.learner
        self.best.file.save()
        states = {"algorithm": learner.algorithm.state_dict(), "callbacks": self._callbacks.state_dict()}
        if part := unstorable_part(states):
            raise TrainingError(f"a state_dict may hold only tensors and plain Python values, but {part}")
        checkpoint = {
            **self.best.latest().checkpoint,
            **states,
            **self._training.state_dict(),
            "counters": asdict(learner.counters),
            "tracker": learner.tracker.state_dict(),
            "metrics": self.latest,
            "worker_restarts": self.worker_restarts,
            **({"imitation": self.imitation.state_dict()} if self.imitation else {}),
        }
        if in_background:
            self._writing = write_in_background(self._write, checkpoint, learner.algorithm.large_buffers)
        else:
            self._write(checkpoint)

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None  # so that a failure is raised only once
        if writing:
            writing.result()

    def _write(self, checkpoint: dict[str, Any]) -> None:
        folder = self.folder.checkpoints
        save_checkpoint(folder / "last.pt", checkpoint, folder / "previous.pt" if self._last_is_whole else None)
        self._last_is_whole, self._saved_at = True, time.monotonic()

    def restore(self, start: Start) -> None:
        """Restore all that `save` stored, apart from the policy's weights."""
        learner, checkpoint, counters = self.learner, start.checkpoint, start.checkpoint["counters"]
        algorithm, state = learner.algorithm, checkpoint["algorithm"]
        # The state may be mapped from the file, and only the large buffers promise to copy what they keep.
        algorithm.load_state_dict(copied(state, [state[name] for name in algorithm.large_buffers if name in state]))
        learner.tracker.load_state_dict(checkpoint["tracker"])
        learner.counters = Counters(**counters | {"time_spent": TimeSpent(**counters["time_spent"])})
        self._earlier_restarts = checkpoint["worker_restarts"]
        self._previous = learner.position
        self._logged_steps = self._validated_steps = learner.counters.env_steps
        self._logged_seconds, self._logged_episodes = learner.counters.train_seconds, learner.tracker.episodes
        self._last_is_whole = start.path.name == "last.pt"
        changed = differences_in(fingerprint_in(checkpoint), self.task.inputs.fingerprint())
        if not changed and config_in(checkpoint, ()).eval == self.config.eval:
            self.latest |= checkpoint.get("metrics", {})
            self._check_goal(self.latest)
        elif not all(key.startswith("eval.") for key in changed):
            learner.tracker.replace_recent()
        if self.imitation:
            self.imitation.load_state_dict(checkpoint["imitation"], is_same_task=not changed)
        if "callbacks" in checkpoint:
            self._callbacks.load_state_dict(checkpoint["callbacks"])
        self._training.restore(checkpoint, learner)
        self.best.restore()
