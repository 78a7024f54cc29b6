import itertools

import pytest
import torch

import a3c
from a3c.kernels.loading import load_kernels

SMALL = {"defaults": "fixed", "env.id": "CartPole-v1", "total_steps": 1024, "workers.count": 0, "workers.envs": 8}


def pytest_sessionstart():
    """Compile before any test's clock runs."""
    assert load_kernels() is None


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
