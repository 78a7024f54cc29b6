"""Work out each ticker's target at the last close, from one agent or the mean of several, and the order for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.support.user_text import listed
from a3c.trading.data.loading import Dataset
from a3c.trading.serving import doubts
from a3c.trading.serving.freshness import lateness
from a3c.trading.serving.holdings import Holdings
from a3c.trading.serving.lots import in_lots
from a3c.trading.simulation.base import Advice, Planner
from a3c.trading.simulation.kinds import simulation_class
from a3c.trading.trained_agent import TrainedAgent
from a3c_envs.arrays import Floats
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.fills import is_stale
from a3c_envs.trading.split import calendar, excerpt, has_stopped, iso_time

Row = dict[str, Any]
"""What `predict --json` prints of one ticker."""


def target_rows(
    agents: Sequence[TrainedAgent],
    dataset: Dataset,
    now: np.datetime64,
    holdings: Holdings | None,
    lots: dict[str, float],
) -> list[Row]:
    """Return a row for each ticker. One with too few bars for an observation, or whose bars stopped, has no target.

    Without holdings, the position held comes from running the backtest up to the last bar, as does any memory.
    """
    config, prices = agents[0].config, dataset.prices
    record, window = agents[0].record.on_clock_of(prices), config.trading.window
    times, kind = calendar(prices), simulation_class(config)
    # The test's first decision is made at the last close before its dates.
    start = record.split.test_start if times[-1] >= np.datetime64(record.last_bar) else None
    rows = {
        bars.ticker: _row(bars, bars.ticker in record.trained_tickers, has_stopped(bars.times, times)[-1], now)
        for bars in prices
    }
    # An agent that sees a ticker's peers made its earlier decisions with those that have stopped since.
    usable = [
        bars for bars in prices if len(bars.times) > window and (kind.sees_peers or not rows[bars.ticker]["stopped"])
    ]
    if not usable:
        raise InputError(f"an observation needs {window + 1} bars, and {listed(list(rows))} has fewer")
    excerpts, own_rows = [excerpt(bars, window, start, None) for bars in usable], [rows[bars.ticker] for bars in usable]
    pairs = [(each, kind.planner_for(excerpts, each.record.scaler, each.config)) for each in agents]

    held, money = None, 0.0
    if holdings is not None:
        doubts.require_history_for_sizes(config.trading, times)
        for ticker, row in rows.items():
            row |= {"shares": holdings.shares.get(ticker, 0.0), "order": None}
        money = _equity(holdings.cash, own_rows) / pairs[0][1].accounts
        held = np.array([0 if row["stopped"] else row["shares"] * row["close"] / money for row in own_rows])
    advice = _mean([planner.advise(agent.in_use, held) for agent, planner in pairs])
    columns = advice._asdict()
    if any(agent.fallback for agent in agents):
        columns["trained_agent_target"] = _mean([planner.advise(agent.policy, held) for agent, planner in pairs]).target

    found = [doubts.of_short_history(*pair, usable, start, held is not None) for pair in pairs]
    for index, (row, bars) in enumerate(zip(own_rows, usable, strict=True)):
        if not row["stopped"]:
            row |= {name: values[index].item() for name, values in columns.items()}
            row["warnings"] = list(dict.fromkeys(doubt for each in found for doubt in each[bars.ticker]))
            row["warnings"] += doubts.of_last_bar(bars, times[-1], dataset.context)
    if held is not None:
        _add_orders(own_rows, pairs[0][1], held, advice.target, money, lots)
    return list(rows.values())


def _row(bars: PriceSeries, is_trained: bool, is_stopped: np.bool_, now: np.datetime64) -> Row:
    return {
        "ticker": bars.ticker,
        "as_of": iso_time(bars.times[-1]),
        "close": float(bars.raw_close[-1]),
        "position": None,
        "target": None,
        "ruined": False,
        "unseen": not is_trained,
        "stopped": bool(is_stopped),
        # A close that was carried forward is no newer than the trade that it came from.
        "stale": lateness(bars.times[~is_stale(bars)], now).is_stale,
        "warnings": [],
    }


def _equity(cash: float, rows: Sequence[Row]) -> float:
    """Return the equity that can be traded."""
    equity: float = cash + sum(row["shares"] * row["close"] for row in rows if not row["stopped"])
    if equity <= 0:
        raise InputError(f"--holdings: the cash and the tradable tickers are worth {equity:,.2f}: nothing to invest")
    return equity


def _mean(advice: Sequence[Advice]) -> Advice:
    positions, targets, ruined = zip(*advice, strict=True)
    return Advice(np.mean(positions, 0) + 0.0, np.mean(targets, 0) + 0.0, np.all(ruined, 0))


def _add_orders(
    rows: Sequence[Row], planner: Planner, held: Floats, target: Floats, money: float, lots: dict[str, float]
) -> None:
    """Put each ticker's order, in shares, into its row. `money` is the equity of one account."""
    values = planner.trades(held, np.where([row["stale"] for row in rows], np.nan, target)) * money
    for row, value in zip(rows, values.tolist(), strict=True):
        if row["stopped"]:
            continue
        if row["stale"]:
            row["warnings"].append("its last trade is too long ago, so it gets no order")
            continue
        lot = lots[row["ticker"]]
        row["order"] = in_lots(row["shares"], value / row["close"], lot) + 0.0
        if value and row["target"] and not row["shares"] + row["order"]:
            row["warnings"].append(f"its target is worth less than one lot of {lot:g}; --lot sets another size")
