"""Kill workers, kill the main process, and watch for leaks. Fails on a hang, an orphan or an unreadable checkpoint.

python -m benchmarks.soak [--worker-kills 200] [--main-kills 20] [--minutes 10] [key=value ...]
"""

import argparse
import os
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from a3c.tracking.checkpoints import load_checkpoint
from a3c.tracking.run_folder import RunFolder
from benchmarks.measuring import ROOT, family, megabytes
from benchmarks.simulated_env import OWNER

WORKERS = 2
ENVS = 4
ENDLESS = (
    f"--config a3c_cartpole env.id=benchmarks.simulated_env:make stop_reward=null total_steps=1e15"
    f" workers.count={WORKERS} workers.envs={ENVS} log.console=false"
)
HANG_SECONDS = 120
MARK = "A3C_SOAK"
WORKER = "a3c-worker"


def wait_for(condition: Callable[[], object], failure: str, seconds: float = HANG_SECONDS) -> float:
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > seconds:
            raise SystemExit(f"FAILED: {failure}")
        time.sleep(0.02)
    return time.monotonic() - began


def wait_for_progress(folder: RunFolder) -> None:
    def size() -> int:
        return folder.history_file.stat().st_size if folder.history_file.exists() else 0

    # Twice, because resuming itself rewrites the history once.
    for _ in range(2):
        before = size()
        wait_for(lambda: size() != before, "training hung")  # noqa: B023 (called before the next pass)


@contextmanager
def running(*words: str) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(
        [sys.executable, "main.py", *words], cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def living(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return found


def workers_of(pid: int) -> list[psutil.Process]:
    """Return the run's worker processes. The fork server has one more child once the run has begun to evaluate."""
    owned = set(simulators(WORKER))
    return living([process for process in family(pid) if _owns(process, owned)])


def _owns(process: psutil.Process, owned: set[psutil.Process]) -> bool:
    with suppress(psutil.NoSuchProcess):
        return not owned.isdisjoint(process.children())
    return False


def simulators(owner: str = "") -> list[psutil.Process]:
    """Return this soak test's simulator processes whose owner's name begins so, even if they have been orphaned."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environ = process.environ() if process.name() == "sleep" else {}
            is_ours = environ.get(MARK) == str(os.getpid()) and environ[OWNER].startswith(owner)
            found += [process] if is_ours else []
    return living(found)


def kill_workers(folder: RunFolder, kills: int, minutes: float, words: list[str], rng: random.Random) -> None:
    samples = []
    with running(*ENDLESS.split(), f"run_dir={folder.path}", "log.every_steps=5000", *words) as process:
        wait_for_progress(folder)
        began = time.monotonic()
        for kill in range(kills):
            time.sleep(max(0.0, began + (kill + rng.random()) * minutes * 60 / kills - time.monotonic()))
            wait_for(lambda: len(workers_of(process.pid)) == WORKERS, "a worker was not replaced")
            wait_for(lambda: len(simulators(WORKER)) == WORKERS * ENVS, "a killed worker's simulators are left")
            processes = living(family(process.pid))
            # Unique memory, since a share of the libraries' pages would vary with what else runs.
            private = sum(member.memory_full_info().uss for member in processes) / 2**20
            samples.append((private, megabytes(processes), sum(member.num_fds() for member in processes)))
            rng.choice(workers_of(process.pid)).kill()
            wait_for_progress(folder)
        time.sleep(max(1.0, began + minutes * 60 - time.monotonic()))
        process.send_signal(signal.SIGTERM)
        status = process.wait(HANG_SECONDS)
    wait_for(lambda: not simulators(), "a simulator outlived the run", 5)
    summary = folder.read_summary()
    if (status, summary["status"], summary["worker_restarts"]) != (0, "stopped", kills):
        raise SystemExit(f"FAILED: exit status {status} with {summary}")
    print(f"{kills} workers killed and replaced in {(time.monotonic() - began) / 60:.1f} minutes")
    print(f"{summary['env_steps']:,} steps trained. Medians over all processes, by fifths of the run:")
    fifths = [samples[part * kills // 5 : (part + 1) * kills // 5] for part in range(5)]
    for column, name in enumerate(("private MB", "proportional MB", "descriptors")):
        print(f"  {name}: {', '.join(f'{statistics.median(row[column] for row in rows):.0f}' for rows in fifths)}")


def kill_main(folder: RunFolder, kills: int, rng: random.Random) -> None:
    slowest, steps = 0.0, 0
    for _ in range(kills):
        # Checkpoints all the time, so that many kills land inside one.
        with running("--resume", str(folder.path), "checkpoint.every_seconds=0.02") as process:
            wait_for_progress(folder)
            time.sleep(0.2 + rng.random())
            processes = family(process.pid)
        slowest = max(slowest, wait_for(lambda: not living(processes) + simulators(), "an orphan is left", 5))  # noqa: B023
        before, steps = steps, load_checkpoint(folder.checkpoints / "last.pt")["env_steps"]
        if steps <= before:
            raise SystemExit(f"FAILED: the checkpoint went from {before} to {steps} steps")
    curve = [record["env_steps"] for record in folder.read_history()]
    if curve != sorted(set(curve)):
        raise SystemExit("FAILED: the curve overlaps")
    print(f"{kills} main processes killed and resumed; every checkpoint loaded; children gone within {slowest:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--worker-kills", type=int, default=200)
    parser.add_argument("--main-kills", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=10)
    args, words = parser.parse_known_args()
    os.environ[MARK] = str(os.getpid())
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = RunFolder(Path(scratch, "run")), random.Random(0)
        kill_workers(folder, args.worker_kills, args.minutes, words, rng)
        kill_main(folder, args.main_kills, rng)


if __name__ == "__main__":
    main()
