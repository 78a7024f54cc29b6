"""Too little disk, shared memory or memory, and a folder that is taken."""

import contextlib
import copy
import gzip
import sys
import threading
from pathlib import Path

import pytest
import torch

import a3c
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from a3c.tracking.run_folder import RunFolder
from tests.processes import MAIN, run, wait_until


def with_small_disk(folder, size, script, *command):
    """Run `script` with a file system of `size` on `folder`, which only it can see."""
    if run(["sh", "-c", 'unshare -rm mount -t tmpfs tmpfs "$0"', folder], "/").returncode:
        pytest.skip("mount namespaces are not allowed here")
    mounting = f'mount -t tmpfs -o size={size} tmpfs "$0" && {script}'
    return run(["unshare", "-rm", "sh", "-c", mounting, folder, *command], "/")


@pytest.mark.linux
def test_a_full_disk_leaves_the_previous_checkpoint_whole(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    words = ["--config", "a3c_cartpole", f"run_dir={disk}/run", "workers.count=0", "checkpoint.every_seconds=0.01"]
    result = with_small_disk(disk, "340k", '"$@"; status=$?; cp -r "$0/run" "$0/.."; exit $status', *MAIN, *words)
    assert result.returncode == 1
    assert "No space left on device. It needs" in result.stderr
    assert "Traceback" not in result.stderr
    assert load_checkpoint(tmp_path / "run/checkpoints/last.pt")["env_steps"] > 0
    assert not list((tmp_path / "run").rglob("*.partial"))


@pytest.mark.lengthy
@pytest.mark.linux
def test_a_disk_too_small_for_the_report_costs_only_the_report(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    words = ["--config", "a3c_cartpole", f"run_dir={disk}/run", "workers.count=0", "total_steps=4096"]
    result = with_small_disk(disk, "2m", '"$@"; status=$?; cp -r "$0/run" "$0/.."; exit $status', *MAIN, *words)
    assert result.returncode == 0
    assert "the result is saved, but not its report" in result.stderr
    assert "Report:" not in result.stdout
    assert RunFolder(tmp_path / "run").read_summary()["status"] == "finished"
    assert run([*MAIN, "report", "run"], tmp_path).returncode == 0
    assert (tmp_path / "run/report.html").stat().st_size > 2e6


@pytest.mark.linux
def test_too_little_shared_memory_says_what_is_needed(tmp_path):
    words = ["--config", "a3c_cartpole", f"run_dir={tmp_path}/run", "workers.envs=4096", "workers.start_method=fork"]
    result = with_small_disk("/dev/shm", "1m", '"$@"; status=$?; ls /dev/shm; exit $status', *MAIN, *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert "MB of shared memory" in result.stderr
    assert "--shm-size" in result.stderr


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"workers.envs": 65_536, "rollout.steps": 65_536}, "GB of memory, and the limit.*rollout.steps"),
        ({"model.hidden": [16_384] * 32}, "GB of memory, and the limit.*model.hidden"),
        ({"algo": "a2c", "workers.count": 2, "rollout.batch": 64}, r"rollout.batch \(64\).*\(128\)"),
    ],
)
def test_an_absurd_size_is_refused_before_anything_starts(configure, monkeypatch, overrides, message):
    monkeypatch.setattr("a3c.training.sizing.usable_memory", lambda: 16 * 2**30)
    config = configure(overrides)
    with pytest.raises(a3c.InputError, match=message):
        a3c.train(config)
    assert not Path(config.run_dir).exists()


def test_a_folder_that_holds_a_run_is_refused_untouched(configure):
    config = configure()
    folder = a3c.train(config).run_dir

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    with pytest.raises(a3c.InputError, match="already holds a run"):
        a3c.train(config.updated({"seed": 1}))
    with pytest.raises(a3c.InputError, match="does not fit the config"):
        a3c.resume(folder, {"model.hidden": [8]})
    assert contents() == before


@pytest.mark.linux
def test_a_read_only_disk_is_not_called_full(tmp_path):
    script = (
        "import sys, pathlib; from a3c.tracking.files import write_atomically as w; w(pathlib.Path(sys.argv[1]), b'x')"
    )
    result = with_small_disk(tmp_path, "1m,ro", '"$@"', sys.executable, "-c", script, tmp_path / "last.pt")
    assert "Read-only file system" in result.stderr
    assert "disk space" not in result.stderr


