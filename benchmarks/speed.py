"""This trainer and its peers, in turn, on the same work. Prints the tables of docs/performance.md.

python -m benchmarks.speed [--repeats N] [--only WORK ...]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from a3c.runtime.resources import usable_cores
from benchmarks.measuring import ROOT, Measurement, measure, measure_ours

Contestant = Callable[[int], Measurement]  # takes the seed


class Work(NamedTuple):
    title: str
    steps: int
    """For this trainer and for SB3 on the native env."""
    peer_steps: int
    """Fewer, so that the slower side runs for about as long."""
    ours: dict[str, str]
    has_native_env: bool = True


_A2C = "a3c_cartpole stop_reward=null optim.name=rmsprop optim.lr=7e-4"  # RMSprop, as SB3's A2C uses
_RUNNERS = {"a3c": "algo=a3c workers.count=1", "hogwild": "algo=hogwild workers.count=2"}
_LSTM = "hogwild_cartpole stop_reward=null model.recurrent=lstm model.shared=true model.hidden=[64] rollout.steps=20"
_SAC = (
    "sac_pendulum model.hidden=[256,256] sac.batch=256 sac.updates_per_step=1 sac.random_steps=0 "
    "workers.envs=1 rollout.steps=1 workers.count=0"
)


def _on_each_runner(words: str) -> dict[str, str]:
    return {name: f"{words} {runner}" for name, runner in _RUNNERS.items()}


WORKS = {
    "wide": Work("CartPole, 256 x 8", 819_200, 81_920, _on_each_runner(f"{_A2C} workers.envs=256 rollout.steps=8")),
    "narrow": Work("CartPole, 8 x 5", 60_000, 12_000, _on_each_runner(f"{_A2C} workers.envs=8 rollout.steps=5")),
    "trading": Work("Trading, the default model", 819_200, 40_960, {"a3c": "a3c_stock trading.run_test=false"}),
    "lstm": Work("CartPole, LSTM", 256_000, 4_000, {"hogwild": f"{_LSTM} workers.envs=64"}, has_native_env=False),
    "pong": Work("Pong, Nature CNN, 16 x 5", 3_200, 1_600, {"a3c": "a3c_pong workers.count=1"}),
    "sac": Work("SAC, 256x256, batch 256", 300, 180, {f"sac, {n} thr.": f"{_SAC} threads={n}" for n in (1, 2)}, False),
}


def ours(words: str, seed: int) -> Measurement:
    return measure_ours(f"{words} seed={seed}")


def sb3(work: str, vec_env: str, threads: int, steps: int, seed: int) -> Measurement:
    options = f"{work} --vec-env {vec_env} --threads {threads} --steps {steps} --seed {seed}"
    return measure("-m", "benchmarks.sb3_peer", *options.split())


def best_sb3(work: str, steps: int, native: bool = False) -> tuple[str, int]:
    """The peer's better thread count, then its better `VecEnv` class, by short trials."""

    def rate(vec_env: str, threads: int) -> float:
        measured = sb3(work, vec_env, threads, steps // 3, 0).rate
        print(f"trial: SB3 {work}, {vec_env}, {threads} threads: {measured:,.0f} steps/s", file=sys.stderr)
        return measured

    vec_env = "native" if native else "dummy"
    fastest, threads = max((rate(vec_env, threads), threads) for threads in {1, usable_cores()})
    return ("subprocess" if not native and rate("subprocess", threads) > fastest else vec_env), threads


def peers(name: str, work: Work) -> dict[str, Contestant]:
    if name == "lstm":
        return {"textbook loop": lambda _: measure("-m", "benchmarks.textbook_a3c", "--steps", str(work.peer_steps))}
    found: dict[str, Contestant] = {}
    for native in (False, True) if work.has_native_env else (False,):
        steps = min(work.steps, 3 * work.peer_steps) if native and name in ("wide", "trading") else work.peer_steps
        vec_env, threads = best_sb3(name, steps, native)
        found[f"SB3 ({vec_env}, {threads} thr.)"] = partial(sb3, name, vec_env, threads, steps)
    return found


def spread(values: Sequence[float], digits: int = 0) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}-{max(values):,.{digits}f})"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def throughput(name: str, repeats: int) -> None:
    work = WORKS[name]
    rivals = peers(name, work)
    own = {runner: partial(ours, f"{words} total_steps={work.steps}") for runner, words in work.ours.items()}
    results: dict[str, list[Measurement]] = {label: [] for label in (*own, *rivals)}
    for seed in range(repeats):  # in turn, so that a slow minute hits every side
        for label, contestant in (own | rivals).items():
            results[label].append(contestant(seed))
    rates = {label: statistics.median(run.rate for run in runs) for label, runs in results.items()}
    for label, runs in results.items():
        ratios = [f"**{rates[label] / rates[rival]:.1f}x**" for rival in rivals] if label in own else []
        print_row(
            work.title if label == next(iter(own)) else "",
            label,
            spread([run.rate for run in runs]),
            *[*ratios, "", ""][:2],
            f"{runs[0].summary['env_steps']:,}",
            *_times_and_memory(runs),
        )


