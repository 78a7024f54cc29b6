"""Which charts a report has."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from a3c.reporting.charts import Chart, Line, line_chart, percent

WIDE, HALF = 1000, 490
_MAX_POINTS = 1000
_LABELS = {"cash": "Cash", "moving_average": "Moving average", "buy_and_hold": "Buy-and-hold", "agent": "Agent"}
_LEARNING_CURVES = {
    "episode/reward_100": "Mean reward of the last 100 training episodes",
    "validation/sharpe": "Sharpe ratio on the validation dates",
    "train/entropy": "Policy entropy",
    "train/explained_variance": "Explained variance of the value",
    "train/loss_total": "Total loss",
}


def equity_chart(curves: Mapping[str, Any]) -> Chart:
    equity, bars = curves["equity"], list(range(len(curves["dates"])))
    outline = equity["random_low"] + equity["random_high"][::-1]
    lines = [Line("Random policies, 5th to 95th percentile", "band", bars + bars[::-1], outline, area=True)]
    seeds = [name for name in equity if name.startswith("seed_")]
    lines += [
        Line(name.replace("seed_", "Seed "), f"seed s{n % 4}", bars, equity[name]) for n, name in enumerate(seeds)
    ]
    labels = _LABELS | ({"agent": "Agent, all seeds"} if seeds else {})
    lines += [Line(label, name, bars, equity[name]) for name, label in labels.items()]
    return line_chart("Equity, from 1 (log scale)", lines, size=(WIDE, 320), dates=curves["dates"], log=True)


def drawdown_chart(curves: Mapping[str, Any]) -> Chart:
    drawdown, bars = curves["drawdown"], range(len(curves["dates"]))
    lines = [Line(label, name, bars, drawdown[name]) for name, label in _LABELS.items() if name in drawdown]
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


def learning_charts(histories: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Chart]:
    """One chart for each tag that was logged, with a line for each named history."""
    charts = []
    for tag, title in _LEARNING_CURVES.items():
        lines = []
        for label, history in histories.items():
            points = [(row["env_steps"], row[tag]) for row in history if _is_number(row.get(tag))]
            if points:
                steps, values = zip(*points[:: -math.ceil(len(points) / _MAX_POINTS)], strict=True)
                lines.append(Line(label, "agent" if len(histories) == 1 else "seed", steps, values))
        if lines:
            charts.append(line_chart(title, lines, size=(HALF, 200)))
    return charts[:4]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