@pytest.mark.lengthy
@pytest.mark.parametrize("added", [700_000, 1_300_000], ids=["part full", "wrapped"])
@pytest.mark.linux
def test_a_large_buffer_is_saved_in_little_memory_while_it_grows_and_loads_the_same(tmp_path, added):
    code = f"""import pathlib, resource, threading, numpy as np
from a3c.algorithms.off_policy.replay import RingBuffer
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint, write_in_background
ring, path, may_write = RingBuffer(1_000_000, (32,)), pathlib.Path("last.pt"), threading.Event()
def grow(rows):
    for first in range(ring.count, ring.count + rows, 10_000):
        ring.extend(np.arange(first, first + 10_000, dtype=np.float32)[:, None].repeat(32, 1))
save_checkpoint(path, {{"ring": ring.state_dict()}})
grow({added})
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
state = {{"format_version": 2, "algorithm": {{"ring": ring.state_dict()}}}}
writer = write_in_background(lambda state: may_write.wait() and save_checkpoint(path, state), state, {{"ring": ring}})
grow(30_000)  # does not wait for the writing, or it would hang
may_write.set()
if {added} > 1_000_000:
    grow(1_000_000)  # must wait for it
writer.result()
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / ring.data.nbytes)
loaded = load_checkpoint(path)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / ring.data.nbytes)
smaller = RingBuffer(990_000, (32,))
smaller.load_state_dict(loaded["algorithm"]["ring"])
assert (smaller.count, len(smaller)) == ({added}, min({added}, 990_000))
assert (smaller[smaller.numbers()][:, 5] == smaller.numbers()).all()"""
    result = run([sys.executable, "-c", code], tmp_path)
    assert result.returncode == 0, result.stderr
    after_saving, after_loading = map(float, result.stdout.split())
    assert after_saving <= after_loading < 0.1


@pytest.mark.linux
def test_a_resumed_algorithm_keeps_no_tensor_that_is_mapped_from_the_checkpoint(configure, monkeypatch):
    """PEBBLE keeps the labelled pairs that it is given. Windows could not replace a file that stayed mapped."""
    mapped = []

    class Witness(a3c.Callback):
        def on_start(self, run):
            mapped.append(str(run.run_dir) in Path("/proc/self/maps").read_text())

    monkeypatch.setattr("a3c.tracking.checkpoints._MAPPED_BYTES", 0)
    settings = {"total_steps": 120, "sac.random_steps": 100, "pebble.unsupervised_steps": 0, "pebble.queries": 2}
    small = {"pebble.reset_updates": 1, "reward_model.epochs": 1, "model.hidden": [8], "sac.batch": 8}
    folder = a3c.train(configure(settings | small, "pebble_pendulum")).run_dir
    assert load_checkpoint(folder / "checkpoints/last.pt")["algorithm"]["feedback"]["labels"]["spent"] == 2
    a3c.resume(folder, {"total_steps": 140}, callbacks=[Witness()])
    assert mapped == [False]


