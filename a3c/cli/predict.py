"""Print each ticker's target position, and with `--holdings` the orders that reach it."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from a3c.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path, help="a trading run, or a folder of --seeds or of a walk-forward")
    parser.add_argument("--data", metavar="PATH", help="a price file or folder; by default the run's own, as it is now")
    parser.add_argument("--holdings", metavar="FILE", type=Path, help="a CSV of ticker,shares, with a row for cash")
    parser.add_argument("--as-of", metavar="DATE", help="act as on this date or time, and leave out later bars")
    parser.add_argument(
        "--lot",
        metavar="[TICKER=]SIZE",
        type=_lot,
        action="append",
        default=[],
        help="order multiples of this many shares (default 1; 0 allows any fraction); repeat it for single tickers",
    )
    parser.add_argument("--out", metavar="FILE", type=Path, help="write the orders to this CSV file")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def _lot(text: str) -> tuple[str, float]:
    ticker, _, size = text.rpartition("=")
    try:
        return ticker, float(size)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 100 or BTC=0.001") from None


def run(args: argparse.Namespace) -> int:
    if args.out:
        _remove_old_orders(args)

    from a3c.config import parse_overrides
    from a3c.reporting.terminal import print_table
    from a3c.reporting.writing import Table
    from a3c.trading.serving.agents import agents_in
    from a3c.trading.serving.lots import OTHERS
    from a3c.trading.serving.prediction import prediction_of
    from a3c.trading.simulation.kinds import simulation_class

    folder, lots = args.run_dir.expanduser(), {ticker or OTHERS: size for ticker, size in args.lot}
    agents = agents_in(folder, parse_overrides(args.overrides))
    prediction = prediction_of(agents, folder, args.data, args.holdings, args.as_of, lots)
    rows, config = prediction.rows, agents[0].config
    if args.out:
        prediction.write_orders(args.out)
    if args.json:
        print(json.dumps(rows, indent=2))
    else:
        columns = {"Ticker": _name, "Last bar": "as_of", "Close": "close", "Shares": "shares", "Held": "position"}
        when = "At this close" if config.trading.fill == "close" else "At the next open"
        columns |= {"Target": "target", when: _action, "Trained agent": "trained_agent_target"}
        shown = {name: key for name, key in columns.items() if callable(key) or any(key in row for row in rows)}
        title = f"Positions as fractions of {simulation_class(config).equity_is}"
        title += f", the mean of {len(agents)} agents" if len(agents) > 1 else ""
        print_table(
            Table(title, list(shown), [[_cell(row, key) for key in shown.values()] for row in rows]), max_rows=None
        )
    for label, remarks in (("Note", prediction.notes), ("warning", prediction.warnings)):
        for remark in remarks:
            print(f"{label}: {remark}", file=sys.stderr)
    return 0


def _remove_old_orders(args: argparse.Namespace) -> None:
    """Remove the file of `--out` first, so that a job which fails today cannot leave yesterday's orders to be sent."""
    if args.holdings is None:
        raise InputError("--out writes orders, which need --holdings")
    out = args.out.expanduser()
    if any(given and Path(given).expanduser().resolve() == out.resolve() for given in (args.holdings, args.data)):
        raise InputError(f"--out: {args.out} is also an input; name another file")
    try:
        if out.is_file():
            out.unlink()
    except OSError as error:
        raise InputError(f"--out: cannot replace {args.out}: {error.strerror}") from None


def _cell(row: dict[str, Any], key: Any) -> str:
    value = key(row) if callable(key) else row.get(key)
    if isinstance(value, float):
        return f"{value:z.8g}" if key in ("close", "shares") else f"{round(value, 4):zg}"
    return value or ""


def _name(row: dict[str, Any]) -> str:
    return f"{row['ticker']} (unseen)" if row["unseen"] else str(row["ticker"])


def _action(row: dict[str, Any]) -> str:
    if row["target"] is None:
        return "no order: its bars have stopped" if row["stopped"] else "too few bars"
    if row["ruined"]:
        return "ruined in the backtest"
    if row["stale"]:
        return "no order: its price is stale"
    change = row.get("order", row["target"] - row["position"])
    amount = f" {abs(change):,.12g}" if "order" in row else ""
    return f"{'buy' if change > 0 else 'sell'}{amount}" if change else "hold"
