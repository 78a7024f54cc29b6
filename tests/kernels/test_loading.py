"""Compiling happens once, in a folder that can be written, and a run does not depend on it."""

import json
import platform
import shutil
import sys

import pytest

from tests.processes import ENVIRON, MAIN, ROOT, run

TRAIN = ["--config=a2c_cartpole", "total_steps=1", "workers.count=2", "--json"]
# Root writes anywhere, so a file in each folder's place stands for a read-only one.
LOAD_ONE_KERNEL = """
import os, tempfile
import numpy as np
if os.environ.get('READ_ONLY'):
    tempfile.TemporaryFile = lambda **_: open('/')
from a3c.kernels import loading
loading._MODULES = ("moments",)
assert loading.load_kernels() is None
from a3c.kernels.moments import merge
mean, variance, count = np.zeros((3, 1), np.float32)
merge(np.float32([[1], [3]]), 0, mean, variance, count, count[:0])
print(mean[0], sum(merge.dispatcher.stats.cache_hits.values()), loading._compiled_folder())
"""


@pytest.fixture
def installation(tmp_path):
    """A copy of the package, and a function that loads from it: the mean, the cache's hits, its folder, and stderr."""
    package = shutil.copytree(ROOT / "a3c", tmp_path / "a3c", ignore=shutil.ignore_patterns("__pycache__"))
    environ = {name: value for name, value in ENVIRON.items() if name != "NUMBA_CACHE_DIR"}

    def load(**variables):
        own = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), **variables}
        done = run([sys.executable, "-c", LOAD_ONE_KERNEL], tmp_path, env=environ | own)
        assert done.returncode == 0, done.stderr
        mean, hits, folder = done.stdout.split()
        return float(mean), int(hits), tmp_path / folder, done.stderr

    return package / "kernels", load


@pytest.mark.lengthy
def test_compiling_is_announced_happens_once_and_follows_a_change_in_another_file(installation):
    kernels, load = installation
    mean, hits, folder, message = load()
    assert (mean, hits, folder.is_relative_to(kernels)) == (2, 0, True)
    assert "Compiling the kernels" in message
    assert load() == (2, 1, folder, "")
    source = kernels / "simd.py"
    source.write_text(
        source.read_text().replace(
            "return builder.gep(pointer, [offset])", "return builder.gep(pointer, [offset.type(1)])"
        )
    )
    assert load()[0] != 2
    assert not folder.exists()


def test_a_damaged_cache_is_compiled_again(installation):
    _, load = installation
    for file in load()[2].rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:99])
    assert [load()[:2] for _ in range(2)] == [(2, 0), (2, 1)]


@pytest.mark.lengthy
@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is named by XDG_CACHE_HOME")
def test_a_read_only_installation(installation, tmp_path):
    kernels, load = installation
    (kernels / "__pycache__").touch()
    assert load()[2].is_relative_to(tmp_path / "cache")
    assert load()[1] == 1
    mean, _, folder, message = load(XDG_CACHE_HOME=str(kernels / "__pycache__"))
    assert mean == 2
    assert "set NUMBA_CACHE_DIR" in message
    assert not folder.exists()


@pytest.mark.lengthy
@pytest.mark.linux
@pytest.mark.parametrize("room", [60, 110], ids=["for its folder", "for its files"])
def test_a_folder_that_leaves_too_little_room_for_numbas_names_is_passed_over(installation, tmp_path, room):
    """Linux allows a path 4,096 characters where Windows allows 260."""
    kernels, load = installation
    deep = (str(tmp_path) + f"/{'d' * 99}" * 41)[: 4096 - room]
    mean, hits, folder, message = load(NUMBA_CACHE_DIR=deep)
    assert (mean, hits, folder.is_relative_to(kernels), message.count("Compiling")) == (2, 0, True, 1)
    assert load(NUMBA_CACHE_DIR=deep) == (2, 1, folder, "")


def test_kernels_that_another_user_compiled_are_used(installation):
    _, load = installation
    folder = load()[2]
    assert load(READ_ONLY="1") == (2, 1, folder, "")


@pytest.mark.lengthy
def test_without_numba_the_reference_runs_and_says_why(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    environ = ENVIRON | {"PYTHONPATH": str(tmp_path)}
    summary = json.loads(run([*MAIN, *TRAIN, "run_dir=run"], tmp_path, env=environ).stdout)
    reason = "numba cannot load (ImportError: Numba needs an older NumPy)"
    assert summary["compiled"] == {"acting": False, "learning": False, "reason": reason}
    assert (summary["status"], summary["worker_restarts"]) == ("finished", 0)
    refused = run([*MAIN, *TRAIN, "compiled=true"], tmp_path, env=environ)
    assert (refused.returncode, reason in refused.stderr) == (2, True)

    assert run([*MAIN, *TRAIN, "compiled=true", "run_dir=insisted"], tmp_path).returncode == 0
    assert run([*MAIN, "evaluate", "insisted", "--episodes=1"], tmp_path, env=environ).returncode == 0


@pytest.mark.lengthy
def test_a_run_loads_only_the_kernels_that_it_needs(tmp_path):
    code = """import a3c
from a3c.kernels.compiling import COMPILED
for own in ({}, {"model.recurrent": "gru"}):
    a3c.train(a3c.load_config("a2c_cartpole", {"total_steps": 1, "workers.count": 0, "log.console": False} | own))
    print(*sorted({each.module for each in COMPILED if each.address} & {"cartpole", "recurrent", "sac", "trading"}))"""
    assert run([sys.executable, "-c", code], tmp_path).stdout == "cartpole\ncartpole recurrent\n"


@pytest.mark.lengthy
def test_false_never_imports_numba(tmp_path):
    code = """import a3c, sys
run = a3c.train(a3c.load_config("a3c_stock", {"total_steps": 1, "workers.count": 0, "compiled": False}))
a3c.evaluate(run.run_dir)
print("numba" in sys.modules)"""
    assert run([sys.executable, "-c", code], tmp_path).stdout == "False\n"


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's features")
@pytest.mark.parametrize(("features", "lanes"), [("", 8), ("+avx512f,-avx512f", 32)])
def test_the_kernels_at_other_processors_vector_widths(tmp_path, features, lanes):
    """LLVM obeys the last word on a feature, so AVX-512's 32 lanes run on narrower registers."""
    environ = ENVIRON | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert (
        run([sys.executable, "-c", "from a3c.kernels.simd import LANES; exit(LANES)"], ROOT, env=environ).returncode
        == lanes
    )
    done = run([sys.executable, "-m", "pytest", "-q", "tests/kernels", f"--ignore={__file__}"], ROOT, 800, environ)
    assert done.returncode == 0, done.stdout
