"""Use a trained agent: validate it, and test it on its own held-out dates or on other files."""

import hashlib
import json
import math
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config import Config
from a3c.errors import InputError, TrainingError
from a3c.support.user_text import listed
from a3c.tracking.run_folder import EVALUATIONS, RunFolder
from a3c.trading.data.loading import Dataset, load_dataset, read_files, unknown_cost_tickers, with_market_series
from a3c.trading.data.period import Period
from a3c.trading.judging.assessment import Assessment
from a3c.trading.judging.fallback import evidence_notes, weigh_evidence
from a3c.trading.judging.lineage import ancestors_dates, why_not_held_out
from a3c.trading.judging.verdict import as_fallback, selection_of
from a3c.trading.record import Record
from a3c.trading.reporting.outputs import Tested, write_outputs
from a3c.trading.settings.trading import COST_KEYS
from a3c.trading.simulation.accounts import Accounts
from a3c.trading.simulation.base import Agent, Backtest, Plan, Simulation
from a3c.trading.simulation.kinds import simulation_class, simulation_of
from a3c_envs.prices.formats import Frames
from a3c_envs.trading.scaler import Input
from a3c_envs.trading.split import iso_time, tradable

BESIDE_VALIDATION = ("sharpe", "total_return", "max_drawdown")
"""The figures of buy-and-hold that are given beside the agent's on the validation dates."""
_VALIDATION_MEMORY = 2048
"""Validation runs often, so a recurrent policy gets through a long history in pieces of this many bars."""


class Validation:
    """The backtest of the validation dates. Its observations are prepared once, for all the agents that it runs."""

    def __init__(self, config: Config, record: Record, dataset: Dataset) -> None:
        dates = record.on_clock_of(dataset.prices).split.bounds("validation")
        self._simulation = simulation_of(config, dataset, "validation", *dates)
        self._planner = self._simulation.planner(record.scaler)
        self.buy_and_hold = Accounts(self._simulation.period, config).buy_and_hold()
        self._is_sized = record.scaler.risk is not None

    @property
    def sharpe_error(self) -> float:
        """The standard error of a yearly Sharpe ratio on these dates."""
        period = self._simulation.period
        return math.sqrt(period.bars_per_year / len(period.times))

    def rival(self) -> Backtest:
        """Return what the agent must beat. It is sized as the agent is, so that the sizes are not taken for skill."""
        if not self._is_sized:
            return self.buy_and_hold
        holding = self._simulation.config.updated({"trading.fallback": "hold"})
        return self.run(self._simulation.fallback_agent(holding)[0])

    def run(self, agent: Agent) -> Backtest:
        return self._simulation.run([self._planner.plan(agent, max_memory=_VALIDATION_MEMORY)])

    def figures(self, backtest: Backtest) -> dict[str, float]:
        held, rate = self.buy_and_hold, self._simulation.period.bars_per_year
        beside = held.figures(held, rate)
        return backtest.figures(held, rate) | {f"buy_and_hold_{name}": beside[name] for name in BESIDE_VALIDATION}


