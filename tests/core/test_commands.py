"""The program as users start it."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.cli import main
from a3c.reporting.writing import share_library
from a3c.support import user_text
from tests.processes import ENVIRON, MAIN, ROOT, run, summary_of

TAGS = """reward reward_100 total_profit curr_profit advantage values batch_rewards loss_entropy loss_policy loss_value
loss_total steps_per_second policy_lag entropy grad_norm explained_variance"""


def test_the_run_folder_holds_what_the_manual_says(configure, capsys):
    config = configure({"env.id": "tests.tiny_envs:Counter", "workers.count": 1, "log.console": True})
    folder = a3c.train(config).run_dir
    assert summary_of(folder).items() >= {"status": "finished", "env_steps": 1024, "mean_reward": 5.0}.items()
    assert a3c.load_config(folder / "config.yaml") == config.updated({"run_dir": None})
    for name in ("last.pt", "best.pt"):
        assert torch.load(folder / "checkpoints" / name, weights_only=True)["format_version"] == 3
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert {tag.split("/")[1] for tag in events.Tags()["scalars"]} >= set(TAGS.split())
    assert (events.Scalars("episode/total_profit")[-1].step, events.Scalars("episode/curr_profit")[-1].value) == (
        1024,
        2,
    )
    assert "\x1b" not in capsys.readouterr().err

    assert main(["evaluate", str(folder), "--episodes", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"mean_reward": 5, "episodes": 3, "greedy": True}.items()
    assert main(["evaluate", str(folder), "--sample"]) == 0
    assert "sampled actions" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config", "a3c_cartpol"], "nearest shipped config is a3c_cartpole"),
        (["--config", "a3c_cartpole", "seed", "3"], "key=value"),
        (["trian"], "unknown command"),
        (["evaluate", "nowhere"], "no checkpoint"),
        (["train", "--resume", "nowhere"], "not a run folder"),
    ],
)
def test_bad_input_exits_with_2(words, message, capsys):
    assert main(words) == 2
    assert message in capsys.readouterr().err


@pytest.mark.lengthy
@pytest.mark.posix
def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = os.openpty()
    command = [*MAIN, "--config", "a3c_cartpole", "total_steps=60000", "workers.count=0"]
    subprocess.run(command, cwd=tmp_path, env=ENVIRON | {"TERM": "xterm"}, stderr=terminal, timeout=150, check=True)
    shown = os.read(screen, 100_000).decode(errors="ignore")
    assert all(part in shown for part in ("━", "steps/s", "reward", "left"))


@pytest.mark.lengthy
def test_a_script_runs_once_under_spawn_with_an_env_registered_in_main(tmp_path):
    (tmp_path / "script.py").write_text("""import a3c, gymnasium as gym
if __name__ == "__main__":
    from tests.tiny_envs import Constant
    class Mine(Constant): pass
    gym.register("Mine-v0", Mine, max_episode_steps=3)
    settings = {"env.id": "Mine-v0", "total_steps": 500, "workers.count": 1, "workers.start_method": "spawn"}
    settings["env.wrappers"] = ["gymnasium.wrappers:FlattenObservation"]
    print(a3c.train(a3c.load_config(None, settings)).summary["mean_reward"])
