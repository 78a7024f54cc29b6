"""Draw a Pong run's learning curve, and say when the mean of its latest 20 or more games first reached +18.

python -m benchmarks.pong_curve RUN_DIR FILE.png
"""

import argparse
from itertools import pairwise

from matplotlib.figure import Figure

from a3c.tracking import RunFolder

GAMES, GOAL = 20, 18.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir")
    parser.add_argument("picture")
    args = parser.parse_args()
    records = [record for record in RunFolder(args.run_dir).read_history() if "episode/reward" in record]
    counts = [int(after - before) for before, after in pairwise([0, *(record["episode/count"] for record in records)])]

    # A record holds only the mean of its games, so the window is the fewest whole records that hold enough of them.
    means = []
    for last in range(len(records)):
        first = next((first for first in range(last, -1, -1) if sum(counts[first : last + 1]) >= GAMES), 0)
        window = range(first, last + 1)
        means.append(
            sum(records[at]["episode/reward"] * counts[at] for at in window) / sum(counts[at] for at in window)
        )
    minutes = [record["time/train_seconds"] / 60 for record in records]
    reached = next((at for at, mean in enumerate(means) if mean >= GOAL), None)
    if reached is not None:
        print(f"{means[reached]:+.1f} after {minutes[reached]:.1f} minutes and {records[reached]['env_steps']:,} steps")
    print(f"At the end: {means[-1]:+.1f} after {minutes[-1]:.1f} minutes and {records[-1]['env_steps']:,} steps")

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(minutes, means)
    axes.axhline(GOAL, color="grey", linestyle=":")
    axes.set(xlabel="minutes of training", ylabel=f"mean score of {GAMES} games", ylim=(-21, 21))
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
