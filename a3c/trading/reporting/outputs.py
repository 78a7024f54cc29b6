"""The files that a backtest leaves: trades.csv, equity.csv, weights.csv and backtest.json.

The last holds the figures and curves, from which the report can be drawn without the price files.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from a3c.errors import InputError
from a3c.support.user_text import spreadsheet_text
from a3c.tracking.files import csv_text, write_atomically
from a3c.tracking.run_folder import to_json
from a3c.trading.judging.assessment import Assessment
from a3c.trading.simulation.metrics import drawdowns, rolling_sharpe
from a3c_envs.arrays import Floats, Rows
from a3c_envs.trading.split import calendar, iso_times

TRADE_COLUMNS = ("date", "ticker", "from_position", "to_position", "price", "shares", "cost", "equity")
CHART_POINTS = 2000
CHARTED_TICKERS = 24
_CHARTED_WEIGHTS = 150_000
_FEWEST_ROLLING_BARS = 10
BACKTEST_FILE, WEIGHTS_FILE = "backtest.json", "weights.csv"
FORMAT_VERSION = 1


class Tested(TypedDict):
    """The checkpoint that `evaluate` was given."""

    name: str
    env_steps: int


def load_backtest(folder: Path) -> dict[str, Any] | None:
    """Return the stored `result` and `curves`, or None if the test dates have not been run."""
    path = folder / BACKTEST_FILE
    if not path.is_file():
        return None
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        document = None
    if not isinstance(document, dict) or document.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} is damaged, or was written by a newer version of a3c")
    return document


def write_outputs(
    folder: Path,
    assessment: Assessment,
    result: dict[str, Any],
    seeds: Mapping[int, Floats] | None = None,
    checkpoint: Tested | None = None,
) -> None:
    """Write the files. In a walk-forward, the assessment has a plan for each seed, and `seeds` their equities."""
    low, median, high = assessment.random_band
    others = {name: backtest.equity for name, backtest in assessment.backtests.items() if name != "test"}
    equities = {
        "agent": assessment.agent.equity,
        **{name: others.pop(name) for name in ("buy_and_hold", "moving_average", "cash")},
        **{"random_low": low, "random_median": median, "random_high": high},
        **{f"seed_{seed}": equity for seed, equity in (seeds or {}).items()},
        **others,
        **{name: backtest.equity for name, backtest in assessment.own_baselines.items()},
        **({} if assessment.benchmark_equity is None else {"benchmark": assessment.benchmark_equity}),
    }
    columns = [iso_times(assessment.period.times), *(equity.tolist() for equity in equities.values())]
    write_atomically(folder / "equity.csv", csv_text(["date", *equities], zip(*columns, strict=True)).encode())
    if seeds is None:
        trades = csv_text(TRADE_COLUMNS, sorted(_trades(assessment, 0)))
        write_atomically(folder / WEIGHTS_FILE, _weights_text(assessment).encode())
    else:
        rows = sorted((*row, seed) for plan, seed in enumerate(seeds) for row in _trades(assessment, plan))
        trades = csv_text([*TRADE_COLUMNS, "seed"], rows)
    write_atomically(folder / "trades.csv", trades.encode())
    stored = {"result": result, "curves": _curves(assessment, equities), "checkpoint": checkpoint}
    write_atomically(folder / BACKTEST_FILE, to_json({"format_version": FORMAT_VERSION, **stored}).encode())


def remove_outputs(folder: Path) -> None:
    for name in ("equity.csv", "trades.csv", WEIGHTS_FILE, BACKTEST_FILE):
        (folder / name).unlink(missing_ok=True)


def _weights_text(assessment: Assessment) -> str:
    """Return weights.csv, in the form that `backtest` takes: each row has the date on which its orders were given."""
    period, weights = assessment.period, (assessment.agent.weights() + 0.0).tolist()
    rows = ([date, *row] for date, row in zip(iso_times(period.decided_at), weights, strict=True))
    return csv_text(["date", *map(spreadsheet_text, period.tickers)], rows)


def _trades(assessment: Assessment, plan: int) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of trades.csv. Shares, cost and equity are those of an account that began with 1."""
    known = calendar(assessment.period.excerpts)
    dates = np.array(iso_times(known))
    for index, ticker in enumerate(map(spreadsheet_text, assessment.period.tickers)):
        _, times, *columns = assessment.agent.fills(plan, index)
        own = dates[known.searchsorted(times)].tolist()
        for date, numbers in zip(own, np.stack(columns, axis=1).tolist(), strict=True):
            yield date, ticker, *numbers


