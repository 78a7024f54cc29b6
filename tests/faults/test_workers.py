"""Workers that die, hang, raise or produce NaN."""

import multiprocessing
import multiprocessing.connection
import os
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.algorithms.on_policy.a3c import A3C
from a3c.cli import main
from a3c.errors import NonFiniteError
from a3c.tracking.checkpoints import load_checkpoint
from tests.processes import summary_of, wait_until
from tests.tiny_envs import Constant, Counter

RUNNERS = ["a3c", "a2c", "hogwild"]


def faulty(fault, once=None, **settings):
    kwargs = {"fault": fault, "once": once and str(once)}
    return {"env.id": "tests.tiny_envs:Faulty", "env.kwargs": kwargs, "workers.count": 1, **settings}


def assert_failed_whole(run_dir):
    checkpoint = load_checkpoint(Path(run_dir) / "checkpoints/last.pt")
    moments = [tensor for state in checkpoint["algorithm"]["optimizer"]["state"].values() for tensor in state.values()]
    assert all(tensor.isfinite().all() for tensor in [*checkpoint["policy"].values(), *moments])
    assert summary_of(run_dir)["status"] == "failed"
    assert not multiprocessing.active_children()
    assert "a3c-learner" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.lengthy
@pytest.mark.parametrize("algo", RUNNERS)
@pytest.mark.parametrize("fault", ["kill", "raise", "hang"])
def test_a_worker_is_named_and_replaced(configure, tmp_path, caplog, algo, fault):
    settings = faulty(fault, tmp_path / "once", algo=algo) | {"workers.timeout_seconds": 4 if fault == "hang" else 60}
    summary = a3c.train(configure(settings)).summary
    assert (summary["status"], summary["worker_restarts"], summary["env_steps"]) == ("finished", 1, 1024)
    killed = "worker 0 was killed" if os.name == "posix" else "worker 0 exited"
    assert {"kill": killed, "raise": "worker 0 raised", "hang": "worker 0 hung"}[fault] in caplog.text


