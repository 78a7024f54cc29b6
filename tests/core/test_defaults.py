"""What a run chooses for the keys that the user leaves open."""

import json
import shutil
import time
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
from a3c.cli import main
from a3c.tracking.run_folder import RunFolder
from a3c.training import sizing
from a3c.vector import waiting
from tests.offpolicy.helpers import Follow
from tests.processes import ROOT
from tests.tiny_envs import Constant, Identity


@pytest.fixture
def untuned(tmp_path):
    """Trains with no config file, and returns the config that the run stored, and its summary."""

    def train(settings, env=None):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        run = a3c.train({"total_steps": 1, "run_dir": folder, "log.console": False} | settings, env)
        return RunFolder(folder).read_config().updated({"run_dir": folder}), run.summary

    return train


def test_an_env_id_is_all_that_the_command_needs(tmp_path, capsys):
    assert main(["env.id=Acrobot-v1", "total_steps=1", f"run_dir={tmp_path}", "workers.count=2"]) == 0
    config = RunFolder(tmp_path).read_config()
    batch = 2 * config.workers.envs * config.rollout.steps
    said = f"ppo for 1 steps: 2 workers, {2 * config.workers.envs} envs, batches of {batch:,} steps, model 64x64 tanh"
    assert said in capsys.readouterr().err
    assert json.loads((tmp_path / "summary.json").read_bytes())["env_steps"] == batch


@pytest.mark.parametrize(
    ("shape", "expected"), [((3,), (0, None)), ((4,), (-0.42, 0.02)), ((2, 3), (-1, 0.02)), ((17,), (-1.5, 0.02))]
)
def test_ppo_is_gentler_with_more_axes_of_action(untuned, shape, expected):
    def make():
        env = gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda action: action.ravel()[:1], None)
        env.action_space = gym.spaces.Box(-1, 1, shape)
        return env

    config, _ = untuned({"workers.count": 0, "eval.time_share": 0}, make)
    assert (config.model.log_std_init, config.ppo.target_kl) == expected


def test_a_command_that_names_nothing_says_what_it_needs(capsys):
    assert main(["seed=1"]) == 2
    assert "env.id=ID, --config" in capsys.readouterr().err


def test_a_key_that_is_set_is_kept_even_at_its_fixed_default(untuned):
    fixed = a3c.Config()
    chosen, _ = untuned({"workers.count": 0}, Constant)
    assert (chosen.optim.lr, chosen.model.normalize_observations) != (fixed.optim.lr, False)
    kept, _ = untuned({"workers.count": 0, "optim.lr": fixed.optim.lr, "model.normalize_observations": False}, Constant)
    assert (kept.optim.lr, kept.model.normalize_observations) == (fixed.optim.lr, False)
    assert kept.loss == chosen.loss != fixed.loss
    unadapted, _ = untuned({"workers.count": 0, "defaults": "fixed"}, Constant)
    assert (unadapted.optim, unadapted.loss, unadapted.reward) == (fixed.optim, fixed.loss, fixed.reward)


def test_setting_what_would_be_chosen_changes_nothing(untuned):
    chosen, _ = untuned({"workers.count": 0}, Constant)
    same = {"reward.clip": "auto", "optim.name": "adam", "model.encoder": None, "model.normalize_observations": True}
    typed, _ = untuned({"workers.count": 0, "rollout.batch": None} | same, Constant)
    assert typed.updated({"run_dir": chosen.run_dir}) == chosen


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"rollout.batch": 2048, "workers.count": 2}, (4, 128, 2048)),
        ({"rollout.batch": 2048, "workers.count": 2, "algo": "a3c"}, (4, 4, 2048)),
        ({"rollout.batch": 384, "workers.count": 3}, (2, 64, 384)),
        ({"model.recurrent": "lstm", "workers.count": 0, "algo": "a3c"}, (8, 20, 160)),
    ],
)
def test_the_rollout_suits_a_batch_or_a_memory_of_your_own(untuned, settings, shape):
    config, summary = untuned(settings, Constant)
    assert (config.workers.envs, config.rollout.steps, summary["env_steps"]) == shape


class Misspelled(a3c.PPO):
    @classmethod
    def defaults(cls, spaces):
        return {"optim.lrr": 0.1}


def test_a_default_that_cannot_apply_is_refused(untuned):
    with pytest.raises(a3c.InputError, match=r"gives optim\.lrr"):
        untuned({"algo": Misspelled}, Constant)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "settings", [{"algo": "ppo"}, {"algo": "a3c"}, {"algo": "a2c"}, {"algo": "ppo", "workers.envs": 2}], ids=str
)
def test_the_number_of_cores_changes_the_workers_and_not_the_updates(untuned, monkeypatch, settings):
    counts, updates = set(), set()
    for cores in (1, 2, 3, 6):
        monkeypatch.setattr(sizing, "usable_cores", lambda cores=cores: cores)
        config, summary = untuned(settings | {"total_steps": 4096}, Constant)
        counts.add(config.workers.count)
        updates.add((summary["updates"], summary["env_steps"]))
    assert len(counts) >= 3
    assert len(updates) == 1


class Slow(Constant):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def step(self, action):
        until = time.perf_counter() + 0.002  # under Wine, reading the CPU clock is itself a wait
        if self.waits:
            time.sleep(0.002)
        while not self.waits and time.perf_counter() < until:
            pass
        return super().step(action)


