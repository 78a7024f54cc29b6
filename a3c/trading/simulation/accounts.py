"""Simulate an account for each ticker, with equal starting money. The result is their sum."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from a3c.config import Config
from a3c.errors import InputError
from a3c.trading.data.loading import rules_of
from a3c.trading.data.period import Period
from a3c.trading.simulation import account_baselines
from a3c.trading.simulation.account_planner import AccountPlanner
from a3c.trading.simulation.base import Agent, Backtest, Fills, Forecaster, Plan, Rule, Simulation
from a3c.trading.simulation.metrics import performance, returns_of
from a3c.trading.simulation.worker_envs import TradingEnvs
from a3c.vector import EnvSource
from a3c_envs.arrays import Flags, Floats, Observations, Rows
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.evidence import Samples
from a3c_envs.trading.fills import order_prices
from a3c_envs.trading.ledger import Costs, Moves, Statement, as_filled, fees_on, replay
from a3c_envs.trading.market import Market
from a3c_envs.trading.scaler import Scaler, inputs_of
from a3c_envs.trading.screening import Screening, screen_accounts


class AccountsBacktest(Backtest):
    """A backtest of separate accounts. They are never rebalanced, since moving money between them would not be free.

    An account is in cash until its ticker's first bar, and after the last. It earns interest there too.
    """

    def __init__(self, period: Period, plans: Sequence[Plan], costs: Sequence[Costs]) -> None:
        super().__init__(period)
        self._costs = costs
        self.statements = [
            [
                replay(targets, moves, own, can_fill)
                for targets, moves, own, can_fill in zip(plan, period.moves, costs, period.can_fill, strict=True)
            ]
            for plan in plans
        ]
        self.accounts = [statement for plan in self.statements for statement in plan]
        self.equity = self._equity_of(range(len(period.slots)))

    def _equity_of(self, tickers: Sequence[int]) -> Floats:
        """Return the mean equity of these tickers' accounts at each of the period's times."""
        gains: Floats = np.zeros(len(self._period.times))
        cash = self._period.cash
        for plan, ticker in product(self.statements, tickers):
            slots, equity = self._period.slots[ticker], plan[ticker].equity
            start, after = cash[slots[0]], slots[-1] + 1
            gains[: slots[0]] += np.diff(cash[: slots[0] + 1])
            gains[slots] += start * np.diff(equity, prepend=1.0)
            gains[after:] += start * equity[-1] * np.diff(cash[after:]) / cash[after]
        return 1 + np.cumsum(gains) / (len(self.statements) * len(tickers))

    def activity(self, bars_per_year: float) -> dict[str, float]:
        # An account counts by the time that it spans, since a coin has more bars than a stock in the same time.
        spans = [slots[-1] - slots[0] + 1 for slots in self._period.slots] * len(self.statements)
        return self._activity(self.accounts, len(self.equity) / bars_per_year, spans)

    def _activity(self, accounts: list[Statement], years: float, spans: list[int] | None = None) -> dict[str, float]:
        return {
            "exposure": float(np.average([np.abs(account.position).mean() for account in accounts], weights=spans)),
            "turnover": float(np.mean([np.abs(account.traded).sum() for account in accounts])) / years,
            "trades": round(sum(int(np.count_nonzero(account.traded)) for account in accounts) / len(self.statements)),
        }

    def net_exposure(self) -> float:
        net, gross = np.zeros((2, len(self.statements), len(self.equity) + 1))
        for ticker, slots in enumerate(self._period.slots):
            # A position stands through its ticker's holidays, until the last bar.
            positions, changes_at = self.positions(ticker), np.append(slots, slots[-1] + 1)
            for total, held in ((net, positions), (gross, np.abs(positions))):
                total[:, changes_at] += np.diff(held, prepend=0, append=0)
        return float(np.abs(net.cumsum(1)).sum() / gross.cumsum(1).sum()) if gross.any() else 1.0

    def weights(self) -> Floats:
        period, accounts = self._period, self.statements[0]
        values, equity = np.zeros((len(period.times), len(accounts))), len(accounts) * np.append(1, self.equity[:-1])
        for ticker, (account, slots) in enumerate(zip(accounts, period.slots, strict=True)):
            before = period.cash[slots[0]] * np.append(1, account.equity[:-1])
            # Through its ticker's holidays, a position keeps the value that it had at the last close.
            at_closes = np.append(0, account.opened * before * Moves(*period.moves[ticker].T).move)
            values[:, ticker] = at_closes[slots.searchsorted(np.arange(len(values)), side="right")]
            # A market-on-close order fills before the holiday.
            filled = np.append(slots[0], slots[:-1] + 1) if period.rules.fills_at_close else slots
            values[slots, ticker] = values[filled, ticker] = account.opened * before
            equity[filled] += (account.at_open - 1) * before
        return np.asarray(values / equity[:, None])

    def final_equities(self) -> Floats:
        return np.array([account.equity[-1] for account in self.accounts])

    def positions(self, ticker: int) -> Floats:
        return np.array([plan[ticker].position for plan in self.statements])

    def ticker_returns(self, ticker: int) -> Floats:
        equity = np.mean([plan[ticker].equity for plan in self.statements], axis=0)
        return returns_of(equity) - self._period.interest_of(ticker)

    def fills(self, plan: int, ticker: int) -> Fills:
        period, account = self._period, self.statements[plan][ticker]
        rows = np.flatnonzero(account.traded)
        bars, before = period.excerpts[ticker], np.append(1.0, account.equity)[rows]
        price, time = order_prices(bars, period.rules)[period.traded][rows], bars.times[period.filled][rows]
        cost = before * fees_on(account.traded[rows], Moves(*period.moves[ticker][rows].T), self._costs[ticker])
        positions = np.append(0.0, account.position)[rows], account.position[rows]
        equity = before - cost if period.rules.fills_at_close else account.equity[rows]
        return Fills(
            period.slots[ticker][rows], time, *positions, price, account.traded[rows] * before / price, cost, equity
        )

    def ticker_figures(self, ticker: int) -> dict[str, float]:
        """Return the figures of one ticker's account on its own bars, with alpha and beta against holding it."""
        period, accounts = self._period, [plan[ticker] for plan in self.statements]
        moves, rate = period.moves[ticker], period.ticker_rates[ticker]
        held = replay(np.ones(len(moves)), moves, self._costs[ticker], period.can_fill[ticker])
        equity = np.mean([account.equity for account in accounts], axis=0)
        figures = performance(equity, held.equity, rate, period.interest_of(ticker))
        return figures | self._activity(accounts, len(moves) / rate)

    def ticker_profits(self) -> Floats:
        return np.asarray((self.final_equities().reshape(len(self.statements), -1) - 1).sum(0) / len(self.accounts))

    def returns_without(self, ticker: int) -> Floats:
        others = [other for other in range(len(self._period.slots)) if other != ticker]
        return returns_of(self._equity_of(others)) - self._period.interest

    def ruin_notes(self, subject: str = "agent") -> list[str]:
        by_ticker = zip(self._period.tickers, *self.statements, strict=True)
        ruined = [ticker for ticker, *accounts in by_ticker if any(account.ruined for account in accounts)]
        note = f"The {subject}'s account fell to the equity floor, and was closed: {', '.join(ruined)}."
        return [note] if ruined else []


