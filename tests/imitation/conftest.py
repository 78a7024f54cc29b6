import itertools

import pytest

import a3c


@pytest.fixture
def train(tmp_path):
    """Trains quietly with the algorithm's own defaults, in the calling process."""
    numbers = itertools.count()

    def run(settings, env=None, **options):
        own = {"run_dir": tmp_path / f"run{next(numbers)}", "log.console": False, "workers.count": 0}
        return a3c.train(own | {"total_steps": 4000, "imitation.updates": 100} | settings, env, **options)

    return run
