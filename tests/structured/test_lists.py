import logging
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiBinary, MultiDiscrete, OneOf, Sequence, Text, Tuple

import a3c
from a3c.config.sections import EnvConfig, ModelConfig
from a3c.config.stored import stored_config
from a3c.errors import InputError
from a3c.vector import env_source
from a3c.vector.lists import ListPadder, ListSettings
from examples.job_shop import JobShop, rule
from tests.kernels.helpers import shake
from tests.structured.envs import Largest, Majority

QUICK = {"defaults": "adapted", "algo": "ppo", "env.id": None, "eval.time_share": 0, "ppo.epochs": 3}
PICKING = QUICK | {"model.choose_from.pick": "numbers", "total_steps": 6000}
ITEM = Dict(kind=Discrete(3, start=1), more=Tuple([Box(0, 1, (2, 2)), MultiDiscrete([2, 3]), MultiBinary(2)]))


def shop_policy(**model):
    env, config = JobShop(6), ModelConfig(choose_from={"job": "jobs"}, normalize_observations=True, **model)
    return a3c.Policy(shake(a3c.ActorCritic(env.observation_space, env.action_space, config)))


@pytest.mark.parametrize("stack", [False, True])
def test_items_are_flattened_as_gymnasium_does(stack):
    space = Tuple([Discrete(2), Sequence(ITEM, stack=stack)])
    space.seed(0)
    observation = space.sample((None, (3, None)))
    items = list(gym.vector.utils.iterate(space[1].stacked_feature_space, observation[1])) if stack else observation[1]
    padded = ListPadder(ListSettings(max_items=4).apply(space, Discrete(2))[0]).pad(observation)
    rows = [*(gym.spaces.flatten(ITEM, item) for item in items), np.zeros(14)]
    np.testing.assert_equal(padded, {0: observation[0], 1: {"items": np.array(rows), "length": 3}})


@pytest.mark.parametrize("count", [1, 4, 6, 15])
@pytest.mark.parametrize("recurrent", [None, "lstm"])
def test_shuffling_a_list_only_permutes_the_choice(count, recurrent):
    policy, order = shop_policy(recurrent=recurrent), np.random.default_rng(0).permutation(count)
    jobs = JobShop(count).reset(seed=0)[0]["jobs"]
    both = {"jobs": [jobs, [jobs[index] for index in order]]}
    plain, shuffled = policy.probabilities(both)
    assert shuffled[:count] == pytest.approx(plain[order], abs=1e-6)
    assert (plain[:count].sum(), plain[count:].sum()) == (pytest.approx(1), 0)
    assert count == 1 or np.ptp(plain[:count]) > 0.01
    actions, values = policy.act(both)[0], policy.values(both)
    assert order[actions["job"][1]] == actions["job"][0] == policy({"jobs": jobs})["job"]
    assert (actions["speed"][1], values[1]) == pytest.approx((actions["speed"][0], values[0]), abs=1e-5)


def test_the_other_lists_of_a_batch_change_nothing():
    policy, short, long = shop_policy(), *(JobShop(count).reset(seed=0)[0]["jobs"] for count in (2, 20))
    alone, beside = {"jobs": [short]}, {"jobs": [short, long, []]}
    assert policy.probabilities(beside)[0, :6] == pytest.approx(policy.probabilities(alone)[0], abs=1e-6)
    assert policy.values(beside)[0] == pytest.approx(policy.values(alone)[0], abs=1e-5)
    assert np.isfinite(policy.values(beside)).all()


def test_a_mask_holds_for_a_list_of_any_length():
    policy = shop_policy()
    for count in (3, 6, 9):
        observation = JobShop(count).reset(seed=0)[0]
        assert [policy(observation, {"job": mask})["job"] for mask in np.eye(count, dtype=bool)] == list(range(count))
    assert policy({"jobs": []}, {"job": [0] * 6})["job"] == policy({"jobs": []}, [0] * 6)["job"] == 0


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"job": [0, 0, 0, 0, 1]}, "all false within the list"),
        ([0, 0, 0, 0, 1, 1], "all false within the list"),
        ({"job": [1, 0]}, "has 2 entries, but the list has 4 items"),
        ({"job": []}, "has 0 entries"),
    ],
)
def test_a_mask_that_does_not_fit_its_list_is_refused(mask, message):
    with pytest.raises(InputError, match=message):
        shop_policy()(JobShop(4).reset(seed=0)[0], mask)


