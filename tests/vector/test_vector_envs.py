"""A factory with `num_envs` may return any vector env: each kind gives the steps that a plain loop gives."""

import logging
import sys
from collections import namedtuple
from contextlib import closing
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.vector import (
    AsyncVectorEnv,
    AutoresetMode,
    SyncVectorEnv,
    VectorEnv,
    VectorObservationWrapper,
    VectorWrapper,
)
from gymnasium.wrappers import vector as wrappers

import a3c
from a3c.config.sections import EnvConfig
from a3c.support.trees import take
from a3c.vector import env_source
from a3c.vector.calls import EnvCall
from a3c.vector.native import NativeEnvs

NEXT, SAME, DISABLED = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED


class Dice(gym.Env):
    """Every step pays at least 1, so a step that only resets would show. Episodes end in both ways, at random."""

    metadata = {"render_modes": ["rgb_array"]}
    observation_space = Dict({"age": Discrete(9), "more": Tuple([Box(0, 1, (2,))])})
    action_space = Discrete(3)

    def __init__(self, masks="info", render_mode=None):
        self.masks, self.pay, self.render_mode = masks, 1, render_mode
        if masks == "method":
            self.action_masks = lambda: self.mask
        elif masks in ("observation", "nested"):
            part = {"action_mask": Box(0, 1, (3,), np.int8)}
            self.observation_space = Dict(
                {**self.observation_space, **({"in": Dict(part)} if masks == "nested" else part)}
            )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.look()

    def step(self, action):
        assert self.mask[action]
        self.age += 1
        terminated = self.np_random.random() < 0.2
        observation, info = self.look()
        if terminated and self.masks == "info":
            info["action_mask"] = [0, 0, 0]
        return observation, self.pay + int(action), terminated, self.age == 4, info | {"age": self.age}

    def look(self):
        self.mask = (np.arange(3) != self.np_random.integers(3)).astype(np.int8)
        observation = {"age": self.age, "more": (self.np_random.random(2, np.float32),)}
        part = {"action_mask": self.mask}
        observation |= {"observation": part, "nested": {"in": part}}.get(self.masks, {})
        return observation, {"action_mask": self.mask.tolist()} if self.masks == "info" else {}

    def set_pay(self, pay):
        self.pay = pay

    def render(self):
        return np.full((2, 2, 3), self.age, np.uint8)


class Foreign(VectorEnv):
    """A vector env of no known class. Unless its mode is DISABLED, it ignores `reset_mask`, as most do."""

    def __init__(self, num_envs, mode=NEXT, declared="same", honours_mask=None, **kwargs):
        self.inner = SyncVectorEnv([partial(Dice, **kwargs)] * num_envs, autoreset_mode=mode)
        self.metadata = {"autoreset_mode": mode if declared == "same" else declared} if declared else {}
        self.honours_mask = mode is DISABLED if honours_mask is None else honours_mask
        for name in ("num_envs", "single_observation_space", "single_action_space", "step", "call", "render"):
            setattr(self, name, getattr(self.inner, name))
        if kwargs.get("masks") == "method":
            self.action_masks = lambda: np.array(self.call("action_masks"))

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed, options=options if self.honours_mask else None)


PoolConfig = namedtuple("PoolConfig", "num_envs seed batch_size max_num_players kwargs")
PoolSpec = namedtuple("PoolSpec", "config")


class Pool(Foreign):
    """Stands in for EnvPool: it is seeded when it is made, and a restart returns only the restarted envs' rows."""

    __module__ = "envpool.stand_in"

    def __init__(self, spec):
        super().__init__(spec.config.num_envs, **spec.config.kwargs)
        self.spec, self.config, self.first_seed = spec, spec.config._asdict(), spec.config.seed

    def reset(self, *, seed=None, options=None):
        rows = options["reset_mask"] if options else slice(None)
        observations, infos = self.inner.reset(seed=vars(self).pop("first_seed", None), options=options)
        observations["more"] = (observations.pop("more")[0][rows],)
        return take({k: v for k, v in observations.items() if k != "more"}, rows) | {
            "more": observations["more"]
        }, take(infos, rows)


