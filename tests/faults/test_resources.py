"""Too little disk, shared memory or memory, and a folder that is taken."""

from pathlib import Path

import pytest

import a3c
from a3c.tracking.checkpoints import load_checkpoint
from tests.processes import MAIN, run


def with_small_disk(folder, size, script, *command):
    """Run `script` with a file system of `size` on `folder`, which only it can see."""
    if run(["sh", "-c", 'unshare -rm mount -t tmpfs tmpfs "$0"', folder], "/").returncode:
        pytest.skip("mount namespaces are not allowed here")
    mounting = f'mount -t tmpfs -o size={size} tmpfs "$0" && {script}'
    return run(["unshare", "-rm", "sh", "-c", mounting, folder, *command], "/")


def test_a_full_disk_leaves_the_previous_checkpoint_whole(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    words = ["--config", "a3c_cartpole", f"run_dir={disk}/run", "workers.count=0", "checkpoint.every_seconds=0.01"]
    result = with_small_disk(disk, "340k", '"$@"; status=$?; cp -r "$0/run" "$0/.."; exit $status', *MAIN, *words)
    assert result.returncode == 1
    assert "No space left on device. It needs" in result.stderr
    assert "Traceback" not in result.stderr
    assert load_checkpoint(tmp_path / "run/checkpoints/last.pt")["env_steps"] > 0
    assert not list((tmp_path / "run").rglob("*.partial"))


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
