"""Find the reasons why a ticker's target may not be the one that a longer or newer price file would give."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from a3c.errors import InputError
from a3c.trading.settings.trading import TradingConfig
from a3c.trading.simulation.base import Planner
from a3c.trading.trained_agent import TrainedAgent, inputs_read
from a3c_envs.arrays import Times
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.context import is_behind
from a3c_envs.trading.fills import is_stale
from a3c_envs.trading.risk import VOLATILITY_BARS
from a3c_envs.trading.split import iso_time, locate

_BARS_FOR_VOLATILITY = VOLATILITY_BARS + 1


def require_history_for_sizes(trading: TradingConfig, times: Times) -> None:
    """Refuse a file that is too short to size orders by. One new listing is not refused, since the backtest had it."""
    if trading.volatility_target and len(times) < _BARS_FOR_VOLATILITY:
        raise InputError(
            f"trading.volatility_target needs {_BARS_FOR_VOLATILITY} bars to size an order, and the prices have"
            f" {len(times)}; give a longer file"
        )


def of_short_history(
    agent: TrainedAgent, planner: Planner, histories: Sequence[PriceSeries], start: str | None, knows_holdings: bool
) -> dict[str, list[str]]:
    """Return, by ticker, why a longer file could give another target. `start` is where the backtest would begin."""
    trading, test_start = agent.config.trading, agent.record.split.test_start
    doubts = defaultdict[str, list[str]](list)
    needs = {"trading.volatility_target": _BARS_FOR_VOLATILITY} if trading.volatility_target else {}
    # A fallback reads no inputs, but the risk rules apply to it.
    inputs = {each.name: each.history for each in inputs_read(agent.config, agent.record, not agent.fallback)}
    if not agent.fallback and agent.policy.initial_state(1).size:
        inputs["the agent's memory"] = trading.episode_bars
    needs |= [max(inputs.items(), key=lambda need: need[1])] if inputs else []
    is_cut = [start is None or locate(bars.times, start, None)[0] <= trading.window for bars in histories]
    spreads = np.zeros(len(histories))
    if any(is_cut) and not (knows_holdings or trading.refit or agent.fallback):
        spreads = np.ptp([planner.advise(agent.policy, start=each).target for each in planner.starts], axis=0)
    for bars, cut, spread in zip(histories, is_cut, spreads, strict=True):
        own, count = doubts[bars.ticker], len(bars.times)
        own += [
            f"{name} needs {needed} bars, and there are {count}, so a longer file may change the target"
            for name, needed in needs.items()
            if count < needed
        ]
        own += [
            f"{name} has no value for the last bar, so a longer file may change the target"
            for name in trading.own_features
            if np.isnan(bars.features[name][-1]) and not agent.fallback
        ]
        if cut and spread > 1e-3 and not own:
            own.append(
                "the target depends on what was held before the file begins;"
                f" give --holdings, or the bars from before {test_start}"
            )
        if cut and trading.stop_loss and bars.ticker in agent.record.trained_tickers:
            own.append(
                "trading.stop_loss counts from an entry price that may lie before the file begins;"
                f" give the bars from before {test_start}"
            )
    return doubts


def of_last_bar(bars: PriceSeries, newest: np.datetime64, context: Sequence[PriceSeries]) -> list[str]:
    late = [series for series in context if is_behind(series, bars.times)]
    warnings = [f"{series.ticker}, of data.context, ends on {iso_time(series.times[-1])}" for series in late]
    warnings += ["its last bar shows no trade, so its close may be stale"] * bool(is_stale(bars)[-1])
    return warnings + [f"it has no bar for {iso_time(newest)}, as others have"] * bool(bars.times[-1] < newest)
