"""Measure how much of a result could be luck, by a paired block bootstrap and the deflated Sharpe ratio."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from a3c.trading.simulation.metrics import beyond_market, sharpe
from a3c_envs.arrays import Floats

CONFIDENCE = 0.95
RESAMPLES = 2000
_AT_ONCE = 50  # all the resamples of a long series would take much memory


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Comparison(NamedTuple):
    """Annualised figures with their intervals; a difference is the agent's figure less the benchmark's."""

    sharpe: Interval
    sharpe_difference: Interval
    return_difference: Interval
    alpha: Interval
    """The mean return, less what the exposure to the benchmark explains. It is not compounded."""


def compare(returns: Floats, benchmark: Floats, bars_per_year: float) -> Comparison:
    """Return percentile intervals from a circular block bootstrap that draws the same blocks from both series.

    Blocks keep the clustering of volatility; pairing cancels the market moves that both series share.
    """
    moments = _resampled_means(np.stack([returns, benchmark, returns**2, benchmark**2, returns * benchmark]))
    mean, spread = moments[:2], np.sqrt(np.maximum(moments[2:4] - moments[:2] ** 2, 0))
    ratios = np.divide(mean, spread, out=np.zeros_like(mean), where=spread > 1e-9) * math.sqrt(bars_per_year)
    betas = (moments[4] - mean[0] * mean[1]) / np.where(spread[1] > 1e-9, spread[1] ** 2, np.inf)
    alpha = float(beyond_market(returns, benchmark).mean())
    own = sharpe(returns, bars_per_year)
    return Comparison(
        _interval(own, ratios[0]),
        _interval(own - sharpe(benchmark, bars_per_year), ratios[0] - ratios[1]),
        _interval(float((returns - benchmark).mean()) * bars_per_year, (mean[0] - mean[1]) * bars_per_year),
        _interval(alpha * bars_per_year, (mean[0] - betas * mean[1]) * bars_per_year),
    )


def _resampled_means(series: Floats) -> Floats:
    """Return the `[K, RESAMPLES]` means of resamples of `[K, T]` series. Each block is summed only once."""
    bars = series.shape[1]
    length = math.ceil(bars ** (1 / 3))
    blocks = math.ceil(bars / length)
    totals = np.concatenate([np.zeros((len(series), 1)), series, series[:, :length]], axis=1).cumsum(axis=1)
    block_sums = totals[:, length : length + bars] - totals[:, :bars]
    random = np.random.default_rng(0)  # the same returns always get the same verdict
    draws = (random.integers(bars, size=(_AT_ONCE, blocks)) for _ in range(RESAMPLES // _AT_ONCE))
    means: Floats = np.hstack([block_sums.take(starts, axis=1).sum(axis=2) for starts in draws]) / (blocks * length)
    return means


def _interval(estimate: float, resamples: Floats) -> Interval:
    low, high = np.quantile(resamples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(estimate, float(low), float(high))


def skew_and_kurtosis(returns: Floats) -> tuple[float, float]:
    """Return the skew and the kurtosis. A normal distribution has 0 and 3, and so here do returns that never vary."""
    if returns.std() <= 1e-12:
        return 0.0, 3.0
    standard = (returns - returns.mean()) / returns.std()
    return float(np.mean(standard**3)), float(np.mean(standard**4))


def deflated_sharpe(ratio: float, bars: int, skew: float, kurtosis: float, trials: int, variance: float) -> float:
    """Return the probability that the true Sharpe ratio beats the best of `trials` tries that have no skill.

    This is the deflated Sharpe ratio of Bailey and López de Prado. As in their paper, nothing is annualised: `ratio` is
    the Sharpe ratio of one bar, and `variance` is the variance of that ratio over the trials.
    """
    normal = NormalDist()
    best_of_luck = 0.0
    if trials > 1:
        quantiles = normal.inv_cdf(1 - 1 / trials), normal.inv_cdf(1 - 1 / (trials * math.e))
        best_of_luck = math.sqrt(variance) * ((1 - np.euler_gamma) * quantiles[0] + np.euler_gamma * quantiles[1])
    spread = max(1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2, 1e-12)
    return normal.cdf((ratio - best_of_luck) * math.sqrt((bars - 1) / spread))
