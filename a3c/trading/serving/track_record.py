"""Backtest the bars that have come since an agent's test ended, and compare the result with that test."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

import numpy as np

from a3c.trading.data.loading import Dataset
from a3c.trading.reporting.outputs import load_backtest
from a3c.trading.simulation.kinds import simulation_of
from a3c.trading.simulation.metrics import performance, returns_of, volatility
from a3c.trading.trained_agent import TrainedAgent
from a3c_envs.trading.split import calendar, iso_time, tradable

_CONFIDENCE = 0.99
"""A daily job asks again and again, so the range is wider than the verdict's 95%."""
_VOLATILITY_FACTOR, _FEWEST_VOLATILITY_BARS = 2, 20


class Expectation(NamedTuple):
    """What a test showed. The figures of several agents are their means."""

    last_bar: str
    bars: int
    bars_per_year: float
    cagr: float
    volatility: float

    @classmethod
    def of(cls, folder: Path, agents: Sequence[TrainedAgent]) -> "Expectation | None":
        """Return what the stored tests showed, or None if one is missing. A walk-forward has one over all its folds."""
        stored = [own] if (own := load_backtest(folder)) else [load_backtest(agent.run_dir) for agent in agents]
        if len(results := [each["result"] for each in stored if each]) < len(stored):
            return None
        period, tests = results[0]["period"], [row["test"] for each in results for row in each.get("seeds", [each])]
        figures = (fmean(test[name] for test in tests) for name in ("cagr", "volatility"))
        return cls(period["last"], period["bars"], period["bars_per_year"], *figures)

    def range_of_returns(self, bars: int) -> tuple[float, float]:
        """Return the prediction interval of the total return over this many bars, for normal log returns.

        It allows for the luck of those bars, and for the error in the test's own mean.
        """
        years = bars / self.bars_per_year
        middle = math.log(max(1 + self.cagr, 1e-300)) * years
        error = self.volatility * math.sqrt(years * (1 + bars / self.bars))
        reach = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2) * error
        return math.expm1(middle - reach), math.expm1(min(middle + reach, 700))


def since_test(folder: Path, agents: Sequence[TrainedAgent], dataset: Dataset) -> dict[str, Any] | None:
    """Return the figures of the bars after the test, or for a refit after training. It is None if there are none.

    A run whose test has not been run gets None too, since its test dates must stay unseen.
    """
    config, stored = agents[0].config, agents[0].record
    expected = None if config.trading.refit else Expectation.of(folder, agents)
    if expected is None and not config.trading.refit:
        return None
    start = stored.on_clock_of(dataset.prices).split.test_start
    shift = np.datetime64(start, "us") - np.datetime64(stored.split.test_start, "us")  # to the clock of these prices
    end = np.datetime64(expected.last_bar if expected else stored.last_bar, "us") + shift
    if calendar(dataset.prices)[-1] <= end or not tradable(dataset.prices, config.trading.window, start, None):
        return None
    simulation = simulation_of(config, dataset, "test", start, None)
    period = simulation.period
    if (first := int(period.times.searchsorted(end, side="right"))) == len(period.times):
        return None
    whole = [simulation.run([simulation.planner(each.record.scaler).plan(each.in_use)]).equity for each in agents]
    equities = [equity[first:] / (equity[first - 1] if first else 1) for equity in whole]
    together, rate = np.mean(equities, axis=0), period.bars_per_year
    figures = performance(together, together, rate, period.interest[first:])
    record: dict[str, Any] = {
        "first": iso_time(period.times[first]),
        "last": iso_time(period.times[-1]),
        "bars": len(together),
        **{name: figures[name] for name in ("total_return", "sharpe", "max_drawdown")},
        "volatility": fmean(volatility(returns_of(equity), rate) for equity in equities),
    }
    return record | _against(expected, record)


def _against(expected: Expectation | None, record: dict[str, Any]) -> dict[str, Any]:
    """Return what the test led one to expect of the record's bars, whether they kept to it, and that in words."""
    bars, total = record["bars"], record["total_return"]
    facts = (
        f"Since its {'test' if expected else 'training'} ended, the agent's backtest made {total:+z.1%} on {bars:,}"
        f" bar{'s' * (bars > 1)}, from {record['first']} to {record['last']}, with a drawdown of"
        f" {record['max_drawdown']:z.1%}."
    )
    if expected is None:
        return {"expected": None, "is_as_expected": None, "sentence": f"{facts} A refit has no test to compare with."}
    low, high = expected.range_of_returns(bars)
    side = "below" if total < low - 1e-9 else "above" if total > high + 1e-9 else "within"
    sentence = f"{facts} That is {side} the {low:+z.1%} to {high:+z.1%} that the test led one to expect."
    calmer, wilder = sorted([record["volatility"], expected.volatility])
    has_other_risk = bars >= _FEWEST_VOLATILITY_BARS and wilder > _VOLATILITY_FACTOR * calmer + 1e-3
    if has_other_risk:
        sentence += f" Its volatility was {record['volatility']:.1%}, far from the test's {expected.volatility:.1%}."
    return {
        "expected": {"low": low, "high": high, "volatility": expected.volatility},
        "is_as_expected": side == "within" and not has_other_risk,
        "sentence": sentence,
    }
