"""The pages that set several runs side by side: a comparison, and a sweep's report."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from a3c.reporting.charts import BLUE, GREY, PALETTE, Chart, Figure, as_text, band, is_number, line, thinned
from a3c.reporting.learning_curves import curve
from a3c.reporting.writing import Link, Table, share_library, write_page
from a3c.support.user_text import brief, listed
from a3c.sweeps.comparison import Comparison, MeanCurve, mean_curve
from a3c.sweeps.results import leaderboard, outcome_in_words, stored_metric
from a3c.sweeps.state import Trial, is_tie, ranked, read_state
from a3c.tracking.run_folder import REPORT_FILE, RunFolder

_TEMPLATE = "sweeps/page.html"
_LONGEST_LABEL = 30


def comparison_tables(result: Mapping[str, Any]) -> list[Table]:
    groups = result["groups"]
    tables = [_score_table(result)]
    if keys := list(groups[0]["settings"]):
        settings = [[each["name"], *map(brief, each["settings"].values())] for each in groups]
        table = [["Group", *keys], *settings]
        if len(keys) > len(groups):  # transpose the table, so that its long side goes down the page
            table = [list(row) for row in zip(["Key", *keys], *settings, strict=True)]
        tables.append(Table("Settings that differ", table[0], table[1:]))
    return tables


def _score_table(result: Mapping[str, Any]) -> Table:
    """Where a score is that of `best.pt`, the table says so, and also gives the value at the end of training."""
    groups, metric = result["groups"], result["metric"]
    header = ["Group", "Mean (95% interval)", "Seeds", "Against the best"]
    rows = [[each["name"], _mean_text(each), str(each["seeds"]), _gap_text(each, result)] for each in groups]
    ends = [(each["mean"], each["last_logged"]) for each in groups if None not in (each["mean"], each["last_logged"])]
    if not ends:
        return Table(metric, header, rows)
    if metric.startswith("episode/") or all(is_tie(*pair) for pair in ends):
        return Table(f"Final {metric}", header, rows)
    for row, each in zip(rows, groups, strict=True):
        row.append("" if each["last_logged"] is None else brief(each["last_logged"]))
    return Table(f"{metric} of best.pt", [*header, "At the end of training"], rows)


def _mean_text(figure: Mapping[str, Any], style: str = ".4g") -> str:
    if figure["mean"] is None:
        return "no complete run"
    ends = [format(end, style) for end in figure["interval"] or []]
    return format(figure["mean"], style) + (f" ({' to '.join(ends)})" if ends else "")


def _tied_groups(result: Mapping[str, Any]) -> list[str]:
    """Name the groups that share the best mean, if there are several."""
    others = [each["name"] for each in result["groups"] if each["difference"] and not each["difference"]["mean"]]
    return [result["groups"][0]["name"], *others] if others else []


def _gap_text(group: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    if group["name"] in _tied_groups(result):
        return "tied for the best"
    if (gap := group["difference"]) is None:
        return "the best" if group is result["groups"][0] and group["scores"] and not result["unlike"] else ""
    words = {True: "more than the seeds' noise", False: "within the seeds' noise", None: "too few seeds to tell"}
    return f"{_mean_text(gap, '+.3g')}: {words[gap['exceeds_noise']]}"


def comparison_headline(result: Mapping[str, Any]) -> str:
    best, *others = result["groups"]
    if unlike := result["unlike"]:
        return (
            f"The groups are not ranked: they differ in {', '.join(unlike)}, so their scores measure different things."
        )
    if best["mean"] is None:
        return "No run has come to its end."
    if tied := _tied_groups(result):
        return f"No group is the best: {listed(tied)} tie, with {brief(best['mean'])}."
    verdicts = [each["difference"]["exceeds_noise"] for each in others if each["difference"]]
    if not verdicts:
        return f"{best['name']} scores {_mean_text(best)}, and there is no other score to compare it with."
    if all(verdicts):
        return f"{best['name']} is the best, by more than the seeds' noise."
    doubt = (
        "its lead is within the seeds' noise" if False in verdicts else "it takes two seeds a group to rule out luck"
    )
    return f"{best['name']} has the best mean, but {doubt}."


def _mean_traces(name: str, mean: MeanCurve, colour: str) -> list[Figure]:
    x, shading = mean.x.tolist(), []
    if mean.interval is not None:
        low, high = mean.interval.tolist()
        shading = band(name, x, low, high, colour, showlegend=False)
    return [*shading, line(name, x, mean.mean.tolist(), colour, 2, legendgroup=name)]


def write_comparison(comparison: Comparison, path: Path) -> Path:
    result, charts = comparison.result(), []
    for across, name in (("env_steps", "env steps"), ("time/train_seconds", "seconds of training")):
        traces: list[Figure] = []
        for group, colour in zip(comparison.groups, PALETTE, strict=False):
            if mean := mean_curve((run.records for run in group.runs), comparison.metric, across):
                traces += _mean_traces(group.name, mean, colour)
        if traces:
            charts.append(Chart(f"{comparison.metric}, by {name}", traces, {"showlegend": True}, 300))
    aside = "Curves are means over each group's runs, with 95% bootstrap intervals, which are too narrow under five "
    aside += (
        "seeds. A run that ended sooner counts with its last value. The table's intervals are Student's and Welch's."
    )
    aside += f" Only the best {len(PALETTE)} groups are drawn." * (len(comparison.groups) > len(PALETTE))
    runs = sum(len(group.runs) for group in comparison.groups)
    values = {
        "name": "Comparison",
        "outcome": "",
        "headline": comparison_headline(result),
        "facts": {
            "Metric": f"{result['metric']}, to {result['goal']}",
            "Runs": f"{runs} in {len(result['groups'])} groups",
        },
        "warnings": result["warnings"],
        "tables": comparison_tables(result),
        "charts": charts,
        "small_charts": [],
        "aside": aside,
    }
    return write_page(path, _TEMPLATE, values)


def write_sweep_report(folder: Path) -> Path:
    state = read_state(folder)
    metric, sign = stored_metric(folder, state)
    trials = ranked(state.trials, sign)
    scored = [trial for trial in trials if trial.score is not None]
    share_library(folder)  # a trial that ran on another node left its copy there
    statuses = [trial.status for trial in trials]
    values = {
        "name": folder.resolve().name,
        "outcome": "",
        "headline": outcome_in_words(trials, sign),
        "facts": {
            "Metric": f"{metric}, to {'maximize' if sign > 0 else 'minimize'}",
            "Trials": ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)),
            "Time": f"{sum(trial.seconds for trial in trials):,.0f} s",
        },
        "warnings": [f"Trial {trial.number} failed: {trial.error}" for trial in trials if trial.status == "failed"][:5],
        "tables": [_linked_leaderboard(folder, trials, metric)],
        "charts": _best_curves(folder, scored, metric),
        "small_charts": [_against_score(name, scored, metric) for name in (scored[0].values if scored else ())],
        "aside": "A hollow point is a trial that was stopped early. The best of many trials is flattered by luck.",
    }
    return write_page(folder / REPORT_FILE, _TEMPLATE, values)


def _linked_leaderboard(folder: Path, trials: Sequence[Trial], metric: str) -> Table:
    """Link each trial to its report. Where trials have several seeds, each seed's score is a link of its own."""

    def linked(text: str, run: str) -> Link | str:
        return Link(text, run) if (folder / run / REPORT_FILE).exists() else text

    table = leaderboard(folder, trials, metric)
    has_seeds = any(trial.run_dirs[1:] for trial in trials)
    for trial, row in zip(trials, table.rows, strict=True):
        if has_seeds:
            scores = chain(map(brief, trial.seed_scores), repeat("no score"))
            row.insert(3, [linked(next(scores), run) for run in trial.run_dirs if (folder / run).is_dir()])
        elif trial.run_dirs:
            row[0] = linked(row[0], trial.run_dirs[0])
    if has_seeds:
        table.header.insert(3, "by seed")
    return table


