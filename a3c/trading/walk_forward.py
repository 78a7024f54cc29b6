"""Retrain over rolling folds and several seeds, and judge the stitched out-of-sample record."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from a3c.config import Config
from a3c.config.paths import input_paths
from a3c.config.validation import differences
from a3c.errors import InputError
from a3c.policy import trained_policy
from a3c.runtime.executor import Executor, Job
from a3c.tracking.files import warning_of_unwritten_report
from a3c.tracking.run_folder import RunFolder, is_complete
from a3c.tracking.wandb_sink import refuse_ignored_swept_values
from a3c.trading.data.folds import rolling_folds
from a3c.trading.data.loading import Dataset, load_dataset
from a3c.trading.judging.assessment import Assessment
from a3c.trading.judging.lineage import ancestors_dates, why_not_held_out
from a3c.trading.judging.verdict import Selection, as_fallback
from a3c.trading.record import RECORD_FILE, Record
from a3c.trading.reporting.outputs import write_outputs
from a3c.trading.simulation.base import Plan, Simulation
from a3c.trading.simulation.kinds import simulation_of
from a3c.trading.task import TradingTask, require_trading
from a3c.trading.trained_agent import TrainedAgent
from a3c.training.continuing import train_or_continue
from a3c_envs.arrays import Floats
from a3c_envs.trading.split import Split

logger = logging.getLogger("a3c")
_NAME = "walk-forward"


class Outcome(NamedTuple):
    fold: int
    seed: int
    run_name: str
    summary: dict[str, Any]
    record: Record
    plans: dict[str, dict[str, Floats]]
    """The plans for the fold's test dates, under the names that `Assessment` knows and then by ticker."""


class Stopped(Exception):
    """A fold's training was stopped on request."""


def run_fold(fold: int, stop: threading.Event, config: Config) -> Outcome:
    """Train one fold with one seed, or go on with it. It needs only its arguments and the prices."""
    folder = RunFolder(str(config.run_dir))
    summary = train_or_continue(config, stop, shares_library=True)
    if not is_complete(summary):
        raise Stopped
    agent = TrainedAgent.load(config, trained_policy(folder.path), folder.path)
    dataset = load_dataset(config.data, config.trading)
    simulation = simulation_of(config, dataset, "test", *agent.record.split.bounds("test"))
    tickers = simulation.period.tickers
    plans = {name: dict(zip(tickers, plan, strict=True)) for name, plan in agent.plans(simulation).items()}
    return Outcome(fold, config.seed, folder.path.name, summary, agent.record, plans)


