"""What code other than the training loop asks of a task, grouped by who asks.

Each class here holds the answers that suit most tasks. A task that has others names a subclass, as in
`display = PartOf(MyDisplay)`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from a3c.config.base import IdleKeys
from a3c.config.registry import TASKS
from a3c.config.validation import is_within, values_by_key
from a3c.errors import InputError
from a3c.support.user_text import printable

if TYPE_CHECKING:
    from a3c.algorithms.base import Algorithm
    from a3c.config import Config
    from a3c.models.network import PolicyNetwork
    from a3c.reporting.page import RunPage
    from a3c.runtime.learner import Learner
    from a3c.runtime.worker import Worker
    from a3c.tracking.budget import Interval
    from a3c.training.auto.recipe import Decision, Situation
    from a3c.training.task import Task
    from a3c.vector import EnvSource, Spaces

ExportHead = Callable[[Any], Any]
"""A function from a batch of actions to a further output of an exported graph. Both are torch tensors."""
Fingerprint = dict[str, str]
"""What a score measures: a digest of each thing that it depends on, under a name that users know."""
BuildAlgorithm = Callable[["Config", "Spaces", str], "Algorithm"]
"""A function that builds the algorithm of one policy. The last argument names it, if the run has several."""
BuildWorker = Callable[["Algorithm", "EnvSource"], "Worker"]
OwnTask = TypeVar("OwnTask", bound="Task")
Kind = TypeVar("Kind", covariant=True)


class Part(Generic[OwnTask]):
    """A view of a task. It is made anew for each use, so any state belongs in the task."""

    def __init__(self, task: OwnTask) -> None:
        self.task, self.config = task, task.config


class PartOf(Generic[Kind]):
    """Declares one of a task's parts. Reading that attribute of the task makes the part."""

    def __init__(self, kind: Callable[[Any], Kind]) -> None:
        self._kind = kind

    def __get__(self, task: Task | None, owner: type) -> Kind:
        return self._kind(task) if task else self  # type: ignore[return-value]


class KeyRules(Part["Task"]):
    """Says what the config's keys mean to the task."""

    adapts_defaults: ClassVar[bool] = True
    """Whether the algorithms' own defaults were chosen with such envs in mind."""
    usual_config: ClassVar[str | None] = None
    """The shipped config to start from when the user names none."""
    of_policy: ClassVar[tuple[str, ...]] = ()
    """The keys on which the meaning of a policy's inputs and outputs depends."""
    of_evaluation: ClassVar[tuple[str, ...]] = ("env", "task_settings")
    """The keys or sections that `evaluate` may change."""
    takes_opponent: ClassVar[bool] = False
    """Whether `evaluate` can be given an opponent."""

    @property
    def of_score(self) -> tuple[str, ...]:
        """The keys or sections that make earlier scores incomparable if they change."""
        return "env.id", "env.kwargs", "env.wrappers", "task", "task_settings"

    @property
    def of_rescoring(self) -> tuple[str, ...]:
        """The keys or sections that a complete run may change when it is resumed, to be scored afresh."""
        return ("eval", "task_settings") if self.task.validation_interval else ()

    def check_evaluation(self, changed: Iterable[str]) -> None:
        """Raise `InputError` if `evaluate` cannot honour a change of one of these keys."""
        for key in (key for key in changed if not is_within(key, self.of_evaluation)):
            taken = ", ".join(self.of_evaluation)
            raise InputError(f"{key} cannot change in an evaluation; it takes the keys of {taken}")

    def idle(self) -> IdleKeys:
        """Say which of the task's keys another setting leaves with no effect."""
        return ()


class Inputs(Part[OwnTask]):
    """Keeps track of the data that a run reads, and of what its scores and weights therefore depend on."""

    def fingerprint(self, run_dir: Path | None = None) -> Fingerprint:
        """Return what a score measures, with the data of the run in `run_dir`, or else those that `open` has read."""
        values, keys = values_by_key(self.config), self.task.keys.of_score
        return {key: digest(value) for key, value in values.items() if is_within(key, keys)}

    def policy_meaning(self) -> dict[str, Any]:
        """Return the settings that a policy's weights must be used with, by their keys."""
        values = values_by_key(self.config)
        return {key: values[key] for key in self.task.keys.of_policy}

    def checkpoint_facts(self) -> dict[str, Any]:
        """Return what each checkpoint of the run says about its weights."""
        return {"meaning": self.policy_meaning(), "fingerprint": self.fingerprint()}

    def inherit(self, checkpoint: dict[str, Any], path: Path) -> None:
        """Take over what the checkpoint of `init_from` says about its weights. The task is open."""

    def store(self, run_dir: Path) -> None:
        """Write to a new run's folder whatever must stay fixed for the run. The task is open."""

    def adopt(self, run_dir: Path) -> None:
        """Take over what `store` wrote, when the run is resumed. The task is open."""

    def data_key(self) -> str:
        """Return the key that names the data which `train(data=)` was given, or refuse such data."""
        raise InputError(
            f"data= and --data are for trading runs, whose env.id is {' or '.join(TASKS)}; "
            "start from a config such as a3c_stock"
        )

    def write_data(self, data: Any, folder: Path) -> None:
        """Write what `train(data=)` was given to a new `folder`, which `data_key` will name."""

    def data_source(self) -> str:
        """Return text that is equal for two configs if they read the same files in the same way."""
        return ""

    def data_digests(self, run_dir: Path | None = None) -> list[str]:
        """Return a digest of each file that the run in `run_dir` read, or else of each file as it is now."""
        return []

    def gather(self) -> list[Path]:
        """Import the user's modules that the envs need, and list the files that a run reads."""
        from a3c.vector import run_source

        run_source(self.config).probe()
        return []


