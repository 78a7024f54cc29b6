"""Does a config find a planted signal, and nothing in a random walk?

python benchmarks/trading_signal.py --autocorrelation 0.3 -0.3 --seeds 10
python benchmarks/trading_signal.py --autocorrelation 0 --seeds 20

Each seed has its own prices and its own training run. Other words are config overrides.
"""

import argparse
import tempfile
from typing import Any

import numpy as np

import a3c
from a3c.config import parse_overrides
from a3c.trading.backtest import Period, run_plans
from a3c.trading.data import load_dataset, rules_of
from a3c.trading.metrics import returns_of, sharpe


def informed_sharpe(config: a3c.Config, test_start: str) -> float:
    """The test Sharpe ratio, after the same costs, of holding sign(autocorrelation * last return)."""
    assert config.trading.synthetic is not None
    direction = np.sign(config.trading.synthetic.autocorrelation)
    period = Period(load_dataset(config.data, config.trading).prices, 1, test_start, None)
    plan = [direction * np.sign(np.diff(bars.close))[:-1] for bars in period.excerpts]
    equity = run_plans(period, [plan], rules_of(config.trading).costs).equity
    return sharpe(returns_of(equity), period.bars_per_year)


def trial(name: str, autocorrelation: float, seed: int, overrides: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """A run's summary, and the Sharpe ratio of the rule that knows the signal."""
    with tempfile.TemporaryDirectory() as folder:
        prices = {"trading.synthetic.autocorrelation": autocorrelation, "trading.synthetic.seed": seed}
        config = a3c.load_config(name, {"seed": seed, "run_dir": folder, "log.console": False} | prices | overrides)
        summary = a3c.train(config).summary
    return summary, informed_sharpe(config, summary["split"]["test_start"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", default="a3c_stock")
    parser.add_argument("--autocorrelation", type=float, nargs="+", default=[0.3, -0.3, 0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    args, words = parser.parse_known_args()
    print("autocorrelation  seed  agent  informed  share  buy-and-hold  seconds  verdict")
    for autocorrelation in args.autocorrelation:
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            summary, informed = trial(args.config, autocorrelation, seed, parse_overrides(words))
            agent = summary["test"]["sharpe"]
            share = f"{agent / informed:.0%}" if informed else "-"
            print(
                f"{autocorrelation:15g} {seed:5} {agent:6.2f} {informed:9.2f} {share:>6}"
                f" {summary['buy_and_hold']['sharpe']:13.2f} {summary['train_seconds']:8.1f}"
                f"  {summary['verdict']['outcome']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
