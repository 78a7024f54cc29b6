"""Find inputs that know the future. No honest input predicts returns nearly as well as a leak does."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from a3c_envs.arrays import Flags, Floats
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.evidence import Samples, t_statistics
from a3c_envs.trading.features import columns_of
from a3c_envs.trading.fills import early_opens
from a3c_envs.trading.scaler import Scaler, gather, inputs_of, offsets_of
from a3c_envs.trading.split import calendar

_HORIZONS = (1, 2, 3, 5, 10, 20, 60, 250)
_PAST = (1, 2, 3, 4, 5, 10, 15, 20, 30, 45, 60, 90, 120, 250)
_IMPLAUSIBLE = 0.05
"""The correlation with each bar's return that marks a leak. On daily bars it would give a Sharpe ratio of 0.8."""
_T_POOLED, _T_ALONE = 4.5, 5.5
_LONGEST_LEAD = 14
"""The most bars by which a ticker may be dated early. Hourly files in unstated zones are up to that far apart."""
_ROUNDING = 1e-24
_FORMS = ("it", "its change", "its ratio to the close")
_OF_PRICES = ("return", "gap", "range", "close_location", "volume", "day_of_week", "volatility", "rsi", "distance")
_OF_PRICES_FURTHER_BACK, _WINDOW = ("momentum:5", "momentum:20", "momentum:60", "momentum:250"), 10
_T_BEYOND_PRICES = 4.0


class Leak(NamedTuple):
    correlation: float
    bars: int
    form: str
    tickers: list[str]


class Source(NamedTuple):
    """Values that come with the bars, and that the agent's inputs are made from."""

    name: str
    """The name by which `data.trusted_features` vouches for the source."""
    label: str
    values: Callable[[PriceSeries], Floats | None]
    """Returns a value for each of a ticker's bars, or None if the ticker lacks this source."""
    forms: Sequence[int] = range(len(_FORMS))


def sources_of(prices: Sequence[PriceSeries]) -> list[Source]:
    """Return every source of inputs but the closes, which define the returns."""

    def feature(name: str) -> Source:
        return Source(name, f"feature {name!r}", lambda bars: bars.features[name])

    def context(name: str) -> Source:
        return Source(name, f"context series {name!r}", lambda bars: bars.context[name])

    def price(name: str) -> Source:  # all that it adds to the closes lies in its ratio to them
        return Source(name, f"column {name!r}", lambda bars: None if bars.closes_only else getattr(bars, name), [2])

    return [
        *map(feature, prices[0].features),
        *map(context, prices[0].context),
        *map(price, ("open", "high", "low")),
        Source("volume", "column 'volume'", lambda bars: None if bars.volume is None else bars.volume + 1, [0, 1]),
    ]


def leaks_in(prices: Sequence[PriceSeries], sources: Sequence[Source]) -> Iterator[tuple[Source, Leak]]:
    """Yield the sources that predict the returns of all tickers together, or else of any ticker alone."""
    prices = [bars for bars in prices if len(bars.times) > 30]
    surprises = list(_surprises(prices)) if prices else []
    screened = _screened_leaks(prices, surprises) if prices and (prices[0].features or prices[0].context) else {}
    for source in sources if prices else ():
        if leak := _leak_in(prices, surprises, source) or screened.get(source.label):
            yield source, leak


