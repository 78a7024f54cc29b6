"""Gather a run's stored results and fill in the page. Nothing is recomputed, so no prices or weights are needed."""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from a3c.config import Config
from a3c.reporting import figures
from a3c.tracking import RunFolder
from a3c.tracking.files import write_atomically
from a3c.trading import tables
from a3c.trading.storage import EVALUATIONS, load_backtest

Summary = Mapping[str, Any]


def write_report(folder: Path) -> Path:
    """Write `report.html` for a run of any kind, finished or not, for one of its evaluations, or for a walk-forward."""
    folder = folder.expanduser()
    backtest, parent = load_backtest(folder), folder.resolve().parent
    is_evaluation = parent.name == EVALUATIONS and not (folder / "config.yaml").exists()
    run = RunFolder(parent.parent if is_evaluation else folder)
    run_dir, config, summary = run.path, run.read_config(), run.read_summary()
    result = summary if backtest is None else backtest["result"]
    config_bytes = (run_dir / "config.yaml").read_bytes()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("a3c.reporting", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        name=run_dir.resolve().name,
        outcome=result["verdict"]["outcome"] if backtest else "",
        headline=result["verdict"]["sentence"] if backtest else _headline(config, summary),
        facts=_facts(config, summary, result),
        backtest=_backtest_sections(result, backtest["curves"]) if backtest else None,
        notes=[*result.get("notes", []), *result.get("warnings", [])],
        learning=figures.learning_charts(_histories(run_dir, result)),
        hashes=[("config.yaml", hashlib.sha256(config_bytes).hexdigest()), *result.get("hashes", {}).items()],
        config_text=config_bytes.decode(errors="replace"),
    )
    path = folder / "report.html"
    write_atomically(path, page.encode(errors="replace"))
    return path


def _headline(config: Config, summary: Summary) -> str:
    if config.is_trading:
        return "No verdict yet: the test dates have not been run. The evaluate command runs them."
    if "status" not in summary:
        return "This run is still training, or was killed."
    ending = {"solved": "Solved", "finished": "Finished", "stopped": "Stopped"}.get(summary["status"], "Failed")
    reward = summary.get("mean_reward")
    result = "before any episode ended" if reward is None else f"with a mean reward of {reward:,.2f}"
    return f"{ending} after {summary.get('env_steps', 0):,} env steps, {result}."


def _facts(config: Config, summary: Summary, result: Summary) -> dict[str, str]:
    facts = {}
    if "period" in result:
        facts["Test dates"] = f"{result['period']['first']} to {result['period']['last']}"
    if config.is_trading:
        facts["Costs"] = (
            f"{config.trading.cost_bps:g} bps a side, {100 * config.trading.borrow_fee:g}% a year on shorts"
        )
    else:
        facts["Environment"] = config.env.id or "a factory passed to train()"
    facts["Algorithm"] = config.algo + (f" with {config.model.recurrent.upper()}" if config.model.recurrent else "")
    if "folds" in result:
        facts["Walk-forward"] = f"{len(result['folds'])} folds, {len(result['seeds'])} seeds"
    else:
        facts["Seed"] = str(config.seed)
    if "env_steps" in summary:
        facts["Training"] = f"{summary['env_steps']:,} steps, {summary['status']}"
    if "validation" in summary:
        facts["Validation Sharpe"] = f"{summary['validation']['sharpe']:.2f}"
    elif summary.get("steps_per_second"):
        facts["Speed"] = f"{summary['steps_per_second']:,.0f} steps/s"
    return facts


def _histories(run_dir: Path, result: Summary) -> dict[str, list[dict[str, Any]]]:
    if "folds" not in result:
        return {run_dir.name: RunFolder(run_dir).read_history()}
    folders = [run_dir / run["run_dir"] for fold in result["folds"] for run in fold["runs"]]
    return {folder.name: RunFolder(folder).read_history() for folder in folders if folder.is_dir()}


def _backtest_sections(result: Summary, curves: Summary) -> dict[str, Any]:
    period = result["period"]
    by_seed = [tables.seed_table(result), tables.fold_table(result)] if "folds" in result else []
    return {
        "equity": figures.equity_chart(curves),
        "drawdown": figures.drawdown_chart(curves),
        "strategies": tables.strategy_table(result),
        "luck": tables.luck_table(result),
        "tables": [*by_seed, tables.ticker_table(result), tables.cost_table(result)],
        "positions": figures.position_charts(curves),
        "uncharted": len(result["tickers"]) - len(curves["tickers"]),
        "bars_per_year": period["bars_per_year"],
        "standard_error": math.sqrt(period["bars_per_year"] / period["bars"]),
    }
