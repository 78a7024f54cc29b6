"""What a teacher is worth to a run. Prints the tables of docs/imitation.md.

python -m benchmarks.imitation passing [--tasks NAME ...] [--seeds 0 1 2] [key=value ...]
python -m benchmarks.imitation sparse [--tasks NAME ...] [--seeds 0 1 2] [key=value ...]

Every budget is in env steps, with those of cloning, so other work on the machine does not change the training.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import a3c
from a3c.config import parse_overrides
from a3c.tracking.run_folder import RunFolder
from benchmarks import controllers
from benchmarks.tables import print_header, print_row
from examples import job_shop

_EVALUATION_SEED, _RECORDED_EPISODES, _CHECKPOINTS = 10_000, 20, 40
_MARGIN = 2  # standard errors


class Trial(NamedTuple):
    env_id: str
    teacher: Callable[[Any], Any]
    steps: int
    episodes: int
    """The episodes that score a policy. They are the same for every policy."""
    choose_from: dict[str, str] | None = None


gym.register("Courier-v0", "benchmarks.controllers:Courier")
TRIALS = {
    "passing": {
        "job-shop": Trial("examples.job_shop:JobShop", job_shop.rule, 40_000, 100, {"job": "jobs"}),
        "CartPole": Trial("CartPole-v1", controllers.cart_pole, 20_000, 16),
        "Pendulum": Trial("Pendulum-v1", controllers.pendulum, 60_000, 30),
        "Acrobot": Trial("Acrobot-v1", controllers.acrobot, 60_000, 30),
    },
    "sparse": {
        "MountainCar": Trial("MountainCar-v0", controllers.mountain_car, 50_000, 30),
        "courier": Trial("Courier-v0", controllers.courier, 50_000, 50),
    },
}


@contextmanager
def trained(trial: Trial, settings: dict[str, Any]) -> Iterator[Path]:
    alone = {"workers.count": 0, "threads": 1, "log.console": False}
    own = {"env.id": trial.env_id, "total_steps": trial.steps, "model.choose_from": trial.choose_from or {}}
    with tempfile.TemporaryDirectory() as folder:
        yield a3c.train(alone | own | settings | {"run_dir": folder}).run_dir


def returns_of(agent: Any, trial: Trial, **options: Any) -> Any:
    """Return the returns of the trial's episodes. A vector env would give a run other episodes than a function."""
    options |= {"episodes": trial.episodes, "seed": _EVALUATION_SEED, "overrides": {"env.native": False}}
    return np.array(a3c.evaluate(agent, env=trial.env_id, **options)["rewards"])


def lead(returns: Any, teachers: Any) -> tuple[float, float]:
    """Return by how much `returns` lead the teacher's on the same episodes, and the standard error of that."""
    gaps = returns - teachers
    return gaps.mean(), gaps.std(ddof=1) / np.sqrt(len(gaps))


def leads_of(run: Path, trial: Trial, teachers: Any) -> Iterator[tuple[int, float, float]]:
    """Yield the env steps and the greedy `lead` of any clone, and then of each checkpoint."""
    files = {int(path.stem.removeprefix("step_")): path for path in run.glob("checkpoints/step_*.pt")}
    if cloning := RunFolder(run).read_summary().get("imitation"):
        files[cloning["env_steps"]] = run / "checkpoints/start.pt"
    for steps in sorted(files):
        yield steps, *lead(returns_of(files[steps], trial, greedy=True), teachers)


def passing(name: str, trial: Trial, settings: dict[str, Any]) -> None:
    """Print when the weights first lead the teacher beyond noise, their lowest lead until then, and that of best.pt."""
    teachers = returns_of(trial.teacher, trial)
    settings = settings | {"checkpoint.every_steps": trial.steps // _CHECKPOINTS}
    for start, keys in ("scratch", {}), ("teacher", {"imitation.policy": trial.teacher}):
        with trained(trial, settings | keys) as run:
            passed, lowest, best = "never", (np.inf, 0.0), lead(returns_of(run, trial), teachers)
            for steps, gap, error in leads_of(run, trial, teachers):
                lowest = min(lowest, (gap, error))
                if gap > _MARGIN * error:
                    passed = f"{steps:,}"
                    break
        shown = ["{:+.1f} ± {:.1f}".format(*each) for each in (lowest, best)]
        print_row(name, f"{teachers.mean():.1f}", settings["seed"], start, passed, *shown)


def record(env: gym.Env[Any, Any], teacher: Callable[[Any], Any], seeds: Iterable[int]) -> dict[str, Any]:
    """Return an episode of the teacher for each seed, as the arrays that `imitation.data` reads."""
    rows = []
    for seed in seeds:
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            following, reward, terminated, truncated, _ = env.step(action := teacher(observation))
            rows.append((observation, action, reward, terminated, truncated))
            observation, is_over = following, terminated or truncated
    names = "observations", "actions", "rewards", "terminations", "truncations"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def sparse(name: str, trial: Trial, settings: dict[str, Any]) -> None:
    """Print the mean return of best.pt from scratch, from the teacher, and from its recorded episodes."""
    means = []
    with tempfile.TemporaryDirectory() as folder:
        seeds = range(first := settings["seed"] * _RECORDED_EPISODES, first + _RECORDED_EPISODES)
        np.savez(path := Path(folder, "episodes.npz"), **record(gym.make(trial.env_id), trial.teacher, seeds))
        for keys in {}, {"imitation.policy": trial.teacher}, {"imitation.data": path}:
            with trained(trial, settings | keys) as run:
                means.append(returns_of(run, trial).mean())
    print_row(name, f"{returns_of(trial.teacher, trial).mean():.4g}", settings["seed"], *map("{:.4g}".format, means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TRIALS)
    parser.add_argument("--tasks", nargs="+", choices=[name for each in TRIALS.values() for name in each])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args, words = parser.parse_known_args()
    if args.table == "passing":
        print_header("Task", "Teacher", "Seed", "Start", "Steps to pass", "Lowest lead", "Lead of `best.pt`")
    else:
        print_header("Task", "Teacher", "Seed", "From scratch", "From the teacher", "From 20 episodes")
    for name in args.tasks or TRIALS[args.table]:
        for seed in args.seeds:
            measure = passing if args.table == "passing" else sparse
            measure(name, TRIALS[args.table][name], parse_overrides(words) | {"seed": seed})


if __name__ == "__main__":
    main()
