"""The checks that a result must pass. Their findings stand beside the verdict, and some rule out an edge."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from a3c.support.user_text import listed
from a3c.trading.judging import data_checks
from a3c.trading.judging.data_checks import FEW, Finding
from a3c.trading.judging.fading import ending_of
from a3c.trading.judging.made_up import sharing_returns
from a3c.trading.judging.plausibility import excess_of
from a3c.trading.simulation.base import Backtest, Plan, Simulation
from a3c.trading.simulation.metrics import beyond_market, sharpe
from a3c_envs.arrays import Flags, Floats
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.fills import is_interpolated
from a3c_envs.trading.split import iso_time

_MOST_OF_IT = 2 / 3
_MOSTLY_STALE = 0.25
"""A file with this share of bars that are plainly made up is likely to have others that do not show it."""
FADED = "faded"


class Checks:
    """Runs every check on one backtest.

    `backtests` are those of the agent and of buy-and-hold. `is_edge` takes the returns of both and applies the
    verdict's own test, so that a check can ask whether the edge survives with something taken out.
    """

    def __init__(
        self,
        simulation: Simulation,
        plans: Sequence[Plan],
        backtests: tuple[Backtest, Backtest],
        is_edge: Callable[[Floats, Floats], bool],
    ) -> None:
        self._simulation, self._period, self._plans, self._is_edge = simulation, simulation.period, plans, is_edge
        self._agent, self._buy_and_hold = backtests
        self._returns, self._held = (each.excess_returns for each in backtests)
        self._has_edge = is_edge(self._returns, self._held)
        self._leaks = self._leaks_but_for(simulation.config.data.trusted_features)

    def findings(self, since: str | None) -> list[Finding]:
        """Return what the checks found. `since` is the first validation date."""
        period = self._period
        end = iso_time(period.times[-1] + np.timedelta64(1, "us"))
        return [
            *self._leaks,
            *data_checks.worthless(period.histories, iso_time(period.times[0]), end),
            *self._seen_prices(),
            *self._one_ticker(),
            *self._jumps(since, end),
            *self._no_volume(),
            *self._ended(end),
            *self._stale(),
            *self._interpolated(),
            *self._shared_returns(),
            *self._too_good(),
            *self._faded(),
        ]

    def _leaks_but_for(self, trusted: Sequence[str]) -> list[Finding]:
        # The user's functions of the bars have passed a surer test, so what they predict is a signal.
        simulation, trusted = self._simulation, [*trusted, *self._simulation.config.trading.own_features]
        return list(data_checks.leaks(self._period.histories, trusted, simulation.sees_peers, simulation.rules))

    def _sharpe(self, returns: Floats) -> float:
        return sharpe(returns, self._period.bars_per_year)

    def _delayed(self, which: Sequence[bool]) -> Floats:
        """Return the agent's returns if the marked tickers' orders had filled one bar later."""
        return self._simulation.run([self._simulation.delayed(plan, which) for plan in self._plans]).excess_returns

    def _unfilled(self, idle: Sequence[Flags]) -> Floats:
        """Return the agent's returns if no order had filled on each ticker's marked bars."""
        return self._simulation.run([self._simulation.unfilled(plan, idle) for plan in self._plans]).excess_returns

    def _against(self, returns: Floats) -> str:
        return f"the Sharpe ratio is {self._sharpe(returns):z.2f}, against {self._sharpe(self._returns):z.2f}"

    def _loses_edge(self, returns: Floats) -> bool:
        return self._has_edge and not self._is_edge(returns, self._held)

    def _loses_much(self, returns: Floats) -> bool:
        """Return whether these returns lose the agent's edge, or a third of its Sharpe ratio."""
        is_much_lower = self._sharpe(returns) <= _MOST_OF_IT * self._sharpe(self._returns)
        return (self._has_edge and is_much_lower) or self._loses_edge(returns)

    def _seen_prices(self) -> Iterator[Finding]:
        """Check opens that were known beforehand, where smoothing or a bid-ask bounce looks like a signal."""
        if self._simulation.rules.fills_at_close:  # every fill is then at a known price, as the verdict says
            return
        for finding in data_checks.seen_prices(self._period.histories, self._period.excerpts):
            later = self._delayed([ticker in finding.tickers for ticker in self._period.tickers])
            yield finding._replace(
                text=f"{finding.text} With those fills one bar later, {self._against(later)}.",
                blocks="it rests on filling at prices that were already seen" if self._loses_much(later) else None,
            )

    def _one_ticker(self) -> Iterator[Finding]:
        if not self._has_edge or len(self._period.tickers) < 2:
            return
        profits = self._agent.ticker_profits()
        best, total = int(profits.argmax()), float(profits.sum())
        if profits[best] < _MOST_OF_IT * total:
            return
        rest, ticker = self._agent.returns_without(best), self._period.tickers[best]
        if not self._is_edge(rest, self._buy_and_hold.returns_without(best)):
            yield Finding(
                "one_ticker",
                f"{ticker} alone made {profits[best] / total:.0%} of the profit; without it {self._against(rest)}."
                " If it cannot be traded, as VIX or an index cannot, name its file in data.context. If it can,"
                " test it alone with data.tickers.",
                [ticker],
                f"one ticker, {ticker}, supplies the result; if it cannot be traded, it belongs in data.context",
            )

    def _jumps(self, since: str | None, end: str) -> Iterator[Finding]:
        for finding in data_checks.jumps(self._period.histories, since, end):
            times = np.concatenate([data_checks.jumps_of(bars, since, end)[0] for bars in self._period.histories])
            is_calm = ~np.isin(self._period.times, times)
            rests_on_them = self._has_edge and not self._is_edge(self._returns * is_calm, self._held * is_calm)
            yield finding._replace(blocks="it rests on jumps in the prices" if rests_on_them else None)

    def _no_volume(self) -> Iterator[Finding]:
        period, counts, total = self._period, {}, 0
        is_idle = [_has_no_volume(bars)[period.filled] for bars in period.excerpts]
        if not any(each.any() for each in is_idle):
            return
        for index, ticker in enumerate(period.tickers):
            fills = np.concatenate([self._agent.fills(plan, index).slots for plan in range(len(self._plans))])
            counts[ticker], total = int(np.isin(fills, period.slots[index][is_idle[index]]).sum()), total + len(fills)
        if (count := sum(counts.values())) > FEW * total:
            without, tickers = self._unfilled(is_idle), list(filter(counts.get, counts))
            yield Finding(
                "no_volume",
                f"{count:,} of {total:,} fills ({count / total:.0%}) were on bars with no volume: {listed(tickers)}."
                f" Without them, {self._against(without)}.",
                tickers,
                "it rests on fills on bars with no volume" if self._loses_edge(without) else None,
            )

    def _ended(self, end: str) -> Iterator[Finding]:
        period = self._period
        if gone := data_checks.ended(period.histories, iso_time(period.times[0]), end):
            positions = [self._agent.positions(period.tickers.index(bars.ticker))[:, -1].mean() for bars in gone]
            dated = [
                f"{bars.ticker} on {iso_time(bars.times[-1])} (position {position:z.2g})"
                for bars, position in zip(gone, positions, strict=True)
            ]
            text = f"Bars stop in mid-test: {listed(dated)}. {self._simulation.after_the_last_bar}"
            yield Finding("ended", text, [bars.ticker for bars in gone])

    def _stale(self) -> Iterator[Finding]:
        """Check whether the edge rests on stale prices, in case the bounce fee took back too little of their gain."""
        period = self._period
        shares = dict(zip(period.tickers, (1 - flags.mean() for flags in period.can_fill), strict=True))
        if not (tickers := [ticker for ticker, share in shares.items() if share > FEW]):
            return
        text = (
            "Some test bars show no trade, as when a price is carried forward, so no order filled on them:"
            f" {listed([f'{ticker} {shares[ticker]:.0%}' for ticker in tickers])}."
        )
        blocks = None
        if self._has_edge and not self._simulation.config.trading.trusted_result:
            later = self._delayed([each in tickers for each in shares])
            without = self._unfilled([np.full(len(own), 1 - own.mean() > _MOSTLY_STALE) for own in period.can_fill])
            if self._loses_much(later):
                text += f" With those tickers' fills one bar later, {self._against(later)}."
                blocks = "it rests on the timing of fills among stale prices"
            elif self._loses_edge(without):
                text += f" Without the tickers that have over {_MOSTLY_STALE:.0%} of them, {self._against(without)}."
                blocks = "it rests on tickers whose prices are largely stale"
        yield Finding("stale", text, tickers, blocks)

    def _interpolated(self) -> Iterator[Finding]:
        """Check for interpolated prices. No order fills at one, but it shows other tickers where the market goes."""
        period, trading = self._period, self._simulation.config.trading
        tickers = [bars.ticker for bars in period.excerpts if is_interpolated(bars)[period.traded].mean() > FEW]
        if tickers and self._simulation.sees_peers and not trading.trusted_result:
            yield Finding(
                "interpolated",
                f"Prices seem to be interpolated, and so to hold part of a later price: {listed(tickers)}. Leave the"
                " gaps empty. If the prices are real, vouch for the result with trading.trusted_result=true.",
                tickers,
                "interpolated prices showed it the future" if self._has_edge else None,
            )

    def _shared_returns(self) -> Iterator[Finding]:
        is_in_doubt = self._has_edge and not self._simulation.config.trading.trusted_result
        if is_in_doubt and (tickers := sharing_returns(self._period.excerpts)):
            yield Finding(
                "shared_returns",
                "Some tickers move exactly alike on many bars, as closes do that were carried forward or interpolated"
                f" and then converted to another currency: {listed(tickers)}. Leave the gaps empty. If the prices are"
                " real, vouch for the result with trading.trusted_result=true.",
                tickers,
                "some of its prices seem to be made up",
            )

    def _too_good(self) -> Iterator[Finding]:
        config, period = self._simulation.config, self._period
        if not self._has_edge or config.trading.trusted_result or config.trading.synthetic:
            return
        if (excess := excess_of(self._agent, period)) is None or self._has_vouched_for_cause():
            return
        where = f" on {listed(excess.tickers)}" if excess.tickers else ""
        yield Finding(
            "too_good",
            f"The Sharpe ratio{where} reaches {excess.sharpe:.1f}, and markets do not give more than about"
            f" {excess.limit:.1f}. Look for an input that is dated too early, or for prices that are smoothed or could"
            " not be traded at. If the result is real, vouch for it with trading.trusted_result=true.",
            excess.tickers,
            "the result is too good for any market",
        )

    def _has_vouched_for_cause(self) -> bool:
        """Return whether an input that the user vouches for predicts well enough to explain the result."""
        return bool(self._simulation.config.data.trusted_features) and self._leaks_but_for(()) != self._leaks

    def _faded(self) -> Iterator[Finding]:
        gains, measure = self._returns, "Sharpe ratio"
        if not self._agent.is_market_neutral:
            # Buy-and-hold is no measure of the market here, since it drifts into whichever tickers have won.
            market = self._period.market_returns() - self._period.interest
            gains, measure = beyond_market(gains, market), "Sharpe ratio net of the market"
        if (ending := ending_of(gains)) and (ending.is_clear or self._has_edge):
            date = iso_time(self._period.times[ending.bar])
            before, after = map(self._sharpe, np.split(gains, [ending.bar]))
            yield Finding(
                FADED,
                f"The edge ended around {date}. The {measure} was {before:z.2f} on the {ending.bar:,} test bars"
                f" before that, and {after:z.2f} on the {len(gains) - ending.bar:,} since.",
                blocks=f"its edge ended around {date}, and since then its {measure} has been {after:z.2f}",
            )


def _has_no_volume(bars: PriceSeries) -> Flags:
    return np.zeros(len(bars.times), bool) if bars.volume is None else bars.volume == 0
