"""The time and peak memory of a whole portfolio run, by the number of tickers.

python -m benchmarks.portfolio_scaling [--tickers 30 100 300]
"""

import argparse

from benchmarks.measuring import measure_ours
from benchmarks.tables import print_header, print_row

_RUN = "a3c_portfolio portfolio.short=true trading.synthetic.autocorrelation=0.1 trading.synthetic.market=0.02"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tickers", type=int, nargs="+", default=[30, 100, 300])
    counts = parser.parse_args().tickers
    print_header("Tickers", "Training s", "Command s", "Peak MB")
    for count in counts:
        run = measure_ours(f"{_RUN} trading.synthetic.tickers={count}")
        print_row(str(count), f"{run.train_seconds:.1f}", f"{run.command_seconds:.1f}", f"{run.peak_megabytes:,.0f}")


if __name__ == "__main__":
    main()
