"""The charts of logged metrics."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from a3c.reporting.charts import BLUE, Chart, Figure, facing, is_number, line, thinned
from a3c.tracking.rewards import SUCCESS_KEYS

Records = Sequence[Mapping[str, Any]]
TITLES = {
    "episode/reward_100": "Mean reward of the last 100 training episodes",
    **{f"episode/{key}": "Success rate of the last 100 training episodes" for key in SUCCESS_KEYS},
    "eval/reward": "Mean reward in evaluation",
    **{f"eval/{key}": "Success rate in evaluation" for key in SUCCESS_KEYS},
    "validation/sharpe": "Sharpe ratio on the validation dates",
    "episode/length": "Episode length",
    "train/entropy": "Policy entropy",
    "train/explained_variance": "Explained variance of the value",
    "train/approx_kl": "KL divergence of an update",
    "train/clip_fraction": "Share of clipped ratios",
    "train/temperature": "Entropy temperature",
    "train/loss_policy": "Policy loss",
    "train/loss_value": "Value loss",
    "preferences/queries": "Queries answered",
    "preferences/ties": "Ties among the answers",
    "preferences/skipped": "Queries skipped",
    "reward_model/accuracy": "Reward model's accuracy on its labels",
    "reward_model/correlation": "Correlation of learned and true reward",
    "time/steps_per_second": "Steps a second",
}
"""Each chart's title, in page order. An env's or a callback's own metrics follow the rewards, under their tags."""
_LEFT_TO_TENSORBOARD = ("train/", "time/", "reward_model/", "validation/")
_DULL_IF_CONSTANT = ("episode/length", "preferences/ties", "preferences/skipped")
_REPEATING = ("env_steps", "episode/reward", "episode/count", "episode/curr_profit")


class History(NamedTuple):
    """One run's logged records, and how its lines are drawn."""

    label: str
    records: Records
    colour: str = BLUE
    dash: str = "solid"


def curve(records: Records, tag: str) -> list[tuple[int, float]]:
    return [(row["env_steps"], row[tag]) for row in records if is_number(row.get(tag))]


def learning_charts(histories: Sequence[History], marks: Mapping[str, list[Figure]]) -> list[Chart]:
    """Chart each useful tag, with a line for each history. `marks` has a tag's horizontal and vertical lines."""
    logged = {tag for history in histories for row in history.records for tag in row}
    own = sorted(tag for tag in logged - {*TITLES, *_REPEATING} if not tag.startswith(_LEFT_TO_TENSORBOARD))
    charts = []
    of_episodes = list(TITLES).index("episode/length") + 1
    for tag in [*list(TITLES)[:of_episodes], *own, *list(TITLES)[of_episodes:]]:
        lines = []
        for label, records, colour, dash in histories:
            if points := curve(records, tag):
                steps, values = zip(*thinned(points), strict=True)
                lines.append(line(label, steps, values, colour, dash=dash))
        is_constant = len({value for each in lines for value in each["y"]}) == 1 and len(lines[0]["y"]) > 1
        if lines and not (is_constant and tag in _DULL_IF_CONSTANT):
            middle = (min(each["x"][0] for each in lines) + max(each["x"][-1] for each in lines)) / 2
            shapes = [facing(mark, middle) for mark in marks.get(tag, [])]
            charts.append(Chart(TITLES.get(tag, tag), lines, {"shapes": shapes}, 200))
    return charts
