import itertools
import os
import threading
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.cli import main
from a3c.tracking.checkpoints import load_checkpoint
from a3c.vector import EnvSource
from a3c.vector.calls import EnvCall
from tests.framework.parts import LEVELS, Climb, Each, Levels, Stop, logged
from tests.processes import summary_of


def test_hooks_run_in_order_at_their_intervals_and_log_everywhere(configure):
    events = []

    class Watch(a3c.Callback):
        every_steps = 200

        def on_start(self, run):
            events.append(("start", run.env_steps))
            run.log({"my/start": 7})

        def on_step(self, run):
            events.append(("step", run.env_steps))
            assert run.metrics["my/start"] == 7
            assert run.metrics["episode/count"] == run.env_steps / 4
            run.log({"my/steps": torch.tensor(run.env_steps)})

        def on_end(self, run):
            events.append(("end", run.env_steps))

    folder = a3c.train(configure(LEVELS | {"total_steps": 640, "log.every_steps": 448}), callbacks=[Watch()]).run_dir
    assert events == [("start", 0), ("step", 256), ("step", 448), ("step", 640), ("end", 640)]
    assert logged(folder, "my/steps") == {256: 256, 448: 448, 640: 640}
    assert list(logged(folder, "train/entropy")) == [448, 640]
    assert [event.value for event in EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("my/start")] == [7]


def test_the_policy_is_that_of_the_moment_and_stays_so(configure):
    policies, config = {}, configure({"algo": "a2c", "checkpoint.every_steps": 512, "optim.lr": 0.01})
    folder = a3c.train(config, callbacks=[Each(lambda run: policies.update({run.env_steps: run.policy}), 512)]).run_dir
    assert sorted(path.name for path in folder.glob("checkpoints/step_*")) == ["step_1024.pt", "step_512.pt"]
    values = {steps: policy.values(np.ones((1, 4))) for steps, policy in policies.items()}
    for steps in (512, 1024):
        assert a3c.load_policy(folder / f"checkpoints/step_{steps}.pt").values(np.ones((1, 4))) == values[steps]
    assert values[512] != values[1024]


