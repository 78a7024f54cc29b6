"""Envs as people write them: each is either trained on correctly, or named."""

import os
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from filelock import FileLock
from gymnasium import spaces

import a3c
from a3c.cli import main
from a3c.config.sections import EnvConfig, ModelConfig
from a3c.config.stored import stored_config
from a3c.models.distributions import Gaussian
from a3c.models.encoders import Convolutions
from a3c.training import playing
from a3c.vector import Spaces, env_source
from tests.tiny_envs import Constant, Identity

QUICK = {"algo": "ppo", "total_steps": 4096, "optim.lr": 1e-2}


class Loose(Constant):
    def __init__(self, reward=(2.0,)):
        super().__init__()
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        return super().reset()[0], None

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, np.array(self.reward), np.array([terminated]), np.array([truncated]), None


def test_a_reward_in_an_array_and_no_info_are_accepted(configure):
    run = a3c.train(configure(), Loose)
    assert run.summary["mean_reward"] == a3c.evaluate(run.run_dir, episodes=2)["mean_reward"] == 10
    with pytest.raises(a3c.InputError, match=r"reward must be one number, and is array\(\[1, 2"):
        a3c.train(configure(), partial(Loose, (1, 2)))


class Nested(Identity):
    def __init__(self, blind=False):
        super().__init__(blind=blind)
        inner = spaces.Dict(
            none=spaces.Box(0, 1, (0,)), note=spaces.Text(5), pair=spaces.Tuple([spaces.Discrete(2)] * 2)
        )
        self.observation_space = spaces.Tuple([spaces.Tuple([]), inner, spaces.Box(0, 1, (2,))])
        self.show = lambda bit: ((), {"none": np.zeros(0), "note": "hi", "pair": (0, bit)}, np.zeros(2))


@pytest.mark.lengthy
@pytest.mark.parametrize("compiled", [True, False])
def test_nested_tuples_are_learned_from_and_an_unusable_key_is_named(configure, caplog, compiled):
    run = a3c.train(configure(QUICK | {"compiled": compiled, "workers.count": int(compiled)}), Nested)
    assert caplog.text.count("does not see observation[1]['note'] (Text)") == 1
    policy, env = a3c.load_policy(run.run_dir), Nested()
    assert [policy(env.show(bit)) for bit in (0, 1)] == [0, 1]
    assert a3c.evaluate(run.run_dir)["mean_reward"] == 1
    assert a3c.train(configure(QUICK), partial(Nested, blind=True)).summary["mean_reward"] < 0.7


def test_a_vector_env_may_have_tuple_observations():
    make = partial(gym.vector.SyncVectorEnv, [Nested] * 3, autoreset_mode="SameStep")
    with closing(a3c.vector.EnvSource(lambda count: make()).open(3)) as envs:
        observations, _ = envs.reset(0)
        assert observations[1]["pair"][1].tolist() == [env.bit for env in envs.env.envs]
        assert envs.step(np.zeros(3, int)).final_observations[1]["pair"][1].tolist() == [0, 0, 0]


def test_a_space_with_nothing_usable_is_refused_by_its_keys():
    with pytest.raises(a3c.InputError, match=r"observation\['a'\] is empty, observation\['b'\] is Text"):
        Spaces(spaces.Dict(a=spaces.Box(0, 1, (0,)), b=spaces.Text(3)), spaces.Discrete(2))


class GoesWrong(Constant):
    """Only in its third step, which is after the one that is tried before a run starts."""

    def __init__(self, space, wrong, at=3, terminates=False):
        super().__init__(terminates)
        self.observation_space, self.wrong, self.at = space, wrong, at

    def reset(self, *, seed=None, options=None):
        super().reset()
        return self.observation_space.sample(), {}

    def step(self, action):
        _, *rest = super().step(action)
        return self.wrong if self.steps == self.at else self.observation_space.sample(), *rest


IMAGE = spaces.Box(0, 255, (16, 16), np.uint8)


@pytest.mark.parametrize(
    ("space", "wrong", "message"),
    [
        (spaces.Box(0, 1, (3,)), np.zeros(1), r"shape of its space.*it has \(1,\)"),
        (spaces.Box(0, 1, (3,)), np.zeros((1, 3)), r"it has \(1, 3\)"),
        (spaces.Box(0, 1, (3,)), 0.5, r"it has \(\)"),
        (IMAGE, np.full((16, 16), 0.5), "float64 values such as 0.5"),
        (IMAGE, np.full((16, 16), 256), "int64 values such as 256"),
        (spaces.Discrete(3, start=1), 0, "holds 0, which is outside"),
        (spaces.Discrete(3), np.int64(3), "holds 3, which is outside"),
        (spaces.Discrete(3), 1.5, "holds 1.5"),
        (spaces.MultiDiscrete([5, 2]), np.array([4, 2]), "holds 2"),
        (spaces.Dict(a=spaces.Discrete(2)), {"a": 7}, r"observation\['a'\] holds 7"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, r"has no \['a'\]"),
    ],
)
def test_an_observation_that_does_not_fit_its_space_is_named(configure, space, wrong, message):
    with pytest.raises(a3c.InputError, match=message):
        a3c.train(configure({"model.cnn": "small"} if space is IMAGE else {}), partial(GoesWrong, space, wrong))


