"""A policy is used only as it was trained."""

import pickle
from contextlib import nullcontext
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import a3c
from a3c.config.sections import EnvConfig
from a3c.serving.export import export_policy
from a3c.vector import env_source
from a3c.vector.masks import mask_check
from tests.release.helpers import contents
from tests.rules.envs import Forbidden, Level
from tests.tiny_envs import Constant
from tests.trading.helpers import TINY

BRIEF = {"total_steps": 1024}
OWN = {"model.encoder": "tests.rules.envs:Reader"}


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({}, {"model.activation": "relu"}),
        ({"env.kwargs.gap": 1e-6}, {"model.normalize_epsilon": 1e-8}),
        (OWN, {"model.encoder_kwargs": {"gain": -1}}),
        ({"algo": "sac", "env.id": "Pendulum-v1", "total_steps": 32}, {"model.activation": "tanh"}),
    ],
    ids=str,
)
def test_a_change_of_what_the_weights_compute_is_refused(untuned, first, change):
    folder, (key,) = untuned(BRIEF | first).run_dir, change
    before = contents(folder)
    with pytest.raises(a3c.InputError, match=f"^{key}: the weights in .* were trained with {key}="):
        a3c.resume(folder, change | {"total_steps": 2048})
    with pytest.raises(a3c.InputError, match=f"^{key}: "):
        untuned(BRIEF | first | change | {"init_from": folder / "checkpoints/last.pt"})
    assert contents(folder) == before


@pytest.mark.parametrize(
    "change", [{"model.encoder_kwargs": {"dropout": 0.1}}, {"model.cnn": "small"}, {"model.log_std_init": -1}], ids=str
)
def test_a_change_that_leaves_the_function_alone_is_accepted(untuned, change):
    assert a3c.resume(untuned(BRIEF | OWN).run_dir, change | {"total_steps": 2048}).status == "finished"


@pytest.mark.parametrize(
    "change", [{"trading.positions": [1, 0, -1]}, {"trading.features": ["range", "return"]}], ids=str
)
def test_trading_weights_keep_their_positions_and_features(configure, change):
    settings = TINY | {"total_steps": 256, "trading.features": ["return", "range"], "trading.positions": [-1, 0, 1]}
    folder = a3c.train(configure(settings, "a3c_synthetic")).run_dir
    with pytest.raises(a3c.InputError, match=f"^{next(iter(change))}: "):
        a3c.train(configure(settings | change | {"init_from": folder}, "a3c_synthetic"))
    other = a3c.train(configure(settings | {"trading.synthetic.seed": 9, "init_from": folder}, "a3c_synthetic"))
    assert other.summary["best_score"] >= other.summary["start_score"]


class Named(Level):
    def __init__(self, names):
        super().__init__()
        self.names, self.observation_space = names, spaces.Dict([(name, self.observation_space) for name in names])

    def observe(self):
        return dict.fromkeys(self.names, super().observe())


@pytest.mark.parametrize("names", ["ba", "ac"])
def test_parts_of_the_observation_cannot_change_places(untuned, names):
    folder = untuned(BRIEF, partial(Named, "ab")).run_dir
    with pytest.raises(a3c.InputError, match="does not fit the env"):
        untuned(BRIEF | {"init_from": folder}, partial(Named, names))
    with pytest.raises(a3c.InputError, match="does not fit the env"):
        a3c.evaluate(folder, env=partial(Named, names))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("place", ["info", "method", "observation"])
