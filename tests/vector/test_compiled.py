"""`a3c.CompiledEnv`: the compiled form does what the Python form does, alone and in a run."""

import logging
import pickle
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import MultiBinary
from gymnasium.utils.env_checker import check_env

import a3c
from a3c.config.sections import EnvConfig
from a3c.vector import env_source
from a3c.vector.calls import EnvCall
from a3c.vector.compiled.batch import CompiledEnvs
from examples.compiled_env import Chase
from tests.vector.compiled_envs import COSTS, PRIZES, Glide, Move, Paint, Walk, opened, trajectory, variant


def assert_forms_agree(env, **options):
    compiled, plain = opened(env), opened(env, native=False, wrappers=["gymnasium:Wrapper"])
    assert (compiled.is_native, plain.is_native) == (True, False)
    np.testing.assert_equal(steps := trajectory(compiled, **options), trajectory(plain, **options))
    return steps[1:]


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("kind", [Chase, Walk, Glide, Paint])
def test_it_is_an_ordinary_gymnasium_env(kind):
    check_env(kind(), skip_render_check=True)
    assert len(pickle.loads(pickle.dumps(kind().parameters))) == len(kind.parameters)


def test_a_step_in_python_by_hand():
    env = Walk(goal=5, tolls=range(7), max_episode_steps=2)
    env.reset(seed=0)
    env.state[0] = 1
    np.testing.assert_equal(
        env.step(-1), (0, -0.01, False, False, {"is_success": 0, "length": 1, "action_mask": [0, 1, 1]})
    )
    assert env.step(1)[:4] == (1, -1.01, False, True)


@pytest.mark.lengthy
@pytest.mark.parametrize("kind", [Chase, Walk, Glide, Paint, variant(action_space=MultiBinary(2))])
def test_the_compiled_form_gives_the_trajectories_of_the_python_form(kind):
    steps = assert_forms_agree(kind, steps=70)
    assert any(step[3].any() for step in steps)
    assert kind is Paint or any(step[2].any() for step in steps)


@pytest.mark.lengthy
def test_calls_change_parameters_states_and_constants(monkeypatch):
    class Dearer(Walk):
        def set_cost(self, cost):
            COSTS.step = cost

    monkeypatch.setattr(COSTS, "step", COSTS.step)
    calls = {
        0: EnvCall.of("set_cost", (0.01,), {}),
        10: EnvCall.of("set_parameters", (), {"goal": 2, "tolls": np.arange(7)}),
        20: EnvCall.of("set_random_bonus", (), {}),  # each env then has parameters of its own
        50: EnvCall.of("set_cost", (50.0,), {}),
    }
    steps = assert_forms_agree(Dearer, steps=60, calls=calls)
    lowest = [min(step[1].min() for step in steps[first:end]) for first, end in [(0, 10), (10, 50), (50, 60)]]
    assert lowest[0] == -0.01 > -1 > lowest[1] > -50 > lowest[2]


def has_common_idioms(state, action, rng, parameters):
    state[:] = np.clip(state + action * parameters.flat, -2, 2)
    if rng.choice(np.array([0, 1, 2])) == Move.RIGHT.value and np.linalg.norm(state) > 9:
        raise ValueError("far away")
    state[:] = float(any([x > 0 for x in state]) and all(state < 2)), state[0] > 1  # noqa: C419
    state[:] = state - rng.uniform([0, 1], 2) + (-1, 0, 0.5)[rng.integers(3)]
    state += rng.choice(PRIZES, 2, replace=False) - rng.choice(2, size=2) * np.clip(state[0], None, rng.uniform())
    state += rng.choice(2, 2, p=[0.2, 0.8])
    return -(action[:1] ** 2), int(state[0] > 1)


@pytest.mark.lengthy
def test_common_idioms_compile(monkeypatch):
    monkeypatch.delattr(CompiledEnvs, "_repeat_in_python")  # which would hide a compiled step that raises
    assert_forms_agree(variant(advance=has_common_idioms, parameters={"flat": 1, "name": "text"}))


def divides(state, action, rng):
    state[0] += rng.random()
    return min(1 / np.floor(action[0]), 5.0) + rng.random(), False


@pytest.mark.lengthy
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_step_on_which_only_compiled_code_raises_is_taken_in_python():
    assert any((step[1] > 5).any() for step in assert_forms_agree(variant(advance=divides)))


@pytest.fixture
def registered():
    gym.register("Painting-v0", Paint, max_episode_steps=3)
    yield "Painting-v0"
    del gym.registry["Painting-v0"]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("way", ["class", "id", "factory"])
@pytest.mark.parametrize(("limit", "length"), [(None, None), (2, 2), (8, 8), (-1, 0)])
def test_the_time_limit_is_honoured_however_the_env_is_named(registered, way, native, limit, length):
    env = {"class": Paint, "id": None, "factory": lambda: gym.make(registered)}[way]
    envs = opened(env, 1, id=registered, native=native, kwargs={"max_episode_steps": limit})
    assert envs.is_native == native
    ends = [number for number, step in enumerate(trajectory(envs, 12)[1:], 1) if step[3][0]]
    assert [*ends, 0][0] == ({"class": 5}.get(way, 3) if length is None else length)


class Doubled(Glide):
    def step(self, action):
        return super().step(2 * action)


@pytest.mark.parametrize(
    ("env", "reason"),
    [(Doubled, "it has its own step()"), (lambda: gym.wrappers.ClipAction(Glide()), "it is wrapped in ClipAction")],
)
def test_an_env_that_the_loop_would_change_runs_in_python_with_a_warning(caplog, env, reason):
    with caplog.at_level(logging.WARNING, "a3c"):
        assert not env_source(EnvConfig(), env).probe(warn=True).is_native
    assert f"runs in Python, which is much slower, because {reason}" in caplog.text


def test_both_forms_train_the_same_weights(configure):
    runs = [a3c.train(configure({"env.native": native, "algo": "ppo"}), Walk) for native in (True, False)]
    first, second = (a3c.load_policy(run.run_dir / "checkpoints/last.pt").network.flatten() for run in runs)
    np.testing.assert_array_equal(first, second)
    assert runs[0].summary["episode"] == runs[1].summary["episode"]
    assert set(runs[0].summary["episode"]) == {"is_success", "info_length"}


@pytest.mark.lengthy
def test_it_learns_in_a_worker_and_resumes_with_the_calls(configure):
    class Curriculum(a3c.Callback):
        def on_step(self, run):
            run.call_envs("set_parameters", bonus=10)

    settings = {"workers.count": 1, "total_steps": 20_000, "optim.lr": 3e-3}
    run = a3c.train(configure(settings), Walk, callbacks=[Curriculum()])
    assert a3c.evaluate(run.run_dir)["info"]["is_success"] == 1
    assert a3c.resume(run.run_dir, {"total_steps": 24_000}).summary["mean_reward"] > 10
    control = a3c.train(configure(settings | {"optim.lr": 1e-9}), partial(Walk, bonus=10))
    assert control.summary["mean_reward"] < 7


def test_a_video_shows_the_compiled_state():
    class Drawn(Glide):
        def render(self):
            return np.full((2, 2, 3), self.state[0])

    with closing(env_source(EnvConfig(), Drawn, render=True).open(2)) as envs:
        envs.reset(0)
        assert envs.step(np.ones((2, 2))).observations[0, 0] == envs.render()[0, 0, 0]
