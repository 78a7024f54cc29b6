"""Run the real command in its own process group, and watch what it leaves behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
MAIN = [sys.executable, str(ROOT / "main.py")]
ENVIRON = {**os.environ, "PYTHONPATH": str(ROOT)}
OWN_GROUP = (
    {"start_new_session": True} if os.name == "posix" else {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
)
# Windows sends Ctrl-C only through a console, which a test run may lack.
OWN_CONSOLE = {} if os.name == "posix" else {"creationflags": subprocess.CREATE_NO_WINDOW}


def kill_group(process):
    with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
        os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()


def open_handles():
    return psutil.Process().num_fds() if os.name == "posix" else psutil.Process().num_handles()


def run(command, cwd, timeout=150, env=ENVIRON):
    return subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def alive(processes):
    living = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


@contextlib.contextmanager
def training(run_dir, *words):
    command = [*MAIN, "--config", "a3c_cartpole", f"run_dir={run_dir}", "stop_reward=null", "total_steps=1e12", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([*command, "log.every_steps=1000"], env=ENVIRON, **OWN_GROUP, **pipes) as process:
        try:
            yield process
        finally:
            kill_group(process)


def wait_for_updates(run_dir):
    history = run_dir / "history.jsonl"
    wait_until(lambda: history.exists() and history.stat().st_size > 2000)


def summary_of(run_dir):
    return json.loads((Path(run_dir) / "summary.json").read_text())
