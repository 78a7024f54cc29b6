"""The bars between two dates, in the form that a backtest needs."""

from collections.abc import Sequence

import numpy as np

from a3c_envs.arrays import Floats, Times
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.fills import fill_moves
from a3c_envs.trading.ledger import Moves, years_before
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.split import YEAR, calendar, distinct, tradable


def bar_rate(times: Times, first: np.datetime64, last: np.datetime64) -> float:
    """Return the bars a year between two of the `times`. They are counted over a year or more, to take in holidays."""
    stop = int(times.searchsorted(last))
    start = max(min(int(times.searchsorted(first)) - 1, int(times.searchsorted(last - YEAR))), 0)
    start = min(start, stop - 1)
    return float((stop - start) / ((times[stop] - times[start]) / YEAR))


class Period:
    """The bars to trade between two dates."""

    def __init__(self, prices: Sequence[PriceSeries], rules: Rules, start: str | None, end: str | None) -> None:
        """The caller must first check that `tradable` finds a ticker between those dates."""
        self.rules, window = rules, rules.window
        self.excerpts = tradable(prices, window, start, end)
        self.tickers = [bars.ticker for bars in self.excerpts]
        by_ticker = {bars.ticker: bars for bars in prices}
        self.histories = [by_ticker[ticker] for ticker in self.tickers]
        self.traded = slice(window + 1, None)
        """The rows of an excerpt that are traded; those before are only observed."""
        self.filled = slice(window, -1) if rules.fills_at_close else self.traded
        """The rows of an excerpt at whose prices the orders for the traded rows fill."""
        fills = [fill_moves(bars, rules) for bars in self.excerpts]
        self.moves = [moves[window:] for moves, _ in fills]
        self.can_fill = [can_fill[window:] for _, can_fill in fills]
        self.times = distinct(np.concatenate([bars.times[self.traded] for bars in self.excerpts]))
        self.slots = [self.times.searchsorted(bars.times[self.traded]) for bars in self.excerpts]
        """Where each ticker's bars fall among `times`."""
        whole = calendar(self.histories)
        self.bars_per_year = bar_rate(whole, self.times[0], self.times[-1])
        closes = np.append(whole[whole.searchsorted(self.times[0]) - 1], self.times)
        self.decided_at = closes[:-1]
        """The close at which the orders for each of `times` are given."""
        self.interest = (years_before(closes) * prices[0].interest.over_bars(closes))[1:]
        """The return on cash at each of `times`. Sharpe ratios and alphas are of the returns beyond it."""
        self.cash = np.append(1.0, np.cumprod(1 + self.interest))
        """What 1 in cash has grown to before each of `times`, and after the last."""
        self.ticker_rates = [
            bar_rate(history.times, self.times[slots[0]], self.times[slots[-1]])
            for history, slots in zip(self.histories, self.slots, strict=True)
        ]
        """Each ticker's own number of bars a year. A coin trades on days when a stock does not."""

    def interest_of(self, ticker: int) -> Floats:
        """Return the return on cash over each of the ticker's own bars."""
        moves = Moves(*self.moves[ticker].T)
        return moves.years * moves.interest_rate

    def market_returns(self) -> Floats:
        """Return the mean return of the listed tickers at each of `times`. A ticker with no bar then counts as 0."""
        totals, counts = np.zeros((2, len(self.times)))
        for slots, moves in zip(self.slots, self.moves, strict=True):
            totals[slots] += moves[:, 0] * moves[:, 1] - 1
            counts[slots[0] : slots[-1] + 1] += 1
        return np.asarray(totals / counts)
