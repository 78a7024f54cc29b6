"""What the agent sees of a bar: ratios that use that bar and the one before it, and nothing later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from a3c_envs.trading.ledger import Floats

if TYPE_CHECKING:
    from a3c_envs.prices import PriceSeries

FEATURE_LIMIT = 5.0
"""Features are clipped to this many standard deviations."""


def _volume_change(bars: PriceSeries) -> Floats:
    return np.full(len(bars.close) - 1, np.nan) if bars.volume is None else np.diff(np.log(bars.volume))


BUILT_IN: dict[str, Callable[[PriceSeries], Floats]] = {
    "return": lambda bars: np.log(bars.close[1:] / bars.close[:-1]),
    "gap": lambda bars: np.log(bars.open[1:] / bars.close[:-1]),
    "range": lambda bars: np.log(bars.high / bars.low)[1:],
    "close_location": lambda bars: np.clip((bars.close - bars.low) / (bars.high - bars.low), 0, 1)[1:],
    "volume": _volume_change,
}


def raw_features(bars: PriceSeries, built_in: Sequence[str], own: Sequence[str]) -> Floats:
    """`[T - 1, F]`, for each bar but the first. An undefined value, such as a change from zero volume, is NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = [BUILT_IN[name](bars) for name in built_in] + [bars.features[name][1:] for name in own]
    values = np.stack(columns, axis=1)
    return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Scaler:
    """The features in use and their training statistics, pooled over tickers so that they fit an unseen one too."""

    built_in: tuple[str, ...]
    own: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """0 for a feature that never varied in training. The agent cannot know what it means, so it is always shown 0."""

    @classmethod
    def fit(cls, training: Sequence[PriceSeries], built_in: Sequence[str]) -> Scaler:
        own = tuple(training[0].features)
        if unknown := [name for name in built_in if name not in BUILT_IN]:
            raise ValueError(f"unknown feature {unknown[0]!r}; choose from {', '.join(BUILT_IN)}")
        if not built_in and not own:
            raise ValueError("the agent would see nothing: name at least one feature")
        values = np.concatenate([raw_features(bars, built_in, own) for bars in training])
        known = [column[~np.isnan(column)] for column in values.T]
        mean = tuple(float(column.mean()) if column.size else 0.0 for column in known)
        std = tuple(float(column.std()) if column.size and np.ptp(column) else 0.0 for column in known)
        return cls(tuple(built_in), own, mean, std)

    def transform(self, bars: PriceSeries) -> NDArray[np.float32]:
        """`[T - 1, F]` standardised features, for each bar but the first."""
        std = np.array(self.std)
        scaled = (raw_features(bars, self.built_in, self.own) - self.mean) / np.where(std > 0, std, np.inf)
        return np.asarray(np.nan_to_num(scaled).clip(-FEATURE_LIMIT, FEATURE_LIMIT), np.float32)
