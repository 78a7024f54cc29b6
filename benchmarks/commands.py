"""The tables that time whole commands: the main job, and start-up."""

import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.measuring import ENVIRONMENT, ROOT, measure_ours
from benchmarks.tables import print_header, print_row, spread

MAIN_JOB = "configs/a3c_stock.yaml"
_FINE_SAMPLE_SECONDS = 0.05


def main_job(repeats: int) -> None:
    # Training is brief, so its memory must be sampled often. That slows the run, so this one is not timed.
    peak = measure_ours(MAIN_JOB, _FINE_SAMPLE_SECONDS).peak_megabytes
    imports, seconds = zip(
        *((_import_torch(), measure_ours(MAIN_JOB).command_seconds) for _ in range(repeats)), strict=True
    )
    ratio = statistics.median(seconds) / statistics.median(imports)
    print_header("The main job", "Command s", "`import torch` s", "Ratio", "Peak MB")
    print_row(f"`{MAIN_JOB}`", spread(seconds, 2), spread(imports, 2), f"{ratio:.2f}x", f"{peak:,.0f}")


def _import_torch() -> float:
    """Return the seconds of a whole command that only imports torch."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], env=ENVIRONMENT, check=True)
    return time.perf_counter() - began


def _seconds_until_output(*arguments: str) -> float:
    began, command = time.perf_counter(), [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        assert process.stdout.readline()
        seconds = time.perf_counter() - began
        process.communicate()
    return seconds


def _seconds_to_first_update(workers: int) -> float:
    """Return an upper bound: a run of one update prints its summary only after its checkpoint and its report."""
    with tempfile.TemporaryDirectory() as folder:
        words = f"--config a3c_cartpole total_steps=1 log.console=false workers.count={workers}"
        return _seconds_until_output("main.py", f"run_dir={folder}", *words.split())


def start_up(repeats: int) -> None:
    print_header("Start-up", "Seconds", "Over `import torch`")
    imports = [_seconds_until_output("-c", "import torch; print()") for _ in range(repeats)]
    print_row("`import torch`", spread(imports, 2), "")
    for workers in (2, 8):
        seconds = [_seconds_to_first_update(workers) for _ in range(repeats)]
        ratio = statistics.median(seconds) / statistics.median(imports)
        print_row(f"Command to the end of a one-update run, {workers} workers", spread(seconds, 2), f"{ratio:.2f}x")
