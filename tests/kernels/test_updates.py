"""Whole compiled updates equal the reference's: weights, statistics, optimiser state and metrics."""

import copy
import threading
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from a3c.algorithms.preferences.compiled_reward_model import CompiledRewardModel
from a3c.algorithms.preferences.reward_model import RewardModel, RewardModelSettings
from a3c.errors import NonFiniteError
from a3c.kernels.loading import load_kernels
from a3c.kernels.thread_team import ThreadTeam
from tests.kernels.helpers import (
    ACTIONS,
    OBSERVATIONS,
    Random,
    assert_same_updates,
    both_forms,
    examples,
    hidden,
    models,
    optimizers,
    rollouts,
    threads,
)

observations = st.sampled_from(list(OBSERVATIONS))
losses = st.fixed_dictionaries(
    {
        "gamma": st.just(0.9),
        "gae_lambda": st.sampled_from([0.7, 1]),
        "value_coef": st.just(0.3),
        "entropy_coef": st.sampled_from([0, 0.2]),
        "normalize_advantage": st.booleans(),
        "rho_clip": st.sampled_from([1, 1.1]),
        "trace_clip": st.sampled_from([0.9, 1]),
    }
)
rewards = st.sampled_from([{}, {"scale": 2, "clip": 1.5}, {"normalize": True}])
shapes = st.sampled_from([(1, 1), (1, 37), (3, 5), (17, 1), (7, 19), (47, 6)])
replay_batches, n_steps = st.sampled_from([1, 21, 131, 300]), st.sampled_from([1, 3, 9])
thread_counts = st.sampled_from([1, 1, 2, 3])


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("algo", ["a3c", "a2c", "hogwild", "ppo"])
@examples(8)
@given(observations, st.booleans(), models, st.booleans(), optimizers, losses, rewards, shapes, thread_counts)
def test_actor_critic(algo, action, observation, masked, model, shared, optim, loss, reward, shape, count):
    make = partial(Random, observation, action, masked and "box" not in action)
    settings = {"algo": algo, "model": model | {"shared": shared}, "optim": optim, "loss": loss, "reward": reward}
    pair = both_forms(settings | {"ppo": {"epochs": 2, "minibatches": 3, "clip": 0.02}}, make().spaces)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, *shape, count=3))


@pytest.mark.lengthy
@pytest.mark.parametrize("recurrent", ["lstm", "gru"])
@pytest.mark.parametrize("algo", ["a3c", "a2c", "hogwild", "ppo"])
@examples(8)
@given(
    st.tuples(observations, st.sampled_from(list(ACTIONS)), st.booleans()),
    models,
    st.fixed_dictionaries({"shared": st.booleans(), "recurrent_size": st.sampled_from([1, 5, 16, 32, 37, 64])}),
    optimizers,
    losses,
    st.sampled_from([(1, 1), (1, 37), (3, 5), (150, 1), (7, 19), (47, 6), (5, 131), (1, 600)]),
    st.sampled_from([0.15, 0.01]),
    thread_counts,
)
def test_recurrent_actor_critic(algo, recurrent, env, model, memory, optim, loss, shape, ending, count):
    make = partial(Random, *env[:2], env[2] and "box" not in env[1], ending)
    settings = {"algo": algo, "model": model | memory | {"recurrent": recurrent}, "optim": optim, "loss": loss}
    pair = both_forms(settings | {"ppo": {"epochs": 2, "minibatches": 2, "clip": 0.02}}, make().spaces)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, *shape, count=3))


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize(
    "own",
    [
        {"algo": "cem", "cem": {"episodes": 9, "epochs": 2}},
        {"algo": "reinforce", "reinforce": {"baseline": None, "weight": "total"}},
        {"algo": "reinforce", "reinforce": {"baseline": "mean"}},
        {"algo": "reinforce", "reinforce": {"baseline": "value", "episodes": 40}},
    ],
    ids=["cem", "no baseline", "mean", "value"],
)
@examples(4)
@given(observations, st.booleans(), models, st.booleans(), optimizers, losses, thread_counts)
def test_episodic(own, action, observation, masked, model, shared, optim, loss, count):
    make = partial(Random, observation, action, masked and "box" not in action)
    pair = both_forms(own | {"model": model | {"shared": shared}, "optim": optim, "loss": loss}, make().spaces)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, 15, 11, count=4))


