import threading
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest

import a3c
from a3c.config.sections import EnvConfig
from a3c.tracking.run_folder import RunFolder
from a3c.vector import EnvSource, env_source
from a3c.vector.native import CartPoleEnvs
from tests.tiny_envs import Constant, Counter


def same_step_vector_env(count):
    class Copying(Counter):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation.copy(), *rest

    return gym.vector.SyncVectorEnv([Copying] * count, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


@pytest.mark.parametrize("env", [Counter, EnvSource(same_step_vector_env)])
def test_a_rollout_has_no_fake_transition_and_keeps_the_final_observation(env):
    worker = a3c.Worker(a3c.ActorCritic(Counter.observation_space, Counter.action_space), env, envs=1, steps=7)
    worker.open(0)
    rollout, reward, profit, _ = worker.produce(worker.empty_rollout())
    assert rollout.observations.ravel().tolist() == [0, 1, 2, 3, 4, 0, 1, 2]
    assert rollout.final_observations[rollout.truncated].tolist() == [[5]]
    assert (reward, profit) == (a3c.TotalReward(5.0, 5), a3c.TotalProfit(7.0, 2.0))


def test_native_cartpole_equals_the_single_env():
    batch, single = env_source(EnvConfig(id="CartPole-v1")).open(3), gym.make("CartPole-v1")
    assert isinstance(batch, CartPoleEnvs)
    batch.reset(0)
    episodes, fresh = 0, True
    for actions in np.random.default_rng(0).integers(2, size=(200, 3)):
        if fresh:
            single.reset()
            single.unwrapped.state = batch.env.state[:, 0].copy()
        step = batch.step(actions)
        observation, reward, fresh, _, _ = single.step(actions[0])
        np.testing.assert_allclose((step.final_observations if fresh else step.observations)[0], observation, atol=1e-6)
        assert (step.rewards[0], step.terminated[0]) == (reward, fresh)
        assert not fresh or np.abs(step.observations[0]).max() <= 0.05
        episodes += fresh
    assert episodes > 5


def test_atari_scores_are_whole_game_and_unclipped():
    config = EnvConfig(id="ALE/SpaceInvaders-v5", end_on_life_loss=True, kwargs={"img_height": 42, "img_width": 42})
    envs, rng, steps = env_source(config).open(1), np.random.default_rng(0), []
    assert envs.reset(0)[0].dtype == np.uint8
    while not (steps and steps[-1].game_over[0]):
        steps.append(envs.step(rng.integers(6, size=1)))
    assert max(step.rewards[0] for step in steps) > 1
    assert sum(step.terminated[0] for step in steps) == 3  # lives


def test_atari_games_do_not_depend_on_the_emulator_threads():
    def play(threads):
        kwargs = {"num_threads": threads, "max_num_frames_per_episode": 200}
        envs, rng = env_source(EnvConfig(id="ALE/Breakout-v5", kwargs=kwargs)).open(4), np.random.default_rng(0)
        envs.reset(0)
        return np.stack([envs.step(rng.integers(4, size=4)).observations.copy() for _ in range(80)])

    alone = play(1)
    assert (alone[:, 0] != alone[:, 1]).any()
    assert (play(2) == alone).all()


@pytest.mark.lengthy
@pytest.mark.parametrize("name", ["a3c_pong", "hogwild_pong", "ppo_pong"])
def test_pong_configs_run(configure, name):
    run = a3c.train(configure({"total_steps": 64, "workers.envs": 2, "workers.count": 1}, base=name))
    assert RunFolder(run.run_dir).read_history()[-1]["train/grad_norm"] > 0


def test_wrappers_and_kwargs_apply_in_workers(configure):
    wrappers = [{"id": "gymnasium.wrappers:ClipReward", "kwargs": {"max_reward": 0.5}}]
    run = a3c.train(configure({"env.wrappers": wrappers, "env.kwargs.max_episode_steps": 4, "workers.count": 1}))
    assert run.summary["mean_reward"] == a3c.evaluate(run.run_dir)["mean_reward"] == 2


def test_an_importable_factory_is_stored_and_a_lambda_is_not(configure, tmp_path):
    assert a3c.evaluate(a3c.train(configure(), env=Constant).run_dir)["mean_reward"] == 5
    run = a3c.train(configure({"workers.count": 1}), env=lambda: Constant())
    assert a3c.evaluate(run.run_dir, env=Constant)["mean_reward"] == 5
    with pytest.raises(a3c.InputError, match="env="):
        a3c.evaluate(run.run_dir.rename(tmp_path / "unknown to this process"))


class OldStep(Constant):
    def step(self, action):
        return np.ones(1), 1.0, False, {}


class OldReset(Constant):
    def reset(self):
        return np.ones(1)


class TextObservations(Constant):
    observation_space = gym.spaces.Text(4)


class WrongShape(Constant):
    observation_space = gym.spaces.Box(-1, 1, (3,))


class TextActions(Constant):
    action_space = gym.spaces.Text(4)


def holding_a_lock():
    lock = threading.Lock()
    return lambda: lock and Constant()


@pytest.mark.parametrize(
    ("env", "overrides", "message"),
    [
        (OldStep, {}, "old Gym API"),
        (OldStep, {"env.wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]}, "old Gym API"),
        (OldReset, {}, "old Gym API"),
        (TextObservations, {}, "observation is Text"),
        (WrongShape, {}, "shape of its space"),
        (TextActions, {}, "action space Text"),
        (holding_a_lock(), {}, "cannot be pickled"),
        (3, {}, "must be an id, a class"),
        (None, {"env.id": "CartPol-v1"}, "CartPole"),
        (None, {"env.id": "nowhere:make"}, "cannot import 'nowhere'"),
        (None, {"env.kwargs.colour": 1}, "colour"),
        (None, {"model.encoder": "torch.nn:Linear"}, "model.encoder"),
        (None, {"env.id": "ALE/Pong-v5", "env.kwargs.reward_clipping": True}, "reward.clip"),
    ],
)
def test_a_bad_env_is_refused_before_anything_starts(configure, env, overrides, message):
    config = configure({"workers.count": 2} | overrides)
    with pytest.raises(a3c.InputError, match=message):
        a3c.train(config, env)
    assert not Path(config.run_dir).exists()


@pytest.mark.parametrize("name", ["-clip.mp4", "clip.gif"])
def test_evaluation_records_a_video(configure, tmp_path, monkeypatch, name):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    run = a3c.train(configure({"env.kwargs.max_episode_steps": 6}))
    assert a3c.evaluate(run.run_dir, episodes=2, video=tmp_path / name)["rewards"] == [6, 6]
    frames = imageio.mimread(tmp_path / name)
    assert frames[0].shape[:2] == (400, 600)
    assert (frames[0][..., :3] != frames[-1][..., :3]).any()