def _times_and_memory(runs: Sequence[Measurement]) -> tuple[str, str, str]:
    return (
        f"{statistics.median(run.train_seconds for run in runs):.1f}",
        f"{statistics.median(run.command_seconds for run in runs):.1f}",
        f"{max(run.peak_megabytes for run in runs):,.0f}",
    )


def time_to_solve(seeds: int, peer_seeds: int) -> None:
    """A peer's run that never solves counts with the time that it used, which flatters the peer."""
    print_header("CartPole to 475", "Solved", "Training s, by seed", "Training s", "Command s", "Peak MB")
    contestants: dict[str, tuple[Contestant, int]] = {"a3c_cartpole": (partial(ours, "a3c_cartpole"), seeds)}
    vec_env, threads = best_sb3("solve", 12_000)
    for kind in (vec_env, "native"):
        contestants[f"SB3 PPO ({kind}, {threads} thr.)"] = partial(sb3, "solve", kind, threads, 100_000), peer_seeds
    for label, (run_seed, count) in contestants.items():
        runs = [run_seed(seed) for seed in range(count)]
        solved = sum(run.summary["status"] == "solved" for run in runs)
        each = ", ".join(f"{run.train_seconds:.1f}" for run in runs)
        print_row(label, f"{solved} of {count}", each, *_times_and_memory(runs))


def start_up(repeats: int) -> None:
    def seconds_until_output(*arguments: str) -> float:
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            assert process.stdout.readline()
            seconds = time.perf_counter() - began
            process.communicate()
        return seconds

    def first_update(workers: int) -> float:
        # A run of one update prints its summary after that update, its checkpoint and its report: an upper bound.
        with tempfile.TemporaryDirectory() as folder:
            words = f"--config a3c_cartpole total_steps=1 log.console=false workers.count={workers}"
            return seconds_until_output("-u", "main.py", f"run_dir={folder}", *words.split())

    print_header("Start-up", "Seconds", "Over `import torch`")
    imports = [seconds_until_output("-uc", "import torch; print()") for _ in range(repeats)]
    print_row("`import torch`", spread(imports, 2), "")
    for workers in (2, 8):
        times = [first_update(workers) for _ in range(repeats)]
        ratio = statistics.median(times) / statistics.median(imports)
        print_row(f"Command to the end of a one-update run, {workers} workers", spread(times, 2), f"{ratio:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=20, help="our seeds for the time to 475")
    parser.add_argument("--only", nargs="+", choices=[*WORKS, "solve", "start"], default=[*WORKS, "solve", "start"])
    args = parser.parse_args()
    if names := [name for name in WORKS if name in args.only]:
        print_header(
            "Work", "Trainer", "Steps/s", "Over stock", "Over native", "Steps", "Training s", "Command s", "Peak MB"
        )
    for name in names:
        throughput(name, args.repeats)
    if "solve" in args.only:
        time_to_solve(args.seeds, args.repeats)
    if "start" in args.only:
        start_up(args.repeats)


if __name__ == "__main__":
    main()
