import multiprocessing
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
from a3c.algorithms.base import RunContext
from a3c.algorithms.batching import Batcher
from a3c.algorithms.on_policy.a2c import A2C
from a3c.experience import EpisodeInfos, TotalProfit, TotalReward
from a3c.models.encoders import Convolutions
from a3c.runtime.local import shared_state
from a3c.runtime.local.channel import Message
from a3c.runtime.local.shared_state import SharedState
from a3c.runtime.packed_worker import PackedWorker
from a3c.runtime.transport import InlineTransport
from a3c.support.resources import usable_cores, usable_memory
from a3c.tracking.checkpoints import load_checkpoint
from a3c.tracking.run_folder import RunFolder
from a3c.training.opening import build_transport, build_worker
from a3c.training.resolving import build_algorithm
from a3c.training.sizing import auto_worker_count
from a3c.vector import EnvSource, Spaces, env_source
from a3c.vector.source import ProbeResult
from tests.processes import open_handles
from tests.tiny_envs import Constant

CARTPOLE = Spaces(gym.make("CartPole-v1").observation_space, gym.spaces.Discrete(2))


def model():
    return a3c.ActorCritic(CARTPOLE.observation, CARTPOLE.action).share_memory()


def last(run):
    return load_checkpoint(run.run_dir / "checkpoints/last.pt")


def first_delivery(pool, policy):
    pool.publish(policy, 7, 0.0)
    pool.start(max_lag=0)
    while (delivery := pool.receive(0.1)) is None:
        pool.supervise()
    return [entry for entry in delivery.entries if isinstance(entry, a3c.Rollout)]


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("algo", "start_method"),
    [("a3c", "forkserver"), ("a3c", "fork"), ("ppo", "fork"), ("hogwild", "spawn"), ("hogwild", "fork")],
)
def test_start_methods_train_and_leave_nothing(configure, algo, start_method):
    threads = set(threading.enumerate())
    run = a3c.train(configure({"algo": algo, "workers.count": 2, "workers.start_method": start_method}))
    assert (run.status, run.summary["env_steps"], run.summary["worker_restarts"]) == ("finished", 1024, 0)
    assert last(run)["algorithm"]["optimizer"]["state"][0]["step"] >= run.summary["updates"] // 2 > 0
    assert not multiprocessing.active_children()
    assert set(threading.enumerate()) <= threads


def test_repeated_runs_hold_no_descriptors(configure):
    counts = []
    for _ in range(3):
        a3c.train(configure({"workers.count": 2}))
        counts.append(open_handles())
    assert counts[2] <= counts[0]


def test_train_works_off_the_main_thread_and_stops_on_request(configure):
    stop, results = threading.Event(), []

    class StopAtFirstRecord:
        def log(self, env_steps, metrics):
            stop.set()

        def close(self, summary):
            results.append(summary["status"])

    config = configure({"total_steps": 10**12, "workers.count": 1, "log.every_steps": 1})
    thread = threading.Thread(target=a3c.train, args=(config,), kwargs={"stop": stop, "sinks": [StopAtFirstRecord()]})
    thread.start()
    thread.join(100)
    assert results == ["stopped"]


@pytest.mark.lengthy
@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])
def test_workers_trajectories_differ_even_with_numpys_global_generator(start_method):
    class GlobalNoise(Constant):
        def step(self, action):
            return np.random.random(1), *super().step(action)[1:]

    policy = a3c.ActorCritic(Constant.observation_space, Constant.action_space)
    with a3c.WorkerPool(a3c.Worker(policy, GlobalNoise, envs=8, steps=4), 2, start_method=start_method) as pool:
        one, other = first_delivery(pool, policy)
    assert (one.observations[1:] != other.observations[1:]).all()
    assert (one.actions != other.actions).any()
    assert (one.versions == 7).all()


