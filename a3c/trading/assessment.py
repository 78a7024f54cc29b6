"""Set an agent's plan beside the baselines, and gather the figures that summary.json and the report show."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from a3c.config.trading import TradingConfig
from a3c.trading import baselines
from a3c.trading.backtest import Period, Plan, Portfolio, run_plans
from a3c.trading.data import rules_of
from a3c.trading.metrics import returns_of
from a3c.trading.verdict import Selection, judge
from a3c_envs.trading.split import iso_time

COST_FACTORS = (0, 1, 2, 5)


class Assessment:
    """The agent and every baseline, through one ledger on the same dates and with the same costs."""

    def __init__(self, period: Period, plans: Sequence[Plan], trading: TradingConfig) -> None:
        self.period, self.plans = period, plans
        self.costs = rules_of(trading).costs
        self.agent = self._run(plans)
        self.buy_and_hold = self._run([baselines.constant(period, 1)])
        self.cash = self._run([baselines.constant(period, 0)])
        self.moving_average = self._run([baselines.moving_average(period, trading.moving_average_bars)])
        self._random_figures = []
        equities = np.empty((trading.random_policies, len(period.times)), np.float32)
        for index, retimed in enumerate(baselines.random_timing(plans, trading.random_policies)):
            portfolio = self._run(retimed)
            equities[index] = portfolio.equity
            self._random_figures.append(self.figures(portfolio))
        self.random_band = np.quantile(equities, [0.05, 0.5, 0.95], axis=0)
        """`[3, T]`: the 5th, 50th and 95th percentiles of the random policies' equity."""

    def _run(self, plans: Sequence[Plan], cost_factor: float = 1) -> Portfolio:
        return run_plans(self.period, plans, self.costs.scaled(cost_factor))

    def figures(self, portfolio: Portfolio) -> dict[str, float]:
        return portfolio.figures(self.buy_and_hold, self.period.bars_per_year)

    def result(
        self, trained: Collection[str], *, selection: Selection | None = None, held_out: bool = True
    ) -> dict[str, Any]:
        period = self.period
        random = {name: np.array([each[name] for each in self._random_figures]) for name in self._random_figures[0]}
        return {
            "verdict": judge(
                returns_of(self.agent.equity),
                returns_of(self.buy_and_hold.equity),
                period.bars_per_year,
                random_sharpes=random["sharpe"],
                selection=selection,
                held_out=held_out,
            ),
            "period": {
                "first": iso_time(period.times[0]),
                "last": iso_time(period.times[-1]),
                "bars": len(period.times),
                "bars_per_year": period.bars_per_year,
            },
            "test": self.figures(self.agent),
            "buy_and_hold": self.figures(self.buy_and_hold),
            "cash": self.figures(self.cash),
            "moving_average": self.figures(self.moving_average),
            "random": {name: float(np.median(values)) for name, values in random.items()},
            "costs": [self._at_costs(factor) for factor in COST_FACTORS],
            "tickers": [self._ticker(index, name not in trained) for index, name in enumerate(period.tickers)],
        }

    def notes(self) -> list[str]:
        by_ticker = zip(self.period.tickers, *self.agent.statements, strict=True)
        ruined = [ticker for ticker, *accounts in by_ticker if any(account.ruined for account in accounts)]
        return [f"The agent's account fell to the equity floor, and was closed: {', '.join(ruined)}."] if ruined else []

    def _at_costs(self, factor: float) -> dict[str, Any]:
        """The same decisions, charged more or less."""
        benchmark = self._run([baselines.constant(self.period, 1)], factor)
        return {"factor": factor, **_pair(self._run(self.plans, factor), benchmark, self.period.bars_per_year)}

    def _ticker(self, index: int, unseen: bool) -> dict[str, Any]:
        agent, benchmark = self.agent.ticker(index), self.buy_and_hold.ticker(index)
        return {
            "ticker": self.period.tickers[index],
            "unseen": unseen,
            "bars": len(agent.equity),
            **_pair(agent, benchmark, self.period.ticker_rates[index]),
        }


def _pair(agent: Portfolio, benchmark: Portfolio, bars_per_year: float) -> dict[str, dict[str, float]]:
    return {
        "test": agent.figures(benchmark, bars_per_year),
        "buy_and_hold": benchmark.figures(benchmark, bars_per_year),
    }