def pool(num_envs, batch_size=0, **kwargs):
    return Pool(PoolSpec(PoolConfig(num_envs, 42, batch_size, 1, kwargs)))


def stock(kind, mode, num_envs, wrapper=lambda env: env, options=(), **kwargs):
    return wrapper(kind([partial(Dice, **kwargs)] * num_envs, autoreset_mode=mode, **dict(options)))


class CountsResets(VectorWrapper):
    def reset(self, *, seed=None, options=None):
        assert not options
        return super().reset(seed=seed)


class SeesTheSame(VectorObservationWrapper):
    def observations(self, observations):
        return observations


KINDS = {  # each with whether its envs step in one call
    "sync": (partial(stock, SyncVectorEnv, NEXT), False),
    "wrapped next": (partial(stock, SyncVectorEnv, NEXT, wrapper=wrappers.RecordEpisodeStatistics), True),
    "wrapped same": (partial(stock, SyncVectorEnv, SAME, wrapper=VectorWrapper), True),
    "wrapped disabled": (partial(stock, SyncVectorEnv, DISABLED, wrapper=VectorWrapper), True),
    "own wrapper": (partial(stock, SyncVectorEnv, NEXT, wrapper=CountsResets), False),
    "async": (partial(stock, AsyncVectorEnv, NEXT), True),
    "async by pipes": (partial(stock, AsyncVectorEnv, NEXT, options={"shared_memory": False}), False),
    "foreign next": (Foreign, False),
    "foreign same": (partial(Foreign, mode=SAME), True),
    "foreign same as text": (partial(Foreign, mode=SAME, declared="SameStep"), True),
    "foreign disabled": (partial(Foreign, mode=DISABLED), True),
    "undeclared next": (partial(Foreign, declared=None), False),
    "undeclared same": (partial(Foreign, mode=SAME, declared=None), False),
    "pool": (pool, True),
}


def opened(factory, count=3, render=False, **config):
    return env_source(EnvConfig(**config), factory, render=render).open(count)


def trajectory(envs, steps=30):
    with closing(envs):
        seen = []
        for seed in (5, 50):
            seen.append(deepcopy(envs.reset(seed)))
            masks = seen[-1][1]
            for number in range(steps):
                if number in (0, 20):
                    envs.call(EnvCall.of("set_pay", (1 + number,), {}))
                step = envs.step(masks.argmax(1))
                ended, masks = step.terminated | step.truncated, step.action_masks
                ends = (take(step.final_observations, ended), step.infos["age"][ended]) if ended.any() else None
                seen.append(deepcopy((*step[:4], masks, ends)))
        return seen