def test_a_mask_as_long_as_a_list_names_the_missing_link():
    with pytest.raises(InputError, match=r"set model\.choose_from\.pick=numbers"):
        a3c.evaluate(lambda _: {"pick": 1}, env=partial(Largest, masked=True))


@pytest.mark.parametrize("hours", [np.nan, None])
def test_an_item_that_is_no_number_gets_no_action(hours):
    with pytest.raises(InputError, match="holds NaN"):
        shop_policy()({"jobs": [{"hours": hours, "due_in": 1, "fine": 1}]})


def test_recorded_picks_beyond_the_end_of_a_list_are_refused(configure, tmp_path):
    numbers = {"observations/numbers/items": np.zeros((2, 5, 1)), "observations/numbers/length": [3, 2]}
    np.savez(tmp_path / "picks.npz", **numbers, **{"actions/pick": [2, 2]})
    with pytest.raises(InputError, match="is 2 at step 1, which lies beyond the end of the list"):
        a3c.train(configure(PICKING | {"imitation.data": str(tmp_path / "picks.npz")}), Largest)


def test_padding_does_not_count_in_the_statistics():
    normalizer = a3c.ActorCritic(
        Sequence(Box(0, 9, ())), Discrete(2), ModelConfig(normalize_observations=True)
    ).normalizer
    normalizer.update({"items": torch.tensor([[[1.0], [3.0]], [[8.0], [99.0]]]), "length": torch.tensor([2, 1])})
    normalizer.update({"items": torch.ones(1, 2, 1), "length": torch.tensor([0])})
    assert (normalizer.moments.mean.item(), normalizer.moments.variance.item()) == pytest.approx((4, 26 / 3))


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("kwargs", "keys"),
    [({}, {"workers.count": 1}), ({"masked": True}, {"model.recurrent": "gru"}), ({"offset": 1.7e9}, {})],
    ids=["in a worker", "masked, with memory", "epoch seconds"],
)
def test_picking_is_learned_and_carries_over_to_longer_lists(configure, kwargs, keys):
    def score(run_dir, most, greedy=True):
        return a3c.evaluate(run_dir, env=partial(Largest, most, **kwargs), episodes=64, greedy=greedy)["mean_reward"]

    trained, untrained = configure(PICKING | keys), configure(PICKING | {"optim.lr": 0, "total_steps": 1024})
    for config in (trained, untrained):
        a3c.train(config, partial(Largest, **kwargs))
    assert min(score(trained.run_dir, 3), score(trained.run_dir, 12)) > 0.9
    assert score(untrained.run_dir, 12, greedy=False) < 0.7


def test_a_list_is_read_without_picking_from_it(configure, caplog):
    with caplog.at_level(logging.WARNING, "a3c"):
        a3c.train(config := configure(QUICK | {"total_steps": 6000}), Majority)
    assert "set model.choose_from.action=observation" in caplog.text
    assert a3c.evaluate(config.run_dir, env=partial(Majority, [9]), episodes=64)["mean_reward"] > 0.9
    policy = a3c.load_policy(config.run_dir)
    assert [policy([5] * 90 + [6] * 10), policy([5, 6, 6])] == [5, 6]
    with pytest.raises(InputError, match=r"holds 65 items, and the limit is 64\. Raise model\.max_items"):
        a3c.evaluate(config.run_dir, env=partial(Majority, [65]))
    assert a3c.evaluate(config.run_dir, env=partial(Majority, [65]), overrides={"model.max_items": 65})["episodes"]


