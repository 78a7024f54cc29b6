"""The report of a trading run, of one of its evaluations, or of a walk-forward."""

import csv
import math
from collections import deque
from pathlib import Path
from typing import Any

from a3c.reporting.charts import DASHES, PALETTE, Figure, level, moment
from a3c.reporting.hints import optimiser_hints
from a3c.reporting.learning_curves import History
from a3c.reporting.page import RunPage
from a3c.reporting.writing import Link, Table
from a3c.support.user_text import spreadsheet_text
from a3c.tracking.run_folder import RunFolder
from a3c.trading.data.loading import grouped
from a3c.trading.reporting import tables
from a3c.trading.reporting.charts import BacktestCharts
from a3c.trading.reporting.outputs import load_backtest
from a3c.trading.reporting.terminal import REFIT_SENTENCE

LISTED_TRADES = 20_000
_TRADE_NUMBERS = ("from_position", "to_position", "price")


def _market_facts(costs: dict[str, Any]) -> dict[str, str]:
    """Describe the fills, the interest and the market impact, where they are not the defaults."""
    facts, rate = {"Fills": "market-on-close"} if costs["fill"] == "close" else {}, costs["interest_rate"]
    if rate or costs["margin_spread"]:
        facts["Interest"] = Path(rate).name if isinstance(rate, str) else f"{100 * rate:g}% a year"
        facts["Interest"] += f", and {100 * costs['margin_spread']:g}% more on loans" * bool(costs["margin_spread"])
    return facts | ({"Market impact": f"of a capital of {costs['capital']:,.0f}"} if costs["capital"] else {})


