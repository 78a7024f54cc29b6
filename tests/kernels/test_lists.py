"""The kernels read lists, and pick from them, as the reference does."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Sequence
from hypothesis import given
from hypothesis import strategies as st

import a3c
from a3c.vector import Spaces
from tests.kernels.helpers import assert_same_updates, both_forms, examples, models, optimizers, rollouts, threads
from tests.kernels.test_acting import assert_same_play


class Yard(gym.Env):
    """Two lists that may be empty, of which one has items that are alike, among other parts."""

    observation_space = Dict(
        cars=Sequence(Box(-2, 3, (3,))), clock=Box(0, 1, (2,)), tags=Sequence(Discrete(2)), view=Box(0, 1, (5, 5), int)
    )
    action_space = Dict(car=Discrete(7, start=1), gear=Discrete(3), push=Box(0, 1, (2,)), tag=Discrete(4))

    def __init__(self, masked):
        self.masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show()

    def step(self, action):
        observation, info = self._show()
        terminated, truncated = self.np_random.random(2) < 0.1
        return observation, 0.1 * action["car"] + self.np_random.normal(), terminated, truncated, info

    def _show(self):
        rng = self.np_random
        cars, tags = (
            rng.uniform(-2, 3, (rng.choice([0, 1, 2, 3, 3, 3, 3, 6]), 3)),
            rng.integers(2, size=rng.integers(5)),
        )
        observation = {"cars": cars, "clock": rng.random(2), "tags": tags, "view": rng.integers(2, size=(5, 5))}
        return observation, {"action_mask": {"car": np.arange(len(cars)) != 1}} if self.masked else {}


lists = st.fixed_dictionaries(
    {
        "item_hidden": st.sampled_from([[5], [32, 32], [7, 33, 3]]),
        "choose_from": st.sampled_from([{"car": "cars"}, {"car": "cars", "tag": "tags"}]),
        "max_items": st.sampled_from([None, 6]),
        "grid_filters": st.sampled_from([0, 3]),
        "shared": st.booleans(),
    }
)


@pytest.mark.lengthy
@pytest.mark.parametrize("recurrent", [None, "lstm"])
@pytest.mark.parametrize("algo", ["a3c", "ppo"])
@examples(7)
@given(st.booleans(), models, lists, optimizers, st.sampled_from([(1, 1), (3, 5), (19, 9)]), st.sampled_from([1, 2]))
def test_updates_and_play(algo, recurrent, masked, model, own, optim, shape, count):
    make, model = partial(Yard, masked), model | own | {"recurrent": recurrent, "recurrent_size": 8}
    settings = {"algo": algo, "model": model, "optim": optim, "ppo": {"epochs": 2, "minibatches": 2}}
    pair = both_forms(settings, Spaces(Yard.observation_space, Yard.action_space, masked))
    assert_same_play(pair[0].policy, make, *shape)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, *shape, count=3))


def test_a_policy_leaves_the_kernels_only_for_a_list_beyond_its_capacity():
    config = a3c.load_config(None, {"env.id": "unused", "model.choose_from.car": "cars"}).model
    network, observation = a3c.ActorCritic(Yard.observation_space, Yard.action_space, config), Yard(False).reset()[0]
    compiled, reference = (a3c.Policy(network, compiled=form) for form in (True, False))
    for count in (2, 7, 8):
        observation["cars"] = np.random.default_rng(count).random((count, 3))
        assert compiled(observation)["car"] == reference(observation)["car"]
