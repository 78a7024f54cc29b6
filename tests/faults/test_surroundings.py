"""Terminals and pipes that go away, and envs that own processes."""

import contextlib
import os
import signal
import subprocess

import psutil
import pytest

import a3c
from a3c.runtime.local.launching import process_context
from a3c.tracking import RunFolder
from tests.processes import ENVIRON, MAIN, alive, kill_group, summary_of, training, wait_for_updates, wait_until
from tests.tiny_envs import Simulated


def simulated(folder, **kwargs):
    return {"env.id": "tests.tiny_envs:Simulated", "env.kwargs": {"folder": str(folder), **kwargs}}


def as_words(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def simulators(folder):
    found = []
    for note in folder.glob("*.simulator"):
        with contextlib.suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(note.stem)))
    return alive(found)


@pytest.fixture(autouse=True)
def no_simulator_outlives_a_failed_test(tmp_path):
    yield
    for process in simulators(tmp_path):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.cmdline() == Simulated.command:
                process.kill()


def test_every_env_has_time_to_close(configure, tmp_path):
    settings = simulated(tmp_path, closing_seconds=0.4) | {"workers.count": 1, "workers.envs": 8}
    assert a3c.train(configure(settings)).status == "finished"
    assert len(list(tmp_path.glob("*.closed"))) == len(list(tmp_path.glob("*.simulator"))) >= 8


@pytest.mark.parametrize("detached", [False, True])
def test_simulators_end_with_a_killed_worker_and_with_a_killed_main_process(tmp_path, detached):
    words = as_words(simulated(tmp_path, detached=detached) | {"workers.count": 1, "workers.envs": 2})
    with training(tmp_path / "run", *words) as process:
        wait_for_updates(tmp_path / "run")
        first = simulators(tmp_path)
        assert len(first) == 2
        first[0].parent().kill()
        wait_until(lambda: not alive(first) and len(simulators(tmp_path)) == 2, 30)
        children = process.children(recursive=True)
        kill_group(process)
        wait_until(lambda: not alive(children) and not simulators(tmp_path), 10)


@pytest.mark.parametrize("kind", ["pipe", pytest.param("terminal", marks=pytest.mark.posix)])
def test_a_run_finishes_when_its_output_has_gone(tmp_path, kind):
    ours, theirs = os.pipe() if kind == "pipe" else os.openpty()
    settings = simulated(tmp_path, chatty=True) | {"workers.count": 1, "workers.envs": 2, "total_steps": 20_000}
    command = [*MAIN, "--config=a3c_cartpole", f"run_dir={tmp_path / 'run'}", *as_words(settings)]
    with subprocess.Popen(command, env=ENVIRON, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        assert os.read(ours, 1)
        os.close(ours)
        assert process.wait(120) == 0
    summary = summary_of(tmp_path / "run")
    assert (summary["status"], summary["worker_restarts"]) == ("finished", 0)


@pytest.mark.posix
def test_a_hang_up_is_ignored_under_nohup(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with training(tmp_path, "workers.count=1") as process:
            wait_for_updates(tmp_path)
            os.killpg(process.pid, signal.SIGHUP)
            records = len(RunFolder(tmp_path).read_history())
            wait_until(lambda: len(RunFolder(tmp_path).read_history()) > records + 200 or process.poll() is not None)
            assert process.poll() is None
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("resumes", [False, True])
def test_a_run_that_was_killed_before_its_first_checkpoint_begins_again(configure, resumes):
    config = configure()
    with RunFolder.claim(config.run_dir, "run", new=True) as folder:
        folder.begin(config)
    assert (a3c.resume(folder.path) if resumes else a3c.train(config)).status == "finished"


def test_macos_starts_workers_by_spawning(monkeypatch):
    process_context("spawn")
    monkeypatch.setattr("sys.platform", "darwin")
    assert process_context("auto").get_start_method() == "spawn"
