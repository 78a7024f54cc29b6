"""Planted signals of other kinds than those that the trading configs were chosen on."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Floats
from a3c_envs.prices import PriceSeries
from a3c_envs.synthetic import generate_prices

VOLATILITY = 0.015


class Past(NamedTuple):
    """What is known at a close, in standard deviations."""

    returns: Floats
    volume: float
    context: float
    weekday: int
    is_wild: bool
    """The state of a market that switches about every 100 bars. Only the informed rule is told it."""


SIGNALS: dict[str, Callable[[Past], float]] = {
    "third_lag": lambda past: 0.2 * past.returns[-3],
    "weekly_reversal": lambda past: -0.2 * past.returns[-5:].sum() / np.sqrt(5),
    "to_the_average": lambda past: -0.08 * (past.returns[-20:] * np.arange(20)).mean(),
    "high_volume": lambda past: 0.2 * past.volume,
    "volume_flips_it": lambda past: 0.2 * past.returns[-1] * np.sign(past.volume),
    "large_moves": lambda past: -0.6 * np.sign(past.returns[-1]) * (abs(past.returns[-1]) > 1.5),
    "mondays": lambda past: -0.4 if past.weekday == 4 else 0.1,
    "context_leads": lambda past: 0.2 * past.context,
    "calm_and_wild": lambda past: 0.1,
    "calm_momentum": lambda past: 0.25 * past.returns[-1] * (not past.is_wild),
    "volume_brings_risk": lambda past: 0.15,
}
"""The next return's expected value, in standard deviations."""
RISKS: dict[str, Callable[[Past], float]] = {
    "calm_and_wild": lambda past: 2.1 if past.is_wild else 0.7,
    "calm_momentum": lambda past: 2.1 if past.is_wild else 0.7,
    "volume_brings_risk": lambda past: float(np.exp(0.5 * past.volume)),
}
"""The next return's volatility, where it is not 1."""
TRUSTED = {"high_volume": ("volume",), "context_leads": ("INDEX",)}
"""The inputs that a run must vouch for, since the leak test cannot tell so strong a signal from a leak."""


class Planted(NamedTuple):
    prices: list[PriceSeries]
    expected: list[Floats]
    """For each ticker, what the next return is expected to be at each close, in any unit."""
    context: list[PriceSeries]
    trusted: tuple[str, ...] = ()
    """The inputs whose signal is strong enough to be taken for a leak."""
    risks: list[Floats] | None = None
    """The volatility of that return, in any unit."""


def generate(signal: str, seed: int, tickers: int) -> Planted:
    index, *walks = generate_prices(autocorrelation=0, volatility=VOLATILITY, tickers=tickers + 1, seed=seed)
    context = np.diff(np.log(index.close), prepend=np.log(index.close[0])) / VOLATILITY
    weekdays = (index.times.astype("datetime64[D]").astype(int) + 3) % 7
    is_wild = (np.random.default_rng(seed).random(len(context)) < 0.01).cumsum() % 2 == 1
    prices, expectations, risks = [], [], []
    for walk in walks:
        assert walk.volume is not None
        returns = np.diff(np.log(walk.close), prepend=np.log(walk.close[0])) / VOLATILITY
        volume, expected, risk = (np.log(walk.volume) - 13) / 0.3, np.zeros(len(returns)), np.ones(len(returns))
        for bar in range(20, len(returns) - 1):
            past = Past(returns[: bar + 1], volume[bar], context[bar], weekdays[bar], is_wild[bar])
            expected[bar], risk[bar] = SIGNALS[signal](past), RISKS[signal](past) if signal in RISKS else 1
            returns[bar + 1] = expected[bar] + risk[bar] * returns[bar + 1]
        prices.append(_with_returns(walk, VOLATILITY * returns, np.append(1, risk[:-1])))
        expectations.append(expected)
        risks.append(risk)
    series = [replace(index, ticker="INDEX")] if signal == "context_leads" else []
    return Planted(prices, expectations, series, TRUSTED.get(signal, ()), risks)


def _with_returns(walk: PriceSeries, returns: Floats, risk: Floats) -> PriceSeries:
    """Return the walk with these log returns. Its gaps, highs and lows are stretched by each bar's `risk`."""
    close = walk.close[0] * np.exp(returns.cumsum())
    opens = np.append(walk.open[0], close[:-1] * (walk.open[1:] / walk.close[:-1]) ** risk[1:])
    high = np.maximum(opens, close) * (walk.high / np.maximum(walk.open, walk.close)) ** risk
    low = np.minimum(opens, close) * (walk.low / np.minimum(walk.open, walk.close)) ** risk
    return replace(walk, open=opens, high=high, low=low, close=close, raw_close=close)