@pytest.mark.parametrize("observation", OBSERVATIONS)
@examples(6)
@given(st.sampled_from(["box", "integer box"]), models, optimizers, replay_batches, n_steps, thread_counts)
def test_sac(observation, action, model, optim, batch, n, count):
    sac = {"batch": batch, "random_steps": 20, "buffer_size": 70, "updates_per_step": 0.1, "tau": 0.2}
    sac |= {"actor_every": 2, "target_every": 3, "temperature": 0.4, "temperature_lr": 0.05, "n_steps": n}
    make = partial(Random, observation, action)
    pair = both_forms({"algo": "sac", "model": model, "optim": optim, "sac": sac}, make().spaces)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, 5, 7, count=3))


@pytest.mark.parametrize("action", ["discrete", "many"])
@examples(15)
@given(observations, st.booleans(), models, optimizers, replay_batches, n_steps, thread_counts)
def test_dqn(action, observation, masked, model, optim, batch, n, count):
    dqn = {"batch": batch, "random_steps": 20, "buffer_size": 70, "updates_per_step": 0.1, "tau": 0.2, "n_steps": n}
    make = partial(Random, observation, action, masked)
    pair = both_forms({"algo": "dqn", "model": model, "optim": optim, "dqn": dqn}, make().spaces)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, 5, 7, count=3))


@examples(4)
@given(observations, models, optimizers)
def test_pebble_through_exploring_and_feedback(observation, model, optim):
    settings = {
        "algo": "pebble",
        "model": model,
        "optim": optim,
        "workers.envs": 5,
        "sac": {"batch": 19, "random_steps": 20, "buffer_size": 300, "updates_per_step": 0.1},
        "pebble": {"unsupervised_steps": 40, "segment": 2, "queries": 7, "every_steps": 35, "reset_updates": 2},
        "pebble.selection": "uniform",
        "reward_model": {"hidden": [9], "epochs": 1, "lr": 1e-5},
    }
    make = partial(Random, observation, "box")
    pair = both_forms(settings, make().spaces)
    assert_same_updates(*pair, rollouts(pair[0], make, 5, 7, count=4))
    assert [type(side.feedback.model) for side in pair] == [CompiledRewardModel, RewardModel]
    assert not pair[0].exploring


@examples(20)
@given(hidden, st.integers(1, 4), st.sampled_from([1, 3, 50, 81]), st.sampled_from([1, 7, 20]), thread_counts)
def test_reward_model(widths, members, segment, batch, count):
    rng = np.random.default_rng(0)
    pairs, labels = rng.normal(size=(13, 2, segment, 5)).astype(np.float32), rng.choice([0, 0.5, 1], 13).astype("f")
    assert load_kernels() is None
    config, results = RewardModelSettings(hidden=widths, members=members, batch=batch, epochs=2, accuracy=1), []
    for form in (CompiledRewardModel, RewardModel):
        torch.manual_seed(0)
        model = form(5, config, torch.device("cpu"))
        model.optimizer.optimizer.param_groups[0] |= {"lr": 0.003, "eps": 0.02}
        with threads(count):
            metrics = model.fit(pairs, labels, np.random.default_rng(1), threading.Event())
        results.append((metrics, model.networks.state_dict(), model.rewards(pairs), model.preferences(pairs)))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("action", ["discrete", "multidiscrete"])
