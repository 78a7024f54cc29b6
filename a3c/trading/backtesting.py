"""`a3c.backtest`: put a user's rule, or a table of weights, through the ledger, the checks and the verdict of a run."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from a3c.config import Config, load_config
from a3c.config.paths import input_paths
from a3c.config.validation import differences, is_within
from a3c.errors import InputError
from a3c.support.user_text import listed, printable
from a3c.tracking.files import warning_of_unwritten_report
from a3c.tracking.run_folder import GIVEN_DATA, RunFolder
from a3c.trading.data.loading import Dataset, TooFewBars, as_input_error, load_dataset, require_cost_tickers, split_of
from a3c.trading.data.weight_tables import foresight_of, table_in
from a3c.trading.judging.assessment import Assessment
from a3c.trading.judging.data_checks import Finding, refuse_unknown_trusted
from a3c.trading.judging.own_baselines import LOOK_AHEAD
from a3c.trading.judging.verdict import Selection
from a3c.trading.own_code.bars import Bars
from a3c.trading.own_code.function import OwnFunction
from a3c.trading.own_code.weights import weights_in, weights_of
from a3c.trading.record import new_record
from a3c.trading.reporting.outputs import WEIGHTS_FILE, write_outputs
from a3c.trading.simulation.base import ACCOUNTS_ID, Backtest, Simulation
from a3c.trading.simulation.given_weights import GivenWeights
from a3c.trading.simulation.kinds import simulation_class, simulation_of
from a3c.trading.task import TradingTask, require_trading
from a3c.training.config_warnings import idle_reasons, warn_of_unread
from a3c_envs.arrays import Floats
from a3c_envs.prices.formats import Frames
from a3c_envs.trading.split import iso_time

logger = logging.getLogger("a3c")
GivenRule: TypeAlias = (
    "Callable[[dict[str, pd.DataFrame]], Any] | str | os.PathLike[str] | pd.DataFrame | pd.Series[Any]"
)
_USUAL_CONFIG = "a3c_portfolio"
_OF_AGENTS = ("portfolio", "trading.positions", "trading.volatility_target", "trading.stop_loss")


@dataclass(frozen=True)
class BacktestResult:
    """What `backtest` returns. The folder also holds `report.html`."""

    run_dir: Path
    summary: dict[str, Any]
    """The verdict, the findings and all the figures, under the names that a trading run's summary has."""

    @property
    def equity(self) -> pd.DataFrame:
        """The equity at each close, of the rule (under `agent`) and of each baseline."""
        return self._table("equity.csv")

    @property
    def trades(self) -> pd.DataFrame:
        return self._table("trades.csv")

    @property
    def weights(self) -> pd.DataFrame:
        """The weights that were held once each date's orders had filled."""
        return self._table(WEIGHTS_FILE)

    def _table(self, name: str) -> pd.DataFrame:
        path = self.run_dir / name
        return pd.read_csv(path, index_col=0, parse_dates=True, keep_default_na=False, dtype={"ticker": str})


class _Decisions(NamedTuple):
    name: str
    weights: Floats
    """`[times, tickers]`, on the calendar of all the prices."""
    simulation: GivenWeights
    findings: list[Finding]
    notes: list[str]


def backtest(
    rule: GivenRule,
    config: Config | Mapping[str, Any] | None = None,
    *,
    data: str | os.PathLike[str] | Frames | None = None,
) -> BacktestResult:
    """Trade weights from one account on the test dates, and judge the result as that of a trading run is judged.

    Args:
        rule: A function, or its `module:function`, that takes a dict of DataFrames of dates by tickers, such as
            `bars["close"]`, and returns weights in that form. A weight is a fraction of equity, decided at its date's
            close. The function is run again on shortened histories, to see whether it looks ahead. It may also be a
            ready DataFrame of weights, or a file of them.
        config: A trading config, or a dict of keys such as `trading.cost_bps`, `trading.test_start` and `run_dir`.
        data: The prices, as a path, a DataFrame or a dict of them. None reads `data.path`.
    """
    config = _checked(config)
    if isinstance(data, str | os.PathLike):
        config, data = config.updated({"data.path": data}), None
    with RunFolder.claim(config.run_dir, "backtest", new=True) as folder, ExitStack() as cleanup:
        if data is not None:
            cleanup.callback(folder.discard_data_unless_begun)
            TradingTask(config).inputs.write_data(data, folder.path / GIVEN_DATA)
            config = config.updated({"data.path": folder.path / GIVEN_DATA})
        config = config.updated(input_paths(config))
        assessment, result = _judged(rule, config)
        folder.begin(config)
        folder.checkpoints.rmdir()
        write_outputs(folder.path, assessment, result)
        folder.write_summary({"status": "finished", **result})
        with warning_of_unwritten_report():
            TradingTask(config).display.write_report(folder.path, folder.path)
        return BacktestResult(folder.path, folder.read_summary())


def _checked(config: Config | Mapping[str, Any] | None) -> Config:
    if isinstance(config, Config) and config.env.id is None:
        config = config.given()
    if config is None or isinstance(config, Mapping):
        config = load_config(_USUAL_CONFIG, config)
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config or a dict, not {type(config).__name__}; load_config reads a file")
    require_trading(config, f"a backtest needs a trading config, such as {_USUAL_CONFIG}")
    if config.trading.refit:
        raise InputError("trading.refit leaves no test dates to backtest")
    idle = idle_reasons({"trading.": config.trading.idle_keys()})
    warn_of_unread({key: idle[key] for key in _unusual_keys(config) if key in idle and key in config.given_keys()})
    return config


