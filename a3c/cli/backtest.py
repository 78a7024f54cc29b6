"""Put a rule of your own, or a file of weights, through the ledger and the verdict."""

import argparse

from a3c.support.streams import only_results_on_stdout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", metavar="RULE", help="module:function, or a file of weights by date and ticker")
    parser.add_argument("--config", metavar="FILE", help="a trading config file or a shipped name (a3c_portfolio)")
    parser.add_argument("--data", metavar="PATH", help="a price file or folder, in place of data.path")
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(args: argparse.Namespace) -> int:
    from a3c.config import load_config, parse_overrides
    from a3c.tracking.run_folder import to_json
    from a3c.trading.backtesting import backtest
    from a3c.trading.reporting.terminal import print_result

    overrides = parse_overrides(args.overrides)
    with only_results_on_stdout(args.json):
        result = backtest(args.rule, load_config(args.config, overrides) if args.config else overrides, data=args.data)
    summary = result.summary | {"output_dir": str(result.run_dir)}
    if args.json:
        print(to_json(summary))
    else:
        print_result(summary)
    return 0
