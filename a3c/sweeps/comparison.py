"""Group runs that differ only by seed, and ask whether the groups differ by more than their seeds do."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from a3c.config import Config
from a3c.config.validation import is_within, values_by_key
from a3c.errors import InputError
from a3c.reporting.charts import is_number
from a3c.reporting.learning_curves import Records, curve
from a3c.support.importing import is_portable
from a3c.support.trees import Array
from a3c.sweeps.results import difference, stored_metric
from a3c.sweeps.seeds import mean_with_interval
from a3c.sweeps.state import STATE_FILE, read_state
from a3c.tracking.run_folder import RunFolder, is_complete
from a3c.tracking.wandb_values import final_values, flatten, missing_metric_message
from a3c.training.fingerprints import differences_in
from a3c.training.task import task_of
from a3c.training.task_parts import Fingerprint

_NOT_OF_THE_EXPERIMENT = ["seed", "run_dir", "defaults", "log", "wandb", "checkpoint"]
_POINTS, _RESAMPLES = 200, 1000


class Run(NamedTuple):
    """What one run has stored."""

    path: Path
    config: Config
    summary: dict[str, Any]
    records: Records

    @property
    def values(self) -> dict[str, Any]:
        last = {tag: value for record in self.records for tag, value in record.items()}
        return final_values(last, self.summary)


class MeanCurve(NamedTuple):
    x: Array
    mean: Array
    interval: Array | None
    """The lower and the upper end at each of `x`, with shape `[2, points]`. A single run has none."""


@dataclass
class Group:
    """The runs that differ only by their seed."""

    name: str
    settings: dict[str, Any]
    fingerprint: Fingerprint
    runs: list[Run]

    def scores(self, metric: str) -> list[float]:
        """Return one score for each seed with a complete run, since a repeated seed is no further evidence."""
        by_seed: dict[int, list[float]] = {}
        for run in self.runs:
            if is_complete(run.summary) and is_number(score := run.values.get(metric)):
                by_seed.setdefault(run.config.seed, []).append(score)  # type: ignore[arg-type]
        return [fmean(scores) for scores in by_seed.values()]

    def last_logged(self, metric: str) -> float | None:
        """Return the mean value at which the complete runs' curves end, or None if the metric is not logged."""
        curves = [curve(run.records, metric) for run in self.runs if is_complete(run.summary)]
        return fmean(ends) if (ends := [points[-1][1] for points in curves if points]) else None


def mean_curve(histories: Iterable[Records], metric: str, across: str = "env_steps") -> MeanCurve | None:
    """Average the runs' curves, with a 95% bootstrap interval. A shorter run counts with its last value."""
    curves: list[Array] = [
        np.array(points).T
        for records in histories
        if (points := [(row[across], row[metric]) for row in records if _has(row, across, metric)])
    ]
    if not curves:
        return None
    x = np.unique(np.linspace(max(own[0, 0] for own in curves), max(own[0, -1] for own in curves), _POINTS))
    values = np.array([np.interp(x, *own) for own in curves])
    counts = np.random.default_rng(0).multinomial(len(values), [1 / len(values)] * len(values), _RESAMPLES)
    interval = np.quantile(counts @ values / len(values), [0.025, 0.975], axis=0)
    return MeanCurve(x, values.mean(0), interval if len(values) > 1 else None)


def _has(row: Any, *tags: str) -> bool:
    return all(is_number(row.get(tag)) for tag in tags)


