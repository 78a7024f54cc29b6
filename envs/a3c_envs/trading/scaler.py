"""Turn features into the agent's inputs: standardised by the training dates, and laid out over a window of bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Floats, Observations, Rows
from a3c_envs.series import PriceSeries
from a3c_envs.trading.features import Column, columns_of, raw_features
from a3c_envs.trading.sizing import RiskForecast

FEATURE_LIMIT = 5.0
"""Features are clipped to this many standard deviations."""


@dataclass(frozen=True)
class Scaler:
    """The features in use and their training statistics, pooled over tickers so that they fit an unseen one too."""

    built_in: tuple[str, ...]
    own: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """A feature that never varied in training has 0 here, and is shown as 0, since the agent cannot know its sense."""
    context: tuple[str, ...] = ()
    shown: tuple[int, ...] | None = None
    """The places in an observation that are filled; the others are always 0. None shows all."""
    risk: RiskForecast | None = None
    """The forecast that sizes an account's positions. It reads inputs whether or not they are shown."""

    @classmethod
    def fit(cls, training: Sequence[PriceSeries], built_in: Sequence[str]) -> "Scaler":
        own, context = tuple(training[0].features), tuple(training[0].context)
        if not columns_of(built_in, own, context):
            raise ValueError("the agent would see nothing: name at least one feature")
        # The tickers are taken one at a time, since all their features at once could fill the memory.
        moments = np.array([_moments(raw_features(bars, built_in, own, context)) for bars in training])
        counts, means, variances, lows, highs = moments.swapaxes(0, 1)
        shares = counts / np.maximum(counts.sum(0), 1)
        mean = (shares * means).sum(0)
        std = np.sqrt((shares * (variances + (means - mean) ** 2)).sum(0)) * (highs.max(0) > lows.min(0))
        return cls(tuple(built_in), own, tuple(mean.tolist()), tuple(std.tolist()), context)

    @property
    def columns(self) -> list[Column]:
        return columns_of(self.built_in, self.own, self.context)

    def transform(self, bars: PriceSeries) -> Observations:
        """Return the `[T - 1, F]` standardised features of each bar but the first."""
        std, values = np.array(self.std), raw_features(bars, self.built_in, self.own, self.context)
        values -= self.mean
        values /= np.where(std > 0, std, np.inf)
        values[np.isnan(values)] = 0
        return values.clip(-FEATURE_LIMIT, FEATURE_LIMIT, out=values).astype(np.float32)

    def mask(self, inputs: int) -> Observations:
        """Return 1 for each input that is shown, and 0 for the others."""
        return np.isin(np.arange(inputs), range(inputs) if self.shown is None else self.shown).astype(np.float32)


def _moments(values: Floats) -> list[Floats]:
    """Return each column's count, mean, variance, minimum and maximum, over the values that are defined."""
    known = ~np.isnan(values)
    count = known.sum(0)
    mean = values.sum(0, where=known) / np.maximum(count, 1)
    variance = np.square(values - mean).sum(0, where=known) / np.maximum(count, 1)
    lowest, highest = values.min(0, initial=np.inf, where=known), values.max(0, initial=-np.inf, where=known)
    return [count, mean, variance, lowest, highest]


class Input(NamedTuple):
    """One number of an observation."""

    name: str
    offset: int
    """Where it lies in `[bars, F]` features, counted from the start of the latest bar's row."""
    history: int
    """The number of bars that the input needs."""


def inputs_of(columns: Sequence[Column], window: int) -> list[Input]:
    """Return the inputs in order: the windowed columns of each bar, oldest first, and then the others of the latest."""
    places = [(lag, at) for lag in reversed(range(window)) for at, each in enumerate(columns) if each.is_windowed]
    places += [(0, at) for at, each in enumerate(columns) if not each.is_windowed]
    return [
        Input(
            columns[at].name + (f" {lag} bar{'s' * (lag > 1)} earlier" if lag else ""),
            at - lag * len(columns),
            columns[at].history + lag + 1,
        )
        for lag, at in places
    ]


def offsets_of(columns: Sequence[Column], window: int) -> Rows:
    return np.array([each.offset for each in inputs_of(columns, window)], np.int64)


def gather(features: Observations, offsets: Rows, rows: Rows) -> Observations:
    """Return the `[B, inputs]` inputs at the close of each of the `[B]` rows."""
    return np.asarray(features.reshape(-1).take(rows[:, None] * features.shape[-1] + offsets))
