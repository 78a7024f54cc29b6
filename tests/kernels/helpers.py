"""Random models, envs and rollouts, for holding the kernels to their references."""

import contextlib

import gymnasium as gym
import hypothesis
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import strategies as st

import a3c
from a3c.algorithms.base import resolve
from a3c.vector import Spaces
from a3c.vector.actions import action_parts, split_action
from tests.episodic.helpers import build
from tests.structured.envs import NESTED

OBSERVATIONS = {
    "scalar": spaces.Box(-3, 3, ()),
    "vector": spaces.Box(-3, 5, (5,), np.float64),
    "matrix": spaces.Box(-1, 1, (3, 13)),
    "discrete": spaces.Discrete(19, start=-4),
    "multidiscrete": spaces.MultiDiscrete([2, 5], start=[1, -1]),
    "multibinary": spaces.MultiBinary(3),
    "dict": spaces.Dict(
        [("z", spaces.Box(2, 4, (2,))), ("inner", spaces.Dict(n=spaces.Discrete(3), x=spaces.Box(0, 1, (3,))))]
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(5, start=-2),
    "many": spaces.Discrete(37),
    "multidiscrete": spaces.MultiDiscrete([[3, 2], [1, 4]], start=[[0, 5], [0, -1]]),
    "multibinary": spaces.MultiBinary(3),
    "box": spaces.Box(np.float32([-1, 0, 10]), np.float32([1, 0.5, 14])),
    "integer box": spaces.Box(0, 9, (1,), np.int32),
    "mixed": NESTED,
    "boxes": spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Box(-5, 0, (1,))]),
}

# Around the edges of a block of rows, a vector and a tile.
hidden = st.lists(st.sampled_from([1, 2, 3, 5, 7, 8, 11, 16, 17, 33, 70, 196]), max_size=3)
models = st.fixed_dictionaries(
    {
        "hidden": hidden,
        "value_hidden": st.none() | hidden,
        "activation": st.sampled_from(["tanh", "relu", "elu"]),
        "normalize_observations": st.booleans(),
        "normalize_sparse": st.booleans(),
    }
)
# A large eps keeps the optimisers sensitive to the gradients' scale, and insensitive to their rounding.
optimizers = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["adam", "rmsprop"]),
        "lr": st.just(0.003),
        "eps": st.just(0.02),
        "max_grad_norm": st.sampled_from([None, 0.3]),
        "weight_decay": st.sampled_from([0, 0.1]),
        "schedule": st.sampled_from(["constant", "linear"]),
    }
)


def examples(count):
    phases = [hypothesis.Phase.generate]  # shrinking a failure would take minutes
    return hypothesis.settings(max_examples=count, derandomize=True, database=None, deadline=None, phases=phases)


class Random(gym.Env):
    """Random observations, masks and ends. The reward depends on the action, so a wrong command shows."""

    def __init__(self, observation, action, masked=False, ending=0.15):
        self.ending = ending
        self.observation_space, self.action_space, self.masked = OBSERVATIONS[observation], ACTIONS[action], masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show()

    def step(self, action):
        parts = split_action(self.action_space, action)
        assert all(
            np.asarray(value) in part for part, value in zip(action_parts(self.action_space), parts, strict=True)
        )
        observation, info = self._show()
        terminated, truncated = self.np_random.random(2) < self.ending
        reward = 0.1 * float(np.mean(list(map(np.mean, parts)))) + self.np_random.normal()
        return observation, reward, terminated, truncated, info

    def _show(self):
        info, space = {}, self.action_space
        if self.masked and space is NESTED:
            job, switches = self.np_random.permutation(3) != 1, self.np_random.random(2) < 0.7
            info["action_mask"] = {"job": job, "tools": (switches, None, None)}
        elif self.masked:
            sizes = space.nvec.ravel() if isinstance(space, spaces.MultiDiscrete) else [space.n]
            info["action_mask"] = tuple(self.np_random.permutation(size) % 3 != 1 for size in sizes)
        return self._draw(self.observation_space), info

    def _draw(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self._draw(part) for key, part in space.items()}
        if isinstance(space, spaces.Box):
            return self.np_random.uniform(space.low, space.high)
        if isinstance(space, spaces.MultiBinary):
            return self.np_random.integers(2, size=space.n)
        return space.start + self.np_random.integers(space.n if isinstance(space, spaces.Discrete) else space.nvec)

    @property
    def spaces(self):
        return Spaces(self.observation_space, self.action_space, self.masked)


@torch.no_grad()
def shake(policy, seed=0):
    """Leave no bias at zero, no policy uniform, and no statistic neutral."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in policy.parameters():
        parameter += 0.2 * torch.randn(parameter.shape, generator=generator) / max(parameter.shape[-1], 4) ** 0.25
    for name, buffer in policy.state_dict().items():
        if name.endswith(("mean", "variance")):
            buffer += torch.rand(buffer.shape, generator=generator)
    return policy


def both_forms(settings, env_spaces):
    """The same algorithm twice: compiled, and as the reference."""
    pair = [build(settings | {"compiled": compiled}, env_spaces) for compiled in (True, False)]
    assert [side.choice.learning for side in pair] == [True, False]
    for side in pair:
        shake(side.policy)
    return pair


def rollouts(algorithm, make_env, envs, steps, count):
    """All from the first weights, so that later updates are off-policy."""
    worker = a3c.Worker(algorithm.policy, make_env, envs=envs, steps=steps, recorders=algorithm.recorders)
    worker.open(0)
    return [worker.produce(worker.empty_rollout())[0] for _ in range(count)]


def assert_same_updates(compiled, reference, batches):
    before = reference.policy.flat_weights().copy()
    for index, rollout in enumerate(batches):
        found, expected = (resolve(side.update(rollout, index / len(batches))) for side in (compiled, reference))
        assert found == pytest.approx(expected, rel=2e-3, abs=2e-4)
    assert not np.array_equal(before, reference.policy.flat_weights())
    for read in (lambda side: side.policy.state_dict(), lambda side: _tensors(side.state_dict())):
        torch.testing.assert_close(read(compiled), read(reference), rtol=1e-3, atol=3e-5)
    compiled.close()


def _tensors(state):
    if isinstance(state, dict):
        return {key: _tensors(value) for key, value in state.items() if isinstance(value, dict | torch.Tensor | float)}
    return state


@contextlib.contextmanager
def threads(count):
    """With every update thought large enough to be shared among them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("a3c.bindings.learning._WORK_A_THREAD", 1)
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(1)
