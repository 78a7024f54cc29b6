"""Train a config on several seeds, and print every seed's result.

python -m benchmarks.learning a3c_cartpole --seeds 0-9 [key=value ...]
"""

import argparse
import statistics
import tempfile
import time

import a3c
from a3c.config import parse_overrides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("config")
    parser.add_argument("--seeds", default="0-4", help="first-last")
    parser.add_argument("--episodes", type=int, default=20, help="greedy evaluation episodes; 0 for none")
    args, words = parser.parse_known_args()
    first, _, last = args.seeds.partition("-")
    config = a3c.load_config(args.config, {"log.console": False} | parse_overrides(words))

    print(f"{args.config} {' '.join(words)}")
    print("| seed | status | env steps | training s | main process CPU s | last 100 | greedy |\n" + "|---" * 7 + "|")
    summaries = []
    for seed in range(int(first), int(last or first) + 1):
        with tempfile.TemporaryDirectory() as folder:
            began = time.process_time()
            summary = a3c.train(config.updated({"seed": seed, "run_dir": folder})).summary
            cpu = time.process_time() - began
            played = a3c.evaluate(folder, episodes=args.episodes, greedy=True) if args.episodes else None
            greedy = f"{played['mean_reward']:.1f}" if played else "-"
        summaries.append(summary)
        print(
            f"| {seed} | {summary['status']} | {summary['env_steps']:,} | {summary['train_seconds']:.1f} | {cpu:.1f} "
            f"| {summary['mean_reward'] or 0:.1f} | {greedy} |",
            flush=True,
        )
    solved = sum(summary["status"] == "solved" for summary in summaries)
    steps, seconds = (statistics.median(row[key] for row in summaries) for key in ("env_steps", "train_seconds"))
    print(f"solved {solved} of {len(summaries)}; median {steps:,.0f} steps, {seconds:.1f} s")


if __name__ == "__main__":
    main()