@pytest.mark.parametrize("algo", RUNNERS)
@pytest.mark.posix
def test_a_worker_killed_inside_put_hangs_nothing(configure, tmp_path, algo):
    parent, once = os.getpid(), str(tmp_path / "once")

    def dying_mid_message():
        if os.getpid() != parent and not os.path.exists(once):
            Path(once).touch()

            def send_half(self, content):
                os.write(self.fileno(), content[: len(content) // 2])
                os.kill(os.getpid(), 9)

            multiprocessing.connection.Connection._send = send_half
        return Constant()

    summary = a3c.train(configure({"algo": algo, "workers.count": 1}), dying_mid_message).summary
    assert (summary["status"], summary["worker_restarts"]) == ("finished", 1)


def test_a_half_written_rollout_is_never_trained_on_and_the_seed_is_fresh(configure, tmp_path, monkeypatch):
    once, seeds, batches = str(tmp_path / "once"), tmp_path / "seeds", []

    class DiesMidRollout(Counter):
        def reset(self, *, seed=None, options=None):
            if seed:
                self.age = 0
                with seeds.open("a") as file:
                    print(seed, file=file)
            return super().reset()

        def step(self, action):
            self.age = getattr(self, "age", 0) + 1
            if self.age == 20 and not os.path.exists(once):
                Path(once).touch()
                os.kill(os.getpid(), 9)
            return super().step(action)

    monkeypatch.setattr(A3C, "learn", lambda self, rollout, rewards: batches.append(rollout.copy()) or {})
    a3c.train(
        configure({"workers.count": 1, "workers.envs": 1, "total_steps": 80, "eval.time_share": 0}), DiesMidRollout
    )
    assert len(batches) == 10
    for batch in batches:
        assert ((batch.observations[:-1] + 1) % 5 == batch.observations[1:]).all()
    assert len(set(seeds.read_text().split())) == 2


@pytest.mark.parametrize("algo", RUNNERS)
def test_workers_that_keep_failing_end_the_run_with_their_traceback(configure, algo):
    config = configure(faulty("raise", algo=algo) | {"workers.max_restarts": 2, "total_steps": 10**9})
    with pytest.raises(a3c.TrainingError, match=r"(?s)after 2 restarts.*Traceback.*tiny_envs\.py.*own complaint"):
        a3c.train(config)
    assert_failed_whole(config.run_dir)


def test_an_error_in_the_learner_reaches_the_caller(configure, monkeypatch):
    def broken_update(*_):
        raise KeyError("in the learner")

    monkeypatch.setattr(A3C, "learn", broken_update)
    config = configure({"workers.count": 2})
    with pytest.raises(KeyError, match="in the learner") as caught:
        a3c.train(config)
    assert caught.traceback[-1].name == "broken_update"
    assert_failed_whole(config.run_dir)


@pytest.mark.parametrize(("algo", "workers"), [("a3c", 1), ("hogwild", 2), ("ppo", 0)])
@pytest.mark.parametrize(
    ("fault", "source"),
    [("nan_observation", "observation"), ("inf_reward", "reward from"), ("huge_reward", "reward from")],
)
def test_nan_is_traced_to_its_source_and_never_saved(configure, algo, workers, fault, source):
    config = configure(faulty(fault, algo=algo) | {"workers.count": workers, "model.normalize_observations": True})
    with pytest.raises(NonFiniteError, match=source):
        a3c.train(config)
    assert_failed_whole(config.run_dir)


class Spike(Constant):
    """Gives one outlandish reward or observation."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, reward=1.0, observation=1.0):
        super().__init__()
        self.spike, self.age = (np.float32([observation]), reward), 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.age += 1
        return *(self.spike if self.age == 12 else (observation, reward)), *rest


def spiked(algo, **spike):
    small = {"workers.envs": 2, "rollout.steps": 4, "total_steps": 64}
    sac = {"sac.random_steps": 8, "sac.batch": 8} if algo == "sac" else {}
    return {"algo": algo, "env.id": f"{__name__}:Spike", "env.kwargs": spike, **small, **sac}


@pytest.mark.parametrize(
    ("algo", "spike", "settings", "message"),
    [
        *((algo, {"reward": -1e30}, {}, r"reward .* too large.* -1e\+30") for algo in ("ppo", "reinforce", "sac")),
        ("ppo", {"reward": 1e30}, {"reward.normalize": True, "reward.clip": 10}, r"reward .* too large.* 1e\+30"),
        ("a2c", {"reward": 1e300}, {}, r"reward .* too large.* 1e\+300"),
        ("a2c", {}, {"reward.scale": 1e25}, r"too large.* 1e\+25 as reward\.\* scales it"),
        ("sac", {"observation": 1e30}, {}, r"observation .* too large.* 1e\+30"),
        ("ppo", {"observation": 1e20}, {"model.normalize_observations": True}, r"observation .* too large.* 1e\+20"),
    ],
)
def test_a_huge_value_is_named_and_the_work_so_far_is_saved(configure, algo, spike, settings, message):
    config = configure(spiked(algo, **spike) | settings)
    with pytest.raises(NonFiniteError, match=message):
        a3c.train(config)
    assert load_checkpoint(Path(config.run_dir, "checkpoints/last.pt"))["env_steps"] == (16 if spike else 0)


@pytest.mark.parametrize(
    ("algo", "remedy"),
    [("ppo", {"clip": 1}), ("ppo", {"scale": 1e-30}), ("sac", {"clip": 1}), ("sac", {"normalize": True})],
)
def test_a_huge_reward_that_the_config_tames_is_learned_from(configure, algo, remedy):
    assert a3c.train(configure(spiked(algo, reward=1e30) | {"reward": remedy})).status == "finished"


def test_a_failed_run_exits_with_1(tmp_path, capsys):
    words = ["env.id=tests.tiny_envs:Faulty", "env.kwargs.fault=inf_reward", f"run_dir={tmp_path}", "workers.count=0"]
    assert main(["--config", "a3c_cartpole", *words]) == 1
    assert "error: a reward from the env is not finite" in capsys.readouterr().err


@pytest.mark.lengthy
def test_a_worker_that_waits_to_write_a_long_message_is_not_taken_for_hung():
    policy = a3c.ActorCritic(Constant.observation_space, Constant.action_space)
    with a3c.WorkerPool(a3c.Worker(policy, Constant, envs=500, steps=100), 1, timeout_seconds=1) as pool:
        pool.publish(policy, 0, 0.0)
        pool.start(max_lag=1)
        wait_until(pool._children[0].reader.poll)
        for _ in range(30):  # as if an update took that long, while 10,000 episodes do not fit in the pipe
            time.sleep(0.1)
            pool.supervise()
        assert pool.restarts == 0
        assert sum(isinstance(entry, a3c.TotalReward) for entry in pool.receive(10).entries) == 10_000


def test_a_worker_with_long_messages_is_heard_beside_one_with_short_ones():
    policy = a3c.ActorCritic(Constant.observation_space, Constant.action_space)
    with a3c.WorkerPool(a3c.Worker(policy, Constant, envs=500, steps=100), 1) as pool:
        pool.publish(policy, 0, 0.0)
        pool.start(max_lag=1)
        (child,) = pool._children
        wait_until(child.reader.poll)
        assert child.has_message()  # while others have counted messages, the learner looks at no pipe
