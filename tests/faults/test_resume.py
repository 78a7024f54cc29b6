import threading

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.cli import main
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from a3c.tracking.run_folder import RunFolder

NORMALISED = {"model.normalize_observations": True, "reward.normalize": True, "optim.schedule": "linear"}


def last(folder):
    return load_checkpoint(folder / "checkpoints/last.pt")


@pytest.mark.lengthy
@pytest.mark.parametrize("algo", ["a3c", "ppo", "hogwild"])
def test_resuming_restores_everything(configure, algo):
    folder = a3c.train(configure(NORMALISED | {"algo": algo, "total_steps": 4096})).run_dir
    before, stop = last(folder), threading.Event()
    stop.set()
    stopped = a3c.resume(folder, {"total_steps": 8192}, stop=stop)
    after = last(folder)
    assert stopped.status == "stopped"
    assert stopped.summary["best_score"] == load_checkpoint(folder / "checkpoints/best.pt")["score"]
    torch.testing.assert_close(after["policy"], before["policy"], rtol=0, atol=0)
    states = [checkpoint["algorithm"]["optimizer"]["state"] for checkpoint in (before, after)]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert (after["counters"], after["tracker"]) == (before["counters"], before["tracker"])

    assert a3c.resume(folder, {"workers.count": 1}).summary["updates"] == 128
    # For Hogwild, only state that is still shared shows the worker's steps here.
    assert last(folder)["algorithm"]["optimizer"]["state"][0]["step"] >= 2 * states[0][0]["step"]
    rates = [row["train/learning_rate"] for row in RunFolder(folder).read_history() if row["env_steps"] > 4096]
    assert rates[0] == pytest.approx(7e-4 / 2, rel=0.05)
    assert rates == sorted(rates, reverse=True)


@pytest.mark.lengthy
@pytest.mark.parametrize("damage", [lambda raw: raw[:5000], lambda raw: raw[:20_000] + b"oops" + raw[20_004:]])
def test_a_damaged_checkpoint_falls_back_and_the_curve_has_no_overlap(configure, caplog, damage):
    folder = a3c.train(configure()).run_dir
    a3c.resume(folder, {"total_steps": 2048})  # previous.pt is now at 1024, and the curve at 2048
    file = folder / "checkpoints/last.pt"
    file.write_bytes(damage(file.read_bytes()))
    assert main(["train", "--resume", str(folder), "total_steps=3072"]) == 0
    assert "last.pt is truncated or damaged" in caplog.text
    assert "using previous.pt" in caplog.text
    curve = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("train/loss_total")
    history = RunFolder(folder).read_history()
    assert [event.step for event in curve] == [row["env_steps"] for row in history] == list(range(64, 3073, 64))


def test_a_newer_format_is_named_and_never_overwritten(configure):
    folder = a3c.train(configure()).run_dir
    save_checkpoint(folder / "checkpoints/last.pt", last(folder) | {"format_version": 99})
    with pytest.raises(a3c.InputError, match="checkpoint format 99, newer"):
        a3c.resume(folder)
    (folder / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(a3c.InputError, match="run format 99, newer"):
        a3c.resume(folder)


def test_a_new_run_can_start_from_anothers_weights(configure):
    first = a3c.train(configure()).run_dir
    second = a3c.train(configure({"init_from": first, "algo": "ppo", "optim.lr": 0, "seed": 5, "total_steps": 64}))
    assert second.summary["env_steps"] == 64
    torch.testing.assert_close(last(second.run_dir)["policy"], a3c.load_policy(first).network.state_dict())


def test_cartpole_stopped_half_way_still_solves_with_no_drop(configure):
    # Lockstep, so that the curve is the same on every run.
    half = a3c.train(configure({"stop_reward": 240, "workers.count": 0}, base="a2c_cartpole"))
    whole = a3c.resume(half.run_dir, {"stop_reward": 475})
    history = RunFolder(half.run_dir).read_history()
    after = [row["episode/reward_100"] for row in history if row["env_steps"] > half.summary["env_steps"]]
    assert (half.status, whole.status) == ("solved", "solved")
    assert min(after) > 0.9 * 240