class Training(Part[OwnTask]):
    """Has a hand in training itself, as self-play must. The task is open."""

    def decisions(self, situation: Situation) -> list[Decision] | None:
        """Return what `algo=auto` chooses for this task, or None for its usual choices."""
        return None

    def algorithm(self, config: Config, spaces: Spaces, build: BuildAlgorithm) -> Algorithm:
        """Return the run's algorithm. `spaces` are those of the task's `source`."""
        return build(config, spaces, "")

    def worker(self, algorithm: Algorithm, build: BuildWorker) -> Worker:
        return build(algorithm, self.task.source)

    def start(self, learner: Learner) -> None:
        """Called before the workers start, also when a run is resumed."""

    def after_update(self, learner: Learner, has_crossed: Callable[[Interval], bool]) -> None:
        """Called after each update and any validation. `has_crossed` says whether an interval is due."""

    def state_dict(self) -> dict[str, Any]:
        """Return the entries that `last.pt` gains, as tensors and plain Python values."""
        return {}

    def restore(self, checkpoint: dict[str, Any], learner: Learner) -> None:
        """Take those entries back from the checkpoint that a run is resumed from."""


class Display(Part["Task"]):
    """Shows the task's results in the terminal and in the report."""

    evaluation_purpose: ClassVar[str] = "Evaluate"
    """The words that come before "the best trial" in a sweep's closing advice."""

    @property
    def headline_values(self) -> dict[str, str]:
        """The values that `--seeds` averages, as a label for each flattened key of the summary."""
        return {"mean_reward": "training reward", self.task.score_tag: self.task.score_tag}

    def progress(self, metrics: Mapping[str, float], mean_reward: float | None) -> tuple[str, float | None]:
        """Return the name and the value of the figure that the progress bar shows, given the latest `metrics`."""
        return "reward", mean_reward

    def print_conclusion(self, summary: Mapping[str, Any], /) -> None:
        """Print what the summary of a complete run says about its best policy."""
        if best := summary.get("best"):
            scores = sorted(best.get("scores", {}).items(), key=lambda way: (way[0] == "greedy") != best["greedy"])
            ways = ", against ".join(f"{score:.4g} with {way} actions" for way, score in scores)
            count = best.get("episodes")
            episodes = f" ({count} episode{'s' * (count > 1)})" if count else ""
            scored = f", which scored {ways}{episodes}" if ways else ""
            print(f"  best.pt: the weights after {best['env_steps']:,} steps{scored}")

    def print_evaluation(self, result: Mapping[str, Any]) -> None:
        """Print what `Task.evaluate` returned."""
        print(listed_figures({tag: value for tag, value in result.items() if "/" in tag}))

    def page(self, run_dir: Path, folder: Path) -> RunPage:
        """Gather the results in `folder`, which is the run's own or one that `evaluate` made within it."""
        from a3c.reporting.page import RunPage

        return RunPage(run_dir, self.task.score_tag)

    def write_report(self, run_dir: Path, folder: Path, shares_library: bool = False) -> Path:
        return self.page(run_dir, folder).write(folder, shares_library)


class SweepRules(Part["Task"]):
    """Says how runs of the task are ranked, and how a trial differs from a run of its own."""

    def check_metric(self, name: str) -> None:
        """Raise `InputError`, or warn, if this metric should not rank trials."""

    def baseline_metric(self, name: str) -> str | None:
        """Return the metric that the leaderboard shows beside this one, if any."""
        return None

    def trial_settings(self, sweep_id: str) -> dict[str, Any]:
        """Return the overrides for a run that is one of many trials."""
        return {}

    def winner_settings(self, metric: str, scores: Sequence[float]) -> dict[str, Any]:
        """Return the overrides for the config that was picked among trials with these scores."""
        return {}


class Serving(Part["Task"]):
    """Says what `load_policy` and `export` must know besides the trained network."""

    def stand_in(self, run_dir: Path, trained: PolicyNetwork) -> tuple[PolicyNetwork, str] | None:
        """Return what the finished run uses in place of its trained network, if anything, and a clause that says so."""
        return None

    def export_heads(self) -> dict[str, ExportHead]:
        """Return the further outputs of an exported graph, by name."""
        return {}

    def caveats(self, run_dir: Path) -> Iterable[str]:
        """Return what the user must know when the policy of this run is loaded or exported."""
        return ()

    def export_warnings(self) -> Iterable[str]:
        """Say where the exported policy alone would not do as the run does."""
        return ()


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def listed_figures(figures: Mapping[str, float]) -> str:
    return printable(", ".join(f"{name} {value:.4g}" for name, value in figures.items()))