def _best_curves(folder: Path, trials: Sequence[Trial], metric: str) -> list[Chart]:
    traces = []
    for trial, colour in zip(trials[:5], PALETTE, strict=False):
        name, histories = f"Trial {trial.number}", [RunFolder(folder / run).read_history() for run in trial.run_dirs]
        if len(trial.seed_scores) > 1 and (mean := mean_curve(histories, metric)):
            traces += _mean_traces(name, mean, colour)
        elif points := curve(histories[0], metric):
            steps, values = zip(*thinned(points), strict=True)
            traces.append(line(name, steps, values, colour))
    means = ", as means over their seeds with 95% intervals" * any(trial.seed_scores[1:] for trial in trials)
    return [Chart(f"{metric} of the best trials, by env steps{means}", traces, height=260)] if traces else []


def _against_score(name: str, trials: Sequence[Trial], metric: str) -> Chart:
    values, across = [trial.values[name] for trial in trials], dict[str, Any]()
    if not all(is_number(value) and not isinstance(value, bool) for value in values):
        texts = [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]
        short = {as_text(text): as_text(f"{text[:_LONGEST_LABEL]}…") for text in texts if len(text) > _LONGEST_LABEL}
        values = list(map(as_text, texts))
        across = {"type": "category", "categoryorder": "category ascending", "labelalias": short}
    elif min(values) > 0 and max(values) > 10 * min(values):
        across = {"type": "log", "tickformat": ".2~g"}
    is_whole = [trial.status == "finished" for trial in trials]
    points = {
        "x": values,
        "y": [trial.score for trial in trials],
        "text": [f"Trial {trial.number}, {trial.status}" for trial in trials],
        "mode": "markers",
        "marker": {
            "size": 9,
            "color": [BLUE if each else GREY for each in is_whole],
            "symbol": ["circle" if each else "circle-open" for each in is_whole],
        },
        "hovertemplate": "%{text}<br>%{x}: %{y}<extra></extra>",
    }
    return Chart(f"{metric} against {name}", [points], {"xaxis": across, "hovermode": "closest"})
