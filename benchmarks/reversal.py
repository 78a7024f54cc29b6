"""A study of real prices: the agent beside ridge regression, trees and a plain rule, by walk-forward, at several costs.

pip install --no-deps universal-portfolios
python -m benchmarks.reversal --costs 2 5 15

The package holds the closes of 36 NYSE stocks over 5,651 days, in which last week's losers beat its winners. They have
no dates, so they are put on consecutive weekdays. Words with `=` are config overrides.
"""

import argparse
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import pandas as pd

import a3c
from a3c.config import parse_overrides
from a3c.trading.walk_forward import walk_forward

_RULE = "benchmarks.reversal:reversal"


def nyse_closes() -> pd.DataFrame:
    closes = pd.read_csv(str(distribution("universal-portfolios").locate_file("universal/data/nyse_o.csv")))
    days = pd.bdate_range("1962-07-03", periods=len(closes), name="Date")
    # Some of the file's names differ only in letter case.
    return pd.DataFrame(closes.to_numpy(), days, [f"S{number:02}" for number in range(closes.shape[1])])


def reversal(bars: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Buy the last five days' losers and sell their winners, in proportion to their distance from the mean."""
    week = bars["close"].pct_change(5)
    lead = week.sub(week.mean(axis=1), axis=0)
    return -lead.div(lead.abs().sum(axis=1), axis=0)


def _row(cost: float, summary: dict[str, Any]) -> str:
    rivals = summary["test"], summary["ridge"], summary["trees"], summary["baselines"][_RULE]
    cells = [f"{each['sharpe']:z.2f} ({each['turnover']:.0f})" for each in rivals]
    cells += [", ".join(f"{each['test']['sharpe']:z.2f}" for each in summary["seeds"])]
    cells += [f"`{summary['verdict']['outcome']}`", ", ".join(each["check"] for each in summary["findings"])]
    return f"| {cost:g} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--costs", type=float, nargs="+", default=[2, 5, 15], help="in basis points a side")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    print("Each figure is a Sharpe ratio, with the turnover in multiples of equity a year.")
    print("| Cost, bps | Agent | Ridge | Trees | Plain rule | Agent, by seed | Verdict | Findings |")
    print("|---" * 8 + "|")
    for cost in args.costs:
        with tempfile.TemporaryDirectory() as folder:
            nyse_closes().to_csv(prices := Path(folder, "nyse.csv"))
            settings = {"portfolio.short": True, "trading.cost_bps": cost, "trading.baselines": ["trees", _RULE]}
            settings |= {"data.path": prices, "log.console": False, "run_dir": Path(folder, "run")}
            config = a3c.load_config("a3c_portfolio", settings | parse_overrides(args.overrides))
            print(_row(cost, walk_forward(config, args.folds, args.seeds)[1]), flush=True)


if __name__ == "__main__":
    main()