@pytest.mark.parametrize("masks", ["info", "method", "observation", "nested"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_steps_of_a_plain_loop(kind, masks):
    if kind.startswith("async") and (sys.platform != "linux" or masks in ("observation", "nested")):
        pytest.skip("starting the processes is slow")
    if (kind, masks) == ("pool", "method"):
        pytest.skip("EnvPool has no such method")
    factory, is_batched = KINDS[kind]
    envs = opened(factory, kwargs={"masks": masks})
    assert isinstance(envs, NativeEnvs) == is_batched
    assert envs.is_native == (is_batched and not kind.startswith("wrapped"))
    np.testing.assert_equal(trajectory(envs), trajectory(opened(Dice, kwargs={"masks": masks})))


@pytest.mark.lengthy
@pytest.mark.parametrize("kind", ["wrapped next", "foreign next", "foreign disabled"])
def test_a_run_equals_that_on_the_plain_env(configure, kind):
    factories = KINDS[kind][0], Dice
    runs = [a3c.train(configure({"algo": "ppo", "workers.count": 1}), factory) for factory in factories]
    first, second = (a3c.load_policy(run.run_dir / "checkpoints/last.pt").network.flatten() for run in runs)
    np.testing.assert_array_equal(first, second)
    for name in ("mean_reward", "episodes", "episode"):
        assert runs[0].summary[name] == runs[1].summary[name]
    last = runs[0].run_dir / "checkpoints/last.pt"
    assert a3c.evaluate(last, env=factories[0]) == a3c.evaluate(last, env=Dice)


@pytest.mark.parametrize("kind", ["sync", "wrapped same", "foreign next", "foreign disabled"])
def test_it_draws_the_first_env(kind):
    with closing(opened(KINDS[kind][0], render=True)) as envs:
        step = envs.step(envs.reset(5)[1].argmax(1))
        assert envs.render()[0, 0, 0] == step.observations["age"][0] == 1


@pytest.mark.parametrize("kind", ["wrapped next", "async", "foreign next"])
def test_a_call_of_a_missing_method_is_refused(kind):
    with closing(opened(KINDS[kind][0])) as envs, pytest.raises((a3c.InputError, a3c.TrainingError), match="set_x"):
        envs.call(EnvCall.of("set_x", (), {}))


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (partial(Foreign, mode=SAME), None),
        (Foreign, "Foreign spends a step on each reset"),
        (lambda num_envs: wrappers.RecordEpisodeStatistics(Foreign(num_envs)), "Foreign spends a step on each reset"),
        (KINDS["undeclared next"][0], "Foreign does not say when it resets"),
        (KINDS["own wrapper"][0], "CountsResets has its own step() or reset()"),
        (KINDS["async by pipes"][0], "AsyncVectorEnv without shared memory"),
        (lambda num_envs: SeesTheSame(pool(num_envs)), "SeesTheSame cannot take"),
        (lambda num_envs: wrappers.NormalizeReward(stock(SyncVectorEnv, NEXT, num_envs)), "NormalizeReward cannot"),
    ],
)
def test_the_slow_way_is_announced_with_its_cause(caplog, factory, cause):
    with caplog.at_level(logging.WARNING, "a3c"):
        env_source(EnvConfig(keep_normalizers=True), factory).probe(warn=True)
    assert f"a vector env of its own, which is slower, because {cause}" in caplog.text if cause else not caplog.text


def test_make_vec_is_such_a_factory(configure):
    config = configure({"env.id": "gymnasium:make_vec", "env.kwargs": {"id": "CartPole-v1", "max_episode_steps": 4}})
    assert a3c.evaluate(a3c.train(config).run_dir)["mean_reward"] == 4


def test_an_id_with_only_a_next_step_vector_env_works():
    gym.register("OnlyVector-v0", vector_entry_point=Foreign)
    try:
        np.testing.assert_equal(trajectory(opened(None, id="OnlyVector-v0")), trajectory(opened(Dice)))
    finally:
        del gym.registry["OnlyVector-v0"]


def test_atari_restarts_like_its_same_step_form():
    def games(num_envs, **options):
        from ale_py.vector_env import AtariVectorEnv

        return AtariVectorEnv("pong", num_envs, num_threads=1, noop_max=0, max_num_frames_per_episode=40, **options)

    played = []
    for mode in (NEXT, SAME):
        with closing(opened(partial(games, autoreset_mode=mode), 2)) as envs:
            envs.reset(0)
            played.append([deepcopy(envs.step(np.array([2, 3]))[:4]) for _ in range(25)])
            assert envs.is_native
    np.testing.assert_equal(*played)
    assert sum(step[3].all() for step in played[0]) == 2


def pendulums(num_envs, inner=(), outer=()):
    env = gym.make_vec("Pendulum-v1", num_envs, "sync", wrappers=inner)
    for wrapper in outer:
        env = wrapper(env)
    return env


