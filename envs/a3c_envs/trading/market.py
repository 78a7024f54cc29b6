"""Prices as the plain arrays that an env steps through, which workers can share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from a3c_envs.trading.features import Scaler
from a3c_envs.trading.ledger import Costs, Floats, price_moves

if TYPE_CHECKING:
    from a3c_envs.prices import PriceSeries

Rows = NDArray[np.int64]
Observations = NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How the game is played. The fields mean what the `trading.*` config keys of the same names do."""

    window: int = 10
    positions: Sequence[float] = (-1.0, 0.0, 1.0)
    cost_bps: float = 5.0
    borrow_fee: float = 0.01
    episode_bars: int = 128

    def __post_init__(self) -> None:
        if self.window < 1 or self.episode_bars < 1:
            raise ValueError("window and episode_bars must be at least 1")
        if len(set(self.positions)) < max(len(self.positions), 2) or not np.isfinite(self.positions).all():
            raise ValueError("positions must be two or more different numbers")
        if not (self.cost_bps >= 0 and self.borrow_fee >= 0):
            raise ValueError("cost_bps and borrow_fee must not be negative")
        if self.costs.rate * max(map(abs, self.positions)) >= 1:
            raise ValueError("cost_bps is too high for the leverage in positions")

    @property
    def costs(self) -> Costs:
        return Costs(self.cost_bps / 10_000, self.borrow_fee)


class Market(NamedTuple):
    """All tickers' bars end to end, one row a bar."""

    features: Observations
    """`[N, F]`, standardised."""
    moves: Floats
    """`[N, 3]`, as `ledger.price_moves` gives them."""
    spans: Rows
    """`[tickers, 2]`: the first row with a whole window behind it, and the last row."""

    @classmethod
    def build(cls, prices: Sequence[PriceSeries], scaler: Scaler, window: int) -> Market:
        """Every series must have more than `window` bars."""
        lengths = np.array([len(bars.times) - 1 for bars in prices], np.int64)
        ends = lengths.cumsum()
        return cls(
            np.concatenate([scaler.transform(bars) for bars in prices]),
            np.concatenate([price_moves(bars.times, bars.open, bars.close) for bars in prices]),
            np.stack([ends - lengths + window - 1, ends - 1], axis=1),
        )


class Observer:
    """Builds observations: `window` bars of features, oldest first, and then the position."""

    def __init__(self, features: Observations, window: int) -> None:
        width = features.shape[1]
        self.size = window * width + 1
        self._lag = window - 1
        # A window's rows are adjacent in memory, so this view makes each window one row without copying any.
        self._windows = sliding_window_view(features.reshape(-1), window * width)[::width]

    def __call__(self, rows: Rows, positions: Floats) -> Observations:
        """`[B, size]`: what is known at the close of each of the `[B]` rows."""
        observations = np.empty((len(rows), self.size), np.float32)
        observations[:, :-1] = self._windows[rows - self._lag]
        observations[:, -1] = positions
        return observations