class Accounts(Simulation):
    """The simulation of separate accounts. Its plans hold each ticker's position through each of its own bars."""

    equity_is = "each ticker's equity"
    after_the_last_bar = "Such an account keeps its value at that last close, though a delisted stock may pay less."
    inputs_of = inputs_of
    idle_target = 0.0

    def study(self, scaler: Scaler, screen: bool) -> tuple[Screening | None, Samples]:
        market = Market.build(prices := self.period.excerpts, scaler, self.rules)
        samples = market.samples(prices)
        return screen_accounts(market, samples, prices, self.rules) if screen else None, samples

    def source(self, scaler: Scaler) -> EnvSource:
        market = Market.build(self.period.excerpts, scaler, self.rules)
        return EnvSource(partial(TradingEnvs, rules=self.training_rules), market._asdict())

    @classmethod
    def planner_for(cls, excerpts: Sequence[PriceSeries], scaler: Scaler, config: Config) -> AccountPlanner:
        return AccountPlanner(excerpts, scaler, rules_of(config.trading))

    def run(self, plans: Sequence[Plan], cost_factor: float = 1) -> AccountsBacktest:
        table = self.rules.costs_of(self.period.tickers)
        return AccountsBacktest(self.period, plans, [self.rules.costs(own, len(table), cost_factor) for own in table])

    def buy_and_hold(self, cost_factor: float = 1) -> AccountsBacktest:
        return self.run([account_baselines.constant(self.period, 1)], cost_factor)

    def random(self, plans: Sequence[Plan], count: int) -> Iterator[Backtest]:
        return map(self.run, account_baselines.random_timing(plans, count))

    def stitch(self, parts: Sequence[dict[str, Floats]]) -> Plan:
        return [np.concatenate([part[ticker] for part in parts if ticker in part]) for ticker in self.period.tickers]

    def unfilled(self, plan: Plan, is_idle: Sequence[Flags]) -> Plan:
        return [as_filled(own, ~idle) for own, idle in zip(plan, is_idle, strict=True)]

    @classmethod
    def fallback_agent(cls, config: Config) -> tuple[Agent, str]:
        positions = np.array(config.trading.positions)
        if config.trading.fallback == "cash" and 0 not in positions:
            raise InputError("trading.fallback: cash needs 0 among trading.positions")
        action = int(np.abs(positions - (config.trading.fallback == "hold")).argmin())
        words = {0.0: "stays in cash", 1.0: "buys and holds"}.get(positions[action])
        agent = Rule(lambda observations: np.full(len(observations), action))
        return agent, words or f"keeps a position of {positions[action]:g}"

    def forecasting_agent(self, model: Forecaster) -> Agent:
        """Return an agent that takes the side of its forecast, and changes sides only if that pays for the trade."""
        positions, rate = np.array(self.rules.positions, np.float32), self.rules.cost_bps / 10_000
        lowest, highest = positions.argmin(), positions.argmax()

        def choose(observations: Observations) -> Rows:
            forecast, held = model.forecast(observations), observations[:, -1]
            threshold = np.where(held == positions[highest], -rate, np.where(held == positions[lowest], rate, 0))
            return np.where(forecast > threshold, highest, lowest)

        return Rule(choose)
