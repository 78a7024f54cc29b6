"""Simulate one account over all the tickers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from a3c.config import Config
from a3c.errors import InputError
from a3c.support.user_text import printable
from a3c.trading.data.loading import rules_of
from a3c.trading.data.period import Period
from a3c.trading.simulation.base import Agent, Backtest, Fills, Forecaster, Plan, Rule, Simulation
from a3c.trading.simulation.portfolio_baselines import rebalanced, shuffled
from a3c.trading.simulation.portfolio_planner import PortfolioPlanner
from a3c.trading.simulation.worker_envs import portfolio_envs
from a3c.vector import EnvSource
from a3c_envs.arrays import Flags, Floats
from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.book import Book
from a3c_envs.portfolio.clock import require_one_clock
from a3c_envs.portfolio.panel import Panel, Peers, latest_bars, peer_inputs_of
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.evidence import Samples
from a3c_envs.trading.ledger import EQUITY_FLOOR
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from a3c_envs.trading.screening import Screening

_NUMBERS_AT_ONCE = 2**21
"""Random policies run side by side, in batches whose orders hold at most this many numbers."""
_DUST = 1e-9
"""An order for the weight that is already held leaves a rounding error below this, which is not counted as a trade."""


def limits_of(config: Config) -> Limits:
    return Limits(**config.portfolio.model_dump())


def panel_of(excerpts: Sequence[PriceSeries], rules: Rules) -> Panel:
    try:
        require_one_clock(excerpts)
        return Panel.build(excerpts, rules)
    except ValueError as error:
        raise InputError(printable(str(error))) from None


class Statements(NamedTuple):
    """The histories of P portfolios that began in cash with an equity of 1."""

    equity: Floats
    """`[P, T]`: the equity at each close."""
    before: Floats
    """`[P, T, tickers]`, like the rest: the weights at the open, before its trades."""
    opened: Floats
    """The weights after the open's trades."""
    traded: Floats
    """The value bought or sold. Like the fees and the profits, it is a fraction of the previous close's equity."""
    fees: Floats
    profits: Floats


def replay_orders(panel: Panel, rules: Rules, limits: Limits, orders: Floats, cost_factor: float = 1) -> Statements:
    """Run `[P, T, tickers]` orders through the ledger, each at its bar's open. NaN leaves a position as it is."""
    book, is_closed = Book(panel, replace(rules, stop_loss=None), limits, len(orders)), np.zeros(len(orders), bool)
    equity, amounts = np.empty(orders.shape[:2]), np.empty((5, *orders.shape))
    for step in range(orders.shape[1]):
        bar = book.step(np.where(is_closed[:, None], np.nan, orders[:, step]), cost_factor)
        at_open, _, opened, traded, fees, profits = bar.settlement
        is_closed |= bar.ruined
        before = (opened - traded) / (at_open + fees.sum(1))[:, None]
        equity[:, step], amounts[:, :, step] = book.equity, (before, opened / at_open[:, None], traded, fees, profits)
    statements = Statements(equity, *amounts)
    statements.traded[np.abs(statements.traded) < _DUST] = 0
    return statements


class PortfolioBacktest(Backtest):
    def __init__(self, period: Period, panel: Panel, limits: Limits, statements: Statements) -> None:
        super().__init__(period)
        self._panel, self._limits, self._statements = panel, limits, statements
        self.equity = statements.equity.mean(0)
        self._before = np.insert(statements.equity[:, :-1], 0, 1.0, axis=1)

    def activity(self, bars_per_year: float) -> dict[str, float]:
        return self._activity(slice(None), bars_per_year)

    def _activity(self, tickers: slice, bars_per_year: float) -> dict[str, float]:
        opened, traded = self._statements.opened[..., tickers], self._statements.traded[..., tickers]
        return {
            "exposure": float(np.abs(opened).sum(2).mean()),
            "turnover": float(np.abs(traded).sum(2).mean()) * bars_per_year,
            "trades": round(np.count_nonzero(traded) / len(traded)),
        }

    def net_exposure(self) -> float:
        opened = self._statements.opened
        return float(np.abs(opened.sum(2)).sum() / np.abs(opened).sum()) if opened.any() else 1.0

    @property
    def is_market_neutral(self) -> bool:
        return not self._limits.net_limit or super().is_market_neutral

    def weights(self) -> Floats:
        return np.asarray(self._statements.opened[0])

    def final_equities(self) -> Floats:
        return self._statements.equity[:, -1]

    def positions(self, ticker: int) -> Floats:
        return self._statements.opened[:, self._period.slots[ticker], ticker]

    def ticker_returns(self, ticker: int) -> Floats:
        return np.asarray(self._excess_profits(ticker)[:, self._period.slots[ticker]].mean(0))

    def _excess_profits(self, ticker: int) -> Floats:
        """Return the ticker's `[P, T]` profits, less the interest that its money would have earned as cash."""
        return self._statements.profits[..., ticker] - self._statements.opened[..., ticker] * self._period.interest

    def fills(self, plan: int, ticker: int) -> Fills:
        statements, bars = self._statements, self._period.excerpts[ticker]
        rows = np.flatnonzero(statements.traded[plan, :, ticker])
        before, after, traded, fees, _ = (each[plan, rows, ticker] for each in statements[1:])
        value, cost = traded * self._before[plan, rows], fees * self._before[plan, rows]
        fills_at_close, places = self._period.rules.fills_at_close, self._panel.first + 1 + rows
        times = self._panel.times[places - fills_at_close]
        latest, _ = latest_bars(bars, times)
        # No move follows a fill at the close, which is that of a bar with a stale open or of a delisted ticker.
        is_at_close = fills_at_close | (self._panel.moves[places, ticker, 1] == 1)
        price = np.where(is_at_close, bars.close[latest], bars.open[latest])
        equity = (self._before * (1 - statements.fees.sum(2)) if fills_at_close else statements.equity)[plan, rows]
        return Fills(rows, times, before.round(12) + 0.0, after, price, value / price, cost, equity)

    def ticker_figures(self, ticker: int) -> dict[str, float]:
        """Return one ticker's figures. `profit` is what it added to the account's total return."""
        profit = (self._statements.profits[..., ticker] * self._before).sum(1).mean()
        figures = {"profit": float(profit), "weight": float(self._statements.opened[..., ticker].mean())}
        return figures | self._activity(slice(ticker, ticker + 1), self._period.bars_per_year)

    def ticker_profits(self) -> Floats:
        return np.asarray((self._statements.profits * self._before[..., None]).sum(1).mean(0))

    def returns_without(self, ticker: int) -> Floats:
        own = (self._excess_profits(ticker) * self._before).sum(0) / self._before.sum(0)
        return np.asarray(self.excess_returns - own)

    def ruin_notes(self, subject: str = "agent") -> list[str]:
        is_ruined = (self.final_equities() <= EQUITY_FLOOR).any()
        return [f"The {subject}'s account fell to the equity floor, and was closed."] if is_ruined else []


