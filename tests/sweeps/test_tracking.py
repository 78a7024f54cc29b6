"""The real wandb client, in this process, against the stand-in."""

import json
import os
import sys
import time
from unittest import mock

import pytest

import a3c
from a3c.cli import main
from a3c.tracking.run_folder import RunFolder
from tests.processes import run as run_command
from tests.processes import wait_until
from tests.sweeps.standin import StandIn


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StandIn() as server, mock.patch.dict(os.environ, server.env(tmp_path), clear=True):
        import wandb

        yield server
        server.answering.set()
        wandb.teardown()


def without_wandb_keys(history):
    return [{key: value for key, value in record.items() if not key.startswith("_")} for record in history]


class OnLog:
    def __init__(self, action):
        self.action = action

    def log(self, env_steps, metrics):
        self.action(env_steps)

    def close(self, summary):
        pass


@pytest.mark.lengthy
def test_online_run_sends_config_metrics_summary_and_checkpoint_then_resumes(server, configure):
    settings = {"mode": "online", "upload_checkpoint": True, "group": "g", "tags": ["t"], "name": "n"}
    result = a3c.train(configure({"wandb": settings, "optim.lr": 0.002, "workers.count": "auto"}))
    folder, (run,) = RunFolder(result.run_dir), server.runs.values()
    assert run.config["optim.lr"] == 0.002
    assert run.config["workers.count"] == folder.read_config().workers.count != "auto"
    assert [run.fields[key] for key in ("groupName", "tags", "displayName")] == ["g", ["t"], "n"]
    assert without_wandb_keys(run.history) == folder.read_history()
    assert "env_steps" in json.dumps(run.internal["m"])
    assert (run.summary["status"], run.summary["mean_reward"]) == ("finished", result.summary["mean_reward"])
    assert server.uploads["best.pt"] == (folder.checkpoints / "best.pt").read_bytes()
    assert run.exit_code == 0

    a3c.resume(result.run_dir, {"total_steps": 2048})
    assert list(server.runs.values()) == [run]
    assert without_wandb_keys(run.history) == folder.read_history()
    assert run.summary["env_steps"] == run.config["total_steps"] == 2048

    a3c.train(a3c.load_config(result.run_dir / "config.yaml", {"workers.count": 0}))
    assert len(server.runs) == 2


def test_disabled_run_sends_nothing_until_it_is_resumed_online(server, configure):
    result = a3c.train(configure())
    assert server.requests == 0
    a3c.resume(result.run_dir, {"total_steps": 2048, "wandb.mode": "online"})
    (run,) = server.runs.values()
    assert without_wandb_keys(run.history) == RunFolder(result.run_dir).read_history()


def test_offline_run_needs_no_key_and_stays_in_its_folder(server, configure):
    del os.environ["WANDB_API_KEY"], os.environ["WANDB_DIR"]
    result = a3c.train(configure({"wandb.mode": "offline"}))
    (record,) = result.run_dir.glob("wandb/offline-run-*/*.wandb")
    assert b"episode/reward_100" in record.read_bytes()
    assert not server.runs


def test_online_run_needs_a_key_which_a_netrc_may_hold(server, configure, tmp_path):
    key, config = os.environ.pop("WANDB_API_KEY"), configure({"wandb.mode": "online"})
    with pytest.raises(a3c.InputError, match="wandb login"):
        a3c.train(config)
    assert not os.path.exists(config.run_dir)
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1:{server.server_port} login user password {key}\n")
    a3c.train(config)
    assert [run.exit_code for run in server.runs.values()] == [0]


def test_a_login_stored_for_the_old_host_serves_the_new_one(server, tmp_path):
    """Only the search for the key is run, which asks no server."""
    import wandb

    from a3c.config.sections import WandbConfig
    from a3c.tracking.wandb_client import start_client

    del os.environ["WANDB_BASE_URL"]
    netrc = f"machine api.wandb.ai login user password {os.environ.pop('WANDB_API_KEY')}\n"
    with mock.patch("a3c.tracking.wandb_client.users_settings", wandb.Settings):
        with pytest.raises(a3c.InputError, match="wandb login"):
            start_client(WandbConfig(mode="online"))
        (tmp_path / ".netrc").write_text(netrc)
        start_client(WandbConfig(mode="online"))


