"""Size positions by risk: forecast the next bar's volatility from the inputs, and hold less when it is high.

A bar's size is far easier to predict than its direction. A network that is shown volatility would also find directions
in it that are only luck, so the agent chooses the side, and a forecast that is fitted apart sets the size.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from a3c_envs.arrays import Flags, Floats, Observations
from a3c_envs.trading.evidence import Samples

_LUCK, _MOST_TERMS, _MOST_SAMPLES = 0.01, 6, 100_000
_OUTLIER = 8
"""A return counts as at most this many times its forecast size."""
_CALM = 0.25
"""This share of the training bars is calm enough for a whole position."""
_POWER = 1.5
"""Sizes fall with this power of the volatility. 1 is best if expected returns grow with it, and 2 if they do not."""
_STEPS_TO_HALVE, _SMALLEST = 3, 0.1
_BANDS = (0.05, 0.1, 0.2, 0.4)
_LEAST_GAIN = 1.03
"""Sizing must promise to multiply the Sharpe ratio by this much, after the costs of resizing."""


@dataclass(frozen=True)
class RiskForecast:
    """A linear model of the log of the next bar's volatility, over that of a calm bar."""

    inputs: tuple[int, ...]
    """The places in an observation that it reads."""
    is_absolute: tuple[bool, ...]
    """Whether each input counts by its size, as a return does."""
    weights: tuple[float, ...]
    """The intercept, and then a weight for each input."""
    band: float = 0.0
    """Sizes ignore changes in the forecast that stay within this distance."""

    @classmethod
    def fit(cls, samples: Samples) -> "RiskForecast | None":
        """Fit a gamma regression of the returns' sizes by forward selection. Return None if no input beats luck."""
        values, returns, starts = samples.table(_MOST_SAMPLES)
        if not (sizes := np.abs(returns)).any():
            return None
        candidates = np.concatenate([values, np.abs(values)], axis=1)
        rests, places = candidates - candidates.mean(0), list[int]()
        known, weights = np.ones((len(sizes), 1)), np.log(sizes.mean(keepdims=True))
        while len(places) < _MOST_TERMS:
            if (best := _strongest(rests, _surprises(sizes, known @ weights), starts)) is None:
                break
            places.append(best)
            direction = rests[:, best] / np.linalg.norm(rests[:, best])
            rests -= np.outer(direction, direction @ rests)
            known, weights = np.column_stack([known, candidates[:, best]]), np.append(weights, 0)
            inverse = np.linalg.pinv(known.T @ known)
            for _ in range(8):  # Fisher scoring, in steps that are short enough not to overshoot
                step = inverse @ (_surprises(sizes, known @ weights) @ known)
                weights += step / max(np.abs(known @ step).max(), 1)
        if not places:
            return None
        weights[0] -= np.quantile(known @ weights, _CALM)
        count = values.shape[1]
        return cls(tuple(at % count for at in places), tuple(at >= count for at in places), tuple(weights.tolist()))

    def log_risks(self, values: Observations) -> Floats:
        """Return the `[B]` forecasts from `[B, len(inputs)]` values."""
        terms = np.where(self.is_absolute, np.abs(values), values)
        return np.asarray(self.weights[0] + terms @ np.array(self.weights[1:]))

    def sizes(self, log_risks: Floats, is_first: Flags) -> Floats:
        """Return the factor, up to 1, on a position that is chosen at each bar. `is_first` marks where tickers begin.

        Sizes come in steps, since each change is a trade.
        """
        halvings = _POWER * _trailing(log_risks, np.where(is_first, 0.0, self.band)).clip(0) / math.log(2)
        return np.asarray((0.5 ** (np.round(halvings * _STEPS_TO_HALVE) / _STEPS_TO_HALVE)).round(2).clip(_SMALLEST))

    def worth_trading(
        self, log_risks: Floats, is_first: Flags, returns: Floats, costs: Floats, sharpe: float
    ) -> "RiskForecast | None":
        """Return this forecast with the band that promises most after costs, or None if none promises enough.

        The arrays are by bar, with NaN for an unknown return. Every bar is taken to have the expected return that gives
        a whole position this `sharpe` ratio a bar, since the returns' own mean would be mostly luck.
        """
        is_known = ~np.isnan(returns)
        squares = returns[is_known] ** 2
        expected = sharpe * math.sqrt(squares.mean())

        def promise(forecast: RiskForecast) -> float:
            sizes = forecast.sizes(log_risks, is_first)
            gains = expected * sizes - costs * np.abs(np.diff(sizes, prepend=1)) * ~is_first
            return float(gains[is_known].mean() / np.sqrt((sizes[is_known] ** 2 * squares).mean()))

        promises = {forecast: promise(forecast) for forecast in (replace(self, band=band) for band in _BANDS)}
        best = max(promises, key=promises.__getitem__)
        return best if promises[best] >= _LEAST_GAIN * sharpe else None


def _surprises(sizes: Floats, log_forecasts: Floats) -> Floats:
    return np.asarray(np.minimum(sizes / np.exp(log_forecasts), _OUTLIER) - 1)


def _strongest(candidates: Observations, surprises: Floats, starts: list[int]) -> int | None:
    """Return the column that explains most, of those that pass a Bonferroni-corrected test on the blocks' sums."""
    sums = np.add.reduceat(candidates * (surprises - surprises.mean()).astype(np.float32)[:, None], starts)
    totals, squares = sums.sum(0), np.einsum("ij,ij->j", candidates, candidates)
    needed = NormalDist().inv_cdf(1 - _LUCK / len(totals) / 2)
    passes = (totals**2 > needed**2 * (sums**2).sum(0)) & (squares > 1e-4 * len(candidates))
    return int(np.where(passes, totals**2 / squares.clip(1e-12), 0).argmax()) if passes.any() else None


def _trailing(values: Floats, bands: Floats) -> Floats:
    """Return the path that moves only as far as it must to stay within each value's band. The first band must be 0.

    Each step clips the path to a range, and two such steps are again one. So doubling their span replaces a loop.
    """
    low, high, span = values - bands, values + bands, 1
    while span < len(values) and (low < high).any():
        low[span:], high[span:] = [each[:-span].clip(low[span:], high[span:]) for each in (low, high)]
        span *= 2
    return low
