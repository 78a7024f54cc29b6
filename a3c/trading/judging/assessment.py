"""Set an agent's plans beside the baselines, and gather the figures that summary.json and the report show."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from a3c.trading.data.loading import Dataset
from a3c.trading.judging.benchmark import benchmark_equity, benchmark_figures
from a3c.trading.judging.checks import FADED, Checks
from a3c.trading.judging.data_checks import Finding
from a3c.trading.judging.own_baselines import own_baselines
from a3c.trading.judging.verdict import Selection, judge, with_known_close
from a3c.trading.settings.trading import COST_KEYS
from a3c.trading.simulation import account_baselines
from a3c.trading.simulation.accounts import Accounts
from a3c.trading.simulation.base import Backtest, Plan, Simulation
from a3c.trading.simulation.metrics import performance
from a3c_envs.trading.split import iso_time

COST_FACTORS = (0, 1, 2, 5)
CAPITAL_FACTORS = (0, 0.01, 0.1, 0.3, 1, 3, 10, 100, 1000)


class Assessment:
    """The backtests of the agent and of every baseline, on the same dates and with the same costs.

    `plans` are by name. `test` is what the run does, `ridge` and `trees` are baselines, and `trained_agent` is present
    if the run fell back. `ready` holds baselines that were run in another simulation. With the `dataset`, its benchmark
    and the user's own baselines join them.
    """

    def __init__(
        self,
        simulation: Simulation,
        plans: Mapping[str, Sequence[Plan]],
        dataset: Dataset | None = None,
        ready: Mapping[str, Backtest] | None = None,
    ) -> None:
        self.simulation, self.period, self._plans = simulation, simulation.period, plans["test"]
        period, trading = self.period, simulation.config.trading
        self._accounts = accounts = Accounts(period, simulation.config)
        self.backtests: dict[str, Backtest] = {
            **{name: simulation.run(own) for name, own in plans.items()},
            "buy_and_hold": accounts.buy_and_hold(),
            "moving_average": accounts.run([account_baselines.moving_average(period, trading.moving_average_bars)]),
            "cash": accounts.run([account_baselines.constant(period, 0)]),
            **simulation.further_baselines(),
            **(ready or {}),
        }
        self.own_baselines, self._of_baselines = own_baselines(simulation, dataset.prices) if dataset else ({}, [])
        self.agent, self.buy_and_hold = self.backtests["test"], self.backtests["buy_and_hold"]
        self._benchmark = benchmark = dataset.benchmark if dataset else None
        self.benchmark_equity = None if benchmark is None else benchmark_equity(benchmark, period.times)
        self._random_figures = []
        equities = np.empty((trading.random_policies, len(period.times)), np.float32)
        for index, backtest in enumerate(simulation.random(self._plans, trading.random_policies)):
            equities[index] = backtest.equity
            self._random_figures.append(self.figures(backtest))
        self.random_band = np.quantile(equities, [0.05, 0.5, 0.95], axis=0)
        """`[3, T]`: the 5th, 50th and 95th percentiles of the random policies' equity."""

    def figures(self, backtest: Backtest) -> dict[str, float]:
        return backtest.figures(self.buy_and_hold, self.period.bars_per_year)

    def result(
        self,
        trained: Collection[str],
        since: str | None,
        *,
        selection: Selection | None = None,
        held_out: bool = True,
        subject: str = "agent",
        found: Sequence[Finding] = (),
    ) -> dict[str, Any]:
        """Return the verdict and all its figures.

        `trained` names the training tickers, and `since` the first validation date. `subject` is what the verdict calls
        the trader, and `found` holds what the caller's own checks found.
        """
        period, trading = self.period, self.simulation.config.trading
        random = {name: np.array([each[name] for each in self._random_figures]) for name in self._random_figures[0]}
        verdict = partial(
            judge,
            bars_per_year=period.bars_per_year,
            random_sharpes=random["sharpe"],
            selection=selection,
            held_out=held_out,
            is_neutral=self.agent.is_market_neutral,
            subject=subject,
        )
        backtests = self.agent, self.buy_and_hold
        checks = Checks(self.simulation, self._plans, backtests, lambda *pair: verdict(*pair)["outcome"] == "edge")
        findings = [*found, *checks.findings(since), *self._of_baselines]
        later = self.simulation.run([self.simulation.delayed(plan, [True] * len(plan)) for plan in self._plans])
        returns, held = (each.excess_returns for each in backtests)
        objections = [each.blocks for each in findings if each.blocks and each.check != FADED]
        ending = next((each.blocks for each in findings if each.check == FADED), None)
        result: dict[str, Any] = {
            "verdict": verdict(returns, held, objections=objections, ending=ending),
            "findings": [each.as_json() for each in findings],
            "period": {
                "first": iso_time(period.times[0]),
                "last": iso_time(period.times[-1]),
                "bars": len(period.times),
                "bars_per_year": period.bars_per_year,
            },
            **{name: self.figures(backtest) for name, backtest in self.backtests.items()},
            "baselines": {name: self.figures(backtest) for name, backtest in self.own_baselines.items()},
            "random": {name: float(np.median(values)) for name, values in random.items()},
            "charged": trading.model_dump(include=COST_KEYS),
            "costs": [self._at_costs(factor) for factor in COST_FACTORS],
            "one_bar_later": self.figures(later),
            "years": self._years(),
            "tickers": [self._ticker(index, name not in trained) for index, name in enumerate(period.tickers)],
        }
        if trading.fill == "close":
            result["verdict"] = with_known_close(result["verdict"], result["one_bar_later"]["sharpe"])
        if trading.capital:
            result["capacity"] = [self._at_capital(trading.capital * factor, verdict) for factor in CAPITAL_FACTORS]
        if self._benchmark is not None and self.benchmark_equity is not None:
            equities = self.benchmark_equity, self.agent.equity, self.buy_and_hold.equity
            result["benchmark"] = benchmark_figures(self._benchmark.ticker, *equities, period)
        return result

    def _at_costs(self, factor: float) -> dict[str, Any]:
        """Return the figures of the same decisions with the costs multiplied by `factor`."""
        agent = self.agent if factor == 1 else self.simulation.run(self._plans, factor)
        held, rate = self._accounts.buy_and_hold(factor), self.period.bars_per_year
        return {"factor": factor, "test": agent.figures(held, rate), "buy_and_hold": held.figures(held, rate)}

    def _at_capital(self, capital: float, verdict: Callable[..., dict[str, Any]]) -> dict[str, Any]:
        """Return the figures of the same decisions with the market impact of this much money."""
        agent = self.simulation.with_capital(capital).run(self._plans)
        held, rate = self._accounts.with_capital(capital).buy_and_hold(), self.period.bars_per_year
        passed = verdict(agent.excess_returns, held.excess_returns)["conditions"]
        figures = {"test": agent.figures(held, rate), "buy_and_hold": held.figures(held, rate)}
        return {"capital": capital, **figures, "is_ahead": passed["cash"] and passed["buy_and_hold"]}

    def _years(self) -> list[dict[str, Any]]:
        """Return the figures of each calendar year of the test, as if the year began with an equity of 1."""
        times, rate, rows = self.period.times, self.period.bars_per_year, []
        years, starts = np.unique(times.astype("datetime64[Y]"), return_index=True)
        for year, start, stop in zip(years, starts, [*starts[1:], len(times)], strict=True):
            own, held = (
                each.equity[start:stop] / (each.equity[start - 1] if start else 1)
                for each in (self.agent, self.buy_and_hold)
            )
            figures = {
                name: performance(equity, held, rate, self.period.interest[start:stop])
                for name, equity in (("test", own), ("buy_and_hold", held))
            }
            rows.append({"year": int(str(year)), "bars": int(stop - start), **figures})
        return rows

    def _ticker(self, index: int, unseen: bool) -> dict[str, Any]:
        return {
            "ticker": self.period.tickers[index],
            "unseen": unseen,
            "bars": len(self.period.slots[index]),
            "test": self.agent.ticker_figures(index),
            "buy_and_hold": self.buy_and_hold.ticker_figures(index),
        }