def test_a_worker_names_it_too_and_is_not_restarted(configure, caplog):
    with pytest.raises(a3c.InputError, match="worker 0: the env's observation holds 3"):
        a3c.train(configure({"workers.count": 1}), partial(GoesWrong, spaces.Discrete(3), 3))
    assert "replacing" not in caplog.text


def test_what_loses_nothing_is_accepted(configure, caplog):
    whole = partial(GoesWrong, IMAGE, np.full((16, 16), 255.0))
    assert a3c.train(configure({"model.cnn": "small"}), whole).status == "finished"
    past_the_end = partial(GoesWrong, spaces.Discrete(3), 3, at=5)
    assert a3c.train(configure(), partial(past_the_end, terminates=True)).status == "finished"
    with pytest.raises(a3c.InputError, match="holds 3"):  # a time limit is bootstrapped from it
        a3c.train(configure(), past_the_end)
    a3c.train(configure(), partial(GoesWrong, spaces.Box(0, 9, (1,), np.uint8), np.array([0.5]), at=1))
    assert "observation holds fractions" in caplog.text


class Listens(Constant):
    def __init__(self, env_index, folder, dies_once=False):
        super().__init__()
        self.folder, self.dies_once, self.age = folder, dies_once, 0
        self.port = FileLock(folder / f"{env_index}.port", blocking=False, thread_local=False)
        self.port.acquire()  # exclusive, and freed at death, as a port is
        (folder / f"{env_index}.index").touch()

    def step(self, action):
        self.age += 1
        if self.dies_once and self.age == 20 and (self.folder / "alive").exists():
            (self.folder / "alive").unlink()
            os.kill(os.getpid(), 9)
        return super().step(action)

    def close(self):
        self.port.release()


def test_each_copy_has_an_index_of_its_own(configure, tmp_path):
    def indices():
        return sorted(int(path.stem) for path in tmp_path.glob("*.index"))

    (tmp_path / "alive").touch()
    make = partial(Listens, folder=tmp_path)
    settings = {"workers.count": 1, "workers.envs": 3, "eval.every_steps": 100, "eval.episodes": 2}
    run = a3c.train(configure(settings), partial(make, dies_once=True))
    assert run.summary["worker_restarts"] == 1
    assert indices() == [0, 1, 2, 3, 4]
    assert a3c.evaluate(run.run_dir, env=make)["episodes"] == 20
    assert indices() == [0, 1, 2, 3, 4]

    in_step = configure({"algo": "a2c", "workers.count": 2, "workers.envs": 2})  # a3c may end before a worker is up
    in_step = in_step.updated({"eval.time_share": 0})  # a race in mid-run would take further indices
    with closing(env_source(EnvConfig(), make).open(2)):  # as another run would hold them
        assert a3c.train(in_step, make).summary["worker_restarts"] == 0
    assert indices() == [0, 1, 2, 3, 4, 5]


class Endless(Constant):
    def step(self, action):
        return np.ones(1, np.float32), 1.0, False, False, {}


@pytest.mark.parametrize(
    ("algo", "said"), [("cem", "nothing was learned"), ("reinforce", "reinforce.episodes"), ("a2c", "no episode ended")]
)
def test_a_run_without_episodes_says_what_to_set_and_that_works(configure, caplog, algo, said):
    a3c.train(configure({"algo": algo}), Endless)
    assert said in caplog.text
    assert "env.kwargs.max_episode_steps" in caplog.text
    caplog.clear()
    assert a3c.train(configure({"algo": algo, "env.kwargs.max_episode_steps": 7}), Endless).summary["mean_reward"] == 7
    assert said not in caplog.text
    assert "max_episode_steps" not in caplog.text