@pytest.mark.lengthy
def test_a_resumed_offline_run_is_whole_after_wandb_sync(server, configure, tmp_path):
    result = a3c.train(configure({"wandb.mode": "offline"}))
    time.sleep(1)  # the folders are named by the second
    a3c.resume(result.run_dir, {"total_steps": 2048})
    synced = run_command(
        [sys.executable, "-m", "wandb", "sync", *sorted(tmp_path.glob("wandb/offline-run-*"))], tmp_path, env=os.environ
    )
    assert synced.returncode == 0, synced.stderr
    (received,) = server.runs.values()
    assert without_wandb_keys(received.history) == RunFolder(result.run_dir).read_history()


def test_run_that_never_reached_the_server_is_sent_by_resuming_it(server, configure, caplog):
    import wandb

    server.answering.clear()
    result = a3c.train(configure({"wandb.mode": "online", "wandb.timeout_seconds": 1}))
    assert result.status == "finished"
    assert f"a3c train --resume {result.run_dir}" in caplog.text
    wandb.teardown()  # as when the process exits

    server.answering.set()
    a3c.resume(result.run_dir, {"wandb.timeout_seconds": 20})
    (run,) = server.runs.values()
    assert without_wandb_keys(run.history) == RunFolder(result.run_dir).read_history()
    assert (run.summary["status"], run.exit_code) == ("finished", 0)


def test_training_ends_while_the_server_hangs_and_catches_up_after(server, configure):
    """The server answers again only once the last step is logged, so a learner that waited for it would hang."""

    def control(env_steps):
        if env_steps >= 4096:
            server.answering.set()

    server.answering.clear()
    result = a3c.train(configure({"wandb.mode": "online", "total_steps": 4096}), sinks=[OnLog(control)])
    (run,) = server.runs.values()
    assert without_wandb_keys(run.history) == RunFolder(result.run_dir).read_history()


def test_outage_in_mid_run_does_not_keep_it_from_ending(server, configure):
    def control(env_steps):
        if env_steps == 256:
            wait_until(lambda: server.runs)
            server.answering.clear()

    result = a3c.train(configure({"wandb.mode": "online", "wandb.timeout_seconds": 2}), sinks=[OnLog(control)])
    assert result.status == "finished"
    assert [run.exit_code for run in server.runs.values()] == [None]


@pytest.mark.parametrize("switch", ["offline", "disabled"])
def test_the_users_switch_to_off_outranks_the_config(server, configure, caplog, switch):
    os.environ["WANDB_MODE"] = switch
    result = a3c.train(configure({"wandb.mode": "online"}))
    assert (server.runs, f"switched to {switch}" in caplog.text) == ({}, True)
    assert any(result.run_dir.parent.rglob("offline-*")) == (switch == "offline")


def test_a_given_run_id_does_not_merge_a_local_sweeps_trials(server, tmp_path):
    os.environ["WANDB_RUN_ID"] = "mine"
    command = "[OMP_NUM_THREADS=1, uv, run, --frozen, main.py, --config=a3c_cartpole, total_steps=64, workers.count=0]"
    (tmp_path / "sweep.yaml").write_text(f"method: grid\ncommand: {command}\nparameters: {{seed: {{values: [1, 2]}}}}")
    assert main(["sweep", "sweep.yaml", "wandb.mode=online"]) == 0
    assert len(server.runs) == 2


@pytest.mark.parametrize("form", ["args", "args_json", "args_json_file", "args_no_equals", "args_no_boolean_flags"])
def test_an_agents_trial_takes_each_form_of_its_arguments(server, tmp_path, form):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    swept = {"optim.lr": 1e-05, "model.shared": True, "env.native": False, "model.hidden": [8, 4], "seed": 3}
    entries, file = {key: {"value": value} for key, value in swept.items()}, tmp_path / "config-r1.yaml"
    file.write_text(json.dumps(entries))
    os.environ.update(WANDB_SWEEP_ID="s1", WANDB_RUN_ID="r1", WANDB_SWEEP_PARAM_PATH=str(file), WANDB_MODE="disabled")
    forms = create_sweep_command_args({"args": entries}) | {"args_json_file": [str(file.with_suffix(".json"))]}
    assert main([*forms[form], "--config", "a3c_cartpole", "total_steps=64", "workers.count=0"]) == 0
    config = RunFolder(tmp_path / "runs/r1").read_config()
    assert (config, config.total_steps) == (config.updated(swept), 64)
