"""Env objects and lambdas have no name, and yet scores on different ones must never be mixed."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import a3c
from a3c.sweeps.comparison import Comparison
from a3c.training import given_env
from a3c.training.given_env import with_env
from tests.sweeps.envs import Paying

TINY = {"total_steps": 128, "eval.time_share": 0}


class Generous(Paying):
    def __init__(self):
        super().__init__(pay=9)


class Wandering(Paying):
    """Draws its state with no seed, in a helper that the constructor calls too."""

    def __init__(self):
        super().__init__()
        self._draw()

    def _draw(self):
        self.place = np.random.random()

    def reset(self, **options):
        self._draw()
        return super().reset(**options)


@dataclass
class Maker:
    pay: int

    def make(self):
        return Paying(pay=self.pay)


def id_of(env):
    return with_env(a3c.load_config(None), env)[0].env.id


def changed(env, **attributes):
    vars(env.unwrapped).update(attributes)
    return env


FORMS = {
    "an argument": lambda n: Paying(pay=n),
    "a registered id": lambda n: gym.make(["CartPole-v1", "Acrobot-v1"][n - 1]),
    "a time limit": lambda n: gym.make("CartPole-v1", max_episode_steps=n),
    "a later change": lambda n: changed(gym.make("CartPole-v1"), gravity=n),
    "a wrapper's function": lambda n: gym.wrappers.TransformReward(Paying(), lambda reward: reward * n),
    "one cell of an array": lambda n: changed(Paying(), table=np.insert(np.zeros(5000), 2500, n)),
    "a table": lambda n: changed(Paying(), table=pd.DataFrame({"name": ["a", "b"], "size": [0, n]})),
    "a dataclass": lambda n: changed(Paying(), maker=Maker(n), names={"a", "b", "c"}),
    "a lambda's variable": lambda n: lambda: Paying(pay=n),
    "a lambda's constant": lambda n: [lambda: Paying(pay=1), lambda: Paying(pay=2)][n - 1],
    "a partial": lambda n: partial(Paying, pay=n),
    "a method": lambda n: Maker(n).make,
}


@pytest.mark.parametrize("form", FORMS)
def test_envs_share_an_id_only_if_they_share_their_settings(form):
    make = FORMS[form]
    assert id_of(make(1)) == id_of(make(1)) != id_of(make(2))


@pytest.mark.parametrize(
    "make",
    [Wandering, *(partial(gym.make, name) for name in ("CartPole-v1", "Taxi-v4", "Pendulum-v1"))],
)
def test_playing_with_an_env_leaves_its_id(make):
    env = make()
    env.reset()
    env.step(env.action_space.sample())
    assert id_of(env) == id_of(make())


@pytest.mark.lengthy
def test_another_process_gives_the_same_ids():
    code = f"from {__name__} import FORMS, id_of; print(*(id_of(make(1)) for make in FORMS.values()))"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert other.stdout.split() == [id_of(make(1)) for make in FORMS.values()], other.stderr


@pytest.mark.parametrize("first", ["tests.sweeps.envs:Paying", Paying, Paying()], ids=["id", "class", "object"])
@pytest.mark.parametrize("second", [Generous, Paying(pay=9)], ids=["class", "object"])
def test_the_env_of_a_resume_is_the_runs_from_then_on(configure, first, second):
    run = a3c.train(configure(TINY), first).run_dir
    assert a3c.resume(run, {"total_steps": 256}, second).summary["mean_reward"] == 45
    assert a3c.evaluate(run, episodes=1)["mean_reward"] == 45
    assert a3c.resume(run, {"total_steps": 384}).summary["mean_reward"] == 45


def test_a_complete_run_takes_its_own_env_again_but_no_other(configure):
    run = a3c.train(configure(TINY), Paying(pay=2)).run_dir
    assert a3c.resume(run, env=Paying(pay=2)).summary["mean_reward"] == 10
    with pytest.raises(a3c.InputError, match=r"env\.id: this run is complete"):
        a3c.resume(run, env=Paying(pay=3))


def test_runs_on_different_objects_are_neither_averaged_nor_ranked(configure, tmp_path):
    runs = [
        a3c.train(configure(TINY | {"seed": seed, "run_dir": tmp_path / str(seed)}), Paying(pay=pay)).run_dir
        for seed, pay in enumerate([1, 1, 9])
    ]
    result = Comparison(runs).result()
    assert ([group["scores"] for group in result["groups"]], result["unlike"]) == ([[5, 5], [45]], ["env.id"])


def test_a_sweep_goes_on_with_its_own_env_but_no_other(configure):
    search, config = {"method": "grid", "parameters": {"optim.lr": {"values": [0.1, 0.01]}}}, configure(TINY)
    a3c.sweep(search, config, Paying(pay=1), count=1)
    with pytest.raises(a3c.InputError, match="holds a sweep with another"):
        a3c.sweep(search, config, Paying(pay=9))
    assert list(a3c.sweep(search, config, Paying(pay=1)).trials["status"]) == ["finished"] * 2


@pytest.mark.parametrize("workers", [0, 1])
def test_a_lambda_is_remembered_with_the_values_that_it_had(configure, workers):
    pay, more = 1, {"pay": 1}
    run = a3c.train(configure(TINY | {"workers.count": workers}), lambda: Paying(pay=pay + more["pay"])).run_dir
    pay = more["pay"] = 7
    assert a3c.evaluate(run, episodes=1)["mean_reward"] == 10
    assert a3c.resume(run, {"total_steps": 256}).summary["mean_reward"] == 10


def test_another_process_is_told_to_pass_the_env_again(configure, monkeypatch):
    run = a3c.train(configure(TINY), Paying(pay=2)).run_dir
    monkeypatch.setattr(given_env, "_NAMELESS", {})
    with pytest.raises(a3c.InputError, match=r"Paying was passed from Python.*Pass it again"):
        a3c.evaluate(run)
    assert a3c.evaluate(run, episodes=1, overrides={"env.id": "tests.sweeps.envs:Paying"})["mean_reward"] == 5