@pytest.mark.lengthy
@pytest.mark.parametrize(("algo", "workers"), [("a2c", 0), ("a2c", 3), ("ppo", 2)])
def test_lockstep_is_bit_identical_for_a_seed(configure, algo, workers):
    settings = {"algo": algo, "workers.count": workers, "total_steps": 3000, "model.normalize_observations": True}
    runs = [a3c.train(configure(settings | {"seed": seed})) for seed in (1, 1, 2)]
    first, again, other = map(last, runs)
    torch.testing.assert_close(first["policy"], again["policy"], rtol=0, atol=0)
    assert first["tracker"] == again["tracker"] != other["tracker"]
    assert {record["train/policy_lag"] for record in RunFolder(runs[0].run_dir).read_history()} == {0}


@pytest.mark.parametrize(("name", "plain"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)])
@pytest.mark.parametrize("lock", [False, True])
def test_one_hogwild_workers_updates_equal_torchs(configure, tmp_path, name, plain, lock):
    config = configure({"algo": "hogwild", "optim.name": name, "hogwild.lock": lock})
    shared = build_algorithm(config, CARTPOLE, RunContext())
    reference = shared.policy.acting_copy().train()
    with build_transport(config, build_worker(config, shared, env_source(config.env)), 1, 0) as pool:
        pool.start(max_lag=0)
        for update in range(6):
            while (delivery := pool.receive(0.1)) is None:
                pool.supervise()
            if update < 5:
                delivery.release()
    assert {int(state["step"]) for state in shared.gradient_step.optimizer.state.values()} == {6}

    algorithm = A2C(reference, plain(reference.parameters(), lr=config.optim.lr, eps=config.optim.eps), config)
    inline = InlineTransport(a3c.Worker(reference, "CartPole-v1", envs=8, steps=8), seed=(0, 0, 0, 0))
    a3c.Learner(algorithm, inline, total_steps=6 * 64).run()
    torch.testing.assert_close(shared.policy.state_dict(), reference.state_dict())


@pytest.mark.parametrize("algo", ["a3c", "hogwild", "a2c"])
def test_total_steps_rounds_up_to_a_whole_batch(configure, algo):
    run = a3c.train(configure({"algo": algo, "workers.count": 2, "rollout.batch": 256, "total_steps": 1000}))
    assert (run.summary["env_steps"], run.summary["updates"]) == (1024, 4)


def test_batches_keep_every_column_once_though_the_slot_is_reused():
    slot, batcher, seen = a3c.Worker(model(), "CartPole-v1", envs=3, steps=2).empty_rollout(), Batcher(4), []
    for first in range(0, 12, 3):
        slot.rewards[:] = slot.versions[:] = range(first, first + 3)
        seen += [(batch.rewards[1].tolist(), batch.versions.tolist()) for batch in batcher.add([slot])]
    assert seen == [([first, first + 1],) * 2 for first in range(0, 12, 2)]


def test_a_copy_that_a_write_overlapped_is_made_again():
    policy = model()
    state, weights = SharedState(policy.weight_count(), 1), policy.flatten()
    state.publish(policy, 1, 0.0)

    class Interrupted(np.ndarray):
        def __setitem__(self, index, values):
            super().__setitem__(index, values)
            if weights[0] != 5:
                weights[:] = 5
                state.publish(policy, 2, 0.0)

    copy = np.zeros_like(weights).view(Interrupted)
    assert state.fetch(copy, None) == 2
    assert (copy == 5).all()


def test_fences_keep_the_weights_between_their_version_checks(monkeypatch):
    """x86 never reorders these, so the test notes what has been written and copied at each fence."""
    policy, seen = model(), []
    state, copy = SharedState(policy.weight_count(), 1), np.zeros(policy.weight_count(), np.float32)
    shared, policy.flatten()[:] = state._shared.arrays, 5
    monkeypatch.setattr(
        shared_state, "_fence", lambda: seen.append((shared["version"].item(), shared["weights"][0], copy[0]))
    )
    state.publish(policy, 1, 0.0)
    state.fetch(copy, None)
    assert seen == [(-1, 0, 0), (-1, 5, 0), (1, 5, 0), (1, 5, 5)]


