"""Success on sparse goal tasks with and without hindsight relabelling. Prints the table of docs/goals.md.

python -m benchmarks.goals [--tasks NAME ...] [--seeds 11 12 13] [key=value ...]

Every run has default settings and one thread. The last two tasks need Gymnasium-Robotics (see that page).
"""

import argparse
import statistics
import tempfile
import time
from typing import Any, NamedTuple

import a3c
from a3c.config import parse_overrides
from benchmarks.tables import print_header, print_row


class Trial(NamedTuple):
    algo: str
    steps: int
    env: dict[str, Any]


TRIALS = {
    "Bit flipping, 20 bits": Trial("dqn", 100_000, {"id": "tests.goals.envs:Bits", "kwargs": {"bits": 20}}),
    "A point in four dimensions": Trial("sac", 30_000, {"id": "tests.goals.envs:Reach"}),
    "FetchReach": Trial("sac", 10_000, {"id": "gymnasium_robotics:FetchReach-v4"}),
    "PointMaze": Trial("sac", 50_000, {"id": "gymnasium_robotics:PointMaze_UMaze-v3"}),
}


def measure(trial: Trial, settings: dict[str, Any]) -> tuple[float, float]:
    """Return the last policy's success rate over 100 greedy episodes, and the CPU seconds that training took."""
    alone = {"workers.count": 0, "eval.time_share": 0, "log.console": False}
    own = {"algo": trial.algo, "total_steps": trial.steps, "env": trial.env}
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        a3c.train(alone | own | settings | {"run_dir": folder})
        seconds = time.process_time() - began
        return a3c.evaluate(folder, episodes=100, seed=10_000, greedy=True)["success_rate"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tasks", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
    args, words = parser.parse_known_args()
    print_header("Task", "Algorithm", "Steps", "CPU seconds", "Success", "With `hindsight=0`")
    for name in args.tasks:
        trial = TRIALS[name]
        relabelled, control = (
            [measure(trial, parse_overrides(words) | keys | {"seed": seed}) for seed in args.seeds]
            for keys in ({}, {f"{trial.algo}.hindsight": 0})
        )
        rates = (", ".join(f"{rate:.0%}" for rate, _ in runs) for runs in (relabelled, control))
        seconds = statistics.fmean(seconds for _, seconds in relabelled)
        print_row(name, trial.algo.upper(), f"{trial.steps:,}", f"{seconds:.0f}", *rates)


if __name__ == "__main__":
    main()
