"""`a3c.CompiledEnv`: a mistake is refused, with the user's line where there is one."""

import inspect
import pickle
import random

import numba
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete

import a3c
from a3c.config.sections import EnvConfig
from a3c.errors import NonFiniteError
from a3c.vector import env_source
from tests.vector.compiled_envs import Walk, opened, trajectory, variant


def line_of(function, text):
    lines, first = inspect.getsourcelines(getattr(function, "py_func", function))
    return first + next(number for number, line in enumerate(lines) if text in line)


def overruns(state, action, rng):
    state[1] += 1
    if rng.integers(0, 50) == 7:
        state[int(state[1]) + 10**8] = 1
    return 0.0, False


@numba.njit
def unchecked(state, index):
    state[index] = 1


def overruns_in_a_helper(state, action, rng):
    if rng.integers(0, 50) == 7:
        unchecked(state, 10**9)
    return 0.0, False


def observes_too_much(state, out):
    out[int(state[0] > 1) + 1] = 1


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("changes", "function", "text", "message"),
    [
        ({"advance": overruns}, overruns, "10**8", r"IndexError: index 1000000\d\d is out of bounds"),
        ({"advance": overruns_in_a_helper}, overruns_in_a_helper, "10**9", "IndexError"),
        ({"advance": overruns_in_a_helper}, unchecked, "[index]", "IndexError"),
        ({"observe": observes_too_much}, observes_too_much, "out[", "IndexError: index 2"),
    ],
)
def test_an_error_in_a_step_names_its_line(changes, function, text, message):
    with pytest.raises(a3c.InputError, match=message) as caught:
        trajectory(opened(variant(**changes)), steps=400)
    assert f"{__file__}, line {line_of(function, text)}," in str(caught.value)
    assert text in str(caught.value)


def test_an_error_in_a_worker_ends_the_run_at_once(configure):
    with pytest.raises(a3c.InputError, match=f"line {line_of(overruns, '10**8')},"):
        a3c.train(configure({"workers.count": 1}), variant(advance=overruns))


def sorts_text(state):
    first = state[0]
    return len(pickle.dumps(first))


def calls_a_bad_helper(state, action, rng):
    return sorts_text(state), False


def uses_numpys_stream(state, action, rng):
    return np.random.rand(), False


def uses_pythons_stream(state, action, rng, draw=None):
    return sum([random.random() for _ in range(2)]), False


def uses_flat(state, action, rng):
    return state.flat[1], False


def imports(state, action, rng):
    state[0] = 1
    import os

    return os.getpid(), False


def uses_a_dict(state, action, rng):
    state[0] = 1
    return Walk.parameters["goal"], False


def breaks_numba(state, action, rng):
    state[0] = 1
    state += (1, 2)
    return 0.0, False


def returns_three(state, action, rng):
    return 1.0, False, {}


@pytest.mark.parametrize(
    ("advance", "function", "text", "message"),
    [
        (calls_a_bad_helper, sorts_text, "pickle", "cannot be compiled"),
        (uses_numpys_stream, uses_numpys_stream, "np.random", "draw from the argument `rng`"),
        (uses_pythons_stream, uses_pythons_stream, "random.random", "draw from the argument `rng`"),
        (uses_flat, uses_flat, ".flat", "reshape"),
        (imports, imports, "import os", "cannot be compiled"),
        (uses_a_dict, uses_a_dict, "goal", "reads no dict"),
        (breaks_numba, breaks_numba, "+=", "in a simpler way"),
        (returns_three, returns_three, "def", r"must return \(reward, terminated\)"),
    ],
)
def test_code_that_cannot_be_compiled_is_refused_with_its_line(configure, advance, function, text, message):
    config = configure({"workers.count": 2})
    with pytest.raises(a3c.InputError, match=message) as caught:
        a3c.train(config, variant(advance=advance))
    assert f"{__file__}, line {line_of(function, text)}" in str(caught.value)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize("key", ["env.native", "compiled"])
def test_python_runs_what_cannot_be_compiled(configure, key):
    assert a3c.train(configure({key: False}), variant(advance=calls_a_bad_helper)).summary["episodes"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state_size": 0}, "state_size must be a whole number"),
        ({"max_episode_steps": 2.5}, "max_episode_steps must be a whole number"),
        ({"observation_space": Dict({"a": Discrete(2)})}, "observation_space must be a Box"),
        ({"start": None}, r"must define start\(state, rng\)"),
        ({"observe": classmethod(lambda cls, state, out: None)}, "@staticmethod"),
        ({"advance": lambda state, action: None}, r"must define advance\(state, action, rng\)"),
        ({"metrics": ["a"]}, "both the names in `metrics` and a function measure"),
        ({"metrics": "ab"}, "list of different names"),
        ({"mask": Walk.mask}, "cannot apply to a Box"),
        ({"parameters": {"a": {}}}, "parameter a must be a number"),
        ({"parameters": {"a b": 1}}, "parameter's name"),
        ({"parameters": [1]}, "must be a dict"),
    ],
)
def test_an_incomplete_class_is_refused(changes, message):
    with pytest.raises(a3c.InputError, match=message):
        env_source(EnvConfig(), variant(**changes)).probe()


def test_an_unknown_parameter_is_refused():
    with pytest.raises(a3c.InputError, match="no parameter 'gaol'; it has goal, bonus, tolls"):
        opened(Walk, kwargs={"gaol": 1})


def takes_a_root(state, action, rng):
    return np.sqrt(0.99 - rng.random()), False


def forbids_all(state, out):
    out[1] = state[1] == 0
    out[2] = state[1] == 0


def leaves_the_space(state, out):
    out[0] = state[0] + 10 * (state[1] > 3)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        (variant(advance=takes_a_root), NonFiniteError, "a reward from the env is not finite"),
        (variant(Walk, mask=forbids_all), a3c.InputError, "all false"),
        (variant(Walk, observe=leaves_the_space), a3c.InputError, "outside its space"),
    ],
)
def test_bad_values_are_caught_as_for_any_env(configure, env, error, message):
    with pytest.raises(error, match=message):
        a3c.train(configure(), env)


def forgets_a_reward(state, action, rng):
    if action[0] > -0.9:
        reward = 1.0
    return reward, False


def halves_with_whole_numbers(state, action, rng):
    return 2 ** -int(action[0] < -0.9), False


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("advance", "message"),
    [(forgets_a_reward, "UnboundLocalError"), (halves_with_whole_numbers, r"reward 0\.0 when compiled, and 0\.5 in")],
)
def test_code_that_numba_reads_differently_is_refused_before_the_run(advance, message):
    with pytest.raises(a3c.InputError, match=message):
        env_source(EnvConfig(), variant(advance=advance)).probe(warn=True)
