"""The trading tasks: how a run reads its prices, and how its agent is validated and tested."""

import os
import threading
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from a3c.config import Config
from a3c.config.base import Settings
from a3c.errors import InputError
from a3c.tracking.files import warning_of_unwritten_report
from a3c.trading import task_parts as parts
from a3c.trading.data.loading import Dataset, load_dataset, require_cost_tickers, rules_of, warn_once
from a3c.trading.judging.benchmark import benchmark_equity
from a3c.trading.judging.data_checks import before_training, refuse_unknown_trusted
from a3c.trading.judging.fallback import evidence_notes, weigh_evidence
from a3c.trading.judging.own_baselines import own_baselines
from a3c.trading.record import Record, new_record
from a3c.trading.reporting.outputs import Tested, remove_outputs, write_outputs
from a3c.trading.settings.trading import PortfolioConfig, TradingConfig
from a3c.trading.simulation.base import Agent
from a3c.trading.simulation.kinds import simulation_class, simulation_of
from a3c.trading.trained_agent import BESIDE_VALIDATION, TrainedAgent, Validation, evaluate_agent
from a3c.training.task import EvaluationRequest, Task, task_of
from a3c.training.task_parts import PartOf
from a3c.vector import EnvFactory
from a3c.vector.making import NO_TIME_LIMIT, TIME_LIMIT, with_checked_time_limit

_OWN_LOGGED = ("sharpe", "total_return", "max_drawdown", "exposure", "turnover")
_LOGGED = (*_OWN_LOGGED, *(f"buy_and_hold_{name}" for name in BESIDE_VALIDATION))