def test_evaluating_an_endless_env_shows_progress_and_stops_at_max_steps(configure, caplog, capsys, monkeypatch):
    folder = a3c.train(configure(), Endless).run_dir
    monkeypatch.setattr(playing, "_PROGRESS_SECONDS", 0)
    assert main(["evaluate", str(folder), "--episodes", "10", "--max-steps", "30"]) == 0
    assert "8 of 10 episodes played; the next are at step 2 of at most 30" in caplog.text
    printed = capsys.readouterr().out
    assert "10 episodes had not ended after 30 steps" in printed
    assert "env.kwargs.max_episode_steps" in printed
    assert a3c.evaluate(folder, max_steps=30, overrides={"env.kwargs.max_episode_steps": 30})["cut_short"] == 0


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (spaces.Box(0, np.inf, (1,), np.int32), [0, 0, 2]),
        (spaces.Box(-np.inf, np.inf, (1,), np.int64), [-1, 0, 2]),
        (spaces.Box(0, np.inf, (1,)), [0, 0, 2]),
        (spaces.Box(5, np.inf, (1,)), [5, 5, 7]),
        (spaces.Box(-np.inf, -5, (1,)), [-6, -5, -5]),
        (spaces.Box(0, 100, (1,), np.int32), [0, 50, 100]),
    ],
)
def test_an_open_bound_is_no_range_to_span(space, expected):
    stored = Spaces.from_json(Spaces(space, space).to_json()).action
    for each in (space, stored):
        assert Gaussian(each).to_env(np.array([[-1.0], [0], [2]])).ravel().tolist() == expected


def test_stacked_frames_are_read_alike_wherever_their_colours_lie():
    frames, features = torch.randint(0, 255, (2, 4, 3, 64, 64), dtype=torch.uint8), []
    for batch in (frames, frames.movedim(2, -1).contiguous()):
        torch.manual_seed(0)
        features.append(Convolutions(tuple(batch.shape[1:]), ModelConfig())(batch))
    torch.testing.assert_close(*features)


def test_a_format_1_run_reads_frames_and_skips_them_as_it_did():
    old = stored_config(
        {"model": {"cnn": "small"}, "env": {"id": "PongNoFrameskip-v4", "native": True, "kwargs": {}}}, 1
    )
    assert Convolutions((4, 3, 64, 64), old.model).layers[0].in_channels == 4 * 64
    assert old.env.kwargs == {"frameskip": 4}


@pytest.fixture
def register():
    before = set(gym.registry)
    yield gym.register
    # Looking for an unknown id imports these packages, which register their envs only once.
    for name in set(gym.registry) - before:
        if not str(gym.registry[name].entry_point).startswith(("ale_py", "minigrid")):
            del gym.registry[name]


def first_step(env_id, **kwargs):
    with closing(env_source(EnvConfig(id=env_id, kwargs=kwargs)).open(1)) as envs:
        envs.reset(0)
        return envs.step(np.zeros(1, int))


def test_an_id_without_a_version_is_the_latest(register):
    for version in (1, 2):
        register(f"Loose-v{version}", Loose, kwargs={"reward": version})
    assert first_step("Loose").rewards == first_step("tests.tiny_envs:Loose").rewards == [2]


def test_an_ids_own_wrappers_are_kept(register):
    doubled = gym.wrappers.TransformReward.wrapper_spec(func=lambda reward: 2 * reward)
    cartpole = gym.spec("CartPole-v1")
    register(
        "Doubled-v0",
        cartpole.entry_point,
        vector_entry_point=cartpole.vector_entry_point,
        additional_wrappers=(doubled,),
    )
    assert first_step("Doubled-v0").rewards == [2]


def test_an_atari_ids_own_settings_are_kept(register, caplog):
    assert first_step("ALE/Pong-v5", obs_type="ram").observations.shape == (1, 128)
    register("PongMemory-v0", "ale_py.env:AtariEnv", kwargs={"game": "pong", "obs_type": "ram"})
    assert first_step("PongMemory-v0").observations.shape == (1, 128)
    for name, frames in (("PongNoFrameskip-v4", 1), ("ALE/Pong-v5", 4)):
        with closing(env_source(EnvConfig(id=name)).open(1)) as envs:
            before = envs.env.reset(seed=0)[1]["frame_number"].item()
            assert envs.env.step(np.zeros(1, int))[-1]["frame_number"].item() - before == frames
    env_source(EnvConfig(id="Pong-v4")).probe(warn=True)
    assert "skips (2, 5) frames at random" in caplog.text


def test_minigrid_trains(configure, caplog):
    settings = QUICK | {"env.id": "MiniGrid-Empty-5x5-v0", "total_steps": 8192, "optim.lr": 2e-3, "rollout.steps": 32}
    assert a3c.train(configure(settings)).summary["mean_reward"] > 0.7  # random play gets 0.2
    assert "observation['mission']" in caplog.text


@pytest.mark.parametrize("name", ["classic.rps.rps:env", "classic.rps.rps:parallel_env"])
def test_a_task_for_one_agent_names_a_pettingzoo_env(configure, name):
    with pytest.raises(a3c.InputError, match="multi-agent"):
        a3c.train(configure({"env.id": f"pettingzoo.{name}", "task": "a3c.training.gymnasium_task:GymnasiumTask"}))
