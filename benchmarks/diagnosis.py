"""Train on broken envs and on healthy ones, and print what each run was told. The exit status counts wrong answers.

python -m benchmarks.diagnosis [--only WORD ...] [--seeds 0 1] [key=value ...]
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym

import a3c
from a3c.config import parse_overrides
from benchmarks.broken_envs import Env, Market, Misseeded, Recall, Stale, Unplugged, blind, numb, showing, unrewarded


class Case(NamedTuple):
    env: str | Callable[[], Env]
    diagnosis: str | None = None
    settings: Mapping[str, Any] = {}


BROKEN = {
    "CartPole, reward 0": Case(partial(unrewarded, "CartPole-v1"), "constant_reward"),
    "Hopper, reward 0": Case(partial(unrewarded, "Hopper-v5"), "constant_reward"),
    "MountainCar, too short to reach the goal": Case(partial(gym.make, "MountainCar-v0", 60), "constant_reward"),
    "CartPole, observations 0": Case(partial(blind, "CartPole-v1"), "constant_observations"),
    "LunarLander, observations 0": Case(partial(blind, "LunarLander-v3"), "constant_observations"),
    "Pendulum, first observation kept": Case(partial(Stale, "Pendulum-v1"), "constant_observations"),
    "CartPole, actions ignored": Case(partial(numb, "CartPole-v1"), "idle_actions"),
    "Pendulum, actions and seeds ignored": Case(lambda: Misseeded(numb("Pendulum-v1"), "never"), "idle_actions"),
    "Pendulum, actions only charged for": Case(partial(Unplugged, "Pendulum-v1"), "idle_actions"),
    "A market whose reward ignores the position": Case(Market, "idle_actions"),
    "CartPole, one seed": Case(partial(Misseeded, "CartPole-v1"), "same_starts"),
    "Taxi, one seed": Case(partial(Misseeded, "Taxi-v4"), "same_starts"),
    "Pendulum, one seed by default": Case(partial(Misseeded, "Pendulum-v1", "by default"), "same_starts"),
    "CartPole without velocities": Case(partial(showing, "CartPole-v1", [0, 2]), "needs_memory"),
    "Pendulum without its velocity": Case(partial(showing, "Pendulum-v1", [0, 1]), "needs_memory"),
    "A cue to recall": Case(Recall, "needs_memory"),
}
HEALTHY = {
    **{
        id: Case(id)
        for id in (
            *("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "FrozenLake-v1", "Taxi-v4", "Blackjack-v1"),
            *("CliffWalking-v1", "LunarLander-v3", "BipedalWalker-v3", "InvertedPendulum-v5", "Reacher-v5"),
            *("InvertedDoublePendulum-v5", "Hopper-v5", "Swimmer-v5", "HalfCheetah-v5", "MiniGrid-Empty-5x5-v0"),
            *("MountainCarContinuous-v0", "benchmarks.suite_envs:Boiler"),
        )
    },
    "MountainCar-v0": Case("MountainCar-v0", settings={"total_steps": 400_000}),
    "CartPole without velocities, with an LSTM": Case(
        partial(showing, "CartPole-v1", [0, 2]), settings={"model.recurrent": "lstm"}
    ),
}


def _trained(case: Case, settings: dict[str, Any]) -> dict[str, Any]:
    named, factory = ({"env.id": case.env}, None) if isinstance(case.env, str) else ({}, case.env)
    with tempfile.TemporaryDirectory() as folder:
        usual = {"algo": "ppo", "total_steps": 30_000, "workers.count": 0, "log.console": False, "run_dir": folder}
        return a3c.train({**usual, **named, **case.settings, **settings}, factory).summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="cases with any of these in the name")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args, words = parser.parse_known_args()
    logging.getLogger("a3c").setLevel(logging.ERROR)
    print("| Env | Seed | Agent | Random | Verdict | Diagnoses | Right |\n" + "|---" * 7 + "|")
    wrong = 0
    for name, case in (BROKEN | HEALTHY).items():
        for seed in args.seeds if any(word in name for word in args.only) else ():
            summary = _trained(case, {"seed": seed} | parse_overrides(words))
            compared, found = summary["against_random"], list(summary["diagnoses"])
            wrong += (is_wrong := found != ([case.diagnosis] if case.diagnosis else []))
            means = (f"{side['mean']:.4g}" if side else "-" for side in (compared["agent"], compared["random"]))
            cells = name, str(seed), *means, compared["verdict"], ", ".join(found) or "-", "NO" if is_wrong else "yes"
            print(f"| {' | '.join(cells)} |", flush=True)
    sys.exit(wrong)


if __name__ == "__main__":
    main()
