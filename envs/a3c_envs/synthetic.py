"""Daily prices with a known signal, to check that an agent finds what is there and nothing more.

python -m a3c_envs.synthetic prices.csv --autocorrelation -0.3
"""

import argparse
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from a3c_envs.prices import PriceSeries

OVERNIGHT_SHARE = 0.1
"""The share of a return's unpredictable variance that arrives between a close and the next open."""


def generate_prices(
    *, autocorrelation: float = 0.3, volatility: float = 0.015, bars: int = 8000, tickers: int = 1, seed: int = 0
) -> list[PriceSeries]:
    """Independent tickers whose log returns are an AR(1) process with no drift; `autocorrelation=0` is a random walk.

    The rule that knows the signal holds `sign(autocorrelation * last return)`. Nothing else predicts anything.
    """
    if not (abs(autocorrelation) < 1 and volatility > 0 and bars >= 2 and tickers >= 1):
        raise ValueError("needs an autocorrelation between -1 and 1, a volatility above 0, two bars and a ticker")
    times = np.busday_offset(np.datetime64("1990-01-01"), np.arange(bars)).astype("datetime64[us]")
    noise = volatility * np.sqrt(1 - autocorrelation**2)
    prices = []
    for number in range(1, tickers + 1):
        random = np.random.default_rng([seed, number])
        gaps = random.normal(0, noise * np.sqrt(OVERNIGHT_SHARE), bars)
        shocks = gaps + random.normal(0, noise * np.sqrt(1 - OVERNIGHT_SHARE), bars)
        returns = np.fromiter(accumulate(shocks, lambda last, shock: autocorrelation * last + shock), np.float64)
        close = 100 * np.exp(returns.cumsum())
        opens = close * np.exp(gaps - returns)
        above, below = np.exp(np.abs(random.normal(0, volatility / 3, (2, bars))))
        prices.append(
            PriceSeries(
                ticker=f"SYN{number}",
                times=times,
                open=opens,
                high=np.maximum(opens, close) * above,
                low=np.minimum(opens, close) / below,
                close=close,
                raw_close=close,
                volume=np.round(random.lognormal(13, 0.3, bars)),
            )
        )
    return prices


def write_csv(prices: Sequence[PriceSeries], path: str | Path) -> None:
    """Write generated prices as one long CSV file."""
    lines = ["Ticker,Date,Open,High,Low,Close,Volume"]
    for bars in prices:
        volume = np.zeros(len(bars.times)) if bars.volume is None else bars.volume
        numbers = np.stack([bars.open, bars.high, bars.low, bars.close, volume], axis=1).tolist()
        for day, row in zip(np.datetime_as_string(bars.times, "D"), numbers, strict=True):
            lines.append(",".join([bars.ticker, day, *map(repr, row)]))
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m a3c_envs.synthetic", description="Write synthetic daily prices.")
    parser.add_argument("path", help="the CSV file to write")
    parser.add_argument("--autocorrelation", type=float, default=0.3, help="of returns, at lag one; 0 is a random walk")
    parser.add_argument("--volatility", type=float, default=0.015, help="standard deviation of a bar's log return")
    parser.add_argument("--bars", type=int, default=8000)
    parser.add_argument("--tickers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    path = options.pop("path")
    try:
        write_csv(generate_prices(**options), path)
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
