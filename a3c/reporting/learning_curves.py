"""The charts of logged metrics."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from a3c.reporting.charts import Chart, Line, line_chart

_WIDTH = 490
_MAX_POINTS = 1000
_LEARNING_CURVES = {
    "episode/reward_100": "Mean reward of the last 100 training episodes",
    "eval/reward": "Mean reward in evaluation",
    "validation/sharpe": "Sharpe ratio on the validation dates",
    "train/entropy": "Policy entropy",
    "train/explained_variance": "Explained variance of the value",
    "train/loss_total": "Total loss",
}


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
            charts.append(line_chart(title, lines, size=(_WIDTH, 200)))
    return charts[:4]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