@pytest.mark.parametrize("count", [0, 2])
def test_in_lockstep_a_call_reaches_every_env_before_its_next_step(configure, count):
    settings = {"workers.count": count, "workers.envs": 16 // max(count, 1), "log.every_steps": 128}
    folder = a3c.train(configure(LEVELS | settings), callbacks=[Climb()]).run_dir
    assert list(logged(folder, "episode/reward").values()) == [0, 0, 1, 1, 2, 2, 3, 3]


class Mortal(Levels):
    """The first env to step at level 3 kills its worker. An env that is made after that refuses any other level."""

    def __init__(self, grave):
        super().__init__()
        self.grave, self.is_replacement = Path(grave), Path(grave).exists()

    def step(self, action):
        assert self.first_level == 3 or not self.is_replacement
        if self.level == 3:
            with suppress(FileExistsError):  # one system call both looks and claims, so only one worker dies
                self.grave.touch(exist_ok=False)
                os.kill(os.getpid(), 9)
        if self.is_replacement:
            self.grave.with_suffix(".replaced").touch()
        return super().step(action)


@pytest.mark.parametrize("algo", ["a2c", "a3c", "hogwild"])
def test_a_replacement_gets_each_large_call_once_before_its_first_episode(configure, tmp_path, algo):
    settings = {"algo": algo, "workers.count": 1 + (algo == "a2c"), "total_steps": 10**9, "workers.max_restarts": 1}
    settings |= {"env.id": f"{__name__}:Mortal", "env.kwargs.grave": str(tmp_path / "worker.died")}
    updates = itertools.count()

    def watch(run):
        if (tmp_path / "worker.replaced").exists() and next(updates) > 20:
            run.stop()

    summary = a3c.train(configure(settings), callbacks=[Climb(ballast=2**21), Each(watch)]).summary
    assert (summary["worker_restarts"], summary["mean_reward"]) == (1, 3)


def test_a_call_from_on_start_shapes_the_first_episode(configure):
    class Begin(a3c.Callback):
        def on_start(self, run):
            run.call_envs("set_level", level=5)

    config = configure(LEVELS | {"total_steps": 1, "workers.count": 1, "env.wrappers": [gym.wrappers.OrderEnforcing]})
    assert a3c.train(config, callbacks=[Begin()]).summary["episode"]["first_level"] == 5


def test_a_policy_can_be_the_envs_opponent_and_is_so_again_after_resuming(configure, caplog):
    sent = []

    def challenge(run):
        if not sent:
            sent.append(run.policy)
            run.call_envs("set_opponent", sent[0])

    run = a3c.train(configure(LEVELS | {"workers.count": 1, "optim.lr": 0.05}), callbacks=[Each(challenge)])
    assert run.summary["episode"]["opponent"] == pytest.approx(sent[0].probabilities([[0]])[0, 0])
    resumed = a3c.resume(run.run_dir, {"total_steps": 2048})
    assert resumed.summary["episode"]["opponent"] == pytest.approx(run.summary["episode"]["opponent"])
    assert "had the callback Each" in caplog.text


def test_from_the_command_line_a_resumed_run_has_its_callbacks_their_state_and_their_calls(tmp_path):
    words = ["--config=a2c_cartpole", "env.id=tests.framework.parts:Levels", "workers.count=0", "workers.envs=8"]
    words += ["rollout.steps=8", "callbacks=[{id: 'tests.framework.parts:Climb', kwargs: {top: 4}}]"]
    assert main([*words, "total_steps=512", f"run_dir={tmp_path}"]) == 0
    assert main(["--resume", str(tmp_path), "total_steps=2048"]) == 0
    assert list(logged(tmp_path, "my/level").values()) == [1, 2, 3, 4, 4, 4, 4, 4]
    assert summary_of(tmp_path)["mean_reward"] == 4


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize(
    ("method", "error", "message"),
    [("absent", a3c.InputError, "no method 'absent'"), ("explode", a3c.TrainingError, "the env's own complaint")],
)
def test_a_call_that_fails_ends_the_run_at_once(configure, count, method, error, message):
    config = configure(LEVELS | {"workers.count": count})
    with pytest.raises(error, match=message):
        a3c.train(config, callbacks=[Each(lambda run: run.call_envs(method))])
    assert (summary_of(config.run_dir)["env_steps"], summary_of(config.run_dir)["worker_restarts"]) == (64, 0)


def test_a_vector_env_passes_a_call_on():
    vector = gym.vector.SyncVectorEnv([Levels] * 3, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    EnvSource(lambda count: vector).open(3).call(EnvCall.of("add", (2,), {}))
    assert vector.get_attr("level") == (2, 2, 2)


@pytest.mark.parametrize("algo", ["a3c", "hogwild"])
def test_an_error_reaches_the_caller_after_a_checkpoint(configure, algo):
    def fail(run):
        run.log({"my/last_words": 1})
        raise ZeroDivisionError("mine")

    config = configure({"algo": algo, "workers.count": 1})
    with pytest.raises(ZeroDivisionError, match="mine"):
        a3c.train(config, callbacks=[Each(fail, 512)])
    assert load_checkpoint(a3c.resume(config.run_dir, stop=_set()).run_dir / "checkpoints/last.pt")["env_steps"] == 512
    assert logged(config.run_dir, "my/last_words") == {512: 1}


def _set():
    (event := threading.Event()).set()
    return event


def test_a_stop_is_exact_and_leaves_a_complete_run(configure):
    summary = a3c.train(configure({"workers.count": 1, "eval.every_steps": 10**6}), callbacks=[Stop()]).summary
    assert (summary["status"], summary["stopped_by"], summary["env_steps"]) == ("stopped", "callback", 256)
    assert summary["best_score"] > 0 < summary["eval"]["reward"]
    assert "verdict" in a3c.train(configure({"workers.count": 0}, "a3c_stock"), callbacks=[Stop()]).summary


class Hoarder(a3c.Callback):
    def state_dict(self):
        return {"scores": [np.float64(1)]}


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (Stop, "not an instance"),
        (Stop(at=0), "every_steps must be at least 1"),
        (Each(lambda run: run.log({"env_steps": 1})), "run.log takes numbers"),
        (Each(lambda run: run.call_envs("add", threading.Lock())), "cannot be pickled"),
        (Hoarder(), r"\['Hoarder'\]\['scores'\]\[0\] is a numpy.float64"),
    ],
)
def test_mistakes_are_named(configure, callback, message):
    with pytest.raises((a3c.InputError, a3c.TrainingError), match=message):
        a3c.train(configure(LEVELS), callbacks=[callback])