def test_a_reader_does_not_wait_for_ever_for_a_write_that_was_broken_off():
    state = SharedState(3, 1)
    with pytest.raises(ValueError, match="shape"):
        state.publish(model(), 1, 0.0)
    state.announce_closing()
    with pytest.raises(shared_state.RunOver):
        state.fetch(np.zeros(3, np.float32), None)


def test_workers_share_one_read_only_copy_of_an_envs_arrays():
    packed = PackedWorker(a3c.Worker(model(), EnvSource(print, {"prices": np.arange(5.0)})))
    one, other = (packed.unpack().source.arrays["prices"] for _ in range(2))
    assert one.tolist() == [0, 1, 2, 3, 4]
    assert np.shares_memory(one, other)
    assert not one.flags.writeable


def test_solved_needs_a_full_window_of_episodes():
    tracker = a3c.RewardTracker(stop_reward=10)
    for _ in range(99):
        tracker.add(a3c.TotalReward(10.0))
    assert not tracker.solved
    tracker.add(a3c.TotalReward(10.0))
    assert tracker.solved


def test_cgroup_limits_count(tmp_path):
    (tmp_path / "jobs/mine").mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/jobs/mine\n")
    (tmp_path / "jobs/mine/cpu.max").write_text("max 100000\n")
    (tmp_path / "jobs/cpu.max").write_text("50000 100000\n")
    (tmp_path / "jobs/mine/memory.max").write_text("1000000\n")
    assert usable_cores(tmp_path, tmp_path / "membership") == 1
    assert usable_memory(tmp_path, tmp_path / "membership") == 1_000_000


@pytest.mark.parametrize(
    ("algo", "native", "cores", "count"),
    [("a3c", False, 8, 7), ("a3c", True, 8, 1), ("a2c", False, 8, 8), ("hogwild", True, 8, 8), ("a3c", False, 1, 0)],
)
def test_auto_worker_count(configure, algo, native, cores, count):
    config = configure({"algo": algo})
    algorithm, probe = build_algorithm(config, CARTPOLE, RunContext()), ProbeResult(CARTPOLE, native, is_io_bound=False)
    assert auto_worker_count(config, algorithm, probe, cores) == count


class Noise(gym.Env):
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        image = gym.spaces.Box(0, 255, (2, 16, 16), np.uint8)
        self.observation_space = gym.spaces.Dict({"image": image, "speed": gym.spaces.Box(-1, 1, (2,))})

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        seen = self.observation_space.sample()
        return seen, action * seen["speed"][0], seen["speed"][1] > 0.8, seen["speed"][1] < -0.8, {}


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "model",
    [{"shared": True}, {"normalize_observations": True}, {"recurrent": "lstm"}, {"recurrent": "gru", "shared": True}],
)
def test_hogwild_runs_its_convolutions_once_and_learns_as_a2c_does(configure, monkeypatch, model):
    forward, trained_batches, weights = Convolutions.forward, {}, {}
    images = {"cnn": "small", "precision": "float32"}

    def counted(self, images):
        if torch.is_grad_enabled():
            trained_batches.setdefault(algo, set()).add(len(images))
        return forward(self, images)

    monkeypatch.setattr(Convolutions, "forward", counted)
    for algo in ("a2c", "hogwild"):
        config = configure({"algo": algo, "model": model | images, "total_steps": 4 * 64, "optim.eps": 1e-2})
        weights[algo] = load_checkpoint(a3c.train(config, Noise).run_dir / "checkpoints/last.pt")["policy"]
    assert trained_batches == {"a2c": {64}, "hogwild": {8}}
    torch.testing.assert_close(weights["hogwild"], weights["a2c"], atol=1e-6, rtol=1e-4)


def test_a_message_arrives_with_its_entries_in_order_and_of_their_types():
    entries = [None, TotalReward(1.0, 2), TotalReward(3.0, 4), TotalProfit(5.0, 6.0), EpisodeInfos({"a": [7.0]})]
    arrived = pickle.loads(pickle.dumps(Message(1, entries)))
    assert arrived == Message(1, entries)
    assert list(map(type, arrived.entries)) == list(map(type, entries))
