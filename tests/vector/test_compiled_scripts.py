"""`a3c.CompiledEnv` in programs of their own: from `__main__`, through the cache on disk, and without numba."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import a3c
from a3c.config.sections import EnvConfig
from a3c.vector import env_source
from a3c.vector.compiled import compiler

ENV = """
import numpy as np
from gymnasium.spaces import Box, Discrete
import a3c

TABLE = np.array([1.0, 2.0])

def pay(scale=1):
    return scale * TABLE[1] * Mine.RATE

class Mine(a3c.CompiledEnv):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    state_size, max_episode_steps, RATE = 1, 2, 3
    parameters = {"a": 0.0, "b": 100.0}

    @staticmethod
    def start(state, rng):
        state[0] = rng.random()

    @staticmethod
    def advance(state, action, rng, parameters):
        return pay() + parameters.a, False

    @staticmethod
    def observe(state, out):
        out[0] = state[0]
"""
TRAINING = """
if __name__ == "__main__":
    settings = {"total_steps": 256, "workers.count": 1, "workers.start_method": "spawn", "log.console": False}
    print(a3c.train(settings | {"run_dir": "run"}, Mine).summary["mean_reward"])
"""


def defined(source):
    """Return the class as a notebook would make it: with no file, and in no module that can be imported."""
    exec(source, scope := {})
    return scope["Mine"]


def first_reward(kind):
    envs = env_source(EnvConfig(), kind).open(1)
    envs.reset(0)
    return envs.step(np.zeros(1, int)).rewards[0]


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Gives an empty cache, and lists the compilations."""

    done, real = [], compiler._compile
    monkeypatch.setattr(compiler, "_folder", lambda: tmp_path)
    monkeypatch.setattr(compiler, "_LOADED", {})
    monkeypatch.setattr(compiler, "_compile", lambda *arguments: done.append(1) or real(*arguments))
    return done


@pytest.mark.lengthy
def test_the_cache_serves_the_same_code_and_never_other_code(compilations):
    edits = [
        ("", "", 6),
        ("RATE = 1, 2, 3", "RATE = 1, 2, 4", 8),
        ("2.0])", "5.0])", 15),
        ("scale=1", "scale=2", 12),
        ("scale * T", "scale + T", 7),
        ('"a": 0.0, "b": 100.0', '"b": 0.0, "a": 100.0', 106),
    ]
    for _ in range(2):
        assert [first_reward(defined(ENV.replace(old, new))) for old, new, _ in edits] == [edit[2] for edit in edits]
        assert len(compilations) == len(edits)
        compiler._LOADED.clear()


@pytest.mark.lengthy
def test_a_damaged_file_is_compiled_again(compilations, tmp_path):
    first_reward(defined(ENV))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes().replace(b"\x00" * 8, b"\x01" * 8))
    compiler._LOADED.clear()
    assert (first_reward(defined(ENV)), len(compilations)) == (6, 2)


@pytest.mark.lengthy
def test_code_that_the_digest_cannot_cover_is_not_cached(compilations, tmp_path):
    source = ENV.replace("def pay(scale=1)", "import numba\n@numba.vectorize\ndef pay(scale)").replace("y() ", "y(1) ")
    assert first_reward(defined(source.replace(" * Mine.RATE", ""))) == 2
    assert first_reward(defined(source.replace(" * Mine.RATE", " * 2"))) == 4
    assert not list(tmp_path.iterdir())


def test_a_large_table_is_read_whole(compilations):
    assert first_reward(defined(ENV.replace("np.array([1.0, 2.0])", "np.arange(1e6) * 2"))) == 6


@pytest.mark.lengthy
def test_a_class_from_a_notebook_trains_in_a_worker(configure):
    assert a3c.train(configure({"workers.count": 1}), defined(ENV)).summary["mean_reward"] == 12


@pytest.mark.lengthy
@pytest.mark.parametrize("numba", ["present", "missing", "disabled"])
def test_a_class_from_the_main_script_trains_in_a_spawned_worker(tmp_path, numba):
    (tmp_path / "script.py").write_text(ENV + TRAINING)
    if numba == "missing":
        (tmp_path / "numba.py").write_text("raise ImportError('no numba here')")
    variables = os.environ | ({"NUMBA_DISABLE_JIT": "1"} if numba == "disabled" else {})
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == 12
    assert ("Mine runs in Python" in done.stderr) == (numba != "present")