def test_a_mask_is_honoured_wherever_the_env_gives_it(untuned, place, workers):
    settings = {"env.kwargs.place": place, "env.wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]}
    run = untuned(BRIEF | settings | {"workers.count": workers}, "Forbidden")
    assert run.summary["mean_reward"] == a3c.evaluate(run.run_dir, greedy=False)["mean_reward"] == 0
    env, policy = Forbidden(place), a3c.load_policy(run.run_dir, greedy=False, seed=0)
    observation, _ = env.reset(seed=0)
    if place == "observation":
        assert env.level not in {policy(observation) for _ in range(50)}
        return
    assert env.level not in {policy(observation, env.mask()) for _ in range(50)}
    for call in (partial(policy, observation), partial(policy.probabilities, [observation])):
        with pytest.raises(a3c.InputError, match="trained with action masks"):
            call()
    with pytest.raises(a3c.InputError, match="trained with action masks"):
        a3c.evaluate(run.run_dir, overrides={"env.kwargs.place": None})


@pytest.mark.parametrize("place", ["info", "method", "observation"])
@pytest.mark.parametrize(("mask", "complaint"), [([0, 0, 0], "is all false"), ([1, 1], "has 2 entries, but .* has 3")])
def test_a_mask_that_cannot_be_obeyed_is_named(untuned, place, mask, complaint):
    with pytest.raises(a3c.InputError, match=f"the env's .*action_mask.* {complaint}"):
        untuned({"env.kwargs": {"place": place, "mask": mask}}, "Forbidden")


def test_a_mask_that_turns_all_false_in_mid_run_is_named(untuned):
    class Cornered(Level):
        def action_masks(self):
            return [self.steps < 7] * 3

    with pytest.raises(a3c.InputError, match=r"action_masks\(\) is all false"):
        untuned({"workers.count": 1}, Cornered)


def test_masks_of_several_parts():
    parts, switches = mask_check(spaces.MultiDiscrete([2, 3])), mask_check(spaces.MultiBinary(2))
    for mask in (([1, 0], [0, 0, 1]), [[1, 0], [0, 0, 1]], [1, 0, 0, 0, 1]):
        assert parts(mask, 1).tolist() == [[True, False, False, False, True]]
    assert switches([0, 0], 1).tolist() == [[False, False]]
    assert switches([1, 0, 1, 1], 1).tolist() == [[False, True]]
    for check, mask, complaint in [
        (parts, [1, 1, 0, 0, 0], "all false in part 1"),
        (parts, [0, -np.inf, 0, 0, 0], "holds -inf"),
        (switches, [0, 1, 1, 1], "forbids a switch to be off"),
    ]:
        with pytest.raises(a3c.InputError, match=complaint):
            check(mask, 1)


def as_in_cleanrl():
    env = wrappers.NormalizeObservation(Level(base=1000, pay=100))
    env = wrappers.TransformObservation(env, lambda seen: np.clip(seen, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


@pytest.mark.parametrize("more", [{}, {"defaults": "fixed", "algo": "ppo", "optim.lr": 0.01, "total_steps": 8192}])
def test_gymnasiums_normalising_is_done_by_the_model(untuned, more):
    run = untuned(more, as_in_cleanrl)
    assert 500 < run.summary["mean_reward"] <= 1000
    assert a3c.evaluate(run.run_dir)["mean_reward"] == 1000
    assert [a3c.load_policy(run.run_dir)([1000 + level]) for level in range(3)] == [0, 1, 2]


def test_kept_normalisers_are_left_alone_and_their_weights_stay_with_them(untuned):
    run = untuned({"env.keep_normalizers": True}, as_in_cleanrl)
    assert run.summary["mean_reward"] < 100
    with pytest.raises(a3c.InputError, match=r"trained with env\.keep_normalizers=true"):
        untuned({"init_from": run.run_dir}, as_in_cleanrl)


def test_a_wrapper_that_relies_on_normalised_values_is_refused(untuned):
    with pytest.raises(a3c.InputError, match="TransformReward changes what NormalizeReward gives it"):
        untuned({}, lambda: wrappers.TransformReward(wrappers.NormalizeReward(Level()), np.tanh))


@pytest.mark.parametrize(
    ("kwargs", "more"),
    [
        ({"base": 1.7e9, "gap": 10}, {}),
        ({"base": 1.7e9, "gap": 10}, {"workers.count": 1, "compiled": False}),
        ({"base": 1_700_000_000_000, "gap": 1, "dtype": "int64"}, {}),
        ({"base": 1000, "gap": 1e-6}, {}),
        ({"base": 1.7e9 + 1, "gap": 10, "dtype": "float32"}, {}),
    ],
    ids=str,
)
def test_observations_with_a_large_offset_are_learned(untuned, kwargs, more):
    folder = untuned({"env.kwargs": kwargs} | more).run_dir
    assert a3c.resume(folder, {"total_steps": 5120}).summary["mean_reward"] > 5
    levels = np.array([[kwargs["base"] + kwargs["gap"] * level] for level in range(3)])
    assert a3c.load_policy(folder).act(levels)[0].tolist() == [0, 1, 2]


@pytest.mark.lengthy
def test_an_exported_policy_subtracts_its_origin_and_finds_its_mask(untuned, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")

    def exported(run):
        inputs = export_policy(run.run_dir, tmp_path / "policy.onnx")["inputs"]
        return inputs, partial(onnxruntime.InferenceSession(tmp_path / "policy.onnx").run, ["action"])

    inputs, act = exported(untuned({"env.kwargs": {"base": 1.7e9, "gap": 10}}))
    assert inputs == {"observation": "float64 [batch, 1]"}
    assert act({"observation": 1.7e9 + np.array([[0.0], [10], [20]])})[0].tolist() == [0, 1, 2]
    inputs, act = exported(untuned(BRIEF | {"env.kwargs.place": "observation"}, "Forbidden"))
    given = {"observation.action_mask": np.eye(3, dtype=np.float32), "observation.level": np.ones((3, 1), np.float32)}
    assert act(given)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_an_input_that_never_varied_cannot_move_the_policy(untuned, compiled, constant):
    def padded():
        space = spaces.Box(-9, 9, (2,))
        return wrappers.TransformObservation(Level(), lambda seen: np.float32([seen[0], constant]), space)

    policy = a3c.load_policy(untuned({"compiled": compiled}, padded).run_dir)
    usual, *others = policy.probabilities(np.array([[1, constant + change] for change in (0, 1e-8, 1e-3, 5)]))
    assert usual[1] > 0.5
    np.testing.assert_allclose(others, [usual] * 3, atol=1e-6)


def first_length(env_id, most=700, factory=None, **kwargs):
    """Of an episode that only a time limit ends."""
    envs = env_source(EnvConfig(id=env_id, kwargs=kwargs), factory).open(2)
    observations, _ = envs.reset(0)
    for step in range(1, most):
        balancing = (
            observations[:, 2] + 0.5 * observations[:, 3] + 0.1 * observations[:, 1] > 0
            if env_id == "CartPole-v1"
            else [0, 0]
        )
        result = envs.step(np.array(balancing, envs.action_space.dtype).reshape(2, *envs.action_space.shape))
        observations = result.observations
        if result.truncated[0] or result.terminated[0]:
            return step
    return None


@pytest.mark.parametrize(
    ("env_id", "factory", "own"),
    [
        ("CartPole-v1", None, 500),
        ("Pendulum-v1", None, 200),
        (None, lambda: gym.make("Pendulum-v1"), 200),
        (None, lambda **kwargs: gym.make("Pendulum-v1", **kwargs), 200),
        (None, lambda **swallowed: gym.make("Pendulum-v1"), 200),
    ],
)
def test_max_episode_steps_means_what_it_does_to_gym_make(env_id, factory, own):
    lengths = [first_length(env_id, factory=factory, max_episode_steps=limit) for limit in (None, -1, 7, 600.0)]
    assert lengths == [own, None, 7, 600]


@pytest.mark.parametrize("limit", [0, -2, 1.5, "long", True])
def test_a_time_limit_that_is_no_number_of_steps_is_refused(limit):
    with pytest.raises(a3c.InputError, match="max_episode_steps must be a whole number"):
        env_source(EnvConfig(kwargs={"max_episode_steps": limit}), Constant)


def test_atari_and_trading_take_a_time_limit(configure):
    envs = env_source(EnvConfig(id="ALE/Pong-v5", kwargs={"max_episode_steps": 3})).open(2)
    envs.reset(0)
    assert [envs.step(np.zeros(2, np.int64)).truncated.all() for _ in range(6)] == [False, False, True] * 2
    assert first_length("ALE/Pong-v5", 20, max_episode_steps=-1) is None
    for limit, length in ((5, 5), (-1, 8), (None, 8)):
        settings = TINY | {"total_steps": 512, "trading.episode_bars": 8, "env.kwargs.max_episode_steps": limit}
        summary = a3c.train(configure(settings, "a3c_synthetic")).summary
        assert summary["episodes"] == 32 * (summary["env_steps"] // 32 // length)


def test_a_pickled_policy_is_about_as_large_as_its_weights(untuned):
    policy = a3c.load_policy(untuned(BRIEF | {"model.hidden": [256, 256]}).run_dir, greedy=True)
    pickled = pickle.dumps(policy)
    assert len(pickled) < 1.1 * 4 * policy.network.weight_count()
    np.testing.assert_array_equal(pickle.loads(pickled).probabilities([[1.0]]), policy.probabilities([[1.0]]))


class Own(gym.Wrapper):
    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def step(self, action):
        return self.change(*self.env.step(action))


@pytest.mark.parametrize(
    ("change", "is_refused"),
    [
        (lambda seen, reward, ended, cut, info: (seen, reward, ended, cut, {"noted": 1}), False),
        (lambda seen, *rest: (np.tanh(seen), *rest), True),
        (lambda seen, reward, ended, *rest: (seen, reward, ended or abs(seen[0]) > 5, *rest), True),
        (lambda seen, reward, *rest: (seen, reward - 0.1, *rest), True),
    ],
)
def test_a_wrapper_of_your_own_around_the_normalisers_must_pass_their_values_on(untuned, change, is_refused):
    def make():
        return Own(wrappers.NormalizeReward(wrappers.NormalizeObservation(Level(base=1000))), change)

    with pytest.raises(a3c.InputError, match="Own changes what Normalize") if is_refused else nullcontext():
        assert untuned({}, make).summary["best_score"] == 10


def nested(env):
    return wrappers.TransformObservation(env, lambda seen: {"in": seen}, spaces.Dict({"in": env.observation_space}))


@pytest.mark.parametrize(
    "wrap", [wrappers.FlattenObservation, partial(wrappers.FrameStackObservation, stack_size=2), nested]
)
def test_a_mask_in_the_observation_is_honoured_beneath_wrappers(untuned, wrap):
    run = untuned(BRIEF, lambda: wrap(Forbidden("observation")))
    assert (run.summary["episodes"] > 50, run.summary["mean_reward"]) == (True, 0)


def test_weights_that_move_to_another_offset_go_on_learning(untuned, caplog):
    first = untuned({"env.kwargs": {"base": 1.7e9, "gap": 10}}).run_dir
    untuned(BRIEF | {"env.kwargs": {"base": 1.7e9, "gap": 11}, "init_from": first})
    assert "statistics begin again" not in caplog.text
    later = untuned({"env.kwargs": {"base": 1.7e9 + 86_400, "gap": 10}, "init_from": first}).summary
    assert (later["start_score"] < 7, later["best_score"]) == (True, 10)
    assert "statistics begin again" in caplog.text
