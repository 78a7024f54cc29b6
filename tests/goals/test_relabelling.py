"""Relabelled transitions, from an env's steps to the batch, against hand calculations."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers

import a3c
from a3c.algorithms.base import resolve
from a3c.algorithms.off_policy.hindsight.labelling import future_steps
from a3c.config.sections import EnvConfig
from a3c.vector import env_source
from tests.episodic.helpers import build
from tests.goals.envs import EndlessLine, Line, Lines, Reach, goal_space, with_new_arrays

PAIRS = [(place, goal) for place in range(3) for goal in range(place + 1, 4)]


def filled(env, settings=(), algo="dqn", steps=6, rollouts=4):
    """An algorithm that has stored some rollouts of `env`, and has not learned."""
    source = env_source(EnvConfig(), env)
    own = {"algo": algo, "model.hidden": [8], "loss.gamma": 0.5, algo: {"hindsight": 1, "buffer_size": 1000}}
    algorithm = build(own | dict(settings), source.probe().spaces)
    with closing(a3c.Worker(algorithm.policy, source, envs=3, steps=steps, recorders=algorithm.recorders)) as worker:
        worker.open(0)
        for _ in range(rollouts):
            algorithm.remember(worker.produce(worker.empty_rollout())[0])
    return algorithm


def drawn(algorithm, count=3000):
    rows = algorithm.replay.draw(count, algorithm.rng)
    real = algorithm.n_step_returns.starting_at(rows, algorithm.learning_rewards)
    return algorithm.hindsight.mixed_into(real, algorithm.rng)


def transitions(algorithm):
    """The distinct rows of a large batch: the state, the next state, the reward and the discount."""
    batch = algorithm.backend.batch(drawn(algorithm))
    rows = torch.column_stack([batch.states, batch.next_states, batch.rewards, batch.discounts])
    return sorted(set(map(tuple, rows.double().round(decimals=4).tolist())))


def one_step(reward=lambda place, goal: -(place != goal), ends=lambda place, goal: False, pairs=PAIRS):
    """What `transitions` must give, from the reward and the termination at the place that a step reaches."""
    return [(at, goal, at + 1, goal, reward(at + 1, goal), 0 if ends(at + 1, goal) else 0.5) for at, goal in pairs]


def at_goal(place, goal):
    return place == goal


def test_an_n_step_return_follows_one_later_goal_until_it_is_achieved():
    assert transitions(filled(EndlessLine, {"dqn.n_steps": 2})) == [
        (0, 1, 1, 1, 0, 1 / 2),
        (0, 2, 2, 2, -1 + 0 / 2, 1 / 4),
        (0, 3, 2, 3, -1 - 1 / 2, 1 / 4),
        (1, 2, 2, 2, 0, 1 / 2),
        (1, 3, 3, 3, -1 + 0 / 2, 1 / 4),
        (2, 3, 3, 3, 0, 1 / 2),
    ]


def test_a_return_ends_early_where_a_goal_is_met_on_the_way():
    class Near(Line):
        def compute_reward(self, achieved_goal, desired_goal, info):
            return -1.0 * (abs(achieved_goal - desired_goal)[..., 0] > 1)

        def compute_terminated(self, achieved_goal, desired_goal, info):
            return abs(achieved_goal - desired_goal)[..., 0] <= 1

    from_start = [(0, 1, 1, 1, 0, 0), (0, 2, 1, 2, 0, 0), (0, 3, 2, 3, -1, 0)]
    assert transitions(filled(Near, {"dqn.n_steps": 3}))[:3] == from_start


def test_each_later_step_is_as_likely_a_goal():
    rng = np.random.default_rng(0)
    draws = np.concatenate([future_steps(4, rng) for _ in range(2000)], 1)
    shares = [np.bincount(row, minlength=4) / len(row) for row in draws]
    np.testing.assert_allclose(shares, np.triu(np.ones((4, 4))) / [[4], [3], [2], [1]], atol=0.015)


def test_the_share_that_is_not_relabelled_keeps_its_goal():
    algorithm = filled(EndlessLine, {"dqn.hindsight": 0.8})
    assert (algorithm.backend.batch(drawn(algorithm)).states[:, 1] == 9).float().mean() == pytest.approx(0.2, abs=0.03)
    assert transitions(algorithm) == sorted(one_step(pairs=[*PAIRS, (0, 9), (1, 9), (2, 9)]))


@pytest.mark.parametrize(("steps", "capacity"), [(1, 1000), (2, 20), (7, 31)])
def test_episodes_span_rollouts_and_the_buffer_wraps_around(steps, capacity):
    found = transitions(filled(EndlessLine, {"dqn.buffer_size": capacity}, steps=steps, rollouts=20))
    assert [row for row in found if row[1] != 9] == one_step()


def test_an_episode_that_never_ends_is_labelled_in_parts(monkeypatch):
    monkeypatch.setattr("a3c.algorithms.off_policy.hindsight.labelling._LONGEST_EPISODE", 3)
    found = transitions(filled(partial(EndlessLine, length=-1), rollouts=1))
    assert found == one_step(pairs=PAIRS + [(place + 3, goal + 3) for place, goal in PAIRS])


def scalar_norm(achieved, desired, info):
    return -float(np.linalg.norm(achieved - desired) > 0.5)


def wrong_for_batches(achieved, desired, info):
    return np.full(achieved.shape[:-1], -float(np.linalg.norm(achieved - desired) > 0.5))


def only_batches(achieved, desired, info):
    return -1.0 * (achieved[:, 0] != desired[:, 0])


def in_place_and_without_info(achieved, desired):
    achieved -= desired
    return -1.0 * (achieved != 0)


@pytest.mark.parametrize("function", [scalar_norm, wrong_for_batches, only_batches, in_place_and_without_info])
def test_compute_reward_may_take_single_goals_or_batches(function):
    class Own(EndlessLine):
        compute_reward = staticmethod(function)

        def reward(self, achieved, desired):
            return -1.0

    assert transitions(filled(Own)) == one_step()


def test_a_vectorised_compute_reward_is_soon_called_once_an_episode():
    calls = []

    class Counted(EndlessLine):
        def compute_reward(self, achieved_goal, desired_goal, info):
            calls.append(achieved_goal.ndim)
            return super().compute_reward(achieved_goal, desired_goal, info)

    filled(Counted, steps=3, rollouts=5)
    assert calls[-12:] == [1] * 6 + [1, 2] * 3  # three steps of three envs, the last with each one's episode


@pytest.mark.parametrize("is_vectorised", [True, False])
def test_compute_reward_gets_each_steps_own_info(is_vectorised):
    class Tolls(EndlessLine):
        def compute_reward(self, achieved_goal, desired_goal, info):
            is_batch = is_vectorised and achieved_goal.ndim == 2
            toll = np.array([each["toll"] for each in info]) if is_batch else info["toll"]
            return toll * super().compute_reward(achieved_goal, desired_goal, info)

    assert transitions(filled(Tolls)) == one_step(lambda place, goal: -(place != goal) * place / 8)


def test_compute_reward_may_read_what_reset_drew():
    class Loaded(EndlessLine):
        def reset(self, **keywords):
            self.start = 10 - self.start
            return super().reset(**keywords)

        def compute_reward(self, achieved_goal, desired_goal, info):
            return (1 + self.start) * super().compute_reward(achieved_goal, desired_goal, info)

    found = transitions(filled(Loaded))
    assert [row for row in found if row[0] < 10] == one_step()
    assert {(row[2] == row[3], row[4]) for row in found if row[0] >= 10} == {(True, 0), (False, -11)}


class Changed(gym.Wrapper):
    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen, self.change(reward, self.env.steps), *rest


class Paying(gym.Wrapper):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return 3 + 3 * self.env.compute_reward(achieved_goal, desired_goal, info)

    def step(self, action):
        seen, _, *rest = self.env.step(action)
        return seen, self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}), *rest


@pytest.mark.parametrize(
    ("make", "reward"),
    [
        (lambda: wrappers.TransformReward(EndlessLine(), lambda r: 4 * r + 1), lambda p, g: 1 - 4 * (p != g)),
        (lambda: Changed(EndlessLine(), lambda r, step: r - step / 4), lambda p, g: -(p != g) - p / 4),
        (lambda: Changed(EndlessLine(goal=2), lambda r, step: 10 * r + 2), lambda p, g: 2 - 10 * (p != g)),
        (lambda: Paying(EndlessLine()), lambda p, g: 3 * (p == g)),
    ],
    ids=["reward wrapper", "added cost", "scaled in step", "own compute_reward"],
)
def test_relabelled_rewards_are_changed_as_the_wrappers_change_real_ones(make, reward):
    assert transitions(filled(make)) == one_step(reward)


def test_relabelled_rewards_are_scaled_and_clipped():
    algorithm = filled(lambda: Paying(EndlessLine()), {"reward": {"scale": 4, "clip": 10}})
    assert transitions(algorithm) == one_step(lambda place, goal: 10 * (place == goal))


def test_rewards_are_normalised_by_the_relabelled_ones_where_the_real_ones_are_all_zero():
    algorithm = filled(lambda: Paying(EndlessLine()), {"reward.normalize": True})
    algorithm.replay_rewards.measure()
    share_paid = (1 / 3 + 1 / 2 + 1) / 3
    assert max(row[4] for row in transitions(algorithm)) == pytest.approx(share_paid**-0.5, rel=0.05)


class EndsAtGoal(Line):
    def ends(self, achieved, desired):
        return bool(achieved == desired)


class SaysItEndsAtGoal(EndsAtGoal):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return self.ends(achieved_goal, desired_goal)


class Crashes(EndlessLine):
    def ends(self, achieved, desired):
        return self.steps == 3


class Unfinished(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("make", "ends"),
    [
        (SaysItEndsAtGoal, at_goal),
        (partial(SaysItEndsAtGoal, goal=3), at_goal),
        (partial(EndsAtGoal, goal=3), at_goal),
        (EndsAtGoal, at_goal),  # it has not succeeded yet
        (partial(Line, goal=2), lambda place, goal: False),
        (partial(Unfinished, goal=2), lambda place, goal: False),
        (Crashes, lambda place, goal: place == 3),
    ],
)
def test_a_relabelled_step_terminates_where_the_env_would_have(make, ends):
    assert transitions(filled(make)) == one_step(ends=ends)


@pytest.mark.parametrize("shows_new_goal_at_once", [True, False])
def test_an_env_may_move_its_goal_when_it_is_reached(shows_new_goal_at_once):
    class Relay(EndlessLine):
        def step(self, action):
            if self.steps == 1:
                self.seen["desired_goal"][0] = 9
            seen, *rest = super().step(action)
            if shows_new_goal_at_once:
                seen["desired_goal"] = np.array([9.0])
            return seen, *rest

    assert transitions(filled(partial(Relay, goal=1))) == one_step()


def test_goals_are_relabelled_behind_wrappers_that_flatten_rescale_or_stack_the_observations():
    def doubled(env):
        return wrappers.TransformObservation(env, lambda seen: {key: 2 * part for key, part in seen.items()}, None)

    assert transitions(filled(lambda: wrappers.FlattenObservation(EndlessLine()))) == one_step()
    twice = [(*(2 * each for each in row[:4]), *row[4:]) for row in one_step()]
    assert transitions(filled(lambda: doubled(EndlessLine()))) == twice
    stacks = [(max(at - 1, 0), at, goal, goal, at, at + 1, goal, goal, *rest) for at, goal, _, _, *rest in one_step()]
    assert transitions(filled(lambda: wrappers.FrameStackObservation(with_new_arrays(), 2))) == stacks


def test_goals_may_be_categories():
    class Places(EndlessLine):
        observation_space = goal_space(gym.spaces.Discrete(10))

        def reset(self, **keywords):
            return {key: int(part[0]) for key, part in super().reset(**keywords)[0].items()}, {}

        def step(self, action):
            seen, *rest = super().step(action)
            return {key: int(part[0]) for key, part in seen.items()}, *rest

        def compute_reward(self, achieved_goal, desired_goal, info):
            return -1.0 * (achieved_goal != desired_goal)

        def reward(self, achieved, desired):
            return -1.0

    found = [(*np.reshape(row[:40], (4, 10)).argmax(1), *row[40:]) for row in transitions(filled(Places))]
    assert sorted(found) == one_step()


def test_goals_far_from_zero_keep_their_precision():
    found = transitions(filled(partial(EndlessLine, start=1e9)))  # each column is stored less its first value
    assert found == [(at, goal - 9, later, goal - 9, *rest) for at, goal, later, _, *rest in one_step()]


def test_the_statistics_of_observations_cover_relabelled_goals():
    algorithm = filled(EndlessLine, {"model.normalize_observations": True})
    goals = np.array([9, 9, 9, 1, 2, 3])
    seen = algorithm.backend.batch(drawn(algorithm)).states[:, 1].unique()
    np.testing.assert_allclose(seen, (goals[3:] - goals.mean()) / goals.std(), rtol=1e-4)


@pytest.mark.parametrize("mode", ["SAME_STEP", "NEXT_STEP", "DISABLED"])
def test_a_vector_env_may_have_goals(mode):
    found = transitions(filled(lambda num_envs: Lines(num_envs, mode)))
    assert found == one_step(lambda place, goal: place if place == goal else -1)


class Masked(EndlessLine):
    def action_masks(self):
        return [self.steps != 1, self.steps != 2]


@pytest.mark.parametrize(("algo", "env"), [("dqn", Masked), ("sac", Reach)])
def test_the_kernels_learn_from_relabelled_batches_as_the_reference_does(algo, env):
    settings = {f"{algo}.hindsight": 0.8, f"{algo}.n_steps": 3, "model.normalize_observations": True}
    pair = [filled(env, settings | {"compiled": compiled}, algo, steps=45, rollouts=2) for compiled in (True, False)]
    pair[1].load_state_dict(pair[0].state_dict())  # the two forms act on other random numbers
    pair[1].policy.load_state_dict(pair[0].policy.state_dict())
    for algorithm in pair:
        assert algorithm.hindsight.has_signal
        algorithm.make_updates(3)
    assert [each.choice.learning for each in pair] == [True, False]
    assert resolve(pair[0].metrics()) == pytest.approx(resolve(pair[1].metrics()), rel=1e-3)
