"""The command forks its fork server from itself, and skips the interpreter's teardown. Neither may lose anything."""

import json
import sys

import pytest

from tests.processes import ENVIRON, MAIN, run

pytestmark = pytest.mark.linux

REPORTING_ENV = """
import gc, json, os, signal, sys
import psutil
from tests.tiny_envs import Constant

IMPORTED_BY = os.getpid()

def make():
    if "A3C_WORKER" in os.environ:
        server = psutil.Process().parent()
        facts = {
            "server_is_a_fork": server.cmdline() == server.parent().cmdline(),
            "imported_here": IMPORTED_BY == os.getpid(),
            "collects": gc.isenabled(),
            "server_catches_sigterm": bool(caught(server.pid) >> signal.SIGTERM - 1 & 1),
        }
        with open("facts.json", "w") as file:
            json.dump(facts, file)
    return Constant()

def caught(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1], 16) for line in status if line.startswith("SigCgt"))
"""
WITH_A_THREAD = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
ENDING = """
import atexit, ctypes, os, sys, threading, time, types
from a3c.cli.exiting import exit_after

class Witness:
    def __del__(self, write=os.write):
        write(2, b"torn down")

def main():
    sys.modules["torch"] = types.ModuleType("torch")
    sys.witness = Witness()
    atexit.register(print, "atexit")
    threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()
    ctypes.CDLL(None).puts(b"C")
    {more}
    return 3

exit_after(main)
"""


@pytest.mark.lengthy
@pytest.mark.parametrize(("before", "is_fork"), [("", True), (WITH_A_THREAD, False)], ids=["fresh", "with a thread"])
def test_only_a_fresh_process_is_forked_and_its_workers_inherit_nothing_of_the_users(tmp_path, before, is_fork):
    (tmp_path / "mine.py").write_text(REPORTING_ENV)
    script = f"{before}\nprint('waiting in the buffer')\nfrom a3c.cli import command\ncommand()"
    words = ["env.id=mine:make", "total_steps=1", "workers.count=1", "eval.time_share=0"]
    done = run([sys.executable, "-c", script, *words], tmp_path)
    assert (done.returncode, done.stdout.count("waiting in the buffer")) == (0, 1), done.stderr
    expected = {"server_is_a_fork": is_fork, "imported_here": True, "collects": True, "server_catches_sigterm": False}
    assert json.loads((tmp_path / "facts.json").read_text()) == expected


def test_an_error_after_the_fork_is_reported_once(tmp_path):
    done = run([*MAIN, "env.id=CartPole-v1", "workers.count=1", "ppo.epochs=none"], tmp_path)
    assert (done.returncode, done.stderr.count("error: ppo.epochs")) == (2, 1)


def test_the_quick_exit_keeps_the_status_the_threads_the_atexit_functions_and_all_output(tmp_path):
    done = run([sys.executable, "-c", ENDING.format(more="")], tmp_path)
    assert (done.returncode, sorted(done.stdout.split()), done.stderr) == (3, ["C", "atexit", "thread"], "")


def test_a_file_that_was_left_open_gets_the_usual_exit(tmp_path):
    more = "sys.log = open('log', 'w'); sys.log.write('kept')"
    done = run([sys.executable, "-c", ENDING.format(more=more)], tmp_path)
    assert (done.returncode, (tmp_path / "log").read_text(), done.stderr) == (3, "kept", "torn down")


def test_an_earlier_atexit_function_is_still_called(tmp_path):
    script = f"import atexit; atexit.register(print, 'earlier')\n{ENDING.format(more='')}"
    assert "earlier" in run([sys.executable, "-c", script], tmp_path).stdout


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("own", "spins"), [({}, 3000), ({"GOMP_SPINCOUNT": "77"}, 77), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_the_threads_of_torch_spin_briefly_unless_the_user_says_otherwise(tmp_path, own, spins):
    others = {key: value for key, value in ENVIRON.items() if key not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    done = run([*MAIN, "env.id=CartPole-v1", "--dry-run"], tmp_path, env=others | own | {"OMP_DISPLAY_ENV": "verbose"})
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
