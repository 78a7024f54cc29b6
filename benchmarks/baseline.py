"""The tables that compare this checkout with an earlier commit: the main job, its memory, and start-up."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import ROOT, Measurement, environment, measure_ours
from benchmarks.tables import median_rate, print_header, print_row, spread, times_and_memory

MAIN_JOB = "configs/a3c_stock.yaml"
_CLOSE_SAMPLE_SECONDS = 0.05


@contextmanager
def unpacked(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
        # The import names that installing gives these folders.
        (folder / "a3c_envs").symlink_to("envs/a3c_envs")
        (folder / "a3c_configs").symlink_to("configs")
        for package in ("a3c", "a3c_envs"):
            compileall.compile_dir(folder / package, quiet=1)
        yield folder


def main_job(commit: str, earlier: Path, repeats: int) -> None:
    checkouts = {"This checkout": ROOT, commit: earlier}
    # Training is brief, so its memory needs close watching, which slows it: these runs are not timed.
    watched = {label: measure_ours(MAIN_JOB, folder, _CLOSE_SAMPLE_SECONDS) for label, folder in checkouts.items()}
    results: dict[str, list[Measurement]] = {label: [] for label in checkouts}
    for _ in range(repeats):
        for label, folder in checkouts.items():
            results[label].append(measure_ours(MAIN_JOB, folder))
    print_header("The main job", "Steps/s", f"Over {commit}", "Training s", "Command s", "Peak MB", "Growth MB")
    for label, runs in results.items():
        peak = watched[label].peak_megabytes
        ratio = f"**{median_rate(runs) / median_rate(results[commit]):.2f}x**"
        growth = f"{peak - watched[commit].peak_megabytes:+,.0f}"
        ratio, growth = ("", "") if label == commit else (ratio, growth)
        print_row(label, spread([run.rate for run in runs]), ratio, *times_and_memory(runs)[:2], f"{peak:,.0f}", growth)


def _seconds_until_output(checkout: Path, *arguments: str) -> float:
    began, command = time.perf_counter(), [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=checkout, env=environment(checkout), stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        assert process.stdout.readline()
        seconds = time.perf_counter() - began
        process.communicate()
    return seconds


def _first_update(checkout: Path, workers: int) -> float:
    # A run of one update prints its summary after that update, its checkpoint and its report: an upper bound.
    with tempfile.TemporaryDirectory() as folder:
        words = f"--config a3c_cartpole total_steps=1 log.console=false workers.count={workers}"
        return _seconds_until_output(checkout, "main.py", f"run_dir={folder}", *words.split())


def start_up(commit: str, earlier: Path, repeats: int) -> None:
    print_header("Start-up", "Seconds", "Over `import torch`", f"Seconds at {commit}", "Growth s")
    imports = [_seconds_until_output(ROOT, "-c", "import torch; print()") for _ in range(repeats)]
    print_row("`import torch`", spread(imports, 2), "", "", "")
    for workers in (2, 8):
        pairs = [(_first_update(ROOT, workers), _first_update(earlier, workers)) for _ in range(repeats)]
        now, before = zip(*pairs, strict=True)
        print_row(
            f"Command to the end of a one-update run, {workers} workers",
            spread(now, 2),
            f"{statistics.median(now) / statistics.median(imports):.2f}x",
            spread(before, 2),
            f"{statistics.median(now) - statistics.median(before):+.2f}",
        )