class Comparison:
    """The runs in `folders`, grouped by their settings.

    `groups` are sorted best first if their scores measure the same thing, and are otherwise in the order given.
    """

    def __init__(self, folders: Sequence[Path], metric: str | None = None, minimize: bool = False) -> None:
        found = {path.resolve(): (folder, path) for folder in folders[::-1] for path in _runs_in(folder)}
        by_settings: dict[str, Group] = {}
        for folder, path in sorted(found.values(), key=lambda pair: folders.index(pair[0])):
            stored = RunFolder(path)
            run = Run(path, stored.read_config(needs=()), stored.read_summary(), stored.read_history())
            values = flatten(values_by_key(run.config), ".")
            ignored = [*_NOT_OF_THE_EXPERIMENT, *flatten(task_of(run.config).sweep_rules.trial_settings(""), ".")]
            settings = {key: value for key, value in values.items() if not is_within(key, ignored)}
            fingerprint = run.summary.get("fingerprint") or task_of(run.config).inputs.fingerprint(path)
            group = by_settings.setdefault(
                json.dumps([settings, fingerprint], sort_keys=True),
                Group(_name(folder, path, folders), settings, fingerprint, []),
            )
            group.runs.append(run)
        self.groups = list(by_settings.values())
        usual, sign = self._usual_metric(folders)
        self.metric = metric or usual
        self.sign = -1 if minimize else sign if self.metric == usual else 1
        if not any(curve(run.records, self.metric) or _has(run.values, self.metric) for run in self._runs()):
            problem = missing_metric_message(self.metric, next(self._runs()).values)
            raise InputError(f"{problem}; choose one with --metric".replace("the sweep's", "the"))
        self.groups.sort(key=lambda group: -self.sign * fmean(group.scores(self.metric) or [-self.sign * math.inf]))
        pairs = combinations([group.fingerprint for group in self.groups], 2)
        self.unlike = list(dict.fromkeys(name for pair in pairs for name in differences_in(*pair)))
        """The parts of the groups' fingerprints that differ, such as the env or the dates."""
        if self.unlike:  # an order by score would look like a ranking
            self.groups.sort(key=list(by_settings.values()).index)
        first = self.groups[0].settings
        keys = dict.fromkeys(key for group in self.groups for key, value in group.settings.items() if value != {})
        self.keys = [key for key in keys if any(group.settings.get(key) != first.get(key) for group in self.groups)]

    def _runs(self) -> Iterator[Run]:
        return (run for group in self.groups for run in group.runs)

    def _usual_metric(self, folders: Sequence[Path]) -> tuple[str, int]:
        """Return the metric and sign that the folders share if all are sweeps, or else those of the runs' task."""
        swept = {stored_metric(each, read_state(each)) if (each / STATE_FILE).exists() else None for each in folders}
        if len(swept) == 1 and (only := swept.pop()):
            return only
        tags = {task_of(run.config).score_tag for run in self._runs()}
        return tags.pop() if len(tags) == 1 else "episode/reward_100", 1

    def warnings(self) -> Iterator[str]:
        runs = list(self._runs())
        if runs[1:] and not self.unlike and not all(is_portable(run.config.env.id or "__main__") for run in runs):
            yield "Some runs were given their env by a script or a notebook, so check that it was the same env."
        if left_out := sum(not is_complete(run.summary) for run in self._runs()):
            yield f"{left_out} of the runs did not come to their end. They are in the curves, but not in the scores."
        if any(len({run.config.seed for run in group.runs}) < len(group.runs) for group in self.groups):
            yield "Some runs repeat another's settings and seed. In the scores, such runs count as one."
        if len(self.groups) > 3 and not self.unlike:
            yield "The best of many groups is flattered by luck. Confirm it on new seeds."

    def result(self) -> dict[str, Any]:
        best, groups = self.groups[0].scores(self.metric), []
        for group in self.groups:
            scores, is_ranked = group.scores(self.metric), group is not self.groups[0] and not self.unlike
            groups.append(
                {
                    "name": group.name,
                    "runs": [str(run.path) for run in group.runs],
                    "settings": {key: group.settings.get(key) for key in self.keys},
                    "scores": scores,
                    **(mean_with_interval(scores) if scores else {"mean": None, "interval": None, "seeds": 0}),
                    "last_logged": group.last_logged(self.metric),
                    "difference": difference(scores, best) if is_ranked else None,
                }
            )
        goal = "maximize" if self.sign > 0 else "minimize"
        return {
            "metric": self.metric,
            "goal": goal,
            "groups": groups,
            "unlike": self.unlike,
            "warnings": list(self.warnings()),
        }


def _runs_in(folder: Path) -> list[Path]:
    """Return the runs inside `folder`, or else `folder` itself."""
    inner = RunFolder(folder).inner_runs()
    if not inner and not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run, and holds none: give run folders, --seeds folders or sweeps")
    return inner or [folder]


def _name(folder: Path, run: Path, folders: Sequence[Path]) -> str:
    """Name the group of `run`, which was found in `folder`, one of the `folders` that the user gave."""
    given, whole = folder, folder.resolve()
    if folder.is_absolute() or folder == Path():  # keep only enough of the path to tell it from the others
        namesakes = [each.resolve().parent for each in folders if each.resolve().name == whole.name]
        shared = [above for above in whole.parents if all(each.is_relative_to(above) for each in namesakes)]
        given = whole.relative_to(shared[0]) if shared else whole
    without_seed = "" if run == folder else re.sub(r"(^|[-_])seed[-_]?\d+$", "", run.name)
    return (given / without_seed).as_posix()
