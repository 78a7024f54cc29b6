"""Each diagnosis, from real play on real envs, with the run's verdict given."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from a3c.training.diagnosis.comparing import Comparison, Estimate
from a3c.training.diagnosis.findings import RunFacts, find_faults
from a3c.training.diagnosis.random_play import Seeds, play_randomly
from a3c.training.diagnosis.replaying import Replayer
from benchmarks.broken_envs import Market, Misseeded, Recall, Stale, blind, numb, showing, unrewarded
from tests.diagnosis.helpers import source_of
from tests.tiny_envs import Identity, Masked

LEARNED, UNLEARNED = True, False


def faults(env, has_learned, steps=1200, **facts):
    with closing(source_of(env).open(1)) as batch:
        sample = play_randomly(batch, Seeds(), lambda taken, _: taken >= steps, lambda: True)
        trained = (sample.returns + 1e4 * has_learned).tolist()
        estimates = map(Estimate.of_returns, (sample.returns.tolist(), trained))
        comparison = Comparison(*estimates) if trained else Comparison(Estimate.of_steps(sample.rewards))
        run = RunFacts(trained, may_lack_memory=False)._replace(**facts)
        return dict(find_faults(Replayer(batch, sample, lambda: True), comparison, run))


class StartingAt(gym.Wrapper):
    """CartPole from a state that `start` gives."""

    def __init__(self, start):
        super().__init__(gym.make("CartPole-v1"))
        self.start, self.unwrapped.unused = start, np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        self.unwrapped.state = np.array(self.start())
        return self.unwrapped.state.astype(np.float32), {}


def seeding_numpy():
    np.random.seed(0)
    return np.random.randint(-4, 5, 4) / 100


class Bandit(Identity):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = 1
        return self.show(0), {}


class Drifting(gym.Env):
    """A point that drifts from `start`, whatever the action. It is paid for its place, and `pay` says what else."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (1,)), gym.spaces.Box(-1, 1, (2,))

    def __init__(self, pay):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.normal(size=1).astype(np.float32), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = (self.place + self.np_random.normal(0, 0.1)).astype(np.float32), self.steps + 1
        return self.place, float(self.pay(self.place, action) - abs(self.place[0])), False, self.steps == 20, {}


class Steered(Drifting):
    """A point that starts at pi, and that the action moves."""

    def __init__(self):
        self.start = np.pi

    def reset(self, *, seed=None, options=None):
        self.place, self.steps = np.float32([self.start]), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = self.place + action[:1], self.steps + 1
        return self.place, -float(abs(self.place[0])), False, self.steps == 20, {}


class SteeredFromOneDraw(Steered):
    def reset(self, *, seed=None, options=None):
        self.start = np.random.RandomState(42).uniform(-5, 5)
        return super().reset()


def unseeded(make):
    return lambda: Misseeded(make(), "never")