class TradingPage(RunPage):
    template = "trading/reporting/report.html"

    def __init__(self, run_dir: Path, folder: Path) -> None:
        super().__init__(run_dir, "validation/sharpe")
        # A run that failed when it was resumed still has the test of its earlier weights.
        self._folder, self.backtest = folder, load_backtest(folder)
        if "error" in self.summary and self.backtest and not self.backtest.get("checkpoint"):
            self.backtest = None
        self.result = self.summary if self.backtest is None else self.backtest["result"]

    def values(self) -> dict[str, Any]:
        values, result = super().values(), self.result
        return values | {
            "outcome": result["verdict"]["outcome"] if self.backtest else values["outcome"],
            "backtest": self._backtest_sections(self.backtest["curves"]) if self.backtest else None,
            "notes": [*result.get("notes", []), *grouped(result.get("warnings", []))],
            "findings": result.get("findings", []),
            "hashes": values["hashes"] | result.get("hashes", {}),
        }

    def headline(self) -> str:
        if self.backtest is None and "error" in self.summary:
            return f"Failed after {self.summary['env_steps']:,} env steps, so there is no verdict."
        if self.backtest is None and self.config.trading.refit:
            return REFIT_SENTENCE
        if self.backtest is None:
            return "No verdict yet: the test dates have not been run. The evaluate command runs them."
        return str(self.result["verdict"]["sentence"])

    def facts(self) -> dict[str, str]:
        result, trading, facts = self.result, self.config.trading, {}
        if "period" in result:
            facts["Test dates"] = f"{result['period']['first']} to {result['period']['last']}"
        if tested := self._tested():
            facts["Tested"] = tested[0] + ("" if tested[1] is None else f", from step {tested[1]:,}")
        costs = trading.model_dump() | result.get("charged", {})
        others = len({**costs["cost_bps_by_ticker"], **costs["borrow_fee_by_ticker"]})
        facts["Costs"] = f"{costs['cost_bps']:g} bps a side, {100 * costs['borrow_fee']:g}% a year on shorts"
        facts["Costs"] += f"; {others} with their own" if others else ""
        facts |= _market_facts(costs) | super().facts()
        del facts["Environment"]
        if "rule" in result:
            trained = ("Algorithm", "Seed", "Budget")
            facts = {"Rule": result["rule"]} | {name: text for name, text in facts.items() if name not in trained}
        if "folds" in result:
            del facts["Seed"]
            facts["Walk-forward"] = f"{len(result['folds'])} folds, {len(result['seeds'])} seeds"
        if "validation" in self.summary:
            facts["Validation Sharpe"] = tables.validation_text(self.summary["validation"])
        return facts

    def hints(self) -> list[str]:
        return list(optimiser_hints(self.records, self.summary, self.config))

    def histories(self) -> list[History]:
        if "folds" not in self.result:
            return super().histories()
        return [
            History(
                f"Fold {number + 1}, seed {run['seed']}",
                RunFolder(self.run.path / run["run_dir"]).read_history(),
                PALETTE[number % len(PALETTE)],
                DASHES[place % len(DASHES)],
            )
            for number, fold in enumerate(self.result["folds"])
            for place, run in enumerate(fold["runs"])
        ]

    def marks(self) -> dict[str, list[Figure]]:
        held, tested = self.summary.get("validation", {}).get("buy_and_hold_sharpe"), self._tested()
        marks = [] if held is None else [level("buy-and-hold", held)]
        if tested is None or tested[1] is None:
            return {self.score_tag: marks + super().marks()[self.score_tag]}
        return {self.score_tag: [*marks, moment(f"{tested[0]}, tested", tested[1])]}

    def _tested(self) -> tuple[str, int | None] | None:
        """Return the name and env steps of the tested checkpoint. A run's own test is of `best.pt`."""
        if self.backtest is None or "folds" in self.result or "rule" in self.result:
            return None
        given = self.backtest.get("checkpoint")
        return (given["name"], given["env_steps"]) if given else ("best.pt", self.best_steps())

    def _backtest_sections(self, curves: dict[str, Any]) -> dict[str, Any]:
        result, charts = self.result, BacktestCharts(self.result, curves)
        period, by_seed = result["period"], [tables.seed_table(result), self._fold_table()] if "folds" in result else []
        years = [tables.year_table(result)] if "years" in result else []
        capacity = [tables.capacity_table(result)] if "capacity" in result else []
        return {
            "has_interest": bool(result.get("charged", {}).get("interest_rate")),
            "equity": charts.equity(),
            "drawdown": charts.drawdown(),
            "rolling_sharpe": charts.rolling_sharpe(),
            "weights": charts.weights(),
            "tickers": [row["ticker"] for row in result["tickers"]],
            "positions": charts.positions(),
            "benchmark": tables.benchmark_sentence(result) if "benchmark" in result else None,
            "is_portfolio": "equal_weight" in result,
            "has_seeds": "folds" in result,
            "strategies": tables.strategy_table(result),
            "luck": tables.luck_table(result),
            "tables": [*years, *by_seed, tables.ticker_table(result), tables.cost_table(result), *capacity],
            "uncharted": len(result["tickers"]) - len(curves["tickers"]),
            "bars_a_point": period["bars"] / len(curves["dates"]),
            "points_are_means": "gross" not in curves["tickers"][0],
            "bars_per_year": period["bars_per_year"],
            "standard_error": math.sqrt(period["bars_per_year"] / period["bars"]),
            "trades": self._trades(),
            "most_trades": LISTED_TRADES,
        }

    def _fold_table(self) -> Table:
        table = tables.fold_table(self.result)
        for row, fold in zip(table.rows, self.result["folds"], strict=True):
            row[1:-1] = (Link(text, run["run_dir"]) for text, run in zip(row[1:-1], fold["runs"], strict=True))
        return table._replace(title=f"{table.title}, with links to their reports")

    def _trades(self) -> list[list[Any]] | None:
        if not (path := self._folder / "trades.csv").is_file():
            return None
        names = {spreadsheet_text(row["ticker"]): row["ticker"] for row in self.result["tickers"]}
        with path.open(newline="", encoding="utf-8", errors="replace") as file:
            rows = deque(csv.DictReader(file), LISTED_TRADES)
        try:
            return [
                [row["date"], names[row["ticker"]], *(float(f"{float(row[key]):.6g}") for key in _TRADE_NUMBERS)]
                + ([row["seed"]] if "seed" in row else [])
                for row in rows
            ]
        except (KeyError, TypeError, ValueError):  # a spreadsheet may have saved the file in its own form
            return None
