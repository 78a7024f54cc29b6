"""Terminals and pipes that go away, and envs that own processes."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

import a3c
from a3c.cli import main
from a3c.runtime.local.launching import process_context
from a3c.runtime.local.orphans import MARK, InlineEnvsGuard
from a3c.tracking.run_folder import RunFolder
from tests.processes import (
    ENVIRON,
    MAIN,
    ROOT,
    alive,
    kill_group,
    run,
    summary_of,
    training,
    wait_for_updates,
    wait_until,
)
from tests.tiny_envs import Constant, Simulated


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


@pytest.mark.lengthy
def test_every_env_has_time_to_close(configure, tmp_path):
    settings = simulated(tmp_path, closing_seconds=0.4) | {"workers.count": 1, "workers.envs": 8}
    assert a3c.train(configure(settings)).status == "finished"
    assert len(list(tmp_path.glob("*.closed"))) == len(list(tmp_path.glob("*.simulator"))) >= 8


@pytest.mark.lengthy
@pytest.mark.parametrize("detached", [False, True])
def test_simulators_end_with_a_killed_worker_and_with_a_killed_main_process(tmp_path, detached):
    words = as_words(simulated(tmp_path, detached=detached) | {"workers.count": 1, "workers.envs": 2})
    with training(tmp_path / "run", *words) as process:
        wait_for_updates(tmp_path / "run")
        first = simulators(tmp_path)
        assert len(first) == 2
        first[0].parent().kill()
        wait_until(lambda: not alive(first) and len(simulators(tmp_path)) == 2)
        children = process.children(recursive=True)
        kill_group(process)
        wait_until(lambda: not alive(children) and not simulators(tmp_path), 30)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("settings", "forks", "count"),
    [
        ({"workers.count": 0}, False, 2),
        ({"workers.count": 1, "eval.every_steps": 500}, False, 4),
        pytest.param({"workers.count": 1, "workers.start_method": "fork"}, True, 2, marks=pytest.mark.linux),
    ],
    ids=["no workers", "evaluation", "forks"],
)
def test_no_simulator_outlives_a_killed_main_process(tmp_path, settings, forks, count):
    words = as_words(simulated(tmp_path, detached=True, forks=forks) | settings | {"workers.envs": 2})
    with training(tmp_path / "run", *words) as process:
        wait_for_updates(tmp_path / "run")
        wait_until(lambda: len(simulators(tmp_path)) == count)
        process.kill()
        wait_until(lambda: not simulators(tmp_path), 30)


def test_a_program_that_a_callback_starts_is_not_taken_for_an_envs(configure):
    class Starting(a3c.Callback):
        def on_step(self, run):
            marks.append(os.environ.get(MARK))

    marks = []
    a3c.train(configure({"eval.every_steps": 256}), callbacks=[Starting()])
    assert marks
    assert not any(marks)


def test_runs_that_overlap_in_one_process_keep_their_marks_and_leave_none():
    def marks():
        return set(os.environ.get(MARK, "").split())

    with contextlib.closing(InlineEnvsGuard()) as first, contextlib.closing(InlineEnvsGuard()) as second:
        with contextlib.ExitStack() as later:
            with first.marking():
                firsts = marks()
                later.enter_context(second.marking())
                both = marks()
            assert (len(firsts), len(both), marks()) == (1, 2, both - firsts)
        assert not marks()


class Bereft(Constant):
    def step(self, action):
        raise BrokenPipeError("the simulator has gone")


def test_an_envs_broken_pipe_is_a_failure(tmp_path):
    words = [f"env.id={__name__}:Bereft", "workers.count=0", "run_dir=run"]
    result = run([*MAIN, "--config=a3c_cartpole", *words], tmp_path)
    assert (result.returncode, "the simulator has gone" in result.stderr) == (1, True)


@pytest.mark.linux
def test_results_may_go_unread_but_not_unwritten(tmp_path):
    command = [*MAIN, "data", ROOT / "envs/a3c_envs/data"]
    ours, theirs = os.pipe()
    os.close(ours)
    with open(theirs, "wb") as unread, open("/dev/full", "wb") as full:
        codes = [subprocess.run(command, stdout=each, timeout=120).returncode for each in (unread, full)]
    assert (codes[0], codes[1] > 0) == (0, True)


def test_a_run_needs_no_streams_at_all(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", None)
        patch.setattr("sys.stderr", None)
        a3c.train({"env.id": "CartPole-v1", "total_steps": 64, "workers.count": 0, "run_dir": tmp_path / "a"})
        assert main(["env.id=CartPole-v1", "total_steps=64", "workers.count=0", f"run_dir={tmp_path / 'b'}"]) == 0
    assert [summary_of(tmp_path / name)["status"] for name in "ab"] == ["finished"] * 2


@pytest.mark.lengthy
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


@pytest.mark.lengthy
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
    with pytest.raises(a3c.InputError, match="nowhere"):
        a3c.resume(folder.path, {"init_from": "nowhere"})
    assert (a3c.resume(folder.path) if resumes else a3c.train(config)).status == "finished"


def test_macos_starts_workers_by_spawning(monkeypatch):
    process_context("spawn")
    monkeypatch.setattr("sys.platform", "darwin")
    assert process_context("auto").get_start_method() == "spawn"


@pytest.mark.parametrize(
    ("start_method", "words"),
    [("forkserver", []), ("spawn", []), pytest.param("auto", ["--seeds=2"], marks=pytest.mark.lengthy)],
)
def test_files_in_the_users_folder_hide_no_module_from_the_workers(tmp_path, start_method, words):
    for name in ("random", "numpy", "a3c"):
        (tmp_path / f"{name}.py").write_text(f"open('imported_{name}', 'w')")
    (tmp_path / "mine.py").write_text("from tests.tiny_envs import Constant")
    words = [*words, "env.id=mine:Constant", "total_steps=1", "workers.count=1", f"workers.start_method={start_method}"]
    result = run([*MAIN, *words], tmp_path)
    assert result.returncode == 0, result.stderr
    assert not list(tmp_path.glob("imported_*"))


@pytest.mark.lengthy
@pytest.mark.linux
def test_a_file_that_hides_a_module_from_the_fork_server_all_the_same_is_named(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "script.py").write_text("""import a3c, pathlib, random
if __name__ == "__main__":
    pathlib.Path("own/random.py").write_text("1 / 0")
    a3c.train({"env.id": "CartPole-v1", "workers.count": 1, "workers.start_method": "forkserver"})""")
    result = run([sys.executable, "script.py"], tmp_path, env=ENVIRON | {"PYTHONPATH": f"{ROOT}:{tmp_path / 'own'}"})
    assert f"Rename {tmp_path / 'own/random.py'}" in result.stderr.splitlines()[-1]


def test_an_env_in_a_file_with_the_name_of_another_module_is_told_so(tmp_path, monkeypatch, capsys):
    (tmp_path / "random.py").write_text("from tests.tiny_envs import Constant")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    assert main(["env.id=random:Constant", "workers.count=0"]) == 2
    assert f"Rename {tmp_path / 'random.py'}" in capsys.readouterr().err