@pytest.mark.lengthy
def test_an_env_that_waits_gets_a_worker_for_each_copy(untuned):
    workers = untuned({"rollout.steps": 8}, partial(Slow, waits=True))[0].workers
    assert (workers.count, workers.envs) == (16, 1)
    assert untuned({"rollout.steps": 8}, partial(Slow, waits=False))[0].workers.count <= sizing.usable_cores()


class Machine:
    """Clocks for a process that gets `share` of a core when it computes, and has its CPU time counted in `tick`s."""

    def __init__(self, share, tick):
        self.share, self.tick, self.wall, self.cpu = share, tick, 0.0, 0.0

    def step(self, computing, waiting=0.0):
        self.cpu += computing
        self.wall += computing / self.share + waiting

    def perf_counter(self):
        self.step(1e-5)
        return self.wall

    def process_time(self):
        return self.cpu // self.tick * self.tick


@pytest.mark.parametrize(("share", "tick"), [(1, 1e-9), (0.1, 1e-9), (1, 1 / 64)], ids=["quiet", "crowded", "Windows"])
@pytest.mark.parametrize(("computing", "idle"), [(1e-5, 0), (0.002, 0), (2, 0), (1e-5, 0.002), (0.001, 0.05), (0.1, 3)])
def test_computing_is_never_taken_for_waiting(monkeypatch, share, tick, computing, idle):
    machine = Machine(share, tick)
    monkeypatch.setattr(waiting, "time", machine)
    assert waiting.spends_its_time_waiting(partial(machine.step, computing, idle)) == (idle > 0)


def in_units(make, observations, rewards):
    env = gym.wrappers.TransformReward(make(), lambda reward: reward * rewards)
    space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape)
    return gym.wrappers.TransformObservation(env, lambda seen: ((seen + 300) * observations).astype(np.float32), space)


@pytest.mark.lengthy
@pytest.mark.parametrize(("observations", "rewards"), [(1e6, 1e-7), (1e-6, 1e7)])
@pytest.mark.parametrize(
    ("algo", "make", "steps", "chance", "good"),
    [("ppo", Identity, 8192, 0.7, 0.9), ("a3c", Identity, 8192, 0.7, 0.9), ("sac", Follow, 2400, -4, -2.5)],
)
def test_units_do_not_matter(untuned, algo, make, steps, chance, good, observations, rewards):
    settings = {"algo": algo, "total_steps": steps, "workers.count": 0}
    env = partial(in_units, make, observations, rewards)

    def score(more):
        folder = untuned(settings | more, env)[0].run_dir
        return a3c.evaluate(f"{folder}/checkpoints/last.pt", env=env, episodes=100)["mean_reward"] / rewards

    assert score({}) > good
    assert score({"model.normalize_observations": False, "reward.normalize": False}) < chance


@pytest.mark.parametrize("algo", ["ppo", "a3c", "hogwild", "reinforce", "cem"])
def test_a_small_image_gets_a_network_that_fits_it(untuned, algo):
    config, summary = untuned({"algo": algo}, partial(Identity, "image"))
    assert (config.model.cnn, summary["status"]) == ("small", "finished")


@pytest.mark.lengthy
def test_a_resumed_run_keeps_what_it_chose(untuned, monkeypatch):
    config, summary = untuned({"env.id": "Acrobot-v1", "workers.count": 0})
    monkeypatch.setattr(a3c.PPO, "defaults", lambda spaces: {"optim.lr": 0.5, "rollout.steps": 3})
    steps = 2 * summary["env_steps"]
    assert a3c.resume(config.run_dir, {"total_steps": steps}).summary["updates"] == 2
    assert RunFolder(config.run_dir).read_config() == config.updated({"total_steps": steps, "run_dir": None})


def test_resuming_without_normalising_warns_of_a_clip_of_your_own(untuned, caplog):
    config, _ = untuned({"workers.count": 0, "reward.clip": 10}, Constant)
    a3c.resume(config.run_dir, {"reward.normalize": False, "total_steps": 2048})
    assert "reward.clip=10 now clips" in caplog.text


def test_init_from_a_release_takes_its_model_and_rewards(untuned, tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/format_1/hogwild_lstm", tmp_path / "old")
    stored = RunFolder(old).read_config()
    settings = {"env.id": stored.env.id, "init_from": old, "optim.lr": 0}
    config, _ = untuned(settings)
    assert (config.algo, config.model, config.reward) == (stored.algo, stored.model, stored.reward)
    before, after = (a3c.load_policy(folder).network.parameters() for folder in (old, config.run_dir))
    assert all(map(torch.equal, before, after))


@pytest.mark.lengthy
def test_seeds_choose_as_one_run_does(untuned, tmp_path):
    alone, _ = untuned({"env.id": "Acrobot-v1", "workers.count": 0})
    words = ["env.id=Acrobot-v1", "total_steps=1", f"run_dir={tmp_path / 'seeds'}", "--seeds", "2"]
    assert main(words) == main(words) == 0
    assert main([*words, f"optim.lr={a3c.Config().optim.lr}"]) == 2
    each = RunFolder(tmp_path / "seeds/seed_1").read_config()
    assert (each.algo, each.model, each.optim, each.loss) == (alone.algo, alone.model, alone.optim, alone.loss)
