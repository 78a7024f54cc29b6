"""Run one trial of a local sweep. `run_trial` needs only its arguments, so it can run on any machine."""

import gc
import math
import threading
import time
import traceback
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import psutil
from pydantic import Field

from a3c.config import Config
from a3c.errors import InputError, TrainingError
from a3c.sweeps.hyperband import Cutoffs
from a3c.sweeps.state import Outcome
from a3c.tracking.run_folder import RunFolder, is_complete
from a3c.tracking.wandb_values import final_values, missing_metric_message
from a3c.training.continuing import train_or_continue

if TYPE_CHECKING:
    from a3c.vector import EnvFactory


class TrialOutcome(Outcome):
    """What `run_trial` reports back."""

    curve: list[float] = Field(default_factory=list)
    """The first seed's metric, each time that it was logged."""


def run_trial(
    metric: str, cutoffs: Cutoffs, stop: threading.Event, *configs: Config, env: "EnvFactory | None" = None
) -> TrialOutcome:
    """Train or continue the config of each seed in turn, until `stop` is set. A failure is returned as an outcome.

    The cutoffs judge only the first seed. The others run only if it passes.
    """
    began, outcome = time.monotonic(), TrialOutcome(status="finished")
    try:
        for index, config in enumerate(configs):
            if outcome.status == "finished":
                judge = _Judge(metric, Cutoffs() if index else cutoffs, stop)
                outcome.curve = outcome.curve if index else judge.curve
                _run_seed(config, env, judge, outcome)
    except Exception as error:
        outcome.status, outcome.error = "failed", str(error)
        if not isinstance(error, InputError | TrainingError):
            outcome.error = f"{type(error).__name__}: {error}"
            traceback.print_exc()
    gc.collect()  # a finished run's buffers would otherwise wait for the collector
    outcome.seconds, outcome.memory_mb = time.monotonic() - began, psutil.Process().memory_info().rss / 2**20
    return outcome


def _run_seed(config: Config, env: "EnvFactory | None", judge: "_Judge", outcome: TrialOutcome) -> None:
    folder = RunFolder(config.run_dir or "")
    judge.earlier = folder.read_history()
    summary = folder.read_summary()
    if not is_complete(summary):
        summary = train_or_continue(config, judge, [judge], env=env, shares_library=True)
    judge.catch_up(math.inf)
    outcome.env_steps += summary["env_steps"]
    outcome.brackets |= judge.cutoffs.at_brackets(judge.curve)
    if not is_complete(summary):
        outcome.status = "pruned" if judge.pruned else "interrupted"
        if not judge.pruned:
            return
    values = final_values(judge.last, summary)
    if message := missing_metric_message(judge.metric, values):
        raise InputError(message)
    if not math.isfinite(score := values[judge.metric]):
        raise TrainingError(f"{judge.metric} is {score}")
    outcome.seed_scores.append(float(score))


class _Judge(threading.Event):
    """Serves as a run's sink and as its stop event, which is set if the trial falls behind or the sweep is stopped."""

    def __init__(self, metric: str, cutoffs: Cutoffs, sweep_stop: threading.Event) -> None:
        super().__init__()
        self.metric, self.cutoffs, self._sweep_stop = metric, cutoffs, sweep_stop
        self.earlier: list[dict[str, Any]] = []
        self.curve: list[float] = []
        self.last: dict[str, float] = {}

    @property
    def pruned(self) -> bool:
        return super().is_set()

    def is_set(self) -> bool:
        return self.pruned or self._sweep_stop.is_set()

    def catch_up(self, env_steps: float) -> None:
        """Take in what was logged before an interruption, apart from progress that a kill lost."""
        earlier, self.earlier = self.earlier, []
        for record in earlier:
            if record["env_steps"] < env_steps:
                self._note({tag: math.nan if value is None else value for tag, value in record.items()})

    def log(self, env_steps: int, metrics: Mapping[str, float]) -> None:
        self.catch_up(env_steps)
        self._note(metrics)

    def _note(self, metrics: Mapping[str, float]) -> None:
        self.last |= metrics
        if self.metric in metrics and not self.pruned:
            self.curve.append(metrics[self.metric])
            if self.cutoffs.fails(self.curve):
                self.set()

    def close(self, summary: Mapping[str, Any]) -> None:
        pass
