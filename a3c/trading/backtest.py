"""Run target positions through the ledger: one account a ticker, and their sum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from a3c.trading.metrics import performance
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.ledger import Costs, Floats, Statement, price_moves, replay
from a3c_envs.trading.split import Times, calendar, distinct, tradable

Plan = list[Floats]
"""For each ticker of a period, the target position through each of its bars."""

_YEAR = np.timedelta64(int(365.25 * 24), "h")


def bar_rate(times: Times, first: np.datetime64, last: np.datetime64) -> float:
    """Bars a year between two of the `times`, measured over at least a year if there is one, to take in holidays."""
    stop = int(times.searchsorted(last))
    start = max(min(int(times.searchsorted(first)) - 1, int(times.searchsorted(last - _YEAR))), 0)
    start = min(start, stop - 1)
    return float((stop - start) / ((times[stop] - times[start]) / _YEAR))


class Period:
    """The bars to trade between two dates."""

    def __init__(self, prices: Sequence[PriceSeries], window: int, start: str | None, end: str | None) -> None:
        """Check first that `tradable` finds a ticker."""
        self.window = window
        self.excerpts = tradable(prices, window, start, end)
        self.tickers = [bars.ticker for bars in self.excerpts]
        by_ticker = {bars.ticker: bars for bars in prices}
        self.histories = [by_ticker[ticker] for ticker in self.tickers]
        self.traded = slice(window + 1, None)
        """The rows of an excerpt that are traded; those before are only observed."""
        self.moves = [price_moves(bars.times, bars.open, bars.close)[window:] for bars in self.excerpts]
        self.times = distinct(np.concatenate([bars.times[self.traded] for bars in self.excerpts]))
        self.slots = [self.times.searchsorted(bars.times[self.traded]) for bars in self.excerpts]
        """Where each ticker's bars fall among `times`."""
        self.bars_per_year = bar_rate(calendar(self.histories), self.times[0], self.times[-1])
        self.ticker_rates = [
            bar_rate(history.times, self.times[slots[0]], self.times[slots[-1]])
            for history, slots in zip(self.histories, self.slots, strict=True)
        ]
        """Each ticker's own bars a year: a coin trades on days when a stock does not."""


@dataclass(frozen=True)
class Portfolio:
    """Equal starting money in each account, never rebalanced: moving money between accounts would not be free.

    An account is cash until its ticker's first bar, and keeps its last value after the last.
    """

    statements: list[list[Statement]]
    """By plan and then by ticker."""
    equity: Floats
    """At each of the period's `times`, from a start of 1."""

    @property
    def accounts(self) -> list[Statement]:
        return [statement for plan in self.statements for statement in plan]

    def ticker(self, index: int) -> "Portfolio":
        """One ticker alone, on its own bars."""
        accounts = [plan[index] for plan in self.statements]
        return Portfolio([[account] for account in accounts], np.mean([each.equity for each in accounts], axis=0))

    def figures(self, benchmark: "Portfolio", bars_per_year: float) -> dict[str, float]:
        accounts = self.accounts
        bars = sum(len(account.equity) for account in accounts)
        return performance(self.equity, benchmark.equity, bars_per_year) | {
            "exposure": sum(float(np.abs(account.position).sum()) for account in accounts) / bars,
            "turnover": sum(float(np.abs(account.traded).sum()) for account in accounts) / bars * bars_per_year,
            "trades": round(sum(int(np.count_nonzero(account.traded)) for account in accounts) / len(self.statements)),
        }


def run_plans(period: Period, plans: Sequence[Plan], costs: Costs) -> Portfolio:
    """Several plans, such as those of several seeds, share the money equally."""
    statements = [
        [replay(targets, moves, costs) for targets, moves in zip(plan, period.moves, strict=True)] for plan in plans
    ]
    gains = np.zeros(len(period.times))
    for plan in statements:
        for slots, statement in zip(period.slots, plan, strict=True):
            gains[slots] += np.diff(statement.equity, prepend=1.0)
    return Portfolio(statements, 1 + gains.cumsum() / (len(plans) * len(period.tickers)))
