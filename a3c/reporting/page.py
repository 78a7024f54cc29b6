"""Gather a run's stored results for its page. Nothing is recomputed, so no inputs or weights are needed."""

import hashlib
from datetime import timedelta
from pathlib import Path
from typing import Any

from a3c.reporting.against_random import diagnoses_in_brief, figures_in_words, verdict_in_words
from a3c.reporting.against_teacher import shortfall_in_words, teacher_figures_in_words, teacher_verdict_in_words
from a3c.reporting.charts import Figure, level, moment
from a3c.reporting.hints import optimiser_hints, reward_hints, speed_limit
from a3c.reporting.learning_curves import History, curve, learning_charts
from a3c.reporting.writing import write_page
from a3c.tracking.budget import Budget
from a3c.tracking.run_folder import REPORT_FILE, RunFolder
from a3c.tracking.timing import shares_in_words


class RunPage:
    """The report of a run, finished or not. A task's subclass adds sections, in a template that extends this one."""

    template = "reporting/report.html"

    def __init__(self, run_dir: Path, score_tag: str = "episode/reward_100") -> None:
        self.run, self.score_tag = RunFolder(run_dir), score_tag
        self.config, self.summary = self.run.read_config(needs=()), self.run.read_summary()
        self.records = self.run.read_history()

    def write(self, folder: Path, shares_library: bool = False) -> Path:
        return write_page(folder / REPORT_FILE, self.template, self.values(), shares_library)

    def values(self) -> dict[str, Any]:
        config_bytes = (self.run.path / "config.yaml").read_bytes()
        return {
            "name": self.run.path.resolve().name,
            "outcome": "failed" if "error" in self.summary else "",
            "headline": self.headline(),
            "error": self.summary.get("error"),
            "facts": self.facts(),
            "against_teacher": teacher_verdict_in_words(self.summary),
            "teacher_figures": teacher_figures_in_words(self.summary),
            "shortfall": shortfall_in_words(self.summary),
            "against_random": verdict_in_words(self.summary),
            "players": figures_in_words(self.summary),
            "diagnoses": self.diagnoses(),
            "hints": self.hints(),
            "learning": learning_charts(self.histories(), self.marks()),
            "speed": self.speed(),
            "hashes": {"config.yaml": hashlib.sha256(config_bytes).hexdigest()},
            "config_text": config_bytes.decode(errors="replace"),
        }

    def headline(self) -> str:
        summary = self.summary
        if "status" not in summary:
            return "This run is still training, or was killed."
        ending = {"solved": "Solved", "finished": "Finished", "stopped": "Stopped"}.get(summary["status"], "Failed")
        reward = summary.get("mean_reward")
        result = "before any episode ended" if reward is None else f"with a mean reward of {reward:,.2f}"
        result += f" and a success rate of {summary['success_rate']:.0%}" if "success_rate" in summary else ""
        return f"{ending} after {summary.get('env_steps', 0):,} env steps, {result}."

    def facts(self) -> dict[str, str]:
        config, summary = self.config, self.summary
        facts = {
            "Environment": config.env.id or "passed to train()",
            "Algorithm": config.algo + (f" with {config.model.recurrent.upper()}" if config.model.recurrent else ""),
            "Seed": str(config.seed),
        }
        if "env_steps" in summary:
            facts["Training"] = f"{summary['env_steps']:,} steps, {summary['status']}"
        facts["Budget"] = str(Budget.of(config))
        if summary.get("steps_per_second"):
            facts["Training time"] = (
                f"{_duration(summary['train_seconds'])}, {summary['steps_per_second']:,.0f} steps/s"
            )
        if seconds := summary.get("time_spent", {}).get("person_seconds"):
            facts["Waiting for answers"] = _duration(seconds)
        if (reward := summary.get("eval", {}).get("reward")) is not None:
            facts["Evaluation reward"] = f"{reward:,.2f}, by best.pt on new episodes"
        return facts

    def diagnoses(self) -> list[str]:
        found = list(self.summary.get("diagnoses", {}).values())
        return found or [f"{clause.capitalize()}." for clause in diagnoses_in_brief(self.summary)]

    def hints(self) -> list[str]:
        given = self.records, self.summary, self.config
        return [*reward_hints(*given), *optimiser_hints(*given)]

    def speed(self) -> list[str]:
        if not self.summary.get("updates") or not (spent := self.summary.get("time_spent")):
            return []
        reason = self.summary.get("compiled", {}).get("reason")
        uncompiled = [f"Learning was not compiled, because {reason}."] if reason else []
        return [speed_limit(spent), *(f"Time of the {text}." for text in shares_in_words(spent)), *uncompiled]

    def histories(self) -> list[History]:
        return [History(self.run.path.resolve().name, self.records)]

    def marks(self) -> dict[str, list[Figure]]:
        goal, best = self.config.stop_reward, self.best_steps()
        marks = [] if goal is None else [level(f"goal {goal:g}", goal)]
        by_tag = {self.score_tag: marks + ([] if best is None else [moment("best.pt", best)])}
        if "episodes" in (random := self.summary.get("against_random", {}).get("random", {})):
            by_tag.setdefault("episode/reward_100", []).append(level("random policy", random["mean"]))
        if teacher := self.summary.get("imitation", {}).get("teacher"):
            by_tag.setdefault(self.score_tag, []).append(level("teacher", teacher["mean"]))
        return by_tag

    def best_steps(self) -> int | None:
        """Return the env step of `best.pt`. Formats 1 and 2 lack it, so there the latest record of its score counts."""
        if "best" in self.summary:
            return int(self.summary["best"]["env_steps"])
        best = self.summary.get("best_score")
        return next((steps for steps, score in curve(self.records, self.score_tag)[::-1] if score == best), None)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