def test_auto_trains_and_resumes_a_job_shop(configure):
    keys = {"env.id": "examples.job_shop:JobShop", "algo": "auto", "model.choose_from.job": "jobs", "total_steps": 512}
    first = a3c.train(config := configure({"defaults": "adapted"} | keys))
    resumed = a3c.resume(config.run_dir, {"total_steps": 1024})
    assert resumed.summary["env_steps"] > first.summary["env_steps"]
    assert a3c.load_policy(config.run_dir)(JobShop(30).reset(seed=0)[0]).keys() == {"job", "speed"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.choose_from.speed": "jobs"}, "no Discrete part named 'speed'; it has job"),
        ({"model.choose_from.job": "job"}, "no Sequence named 'job'; it has jobs"),
        ({"model.choose_from.job": "jobs", "model.max_items": 9}, r"observation\['jobs'\] holds 10 items"),
        ({"model.choose_from.job": "jobs", "model.network": "torch.nn:Identity"}, "use model.encoder"),
        ({"env.id": "tests.structured.envs:Majority", "algo": "dqn"}, "do not read lists"),
        ({"env.id": "CartPole-v1", "model.choose_from.action": "jobs"}, "no Sequence named 'jobs'; it has none"),
    ],
)
def test_a_wrong_setting_is_named(configure, keys, message):
    with pytest.raises(InputError, match=message):
        a3c.train(configure({"env.id": "examples.job_shop:JobShop"} | keys))


@pytest.mark.parametrize("jobs", [[{"hours": 1}], [3], None, [{"hours": [1, 2], "due_in": 1, "fine": 1}]], ids=str)
def test_items_that_do_not_fit_are_named(jobs):
    with pytest.raises(InputError, match=r"observation\['jobs'\] must be a list of items that fit"):
        shop_policy()({"jobs": jobs})


def test_an_unknown_category_in_a_list_is_refused():
    with pytest.raises(InputError, match=r"fit Discrete\(2, start=5\)"):
        a3c.Policy(a3c.ActorCritic(Majority.observation_space, Discrete(2)))([5, 7])


class Beside(gym.Env):
    action_space = Discrete(2)

    def __init__(self, part):
        self.observation_space = Dict(seen=Discrete(2), other=part)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


@pytest.mark.parametrize(
    "part",
    [
        Graph(Discrete(2), None),
        OneOf([Discrete(2)]),
        Sequence(Sequence(Discrete(2))),
        Sequence(Dict(size=Discrete(2), steps=Sequence(Discrete(2)))),
    ],
    ids=str,
)
def test_a_part_that_cannot_be_read_stops_a_new_run_but_not_a_stored_one(part):
    with pytest.raises(InputError, match=r"cannot read observation\['other'\]"):
        env_source(EnvConfig(), partial(Beside, part)).probe()
    assert list(env_source(stored_config({}, 2).env, partial(Beside, part)).probe().spaces.observation) == ["seen"]


@pytest.mark.parametrize("part", [Text(3), Sequence(Text(3)), Sequence(Dict(size=Discrete(2), name=Text(3)))], ids=str)
def test_text_is_left_out_with_a_warning(part, caplog):
    with caplog.at_level(logging.WARNING, "a3c"):
        env_source(EnvConfig(), partial(Beside, part)).probe(warn=True)
    assert "does not see observation['other']" in caplog.text


def test_the_library_reads_lists_too():
    policy = shop_policy().network
    worker = a3c.Worker(policy, partial(JobShop, 6), envs=2, steps=6)
    worker.open(0)
    rollout = worker.produce(worker.empty_rollout())[0]
    assert rollout.observations["jobs"]["length"][:, 0].tolist() == [6, 5, 4, 3, 2, 1, 6]
    assert policy.unroll(rollout)[0].log_probs.detach().numpy() == pytest.approx(rollout.log_probs.ravel(), abs=1e-5)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_the_tutorial_beats_its_rule(tmp_path):
    keys = {"env.id": "examples.job_shop:JobShop", "model.choose_from.job": "jobs", "total_minutes": 2}
    a3c.train(keys | {"run_dir": tmp_path / "run", "log.console": False})
    for env in (JobShop, partial(JobShop, 20)):
        agent, dispatcher = (a3c.evaluate(each, env=env, episodes=500) for each in (tmp_path / "run", rule))
        assert agent["mean_reward"] > dispatcher["mean_reward"]