def _curves(assessment: Assessment, equities: Mapping[str, Floats]) -> dict[str, Any]:
    period = assessment.period
    starts, ends = _buckets(len(period.times))
    return {
        "dates": iso_times(period.times[ends]),
        "equity": {name: _compact(equity[ends]) for name, equity in equities.items()},
        "drawdown": {
            name: _compact(np.minimum.reduceat(drawdowns(equities[name]), starts))
            for name in ("agent", "buy_and_hold", "moving_average")
        },
        "rolling_sharpe": _rolling_sharpe(assessment, ends),
        "tickers": [_ticker_curves(assessment, index) for index in range(min(len(period.tickers), CHARTED_TICKERS))],
        "weights": _weights(assessment) if "equal_weight" in assessment.backtests else None,
    }


def _rolling_sharpe(assessment: Assessment, ends: Rows) -> dict[str, Any] | None:
    """Return the Sharpe ratios over a rolling year, or over a third of a test that is shorter than three years."""
    rate, backtests = (
        assessment.period.bars_per_year,
        {"agent": assessment.agent, "buy_and_hold": assessment.buy_and_hold},
    )
    bars = min(round(rate), len(assessment.period.times) // 3)
    if bars < _FEWEST_ROLLING_BARS:
        return None
    ratios = {name: rolling_sharpe(backtest.excess_returns, bars, rate) for name, backtest in backtests.items()}
    return {"bars": bars, **{name: _compact(values[ends[ends >= bars - 1]]) for name, values in ratios.items()}}


def _weights(assessment: Assessment) -> dict[str, Any]:
    period = assessment.period
    _, ends = _buckets(len(period.times), min(_CHARTED_WEIGHTS // len(period.tickers), CHART_POINTS))
    rows = []
    for index, slots in enumerate(period.slots):
        # Through a ticker's holiday, its last weight stands.
        latest = np.searchsorted(slots, ends, "right")
        weights = np.append(0.0, assessment.agent.positions(index).mean(0))[latest] * (ends <= slots[-1])
        rows.append(weights.round(4).tolist())
    return {"dates": iso_times(period.times[ends]), "by_ticker": rows}


def _ticker_curves(assessment: Assessment, index: int) -> dict[str, Any]:
    """Return one ticker's chart data. `gross` keeps a long seed and a short one from passing for flat."""
    bars, traded = assessment.period.excerpts[index], assessment.period.traded
    positions = assessment.agent.positions(index)
    _, ends = _buckets(positions.shape[1])
    return {
        "ticker": bars.ticker,
        "dates": iso_times(bars.times[traded][ends]),
        "close": _compact(bars.close[traded][ends]),
        "position": _compact(positions[:, ends].mean(0)),
        "gross": _compact(np.abs(positions[:, ends]).mean(0)),
    }


def _buckets(bars: int, points: int = CHART_POINTS) -> tuple[Rows, Rows]:
    """Return the indices of the first and last bar behind each point of a chart."""
    edges = np.linspace(0, bars, min(bars, points) + 1).round().astype(np.int64)
    return edges[:-1], edges[1:] - 1


def _compact(values: Floats) -> list[float]:
    return [float(f"{value:.7g}") for value in values.tolist()]
