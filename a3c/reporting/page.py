"""Gather a run's stored results and fill in the page. Nothing is recomputed, so no inputs or weights are needed."""

import hashlib
from pathlib import Path
from typing import Any

import jinja2

from a3c.reporting.learning_curves import learning_charts
from a3c.tracking import RunFolder
from a3c.tracking.files import write_atomically


class RunPage:
    """For a run that is finished or not. A task's subclass adds its own sections, in a template that extends this."""

    template = "reporting/report.html"

    def __init__(self, run_dir: Path) -> None:
        self.run = RunFolder(run_dir)
        self.config, self.summary = self.run.read_config(needs=()), self.run.read_summary()

    def write(self, folder: Path) -> Path:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("a3c", ""),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        path = folder / "report.html"
        write_atomically(path, environment.get_template(self.template).render(self.values()).encode(errors="replace"))
        return path

    def values(self) -> dict[str, Any]:
        config_bytes = (self.run.path / "config.yaml").read_bytes()
        return {
            "name": self.run.path.resolve().name,
            "outcome": "",
            "headline": self.headline(),
            "facts": self.facts(),
            "learning": learning_charts(self.histories()),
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
        return f"{ending} after {summary.get('env_steps', 0):,} env steps, {result}."

    def facts(self) -> dict[str, str]:
        config, summary = self.config, self.summary
        facts = {
            "Environment": config.env.id or "a factory passed to train()",
            "Algorithm": config.algo + (f" with {config.model.recurrent.upper()}" if config.model.recurrent else ""),
            "Seed": str(config.seed),
        }
        if "env_steps" in summary:
            facts["Training"] = f"{summary['env_steps']:,} steps, {summary['status']}"
        if summary.get("steps_per_second"):
            facts["Speed"] = f"{summary['steps_per_second']:,.0f} steps/s"
        if (reward := summary.get("eval", {}).get("reward")) is not None:
            facts["Evaluation reward"] = f"{reward:,.2f}"
        return facts

    def histories(self) -> dict[str, list[dict[str, Any]]]:
        return {self.run.path.name: self.run.read_history()}
