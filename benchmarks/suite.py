"""Untuned PPO and A3C beside Stable-Baselines3's untuned PPO and A2C, at equal steps. Prints docs/defaults.md's tables.

python -m benchmarks.suite [--algo ppo|a3c] [--envs chosen|held-out|ID ...] [--seeds 0 1 2] [--alone] [key=value ...]
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym

import a3c
from a3c.config import parse_overrides
from a3c.vector.making import find_env
from benchmarks.suite_envs import CHOSEN_ON, HELD_OUT

PEER_SCORES = Path(__file__).with_name("suite_sb3.jsonl")
"""SB3's scores take over an hour to measure, so they are stored. Delete the file to measure them again."""
_PEERS = {"ppo": "PPO", "a3c": "A2C"}
EPISODES, EVALUATION_SEED = 20, 10_000


def our_score(algo: str, env_id: str, steps: int, seed: int, overrides: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        own = {"algo": algo, "env.id": env_id, "total_steps": steps, "seed": seed, "run_dir": folder}
        a3c.train(own | {"log.console": False} | overrides)
        last = Path(folder, "checkpoints/last.pt")
        return float(a3c.evaluate(last, episodes=EPISODES, seed=EVALUATION_SEED)["mean_reward"])


def peer_score(peer: str, env_id: str, steps: int, seed: int) -> float:
    run = {"algo": peer, "env": env_id, "steps": steps, "seed": seed}
    for stored in map(json.loads, PEER_SCORES.read_bytes().splitlines() if PEER_SCORES.exists() else []):
        if run.items() <= stored.items():
            return float(stored["score"])
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # only saves time
    model = getattr(stable_baselines3, peer)("MlpPolicy", peers_env(env_id), seed=seed).learn(steps)
    score = peer_mean_return(model, env_id)
    with PEER_SCORES.open("a") as file:
        print(json.dumps(run | {"score": score, "version": stable_baselines3.__version__}), file=file)
    return score


def peer_mean_return(model: Any, env_id: str) -> float:
    env, total = peers_env(env_id), 0.0
    for episode in range(EPISODES):
        (observation, _), is_over = env.reset(seed=EVALUATION_SEED + episode), False
        while not is_over:
            action = model.predict(observation, deterministic=True)[0]
            observation, reward, terminated, truncated, _ = env.step(action if action.ndim else action.item())
            total, is_over = total + float(reward), terminated or truncated
    return total / EPISODES


def peers_env(env_id: str) -> gym.Env[Any, Any]:
    found = find_env(env_id)
    env = found() if callable(found) else gym.make(found)
    if env_id.startswith("MiniGrid"):  # SB3 cannot take the mission text, or so small an image
        return gym.wrappers.FlattenObservation(gym.wrappers.FilterObservation(env, ["image", "direction"]))
    return env


def _cells(scores: list[float]) -> str:
    return f"{statistics.mean(scores):.4g} | {', '.join(f'{score:.4g}' for score in scores)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--envs", nargs="+", default=["chosen", "held-out"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--alone", action="store_true", help="without Stable-Baselines3")
    args, words = parser.parse_known_args()
    if not args.alone and args.algo not in _PEERS:
        parser.error(f"--algo: only {' and '.join(_PEERS)} have a peer; add --alone")
    groups = {"chosen": CHOSEN_ON, "held-out": HELD_OUT}
    columns = ["Env", args.algo, "By seed", *([] if args.alone else [f"SB3's {_PEERS[args.algo]}", "By seed"])]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for env_id in (each for name in args.envs for each in groups.get(name, [name])):
        sides = [[our_score(args.algo, env_id, args.steps, seed, parse_overrides(words)) for seed in args.seeds]]
        if not args.alone:
            sides.append([peer_score(_PEERS[args.algo], env_id, args.steps, seed) for seed in args.seeds])
        print(f"| {env_id.rpartition(':')[2]} | {' | '.join(map(_cells, sides))} |", flush=True)


if __name__ == "__main__":
    main()