def _screened_leaks(prices: Sequence[PriceSeries], surprises: Sequence[Floats]) -> dict[str, Leak]:
    """Put the user's features and context series through the screen's own test, and return the leaks by label.

    That test pools the tickers, and takes in levels, lags and products of two inputs. Many tickers turn a faint leak
    into a large gain, so no correlation is too small here. But a leak must predict far better than any input that is
    made of the bars alone, as a feature that is made of past prices does not.
    """
    scaler = Scaler.fit(prices, _OF_PRICES + _OF_PRICES_FURTHER_BACK)
    labels = [f"feature {name!r}" for name in scaler.own]
    labels += [f"context series {name!r}" for name in scaler.context for _ in columns_of((), (), [name])]
    columns, offsets = scaler.columns, offsets_of(scaler.columns, _WINDOW)
    # The first of the samples' values is the constant, whose product with an input is that input alone.
    owners = np.array(["", *np.array([""] * (len(columns) - len(labels)) + labels)[offsets % len(columns)]])
    names = ["", *(each.name for each in inputs_of(columns, _WINDOW))]
    features = np.concatenate([scaler.transform(bars) for bars in prices])
    returns = np.concatenate([np.append(np.full(_WINDOW - 1, np.nan), [*own[_WINDOW:], np.nan]) for own in surprises])
    rows, times = np.flatnonzero(~np.isnan(returns)), np.concatenate([bars.times[1:] for bars in prices])
    found: dict[str, Leak] = {}
    for own_inputs in (None, len(offsets))[: len(prices)]:  # the second time, tickers are compared with their peers
        samples = Samples(partial(gather, features, offsets), rows, times[rows], returns[rows], own_inputs)
        t = np.abs(t_statistics(samples, samples.returns, samples.mean_products()))
        of_prices = t[np.ix_(owners == "", owners == "")]
        passes = t > np.hypot(_T_BEYOND_PRICES, np.where(np.arange(len(t)), of_prices.max(), of_prices[0].max()))
        for label in dict.fromkeys(labels):
            # A product is not held against this source if its other input predicts alone.
            own = t * passes * (owners == label)[:, None] * ((owners == label) | (owners == "") | ~passes[:, 0])
            if own.any() and label not in found:
                one, other = (own[:, 0].argmax(), 0) if own[:, 0].any() else divmod(own.argmax(), len(t))
                values = np.concatenate([each[:, one] * each[:, other] for _, each in samples.blocks()])
                form = " times ".join(repr(names[index]) for index in (one, other) if index)
                found[label] = Leak(_correlation(values - values.mean(), samples.returns)[0], 1, form, [])
    return found


def _leak_in(prices: Sequence[PriceSeries], surprises: Sequence[Floats], source: Source) -> Leak | None:
    """Return the source's strongest leak, or None.

    A value predicts the next H returns if a return is predicted by the H values before it. That way round no two terms
    share a return, so the usual t statistic holds (Hodrick 1992). Terms of one date are summed first.
    """
    times, shape = calendar(prices), (len(source.forms), len(_HORIZONS))
    by_date, counts, alone = np.zeros((*shape, len(times))), np.zeros(shape), {}
    for bars, returns in zip(prices, surprises, strict=True):
        products = np.zeros((*shape, len(returns)))
        for place, values in _forms_of(bars, source):
            totals = _standardized(values[:-1]).cumsum()
            for index, horizon in enumerate(each for each in _HORIZONS if each <= len(values) / 10):
                sums = totals - np.append(np.zeros(horizon), totals[:-horizon])
                products[place, index] = (sums - sums.mean()) / (sums.std() or 1) * returns
        by_date[..., times.searchsorted(bars.times[1:])] += products
        own_counts = np.asarray(products.any(2), np.float64) * len(returns) / np.sqrt(_bars_per_value(bars, source))
        counts += own_counts
        if leak := _strongest(products, own_counts, _T_ALONE, source):
            alone[bars.ticker] = leak
    leak = _strongest(by_date, counts, _T_POOLED, source) or next(iter(alone.values()), None)
    return leak and leak._replace(tickers=list(alone))


def _bars_per_value(bars: PriceSeries, source: Source) -> float:
    """Return how many bars a value lasts.

    A daily value beside minute bars says little about each minute, so its correlation is scaled up to a day's.
    """
    values = source.values(bars)
    if values is None:
        return 1.0
    days = bars.times.astype("datetime64[D]")
    changes = np.count_nonzero(np.abs(np.diff(values)) > 0), np.count_nonzero(np.diff(days))
    return len(values) / (max(changes) + 1)


def _forms_of(bars: PriceSeries, source: Source) -> Iterator[tuple[int, Floats]]:
    """Yield each form of the source that is worth testing, with its index in `source.forms`.

    A level that wanders, as an average of prices does, is left out, since it seems to predict by chance.
    """
    given = source.values(bars)
    if given is None or np.isnan(given).all():
        return
    values = np.asarray(pd.Series(given).ffill().bfill(), np.float64)  # a context series may begin late, or stop
    is_price_like = bool((values > 0).all())
    scaled = np.log(values) if is_price_like else values
    forms = [values, np.diff(scaled, prepend=scaled[0]), scaled - np.log(bars.close) if is_price_like else 0 * values]
    for place, form in enumerate(source.forms):
        if np.diff(forms[form]).var() > 0.1 * forms[form].var() > _ROUNDING:
            yield place, forms[form]