NORMALIZERS = gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward
VECTOR_NORMALIZERS = wrappers.NormalizeObservation, wrappers.NormalizeReward


@pytest.mark.parametrize(
    "layers",
    [
        {"inner": NORMALIZERS},
        {"outer": (*VECTOR_NORMALIZERS, partial(wrappers.ClipReward, min_reward=-9, max_reward=9))},
    ],
)
def test_the_run_takes_over_the_work_of_normalizers(layers):
    probe, raw = (env_source(EnvConfig(), factory).probe() for factory in (partial(pendulums, **layers), pendulums))
    assert set(probe.replaced_wrappers) == {"model.normalize_observations", "reward.normalize"}
    np.testing.assert_equal(probe.observations, raw.observations)
    kept = env_source(EnvConfig(keep_normalizers=True), partial(pendulums, **layers)).probe()
    assert not kept.replaced_wrappers
    assert (kept.observations != raw.observations).any()


def test_each_vector_env_gets_a_free_index_and_is_closed():
    live = []

    def make(num_envs, env_index):
        live.append(env_index)
        env = Foreign(num_envs)
        env.close_extras = lambda: live.remove(env_index)
        return env

    with closing(opened(make)):
        assert len(set(live)) == len(live) == 3
    assert not live


def test_an_ordinary_env_may_have_a_parameter_of_that_name():
    assert opened(lambda num_envs=1: Dice()).count == opened(lambda num_envs: Dice(), kwargs={"num_envs": 1}).count == 3


def altered(change, mode=SAME):
    def make(num_envs):
        env = Foreign(num_envs, mode)
        env.step = lambda actions: change(*env.inner.step(actions))
        return env

    return make


@pytest.mark.parametrize(
    ("factory", "config", "message"),
    [
        (lambda: Foreign(2), {}, "needs a parameter named num_envs"),
        (Foreign, {"kwargs": {"num_envs": 2}}, "set workers.envs"),
        (lambda num_envs: Dice(), {}, "must return a gymnasium.vector.VectorEnv, not Dice"),
        (lambda num_envs: Foreign(8), {}, "num_envs=3, and made 8"),
        (lambda num_envs: Foreign(num_envs), {"kwargs": {"max_episode_steps": 5}}, "its factory must take that"),
        (Foreign, {"wrappers": ["gymnasium.wrappers:FlattenObservation"]}, "FlattenObservation cannot wrap a vector"),
        (partial(Foreign, declared="soon"), {}, "must be a gymnasium.vector.AutoresetMode"),
        (partial(Foreign, mode=DISABLED, honours_mask=False), {}, "must restart only the envs that the mask marks"),
        (partial(pool, batch_size=2), {}, "leave out batch_size"),
        (altered(lambda *step: step[:4]), {}, r"must return \(observations, rewards"),
        (altered(lambda seen, rewards, *rest: (seen, 1.0, *rest)), {}, "rewards must hold one number for each of 3"),
        (altered(lambda *step: (*step[:4], [{}] * 3)), {}, "one dict of arrays"),
        (altered(lambda *step: (*step[:3], np.ones(3), {})), {}, "final_obs"),
        (altered(lambda seen, *rest: (seen | {"age": seen["age"] + 9}, *rest), DISABLED), {}, "outside its space"),
        (partial(pendulums, inner=NORMALIZERS[:1], outer=[VectorWrapper]), {}, "envs inside the vector env have Norm"),
        (partial(pendulums, outer=[wrappers.NormalizeReward, CountsResets]), {}, "CountsResets changes"),
        (
            partial(stock, SyncVectorEnv, NEXT, masks="observation"),
            {"wrappers": ["gymnasium.wrappers.vector:FlattenObservation"]},
            "hides the observation's action_mask",
        ),
    ],
)
def test_a_bad_vector_env_is_refused(factory, config, message):
    with pytest.raises(a3c.InputError, match=message):
        trajectory(opened(factory, **config))
