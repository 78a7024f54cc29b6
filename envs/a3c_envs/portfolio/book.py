"""Portfolios that go through a panel a bar at a time. Training, the backtest and `predict` all step these."""

import numpy as np

from a3c_envs.arrays import Flags, Floats, Observations, Rows
from a3c_envs.portfolio.allocation import Limits, at_most, weights_for, within_limits
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.trading.ledger import Bar, Ledger, Moves
from a3c_envs.trading.risk import VOLATILITY_BARS, Stops, scale_for
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import FEATURE_LIMIT


class Book(Ledger):
    """A ledger of `[A]` portfolios with `[K]` tickers each, which applies the limits and the risk rules to orders."""

    def __init__(self, panel: Panel, rules: Rules, limits: Limits, accounts: int = 1, width: int | None = None) -> None:
        self.panel, self.rules, self.limits = panel, rules, limits
        shape = accounts, width or len(panel.costs)
        super().__init__(*shape)
        self.row, self.is_used = np.full(accounts, panel.first[0]), np.ones(shape, bool)
        self.tickers: Rows = np.tile(np.arange(shape[1]), (accounts, 1))
        self._stops = Stops(shape, rules.stop_loss, rules.stop_bars)
        self.has_interest = bool(rules.margin_spread or panel.interest_rates.any())

    def restart(self, which: Flags, rows: Rows, tickers: Rows) -> None:
        self.row[which], self.tickers[which], self.equity[which], self.weights[which] = rows, tickers, 1, 0
        self._stops.restart(which)

    def _places(self) -> Rows:
        return np.asarray(self.row[:, None] * len(self.panel.costs) + self.tickers)

    @property
    def allowed(self) -> Flags:
        """The tickers that may be held from the next open."""
        return self.panel.is_live.take(self._places()) & self.is_used & self._stops.allowed

    def observe(self, peers: Peers) -> Observations:
        """Return `[A, K, inputs + 1]` observations.

        The last number is the weight held, in multiples of an equal share.
        """
        shares = self.weights * self.allowed.sum(1, keepdims=True) / self.limits.max_gross
        held = shares.clip(-FEATURE_LIMIT, FEATURE_LIMIT)[..., None]
        return np.concatenate([peers.inputs(self.row, self.tickers), held], axis=2, dtype=np.float32)

    def wanted(self, scores: Floats) -> Floats:
        """Return the `[A, K]` weights that the scores ask for, within the limits and at the volatility target."""
        limits, allowed = self.limits, self.allowed.astype(np.float64)
        weights = weights_for(scores.astype(np.float64).clip(-1, 1), allowed, limits)
        if (target := self.rules.volatility_target) is not None:
            weights = within_limits(weights * self._scale_to(target, weights)[:, None], limits)
        # Money in a ticker whose bars have stopped cannot be spent on others.
        stuck = np.abs(self.weights).sum(1, where=~self.panel.is_live.take(self._places()), keepdims=True)
        return np.asarray(at_most(weights, (limits.max_gross - stuck).clip(0)))

    def _scale_to(self, target: float, weights: Floats) -> Floats:
        """Return the factor that brings the weights to the target, by the volatility that they had of late."""
        rows = (self.row[:, None] - np.arange(VOLATILITY_BARS)).clip(0)  # row 0 has no move
        returns = self.panel.moves[rows[:, :, None], self.tickers[:, None]].prod(3) - 1
        bars = np.minimum(self.row, VOLATILITY_BARS)
        variance = np.square(returns @ weights[..., None]).sum((1, 2)) / bars.clip(1) * self.panel.rates[self.row]
        return scale_for(target, variance, bars, self.rules.max_scale)

    def orders(self, wanted: Floats) -> Floats:
        """Return the orders.

        An account trades only if it is further than the band from `wanted`, or is leaving for cash.
        """
        allowed = self.allowed
        distance = np.abs(wanted - self.weights).sum(1, where=allowed)
        trades = (distance > self.limits.band) | ~wanted.any(1)
        return np.where(allowed, np.where(trades[:, None], wanted, np.nan), 0)

    def step(self, orders: Floats, cost_factor: float = 1) -> Bar:
        """Fill the orders, and move to the next close. An order that has no price to fill at lapses."""
        panel = self.panel
        orders = np.where(panel.is_live.take(self._places()), orders, 0)
        self.row += 1
        places = self._places()
        gap, move = panel.moves.reshape(-1, 2).take(places, 0).transpose(2, 0, 1)
        years, interest_rate = panel.years[self.row, None], panel.interest_rates[self.row, None]
        illiquidity = panel.illiquidity.take(places) if len(panel.illiquidity) else 0.0
        moves = Moves(gap, move, years, panel.bounce_fees.take(places), interest_rate, illiquidity)
        # An account that holds only some of the tickers, as in training, has that share of the capital.
        costs = self.rules.costs(panel.costs.T.take(self.tickers, 1), len(panel.costs) / gap.shape[1], cost_factor)
        bar = self.advance(np.where(panel.can_fill.take(places), orders, np.nan), moves, costs, self.limits.max_gross)
        self._stops.record(self.weights, gap, move)
        return bar