class Portfolio(Simulation):
    """The simulation of a portfolio. Its plans hold each ticker's order at each time: a weight, or NaN for none."""

    equity_is = "the portfolio's equity"
    after_the_last_bar = "Such a position is sold at that last close, though a delisted stock may pay less."
    sees_peers = True
    inputs_of = peer_inputs_of
    idle_target = np.nan

    @cached_property
    def panel(self) -> Panel:
        return panel_of(self.period.excerpts, self.rules)

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.config)

    def _peers(self, scaler: Scaler) -> Peers:
        return Peers.build(self.period.excerpts, self.panel, scaler, self.rules.window)

    def study(self, scaler: Scaler, screen: bool) -> tuple[Screening | None, Samples]:
        peers = self._peers(scaler)
        evidence = Screening(peers.evidence(self.panel, self.limits)) if screen else None
        return evidence, peers.samples(self.panel)[0]

    def source(self, scaler: Scaler) -> EnvSource:
        make = partial(portfolio_envs, rules=self.training_rules, limits=self.limits)
        return EnvSource(make, self.panel._asdict() | self._peers(scaler)._asdict())

    @classmethod
    def planner_for(cls, excerpts: Sequence[PriceSeries], scaler: Scaler, config: Config) -> PortfolioPlanner:
        rules = rules_of(config.trading)
        panel = panel_of(excerpts, rules)
        return PortfolioPlanner(panel, Peers.build(excerpts, panel, scaler, rules.window), rules, limits_of(config))

    def planner(self, scaler: Scaler) -> PortfolioPlanner:  # this reuses the panel, which is slow to build
        return PortfolioPlanner(self.panel, self._peers(scaler), self.rules, self.limits)

    def run(self, plans: Sequence[Plan], cost_factor: float = 1) -> Backtest:
        orders = np.array(plans).swapaxes(1, 2)
        statements = replay_orders(self.panel, self.rules, self.limits, orders, cost_factor)
        return PortfolioBacktest(self.period, self.panel, self.limits, statements)

    def _side_by_side(self, orders: Floats, accounts: int, limits: Limits) -> Iterator[Backtest]:
        """Replay all the orders at once, and yield a backtest for each group of `accounts` of them."""
        statements = replay_orders(self.panel, self.rules, limits, orders)
        for first in range(0, len(orders), accounts):
            own = Statements(*(array[first : first + accounts] for array in statements))
            yield PortfolioBacktest(self.period, self.panel, limits, own)

    def random(self, plans: Sequence[Plan], count: int) -> Iterator[Backtest]:
        orders, random = np.array(plans).swapaxes(1, 2), np.random.default_rng(0)
        at_once = max(_NUMBERS_AT_ONCE // orders.size, 1)
        for done in range(0, count, at_once):
            batch = [shuffled(orders, self.panel, random) for _ in range(min(at_once, count - done))]
            yield from self._side_by_side(np.concatenate(batch), len(plans), self.limits)

    def stitch(self, parts: Sequence[dict[str, Floats]]) -> Plan:
        nothing = [np.full(len(next(iter(part.values()))), np.nan) for part in parts]
        return [
            np.concatenate([part.get(ticker, absent) for part, absent in zip(parts, nothing, strict=True)])
            for ticker in self.period.tickers
        ]

    def unfilled(self, plan: Plan, is_idle: Sequence[Flags]) -> Plan:
        lapsed = (slots[idle] for slots, idle in zip(self.period.slots, is_idle, strict=True))
        return [np.where(np.isin(range(len(own)), rows), np.nan, own) for own, rows in zip(plan, lapsed, strict=True)]

    def further_baselines(self) -> dict[str, Backtest]:
        orders = rebalanced(self.panel, self.period.bars_per_year)
        backtests = self._side_by_side(np.array(list(orders.values())), 1, Limits(max_gross=1))
        return dict(zip(orders, backtests, strict=True))

    @classmethod
    def fallback_agent(cls, config: Config) -> tuple[Agent, str]:
        is_short, holds = config.portfolio.short, config.trading.fallback == "hold"
        score = 0.0 if is_short or holds else -1.0
        agent = Rule(lambda observations: np.full(len(observations), score))
        return agent, "holds equal weights" if holds and not is_short else "stays in cash"

    def forecasting_agent(self, model: Forecaster) -> Agent:
        """Return an agent whose score is its forecast, scaled so that two standard deviations give the full score."""
        return Rule(lambda observations: model.forecast(observations) / (2 * model.spread or np.inf))
