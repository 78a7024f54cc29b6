"""How a trading run answers the config, the sweeps, the terminal and the export."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import variance
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from a3c.config.base import IdleKeys
from a3c.config.paths import input_paths
from a3c.errors import InputError
from a3c.models.constant import ConstantNetwork
from a3c.models.network import PolicyNetwork
from a3c.tracking.checkpoints import config_in
from a3c.tracking.run_folder import GIVEN_DATA, RunFolder
from a3c.trading.data.loading import input_files, load_dataset, store_frames
from a3c.trading.judging.lineage import dates_in, seen_dates
from a3c.trading.record import RECORD_FILE, Record, fixed_settings, require_same_history
from a3c.trading.reporting.report import TradingPage
from a3c.trading.reporting.terminal import print_result
from a3c.trading.settings.trading import COST_KEYS
from a3c.trading.simulation.kinds import simulation_class
from a3c.trading.simulation.portfolio import limits_of
from a3c.trading.trained_agent import BESIDE_VALIDATION
from a3c.training.task_parts import Display, ExportHead, Fingerprint, Inputs, KeyRules, Serving, SweepRules, digest
from a3c_envs.portfolio.allocation import weights_for

if TYPE_CHECKING:
    from a3c.trading.task import TradingTask  # noqa: F401  (the base of TradingInputs names it as text)

_COSTS = tuple(f"trading.{key}" for key in sorted(COST_KEYS))
_EARLIER_SETTINGS = {"trading.screen": False, "trading.refit": False, "data.context": [], "trading.fill": "next_open"}
_NOT_OF_THE_PRICES = ("path", "tickers", "features", "context", "trusted_features", "max_megabytes", "clock", "values")
_OF_THE_TEST = ("test", "buy_and_hold", "trained_agent", "ridge", "trees", "baselines", "benchmark")
_OF_OBSERVATIONS = ("trading.features", "trading.window", "data.features")


class TradingKeys(KeyRules):
    adapts_defaults = False
    usual_config: ClassVar[str] = "a3c_stock"
    of_policy: ClassVar[tuple[str, ...]] = ("trading.positions", *_OF_OBSERVATIONS)
    of_evaluation = ("env", "data", *_COSTS, "trading.benchmark", "trading.baselines", "trading.trusted_result")
    of_rescoring = ("data", "trading", "portfolio")

    @property
    def of_score(self) -> tuple[str, ...]:
        """The features, risk rules and limits belong to the agent, so agents that differ in them can be compared."""
        reading = [f"data.{name}" for name in type(self.config.data).model_fields if name not in _NOT_OF_THE_PRICES]
        return "env.id", *reading, *_COSTS

    def check_evaluation(self, changed: Iterable[str]) -> None:
        if "data.path" in changed:
            raise InputError("data.path cannot change in an evaluation; give other prices as --data")
        super().check_evaluation(changed)


class PortfolioKeys(TradingKeys):
    usual_config = "a3c_portfolio"
    of_policy = ("portfolio.short", *_OF_OBSERVATIONS)

    def idle(self) -> IdleKeys:
        yield True, "trading.positions", "a portfolio's weights are continuous; see portfolio.*"
        yield True, "trading.size_by_risk", "a portfolio's agent sets its own sizes"
        for_shorts = "portfolio.max_net trading.borrow_fee trading.borrow_fee_by_ticker"
        yield not self.config.portfolio.short, for_shorts, "portfolio.short is false"


class TradingInputs(Inputs["TradingTask"]):
    def fingerprint(self, run_dir: Path | None = None) -> Fingerprint:
        if (read := self._record_and_hashes(run_dir)) is None:
            return super().fingerprint()
        record, hashes = read
        prices = sorted(value for name, value in hashes.items() if not name.endswith(" (context)"))
        parts = {"the prices": prices, "the tickers": sorted(record.trained_tickers), "the dates": asdict(record.split)}
        if isinstance(self.config.trading.interest_rate, str):  # the file's hash is among the prices', wherever it lies
            parts["trading.interest_rate"] = ["a file"]
        return super().fingerprint() | {name: digest(value) for name, value in parts.items()}

    def _record_and_hashes(self, run_dir: Path | None) -> tuple[Record, dict[str, str]] | None:
        """Return the record and the files' hashes of the run in `run_dir` as it ended, or else of the opened task."""
        if run_dir is None:
            return (self.task.record, self.task.dataset.hashes) if self.task.is_open else None
        if not (run_dir / RECORD_FILE).exists():
            return None
        record = Record.load(run_dir)
        return record, RunFolder(run_dir).read_summary().get("hashes", record.hashes)

    def policy_meaning(self) -> dict[str, Any]:
        context = {"data.context": list(self.task.record.scaler.context)} if self.task.is_open else {}
        return super().policy_meaning() | context

    def checkpoint_facts(self) -> dict[str, Any]:
        return super().checkpoint_facts() | {"seen_dates": seen_dates(self.task.record, self.config)}

    def inherit(self, checkpoint: dict[str, Any], path: Path) -> None:
        inherited = dates_in(checkpoint, path, config_in(checkpoint, ()))
        self.task.record = self.task.record.model_copy(update={"inherited_dates": inherited})

    def store(self, run_dir: Path) -> None:
        self.task.record.save(run_dir)

    def adopt(self, run_dir: Path) -> None:
        """Keep the dates and statistics that the run began with, even if the files have grown since."""
        stored, settings = Record.load(run_dir), fixed_settings(self.config, self.task.dataset)
        for key, value in (_EARLIER_SETTINGS | stored.settings).items():
            if settings[key] != value:
                raise InputError(f"{key}: this run began with {value}. To change it, start a run with init_from")
        if stored != self.task.record:
            require_same_history(stored, self.task.dataset)
            stored.require_same_features(self.task.dataset)
            self.task.use(stored)

    def data_key(self) -> str:
        return "data.path"

    def write_data(self, data: Any, folder: Path) -> None:
        if self.config.data.path is not None and Path(self.config.data.path).name != GIVEN_DATA:
            raise InputError("data.path and data= are both given; leave one out")
        store_frames(data, self.config.data, folder)

    def data_source(self) -> str:
        config = self.config.updated(input_paths(self.config))
        rates = rate if isinstance(rate := config.trading.interest_rate, str) else None
        return repr((config.data.path, config.data.tickers, config.data.context, config.trading.synthetic, rates))

    def data_digests(self, run_dir: Path | None = None) -> list[str]:
        if run_dir is None:
            return sorted(load_dataset(self.config.data, self.config.trading).hashes.values())
        return sorted(read[1].values()) if (read := self._record_and_hashes(run_dir)) else []

    def gather(self) -> list[Path]:
        return input_files(self.config.data, self.config.trading)


