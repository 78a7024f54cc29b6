"""Many tickers on one calendar: their prices, and each one's features against those of its peers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Flags, Floats, Observations, Rows, Times
from a3c_envs.portfolio.allocation import Limits
from a3c_envs.series import PriceSeries
from a3c_envs.trading.evidence import Samples, Term, find_evidence
from a3c_envs.trading.features import Column
from a3c_envs.trading.fills import bounce_fees, early_opens, fill_prices, is_stale, returns_between_fills
from a3c_envs.trading.impact import illiquidity
from a3c_envs.trading.ledger import years_before
from a3c_envs.trading.risk import rates_so_far
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import FEATURE_LIMIT, Input, Scaler, gather, inputs_of, offsets_of
from a3c_envs.trading.split import calendar, distinct, has_stopped, history_of

EARLIER_ROWS = 252
"""The number of rows that are kept from before the first decision, for estimates of risk."""


class Panel(NamedTuple):
    """The tickers' prices on one calendar. Row t covers the time from the close of row t - 1 to its own close."""

    microseconds: Rows
    """`[T]`: the calendar."""
    first: Rows
    """`[1]`: the row at whose close the first decision is made."""
    moves: Floats
    """`[T, tickers, 2]`: fill price / previous close, and close / fill price. Both are 1 where there is no bar."""
    bounce_fees: Floats
    can_fill: Flags
    """`[T, tickers]`: whether the ticker has a fresh bar, or was delisted and can be sold at its last close."""
    is_live: Flags
    """`[T, tickers]`: whether at the close the ticker has a whole window behind it, and its bars have not stopped."""
    years: Floats
    """`[T]`: each row's length in years."""
    rates: Floats
    """`[T]`: the number of rows a year so far."""
    costs: Floats
    """`[tickers, 2]`: what `Rules.costs_of` returns."""
    interest_rates: Floats
    """`[T]`: the yearly rate that cash earns over each row."""
    illiquidity: Floats
    """`[T, tickers]`: each ticker's as of the row before. It has no rows unless the rules state a capital."""

    @classmethod
    def build(cls, excerpts: Sequence[PriceSeries], rules: Rules) -> "Panel":
        """Build the panel of these excerpts, which must each have more than `rules.window` bars.

        Raise `ValueError` if their orders cannot fill as the rules say.
        """
        histories = [history_of(bars) for bars in excerpts]
        traded = distinct(np.concatenate([bars.times[rules.window + 1 :] for bars in excerpts]))
        earlier = calendar(histories)
        earlier = earlier[earlier < traded[0]] if len(traded) else earlier
        whole = np.concatenate([earlier, traded])
        times = whole[max(len(earlier) - max(EARLIER_ROWS, rules.window), 0) :]
        moves, fees = np.ones((len(times), len(excerpts), 2)), np.zeros((len(times), len(excerpts)))
        can_fill, is_live = np.zeros((2, len(times), len(excerpts)), bool)
        impacts = np.zeros((len(times) if rules.capital else 0, len(excerpts)))
        filled_on = slice(None, -1) if rules.fills_at_close else slice(1, None)  # the bars that fill rows 1 and later
        for index, (bars, opens_early) in enumerate(zip(histories, early_opens(histories), strict=True)):
            if rules.fills_at_close and opens_early.any():
                raise ValueError(
                    f"the day of {bars.ticker} ends before that of other tickers, so an order that has seen their"
                    " closes cannot fill at its close; use trading.fill=next_open"
                )
            latest, has_bar = latest_bars(bars, times)
            rows = np.flatnonzero(has_bar[1:] & (latest[:-1] >= 0)) + 1
            prices = fill_prices(bars, whole, opens_early)
            is_fresh = ~np.isnan(prices)
            opens, trades = np.where(is_fresh, prices, bars.close)[latest[rows]], bars.times[is_fresh]
            opens = bars.close[latest[rows - 1]] if rules.fills_at_close else opens
            moves[rows, index, 0] = opens / bars.close[latest[rows - 1]]
            moves[rows, index, 1] = bars.close[latest[rows]] / opens
            fees[1:, index] = (bounce_fees(bars)[latest] * has_bar)[filled_on]
            if rules.capital:
                impacts[1:, index] = illiquidity(bars)[latest[:-1].clip(0)]
            is_live[:, index] = (latest >= rules.window) & ~has_stopped(trades, times)
            is_delisted = (times[1:] > trades[-1]) & ~is_live[:-1, index]
            can_fill[1:, index] = (has_bar & is_fresh[latest])[filled_on] | is_delisted
        return cls(
            times.astype(np.int64),
            np.array([len(times) - len(traded) - 1]),
            moves,
            fees,
            can_fill,
            is_live,
            years_before(times),
            rates_so_far(whole)[-len(times) :],
            rules.costs_of([bars.ticker for bars in excerpts]),
            excerpts[0].interest.over_bars(times),
            impacts,
        )

    @property
    def times(self) -> Times:
        return self.microseconds.view("datetime64[us]")

    @property
    def decisions(self) -> range:
        """The rows at whose closes orders are given for a bar that is in the panel."""
        return range(self.first[0], len(self.years) - 1)


