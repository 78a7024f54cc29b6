"""Real signals to the real command."""

import os
import signal
import sys
from pathlib import Path

import pytest

import a3c
from a3c.tracking.checkpoints import load_checkpoint
from tests.processes import alive, run, summary_of, training, wait_for_updates, wait_until


def hanging(tmp_path, fault):
    return ["env.id=tests.tiny_envs:Faulty", f"env.kwargs.fault={fault}", f"env.kwargs.once={tmp_path / 'once'}"]


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("send", "number", "words"),
    [
        ("killpg", "SIGINT", ["workers.count=2"]),
        ("kill", "SIGTERM", ["algo=hogwild", "workers.count=2", "workers.start_method=fork"]),
        ("killpg", "SIGTERM", ["algo=a2c", "workers.count=2"]),
        ("killpg", "SIGHUP", ["workers.count=2"]),
        ("killpg", "SIGINT", ["algo=ppo", "workers.count=0"]),
    ],
)
@pytest.mark.posix
def test_a_signal_stops_the_run_cleanly(tmp_path, send, number, words):
    with training(tmp_path, *words) as process:
        wait_for_updates(tmp_path)
        children = process.children(recursive=True)
        getattr(os, send)(process.pid, getattr(signal, number))
        output, errors = process.communicate(timeout=90)
        assert process.returncode == 0, errors
        wait_until(lambda: not alive(children), 30)
    assert "Traceback" not in errors
    assert "Warning" not in errors
    assert "--resume" in output
    summary = summary_of(tmp_path)
    assert summary["status"] == "stopped"
    assert load_checkpoint(tmp_path / "checkpoints/last.pt")["env_steps"] == summary["env_steps"] > 0


@pytest.mark.lengthy
@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
@pytest.mark.posix
def test_ctrl_c_while_the_children_import_prints_no_traceback(tmp_path, start_method):
    with training(tmp_path, f"workers.start_method={start_method}") as process:
        wait_until(lambda: len(process.children()) >= 2)
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=90)
    assert (process.returncode, summary_of(tmp_path)["status"]) == (0, "stopped"), errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("name", ["SIGINT", "SIGBREAK" if sys.platform == "win32" else "SIGTERM"])
def test_a_signal_that_the_process_raises_stops_it_on_any_system(configure, name):
    class Raises(a3c.Callback):
        every_steps = 10**9

        def on_start(self, run):
            signal.raise_signal(getattr(signal, name))

    assert a3c.train(configure({"total_steps": 10**12}), callbacks=[Raises()]).status == "stopped"


@pytest.mark.posix
def test_a_second_ctrl_c_exits_at_once(tmp_path):
    with training(tmp_path / "run", "workers.count=0", *hanging(tmp_path, "hang")) as process:
        wait_until((tmp_path / "once").exists)
        wait_until(lambda: os.killpg(process.pid, signal.SIGINT) or not alive([process]), 30)
        assert process.wait() == 130
    assert not (tmp_path / "run/summary.json").exists()


@pytest.mark.lengthy
@pytest.mark.parametrize(("algo", "start_method"), [("a3c", "forkserver"), ("hogwild", "fork"), ("a3c", "spawn")])
def test_sigkill_leaves_no_child_and_no_shared_memory(tmp_path, algo, start_method):
    folder, words = tmp_path / "run", [f"algo={algo}", f"workers.start_method={start_method}", "workers.count=2"]
    with training(folder, *words, *hanging(tmp_path, "hang_holding_gil"), "checkpoint.every_seconds=0.01") as process:
        wait_until((tmp_path / "once").exists)
        wait_for_updates(folder)
        with pytest.raises(a3c.InputError, match="in use"):
            a3c.resume(folder)
        children = process.children(recursive=True)
        # A semaphore is mapped under a temporary name, so files are matched by inode.
        maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines() if sys.platform == "linux" else []
        inodes = {int(line.split()[4]) for line in maps if "/dev/shm/" in line}
        assert len(children) >= 2
        assert inodes or not maps
        process.kill()
        wait_until(lambda: not alive(children), 30)
    assert not inodes & {entry.inode() for entry in (os.scandir("/dev/shm") if maps else ())}
    assert load_checkpoint(folder / "checkpoints/last.pt")["env_steps"] > 0
    assert a3c.evaluate(folder)["mean_reward"] == 5


@pytest.mark.lengthy
@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
def test_a_script_without_the_main_guard_gets_one_short_message(tmp_path, start_method):
    settings = {"workers.count": 2, "workers.start_method": start_method}
    (tmp_path / "script.py").write_text(f"import a3c\na3c.train(a3c.load_config('a3c_cartpole', {settings}))\n")
    result = run([sys.executable, "script.py"], tmp_path)
    assert result.returncode == 1
    assert result.stderr.count('if __name__ == "__main__":') == 1
    assert "replacing" not in result.stderr
    assert len(list((tmp_path / "runs").iterdir())) == 1
