"""Time a command, and watch the memory of all its processes."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
_SAMPLE_SECONDS = 1.0  # reading page tables is not free, and the cores are being measured


class Measurement(NamedTuple):
    summary: dict[str, Any]
    command_seconds: float
    peak_megabytes: float

    @property
    def train_seconds(self) -> float:
        return float(self.summary["train_seconds"])

    @property
    def rate(self) -> float:
        return float(self.summary["env_steps"]) / self.train_seconds


def family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def megabytes(processes: list[psutil.Process]) -> float:
    """Proportional set size where the system has it, so that shared pages count once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total / 2**20


def measure(*arguments: str) -> Measurement:
    """Run Python with `arguments`. The last line that it prints is its summary, in JSON."""
    began, peak = time.perf_counter(), 0.0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SAMPLE_SECONDS)
            peak = max(peak, megabytes(family(process.pid)))
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{errors.read()}")
        return Measurement(json.loads(output.readlines()[-1]), seconds, peak)


def measure_ours(words: str) -> Measurement:
    with tempfile.TemporaryDirectory() as folder:
        return measure("main.py", "--json", f"run_dir={folder}", "--config", *words.split())
