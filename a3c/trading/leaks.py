"""Does a feature column know the future? No honest one predicts returns nearly as well as a leak does."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from a3c_envs.prices import PriceSeries
from a3c_envs.trading.ledger import Floats
from a3c_envs.trading.split import calendar

_HORIZONS = (1, 2, 3, 5, 10, 20, 60, 250)
_PAST = (1, 2, 3, 4, 5, 10, 15, 20, 30, 45, 60, 90, 120, 250)
_IMPLAUSIBLE = 0.05
"""A correlation with each bar's return. On daily bars it alone would give a Sharpe ratio of 0.8."""
_T_POOLED, _T_ALONE = 4.5, 5.5
_FORMS = ("it", "its change", "its ratio to the close")


class Leak(NamedTuple):
    correlation: float
    bars: int
    form: str
    tickers: list[str]


def leak_in(prices: Sequence[PriceSeries], name: str) -> Leak | None:
    """Over all tickers together, or else in any alone.

    A value predicts the next H returns if a return is predicted by the H values before it. That way round no two
    terms share a return, so the usual t statistic holds (Hodrick 1992). Terms of one date are summed first.
    """
    prices = [bars for bars in prices if len(bars.times) > 30]
    if not prices:
        return None
    times, shape = calendar(prices), (len(_FORMS), len(_HORIZONS))
    by_date, counts, alone = np.zeros((*shape, len(times))), np.zeros(shape), {}
    for bars, surprises in zip(prices, _surprises(prices), strict=True):
        products = np.zeros((*shape, len(surprises)))
        for form, values in _forms_of(bars, name):
            totals, stops = np.append(0, _standardized(values[:-1]).cumsum()), np.arange(1, len(values))
            for index, horizon in enumerate(each for each in _HORIZONS if each <= len(values) / 10):
                products[form, index] = _standardized(totals[stops] - totals[(stops - horizon).clip(0)]) * surprises
        by_date[..., times.searchsorted(bars.times[1:])] += products
        counts += (own_counts := np.asarray(products.any(2), np.float64) * len(surprises))
        if leak := _strongest(products, own_counts, _T_ALONE):
            alone[bars.ticker] = leak
    leak = _strongest(by_date, counts, _T_POOLED) or next(iter(alone.values()), None)
    return leak and leak._replace(tickers=list(alone))


def _forms_of(bars: PriceSeries, name: str) -> Iterator[tuple[int, Floats]]:
    """By place in `_FORMS`. A level that wanders, as an average of prices does, seems to predict by chance."""
    values = bars.features[name]
    is_price_like = bool((values > 0).all())
    scaled = np.log(values) if is_price_like else values
    forms = [values, np.diff(scaled, prepend=scaled[0]), *([scaled - np.log(bars.close)] if is_price_like else [])]
    for form, each in enumerate(forms):
        if np.diff(each).var() > 0.1 * each.var():
            yield form, each


def _surprises(prices: Sequence[PriceSeries]) -> Iterator[Floats]:
    """Each ticker's standardised returns, less what its past prices predict: a feature made of those is no leak."""

    def regression(bars: PriceSeries) -> tuple[Floats, Floats]:
        returns = _standardized(np.diff(np.log(bars.close)))
        totals, stops = np.append(0, returns.cumsum()), np.arange(len(returns))
        past = np.stack([totals[stops] - totals[(stops - length).clip(0)] for length in _PAST], axis=1)
        return past, returns

    sums = sum(past.T @ np.column_stack([past, returns]) for past, returns in map(regression, prices))
    weights = np.linalg.lstsq(np.asarray(sums)[:, :-1], np.asarray(sums)[:, -1])[0]
    return (returns - past @ weights for past, returns in map(regression, prices))


def _standardized(values: Floats) -> Floats:
    """Extremes are clipped first, so that a bad value can neither make a leak nor hide one."""
    low, high = np.quantile(values, [0.002, 0.998])
    values = values.clip(low, high) if low < high else values
    return np.asarray((values - values.mean()) / (values.std() or 1))


def _strongest(products: Floats, counts: Floats, t_needed: float) -> Leak | None:
    totals = products.sum(2)
    correlations, t = totals / counts.clip(1), totals / np.sqrt(np.square(products).sum(2)).clip(1e-12)
    sizes = np.abs(correlations) * (np.abs(t) > t_needed)
    form, index = np.unravel_index(sizes.argmax(), sizes.shape)
    if sizes[form, index] < _IMPLAUSIBLE:
        return None
    return Leak(float(correlations[form, index]), _HORIZONS[index], _FORMS[form], [])