class TradingDisplay(Display):
    evaluation_purpose = "Run the test dates for"
    headline_values: ClassVar = {
        "validation/sharpe": "validation Sharpe",
        "validation/buy_and_hold_sharpe": "buy-and-hold's validation Sharpe",
        "test/sharpe": "test Sharpe",
        "test/total_return": "test return",
    }
    print_conclusion = print_evaluation = staticmethod(print_result)

    def page(self, run_dir: Path, folder: Path) -> TradingPage:
        return TradingPage(run_dir, folder)


class TradingSweepRules(SweepRules):
    def check_metric(self, name: str) -> None:
        if self.config.trading.refit:
            raise InputError("trading.refit leaves no validation dates to rank the trials by")
        if name.partition("/")[0] in _OF_THE_TEST:
            raise InputError("trials do not run the test dates; use validation/sharpe")
        if not name.startswith("validation/"):
            warning = "%s is not a validation metric, so the sweep may choose an overfitted agent"
            logging.getLogger("a3c").warning(warning, name)

    def baseline_metric(self, name: str) -> str | None:
        figure = name.removeprefix("validation/")
        return f"validation/buy_and_hold_{figure}" if name != figure and figure in BESIDE_VALIDATION else None

    def trial_settings(self, sweep_id: str) -> dict[str, Any]:
        """A trial never spends the test dates."""
        return {"trading": {"run_test": False, "sweep_id": sweep_id, "sweep_trials": None, "sweep_variance": None}}

    def winner_settings(self, metric: str, scores: Sequence[float]) -> dict[str, Any]:
        """The winner's verdict must allow for its having been picked."""
        spread = variance(scores) if metric == self.task.score_tag and len(scores) > 1 else None
        return {"trading": {"run_test": True, "sweep_id": None, "sweep_trials": len(scores), "sweep_variance": spread}}


class TradingServing(Serving):
    def stand_in(self, run_dir: Path, trained: PolicyNetwork) -> tuple[PolicyNetwork, str] | None:
        if not (fallback := RunFolder(run_dir).read_summary().get("evidence", {}).get("fallback")):
            return None
        config = RunFolder(run_dir).read_config(self.task.all_keys_read(self.config))
        baseline = simulation_class(config).fallback_agent(config)[0]
        actions, _ = baseline.act(np.zeros((1, 1), np.float32), baseline.initial_state(1))
        return ConstantNetwork(trained, actions[0]), f"the run {fallback}"

    def caveats(self, run_dir: Path) -> Iterator[str]:
        if (run_dir / RECORD_FILE).is_file() and Record.load(run_dir).scaler.risk:
            yield "the policy gives whole positions, and the run sized them by risk; the predict command does that too"

    def export_warnings(self) -> Iterator[str]:
        if self.config.trading.volatility_target or self.config.trading.stop_loss:
            yield "the volatility target and the stop-loss are not exported; the predict command applies them"


class PortfolioServing(TradingServing):
    def export_heads(self) -> dict[str, ExportHead]:
        limits = limits_of(self.config)
        return {"weights": lambda scores: weights_for(scores[:, 0], scores[:, 0] * 0 + 1, limits)}
