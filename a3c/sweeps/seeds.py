"""Train one config on several seeds. Each is an ordinary run, in `seed_<n>` within one folder."""

import json
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from a3c.config import Config
from a3c.config.paths import input_paths
from a3c.config.stored import FORMAT_VERSION, stored_config
from a3c.config.validation import differences
from a3c.errors import InputError, TrainingError
from a3c.runtime.executor import Executor, Job
from a3c.support.intervals import interval_of_mean
from a3c.tracking.files import write_atomically
from a3c.tracking.run_folder import is_complete, reading_stored, to_json
from a3c.tracking.wandb_values import flatten
from a3c.training.continuing import as_begun, open_keys, train_or_continue
from a3c.training.fingerprints import SameData
from a3c.training.task import task_of, with_fitting_task

SEEDS_FILE = "seeds.json"
Summary = dict[str, Any]


def run_seed(stop: threading.Event, config: Config) -> Summary:
    """Train or continue one seed. Bad input would fail every seed, so it is raised. Other failures are returned."""
    try:
        return train_or_continue(config, stop, may_change=True)
    except InputError:
        raise
    except Exception as error:
        if not isinstance(error, TrainingError):
            traceback.print_exc()
        return {"status": "failed", "error": f"{type(error).__name__}: {error}"}


class SeedPlan(NamedTuple):
    """What a folder of seeds was begun with. The folder keeps its format when a later release continues it."""

    config: Config
    seeds: int
    format_version: int


def read_plan(folder: Path) -> SeedPlan | None:
    if not (path := folder / SEEDS_FILE).is_file():
        return None
    with reading_stored(path) as (stored, version):
        return SeedPlan(stored_config(dict(stored["config"]), version), int(stored["seeds"]), version)


class Seeds:
    """The runs of `count` seeds in `folder`, new or continued. The caller must hold that folder's lock.

    A config that differs from the stored one is refused, unless `may_change` is true.
    """

    def __init__(self, config: Config, count: int, folder: Path, may_change: bool) -> None:
        plan, begun = read_plan(folder), sorted(folder.glob("seed_*"))
        self._version = plan.format_version if plan else FORMAT_VERSION
        config = as_begun(with_fitting_task(config), self._version, ())
        self.config, self.folder = config.updated({"run_dir": None, **input_paths(config)}), folder
        self.seeds = range(config.seed, config.seed + count)
        self.summaries: dict[int, Summary] = {}
        self._jobs = []
        for seed in self.seeds:
            own = self.config.updated({"seed": seed, "run_dir": folder.absolute() / f"seed_{seed}"})
            self._jobs.append(Job(seed, run_seed, [as_begun(own, self._version, begun)]))
        if plan and not may_change:
            changed = [*differences(plan.config, self.config), *sorted(open_keys(plan.config) ^ open_keys(self.config))]
            if changed:
                raise InputError(
                    f"run_dir: {folder} holds seeds with another {changed[0]}. "
                    "Change them with --resume, or choose another folder"
                )
        self._same_data = SameData(folder)
        self._same_data.require_unchanged(begun, self.config)
        self._earlier_plan = (folder / SEEDS_FILE).read_bytes() if plan else None

    def run(self, executor: Executor, on_end: Callable[[int, Summary], None]) -> None:
        self._save()
        try:
            for seed, future in executor.run(self._jobs):
                try:
                    self.summaries[seed] = future.result()
                except (TrainingError, BrokenExecutor) as error:  # its node or its process was lost
                    cause = "its process died" if isinstance(error, BrokenExecutor) else str(error)
                    self.summaries[seed] = {"status": "stopped" if executor.stop.is_set() else "failed", "error": cause}
                self._same_data.admit(self.folder / f"seed_{seed}")
                on_end(seed, self.summaries[seed])
        except InputError:  # so that the command can be put right and repeated
            if self._earlier_plan:
                write_atomically(self.folder / SEEDS_FILE, self._earlier_plan)
            elif not any(self.folder.glob("seed_*/run.json")):
                (self.folder / SEEDS_FILE).unlink()
            raise
        self._save()

    def headline(self, summary: Summary) -> dict[str, float]:
        values, labels = flatten(summary, "/"), task_of(self.config).display.headline_values
        return {key: values[key] for key in labels if values.get(key) is not None}

    def result(self) -> Summary:
        """Return each seed's headline figures, and their means over the complete runs."""
        summaries = sorted(self.summaries.items())
        complete = [self.headline(summary) for _, summary in summaries if is_complete(summary)]
        failed = any(summary["status"] == "failed" for _, summary in summaries)
        keys = dict.fromkeys(key for figures in complete for key in figures)
        return {
            "status": "failed" if failed else "finished" if len(complete) == len(self.seeds) else "stopped",
            "runs": [{"seed": seed, "status": own["status"], **self.headline(own)} for seed, own in summaries],
            "means": {key: mean_with_interval([each[key] for each in complete if key in each]) for key in keys},
        }

    def _save(self) -> None:
        config, result = self.config.given("json"), json.loads(to_json(self.result()))
        plan = {"format_version": self._version, "seeds": len(self.seeds), **result, "config": config}
        write_atomically(self.folder / SEEDS_FILE, f"{json.dumps(plan, indent=2)}\n".encode())


def mean_with_interval(values: Sequence[float]) -> dict[str, Any]:
    """Return the mean with Student's 95% interval, which is None for fewer than two values."""
    return {"mean": fmean(values), "interval": interval_of_mean(values), "seeds": len(values)}
