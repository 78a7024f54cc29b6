"""Give each of PettingZoo's games nothing but its minutes, and play the result against fixed opponents.

python -m benchmarks.agents                            print the table so far
python -m benchmarks.agents ROW ... [--seeds 0 1]      measure the seeds that those rows lack

Each result is appended to `agents.jsonl` at once. Nothing else may run meanwhile, since the budget is wall-clock time.
`--again` measures anew, and the latest result of a seed counts. The rows from mpe2 need the `bench` extra.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import a3c
from a3c.support.resources import usable_cores
from benchmarks.game_players import connect_four_look_ahead, perfect_tic_tac_toe
from benchmarks.tables import print_header, print_row

RESULTS = Path(__file__).with_name("agents.jsonl")
_EPISODES, _EVALUATION_SEED = 1000, 10_000


class Target(NamedTuple):
    figure: str
    """`wins` or `losses`, as a share of the games from both seats, or `mean_reward`."""
    bound: float
    opponent: str | Callable[..., Any] | None = None

    def measure(self, run_dir: str) -> float:
        result = a3c.evaluate(run_dir, episodes=_EPISODES, seed=_EVALUATION_SEED, opponent=self.opponent)
        return float(result[self.figure] / result.get("games", 1))

    def is_met_by(self, value: float) -> bool:
        return value <= self.bound if self.figure == "losses" else value >= self.bound

    def shown(self, value: float) -> str:
        return f"{value:.1f}" if self.figure == "mean_reward" else f"{value:.1%}"


class Row(NamedTuple):
    env_id: str
    minutes: float
    targets: Mapping[str, Target]


ROWS = {
    "TicTacToe": Row(
        "pettingzoo.classic.tictactoe_v3:env",
        2,
        {
            "Losses to a random player": Target("losses", 0.01, "random"),
            "Losses to a perfect player": Target("losses", 0.05, perfect_tic_tac_toe),
        },
    ),
    "SpeakerListener": Row(
        "mpe2.simple_speaker_listener_v4:parallel_env", 2, {"Return of an agent": Target("mean_reward", -15)}
    ),
    "ConnectFour": Row(
        "pettingzoo.classic.connect_four_v3:env",
        10,
        {
            "Wins against a random player": Target("wins", 0.99, "random"),
            "Wins against a two-move look-ahead": Target("wins", 0.7, connect_four_look_ahead),
        },
    ),
    "Spread": Row("mpe2.simple_spread_v4:parallel_env", 10, {"Return of an agent": Target("mean_reward", -14)}),
}


def measure(row: Row, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        result = a3c.train({"env.id": row.env_id, "total_minutes": row.minutes, "seed": seed, "run_dir": folder})
        seconds = round(time.monotonic() - began, 1)
        if result.status != "finished":
            raise SystemExit("The run was stopped, so it is not recorded.")
        figures = {name: target.measure(folder) for name, target in row.targets.items()}
    return {"figures": figures, "steps": result.summary["env_steps"], "seconds_in_all": seconds}


def stored_figures(path: Path, name: str) -> dict[int, dict[str, float]]:
    results = map(json.loads, path.read_bytes().splitlines() if path.exists() else [])
    wanted = {"row": name, "minutes": ROWS[name].minutes}
    return {result["seed"]: result["figures"] for result in results if wanted.items() <= result.items()}


def print_table(path: Path) -> None:
    print_header("Game", "Minutes", "Figure", "Each seed", "Target", "Target met")
    for name, row in ROWS.items():
        by_seed = stored_figures(path, name)
        for label, target in row.targets.items():
            values = [by_seed[seed][label] for seed in sorted(by_seed)]
            is_met = "" if not values else "yes" if all(map(target.is_met_by, values)) else "no"
            each = "; ".join(map(target.shown, values)) or "not run"
            print_row(name, row.minutes, label, each, target.shown(target.bound), is_met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="the recipe was tuned on seeds from 100")
    parser.add_argument("--again", action="store_true", help="also measure seeds that have a result")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    for name in args.rows:
        if name not in ROWS:
            parser.error(f"no row {name}; the rows are {', '.join(ROWS)}")
    for name in args.rows:
        for seed in (seed for seed in args.seeds if args.again or seed not in stored_figures(args.results, name)):
            result = {"row": name, "minutes": ROWS[name].minutes, "seed": seed} | measure(ROWS[name], seed)
            with args.results.open("a") as file:
                print(json.dumps(result | {"cores": usable_cores(), "date": str(date.today())}), file=file)
    print_table(args.results)


if __name__ == "__main__":
    main()
