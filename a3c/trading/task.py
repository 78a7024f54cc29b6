"""A trading run as the rest of the project sees it."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import variance
from typing import Any

from a3c.config import Config
from a3c.errors import InputError
from a3c.trading import baselines
from a3c.trading.backtest import bar_rate, run_plans
from a3c.trading.data import SPLIT_KEYS, load_dataset, period_of, read_options, require_bars, rules_of, split_of
from a3c.trading.decisions import Agent, Decider
from a3c.trading.envs import TradingEnvs
from a3c.trading.outputs import remove_outputs, write_outputs
from a3c.trading.record import RECORD_FILE, Record
from a3c.trading.report import TradingPage
from a3c.trading.terminal import print_result
from a3c.trading.trained_agent import evaluate_agent, run_test
from a3c.training.task import EvaluationRequest, Task, task_of
from a3c.vector import EnvFactory, EnvSource
from a3c_envs.prices import PriceError, price_files
from a3c_envs.trading.features import Scaler
from a3c_envs.trading.market import Market
from a3c_envs.trading.split import calendar, iso_time

logger = logging.getLogger("a3c")
_LOGGED = ("sharpe", "total_return", "max_drawdown", "exposure", "turnover")
_VALIDATION_MEMORY = 2048
"""Validation runs often, so a recurrent policy gets through a long history in pieces of this many bars."""


class TradingTask(Task):
    keys_read = ("env.id", "data", "trading")
    evaluation_purpose = "Run the test dates for"
    adapts_defaults = False
    usual_config = "a3c_stock"

    @property
    def score_tag(self) -> str:
        return "validation/sharpe"

    @property
    def score_keys(self) -> tuple[str, ...]:
        return "data", "trading.cost_bps", "trading.borrow_fee", "trading.synthetic"

    @property
    def headline_values(self) -> dict[str, str]:
        return {
            "validation/sharpe": "validation Sharpe",
            "test/sharpe": "test Sharpe",
            "test/total_return": "test return",
        }

    def open(self, env: EnvFactory | None = None, render: bool = False) -> None:
        config = self.config
        if config.env.kwargs or config.env.wrappers:
            raise InputError("a trading run takes no env.kwargs or env.wrappers: its settings are data.* and trading.*")
        self._rules = rules_of(config.trading)
        self._dataset = load_dataset(config.data, config.trading)
        self.validation_interval = config.trading.validation_interval
        self._use(self._new_record())

    def attach(self, run_dir: Path) -> None:
        """Store the dates and statistics in a new run. A resumed run keeps its own, even if the files have grown."""
        if not (run_dir / RECORD_FILE).exists():
            self._record.save(run_dir)
            return
        stored = Record.load(run_dir)
        for key, value in stored.settings.items():
            if self._record.settings[key] != value:
                raise InputError(f"{key}: this run began with {value}. To change it, start a run with init_from")
        self._use(stored)

    def _new_record(self) -> Record:
        prices, trading = self._dataset.prices, self.config.trading
        split = split_of(prices, trading)
        training = require_bars(prices, trading.window, "training", *split.bounds("train"))
        if trading.run_test:
            require_bars(prices, trading.window, "test", *split.bounds("test"))
        try:
            scaler = Scaler.fit(training, trading.features)
        except ValueError as error:
            raise InputError(f"trading.features: {error}") from None
        validation = require_bars(prices, trading.window, "validation", *split.bounds("validation"))
        times = calendar(training + validation)
        fixed = trading.model_dump(mode="json", include=SPLIT_KEYS | {"window", "features", "positions"})
        settings = {f"trading.{key}": value for key, value in fixed.items()}
        return Record(
            settings=settings | {"data.features": list(self.config.data.features)},
            selected_tickers=self.config.data.tickers,
            hashes=self._dataset.hashes,
            split=split,
            scaler=scaler,
            trained_tickers=[bars.ticker for bars in training],
            first_bar=iso_time(times[0]),
            last_bar=iso_time(times[-1]),
            bars_per_year=bar_rate(times, times[0], times[-1]),
        )

    def _use(self, record: Record) -> None:
        self._record = record
        prices, window = self._dataset.prices, self._rules.window
        # The workers are given the training bars only, so no bug in an env can reach later ones.
        training = require_bars(prices, window, "training", *record.split.bounds("train"))
        market = Market.build(training, record.scaler, window)
        self.source = EnvSource(partial(TradingEnvs, rules=self._rules), market._asdict())
        self._validation = period_of(prices, window, "validation", *record.split.bounds("validation"))
        self._decider = Decider(self._validation.excerpts, record.scaler, self._rules)
        self._benchmark = run_plans(self._validation, [baselines.constant(self._validation, 1)], self._rules.costs)

    def validate(self, policy: Agent, stop: threading.Event) -> dict[str, float]:
        figures = self._validation_figures(policy)
        return {f"validation/{name}": figures[name] for name in _LOGGED}

    def _validation_figures(self, policy: Agent) -> dict[str, float]:
        plan = [targets[:-1] for targets in self._decider.decide(policy, max_memory=_VALIDATION_MEMORY)]
        portfolio = run_plans(self._validation, [plan], self._rules.costs)
        return portfolio.figures(self._benchmark, self._validation.bars_per_year)

    def conclude(self, policy: Agent, run_dir: Path, is_complete: bool, stop: threading.Event) -> dict[str, Any]:
        """What summary.json gains. An interrupted run may be resumed, so its test dates stay unspent."""
        remove_outputs(run_dir)  # a resumed run's earlier test was of other weights
        summary = {
            "split": asdict(self._record.split),
            "validation": self._validation_figures(policy),
            "sweep_id": self.config.trading.sweep_id,
        }
        if not is_complete or not self.config.trading.run_test:
            return summary | self._dataset.remarks(self._rules.window)
        assessment, result = run_test(self.config, policy, run_dir, self._record, self._dataset)
        write_outputs(run_dir, assessment, result)
        return summary | result

    def print_conclusion(self, summary: Mapping[str, Any]) -> None:
        print_result(summary)

    def evaluate(self, policy: Agent, checkpoint: Path, request: EvaluationRequest) -> dict[str, Any]:
        if request.video is not None:
            raise InputError("a trading run has no video; its report.html shows the positions over the prices")
        if request.max_steps is not None:
            raise InputError("--max-steps is for episodes; a trading run is backtested over all its dates")
        run_dir, data = checkpoint.parent.parent, None if request.data is None else os.fspath(request.data)
        result = evaluate_agent(self.config, policy, run_dir, data)
        if result["output_dir"]:
            self.write_report(run_dir, Path(result["output_dir"]))
        return result

    def print_evaluation(self, result: Mapping[str, Any]) -> None:
        print_result(result)

    def write_report(self, run_dir: Path, folder: Path) -> Path:
        return TradingPage(run_dir, folder).write(folder)

    def gather_inputs(self) -> list[Path]:
        data = self.config.data
        try:
            return [] if data.path is None else list(price_files(data.path, read_options(data)))
        except PriceError as error:
            raise InputError(str(error)) from None

    def check_sweep_metric(self, name: str) -> None:
        if name.startswith(("test/", "buy_and_hold/")):
            raise InputError("trials do not run the test dates; use validation/sharpe")
        if not name.startswith("validation/"):
            logger.warning("%s is not a validation metric, so the sweep may choose an overfitted agent", name)

    def trial_settings(self, sweep_id: str) -> dict[str, Any]:
        """A trial never spends the test dates."""
        return {"trading": {"run_test": False, "sweep_id": sweep_id, "sweep_trials": None, "sweep_variance": None}}

    def winner_settings(self, metric: str, scores: Sequence[float]) -> dict[str, Any]:
        """Its verdict must allow for its having been picked."""
        spread = variance(scores) if metric == self.score_tag and len(scores) > 1 else None
        return {"trading": {"run_test": True, "sweep_id": None, "sweep_trials": len(scores), "sweep_variance": spread}}


def require_trading(config: Config, complaint: str) -> None:
    if not isinstance(task_of(config), TradingTask):
        raise InputError(f"{complaint}; env.id is {config.env.id}")
