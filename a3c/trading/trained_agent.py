"""Use a trained agent: test it on its own held-out dates or on other files, and get its next positions."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config import Config
from a3c.errors import InputError, TrainingError
from a3c.tracking import RunFolder
from a3c.tracking.run_folder import EVALUATIONS
from a3c.trading.assessment import Assessment
from a3c.trading.backtest import Period, Plan
from a3c.trading.data import Dataset, listed, load_dataset, period_of, read_files, rules_of
from a3c.trading.decisions import Agent, Decider
from a3c.trading.outputs import write_outputs
from a3c.trading.record import Record
from a3c.trading.selection import selection_of
from a3c_envs.trading.ledger import price_moves, replay
from a3c_envs.trading.split import excerpt, iso_time, tradable


def plan_of(config: Config, agent: Agent, record: Record, period: Period) -> Plan:
    decisions = Decider(period.excerpts, record.scaler, rules_of(config.trading)).decide(agent)
    return [targets[:-1] for targets in decisions]


def run_test(
    config: Config, agent: Agent, run_dir: Path, record: Record, dataset: Dataset, *, other_data: bool = False
) -> tuple[Assessment, dict[str, Any]]:
    """Backtest from the run's first test date. Other files that end before it are run whole."""
    window = config.trading.window
    start, end = record.split.bounds("test")
    notes = []
    if other_data:
        # Stocks move together, so even another ticker is not out of sample on the training dates.
        start, end = start if tradable(dataset.prices, window, start, None) else None, None
        notes.append(
            f"Only bars from {start} on are tested, since the agent learned from earlier dates."
            if start
            else f"These prices end before the run's test dates begin ({record.split.test_start}), so all are used."
        )
    elif dataset.hashes != record.hashes:
        notes.append("The price files have changed since training began; its dates and statistics are still used.")
    period = period_of(dataset.prices, window, "test", start, end)
    held_out = start is not None or bool(period.times[-1] < np.datetime64(record.first_bar))

    assessment = Assessment(period, [plan_of(config, agent, record, period)], config.trading)
    result = assessment.result(
        set(record.trained_tickers), selection=selection_of(config.trading, run_dir), held_out=held_out
    )
    notes += assessment.notes() + _mismatches(config, record, period)
    return assessment, result | dataset.remarks(window, set(period.tickers), notes)


def _mismatches(config: Config, record: Record, period: Period) -> list[str]:
    notes = []
    if not 0.5 < period.bars_per_year / record.bars_per_year < 2:
        notes.append(
            f"The agent was trained on {record.bars_per_year:,.0f} bars a year,"
            f" and these prices have {period.bars_per_year:,.0f}."
        )
    spreads = dict(zip(record.scaler.built_in, record.scaler.std, strict=False))
    if spreads.get("volume") and (missing := [bars.ticker for bars in period.excerpts if bars.volume is None]):
        notes.append(f"The agent was trained with volume, and sees it as unchanging for: {listed(missing)}.")
    if config.init_from is not None:
        notes.append(f"Training began from the weights of {config.init_from}, which may have seen the test dates.")
    return notes


def dataset_of(config: Config, record: Record, data_path: str | None) -> Dataset:
    if data_path is not None:
        # The choice of tickers for training was a choice within the training files.
        tickers = () if config.data.tickers == record.selected_tickers else config.data.tickers
        return read_files(config.data.model_copy(update={"path": data_path, "tickers": tickers}))
    return load_dataset(config.data, config.trading)


def evaluate_agent(config: Config, agent: Agent, run_dir: Path, data_path: str | None = None) -> dict[str, Any]:
    """The test's result, with `mean_reward`: the log of final over initial equity, averaged over the tickers.

    A run that has no test yet gets this one. Any other result goes to a folder of its own, inside the run's.
    """
    record = Record.load(run_dir)
    dataset = dataset_of(config, record, data_path)
    assessment, result = run_test(config, agent, run_dir, record, dataset, other_data=data_path is not None)
    stored = RunFolder(run_dir).read_summary().get("test")
    own_data = data_path is None and dataset.hashes == record.hashes
    own_test = own_data and agent.greedy and stored in (None, result["test"])
    name = hashlib.sha256(json.dumps([dataset.hashes, result["test"]]).encode()).hexdigest()[:12]
    folder = run_dir if own_test else run_dir / EVALUATIONS / name
    output_dir: str | None = str(folder)
    if not own_test or stored is None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_outputs(folder, assessment, result)
        except (OSError, TrainingError):
            output_dir = None
            result["notes"].append(f"The trades and the equity curve could not be saved in {folder}.")
    rewards = [float(np.log(account.equity[-1])) for account in assessment.agent.accounts]
    return {"mean_reward": float(np.mean(rewards)), "episodes": len(rewards), **result, "output_dir": output_dir}


def predict(config: Config, agent: Agent, run_dir: Path, data_path: str | None = None) -> list[dict[str, Any]]:
    """Each ticker's target for the open after its last bar.

    The position held, and any recurrent state, come from running the backtest up to that bar.
    A ticker with too few bars to fill an observation has a target of None.
    """
    record, rules = Record.load(run_dir), rules_of(config.trading)
    prices = dataset_of(config, record, data_path).prices
    # The test's first decision is made at the last close before its dates.
    reaches_test = max(bars.times[-1] for bars in prices) >= np.datetime64(record.last_bar)
    start = record.split.test_start if reaches_test else None
    rows, excerpts = {}, []
    for bars in prices:
        recent = excerpt(bars, rules.window, start, None)
        if len(recent.times) > rules.window:
            excerpts.append(recent)
        rows[bars.ticker] = {
            "ticker": bars.ticker,
            "as_of": iso_time(bars.times[-1]),
            "close": float(bars.raw_close[-1]),
            "position": None,
            "target": None,
            "ruined": False,
            "unseen": bars.ticker not in record.trained_tickers,
        }
    if not excerpts:
        raise InputError(f"an observation needs {rules.window + 1} bars, and {listed(list(rows))} has fewer")
    for bars, targets in zip(excerpts, Decider(excerpts, record.scaler, rules).decide(agent), strict=True):
        row = rows[bars.ticker]
        row["position"], row["target"] = np.append(0.0, targets)[-2:].tolist()
        if len(targets) > 1:
            moves = price_moves(bars.times, bars.open, bars.close)[rules.window :]
            if replay(targets[:-1], moves, rules.costs).ruined:
                row |= {"position": 0.0, "target": 0.0, "ruined": True}
    return list(rows.values())
