"""The choices of `algo=auto`, from measurements that the tests make up."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces

from a3c.config import load_config
from a3c.config.validation import values_by_key
from a3c.training.auto.choosing import decide
from a3c.training.auto.planning import Plan
from a3c.training.auto.recipe import Situation
from a3c.training.auto.study import Study
from a3c.vector.source import ProbeResult
from a3c.vector.spaces import Spaces

BOX, DISCRETE = spaces.Box(-1, 1, (6,)), spaces.Discrete(4)
VECTOR, FRAMES = spaces.Box(-9, 9, (17,)), spaces.Box(0, 255, (4, 84, 84), np.uint8)
CHEAP, COSTLY, SLOW = 1e-6, 2e-4, 2e-2


def chosen(action=BOX, seen=VECTOR, cost=COSTLY, given=(), cores=2, has_lives=False, earlier=None, **traits):
    config = load_config(None, {"algo": "auto", "total_minutes": 10} | dict(given))
    probe = ProbeResult(Spaces(seen, action), is_native=cost == CHEAP, is_io_bound=False)
    study = Study(**{"step_seconds": cost, "flops": 8e10, "episode_steps": 1000} | traits)
    return Plan(decide(Situation(config, probe, study, cores, has_lives, earlier))).values


@pytest.mark.parametrize(
    ("situation", "algo"),
    [
        ({"cost": CHEAP}, "ppo"),
        ({}, "sac"),
        ({"given": {"total_minutes": 600}}, "ppo"),
        ({"cost": CHEAP, "given": {"total_steps": 20_000}}, "sac"),
        ({"cost": CHEAP, "is_sparse": True}, "sac"),
        ({"takes_rewards_back": True}, "ppo"),
        ({"ends_early": True}, "ppo"),
        ({"ends_early": True, "action": spaces.Box(-1, 1, (30,))}, "sac"),
        ({"ends_early": True, "given": {"total_minutes": 1}}, "sac"),
        ({"memory": "evidence"}, "ppo"),
        ({"action": spaces.Box(-np.inf, np.inf, (2,))}, "ppo"),
        ({"seen": FRAMES, "cost": SLOW}, "ppo"),
        ({"action": DISCRETE}, "ppo"),
        ({"action": DISCRETE, "cost": SLOW}, "dqn"),
        ({"action": spaces.MultiDiscrete([2, 3]), "cost": SLOW}, "ppo"),
        ({"given": {"ppo.epochs": 4}}, "ppo"),
        ({"given": {"loss.entropy_coef": 0.1}}, "ppo"),
        ({"given": {"model.recurrent": "gru"}}, "ppo"),
        ({"cost": CHEAP, "given": {"sac.tau": 0.1}}, "sac"),
        ({"action": DISCRETE, "given": {"dqn.epsilon": 0.2}}, "dqn"),
        ({"earlier": load_config(None, {"algo": "a2c"})}, "a2c"),
    ],
)
def test_the_algorithm_suits_the_spaces_the_cost_the_budget_and_the_given_keys(situation, algo):
    assert chosen(**situation)["algo"] == algo


def test_a_cheap_env_gets_more_copies_and_less_reuse_than_a_costly_one():
    cheap, costly = (chosen(DISCRETE, cost=cost) for cost in (CHEAP, COSTLY))
    assert cheap["workers.envs"] > costly["workers.envs"]
    assert cheap["ppo.epochs"] < costly["ppo.epochs"]
    assert chosen(cost=5e-5)["sac.updates_per_step"] < chosen(cost=SLOW)["sac.updates_per_step"]


def test_more_minutes_buy_a_wider_network_and_a_larger_batch():
    short, long = ({"total_minutes": minutes} for minutes in (1, 30))
    assert chosen(given=short)["model.hidden"] < chosen(given=long)["model.hidden"]
    assert chosen(DISCRETE, given=short)["workers.envs"] < chosen(DISCRETE, given=long)["workers.envs"]


def test_every_core_gets_work():
    assert chosen(DISCRETE, cores=4)["threads"] == 4
    assert chosen(cores=4)["threads"] == 2
    assert chosen(cores=4)["sac.asynchronous"]
    assert chosen(cores=4, cost=1.0)["workers.count"] == 4
    assert "sac.asynchronous" not in chosen(cores=1)


@pytest.mark.parametrize(
    ("traits", "gamma"),
    [
        ({}, 0.99),
        ({"is_sparse": True, "episode_steps": 200}, 0.995),
        ({"is_sparse": True, "episode_steps": 5000}, 0.999),
        ({"pays_at_the_end": True}, 0.995),
        ({"takes_rewards_back": True}, 0.9999),
    ],
)
def test_the_discount_reaches_as_far_as_the_rewards_need(traits, gamma):
    assert chosen(DISCRETE, **traits)["loss.gamma"] == pytest.approx(gamma)


def test_a_robot_that_can_fall_looks_further_ahead():
    falling = chosen(ends_early=True)
    assert (falling["algo"], falling["loss.gamma"]) == ("ppo", pytest.approx(0.995))
    assert "loss.gae_lambda" not in falling
    for other in (chosen(given={"total_minutes": 1000}), chosen(DISCRETE, ends_early=True)):
        assert (other["algo"], other["loss.gamma"]) == ("ppo", pytest.approx(0.99))


def test_memory_is_added_only_on_evidence_and_can_be_refused():
    assert chosen(memory="evidence")["model.recurrent"] == "lstm"
    assert "model.recurrent" not in chosen()
    assert "model.recurrent_size" not in chosen(memory="evidence", given={"model.recurrent": None})


def test_the_learner_fills_its_idle_time_unless_the_user_or_a_teacher_fixes_the_updates():
    values = chosen()
    assert values["sac.updates_per_step"] + values["sac.spare_updates_per_step"] == 4
    for given in ({"sac.updates_per_step": 1}, {"sac.asynchronous": False}, {"imitation.policy": "math:sin"}):
        assert "sac.spare_updates_per_step" not in chosen(given=given)
    assert "sac.spare_updates_per_step" not in chosen(cores=1)


def test_a_short_run_of_a_slow_env_is_not_spent_on_warming_up():
    values = chosen(DISCRETE, cost=0.1, given={"total_minutes": 1})  # two cores take 1,200 steps
    assert values["dqn.random_steps"] + values["dqn.epsilon_steps"] < 600


def test_a_robot_with_many_joints_tries_them_out_for_longer():
    assert chosen().items() >= {"sac.random_steps": 10_000, "sac.n_steps": 1}.items()
    assert chosen(given={"total_steps": 40_000})["sac.random_steps"] == 2048
    assert "sac.n_steps" not in chosen(ends_early=True, given={"total_minutes": 1})
    assert not {"sac.random_steps", "sac.n_steps"} & chosen(spaces.Box(-1, 1, (3,))).keys()


def test_atari_gets_small_frames_unless_the_time_the_user_or_the_first_weights_say_otherwise():
    def side(**situation):
        return chosen(DISCRETE, FRAMES, 7e-4, has_lives=True, **situation).get("env.kwargs.img_width")

    assert side() == 42
    for given in ({"total_minutes": 6000}, {"model.cnn": "nature"}, {"env.kwargs.img_height": 64}):
        assert side(given=given) is None
    assert side(earlier=load_config(None, {"algo": "ppo"})) is None
    assert side(earlier=load_config(None, {"algo": "ppo", "env.kwargs.img_width": 50})) == 50
    assert "env.kwargs.img_width" not in chosen(DISCRETE, FRAMES, 7e-4)


def test_a_long_atari_run_reads_plain_frames_unless_the_model_could_not_share_their_patches():
    def is_plain(minutes=60, has_lives=True, **given):
        given = {"total_minutes": minutes} | given
        values = chosen(DISCRETE, FRAMES, 4e-4, given, has_lives=has_lives)
        return values.get("model.normalize_observations") is False and "env.kwargs.img_width" not in values

    assert is_plain()
    assert is_plain(**{"model.cnn": "nature"})
    assert not is_plain(minutes=20)
    assert not is_plain(has_lives=False)
    assert not is_plain(**{"model.cnn": "small"})
    assert not is_plain(**{"env.kwargs.img_width": 42})
    values = chosen(DISCRETE, FRAMES, 4e-4, {"total_minutes": 60, "model.normalize_observations": True}, has_lives=True)
    assert "ppo.asynchronous" not in values


@pytest.mark.parametrize(
    ("given", "cores", "overlaps", "threads"),
    [
        ({}, 2, True, 1),
        ({}, 64, True, 8),
        ({}, 1, False, 1),
        ({"workers.count": 0}, 2, False, 2),
        ({"ppo.asynchronous": False}, 2, False, 2),
        ({"total_minutes": None, "total_steps": 10**7}, 2, False, 2),  # a budget of steps stays reproducible
    ],
)
def test_a_long_atari_run_learns_while_it_collects_if_it_has_the_cores(given, cores, overlaps, threads):
    values = chosen(DISCRETE, FRAMES, 4e-4, {"total_minutes": 120} | given, cores, has_lives=True)
    assert (values.get("ppo.asynchronous", False), values["threads"]) == (overlaps, threads)


def test_every_situation_gives_a_valid_config_that_leaves_each_given_key_alone():
    budgets = [{"total_minutes": 0.01}, {"total_minutes": 1e4}, {"total_minutes": None, "total_steps": 10}]
    for action, seen, cost, budget, cores, memory in itertools.product(
        (BOX, DISCRETE), (VECTOR, FRAMES), (CHEAP, COSTLY, 5.0), budgets, (1, 64), (None, "evidence")
    ):
        values = chosen(action, seen, cost, budget, cores, memory=memory)
        stored = values_by_key(load_config(None, budget | values))
        assert {key: stored[key] for key in values} == values
        given = {key: value for key, value in values.items() if key != "algo"}
        assert not chosen(action, seen, cost, budget | given, cores, memory=memory).keys() & given.keys()
