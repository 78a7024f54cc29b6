"""Prices as the arrays that the envs and the backtest step through."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Flags, Floats, Observations, Rows
from a3c_envs.series import PriceSeries
from a3c_envs.trading.evidence import Samples
from a3c_envs.trading.fills import fill_moves, returns_between_fills
from a3c_envs.trading.ledger import Costs
from a3c_envs.trading.risk import position_sizes
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler, gather, offsets_of
from a3c_envs.trading.sizing import RiskForecast
from a3c_envs.trading.split import history_of


class Market(NamedTuple):
    """All tickers' bars end to end, with one row for each bar."""

    features: Observations
    """`[N, F]`: the standardised features."""
    moves: Floats
    """`[N, 6]`: the fields of `Moves`."""
    sizes: Floats
    """`[N]`: the factor on a position chosen at the row's close, by the volatility target or the forecast of risk."""
    spans: Rows
    """`[tickers, 2]`: the first row with a whole window behind it, and the last row."""
    costs: Floats
    """`[tickers, 2]`: what `Rules.costs_of` returns."""
    offsets: Rows
    """`[inputs]`: where each input lies among the features, as `Input.offset` describes."""
    shown: Observations
    """`[inputs]`: 0 for an input that the screen hides, and 1 for the others."""
    stale_rows: Rows = np.empty(0, np.int64)
    """The bars on which no order can fill."""

    @classmethod
    def build(cls, prices: Sequence[PriceSeries], scaler: Scaler, rules: Rules) -> "Market":
        """Build the market of these series, which must each have more than `rules.window` bars."""
        lengths = np.array([len(bars.times) - 1 for bars in prices], np.int64)
        ends, offsets = lengths.cumsum(), offsets_of(scaler.columns, rules.window)
        moves, can_fill = map(np.concatenate, zip(*(fill_moves(bars, rules) for bars in prices), strict=True))
        market = cls(
            np.concatenate([scaler.transform(bars) for bars in prices]),
            moves,
            np.concatenate([_sizes(bars, rules) for bars in prices]),
            np.stack([ends - lengths + rules.window - 1, ends - 1], axis=1),
            rules.costs_of([bars.ticker for bars in prices]),
            offsets,
            scaler.mask(len(offsets)),
            np.flatnonzero(~can_fill),
        )
        if risk := scaler.risk:
            return market._replace(sizes=risk.sizes(market.log_risks(risk), market.is_first()))
        return market

    def is_first(self) -> Flags:
        """Return which rows have no decision of their ticker before them."""
        rows = np.arange(len(self.moves))
        return np.asarray(rows <= self.spans[self.spans[:, 1].searchsorted(rows), 0])

    def log_risks(self, risk: RiskForecast) -> Floats:
        return risk.log_risks(gather(self.features, self.offsets[list(risk.inputs)], np.arange(len(self.moves))))

    def can_fill(self) -> Flags:
        """Return whether an order can fill on each row's bar."""
        flags = np.ones(len(self.moves), bool)
        flags[self.stale_rows] = False
        return flags

    def inputs(self, rows: Rows) -> Observations:
        return gather(self.features, self.offsets, rows) * self.shown

    def observe(self, rows: Rows, positions: Floats) -> Observations:
        """Return `[B, inputs + 1]` observations: what is known at the close of each row, and then the position."""
        return np.concatenate([self.inputs(rows), positions[:, None]], axis=1, dtype=np.float32)

    def costs_at(self, rows: Rows, rules: Rules) -> Costs:
        return rules.costs(self.costs[self.spans[:, 1].searchsorted(rows)].T[..., None], len(self.costs))

    def samples(self, prices: Sequence[PriceSeries]) -> Samples:
        """Return the samples for the screen and the ridge baseline.

        `prices` are those that the market was built from.
        """
        returns, can_fill = np.full(len(self.moves), np.nan), self.can_fill()
        for first, last in self.spans:
            traded = slice(first + 1, last + 1)
            returns[first:last] = returns_between_fills(self.moves[traded], can_fill[traded])
        rows = np.flatnonzero(~np.isnan(returns))
        times = np.concatenate([bars.times[1:] for bars in prices])
        return Samples(self.inputs, rows, times[rows], returns[rows])


def _sizes(bars: PriceSeries, rules: Rules) -> Floats:
    if rules.volatility_target is None:
        return np.ones(len(bars.times) - 1)
    history = history_of(bars)
    return position_sizes(history.times, history.close, rules.volatility_target, rules.max_scale)[1 - len(bars.times) :]
