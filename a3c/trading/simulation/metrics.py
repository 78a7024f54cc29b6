"""Performance figures from simple returns. They follow empyrical's definitions.

Where empyrical gives NaN or infinity, as for an account that never trades, these give 0.
"""

import math

import numpy as np

from a3c_envs.arrays import Floats

# A few minutes' gain, compounded over a year, would overflow.
_MAX_LOG_GROWTH = math.log(1e12)


def returns_of(equity: Floats) -> Floats:
    """Return each bar's return, for an equity that was 1 before the first."""
    return equity / np.insert(equity[:-1], 0, 1.0) - 1


def drawdowns(equity: Floats) -> Floats:
    """Return the fall from the highest equity so far, the starting 1 included. -0.2 is 20% below it."""
    return equity / np.maximum(np.maximum.accumulate(equity), 1) - 1


def volatility(returns: Floats, bars_per_year: float) -> float:
    return float(returns.std(ddof=1)) * math.sqrt(bars_per_year) if len(returns) > 1 else 0.0


def sharpe(returns: Floats, bars_per_year: float) -> float:
    return _ratio(float(returns.mean()) * bars_per_year, volatility(returns, bars_per_year))


def sortino(returns: Floats, bars_per_year: float) -> float:
    downside = math.sqrt(float(np.mean(np.minimum(returns, 0) ** 2)) * bars_per_year)
    return _ratio(float(returns.mean()) * bars_per_year, downside)


def alpha_beta(returns: Floats, benchmark: Floats, bars_per_year: float) -> tuple[float, float]:
    """Return the intercept, compounded over a year, and the slope of the returns against the benchmark's."""
    centred = benchmark - benchmark.mean()
    beta = _ratio(float(np.mean(centred * returns)) / (float(benchmark.std()) or 1.0), float(benchmark.std()))
    return _compound(1 + float(np.mean(returns - beta * benchmark)), bars_per_year), beta


def compounded(yearly_mean: float, bars_per_year: float) -> float:
    """Turn a bar's mean return times the bars a year into that mean compounded over a year, like `alpha_beta`."""
    return _compound(1 + yearly_mean / bars_per_year, bars_per_year)


def beyond_market(returns: Floats, benchmark: Floats) -> Floats:
    """Return each bar's return less what the exposure to the benchmark explains."""
    return returns - alpha_beta(returns, benchmark, 1)[1] * benchmark


def alpha_t(returns: Floats, benchmark: Floats) -> float:
    """Return the t statistic of alpha."""
    return sharpe(beyond_market(returns, benchmark), len(returns))


def rolling_sharpe(returns: Floats, bars: int, bars_per_year: float) -> Floats:
    """Return the Sharpe ratio of the last `bars` returns at each bar. It is NaN until there are that many."""
    sums, squares = (np.append(0, each.cumsum()) for each in (returns, returns**2))
    means, mean_squares = ((each[bars:] - each[:-bars]) / bars for each in (sums, squares))
    spreads = np.sqrt((mean_squares - means**2).clip(0) * bars / (bars - 1))
    ratios = means / np.where(spreads > 1e-7, spreads, np.inf) * math.sqrt(bars_per_year)
    return np.append(np.full(len(returns) - len(ratios), np.nan), ratios)


def performance(
    equity: Floats, benchmark_equity: Floats, bars_per_year: float, interest: Floats | float = 0.0
) -> dict[str, float]:
    """Return the figures of an equity curve. The ratios, alpha and beta are net of each bar's `interest` on cash."""
    returns = returns_of(equity)
    excess = returns - interest
    alpha, beta = alpha_beta(excess, returns_of(benchmark_equity) - interest, bars_per_year)
    return {
        "total_return": float(equity[-1] - 1),
        "cagr": _compound(float(equity[-1]), bars_per_year / len(equity)),
        "volatility": volatility(returns, bars_per_year),
        "sharpe": sharpe(excess, bars_per_year),
        "sortino": sortino(excess, bars_per_year),
        "max_drawdown": float(drawdowns(equity).min()),
        "alpha": alpha,
        "beta": beta,
    }


def _compound(growth: float, times: float) -> float:
    return math.expm1(min(math.log(growth) * times, _MAX_LOG_GROWTH)) if growth > 0 else -1.0


def _ratio(value: float, spread: float) -> float:
    """Return `value / spread`, or 0 if the spread is mere rounding error."""
    return value / spread if spread > 1e-12 else 0.0
