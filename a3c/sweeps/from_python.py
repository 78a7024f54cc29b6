"""`sweep()` runs a local sweep that is written as a dict."""

import html
import json
import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from a3c.config import Config, load_config
from a3c.errors import InputError
from a3c.runtime.executor import Executor
from a3c.runtime.local.launching import exit_if_importing_main
from a3c.runtime.signals import stop_on_signals
from a3c.support.importing import reference_to
from a3c.sweeps.local import LocalSweep
from a3c.sweeps.pages import write_sweep_report
from a3c.sweeps.plan import Plan, load_plan
from a3c.sweeps.results import RESULTS_FILE, best_trial, outcome_in_words
from a3c.sweeps.state import STATE_FILE
from a3c.sweeps.terminal import show_progress
from a3c.tracking.files import warning_of_unwritten_report
from a3c.tracking.run_folder import RunFolder
from a3c.training.given_env import GivenEnv, with_env
from a3c.training.result import TrainResult
from a3c.training.task import config_without_file, with_fitting_task


@dataclass(frozen=True, eq=False)
class SweepResult:
    """The outcome of a sweep. As the last value of a notebook's cell, it shows the leaderboard."""

    run_dir: Path
    """The sweep's folder, with `best.yaml`, `report.html` and the trials' runs."""
    status: str
    """How the sweep ended: `finished`, `reached_target` or `stopped`."""
    verdict: str
    """A sentence that names the best trial, or those that tie."""
    trials: pd.DataFrame
    """The rows of `results.csv`, best first, by the trials' numbers."""
    best: TrainResult | None
    """The run of the best trial's first seed, or None if the sweep was stopped before any trial had a score."""

    def _repr_html_(self) -> str:
        return f"<p><b>{html.escape(self.verdict)}</b></p>{self.trials.dropna(axis=1, how='all').to_html(max_rows=20)}"


def sweep(
    search: Mapping[str, Any],
    config: Config | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    env: GivenEnv = None,
    *,
    count: int | None = None,
    seeds: int = 1,
    stop: threading.Event | None = None,
) -> SweepResult:
    """Run the trials of a sweep one after another, in this process, and return its leaderboard and its best run.

    Args:
        search: What a sweep file holds: `method`, `parameters`, and optionally `metric` and the rest.
        config: What the trials start from: a dict or a `Config` as for `train`, a YAML file, or a shipped name. Its
            `run_dir` is the sweep's folder, in which the same call continues the sweep. By default it is a new one.
        env: The env, as for `train`.
        count: The number of trials in all. The default is `run_cap`, or else the whole grid, or else 20.
        seeds: The number of seeds by whose mean a trial is scored.
        stop: An event that ends the sweep cleanly when it is set, as for `train`.
    """
    exit_if_importing_main()
    if seeds < 1 or (count is not None and count < 1):
        raise InputError(f"count and seeds must be at least 1, got {count} and {seeds}")
    plan, path = _plan_and_folder(search, config, env, seeds)
    is_new, is_shown = path is None or not Path(path, STATE_FILE).expanduser().exists(), plan.common_config.log.console
    with ExitStack() as cleanup:
        if stop is None:
            cleanup.enter_context(stop_on_signals(stop := threading.Event()))
        folder = cleanup.enter_context(RunFolder.claim(path, "sweep", new=is_new)).path
        local = LocalSweep(plan, folder, count)
        ending = local.run(Executor(stop), lambda trial: show_progress(local, trial) if is_shown else None)
        with warning_of_unwritten_report():
            write_sweep_report(folder)
    local.require_a_score(ending)
    best = None
    if trial := best_trial(plan, local.trials):
        best = TrainResult(run := folder / trial.run_dirs[0], RunFolder(run).read_summary())
    trials = pd.read_csv(folder / RESULTS_FILE, index_col="trial", keep_default_na=False, na_values=[""])
    return SweepResult(folder, ending, outcome_in_words(local.trials, plan.metric.sign), trials, best)


def _plan_and_folder(
    search: Mapping[str, Any],
    config: Config | Mapping[str, Any] | str | os.PathLike[str] | None,
    env: GivenEnv,
    seeds: int,
) -> tuple[Plan, str | None]:
    if not isinstance(search, Mapping):
        raise InputError(f"search must be a dict, not {type(search).__name__}; `a3c sweep` runs a file")
    values = json.loads(json.dumps(dict(search), default=_as_in_a_file))
    if config is None and env is None:  # the sweep's own `command` or parameters name them
        return load_plan(values, None, {}, seeds), None
    if config is None and values.get("command"):
        raise InputError("the sweep's command may name a config, so pass that config along with env")
    if config is None or isinstance(config, Mapping):
        config = config_without_file({**(config or {}), **({"env.id": env} if isinstance(env, str) else {})})
    base, factory = with_env(config if isinstance(config, Config) else load_config(config), env)
    plan = load_plan(values, with_fitting_task(base, factory).updated({"run_dir": None}), {}, seeds, factory)
    if factory and "env.id" in map(".".join, plan.parameters):
        raise InputError("the sweep's parameters set env.id, so it takes no env")
    return plan, base.run_dir


def _as_in_a_file(value: Any) -> Any:
    """Turn NumPy's values, ranges and the user's classes into what a sweep file would hold."""
    if hasattr(value, "tolist") or isinstance(value, range):
        return list(value) if isinstance(value, range) else value.tolist()
    if not callable(value):
        raise InputError(f"the sweep cannot hold a {type(value).__name__}")
    return reference_to(value)