@dataclass(frozen=True)
class TrainedAgent:
    """A run's policy, with the record and the fallback that say how it is to be used."""

    config: Config
    policy: Agent
    run_dir: Path
    record: Record
    evidence: dict[str, Any] | None
    """The result of `weigh_evidence`. It is None for a run that had no fallback to decide on."""

    @classmethod
    def load(cls, config: Config, policy: Agent, run_dir: Path) -> "TrainedAgent":
        """Load a run's agent.

        Its fallback was settled when the run ended, and is worked out again only after a kill.
        """
        record, evidence = Record.load(run_dir), RunFolder(run_dir).read_summary().get("evidence")
        if evidence is None and config.trading.fallback:
            backtests = None
            if not config.trading.refit:
                validation = Validation(config, record, dataset_of(config, record, None))
                backtests = validation.run(policy), validation.rival()
            evidence = weigh_evidence(config, record, backtests)
        return cls(config, policy, run_dir, record, evidence)

    @property
    def fallback(self) -> str | None:
        return self.evidence["fallback"] if self.evidence else None

    @property
    def in_use(self) -> Agent:
        return simulation_class(self.config).fallback_agent(self.config)[0] if self.fallback else self.policy

    def plans(self, simulation: Simulation) -> dict[str, Plan]:
        """Return the agent's plans, under the names that `Assessment` knows."""
        planner = simulation.planner(self.record.scaler)
        plans = {"test": planner.plan(self.in_use)}
        if self.fallback:
            plans["trained_agent"] = planner.plan(self.policy)
        models = self.record.forecasters
        if "trees" not in self.config.trading.baselines:  # they need LightGBM, which an evaluation may do without
            models.pop("trees", None)
        return plans | simulation.forecasting_plans(planner, models)

    def test(self, dataset: Dataset, *, other_data: bool = False) -> tuple[Assessment, dict[str, Any]]:
        """Backtest from the run's first test date. Other files that end before it are run whole."""
        config, record, window = self.config, self.record.on_clock_of(dataset.prices), self.config.trading.window
        start, end = record.split.bounds("test")
        notes = []
        if config.trading.refit and not tradable(dataset.prices, window, start, None):
            raise InputError(f"this run was refitted on all its dates, so only bars from {start} on can test it")
        if other_data:
            # Stocks move together, so even another ticker is not out of sample on the training dates.
            start, end = start if tradable(dataset.prices, window, start, None) else None, None
            notes.append(
                f"Only bars from {start} on are tested, since the agent learned from earlier dates."
                if start
                else f"These prices end before the run's test dates begin ({record.split.test_start}), so all are used."
            )
        elif not record.has_files(dataset):
            notes.append("The price files have changed since training began; its dates and statistics are still used.")
        simulation = simulation_of(config, dataset, "test", start, end)
        period = simulation.period
        held_out = start is not None or bool(period.times[-1] < np.datetime64(record.first_bar))
        if seen := why_not_held_out(ancestors_dates(record, config), period, config.init_from):
            held_out, notes = False, [*notes, seen]

        plans = {name: [plan] for name, plan in self.plans(simulation).items()}
        assessment = Assessment(simulation, plans, dataset)
        since = start if other_data else record.split.validation_start
        selection = selection_of(config.trading, self.run_dir)
        result = assessment.result(set(record.trained_tickers), since, selection=selection, held_out=held_out)
        if self.evidence:
            result["evidence"] = self.evidence
            notes += evidence_notes(self.evidence)
        if self.fallback:
            result["verdict"] = as_fallback(result, f"the run {self.fallback}")
        if unknown := unknown_cost_tickers(config.trading, dataset.prices):
            notes.append(f"Costs were given for tickers that these prices lack: {listed(unknown)}.")
        if "trees" in config.trading.baselines and not record.trees:
            notes.append("No trees were fitted when training began: they were not asked for, or had too few dates.")
        notes += assessment.agent.ruin_notes() + self._mismatches(period)
        return assessment, result | dataset.remarks(config.trading, set(period.tickers), notes)

    def _mismatches(self, period: Period) -> list[str]:
        record, notes = self.record, []
        if not 0.5 < period.bars_per_year / record.bars_per_year < 2:
            notes.append(
                f"The agent was trained on {record.bars_per_year:,.0f} bars a year,"
                f" and these prices have {period.bars_per_year:,.0f}."
            )
        spreads = zip(record.scaler.columns, record.scaler.std, strict=True)
        had_volume = any(std and column.name.partition(":")[0] == "volume" for column, std in spreads)
        if had_volume and (missing := [bars.ticker for bars in period.excerpts if bars.volume is None]):
            notes.append(f"The agent was trained with volume, and sees it as unchanging for: {listed(missing)}.")
        for name in record.scaler.context:
            gaps = np.concatenate([bars.times[np.isnan(bars.context[name])] for bars in period.excerpts])
            if len(gaps):
                notes.append(
                    f"{name}, of data.context, has no value between {iso_time(gaps.min())} and {iso_time(gaps.max())}."
                )
        return notes


