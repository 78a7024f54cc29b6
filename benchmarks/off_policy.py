"""What each ingredient of SAC and DQN adds to the score, at equal CPU time. Prints the tables of docs/off-policy.md.

python -m benchmarks.off_policy [--algo sac|dqn] [--envs ID ...] [--first-seed 100] [--times 1] [key=value ...]

Twelve runs an env compare ten ingredients, in a Plackett-Burman design: each ingredient is on in six of the runs,
and among those, every other one is on in three. So each effect is a difference between two means of six seeds.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import a3c
from a3c.config import parse_overrides
from benchmarks.tables import print_header, print_row


class Trial(NamedTuple):
    cpu_seconds: float
    episodes: int
    """The greedy episodes that score the last policy."""


class Ingredient(NamedTuple):
    key: str
    off: Any
    on: Any


TRIALS = {
    "sac": {"Pendulum-v1": Trial(2, 20), "Hopper-v5": Trial(20, 5), "HalfCheetah-v5": Trial(20, 3)},
    "dqn": {"Acrobot-v1": Trial(2, 20), "MountainCar-v0": Trial(5, 20), "LunarLander-v3": Trial(8, 20)},
}
_SHARED = [
    Ingredient("model.normalize_observations", False, True),
    Ingredient("reward.normalize", False, True),
    Ingredient("optim.schedule", "constant", "linear"),
    Ingredient("model.hidden", [64, 64], [128, 128]),
]
INGREDIENTS = {
    "sac": [
        *_SHARED,
        Ingredient("model.value_hidden", [64, 64], [128, 128]),
        Ingredient("sac.n_steps", 1, 3),
        Ingredient("sac.noise_steps", 1, 16),
        Ingredient("sac.batch", 64, 256),
        Ingredient("sac.updates_per_step", 0.125, 0.5),
        Ingredient("sac.actor_every", 1, 2),
    ],
    "dqn": [
        *_SHARED,
        Ingredient("dqn.search_steps", 0, 200_000),
        Ingredient("dqn.n_steps", 1, 5),
        Ingredient("dqn.noise_steps", 1, 16),
        Ingredient("dqn.batch", 64, 256),
        Ingredient("dqn.updates_per_step", 0.125, 0.5),
        Ingredient("dqn.tau", 0.01, 0.04),
    ],
}
FIXED = {
    "sac": {"workers.envs": 4, "rollout.steps": 16, "optim.lr": 2e-3, "sac.tau": 0.01},
    "dqn": {"workers.envs": 8, "rollout.steps": 32, "optim.lr": 1e-3, "dqn.epsilon_steps": 10_000},
}
_FIRST_ROW = [sign == "+" for sign in "++-+++---+-"]
DESIGN = [*((_FIRST_ROW[shift:] + _FIRST_ROW[:shift])[1:] for shift in range(11)), [False] * 10]
"""For each run, whether each ingredient is on. The design's first column is free for an eleventh."""


def settings_of(algo: str, row: list[bool]) -> dict[str, Any]:
    chosen = {each.key: each.on if is_on else each.off for each, is_on in zip(INGREDIENTS[algo], row, strict=True)}
    return {"algo": algo} | FIXED[algo] | chosen


def score(settings: dict[str, Any], trial: Trial) -> float:
    """Train on one thread for the trial's CPU time, which other work on the machine does not shorten."""
    alone = {"workers.count": 0, "threads": 1, "eval.time_share": 0, "checkpoint.every_seconds": 1e6}
    with tempfile.TemporaryDirectory() as folder, mock.patch("a3c.tracking.budget.perf_counter", time.process_time):
        a3c.train(settings | alone | {"total_minutes": trial.cpu_seconds / 60, "run_dir": folder, "log.console": False})
        last = Path(folder, "checkpoints/last.pt")
        return float(a3c.evaluate(last, episodes=trial.episodes, seed=10_000, greedy=True)["mean_reward"])


def effects(scores: list[float]) -> list[float]:
    """Return each ingredient's mean score when it is on, less that when it is off."""
    columns = zip(*DESIGN, strict=True)
    return [2 * statistics.fmean(x if on else -x for x, on in zip(scores, each, strict=True)) for each in columns]


def standard_error(found: list[float]) -> float:
    """Estimate the noise of an effect from the small ones among them (Lenth 1989)."""
    sizes = [abs(effect) for effect in found]
    return 1.5 * statistics.median(size for size in sizes if size <= 3.75 * statistics.median(sizes))


def print_effects(algo: str, scores: dict[str, list[float]]) -> None:
    found = [effects(each) for each in scores.values()]
    print_header("Key", "From", "To", *scores)
    for ingredient, by_env in zip(INGREDIENTS[algo], zip(*found, strict=True), strict=True):
        print_row(f"`{ingredient.key}`", ingredient.off, ingredient.on, *(f"{effect:+,.0f}" for effect in by_env))
    print_row("Standard error", "", "", *(f"{standard_error(each):,.0f}" for each in found))
    print_row("Mean score", "", "", *(f"{statistics.mean(each):,.0f}" for each in scores.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--algo", choices=TRIALS, default="sac")
    parser.add_argument("--envs", nargs="+", help="an env without a trial of its own gets 20 s and 5 episodes")
    parser.add_argument("--first-seed", type=int, default=100, help="each of the twelve runs has the next seed")
    parser.add_argument("--times", type=float, default=1, help="a factor on each run's CPU time")
    args, words = parser.parse_known_args()
    scores: dict[str, list[float]] = {}
    print_header("Env", "CPU seconds", "Scores by seed")
    for env_id in args.envs or TRIALS[args.algo]:
        seconds, episodes = TRIALS[args.algo].get(env_id, Trial(20, 5))
        trial, own = Trial(seconds * args.times, episodes), {"env.id": env_id} | parse_overrides(words)
        runs = enumerate(DESIGN, args.first_seed)
        scores[env_id] = [score(settings_of(args.algo, row) | own | {"seed": seed}, trial) for seed, row in runs]
        print_row(env_id, f"{trial.cpu_seconds:g}", "; ".join(f"{each:,.0f}" for each in scores[env_id]))
    print_effects(args.algo, scores)


if __name__ == "__main__":
    main()
