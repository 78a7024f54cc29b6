"""The report of a trading run, of one of its evaluations, or of a walk-forward."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.reporting.charts import Chart, Line, line_chart, percent
from a3c.reporting.page import RunPage
from a3c.tracking import RunFolder
from a3c.trading import tables
from a3c.trading.data_checks import grouped
from a3c.trading.storage import load_backtest
from a3c.trading.terminal import REFIT_SENTENCE

WIDE = 1000
_DRAWN = ("cash", "moving_average", "equal_weight", "ridge", "benchmark", "trained_agent", "buy_and_hold", "test")
"""From the back to the front."""


class TradingPage(RunPage):
    template = "trading/report.html"

    def __init__(self, run_dir: Path, folder: Path) -> None:
        super().__init__(run_dir)
        self.backtest = load_backtest(folder)
        self.result = self.summary if self.backtest is None else self.backtest["result"]

    def values(self) -> dict[str, Any]:
        values, result = super().values(), self.result
        return values | {
            "outcome": result["verdict"]["outcome"] if self.backtest else "",
            "backtest": _backtest_sections(result, self.backtest["curves"]) if self.backtest else None,
            "notes": [*result.get("notes", []), *grouped(result.get("warnings", []))],
            "findings": result.get("findings", []),
            "hashes": values["hashes"] | result.get("hashes", {}),
        }

    def headline(self) -> str:
        if self.backtest is None and self.config.trading.refit:
            return REFIT_SENTENCE
        if self.backtest is None:
            return "No verdict yet: the test dates have not been run. The evaluate command runs them."
        return str(self.result["verdict"]["sentence"])

    def facts(self) -> dict[str, str]:
        result, trading, facts = self.result, self.config.trading, {}
        if "period" in result:
            facts["Test dates"] = f"{result['period']['first']} to {result['period']['last']}"
        costs = trading.model_dump() | result.get("charged", {})
        others = len({**costs["cost_bps_by_ticker"], **costs["borrow_fee_by_ticker"]})
        facts["Costs"] = f"{costs['cost_bps']:g} bps a side, {100 * costs['borrow_fee']:g}% a year on shorts"
        facts["Costs"] += f"; {others} with their own" if others else ""
        facts |= super().facts()
        del facts["Environment"]
        if "folds" in result:
            del facts["Seed"]
            facts["Walk-forward"] = f"{len(result['folds'])} folds, {len(result['seeds'])} seeds"
        if "validation" in self.summary:
            facts.pop("Speed", None)
            facts["Validation Sharpe"] = tables.validation_text(self.summary["validation"])
        return facts

    def histories(self) -> dict[str, list[dict[str, Any]]]:
        if "folds" not in self.result:
            return super().histories()
        folders = [self.run.path / run["run_dir"] for fold in self.result["folds"] for run in fold["runs"]]
        return {folder.name: RunFolder(folder).read_history() for folder in folders if folder.is_dir()}


def _backtest_sections(result: Mapping[str, Any], curves: Mapping[str, Any]) -> dict[str, Any]:
    period = result["period"]
    by_seed = [tables.seed_table(result), tables.fold_table(result)] if "folds" in result else []
    labels = {"agent" if key == "test" else key: tables.label_of(result, key) for key in _DRAWN if key in result}
    return {
        "equity": equity_chart(curves, labels),
        "drawdown": drawdown_chart(curves, labels),
        "benchmark": tables.benchmark_sentence(result) if "benchmark" in result else None,
        "is_portfolio": "equal_weight" in result,
        "strategies": tables.strategy_table(result),
        "luck": tables.luck_table(result),
        "tables": [*by_seed, tables.ticker_table(result), tables.cost_table(result)],
        "positions": position_charts(curves),
        "uncharted": len(result["tickers"]) - len(curves["tickers"]),
        "bars_per_year": period["bars_per_year"],
        "standard_error": math.sqrt(period["bars_per_year"] / period["bars"]),
    }


def equity_chart(curves: Mapping[str, Any], labels: dict[str, str]) -> Chart:
    equity, bars = curves["equity"], list(range(len(curves["dates"])))
    outline = equity["random_low"] + equity["random_high"][::-1]
    lines = [Line("Random policies, 5th to 95th percentile", "band", bars + bars[::-1], outline, area=True)]
    seeds = [name for name in equity if name.startswith("seed_")]
    lines += [
        Line(name.replace("seed_", "Seed "), f"seed s{n % 4}", bars, equity[name]) for n, name in enumerate(seeds)
    ]
    labels = labels | ({"agent": f"{labels['agent']}, all seeds"} if seeds else {})
    lines += [Line(label, name, bars, equity[name]) for name, label in labels.items()]
    return line_chart("Equity, from 1 (log scale)", lines, size=(WIDE, 320), dates=curves["dates"], log=True)


def drawdown_chart(curves: Mapping[str, Any], labels: dict[str, str]) -> Chart:
    drawdown, bars = curves["drawdown"], range(len(curves["dates"]))
    lines = [Line(label, name, bars, drawdown[name]) for name, label in labels.items() if name in drawdown]
    return line_chart("Drawdown", lines, size=(WIDE, 170), dates=curves["dates"], y_label=percent)


def position_charts(curves: Mapping[str, Any]) -> list[Chart]:
    return [
        line_chart(
            each["ticker"],
            [Line("", "price", range(len(each["close"])), each["close"])],
            size=(WIDE, 150),
            dates=each["dates"],
            log=True,
            positions=each["position"],
        )
        for each in curves["tickers"]
    ]