def dataset_of(config: Config, record: Record, data_path: str | Frames | None) -> Dataset:
    if data_path is None:
        dataset = load_dataset(config.data, config.trading)
    else:
        # The choice of tickers for training was a choice within the training files.
        tickers = () if config.data.tickers == record.selected_tickers else config.data.tickers
        data = config.data.model_copy(update={"tickers": tickers})
        dataset = with_market_series(read_files(data, data_path), data, config.trading, config.data)
    if set(given := dataset.prices[0].context) != set(needed := record.scaler.context):
        raise InputError(
            f"data.context: the agent was trained with {listed(needed) or 'none'},"
            f" and these are {listed(list(given)) or 'none'}"
        )
    record.require_same_features(dataset)
    sees_clock = any(each.name.startswith(("time_of_day", "day_of_week")) for each in inputs_read(config, record))
    if sees_clock and not record.is_on_clock_of(dataset.prices):
        raise InputError(
            "the agent sees the time of day or the weekday, and these prices are in another time zone than those that"
            " it was trained on; set data.timezone to the zone of the training prices, or to UTC if they had several"
        )
    return dataset


def inputs_read(config: Config, record: Record, by_agent: bool = True) -> list[Input]:
    """Return the inputs that size the positions, and with `by_agent` those that the screen lets the agent see."""
    inputs = simulation_class(config).inputs_of(record.scaler.columns, config.trading.window)
    of_risk = [inputs[at] for at in record.scaler.risk.inputs] if record.scaler.risk else []
    return [*compress(inputs, record.scaler.mask(len(inputs)) * by_agent), *of_risk]


def evaluate_agent(
    config: Config, policy: Agent, run_dir: Path, data: str | Frames | None = None, checkpoint: Tested | None = None
) -> dict[str, Any]:
    """Test the agent and return the result. Its `mean_reward` is the accounts' mean log of final over initial equity.

    A run that has no test yet gets this one. Any other result goes to a folder of its own, inside the run's.
    """
    agent, run = TrainedAgent.load(config, policy, run_dir), RunFolder(run_dir)
    dataset = dataset_of(config, agent.record, data)
    assessment, result = agent.test(dataset, other_data=data is not None)
    stored = run.read_summary()
    outcomes = [{name: each.get(name) for name in ("test", "trained_agent")} for each in (stored, result)]
    own_data = data is None and agent.record.has_files(dataset) and not _changes_terms(config, run)
    own_test = own_data and policy.greedy and ("test" not in stored or outcomes[0] == outcomes[1])
    identity = [dataset.hashes, outcomes[1], result["charged"], config.trading.benchmark, config.trading.baselines]
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
    folder = run_dir if own_test else run_dir / EVALUATIONS / name
    output_dir: str | None = str(folder)
    if not own_test or "test" not in stored:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_outputs(folder, assessment, result, checkpoint=checkpoint)
        except (OSError, TrainingError):
            output_dir = None
            result["notes"].append(f"The trades and the equity curve could not be saved in {folder}.")
    rewards = np.log(assessment.agent.final_equities())
    return {"mean_reward": float(rewards.mean()), "episodes": len(rewards), **result, "output_dir": output_dir}


def _changes_terms(config: Config, run: RunFolder) -> bool:
    """Return whether the run is evaluated at other costs, or against other baselines, than it was trained with."""
    if not (run.path / "run.json").is_file():
        return False
    trained = run.read_config(needs=("trading",)).trading
    return any(getattr(trained, key) != getattr(config.trading, key) for key in (*COST_KEYS, "benchmark", "baselines"))