def walk_forward(
    config: Config,
    folds: int,
    seeds: int,
    executor: Executor | None = None,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> tuple[Path, dict[str, Any]]:
    """Run a walk-forward, and return its folder and summary.

    Each fold and seed is an ordinary run inside that folder.
    """
    require_trading(config, "walk-forward needs a trading config, such as a3c_stock")
    refuse_ignored_swept_values(config)
    if config.trading.refit:
        raise InputError("trading.refit: walk-forward tests each fold, and a refit has no test dates")
    if folds < 1 or seeds < 1:
        raise InputError("walk-forward needs at least one fold and one seed")
    dataset = load_dataset(config.data, config.trading)
    splits = rolling_folds(dataset.prices, config.trading, folds)
    config = config.updated(input_paths(config))
    earlier = _begun_earlier(config, dataset, splits[0], seeds)
    with RunFolder.claim(earlier or config.run_dir, _NAME, new=earlier is None) as folder:
        if earlier:
            logger.warning("Continuing %s", earlier)
        folder.begin(config)
        folder.checkpoints.rmdir()  # the weights are in the folds
        outcomes, executor = [], executor or Executor()
        for _, future in executor.run(_jobs(config, splits, seeds, folder.path)):
            if executor.stop.is_set():
                break
            if not (outcome := future.result()).record.has_files(dataset):
                raise InputError("the price files changed during the walk-forward, so its folds cannot be joined")
            on_outcome(outcome)
            outcomes.append(outcome)
        if executor.stop.is_set():
            raise Stopped
        summary = _conclude(config, dataset, splits, outcomes, folder.path)
        folder.write_summary(summary)
        with warning_of_unwritten_report():
            TradingTask(config).display.write_report(folder.path, folder.path)
    return folder.path, summary


def _begun_earlier(config: Config, dataset: Dataset, first: Split, seeds: int) -> str | None:
    """Return the folder in which this same walk-forward was begun: the named one, or else the latest unfinished one."""
    paths = sorted(Path("runs").glob(f"*{_NAME}*"), reverse=True) if config.run_dir is None else [config.run_dir]
    for folder in map(RunFolder, paths):
        if not (folder.path / "config.yaml").is_file() or folder.checkpoints.exists():
            continue
        if config.run_dir is None and folder.read_summary():
            continue
        if not (mismatch := _mismatch(folder, config, dataset, first, seeds)):
            return str(folder.path)
        if config.run_dir:
            raise InputError(f"run_dir: {folder.path} holds a walk-forward with {mismatch}; choose another")
    return None


def _mismatch(folder: RunFolder, config: Config, dataset: Dataset, first: Split, seeds: int) -> str | None:
    fold = RunFolder(folder.path / f"fold1_seed{config.seed}")
    if differences(folder.read_config(), config).keys() - {"run_dir", "log.console", "defaults"}:
        return "other settings or folds"
    if not all(Record.load(file.parent).has_files(dataset) for file in folder.path.glob(f"fold*/{RECORD_FILE}")):
        return "other prices"
    if (fold.path / "config.yaml").is_file() and fold.read_config().trading.test_end != first.test_end:
        return "other settings or folds"
    return "more seeds" if (folder.path / f"fold1_seed{config.seed + seeds}").exists() else None


def _jobs(config: Config, splits: Sequence[Split], seeds: int, folder: Path) -> Iterator[Job]:
    for fold, split in enumerate(splits, 1):
        for seed in range(config.seed, config.seed + seeds):
            trading = asdict(split) | {"run_test": True, "sweep_id": None}
            run_dir = str(folder / f"fold{fold}_seed{seed}")
            own = config.updated({"seed": seed, "run_dir": run_dir, "trading": trading})
            yield Job(fold, partial(run_fold, fold), [own])


def _conclude(
    config: Config, dataset: Dataset, splits: Sequence[Split], outcomes: Sequence[Outcome], folder: Path
) -> dict[str, Any]:
    """Join each seed's positions, not its returns, so that the ledger also charges the trades between folds."""
    trading = config.trading
    outcomes = sorted(outcomes, key=lambda outcome: (outcome.fold, outcome.seed))
    simulation = simulation_of(config, dataset, "test", splits[0].test_start, splits[-1].test_end)
    fallbacks = [each.summary["evidence"]["fallback"] for each in outcomes if "trained_agent" in each.plans]
    names = ["test", *["trained_agent"] * bool(fallbacks)]
    names += [name for name in outcomes[0].record.forecasters if all(name in each.plans for each in outcomes)]
    seeds = sorted({outcome.seed for outcome in outcomes})
    plans = {name: [_stitch(simulation, outcomes, name, seed) for seed in seeds] for name in names}
    trained = {row["ticker"] for outcome in outcomes for row in outcome.summary["tickers"] if not row["unseen"]}
    selection = None if trading.sweep_trials is None else Selection(trading.sweep_trials, trading.sweep_variance)
    inherited = (ancestors_dates(each.record, config) for each in outcomes)
    doubts = (why_not_held_out(dates, simulation.period, config.init_from) for dates in inherited)
    seen = next(filter(None, doubts), None)

    seed_rows, equities = [], {}
    for seed, plan in zip(seeds, plans["test"], strict=True):
        alone = Assessment(simulation, {"test": [plan]})
        own = alone.result(trained, splits[0].validation_start, selection=selection, held_out=not seen)
        seed_rows.append({"seed": seed, "test": own["test"], "verdict": own["verdict"]})
        equities[seed] = alone.agent.equity
    together = Assessment(simulation, plans, dataset)
    notes = ["The agent is all seeds together, with equal starting money: none was picked for its result."]
    notes += [seen] if seen else []
    if fallbacks:
        notes.append(
            f"In {len(fallbacks)} of {len(outcomes)} runs nothing spoke for the agent, so each {fallbacks[0]}."
        )
    if selection is not None:
        notes.append("This config came from a sweep, whose validation dates may lie within these test dates.")
    result = together.result(trained, splits[0].validation_start, selection=selection, held_out=not seen) | {
        "seeds": seed_rows,
        "folds": [
            _fold_row(split, [each for each in outcomes if each.fold == fold]) for fold, split in enumerate(splits, 1)
        ],
        **dataset.remarks(trading, set(simulation.period.tickers), notes + together.agent.ruin_notes()),
    }
    if len(fallbacks) == len(outcomes):
        result["verdict"] = as_fallback(result, f"every run {fallbacks[0]}")
    write_outputs(folder, together, result, equities)
    return {"status": "finished", "env_steps": sum(outcome.summary["env_steps"] for outcome in outcomes), **result}


def _stitch(simulation: Simulation, outcomes: Sequence[Outcome], name: str, seed: int) -> Plan:
    """Join one seed's plans over the folds. A run that did not fall back has no separate plan for its trained agent."""
    own = [outcome.plans for outcome in outcomes if outcome.seed == seed]
    return simulation.stitch([plans.get(name, plans["test"]) for plans in own])


def _fold_row(split: Split, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    shared, kept = outcomes[0].summary, ("validation", "test", "evidence")
    runs = [
        {"seed": outcome.seed, "run_dir": outcome.run_name} | {key: outcome.summary.get(key) for key in kept}
        for outcome in outcomes
    ]
    return {**asdict(split), **shared["period"], "buy_and_hold": shared["buy_and_hold"], "runs": runs}
