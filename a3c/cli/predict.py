"""Print each ticker's target position for the next open."""

import argparse
import json
from pathlib import Path
from typing import Any

from a3c.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path, help="the folder of a trading run")
    parser.add_argument("--data", metavar="PATH", help="a price file or folder; by default the run's own, as it is now")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(args: argparse.Namespace) -> int:
    from a3c.config import parse_overrides
    from a3c.tracking import RunFolder

    overrides = parse_overrides(args.overrides)
    if refused := [key for key in overrides if not key.startswith("data.") or key in ("data.path", "data.features")]:
        raise InputError(f"{refused[0]} cannot change after training; predict takes --data and keys that help read it")
    folder = RunFolder(args.run_dir)
    config = folder.read_config(needs=("env", "data", "trading"))

    from a3c.policy import load_policy
    from a3c.trading.tables import Table
    from a3c.trading.task import require_trading
    from a3c.trading.terminal import print_table
    from a3c.trading.trained_agent import predict

    require_trading(config, f"{args.run_dir} is not a trading run")
    rows = predict(config.updated(overrides), load_policy(folder.path), folder.path, args.data)
    if args.json:
        print(json.dumps(rows, indent=2))
    else:
        header = ["Ticker", "Last bar", "Close", "Held", "Target", "At the next open"]
        title = "Positions as fractions of each ticker's equity"
        print_table(Table(title, header, [_cells(row) for row in rows]), max_rows=None)
    return 0


def _cells(row: dict[str, Any]) -> list[str]:
    known = [row["ticker"] + (" (unseen)" if row["unseen"] else ""), row["as_of"], f"{row['close']:.8g}"]
    held, target = row["position"], row["target"]
    if target is None:
        return [*known, "", "", "too few bars"]
    if row["ruined"]:
        return [*known, "0", "0", "ruined in the backtest"]
    return [*known, f"{held:g}", f"{target:g}", "hold" if target == held else "buy" if target > held else "sell"]
