"""An index to compare with. It pays no costs, since it is not traded."""

from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.support.user_text import printable
from a3c.trading.data.period import Period
from a3c.trading.judging.significance import compare
from a3c.trading.simulation.metrics import alpha_beta, performance, returns_of
from a3c_envs.arrays import Floats, Times
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.context import bar_length, closes_on_one_clock
from a3c_envs.trading.split import iso_time


def benchmark_equity(index: PriceSeries, times: Times) -> Floats:
    """Return the value, at each of the times, of 1 unit of money that follows the index from the first open.

    The index is on the clock of the times, as `with_market_series` leaves it.
    """
    own, length = bar_length(index.times), bar_length(times)
    if len(times) > 20 and (own > 1.5 * length or (length > 1.5 * own and length > np.timedelta64(1, "D"))):
        raise InputError(f"trading.benchmark: {printable(index.ticker)} needs bars of the same length as the prices")
    closes = closes_on_one_clock(index, times)
    if np.isnan(closes).any():
        raise InputError(
            f"trading.benchmark: {printable(index.ticker)} has no price for {iso_time(times[np.isnan(closes)][0])},"
            f" and the test dates are {iso_time(times[0])} to {iso_time(times[-1])}"
        )
    opens = index.open[index.times == times[0]]
    return np.asarray(closes / (opens[0] if len(opens) else closes[0]))


def benchmark_figures(name: str, index: Floats, agent: Floats, held: Floats, period: Period) -> dict[str, Any]:
    """Return the index's own figures, and under `agent` the agent's against it. The three arrays are equity curves."""
    returns = returns_of(agent) - period.interest, returns_of(index) - period.interest
    bars_per_year = period.bars_per_year
    alpha, beta = alpha_beta(*returns, bars_per_year)
    difference = compare(*returns, bars_per_year).sharpe_difference
    return {
        "name": name,
        **performance(index, held, bars_per_year, period.interest),
        **{"exposure": 1.0, "turnover": 0.0, "trades": 0},
        "agent": {"alpha": alpha, "beta": beta, "sharpe_difference": difference._asdict()},
    }
