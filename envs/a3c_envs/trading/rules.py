"""The rules of trading: what an account may hold, how its orders fill, and what they cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from a3c_envs.arrays import Floats
from a3c_envs.trading.ledger import Costs


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The rules of trading. The fields mean what the `trading.*` config keys of the same names do."""

    window: int = 10
    positions: Sequence[float] = (-1.0, 0.0, 1.0)
    cost_bps: float = 5.0
    borrow_fee: float = 0.01
    episode_bars: int = 128
    cost_bps_by_ticker: Mapping[str, float] = field(default_factory=dict)
    borrow_fee_by_ticker: Mapping[str, float] = field(default_factory=dict)
    risk_aversion: float | Literal["auto"] = 0.0
    size_by_risk: bool = True
    reward: Callable[[dict[str, Floats]], Any] | None = None
    volatility_target: float | None = None
    max_scale: float = 2.0
    stop_loss: float | None = None
    stop_bars: int = 10
    fill: Literal["next_open", "close"] = "next_open"
    margin_spread: float = 0.0
    capital: float | None = None
    impact: float = 1.0

    def __post_init__(self) -> None:
        if self.fill not in ("next_open", "close"):
            raise ValueError(f"fill must be next_open or close, not {self.fill!r}")
        if not all(value >= 0 for value in (self.margin_spread, self.capital or 0, self.impact)):
            raise ValueError("margin_spread, capital and impact must not be negative")
        if min(self.window, self.episode_bars, self.stop_bars) < 1:
            raise ValueError("window, episode_bars and stop_bars must be at least 1")
        if len(set(self.positions)) < max(len(self.positions), 2) or not np.isfinite(self.positions).all():
            raise ValueError("positions must be two or more different numbers")
        rates = [self.cost_bps, *self.cost_bps_by_ticker.values()]
        if not all(value >= 0 for value in (*rates, self.borrow_fee, *self.borrow_fee_by_ticker.values())):
            raise ValueError("cost_bps and borrow_fee must not be negative")
        if not all(value is None or value > 0 for value in (self.volatility_target, self.max_scale, self.stop_loss)):
            raise ValueError("volatility_target, max_scale and stop_loss must be above 0")
        scale = self.max_scale if self.volatility_target else 1
        if max(rates) / 10_000 * scale * max(map(abs, self.positions)) >= 1:
            raise ValueError("cost_bps is too high for the leverage in positions")

    @property
    def fills_at_close(self) -> bool:
        return self.fill == "close"

    def costs(self, own: Floats, accounts: float = 1, factor: float = 1) -> Costs:
        """Return the costs of one of the `accounts` that share the capital, all multiplied by `factor`.

        `own` holds the two columns of `costs_of` along its first axis.
        """
        rate, borrow_fee = own * factor
        impact = self.impact * math.sqrt((self.capital or 0) / accounts)
        return Costs(rate, borrow_fee, self.margin_spread * factor, impact * factor, self.fills_at_close)

    def costs_of(self, tickers: Sequence[str]) -> Floats:
        """Return each ticker's cost rate and borrow fee, as a `[tickers, 2]` table. A name matches in any case."""
        rates, fees = (
            {name.casefold(): value for name, value in values.items()}
            for values in (self.cost_bps_by_ticker, self.borrow_fee_by_ticker)
        )
        names = [ticker.casefold() for ticker in tickers]
        return np.array([[rates.get(name, self.cost_bps) / 10_000, fees.get(name, self.borrow_fee)] for name in names])
