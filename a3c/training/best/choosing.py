"""What the two ways of choosing `best.pt` share: the hooks that a run calls, and its first candidates."""

from collections.abc import Callable
from pathlib import Path

from a3c.runtime.learner import Learner
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from a3c.training.best.file import BestFile, Candidate, candidate_of
from a3c.training.task import Task


class BestChoice:
    """Chooses a run's `best.pt`, in the folder `checkpoints`. A subclass overrides the hooks that it needs."""

    def __init__(self, task: Task, learner: Learner, checkpoints: Path) -> None:
        self._task, self._config, self._learner = task, task.config, learner
        self.file, self._start_path = BestFile(task, checkpoints), checkpoints / "start.pt"
        self._is_resumed = False
        self._waiting: list[Candidate] = []
        """The candidates from before the first update that have no score yet, oldest first."""

    def restore(self) -> None:
        """Take over the `best.pt` of the run that is being resumed. Call it before `begin`."""
        self._is_resumed = True
        self.file.inherit(self._learner.algorithm.policy)

    def begin(self) -> None:
        """Enter the candidates that exist before the first update."""

    def validate(self) -> dict[str, float]:
        """Validate the current weights, and return their metrics. Called at the task's `validation_interval`."""
        return {}

    def on_record(self) -> None:
        """Called whenever the run logs."""

    def finish(self, is_stopped: Callable[[], bool]) -> None:
        """Make the last choice. Called after training, when the training envs are closed."""

    def latest(self) -> Candidate:
        """Return a copy of the learner's current weights, with all that a checkpoint says about them."""
        return candidate_of(self._task, self._learner.algorithm.policy, self._learner.counters.env_steps)

    def _enter_first_candidates(self) -> Candidate:
        """Make the trained weights that the run begins with wait for a score, and return the current weights.

        A resumed run brings its `best.pt`, or failing that the weights in `start.pt`: those of `init_from`, or a clone.
        """
        current, earlier = self.latest(), self.file.inherited
        current.is_start = self._is_resumed or self._config.init_from is not None or self._config.imitation.has_teacher
        if current.is_start and not self._is_resumed:  # so that they are still a candidate after a kill
            save_checkpoint(self._start_path, current.checkpoint)
        if earlier is None and self._is_resumed and self._start_path.exists():
            weights = load_checkpoint(self._start_path)["policy"]
            earlier = Candidate(current.checkpoint | {"policy": weights, "env_steps": 0})
        if earlier is None:
            self._waiting = [current] if current.is_start else []
        else:
            earlier.is_start = earlier.checkpoint["env_steps"] == current.checkpoint["env_steps"]
            self._waiting = [earlier] if earlier.is_start else [earlier, current]
        return current