BROKEN = {
    "no reward": (partial(unrewarded, "CartPole-v1"), UNLEARNED, "constant_reward", "it was 0 at each of 1,200"),
    "a goal out of reach": ("MountainCar-v0", UNLEARNED, "constant_reward", "every episode returned -200"),
    "no reward and no end": (
        lambda: gym.wrappers.TransformReward(gym.make("Pendulum-v1").unwrapped, lambda _: 0),
        *(UNLEARNED, "constant_reward", "it was 0"),
    ),
    "blind": (partial(blind, "CartPole-v1"), UNLEARNED, "constant_observations", "same at each"),
    "blind, with a good constant action": (partial(blind, "Pendulum-v1"), LEARNED, "constant_observations", "same"),
    "blind to a question": (partial(Identity, blind=True), UNLEARNED, "constant_observations", "same at each"),
    "blind to an image": (partial(Identity, "image", blind=True), UNLEARNED, "constant_observations", "same at each"),
    "stale": (partial(Stale, "CartPole-v1"), UNLEARNED, "constant_observations", "within an episode"),
    "numb": (partial(numb, "CartPole-v1"), UNLEARNED, "idle_actions", "same observations and rewards"),
    "numb from one start": (partial(numb, "FrozenLake-v1"), UNLEARNED, "idle_actions", "same observations"),
    "paid whatever it does": (Market, UNLEARNED, "idle_actions", "no effect on the reward"),
    **{
        f"numb, with a cost of {name}": (partial(Drifting, pay), LEARNED, "idle_actions", "but their cost")
        for name, pay in {
            "squares": lambda _, action: -0.001 * action @ action,
            "sizes": lambda _, action: -np.abs(action) @ [1, 3],
            "the norm": lambda _, action: -np.linalg.norm(action),
        }.items()
    },
    "numb and unseeded": (unseeded(partial(numb, "CartPole-v1")), UNLEARNED, "idle_actions", "seem to have no"),
    "one seed": (partial(Misseeded, "Taxi-v4"), LEARNED, "same_starts", "with the same number"),
    "one seed for NumPy": (partial(StartingAt, seeding_numpy), LEARNED, "same_starts", "with the same number"),
    "one seed by default": (partial(Misseeded, "CartPole-v1", "by default"), LEARNED, "same_starts", "given a seed"),
    "one seed for a local generator": (
        partial(StartingAt, lambda: np.random.default_rng(0).uniform(-0.05, 0.05, 4)),
        *(LEARNED, "same_starts", "looks random"),
    ),
    "one seed for one number": (SteeredFromOneDraw, LEARNED, "same_starts", "looks random"),
    "one start, and no learning": (partial(StartingAt, lambda: [0.0] * 4), UNLEARNED, "same_starts", "should vary"),
}
HEALTHY = {
    "a constant reward that pays for length": ("CartPole-v1", UNLEARNED),
    "a goal that was found": ("MountainCar-v0", LEARNED),
    "one start on slippery ice": ("FrozenLake-v1", UNLEARNED),
    "one start on firm ice": (partial(gym.make, "FrozenLake-v1", is_slippery=False), LEARNED),
    "one start at round numbers": (partial(StartingAt, lambda: [1 / 3, 0.02, -1 / 70, 0.015]), LEARNED),
    "one start at pi": (Steered, LEARNED),
    "a bandit": (Bandit, LEARNED),
    "a point to follow": (partial(Drifting, lambda place, action: -((action[0] - place[0]) ** 2)), LEARNED),
    "a best action other than none": (partial(Drifting, lambda _, action: -((action[0] - 0.3) ** 2)), LEARNED),
    "a wage for large actions": (partial(Drifting, lambda _, action: action @ action), LEARNED),
    "actions that change only the reward": (Identity, UNLEARNED),
    "those, unseeded": (unseeded(Identity), UNLEARNED),
    "continuous actions, unseeded": (unseeded(partial(gym.make, "Pendulum-v1")), UNLEARNED),
    "a late effect on the reward": (Recall, UNLEARNED),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_fault_is_named(name):
    env, has_learned, kind, evidence = BROKEN[name]
    found = faults(env, has_learned)
    assert list(found) == [kind]
    assert evidence in found[kind].lower()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_sound_env_gets_no_diagnosis(name):
    assert faults(*HEALTHY[name]) == {}


def test_blindness_under_a_sparse_reward_is_not_blamed_on_the_actions():
    assert list(faults(partial(blind, "MountainCar-v0"), UNLEARNED)) == ["constant_reward", "constant_observations"]


def test_a_replay_keeps_to_the_masks():
    assert list(faults(Masked, UNLEARNED)) == ["constant_observations"]  # the env raises if it does not


def test_memory_is_advised_only_to_a_policy_without_it():
    env = partial(showing, "CartPole-v1", [0, 2])
    assert "model.recurrent=lstm" in faults(env, LEARNED, may_lack_memory=True)["needs_memory"]
    assert faults(env, LEARNED) == {}


def test_an_effect_that_depends_on_the_past_is_not_taken_for_none():
    assert list(faults(unseeded(Recall), UNLEARNED, 2000, may_lack_memory=True)) == ["needs_memory"]


def test_a_reward_is_not_called_constant_if_training_saw_another():
    assert faults("MountainCar-v0", UNLEARNED, returns=[-200] * 99 + [-190]) == {}


def test_a_few_steps_prove_nothing():
    assert faults(partial(blind, "Pendulum-v1"), UNLEARNED, steps=50) == {}