def _surprises(prices: Sequence[PriceSeries]) -> Iterator[Floats]:
    """Yield each ticker's standardised returns, less what past prices predict. A feature made of those is no leak."""

    def regression(bars: PriceSeries) -> tuple[Floats, Floats]:
        # Taking out a mean that is known only at the end would make the level of the price seem to predict.
        returns = _standardized(np.diff(np.log(bars.close)), is_centred=False)
        totals, stops = np.append(0, returns.cumsum()), np.arange(len(returns))
        past = np.stack([totals[stops] - totals[(stops - length).clip(0)] for length in _PAST], axis=1)
        return past, returns

    sums = sum(past.T @ np.column_stack([past, returns]) for past, returns in map(regression, prices))
    weights = np.linalg.lstsq(np.asarray(sums)[:, :-1], np.asarray(sums)[:, -1])[0]
    for past, returns in map(regression, prices):
        rest = returns - past @ weights  # each ticker also has its own bounce between bid and ask
        yield rest - past[:, :2] @ np.linalg.lstsq(past[:, :2], rest)[0]


def _standardized(values: Floats, is_centred: bool = True) -> Floats:
    """Standardise the values. Extremes are clipped first, so that a bad value can neither make a leak nor hide one."""
    low, high = np.quantile(values, [0.002, 0.998])
    values = values.clip(low, high) if low < high else values
    return np.asarray((values - is_centred * values.mean()) / (values.std() or 1))


def _strongest(products: Floats, counts: Floats, t_needed: float, source: Source) -> Leak | None:
    totals = products.sum(2)
    correlations, t = totals / counts.clip(1), totals / np.sqrt(np.square(products).sum(2)).clip(1e-12)
    sizes = np.abs(correlations) * (np.abs(t) > t_needed)
    form, index = np.unravel_index(sizes.argmax(), sizes.shape)
    if sizes[form, index] < _IMPLAUSIBLE:
        return None
    return Leak(float(correlations[form, index]), _HORIZONS[index], _FORMS[source.forms[form]], [])


def tickers_out_of_step(prices: Sequence[PriceSeries], fills_at_close: bool) -> dict[str, float]:
    """Return the correlation of each ticker whose return predicts what an order in the others earns, or the reverse.

    A portfolio's agent sees every ticker's bar of one time. So a ticker that is dated a bar early, or whose day ends
    later in a zone that its file does not state, shows it the others' future. A market with momentum also leads itself,
    but by much less than it moves together, so the lead must be large beside that.
    """
    prices = [bars for bars in prices if len(bars.times) > 30]
    if len(prices) < 2:
        return {}
    times = calendar(prices)

    def returns_of(bars: PriceSeries, opens_early: Flags) -> Floats:
        """Return `[2, times]`: each bar's own return, and the return from the next fill to the one after it."""
        fills = np.roll(bars.close, 1) if fills_at_close else np.where(opens_early, bars.close, bars.open)
        both, slots = np.zeros((2, len(times))), times.searchsorted(bars.times[1:-2])
        both[:, slots] = [_standardized(np.diff(np.log(each))) for each in (bars.close[:-2], fills[2:])]
        return both

    early = early_opens(prices)
    total, found = sum(map(returns_of, prices, early)), dict[str, float]()
    for bars, own in zip(prices, map(returns_of, prices, early), strict=True):
        others = (total - own) * (own[0] != 0)
        together, _ = _correlation(own[0], others[0])
        for later in range(min(_LONGEST_LEAD, len(times) // 2)):
            earlier = slice(len(times) - later)
            lead, t = max(_correlation(one[0, earlier], two[1, later:]) for one, two in ((own, others), (others, own)))
            if lead >= max(_IMPLAUSIBLE, together / 2) and t > _T_ALONE:
                found[bars.ticker] = max(lead, found.get(bars.ticker, 0.0))
    return found


def _correlation(one: Floats, other: Floats) -> tuple[float, float]:
    """Return the absolute correlation and its t statistic, for values whose means are about 0."""
    total = abs(float(one @ other))
    scales = np.linalg.norm(one) * np.linalg.norm(other), np.linalg.norm(one * other)
    return total / float(scales[0] or 1), total / float(scales[1] or 1)
