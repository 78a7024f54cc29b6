"""Give each env nothing but its minutes, and set the score beside a tuned one and beside Stable-Baselines3's defaults.

python -m benchmarks.minutes                                        print the table so far
python -m benchmarks.minutes ROW ... [--seeds 0 1] [--peer PPO|SAC]   measure the seeds that those rows lack
python -m benchmarks.minutes --next [--peer PPO|SAC]                  measure one missing seed, the shortest first

Each result is appended to `minutes.jsonl` at once, so the table can be filled over several days. Nothing else may run
meanwhile, since the budget is wall-clock time. `--again` measures anew, and the latest result of a seed counts.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

import a3c
from a3c.support.resources import usable_cores
from a3c.tracking.run_folder import RunFolder
from benchmarks.broken_envs import showing
from benchmarks.suite import EPISODES, EVALUATION_SEED, peer_mean_return, peers_env
from benchmarks.tables import print_header, print_row

RESULTS = Path(__file__).with_name("minutes.jsonl")
_OURS, _PEERS = "a3c", ("PPO", "SAC")


class Row(NamedTuple):
    env_id: str
    minutes: float
    tuned: float | None
    """The better of the RL Baselines3 Zoo's PPO and SAC, each tuned for the env, on its older versions."""
    is_held_out: bool = False
    """Whether the env had no part in choosing the recipes."""
    goal: float | None = None
    """The score to reach, if that is not one within 10% of the tuned score."""

    @property
    def target(self) -> float | None:
        return self.goal or (self.tuned and self.tuned - 0.1 * abs(self.tuned))


ROWS = {
    "MountainCar": Row("MountainCar-v0", 1, -110),
    "MountainCarContinuous": Row("MountainCarContinuous-v0", 1, 95, is_held_out=True),
    "LunarLander": Row("LunarLander-v3", 1, 242),
    "CartPoleWithoutVelocities": Row("benchmarks.minutes:cartpole_without_velocities", 1, 500),
    "Swimmer": Row("Swimmer-v5", 10, 346),
    "BipedalWalker": Row("BipedalWalker-v3", 10, 298, is_held_out=True),
    "Hopper": Row("Hopper-v5", 10, 2410),
    "Walker2d": Row("Walker2d-v5", 10, 3863, is_held_out=True),
    "HalfCheetah": Row("HalfCheetah-v5", 10, 9535),
    "Ant": Row("Ant-v5", 20, 4616),
    "Humanoid": Row("Humanoid-v5", 20, 6232, is_held_out=True),
    "SpaceInvaders": Row("ALE/SpaceInvaders-v5", 30, None, is_held_out=True),
    "Breakout": Row("ALE/Breakout-v5", 60, 398, goal=200),
}


def cartpole_without_velocities() -> gym.Env[Any, Any]:
    return showing("CartPole-v1", [0, 2])


def measure_ours(row: Row, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        result = a3c.train({"env.id": row.env_id, "total_minutes": row.minutes, "seed": seed, "run_dir": folder})
        seconds = round(time.monotonic() - began, 1)
        if result.status != "finished":
            raise SystemExit("The run was stopped, so it is not recorded.")
        score = a3c.evaluate(folder, episodes=EPISODES, seed=EVALUATION_SEED)["mean_reward"]
        decisions = RunFolder(folder).read_choices()["decisions"]
    chosen = {key: value for decision in decisions for key, value in decision["values"].items()}
    return {"score": score, "steps": result.summary["env_steps"], "seconds_in_all": seconds, "chosen": chosen}


def measure_peer(peer: str, row: Row, seed: int) -> dict[str, Any]:
    import stable_baselines3
    from stable_baselines3.common.callbacks import ConvertCallback

    model = getattr(stable_baselines3, peer)("MlpPolicy", peers_env(row.env_id), seed=seed)
    deadline = time.monotonic() + 60 * row.minutes
    model.learn(10**12, ConvertCallback(lambda *_: time.monotonic() < deadline))
    score = peer_mean_return(model, row.env_id)
    return {"score": score, "steps": model.num_timesteps, "version": stable_baselines3.__version__}


def can_train(trainer: str, row: Row) -> bool:
    """SB3's SAC needs Box actions, and on Atari it has no defaults without the wrappers of its Zoo."""
    if trainer == _OURS:
        return True
    if row.env_id.startswith("ALE/"):
        return False
    with closing(peers_env(row.env_id)) as env:
        return trainer == "PPO" or isinstance(env.action_space, gym.spaces.Box)


def stored_scores(path: Path, trainer: str, name: str) -> dict[int, float]:
    results = map(json.loads, path.read_bytes().splitlines() if path.exists() else [])
    wanted = {"trainer": trainer, "row": name, "minutes": ROWS[name].minutes}
    return {result["seed"]: result["score"] for result in results if wanted.items() <= result.items()}


def print_table(path: Path) -> None:
    def cell(scores: dict[int, float]) -> str:
        each = "; ".join(f"{scores[seed]:,.0f}" for seed in sorted(scores))
        return f"**{statistics.mean(scores.values()):,.0f}** ({each})" if scores else "not run"

    print_header("Env", "Minutes", "Recipes", "`a3c`", "Tuned", "Target met", *(f"SB3's {peer}" for peer in _PEERS))
    for name, row in ROWS.items():
        ours, *peers = (stored_scores(path, trainer, name) for trainer in (_OURS, *_PEERS))
        is_met = (
            "" if not ours or row.target is None else "yes" if statistics.mean(ours.values()) >= row.target else "no"
        )
        use, tuned = "held out" if row.is_held_out else "tuned on", "" if row.tuned is None else f"{row.tuned:,}"
        print_row(name, row.minutes, use, cell(ours), tuned, is_met, *(cell(each) if each else "" for each in peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="the recipes were tuned on seeds from 100")
    parser.add_argument("--peer", choices=_PEERS, help="measure this algorithm of Stable-Baselines3")
    parser.add_argument(
        "--next", action="store_true", help="measure only the first missing seed, of any row by default"
    )
    parser.add_argument("--again", action="store_true", help="also measure seeds that have a result")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    trainer = args.peer or _OURS
    missing = [
        (name, seed)
        for name in args.rows or (ROWS if args.next else ())
        if can_train(trainer, ROWS[name])
        for seed in args.seeds
        if args.again or seed not in stored_scores(args.results, trainer, name)
    ]
    for name, seed in missing[:1] if args.next else missing:
        row = ROWS[name]
        result = measure_peer(args.peer, row, seed) if args.peer else measure_ours(row, seed)
        run = {"trainer": trainer, "row": name, "minutes": row.minutes, "seed": seed}
        with args.results.open("a") as file:
            print(json.dumps(run | result | {"cores": usable_cores(), "date": str(date.today())}), file=file)
    print_table(args.results)


if __name__ == "__main__":
    main()