def test_a_step_whose_choices_are_all_masked_teaches_the_policy_nothing(action):
    make = partial(Random, "vector", action, True)
    pair = both_forms({"algo": "a2c", "optim": {"lr": 0.003, "eps": 0.02}}, make().spaces)
    (rollout,) = rollouts(pair[0], make, 5, 6, count=1)
    rollout.action_masks[::2] = False
    assert_same_updates(*pair, [rollout])


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("algo", ["a2c", "sac"])
def test_relu_layers_wide_enough_to_skip_their_zeros(algo, count):
    settings = {
        "algo": algo,
        "model": {"hidden": [260, 132], "activation": "relu"},
        "optim": {"lr": 0.003, "eps": 0.02},
    }
    if algo == "sac":
        settings["sac"] = {"batch": 300, "random_steps": 20, "buffer_size": 700, "updates_per_step": 0.01}
    make = partial(Random, "vector", "box")
    pair = both_forms(settings, make().spaces)
    with threads(count):
        assert_same_updates(*pair, rollouts(pair[0], make, 43, 7, count=2))


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("target_kl", [None, 1e-5])
def test_two_threads_that_train_a_trunk_each_equal_the_reference(action, target_kl):
    ppo = {"epochs": 3, "minibatches": 2, "target_kl": target_kl}
    settings = {"algo": "ppo", "model.hidden": [70, 67], "optim": {"lr": 0.003, "eps": 0.02}, "ppo": ppo}
    make = partial(Random, "matrix", action, "box" not in action)
    pair = both_forms(settings, make().spaces)
    with threads(2), mock.patch("a3c.bindings.learning.ThreadTeam", wraps=ThreadTeam) as made:
        assert_same_updates(*pair, rollouts(pair[0], make, 23, 7, count=3))
    assert [call.args[-1] for call in made.call_args_list] == [False, True]


def test_wide_layers_on_two_threads_are_reproducible_and_equal_the_reference():
    settings = {"algo": "a2c", "model.hidden": [301, 530], "optim": {"lr": 0.003, "eps": 0.02}}
    make = partial(Random, "matrix", "discrete")
    pair, (again, _) = both_forms(settings, make().spaces), both_forms(settings, make().spaces)
    batches = rollouts(pair[0], make, 43, 7, count=2)
    with threads(2):
        for rollout in batches:
            again.update(rollout)
        assert any(thread.name.startswith("a3c-kernel") for thread in threading.enumerate())
        again.close()
        assert_same_updates(*pair, batches)
    assert np.array_equal(again.policy.flat_weights(), pair[0].policy.flat_weights())
    assert not any(thread.name.startswith("a3c-kernel") for thread in threading.enumerate())


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("activation", ["tanh", "relu", "elu"])
@pytest.mark.parametrize("algo", ["a3c", "ppo", "reinforce", "sac"])
@pytest.mark.parametrize(
    ("field", "value"), [("rewards", np.nan), ("rewards", 1e30), ("observations", np.nan), ("observations", np.inf)]
)
def test_what_is_not_finite_is_caught_before_any_weight_changes(field, value, algo, activation, count):
    make = partial(Random, "vector", "box")
    settings = {"algo": algo, "model.activation": activation, "ppo.minibatches": 1, "sac.random_steps": 0}
    algorithm, _ = both_forms(settings | {"reinforce.baseline": "value"}, make().spaces)
    (rollout,) = rollouts(algorithm, make, 8, 30, count=1)
    spoiled = getattr(rollout, field).copy()
    spoiled[::2] = value

    def learned():
        state = {name: part for name, part in algorithm.state_dict().items() if "critics" in name or "optim" in name}
        return algorithm.policy.state_dict(), {name: part.get("state", part) for name, part in state.items()}

    before = copy.deepcopy(learned())
    with threads(count), pytest.raises(NonFiniteError):
        algorithm.update(replace(rollout, **{field: spoiled}))
    torch.testing.assert_close(learned(), before, rtol=0, atol=0)
    algorithm.close()


@pytest.mark.parametrize("field", ["observations", "final_observations", "actions", "log_probs", "terminated"])
def test_a_rollout_of_the_wrong_shape_never_reaches_a_kernel(field):
    make = partial(Random, "vector", "box")
    algorithm, _ = both_forms({"algo": "a2c"}, make().spaces)
    (rollout,) = rollouts(algorithm, make, 4, 5, count=1)
    for cut in (np.s_[:-1], np.s_[..., :-1]):
        with pytest.raises(ValueError, match=r"shape|observations"):
            algorithm.update(replace(rollout, **{field: getattr(rollout, field)[cut]}))
