"""Does a config find a planted signal, and nothing in a random walk?

python -m benchmarks.trading_signal noise ar+0.3 ar-0.3 ar+0.1 trend30 trend90 --seeds 10
python -m benchmarks.trading_signal noise ar+0.1 trend45 --config a3c_portfolio --tickers 12 --market 0.02

Each seed has its own prices and its own training run. Words with `=` are config overrides.
"""

import argparse
import re
import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import a3c
from a3c.config import parse_overrides
from a3c.trading.data.loading import load_dataset
from a3c.trading.simulation.kinds import simulation_of
from a3c.trading.simulation.metrics import returns_of, sharpe
from a3c.trading.simulation.portfolio import Portfolio, limits_of
from a3c_envs.portfolio.allocation import within_limits
from a3c_envs.synthetic import generate_prices, write_csv
from benchmarks import other_signals
from benchmarks.other_signals import Planted

TREND = 0.15
"""The drift as a share of a bar's volatility, which gives the rule that knows it a Sharpe ratio near 2.3."""


def plant(signal: str, seed: int, tickers: int = 1, market: float = 0.0) -> Planted:
    if signal in other_signals.SIGNALS:
        return other_signals.generate(signal, seed, tickers)
    if not (match := re.fullmatch(r"noise|ar(?P<ar>[-+][\d.]+)|trend(?P<bars>\d+)", signal)):
        raise SystemExit(f"{signal}: name noise, ar+0.3, trend45 or the like, or {', '.join(other_signals.SIGNALS)}")
    autocorrelation, bars = float(match["ar"] or 0), int(match["bars"] or 1)
    options: dict[str, Any] = {"autocorrelation": autocorrelation, "trend": TREND * (bars > 1), "trend_bars": bars}
    options |= {"seed": seed, "tickers": tickers}
    # The informed rule even knows which part of each move was the ticker's own.
    logs = [np.log(own.close) for own in generate_prices(**options)]
    changes = [log - np.append(np.full(bars, log[0]), log[:-bars]) for log in logs]
    expected = [np.sign(change) if bars > 1 else autocorrelation * change for change in changes]
    return Planted(generate_prices(**options, market=market), expected, [])


def informed_sharpe(config: a3c.Config, planted: Planted, test_start: str) -> float:
    """Return the Sharpe ratio, after the same costs, of the rule that knows the signal.

    An account takes the side of the expected return, in inverse proportion to the variance, and whole on the calmest
    quarter of the bars. A portfolio weights each ticker by the expected return, relative to the others.
    """
    simulation = simulation_of(config, load_dataset(config.data, config.trading), "test", test_start, None)
    order = [[bars.ticker for bars in planted.prices].index(ticker) for ticker in simulation.period.tickers]
    decisions = slice(-len(simulation.period.times) - 1, -1)
    expected = np.array(planted.expected)[order, decisions]
    plan = np.sign(expected)
    if planted.risks:
        plan *= np.minimum(np.quantile(planted.risks, 0.25) / np.array(planted.risks)[order, decisions], 1) ** 2
    if isinstance(simulation, Portfolio):
        limits, lead = limits_of(config), (expected - expected.mean(0)).T
        lead = lead if limits.short else lead.clip(0)
        plan = within_limits(lead / np.abs(lead).sum(1, keepdims=True).clip(1e-12), limits).T
    return sharpe(returns_of(simulation.run([list(plan)]).equity), simulation.period.bars_per_year)


def trial(name: str, planted: Planted, seed: int, overrides: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """Train on one planted signal. Returns the run's summary, and the Sharpe ratio of the informed rule."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(planted.prices, prices := Path(folder, "prices.csv"))
        files: dict[str, Any] = {"data.path": prices, "run_dir": Path(folder, "run")}
        files["data.trusted_features"] = planted.trusted
        if planted.context:
            write_csv(planted.context, files.setdefault("data.context", Path(folder, "context.csv")))
        config = a3c.load_config(name, {"seed": seed, "log.console": False} | files | overrides)
        summary = a3c.train(config).summary
        return summary, informed_sharpe(config, planted, summary["split"]["test_start"])


def _row(signal: str, trials: list[tuple[dict[str, Any], float]]) -> str:
    def each(values: Iterable[float], digits: int = 0) -> str:
        values = list(values)
        return (
            f"{', '.join(f'{value:z.{digits}f}' for value in values)} (median {statistics.median(values):z.{digits}f})"
        )

    def mean(key: str) -> str:
        return f"{statistics.fmean(summary[key]['sharpe'] for summary, _ in trials):z.2f}"

    summaries, informed = [summary for summary, _ in trials], statistics.fmean(informed for _, informed in trials)
    cells = [signal, each((summary["test"]["sharpe"] for summary in summaries), 1), mean("test"), mean("ridge")]
    share = f"{statistics.fmean(summary['test']['sharpe'] for summary in summaries) / informed:.0%}" if informed else ""
    cells += [
        f"{informed:.2f}",
        share,
        f"{statistics.median(summary['test']['turnover'] for summary in summaries):.1f}",
    ]
    cells += [str(sum(bool(summary["evidence"]["fallback"]) for summary in summaries))]
    cells += [str(sum(summary["verdict"]["outcome"] == "edge" for summary in summaries))]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="+", metavar="SIGNAL")
    parser.add_argument("--config", default="a3c_stock")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tickers", type=int, default=1)
    parser.add_argument("--market", type=float, default=0.0, help="volatility of the move that all tickers share")
    args = parser.parse_intermixed_args()
    overrides = parse_overrides(word for word in args.words if "=" in word)
    print("| Signal | Sharpe ratio, by seed | Mean | Ridge | Informed | Share | Turnover | Fell back | `edge` |")
    print("|---" * 9 + "|")
    for signal in (word for word in args.words if "=" not in word):
        seeds = range(args.first_seed, args.first_seed + args.seeds)
        trials = [trial(args.config, plant(signal, seed, args.tickers, args.market), seed, overrides) for seed in seeds]
        print(_row(signal, trials), flush=True)


if __name__ == "__main__":
    main()
