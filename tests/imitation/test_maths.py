"""The students' losses and targets, the anchor's rule, and the verdicts, against hand calculations."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.algorithms import algorithm_class
from a3c.algorithms.imitation.episodes import Episodes
from a3c.algorithms.imitation.minibatches import Minibatches
from a3c.models.distributions import distribution_for
from a3c.training.imitation.anchor import Anchor
from a3c.training.imitation.scoring import TeacherScore
from a3c.vector.actions import split_action, stack_actions
from tests.tiny_envs import ACTIONS

MIXED = spaces.Dict(job=spaces.Discrete(3, start=2), more=spaces.Tuple([spaces.Box(1, 5, (2,)), spaces.MultiBinary(2)]))
ODD_BOXES = [spaces.Box(-np.inf, np.inf, (2, 2)), spaces.Box(3, np.inf, ()), spaces.Box(0, 9, (2,), np.int64)]
SEEN, CHOICES = spaces.Box(-9, 9, (1,)), spaces.Discrete(3)
EPISODES = Episodes(
    observations=np.arange(5, dtype=np.float32)[:, None],
    actions=np.array([0, 1, 2, 0, 1]),
    masks=np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]], np.bool_),
    rewards=np.array([1, 2, 3, 4, 5], np.float32),
    terminated=np.array([0, 1, 0, 0, 0], np.bool_),
    done=np.array([0, 1, 0, 0, 1], np.bool_),
    final_observations=np.array([[8], [9]], np.float32),
)


def student_of(algo, acted=CHOICES, **settings):
    config = a3c.load_config(None, {"algo": algo, "loss.gamma": 0.5, "dqn.buffer_size": 9} | settings)
    algorithm = algorithm_class(algo).build(config, a3c.Spaces(SEEN, acted, acted is CHOICES), a3c.RunContext())
    return algorithm.student_class()(algorithm)


@pytest.mark.parametrize(
    "space", [*(space for space, _ in ACTIONS.values()), *ODD_BOXES, spaces.Tuple(ODD_BOXES), MIXED], ids=str
)
def test_from_env_undoes_to_env(space):
    space.seed(0)
    distribution, actions = distribution_for(space), stack_actions(space, [space.sample() for _ in range(20)])
    drawn = distribution.from_env(actions)
    assert (drawn.shape[1:], drawn.dtype) == distribution.action_spec
    for again, first in zip(
        *(split_action(space, each) for each in (distribution.to_env(drawn), actions)), strict=True
    ):
        np.testing.assert_allclose(again, first, atol=1e-5)


def test_the_critics_targets_bootstrap_only_where_an_episode_was_truncated():
    student = student_of("ppo")
    last = student.policy(torch.tensor([[9.0]]))[1].item()
    expected = [1 + 2 / 2, 2, 3 + 4 / 2 + 5 / 4 + last / 8, 4 + 5 / 2 + last / 4, 5 + last / 2]
    assert student.returns(Minibatches(student.policy, EPISODES, student.rng)) == pytest.approx(expected)


def test_the_rewards_are_scaled_by_the_running_returns_of_each_episode():
    student = student_of("ppo", **{"reward.normalize": True})
    student.observe(EPISODES)
    assert student.policy.return_moments.variance.item() == pytest.approx(np.var([1, 2.5, 3, 5.5, 7.75]))


def test_the_cloning_loss_is_the_cross_entropy_less_a_share_of_the_entropy():
    outputs, masks = torch.tensor([[math.log(3), 0, 5]]), torch.tensor([[True, True, False]])
    entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    loss = student_of("ppo").cloning_loss(outputs, torch.tensor([1]), masks)
    assert loss.item() == pytest.approx(-math.log(0.25) - 0.25 * entropy)


def test_cloning_moves_the_means_of_continuous_actions_and_holds_their_noise():
    student = student_of("ppo", spaces.Box(-1, 1, (1,)), **{"model.log_std_init": -1})
    outputs = torch.tensor([[0.5, -3.0]], requires_grad=True)
    (student.cloning_loss(outputs, torch.tensor([[0.25]]), None) + student.noise_loss(outputs)).backward()
    assert outputs.grad[0].tolist() == pytest.approx([(0.5 - 0.25) / math.exp(-2), 2 * (-3 + 1)])


def test_the_margin_loss_counts_only_allowed_actions_that_come_within_the_margin():
    outputs = torch.tensor([[2.0, 1.5, 9, 0, 0], [2.0, 0.5, 9, 0, 0]])
    masks = torch.tensor([[True, True, False]] * 2)
    assert student_of("dqn").cloning_loss(outputs, torch.tensor([0, 0]), masks).item() == pytest.approx(0.5 / 2)


def test_a_teachers_steps_are_replayed_with_their_next_states_and_masks():
    student = student_of("dqn")
    student.observe(EPISODES)
    student.observe(EPISODES.labelled(EPISODES.actions))  # these have no rewards, so they are not stored
    rows = [[0, 0, 1, 1, 1], [1, 1, 8, 2, 0], [2, 2, 3, 3, 1], [3, 0, 4, 4, 1], [4, 1, 9, 5, 1]]
    assert student.algorithm.replay.data[: student.algorithm.replay.count].tolist() == rows
    assert (student.algorithm.next_masks.data[[0, 2, 3, 4]] == EPISODES.masks[[1, 3, 4, 4]]).all()


def test_a_sequence_that_begins_within_an_episode_has_the_state_of_its_earlier_steps():
    student = student_of("ppo", **{"model.recurrent": "gru"})
    policy, state, expected = student.policy, None, []
    for observation, is_done in zip(EPISODES.observations, EPISODES.done, strict=True):
        _, value, state = policy(torch.from_numpy(observation[None]), state)
        expected.append(value.item())
        state = None if is_done else state
    steps, rollout = Minibatches(policy, EPISODES, student.rng).rollout()
    assert not rollout.episode_starts.all()
    assert policy.unroll(rollout)[0].values.tolist() == pytest.approx(np.take(expected, steps.ravel()), abs=1e-5)


def test_rehearsing_takes_one_thread_and_gives_the_others_back():
    student, seen, before = student_of("ppo"), [], torch.get_num_threads()
    student.study(EPISODES)
    student.policy.policy_head.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    torch.set_num_threads(2)
    student.rehearse()
    seen.append(torch.get_num_threads())
    torch.set_num_threads(before)
    assert seen == [1, 2]


def test_a_sample_keeps_episodes_in_one_piece():
    samples = {tuple(EPISODES.sample(90, np.random.default_rng(seed)).observations.ravel()) for seed in range(9)}
    assert samples == {(0, 1, 2), (2, 3, 4)}


def test_the_anchor_lets_go_of_a_good_agent_pulls_a_fallen_one_and_fades():
    pulls, tracker = [], a3c.RewardTracker()
    student = SimpleNamespace(most_rehearsals=1, rehearse=lambda: pulls.append(1))
    student.algorithm = SimpleNamespace(context=a3c.RunContext())
    anchor = Anchor(student, [9, 11] * 4, until=0.5)

    def pulls_after(reward, progress=0.0):
        pulls.clear()
        for _ in range(0 if reward is None else 8):
            tracker.add(a3c.TotalReward(reward))
        anchor.pull(64, progress, tracker)
        return len(pulls)

    assert [pulls_after(reward) for reward in (None, 12, 9.5, 10, 10, 10, 5, 5)] == [16, 8, 4, 2, 1, 0, 16, 64]
    assert pulls_after(5, progress=0.375) == 16


@pytest.mark.parametrize(
    ("gaps", "verdict", "matches"),
    [
        ([0, 0, 0, 0, 0], "level", True),
        ([9, 10, 11, 9, 10], "better", True),
        ([-9, -10, -11, -9, -10], "worse", False),
        ([-1, -1, -1, -1, -1], "level", True),
        ([-90, 10, -60, 20, 0], "level", False),
        ([5, -5], "unclear", True),
    ],
)
def test_a_rival_is_judged_by_its_gaps_on_the_same_episodes(gaps, verdict, matches):
    teacher = TeacherScore([0, 100, 200, 50, 150], is_paired=True)
    returns = [own + gap for own, gap in zip(teacher.returns, gaps, strict=False)]
    assert (teacher.verdict_on(returns), teacher.is_matched_by(returns)) == (verdict, matches)