""")
    assert run([sys.executable, "script.py"], tmp_path).stdout == "3.0\n"


@pytest.mark.lengthy
def test_json_output_is_clean_beside_a_chatty_env_from_the_current_folder(tmp_path):
    source = "import gymnasium\ndef make():\n    print('chatter', flush=True)\n    return gymnasium.make('CartPole-v1')"
    (tmp_path / "chatty.py").write_text(source)
    result = run([*MAIN, "--config", "a3c_cartpole", "--json", "env.id=chatty:make", "total_steps=1"], tmp_path)
    assert json.loads(result.stdout)["status"] == "finished"
    assert result.stderr.count("chatter") >= 1 + 64


@pytest.mark.lengthy
def test_a_script_can_be_piped_in(tmp_path):
    script = "import a3c; print(a3c.train(a3c.load_config('a3c_cartpole', {'total_steps': 1})).status)"
    assert (
        subprocess.check_output([sys.executable, "-"], input=script, cwd=tmp_path, env=ENVIRON, text=True, timeout=150)
        == "finished\n"
    )


@pytest.mark.lengthy
def test_a_policy_reloaded_in_a_fresh_process_acts_identically(configure, tmp_path):
    settings = {"env.id": "Pendulum-v1", "model.recurrent": "lstm", "model.normalize_observations": True}
    folder = a3c.train(configure(settings)).run_dir
    observations = np.random.default_rng(0).normal(size=(20, 3)).tolist()
    code = f"import a3c; policy = a3c.load_policy({str(folder)!r}); print([policy(o).item() for o in {observations}])"
    policy = a3c.load_policy(folder)
    actions = [policy(observation).item() for observation in observations]
    assert json.loads(run([sys.executable, "-c", code], tmp_path).stdout) == actions
    assert policy(observations[0]) != actions[0]  # it remembers
    policy.reset()
    assert policy(observations[0]) == actions[0]  # and its statistics are frozen


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("name", "printed"), [("wire_by_hand", "Solved"), ("custom_env", "solved: greedy reward 0.93")]
)
def test_examples_run(tmp_path, name, printed):
    result = run([sys.executable, ROOT / f"examples/{name}.py"], tmp_path)
    assert result.stdout.startswith(printed), result.stderr


def test_the_custom_encoder_example_learns(configure):
    encoder = {"model.encoder": "examples.custom_encoder:Residual", "model.encoder_kwargs.width": 32}
    result = a3c.train(configure(encoder | {"stop_reward": 60, "total_steps": 200_000}, base="a2c_cartpole"))
    assert result.status == "solved"
    assert a3c.load_policy(result.run_dir).network.policy_trunk.encoder.embed.out_features == 32


@pytest.mark.lengthy
def test_the_wheel_is_whole_and_runs_beside_a_users_envs_package(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for name in ("a3c", "envs", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    expected = {path.name for path in source.rglob("*") if path.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = run([sys.executable, "-c", "from setuptools import build_meta; build_meta.build_wheel('..')"], source)
    assert built.returncode == 0, built.stderr
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert {path.name for path in site.rglob("*")} >= expected
    assert {path.name for path in site.iterdir() if not path.suffix} == {"a3c", "a3c_configs", "a3c_envs"}

    (work / "envs").mkdir(parents=True)
    (work / "envs/__init__.py").write_text("raise SystemExit('the user\\'s package was imported')")
    code = "import a3c.cli, a3c_envs; print(a3c_envs.__file__); raise SystemExit(a3c.cli.main())"
    command = [sys.executable, "-c", code, "--config", "a3c_stock", "total_steps=5000"]
    result = run(command, work, env=ENVIRON | {"PYTHONPATH": str(site)})
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(str(site))
    assert "AAPL" in result.stdout


@pytest.mark.parametrize(
    ("platform", "path", "typed"),
    [
        ("linux", PurePosixPath("runs/my $run"), "'runs/my $run'"),
        ("win32", PureWindowsPath(r"C:\runs\first-1"), r"C:\runs\first-1"),
        ("win32", PureWindowsPath(r"runs\R&D"), r'"runs\R&D"'),
    ],
)
def test_a_path_in_a_suggested_command_is_quoted_for_the_platforms_shell(monkeypatch, platform, path, typed):
    monkeypatch.setattr(user_text, "sys", SimpleNamespace(platform=platform))
    assert user_text.as_argument(path) == typed


def test_a_trial_that_loses_the_race_to_share_the_charting_library_goes_on(tmp_path, monkeypatch):
    replace = Path.replace

    def as_on_windows(own, target):
        if target.suffix != ".js":
            return replace(own, target)
        target.write_text("the other trial's")
        raise PermissionError

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert [share_library(tmp_path)] == list(tmp_path.iterdir())
