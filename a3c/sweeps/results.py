"""Write the results of a local sweep: its leaderboard, `results.csv` and `best.yaml`."""

import csv
import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev, variance
from typing import Any

from a3c.config import Config
from a3c.config.yaml_text import dump_yaml
from a3c.errors import InputError
from a3c.reporting.writing import Table
from a3c.support.intervals import student_quantile
from a3c.support.user_text import brief, listed, spreadsheet_text
from a3c.sweeps.plan import Plan
from a3c.sweeps.state import SweepState, Trial, is_tie, leaders, ranked, run_folders
from a3c.tracking.files import FileInUseError, csv_text, write_atomically
from a3c.tracking.run_folder import RunFolder
from a3c.tracking.wandb_values import flatten
from a3c.training.continuing import as_begun
from a3c.training.task import task_of

logger = logging.getLogger("a3c")
RESULTS_FILE = "results.csv"
BEST_FILE = "best.yaml"


def best_trial(plan: Plan, trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in ranked(trials, plan.metric.sign) if trial.score is not None), None)


def outcome_in_words(trials: Sequence[Trial], sign: int) -> str:
    """Name the best trial, or those that tie."""
    if not (best := leaders(trials, sign)):
        return "No trial has a score."
    numbers, score = listed([str(trial.number) for trial in best]), brief(best[0].score)
    if len(best) == 1:
        sentence = f"Trial {numbers} of {len(trials)} is the best, with {score}."
        finished = (trial for trial in trials if trial is not best[0] and trial.status == best[0].status)
        gaps = ((trial, difference(trial.seed_scores, best[0].seed_scores)) for trial in finished)
        close = [str(trial.number) for trial, gap in gaps if gap and gap["exceeds_noise"] is False]
        rivals = f"trial{'s' if close[1:] else ''} {listed(close)}" if 0 < len(close) <= 3 else f"{len(close)} others"
        return f"{sentence} Its lead over {rivals} is within the seeds' noise." if close else sentence
    return f"No trial is the best: trials {numbers} of {len(trials)} tie, with {score}."


def difference(scores: Sequence[float], best: Sequence[float]) -> dict[str, Any] | None:
    """Return the difference of the means with Welch's 95% interval. With few seeds, a bootstrap is too narrow."""
    if not scores or not best:
        return None
    gap = 0.0 if is_tie(fmean(scores), fmean(best)) else fmean(scores) - fmean(best)
    if min(len(scores), len(best)) < 2:
        return {"mean": gap, "interval": None, "exceeds_noise": None}
    parts = [(variance(each) / len(each), len(each) - 1) for each in (scores, best)]
    margin = 0.0
    if spread := sum(part for part, _ in parts):
        freedom = 1 / sum((part / spread) ** 2 / own for part, own in parts)
        margin = student_quantile(max(freedom, 1)) * math.sqrt(spread)
    return {"mean": gap, "interval": [gap - margin, gap + margin], "exceeds_noise": abs(gap) > margin}


def seed_spread(trial: Trial) -> float | None:
    return stdev(trial.seed_scores) if len(trial.seed_scores) > 1 else None


def _baseline_score(name: str | None, trial: Trial, folder: Path) -> float | None:
    """Read the baseline's mean score from the trial's own summaries, since a sweep may vary the dates or the costs."""
    if trial.score is None or name is None:
        return None
    scores = (flatten(RunFolder(run).read_summary(), "/").get(name) for run in run_folders(folder, [trial]))
    return fmean(found) if (found := [score for score in scores if score is not None]) else None


def stored_metric(folder: Path, state: SweepState) -> tuple[str, int]:
    """Return the name and the sign of a stored sweep's metric. Format 1 shows them only in `results.csv`."""
    if state.metric:
        return state.metric
    try:
        with (folder / RESULTS_FILE).open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        scores = [float(row[2]) for row in rows if row[1] == "finished"]  # best first
        return header[2], -1 if scores and scores[0] < scores[-1] else 1
    except (OSError, ValueError, IndexError):
        raise InputError(f"{folder / RESULTS_FILE} is missing or changed; repeat the sweep's command") from None


def leaderboard(folder: Path, trials: Sequence[Trial], metric: str) -> Table:
    """Build a table with a row for each of `trials`, in the order given."""
    runs = (RunFolder(folder / trial.run_dirs[0]) for trial in trials if trial.score is not None)
    run = next((run for run in runs if run.path.is_dir()), None)
    baseline, rows = task_of(run.read_config(needs=())).sweep_rules.baseline_metric(metric) if run else None, []
    for trial in trials:
        score = "-" if trial.score is None else brief(trial.score)
        if (spread := seed_spread(trial)) is not None:
            score += f" (sd {spread:.3g})"
        beside = _baseline_score(baseline, trial, folder)
        baselines = ["-" if beside is None else brief(beside)] if baseline else []
        rows.append([str(trial.number), trial.status, score, *baselines, *map(brief, trial.values.values())])
    searched = trials[0].values if trials else {}
    return Table("Leaderboard", ["trial", "status", metric, *filter(None, [baseline]), *searched], rows)


def write_results(plan: Plan, trials: Sequence[Trial], folder: Path) -> None:
    files = {RESULTS_FILE: _table(plan, trials, folder)}
    if best := best_trial(plan, trials):
        values = _config_of(plan, best, trials, folder).given("json")
        tie = ", the first of those that tie" if leaders(trials, plan.metric.sign)[1:] else ""
        files[BEST_FILE] = f"# Trial {best.number} of {len(trials)}{tie}.\n{dump_yaml(values)}"
    for name, text in files.items():
        try:
            write_atomically(folder / name, text.encode(errors="backslashreplace"))
        except FileInUseError:
            logger.warning("warning: %s is open elsewhere, and out of date; close it, and repeat the command", name)


def _config_of(plan: Plan, best: Trial, trials: Sequence[Trial], folder: Path) -> Config:
    config = as_begun(plan.config_at(best.point), plan.began_in, [folder / best.run_dirs[0]])
    config = config.updated({"run_dir": None})
    scores = [trial.score for trial in trials if trial.score is not None]
    return config.updated(task_of(config).sweep_rules.winner_settings(plan.metric.name, scores))


def _table(plan: Plan, trials: Sequence[Trial], folder: Path) -> str:
    baseline = list(filter(None, [task_of(plan.common_config).sweep_rules.baseline_metric(plan.metric.name)]))
    header, rows = ["trial", "status", plan.metric.name, "seed_std", *plan.searched], []
    for trial in ranked(trials, plan.metric.sign):
        swept = ["null" if trial.values[name] is None else trial.values[name] for name in plan.searched]
        costs = [trial.env_steps, round(trial.seconds, 2), trial.memory_mb and round(trial.memory_mb, 1)]
        row = [trial.number, trial.status, trial.score, seed_spread(trial), *swept, *costs]
        beside = [_baseline_score(name, trial, folder) for name in baseline]
        rows.append(map(_cell, [*row, " ".join(trial.run_dirs), trial.error, *beside]))
    return csv_text(map(_cell, [*header, "trial_steps", "seconds", "memory_mb", "run_dir", "error", *baseline]), rows)


def _cell(value: Any) -> Any:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return spreadsheet_text(value) if isinstance(value, str) else value