def latest_bars(bars: PriceSeries, times: Times) -> tuple[Rows, Flags]:
    """Return the row of the ticker's latest bar at each time (-1 before its first), and whether it is of that time."""
    latest = bars.times.searchsorted(times, side="right") - 1
    return latest, bars.times[latest] == times


class Peers(NamedTuple):
    """A portfolio's inputs: each ticker's features as z-scores among the live tickers, and then their means."""

    relative: Observations
    """`[tickers, T, F]`: the z-scores, without the features that all tickers share."""
    common: Observations
    """`[T, F]`: the means over the tickers."""
    relative_offsets: Rows
    common_offsets: Rows
    shown: Observations

    @classmethod
    def build(cls, excerpts: Sequence[PriceSeries], panel: Panel, scaler: Scaler, window: int) -> "Peers":
        columns, times = scaler.columns, panel.times
        is_own = np.array([not column.is_shared for column in columns])
        relative = np.zeros((len(excerpts), len(times), is_own.sum()), np.float32)
        totals, counts = np.zeros((2, len(times), len(columns)))
        for index, bars in enumerate(map(history_of, excerpts)):
            latest, has_bar = latest_bars(bars, times)
            # A ticker counts from before its first decision, since that decision's window reaches back.
            is_listed = (latest > 0) & ~has_stopped(bars.times[~is_stale(bars)], times)
            counted = is_listed[:, None] & (is_own | has_bar[:, None])
            features = scaler.transform(bars)[(latest - 1).clip(0)] * counted
            relative[index] = np.where(counted, features, np.nan)[:, is_own]
            totals += features
            counts += counted
        common = totals / counts.clip(1)
        _standardize(relative, common[:, is_own], counts[:, is_own].clip(1))
        offsets = offsets_of(_own(columns), window), offsets_of(columns, window)
        return cls(relative, common.astype(np.float32), *offsets, scaler.mask(sum(map(len, offsets))))

    def inputs(self, rows: Rows, tickers: Rows) -> Observations:
        """Return the `[A, K, inputs]` inputs of the `[A, K]` tickers at the `[A]` rows."""
        own, inputs = len(self.relative_offsets), np.zeros((*tickers.shape, len(self.shown)), np.float32)
        shown = np.flatnonzero(self.shown[:own])
        places = (tickers * len(self.common) + rows[:, None]).ravel()
        inputs[..., shown] = gather(self.relative, self.relative_offsets[shown], places).reshape(*tickers.shape, -1)
        inputs[..., own:] = (gather(self.common, self.common_offsets, rows) * self.shown[own:])[:, None]
        return inputs

    def samples(self, panel: Panel) -> tuple[Samples, Samples]:
        """Return the samples for predicting each ticker's return less its peers', and for predicting their mean."""
        rows, width = np.array(panel.decisions[:-1], np.int64), panel.is_live.shape[1]
        by_ticker = map(returns_between_fills, panel.moves.swapaxes(0, 1), panel.can_fill.T)
        returns = np.stack(list(by_ticker), axis=1)[rows + 1]
        counted, own = panel.is_live[rows] & ~np.isnan(returns), len(self.relative_offsets)
        means = returns.sum(1, where=counted) / counted.sum(1).clip(1)
        dates, tickers = counted.nonzero()

        def of_tickers(places: Rows) -> Observations:
            return self.inputs(places // width, places[:, None] % width)[:, 0]

        def of_market(rows: Rows) -> Observations:
            return of_tickers(rows * width) * (np.arange(len(self.shown)) >= own)

        differences, has_any = returns[dates, tickers] - means[dates], counted.any(1)
        return (
            Samples(of_tickers, rows[dates] * width + tickers, panel.times[rows[dates]], differences, own_inputs=own),
            Samples(of_market, rows[has_any], panel.times[rows[has_any]], means[has_any]),
        )

    def evidence(self, panel: Panel, limits: Limits) -> list[Term]:
        """Run the screen. What predicts the market counts only if the limits let the net exposure follow it."""
        searches = self.samples(panel)[: 2 if limits.net_limit else 1]
        return [term for samples in searches for term in find_evidence(samples, 1 / len(searches))]


def _standardize(features: Observations, means: Floats, counts: Floats) -> None:
    """Standardise across the tickers in place, one at a time to spare memory. An absent ticker's NaN becomes 0."""
    squares = np.zeros_like(means)
    for own in features:
        own[:] = np.where(np.isnan(own), 0, own - means)
        squares += own**2
    spread = np.sqrt(squares / counts)
    features /= np.where(spread > 1e-5, spread, np.inf).astype(np.float32)
    features.clip(-FEATURE_LIMIT, FEATURE_LIMIT, out=features)


def _own(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if not column.is_shared]


def peer_inputs_of(columns: Sequence[Column], window: int) -> list[Input]:
    relative = [each._replace(name=f"{each.name} against peers") for each in inputs_of(_own(columns), window)]
    means = [column if column.is_shared else column._replace(name=f"mean {column.name}") for column in columns]
    return relative + inputs_of(means, window)
