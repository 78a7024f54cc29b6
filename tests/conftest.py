import itertools
import multiprocessing
import os
import signal
import sys

import pytest
import torch

import a3c
from a3c.kernels.loading import load_kernels

SMALL = {"defaults": "fixed", "env.id": "CartPole-v1", "total_steps": 1024, "workers.count": 0, "workers.envs": 8}
SMALL["eval.greedy"] = True  # after so few steps, which way of acting is better would be a matter of chance


def pytest_sessionstart():
    assert load_kernels() is None  # compiles before any test's clock runs
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        # Under nohup the tested runs would inherit the ignoring. They do not inherit a handler.
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_runtest_setup(item):
    has = {"posix": os.name == "posix", "linux": sys.platform == "linux"}
    has |= {method: method in multiprocessing.get_all_start_methods() for method in ("fork", "forkserver")}
    given = getattr(item, "callspec", None)
    for need in [mark.name for mark in item.iter_markers()] + [given and given.params.get("start_method")]:
        if not has.get(need, True):
            pytest.skip(f"needs {need}")


@pytest.fixture(autouse=True)
def _seeded_single_thread():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def configure(tmp_path):
    """Makes a small, quiet config with a run folder of its own."""
    numbers = itertools.count()

    def make(overrides=(), base=None):
        own = {"run_dir": tmp_path / f"run{next(numbers)}", "log.console": False}
        return a3c.load_config(base, ({} if base else SMALL) | own | dict(overrides))

    return make
