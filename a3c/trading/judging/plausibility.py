"""Find a result that is too good for any market. Such a result comes from a fault that no other check knows."""

import math
from statistics import NormalDist
from typing import NamedTuple

from a3c.trading.data.period import Period
from a3c.trading.simulation.base import Backtest
from a3c.trading.simulation.metrics import sharpe
from a3c_envs.arrays import Floats

_MOST_A_YEAR, _MOST_A_BAR = 5.0, 0.35
"""The highest Sharpe ratios that one ticker can give. On daily bars, 5 a year takes calling two moves in three."""
_MOST_INDEPENDENT_BETS = 9
"""A real signal's bets on different tickers go right and wrong together, so beyond this many they add little."""
_CHANCE = 0.025


class Excess(NamedTuple):
    tickers: list[str]
    """The tickers that are too good alone. The list is empty if only all of them together are."""
    sharpe: float
    """The Sharpe ratio of the best of those tickers, or else of the whole result."""
    limit: float


def excess_of(backtest: Backtest, period: Period) -> Excess | None:
    """Return what is too good, or None. The whole has a higher limit than a ticker, since small edges do add up."""
    count, found = len(period.tickers), []
    for index, (ticker, rate) in enumerate(zip(period.tickers, period.ticker_rates, strict=True)):
        returns = backtest.ticker_returns(index)
        if _is_surely_above(returns, rate, _limit(rate), _CHANCE / count):
            found.append((sharpe(returns, rate), _limit(rate), ticker))
    if found:
        return Excess([ticker for *_, ticker in found], *max(found)[:2])
    # In a hedged portfolio, the market's moves hide how well each ticker alone was called.
    returns, rate = backtest.excess_returns, period.bars_per_year
    limit = _limit(rate) * math.sqrt(min(count, _MOST_INDEPENDENT_BETS))
    return Excess([], sharpe(returns, rate), limit) if _is_surely_above(returns, rate, limit, _CHANCE) else None


def _limit(bars_per_year: float) -> float:
    return min(_MOST_A_YEAR, _MOST_A_BAR * math.sqrt(bars_per_year))


def _is_surely_above(returns: Floats, bars_per_year: float, limit: float, chance: float) -> bool:
    """Return whether the Sharpe ratio is significantly above the limit, by its standard error for normal returns."""
    error = math.sqrt((bars_per_year + limit**2 / 2) / len(returns))
    return len(returns) >= 20 and sharpe(returns, bars_per_year) > limit + NormalDist().inv_cdf(1 - chance) * error