@pytest.mark.lengthy
@pytest.mark.parametrize("fails", [False, True])
def test_a_run_goes_on_while_a_large_buffer_is_written_and_hears_of_a_failure(configure, monkeypatch, fails):
    saved, went_on = [], threading.Event()

    class Witness(a3c.Callback):
        every_steps = 1

        def on_step(self, run):
            if "a3c-checkpoint" in [thread.name for thread in threading.enumerate()]:
                wait_until(lambda: saved)  # or this short run could end before that thread's first turn
            if saved and run.env_steps > saved[0]["env_steps"]:
                went_on.set()

    def save(path, checkpoint, keep_old_as):
        if threading.current_thread().name == "a3c-checkpoint" and not saved:
            saved.append(checkpoint)
            weights = copy.deepcopy(checkpoint["algorithm"]["critics"])
            assert went_on.wait(60)
            torch.testing.assert_close(checkpoint["algorithm"]["critics"], weights, rtol=0, atol=0)
            if fails:
                raise a3c.TrainingError("the disk is full")
        save_checkpoint(path, checkpoint, keep_old_as)

    monkeypatch.setattr("a3c.algorithms.off_policy.replay._LARGE_BYTES", 4_000)
    monkeypatch.setattr("a3c.training.monitor.save_checkpoint", save)
    settings = {"total_steps": 400, "sac.random_steps": 32, "checkpoint.every_seconds": 1e-6, "model.hidden": [8]}
    config = configure(settings, "sac_pendulum")
    with pytest.raises(a3c.TrainingError, match="disk is full") if fails else contextlib.nullcontext():
        a3c.train(config, callbacks=[Witness()])
    assert went_on.is_set()
    assert a3c.resume(config.run_dir, {"total_steps": 480}).summary["env_steps"] == 480


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
@pytest.mark.linux
@pytest.mark.lengthy
def test_runs_leave_no_block_under_the_sharing_that_macos_uses(tmp_path, method):
    (tmp_path / "runs.py").write_text(f"""import gc, multiprocessing, os, pathlib, torch, a3c
class KillsAWorker(a3c.Callback):
    every_steps, has_killed = 500, False
    def on_step(self, run):
        if not self.has_killed:
            self.has_killed = True
            next(child for child in multiprocessing.active_children() if "worker" in child.name).kill()
if __name__ == "__main__":
    torch.multiprocessing.set_sharing_strategy("file_system")
    for algo in ("a3c", "hogwild"):
        settings = {{"algo": algo, "workers.count": 1, "workers.start_method": "{method}", "total_steps": 8000}}
        settings |= {{"workers.envs": 4, "rollout.steps": 8}}
        result = a3c.train(a3c.load_config("a3c_cartpole", settings), callbacks=[KillsAWorker()])
        assert result.summary["worker_restarts"] == 1
        gc.collect()
        print(len(list(pathlib.Path("/dev/shm").glob(f"torch_{{os.getpid()}}_*"))))""")
    result = run([sys.executable, "runs.py"], tmp_path)
    assert result.stdout.split() == ["0", "0"], result.stderr


def test_a_buffer_must_fit_the_containers_limit(configure, monkeypatch):
    monkeypatch.setattr("a3c.algorithms.off_policy.replay.usable_memory", lambda: 2**24)
    with pytest.raises(a3c.InputError, match=r"sac\.buffer_size"):
        a3c.train(configure({}, "sac_pendulum"))


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(12))
EXCESSIVE = {
    "aliases.yaml": lambda: ALIASES.encode(),
    "circle.yaml": lambda: b"env: &e {kwargs: *e}",
    "deep.yaml": lambda: b"seed: " + b"[" * 500 + b"]" * 500,
    "long.yaml": lambda: b"seed: [" + b"1," * 11_000_000 + b"]",
    "prices.csv.gz": lambda: gzip.compress(b"Date,Close\n") + gzip.compress(b"2024-01-02,5\n" * 10**6, 1) * 230,
}


@pytest.mark.parametrize("name", EXCESSIVE)
def test_an_excessive_file_is_refused_within_a_cap_on_memory(tmp_path, name):
    (tmp_path / name).write_bytes(EXCESSIVE[name]())
    words = ["--config", name] if name.endswith(".yaml") else ["data", name]
    cap = ["sh", "-c", 'ulimit -d 1500000 && exec "$@"', "sh"] if sys.platform == "linux" else []
    result = run([*cap, *MAIN, *words], tmp_path)
    assert result.returncode == 2, result.stderr
    assert ("over the limit" if name.endswith(".yaml") else "raise data.max_megabytes") in result.stderr


@pytest.mark.lengthy
def test_a_runs_own_config_may_be_longer_than_a_users_file(configure):
    config = configure({"env.kwargs": {"table": [1 / 3] * 210_000}})
    with RunFolder.claim(config.run_dir, "run", new=True) as folder:
        folder.begin(config)
    assert folder.read_config().env.kwargs == config.env.kwargs
    (folder.path / "config.yaml").write_text(ALIASES)
    with pytest.raises(a3c.InputError, match="over the limit"):
        folder.read_config()