class TradingTask(Task):
    """Trades each ticker in an account of its own, and judges the agent by backtests on later dates."""

    Settings: ClassVar[type[Settings]] = TradingConfig
    score_tag = "validation/sharpe"
    goal_tag = None
    ways_of_acting = (True,)
    keys = PartOf(parts.TradingKeys)
    inputs = PartOf(parts.TradingInputs)
    display = PartOf(parts.TradingDisplay)
    sweep_rules = PartOf(parts.TradingSweepRules)
    serving = PartOf(parts.TradingServing)
    is_open = False
    dataset: Dataset
    record: Record

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        return {"env.id", "env.kwargs", "data"}

    @property
    def validation_interval(self) -> int | None:
        return None if self.config.trading.refit else self.config.trading.validation_interval

    def open(self, env: EnvFactory | None = None, render: bool = False) -> None:
        config = self.config
        if config.env.kwargs.keys() - {TIME_LIMIT} or config.env.wrappers:
            raise InputError(
                f"a trading run takes no env.wrappers, and of env.kwargs only {TIME_LIMIT}: "
                "its settings are data.* and trading.*"
            )
        simulation_class(config).fallback_agent(config)  # it may be refused
        self.dataset = load_dataset(config.data, config.trading)
        require_cost_tickers(config.trading, self.dataset.prices)
        self.use(new_record(config, self.dataset))
        self.is_open = True
        refuse_unknown_trusted(self.dataset.prices, config.data.trusted_features)
        warn_once(*(finding.text for finding in self._findings))
        if config.trading.run_test and not config.trading.refit:
            self._try_rivals()

    def _try_rivals(self) -> None:
        """Run the benchmark and the user's baselines now, so that a fault in them shows before training."""
        if self.dataset.benchmark or self.config.trading.own_baselines:
            test = simulation_of(self.config, self.dataset, "test", *self.record.split.bounds("test"))
            warn_once(*(finding.text for finding in own_baselines(test, self.dataset.prices)[1]))
            if self.dataset.benchmark:
                benchmark_equity(self.dataset.benchmark, test.period.times)

    def use(self, record: Record) -> None:
        """Train and validate on the dates, and with the statistics, of this record."""
        config, self.record, dates = self.config, record, (record.split.validation_start, record.split.test_end)
        trusted = [*config.data.trusted_features, *config.trading.own_features]
        sees_peers = simulation_class(config).sees_peers
        self._findings = before_training(self.dataset.prices, trusted, *dates, sees_peers, rules_of(config.trading))
        # The workers are given the training bars only, so no bug in an env can reach later ones.
        training = simulation_of(_with_time_limit(config), self.dataset, "training", *record.split.bounds("train"))
        self.source = training.source(record.scaler)
        self._validation = None if config.trading.refit else Validation(config, record, self.dataset)

    def validate(self, policy: Agent, stop: threading.Event) -> dict[str, float]:
        assert self._validation is not None
        figures = self._validation.figures(self._validation.run(policy))
        return {f"validation/{name}": figures[name] for name in _LOGGED}

    def tie_margin(self, metrics: Mapping[str, float]) -> float:
        """The highest of many noisy scores is often a half-trained policy's, so a later one wins within one error.

        Without the screen's evidence the agent sees every input, and training on is as likely to memorise them.
        """
        return self._validation.sharpe_error if self._validation and self.record.evidence else 0.0

    def conclude(self, policy: Agent, run_dir: Path, is_complete: bool, stop: threading.Event) -> dict[str, Any]:
        """Test the agent, unless the run was interrupted: it may be resumed, so its test dates stay unspent."""
        remove_outputs(run_dir)  # a resumed run's earlier test was of other weights
        config, validation, backtests = self.config, self._validation, None
        summary: dict[str, Any] = {"split": asdict(self.record.split), "sweep_id": config.trading.sweep_id}
        if validation is None:
            summary["refit"] = True
        else:
            backtests = validation.run(policy), validation.rival()
            summary["validation"] = validation.figures(backtests[0])
        summary["evidence"] = evidence = weigh_evidence(config, self.record, backtests)
        if not is_complete or not config.trading.run_test or config.trading.refit:
            summary["findings"] = [finding.as_json() for finding in self._findings]
            return summary | self.dataset.remarks(config.trading, notes=evidence_notes(evidence))
        assessment, result = TrainedAgent(config, policy, run_dir, self.record, evidence).test(self.dataset)
        write_outputs(run_dir, assessment, result)
        return summary | result

    def evaluate(self, policy: Agent, checkpoint: Path, request: EvaluationRequest) -> dict[str, Any]:
        request.refuse_episode_options("a trading run is backtested over all its dates, as its report.html shows")
        run_dir = checkpoint.parent.parent
        data = os.fspath(request.data) if isinstance(request.data, os.PathLike) else request.data
        result = evaluate_agent(
            self.config, policy, run_dir, data, Tested(name=checkpoint.name, env_steps=request.env_steps)
        )
        if result["output_dir"]:
            with warning_of_unwritten_report():
                self.display.write_report(run_dir, Path(result["output_dir"]))
        return result


class PortfolioTask(TradingTask):
    """Trades all the tickers from one account."""

    Settings = PortfolioConfig
    keys = PartOf(parts.PortfolioKeys)
    serving = PartOf(parts.PortfolioServing)

    def open(self, env: EnvFactory | None = None, render: bool = False) -> None:
        if self.config.workers.envs < 2:
            raise InputError("workers.envs: each is one ticker of a portfolio, so there must be two or more")
        super().open(env, render)
        if len(self.record.trained_tickers) < 2:
            raise InputError("a portfolio needs two or more tickers with training bars; a3c_stock trades one")


def _with_time_limit(config: Config) -> Config:
    """As with `gym.make`, `max_episode_steps` cuts short the episodes that the env would end later."""
    if (limit := with_checked_time_limit(config.env.kwargs).get(TIME_LIMIT, NO_TIME_LIMIT)) == NO_TIME_LIMIT:
        return config
    return config.updated({"trading.episode_bars": min(limit, config.trading.episode_bars)})


def require_trading(config: Config, complaint: str) -> None:
    if not isinstance(task_of(config), TradingTask):
        raise InputError(f"{complaint}; env.id is {config.env.id}")
