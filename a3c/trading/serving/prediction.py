"""`a3c.predict`: the targets and orders of a trained agent on the newest prices, and its record since its test."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from a3c.errors import InputError
from a3c.support.user_text import listed, printable, spreadsheet_text
from a3c.tracking.files import csv_text
from a3c.trading.serving.agents import agents_in
from a3c.trading.serving.freshness import as_it_was, lateness, time_now
from a3c.trading.serving.holdings import GivenHoldings, read_holdings
from a3c.trading.serving.lots import Lots, lot_sizes
from a3c.trading.serving.targets import Row, target_rows
from a3c.trading.serving.track_record import since_test
from a3c.trading.trained_agent import TrainedAgent, dataset_of
from a3c_envs.arrays import Times
from a3c_envs.prices.formats import Frames
from a3c_envs.trading.context import bar_length
from a3c_envs.trading.split import calendar, iso_time

logger = logging.getLogger("a3c")
_ORDER_COLUMNS = ("ticker", "side", "quantity", "close", "as_of")


@dataclass(frozen=True)
class Prediction:
    """What `predict` returns."""

    rows: list[Row]
    """One dict for each ticker, as `a3c predict --json` prints them."""
    since_test: dict[str, Any] | None
    """The agent's figures on the bars after its test, and whether they are as expected. None if there are none."""
    notes: list[str]
    warnings: list[str]
    """All the warnings, those of single tickers included."""

    @property
    def positions(self) -> pd.DataFrame:
        """The rows as a DataFrame by ticker, with each one's `position` and `target`."""
        return pd.DataFrame(self.rows).set_index("ticker").drop(columns="since_test")

    @property
    def orders(self) -> pd.DataFrame:
        """The orders by ticker, with their `side` and `quantity`. Sales come first, since they pay for purchases."""
        return pd.DataFrame(self._order_rows(), columns=list(_ORDER_COLUMNS)).set_index("ticker")

    def write_orders(self, path: str | os.PathLike[str]) -> None:
        """Write the orders as CSV. On a day with none, the file has only its header."""
        rows = [
            (spreadsheet_text(ticker), side, np.format_float_positional(quantity, trim="-"), *rest)
            for ticker, side, quantity, *rest in self._order_rows()
        ]
        try:
            Path(path).expanduser().write_bytes(csv_text(_ORDER_COLUMNS, rows).encode())
        except OSError as error:
            raise InputError(f"cannot write the orders to {path}: {error.strerror}") from None

    def _order_rows(self) -> list[tuple[str, str, float, float, str]]:
        if "order" not in self.rows[0]:
            raise InputError("there are no orders without holdings; to start from cash, give holdings={'cash': AMOUNT}")
        return [
            (row["ticker"], "buy" if row["order"] > 0 else "sell", abs(row["order"]), row["close"], row["as_of"])
            for row in sorted((row for row in self.rows if row["order"]), key=lambda row: row["order"] > 0)
        ]


def predict(
    run_dir: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | Frames | None = None,
    holdings: "GivenHoldings | None" = None,
    as_of: str | date | None = None,
    lots: Lots = 1,
    overrides: Mapping[str, Any] | None = None,
) -> Prediction:
    """Return each ticker's target position at the last close, and with `holdings` the orders that reach it.

    Args:
        run_dir: A trading run, or a folder of seeds or of a walk-forward, whose agents' targets are averaged.
        data: The newest prices, as a path, a DataFrame or a dict of them. None reads the run's own files again.
        holdings: The shares held by ticker, with the cash, as in `{"AAPL": 120, "cash": 25_000}`. It may also be a
            DataFrame or a file.
        as_of: The date or time to act as if it were. Later bars are left out. None is now.
        lots: The number of shares that an order must be a multiple of, for all tickers or by ticker. 0 allows any
            fraction. In a dict, `"*"` stands for the other tickers.
        overrides: The `data.*` keys that help to read the prices.

    Raises:
        InputError: Orders were asked for, and the prices are stale or too short for the risk rules.
    """
    folder = Path(run_dir).expanduser()
    prediction = prediction_of(agents_in(folder, overrides or {}), folder, data, holdings, as_of, lots)
    for warning in prediction.warnings:
        logger.warning("warning: %s", warning)
    return prediction


def prediction_of(
    agents: Sequence[TrainedAgent],
    folder: Path,
    data: str | os.PathLike[str] | Frames | None = None,
    holdings: "GivenHoldings | None" = None,
    as_of: str | date | None = None,
    lots: Lots = 1,
) -> Prediction:
    """Do as `predict` does, for the agents that were loaded from `folder`, and log nothing."""
    dataset = dataset_of(agents[0].config, agents[0].record, os.fspath(data) if isinstance(data, os.PathLike) else data)
    dataset, now = (dataset, time_now(dataset.prices)) if as_of is None else as_it_was(dataset, as_of)
    times, tickers = calendar(dataset.prices), [bars.ticker for bars in dataset.prices]
    held = None if holdings is None else read_holdings(holdings, tickers)
    warnings = _of_age(times, now, gives_orders=held is not None)
    over = times[-1] + bar_length(times)
    if agents[0].config.trading.fill == "close" and now >= over:
        warnings.append(
            f"the agent trades at the close that it decides on, and that of {iso_time(times[-1])} has passed;"
            " run this just before a close, with the latest prices as the last bar"
        )
    # A bar that one ticker has is due for the others, even if its time is not over.
    rows = target_rows(agents, dataset, max(now, over), held, lot_sizes(lots, tickers))
    record = since_test(folder, agents, dataset)
    notes = _fallback_notes(agents)
    if record:
        (warnings if record["is_as_expected"] is False else notes).append(record["sentence"])
    return Prediction([row | {"since_test": record} for row in rows], record, notes, warnings + _of_tickers(rows))


def _of_age(times: Times, now: np.datetime64, gives_orders: bool) -> list[str]:
    """Return the warnings about the age of the prices, or raise `InputError` if orders would come from stale ones."""
    late, last = lateness(times, now), iso_time(times[-1])
    if not late.is_stale:
        doubt = f"the last bar is of {last}; unless the market has been closed since, a newer one is missing"
        return [doubt] if late.missed else []
    problem = (
        f"the prices are stale: their last bar is of {last}, and by {now.astype('datetime64[m]')} there should be"
        f" {late.missed:,} more. Give newer prices, or --as-of {last} if that date is meant"
    )
    if gives_orders:
        raise InputError(problem)
    return [problem]


def _fallback_notes(agents: Sequence[TrainedAgent]) -> list[str]:
    if not (fallbacks := [agent.fallback for agent in agents if agent.fallback]):
        return []
    which = "The run" if len(agents) == 1 else f"Each of {len(fallbacks)} runs, of {len(agents)},"
    return [f"{which} {fallbacks[0]}, since nothing spoke for its trained agent."]


def _of_tickers(rows: Sequence[Row]) -> list[str]:
    tickers_by_warning = defaultdict(list)
    for row in rows:
        for warning in row["warnings"] + ["its bars have stopped, so it gets no target"] * row["stopped"]:
            tickers_by_warning[warning].append(row["ticker"])
    return [f"{listed(tickers)}: {printable(warning)}" for warning, tickers in tickers_by_warning.items()]
