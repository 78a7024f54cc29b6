"""Find mistakes in the prices that could pass for an edge. None of these checks needs an agent."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from a3c.errors import InputError
from a3c.support.user_text import listed
from a3c.trading.judging.leaks import leaks_in, sources_of, tickers_out_of_step
from a3c.trading.judging.made_up import opens_are_known, opens_are_undone
from a3c_envs.arrays import Times
from a3c_envs.prices import PriceSeries
from a3c_envs.prices.cleaning import JUMP
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.split import calendar, has_stopped, iso_time, locate

FEW = 0.01
_USUAL_RULES = Rules()


class Finding(NamedTuple):
    check: str
    text: str
    tickers: Sequence[str] = ()
    blocks: str | None = None
    """Why the finding rules out an edge, as words that follow "but". It is None if the finding does not."""

    def as_json(self) -> dict[str, Any]:
        return {"check": self.check, "text": self.text, "tickers": list(self.tickers), "blocks_edge": bool(self.blocks)}


def refuse_unknown_trusted(prices: Sequence[PriceSeries], trusted: Sequence[str]) -> None:
    names = [source.name for source in sources_of(prices)]
    known = {name.casefold() for name in (*names, *(bars.ticker for bars in prices))}
    if unknown := [name for name in trusted if name.casefold() not in known]:
        raise InputError(f"data.trusted_features: {listed(unknown)} is not a ticker, or among {listed(names)}")


def leaks(
    prices: Sequence[PriceSeries], trusted: Sequence[str], sees_peers: bool = True, rules: Rules = _USUAL_RULES
) -> Iterator[Finding]:
    """Test every input that is not `trusted`. If the agent `sees_peers`, as a portfolio's does, tickers are inputs."""
    vouched = {name.casefold() for name in trusted}
    for source, leak in leaks_in(prices, [each for each in sources_of(prices) if each.name.casefold() not in vouched]):
        span = "the next bar's return" if leak.bars == 1 else f"returns up to {leak.bars} bars later"
        yield Finding(
            "leak",
            f"The {source.label} is likely to leak the future: {leak.form} predicts {span} with a correlation of"
            f" {abs(leak.correlation):.2g}, beyond what past prices do. Check its dates and time zone. If it really is"
            f" known at its bar's close, vouch for it in data.trusted_features.",
            leak.tickers,
            f"the {source.label} is likely to leak the future",
        )
    leading = tickers_out_of_step(prices, rules.fills_at_close) if sees_peers else {}
    if names := sorted((name for name in leading if name.casefold() not in vouched), key=lambda name: -leading[name]):
        yield Finding(
            "leak",
            f"Some tickers seem out of step with the others, so that one's bar predicts another's next return, with a"
            f" correlation of up to {leading[names[0]]:.2f}: {listed(names)}. Check their dates, and whether their days"
            " end in other time zones. If the lead is real, vouch for them in data.trusted_features.",
            names,
            "the bars of some tickers are likely to leak the future of the others",
        )


def worthless(prices: Sequence[PriceSeries], start: str | None, end: str | None) -> Iterator[Finding]:
    """Find prices at or below zero between two dates. A position held through them lost nothing in the backtest.

    Their bars are left out, so the dates reach as far as the first bar from `end` on, and past the last bar of all.
    """
    times = calendar(prices)
    later = times[locate(times, end, None)[0] :] if end else times[:0]
    until = iso_time(later[0]) if len(later) else None
    found = {bars.ticker: bars.worthless_times[slice(*locate(bars.worthless_times, start, until))] for bars in prices}
    dated = {name: f"{name} {len(own):,} from {iso_time(own[0])}" for name, own in found.items() if len(own)}
    if dated:
        yield Finding(
            "negative_price",
            f"Bars with a negative price, or one that fell to zero, are left out, so no position suffers their loss:"
            f" {listed(list(dated.values()))}. Delete the rows if they are errors. Otherwise end the test before them"
            " with trading.test_end.",
            list(dated),
            "bars with a price at or below zero were left out of the test",
        )


def jumps_of(bars: PriceSeries, start: str | None, end: str | None) -> tuple[Times, np.ndarray]:
    """Return the times of a ticker's jumps between two dates, and the changes of the close."""
    first, stop = locate(bars.times, start, end)
    rows = np.arange(max(first, 1), stop)
    ratios = bars.close[rows] / bars.close[rows - 1]
    is_jump = np.abs(np.log(ratios)) > np.log(JUMP)
    return bars.times[rows[is_jump]], ratios[is_jump] - 1


def jumps(prices: Sequence[PriceSeries], start: str | None, end: str | None) -> Iterator[Finding]:
    """Find the jumps of all tickers. `start` and `end` span the validation and test dates."""
    found = [
        (time, bars.ticker, change) for bars in prices for time, change in zip(*jumps_of(bars, start, end), strict=True)
    ]
    if found:
        # The latest come first, so that a long list never leaves out those of the test dates.
        dated = listed(
            [f"{name} {change:+.0%} on {iso_time(time)}" for time, name, change in sorted(found, reverse=True)]
        )
        text = f"Jumps in the validation and test dates, which may be unadjusted splits or bad prices: {dated}."
        yield Finding("jump", text, sorted({name for _, name, _ in found}))


def ended(prices: Sequence[PriceSeries], start: str | None, end: str | None) -> list[PriceSeries]:
    """Return the tickers whose bars stop for good between those dates."""
    times = calendar(prices)
    first, stop = locate(times, start, end)
    within = [bars for bars in prices if first < stop and times[first] <= bars.times[-1] < times[stop - 1]]
    return [bars for bars in within if has_stopped(bars.times, times)[-1]]


def seen_prices(prices: Sequence[PriceSeries], traded: Sequence[PriceSeries]) -> Iterator[Finding]:
    """Find opens that were known beforehand. `traded` holds the part of each ticker's bars that is traded."""
    pairs = zip(traded, opens_are_undone(prices), strict=True)
    if seen := [bars.ticker for bars, is_undone in pairs if is_undone or opens_are_known(bars)]:
        text = (
            "Opens often equal the previous close or follow from earlier prices, as carried-forward and Heikin-Ashi"
            f" opens do, so orders fill at a price already seen: {listed(seen)}."
        )
        yield Finding("seen_price", text, seen)


def before_training(
    prices: Sequence[PriceSeries],
    trusted: Sequence[str],
    start: str | None,
    end: str | None,
    sees_peers: bool = True,
    rules: Rules = _USUAL_RULES,
) -> list[Finding]:
    """Return all the findings that need no agent. `start` and `end` span the validation and test dates."""
    findings = [*leaks(prices, trusted, sees_peers, rules), *worthless(prices, start, end), *jumps(prices, start, end)]
    if gone := ended(prices, start, end):
        dated = listed([f"{bars.ticker} on {iso_time(bars.times[-1])}" for bars in gone])
        findings.append(Finding("ended", f"Bars stop before the others' do: {dated}.", [bars.ticker for bars in gone]))
    findings += () if rules.fills_at_close else seen_prices(prices, prices)
    shares = {bars.ticker: float((bars.volume == 0).mean()) for bars in prices if bars.volume is not None}
    if idle := [ticker for ticker, share in shares.items() if share > FEW]:
        text = f"Some bars have no volume: {listed([f'{name} {shares[name]:.0%}' for name in idle])}."
        findings.append(Finding("no_volume", text, idle))
    return findings