def _unusual_keys(config: Config) -> list[str]:
    return list(differences(load_config(_USUAL_CONFIG), config))


def _judged(rule: GivenRule, config: Config) -> tuple[Assessment, dict[str, Any]]:
    trading, dataset = config.trading, load_dataset(config.data, config.trading)
    require_cost_tickers(trading, dataset.prices)
    refuse_unknown_trusted(dataset.prices, config.data.trusted_features)
    bars = Bars(dataset.prices)
    is_function = callable(rule) or (isinstance(rule, str) and ":" in rule[2:] and not os.path.exists(rule))
    name, weights, simulation, findings, notes = (_of_function if is_function else _of_table)(
        rule, config, dataset, bars
    )
    plan, period = simulation.plan_of(weights, bars), simulation.period
    if np.isnan(plan).all():
        raise InputError(f"{printable(name)} has no weights for any ticker before {iso_time(period.times[-1])}")
    forecasts, remarks = _forecasting_baselines(config, dataset, simulation, goes_short=bool(np.less(plan, 0).any()))
    assessment = Assessment(simulation, {"test": [plan]}, dataset, forecasts)
    selection = None if trading.sweep_trials is None else Selection(trading.sweep_trials, trading.sweep_variance)
    since = iso_time(period.times[0])
    result = assessment.result(period.tickers, since, selection=selection, subject="rule", found=findings)
    notes += remarks + assessment.agent.ruin_notes("rule")
    if changed := [key for key in _unusual_keys(config) if is_within(key, _OF_AGENTS)]:
        notes.append(f"The weights are traded as they are given. Only the baselines obey {listed(changed)}.")
    return assessment, {"rule": name} | result | dataset.remarks(trading, set(period.tickers), notes)


def _test_from(start: str, config: Config, dataset: Dataset) -> GivenWeights:
    return GivenWeights(simulation_of(config, dataset, "test", start, config.trading.test_end).period, config)


def _test_start(config: Config, dataset: Dataset) -> str:
    return config.trading.test_start or split_of(dataset.prices, config.trading).test_start


def _of_function(rule: Any, config: Config, dataset: Dataset, bars: Bars) -> _Decisions:
    function, simulation = OwnFunction.of(rule, "the rule"), _test_from(_test_start(config, dataset), config, dataset)
    weights, fault = weights_of(function, bars, config.trading, simulation.period.times[0])
    findings = []
    if fault:
        findings = [Finding(LOOK_AHEAD, f"The rule {function.name} {fault}.", blocks="it fails the look-ahead test")]
        logger.warning("warning: %s", printable(findings[0].text))
    return _Decisions(function.name, weights, simulation, findings, [])


def _of_table(given: Any, config: Config, dataset: Dataset, bars: Bars) -> _Decisions:
    name = Path(given).name if isinstance(given, str | os.PathLike) else "the table of weights"
    with as_input_error(ValueError, key=printable(name)):
        weights = weights_in(table_in(given, bars, config.data), bars, config.trading)
    if not len(rows := np.flatnonzero(~np.isnan(weights[:-1]).all(1))):
        raise InputError(f"{printable(name)} has no weights from before the last bar, of {iso_time(bars.times[-1])}")
    start, first_traded = _test_start(config, dataset), bars.times[rows[0] + 1]
    notes = [
        "A table cannot be tested for looking ahead, so the verdict takes each row to be known at its date's close."
    ]
    if config.trading.test_start is None and first_traded < np.datetime64(start):
        notes.append(f"The weights begin earlier; trading.test_start={iso_time(first_traded)} tests all of them.")
    elif config.trading.test_start is None:
        start = iso_time(first_traded)
    simulation = _test_from(start, config, dataset)
    if (simulation.period.decided_at > bars.times[rows[-1]]).sum() > np.diff(rows).max(initial=0):
        notes.append(f"The last weights are of {iso_time(bars.times[rows[-1]])}, and their shares are held to the end.")
    findings = []
    if (foresight := foresight_of(weights, bars)) and not config.trading.trusted_result:
        text = (
            f"The weights have a correlation of {foresight:.2f} with the returns that follow them, which no forecast"
            " reaches. Date each row by the last close that it was made from, or set trading.trusted_result=true."
        )
        findings = [Finding(LOOK_AHEAD, text, blocks="its weights seem to know later prices")]
        logger.warning("warning: %s", text)
    return _Decisions(name, weights, simulation, findings, notes)


def _forecasting_baselines(
    config: Config, dataset: Dataset, beside: Simulation, goes_short: bool
) -> tuple[dict[str, Backtest], list[str]]:
    """Fit ridge regression, and the trees if they are asked for, as a run with this config would. Add any notes."""
    chosen: dict[str, Any] = {"trading.screen": False}
    if len(dataset.prices) == 1:  # a lone ticker has no peers to be ranked among
        chosen["env.id"] = ACCOUNTS_ID
    chosen |= {} if "portfolio.short" in config.given_keys() else {"portfolio.short": goes_short}
    config = config.updated(chosen)
    try:
        record = new_record(config, dataset)
    except TooFewBars:
        return {}, ["There are too few bars before the test dates to fit the baselines that forecast."]
    simulation = simulation_class(config)(beside.period, config)
    plans = simulation.forecasting_plans(simulation.planner(record.scaler), record.forecasters)
    return {name: simulation.run([plan]) for name, plan in plans.items()}, []
