"""The files that a backtest leaves: trades.csv, equity.csv and backtest.json."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from a3c.tracking.files import write_atomically
from a3c.trading.assessment import Assessment
from a3c.trading.metrics import drawdowns
from a3c.trading.storage import BACKTEST_FILE, save_backtest
from a3c.user_text import spreadsheet_text
from a3c_envs.trading.ledger import Floats
from a3c_envs.trading.market import Rows
from a3c_envs.trading.split import iso_times

TRADE_COLUMNS = ("date", "ticker", "from_position", "to_position", "price", "shares", "cost", "equity")
CHART_POINTS = 1200
CHARTED_TICKERS = 24


def write_outputs(
    folder: Path, assessment: Assessment, result: dict[str, Any], seeds: Mapping[int, Floats] | None = None
) -> None:
    """`seeds` holds each plan's own equity, when the assessment is of one plan a seed."""
    low, median, high = assessment.random_band
    equities = {
        "agent": assessment.agent.equity,
        "buy_and_hold": assessment.buy_and_hold.equity,
        "moving_average": assessment.moving_average.equity,
        "cash": assessment.cash.equity,
        "random_low": low,
        "random_median": median,
        "random_high": high,
    } | {f"seed_{seed}": equity for seed, equity in (seeds or {}).items()}
    columns = [iso_times(assessment.period.times), *(equity.tolist() for equity in equities.values())]
    _write_csv(folder / "equity.csv", ["date", *equities], zip(*columns, strict=True))
    if seeds is None:
        _write_csv(folder / "trades.csv", TRADE_COLUMNS, sorted(_trades(assessment, 0)))
    else:
        rows = sorted((*row, seed) for plan, seed in enumerate(seeds) for row in _trades(assessment, plan))
        _write_csv(folder / "trades.csv", [*TRADE_COLUMNS, "seed"], rows)
    save_backtest(folder, result, _curves(assessment, equities))


def remove_outputs(folder: Path) -> None:
    for name in ("equity.csv", "trades.csv", BACKTEST_FILE):
        (folder / name).unlink(missing_ok=True)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def _trades(assessment: Assessment, plan: int) -> Iterator[tuple[Any, ...]]:
    """Shares, cost and equity are those of an account that began with 1 unit of money."""
    period = assessment.period
    dates = np.array(iso_times(period.times))
    for bars, slots, account in zip(period.excerpts, period.slots, assessment.agent.statements[plan], strict=True):
        rows = np.flatnonzero(account.traded)
        value = account.traded[rows] * np.append(1.0, account.equity)[rows]
        price = bars.open[period.traded][rows]
        columns = [
            np.append(0.0, account.position)[rows],
            account.position[rows],
            price,
            value / price,
            np.abs(value) * assessment.costs.rate,
            account.equity[rows],
        ]
        for date, numbers in zip(dates[slots[rows]].tolist(), np.stack(columns, axis=1).tolist(), strict=True):
            yield date, spreadsheet_text(bars.ticker), *numbers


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
        "tickers": [_ticker_curves(assessment, index) for index in range(min(len(period.tickers), CHARTED_TICKERS))],
    }


def _ticker_curves(assessment: Assessment, index: int) -> dict[str, Any]:
    bars, traded = assessment.period.excerpts[index], assessment.period.traded
    position = np.mean([plan[index].position for plan in assessment.agent.statements], axis=0)
    starts, ends = _buckets(len(position))
    return {
        "ticker": bars.ticker,
        "dates": iso_times(bars.times[traded][ends]),
        "close": _compact(bars.close[traded][ends]),
        "position": _compact(np.add.reduceat(position, starts) / (ends - starts + 1)),
    }


def _buckets(bars: int) -> tuple[Rows, Rows]:
    """The first and last bar behind each point of a chart."""
    edges = np.linspace(0, bars, min(bars, CHART_POINTS) + 1).round().astype(np.int64)
    return edges[:-1], edges[1:] - 1


def _compact(values: Floats) -> list[float]:
    return [float(f"{value:.7g}") for value in values.tolist()]
