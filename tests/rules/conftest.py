import itertools

import pytest

import a3c


@pytest.fixture
def untuned(tmp_path):
    """Trains with no config file and no workers, on an env of `envs.py` unless `env.id` is given."""
    numbers = itertools.count()

    def train(settings=(), env="Level", **arguments):
        own = {"run_dir": tmp_path / f"run{next(numbers)}", "log.console": False, "workers.count": 0}
        own |= {
            "total_steps": 4096,
            "optim.lr": 0.01,
            "env.id": f"tests.rules.envs:{env}" if isinstance(env, str) else None,
        }
        return a3c.train(own | dict(settings), None if isinstance(env, str) else env, **arguments)

    return train
