"""`--seeds`, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import closing

import psutil
import pytest
import torch

import a3c
from a3c.cli import main
from a3c.runtime.local.executor import ProcessExecutor
from a3c.sweeps.seeds import mean_with_interval, run_seed
from a3c.tracking.run_folder import RunFolder
from tests.framework.parts import history
from tests.processes import ENVIRON, MAIN, alive, run, summary_of, wait_until

WORDS = ["--config=a2c_cartpole", "workers.count=0", "workers.envs=8", "stop_reward=null", "run_dir=out"]


def weights(folder):
    return torch.load(folder / "checkpoints/last.pt")["policy"]


@pytest.mark.parametrize(("count", "quantile"), [(2, 12.7062), (3, 4.3027), (10, 2.2622), (121, 1.9799)])
def test_the_interval_is_students(count, quantile):
    values = [1.0] + [0.0] * (count - 1)  # the mean and its standard error are both 1 / count
    low, high = mean_with_interval(values)["interval"]
    assert (low * count, high * count) == pytest.approx((1 - quantile, 1 + quantile), abs=1e-3)
    assert mean_with_interval([3.0]) == {"mean": 3, "interval": None, "seeds": 1}


@pytest.mark.lengthy
def test_seeds_are_ordinary_runs_that_can_be_added_to_and_extended(tmp_path, configure):
    done = run([*MAIN, *WORDS, "--seeds=2", "seed=5", "total_steps=4096", "--json"], tmp_path)
    result, out = json.loads(done.stdout), tmp_path / "out"
    rewards = [summary_of(out / f"seed_{seed}")["mean_reward"] for seed in (5, 6)]
    assert result["means"]["mean_reward"] == mean_with_interval(rewards)
    assert rewards[0] != rewards[1]
    settings = {"seed": 6, "total_steps": 4096, "workers.count": 0, "workers.envs": 8}
    alone = a3c.train(configure(settings, "a2c_cartpole")).run_dir
    torch.testing.assert_close(weights(alone), weights(out / "seed_6"), rtol=0, atol=0)

    written = (out / "seed_5/summary.json").stat().st_mtime_ns
    assert "over 3 of 3 seeds" in run([*MAIN, *WORDS, "--seeds=3", "seed=5", "total_steps=4096"], tmp_path).stdout
    assert (out / "seed_5/summary.json").stat().st_mtime_ns == written
    refused = run([*MAIN, *WORDS, "--seeds=3", "seed=5", "total_steps=8192"], tmp_path)
    assert (refused.returncode, "another total_steps" in refused.stderr) == (2, True)
    assert "95% interval" in run([*MAIN, "--resume=out", "total_steps=8192"], tmp_path).stdout
    assert [summary_of(folder)["env_steps"] for folder in out.glob("seed_*")] == [8192] * 3


def test_a_seed_whose_checkpoints_were_deleted_keeps_all_else(configure):
    config = configure({"total_steps": 4096, "workers.count": 0}, "a2c_cartpole")
    folder = (first := a3c.train(config)).run_dir
    shutil.rmtree(folder / "checkpoints")
    (folder / "notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in folder.rglob("*.*") if file.name != ".lock"}
    assert run_seed(threading.Event(), config)["train_seconds"] == first.summary["train_seconds"]
    with pytest.raises(a3c.InputError, match="there is no checkpoint"):
        run_seed(threading.Event(), config.updated({"total_steps": 8192}))
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("left", [[], ["run.json"], ["run.json", "config.yaml"]])
def test_a_seed_that_was_killed_while_it_began_begins_again(configure, left):
    config = configure({"total_steps": 4096, "workers.count": 0}, "a2c_cartpole")
    (folder := RunFolder(config.run_dir)).path.mkdir()
    folder.begin(config)
    for name in {"run.json", "config.yaml"} - set(left):
        (folder.path / name).unlink()
    assert run_seed(threading.Event(), config)["status"] == "finished"


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm", "sigkill"])
@pytest.mark.lengthy
def test_they_run_side_by_side_and_continue_after_an_interruption(tmp_path, how):
    command = [*MAIN, *WORDS, "--seeds=3", "--parallel=2", "total_steps=1e12", "log.every_steps=1000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, cwd=tmp_path, env=ENVIRON, start_new_session=True, **pipes) as process:
        try:
            wait_until(lambda: all(history(tmp_path / f"out/seed_{seed}") for seed in (0, 1)))
            children = process.children(recursive=True)
            if how == "ctrl-c":
                os.killpg(process.pid, signal.SIGINT)
            else:
                process.send_signal(getattr(signal, how.upper()))
            out, err = process.communicate(timeout=60)
        finally:
            process.poll() is None and os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not alive(children), 10)
    if how != "sigkill":
        assert (process.returncode, "Traceback" in err) == (0, False)
        assert "Continue with: a3c train --resume out" in out
        assert summary_of(tmp_path / "out/seed_1")["status"] == "stopped"
    assert not (tmp_path / "out/seed_2").exists()
    assert "over 3 of 3 seeds" in run([*MAIN, "--resume=out", "total_steps=2048"], tmp_path).stdout


@pytest.mark.parametrize(("how", "message"), [("raise", "the callback's own complaint"), ("kill", "its process died")])
@pytest.mark.lengthy
def test_a_failed_seed_spares_the_others_and_is_left_out_of_the_mean(tmp_path, how, message):
    callbacks = json.dumps([{"id": "tests.framework.parts:FailsOnSeedOne", "kwargs": {"how": how}}])
    command = [*MAIN, *WORDS, "--seeds=3", "--parallel=1", "total_steps=2048", f"callbacks={callbacks}"]
    done = run(command, tmp_path)
    assert (done.returncode, message in done.stdout, "over 2 of 3 seeds" in done.stdout) == (1, True, True)
    (tmp_path / "mended").touch()
    assert "over 3 of 3 seeds" in run(command, tmp_path).stdout


@pytest.mark.lengthy
def test_bad_input_ends_it_and_leaves_the_folder_free(tmp_path):
    done = run([*MAIN, *WORDS, "--seeds=4", "env.id=Nothing-v0"], tmp_path)
    assert (done.returncode, done.stderr.count("error:"), (tmp_path / "out").exists()) == (2, 1, False)


@pytest.mark.parametrize("words", [["--seeds=0"], ["--seeds=2", "--parallel=0"], ["--parallel=2"], ["--ray=local"]])
def test_the_options_are_checked(capsys, words):
    assert main(["--config=a2c_cartpole", *words]) == 2
    assert words[-1].partition("=")[0] in capsys.readouterr().err


@pytest.mark.parametrize(("count", "cores", "slots"), [(0, 2, 2), (1, 2, 1), (3, 16, 4), (9, 2, 1), ("auto", 16, 8)])
def test_each_run_gets_the_cores_that_it_would_use_alone(tmp_path, monkeypatch, configure, count, cores, slots):
    monkeypatch.setattr("a3c.runtime.local.executor.usable_cores", lambda: cores)
    with closing(ProcessExecutor(threading.Event(), configure({"workers.count": count}), tmp_path, None)) as processes:
        if count == "auto":
            assert processes.slots() == 1
            a3c.train(configure({"workers.count": 1, "total_steps": 1, "run_dir": tmp_path / "seed_0"}))
        assert processes.slots() == slots
