"""Compute the features that `trading.features` names as `module:function`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from a3c.errors import InputError
from a3c.trading.own_code.bars import ALL_TICKERS, Bars
from a3c.trading.own_code.function import OwnFunction
from a3c_envs.arrays import Floats
from a3c_envs.portfolio.clock import require_one_clock
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.fills import early_opens
from a3c_envs.trading.split import until

_KEY = "trading.features"
_QUANTILES = np.linspace(0, 1, 11)


def with_own_features(prices: Sequence[PriceSeries], names: Sequence[str]) -> list[PriceSeries]:
    """Return the prices with a column for each function. Raise `InputError` if one of them looks ahead."""
    if not names:
        return list(prices)
    functions, warnings, done = [OwnFunction.of(name, _KEY) for name in names], [], []
    groups = [prices]
    if not _close_together(prices):  # a row of their table would show one ticker what another does later
        groups = [[bars] for bars in prices]
        warnings = [f"the tickers' bars do not close together, so your {_KEY} see one ticker at a time"]
    for bars in map(Bars, groups):
        values = {function.name: _values_of(function, bars) for function in functions}
        for index, (own, slots) in enumerate(zip(bars.prices, bars.slots, strict=True)):
            features = own.features | {name: each[slots, index] for name, each in values.items()}
            done.append(replace(own, features=features, warnings=(*own.warnings, *warnings)))
    return done


def _close_together(prices: Sequence[PriceSeries]) -> bool:
    try:
        require_one_clock(prices)
    except ValueError:
        return False
    return not any(flags.any() for flags in early_opens(prices))


def _values_of(function: OwnFunction, bars: Bars) -> Floats:
    dates = pd.DatetimeIndex(bars.times)

    def read(table: pd.DataFrame) -> Floats:
        if list(table.columns) == [ALL_TICKERS]:
            table = pd.DataFrame(dict.fromkeys(bars.tickers, table[ALL_TICKERS]))
        values = pd.DataFrame(bars.numbers_in(table), table.index).reindex(dates).to_numpy()
        if len(table) and 2 * np.count_nonzero(table.index.isin(dates)) < dates.searchsorted(table.index.max()):
            raise ValueError("it lacks most of the bars' dates; reindex it to them, and fill it forward")
        return np.where(np.isinf(values), np.nan, values)

    values, fault = bars.given_to(function, read)
    if fault:
        raise function.error(fault)
    return values


@dataclass(frozen=True)
class FeatureSample:
    """What a run's own features were on the dates that it learned from, to notice when a function has been changed."""

    bars: str
    """The digest of the bars that the functions were given."""
    quantiles: dict[str, list[float]]

    @classmethod
    def of(cls, prices: Sequence[PriceSeries], names: Sequence[str], last_bar: str) -> "FeatureSample":
        end = np.datetime64(last_bar) + np.timedelta64(1, "us")
        seen = [until(bars, end) for bars in prices if bars.times[0] < end]
        if not seen:
            return cls("", {})
        values = {name: np.nan_to_num(np.concatenate([bars.features[name] for bars in seen])) for name in names}
        given = [replace(bars, features={k: v for k, v in bars.features.items() if k not in names}) for bars in seen]
        summary = {name: [own.mean(), *np.quantile(own, _QUANTILES)] for name, own in values.items()}
        return cls(Bars(given).digest(), {name: list(map(float, own)) for name, own in summary.items()})

    def require_unchanged(self, prices: Sequence[PriceSeries], last_bar: str) -> None:
        """Refuse a function that gives other values than in training. That shows only if the bars are the same."""
        now = FeatureSample.of(prices, list(self.quantiles), last_bar)
        for name, before in self.quantiles.items() if now.bars == self.bars else ():
            if not np.allclose(now.quantiles[name], before, rtol=1e-4, atol=1e-6 * np.abs(before).mean()):
                raise InputError(
                    f"{_KEY}: {name} gives other values for the training dates than when the agent was trained."
                    " Put the earlier function back, or train again"
                )
