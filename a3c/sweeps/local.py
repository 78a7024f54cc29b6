"""Run a sweep with no wandb server: choose each trial, hand it to an executor, and record its outcome."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Literal

from a3c.errors import InputError, TrainingError
from a3c.runtime.executor import Executor, Job
from a3c.support.user_text import printable
from a3c.sweeps.hyperband import cutoffs_for_next
from a3c.sweeps.job import TrialOutcome, run_trial
from a3c.sweeps.plan import Plan
from a3c.sweeps.results import best_trial, write_results
from a3c.sweeps.search import next_point
from a3c.sweeps.state import Trial, run_folders
from a3c.sweeps.sweep_folder import open_sweep
from a3c.training.fingerprints import DataChangedError, SameData

DEFAULT_COUNT = 20
HOPELESS_FAILURES = 5
_MOST_DEATHS = 2

Ending = Literal["finished", "reached_target", "hopeless", "stopped"]


class LocalSweep:
    """A sweep of `count` trials in `folder`, new or continued. The caller must hold that folder's lock."""

    def __init__(self, plan: Plan, folder: Path, count: int | None) -> None:
        self._state, self.plan = open_sweep(plan, folder)
        self.folder, self.trials = folder, self._state.trials
        self.count = count or plan.file.run_cap or (plan.grid_size if plan.file.method == "grid" else DEFAULT_COUNT)
        if plan.file.method == "grid":
            self.count = min(self.count, plan.grid_size)
        self._failures = 0
        self._data_change: DataChangedError | None = None
        for trial in self.trials:
            if trial.status == "running":
                trial.status, trial.deaths = "interrupted", trial.deaths + 1
                if trial.deaths >= _MOST_DEATHS:  # it may be what kills the process, by a crash or by its memory
                    trial.status, trial.error = "failed", "the sweep's process died twice during this trial"
        self._same_data = SameData(folder)
        self._same_data.require_unchanged(run_folders(folder, (t for t in self.trials if t.status != "failed")))

    def run(self, executor: Executor, on_trial: Callable[[Trial], None]) -> Ending:
        """Run trials until the sweep ends. `on_trial` is called as each starts and as it ends."""
        while (ending := self._ending(executor.stop)) is None:  # the last trials under way may take an ending back
            for number, future in executor.run(self._jobs(executor.stop, on_trial)):
                trial, outcome = self.trials[number - 1], _outcome_of(future, executor.stop)
                try:
                    for folder in run_folders(self.folder, [trial]):
                        self._same_data.admit(folder)
                except DataChangedError as error:
                    self._data_change = error
                    outcome = TrialOutcome(status="failed", error="the data files changed during the sweep")
                self._record(trial, outcome)
                on_trial(trial)
        self._save()
        if self._data_change:
            raise self._data_change
        return ending

    def require_a_score(self, ending: Ending) -> None:
        """Raise `TrainingError` if the sweep came to its end and no trial has a score."""
        if ending != "stopped" and best_trial(self.plan, self.trials) is None:
            gave_up = f", so the sweep gave up after {HOPELESS_FAILURES}" if ending == "hopeless" else ""
            raise TrainingError(printable(f"every trial failed{gave_up}. The last: {self.trials[-1].error}"))

    def _jobs(self, stop: threading.Event, on_trial: Callable[[Trial], None]) -> Iterator[Job]:
        """Yield the job of one trial after another. A trial whose config is invalid fails here."""
        plan = self.plan
        while self._ending(stop) is None:
            trial = self._next_trial()
            trial.status = "running"
            self._state.save(self.folder)
            on_trial(trial)
            try:
                configs = [plan.run_config(trial, self.folder, self.trials, index) for index in range(plan.seeds)]
            except InputError as error:
                self._record(trial, TrialOutcome(status="failed", error=str(error)))
                on_trial(trial)
                continue
            trial.run_dirs = [Path(str(config.run_dir)).name for config in configs]
            cutoffs = cutoffs_for_next(plan.file.early_terminate, plan.metric.sign, self.trials)
            yield Job(trial.number, partial(run_trial, plan.metric.name, cutoffs, env=plan.env), configs)

    def _ending(self, stop: threading.Event) -> Ending | None:
        """Say why no further trial should start, or return None if one should."""
        metric, best = self.plan.metric, best_trial(self.plan, self.trials)
        if len(self.trials) >= self.count and all(trial.status != "interrupted" for trial in self.trials[: self.count]):
            return "finished"
        if stop.is_set() or self._data_change:
            return "stopped"
        if best and metric.target is not None and metric.sign * (best.score or 0.0) >= metric.sign * metric.target:
            return "reached_target"
        # A grid goes on, since its first points all share their first value.
        if best is None and self._failures >= HOPELESS_FAILURES and self.plan.file.method != "grid":
            return "hopeless"
        return None

    def _next_trial(self) -> Trial:
        for trial in self.trials[: self.count]:
            if trial.status == "interrupted":
                return trial
        point = next_point(self.plan, self.trials)
        self.trials.append(Trial(number=len(self.trials) + 1, point=point, values=self.plan.values_at(point)))
        return self.trials[-1]

    def _record(self, trial: Trial, outcome: TrialOutcome) -> None:
        self._failures += outcome.status == "failed"
        trial.status, trial.error, trial.env_steps = outcome.status, outcome.error, outcome.env_steps
        trial.seconds, trial.memory_mb = trial.seconds + outcome.seconds, outcome.memory_mb
        if outcome.status in ("finished", "pruned"):
            trial.score, trial.seed_scores = fmean(outcome.seed_scores), outcome.seed_scores
            trial.brackets = outcome.brackets
        metric, curve = self.plan.metric, list(filter(math.isfinite, outcome.curve))
        if outcome.status in ("pruned", "failed") and curve and metric.impute != "worst":
            trial.imputed = curve[-1] if metric.impute == "latest" else max(curve, key=lambda at: metric.sign * at)
        self._save()

    def _save(self) -> None:
        self._state.save(self.folder)
        write_results(self.plan, self.trials, self.folder)


def _outcome_of(future: Future[TrialOutcome], stop: threading.Event) -> TrialOutcome:
    try:
        outcome = future.result()
    except Exception as error:
        outcome = TrialOutcome(status="failed", error=f"{type(error).__name__}: {error}")
    if outcome.status == "failed" and stop.is_set():  # the signal may have reached its workers too
        return TrialOutcome(status="interrupted", seconds=outcome.seconds)
    return outcome
