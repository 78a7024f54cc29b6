"""The n-step returns that a batch holds, against hand calculations."""

import numpy as np
import pytest
import torch

from a3c.algorithms.base import resolve
from a3c.tracking.checkpoints import copied
from a3c.training.resolving import dry_run
from tests.episodic.helpers import build
from tests.offpolicy.helpers import SPACES, box_rollout

# Column 0 runs on, column 1 terminates at step 1, and column 2 is truncated at step 1.
REWARDS = [[1, 1, 1], [2, 2, 2], [4, 4, 4], [8, 8, 8]]
ENDS = {"terminated": [(1, 1)], "truncated": [(1, 2)]}


def build_sac(n_steps, settings=()):
    sac = {"n_steps": n_steps, "batch": 4, "random_steps": 0, "buffer_size": 100}
    return build({"algo": "sac", "model.hidden": [8], "loss.gamma": 0.5, "sac": sac} | dict(settings), SPACES)


def batch_of(sac):
    """For each stored transition: its state (t, b), the state that is bootstrapped from, the reward, the discount."""
    rows = sac.replay.numbers() % len(sac.replay.data)
    batch = sac.backend.batch(sac.n_step_returns.starting_at(rows, sac.learning_rewards))
    return torch.column_stack([batch.states, batch.next_states, batch.rewards, batch.discounts]).tolist()


def test_a_return_ends_with_its_episode_or_its_rollout_and_only_a_termination_stops_the_bootstrap():
    sac = build_sac(3)
    for _ in range(2):  # the second rollout must not continue the first
        sac.remember(box_rollout(REWARDS, **ENDS))
    assert batch_of(sac) == 2 * [
        [0, 0, 3, 0, 1 + 2 / 2 + 4 / 4, 1 / 8],
        [0, 1, -1, -1, 1 + 2 / 2, 0],
        [0, 2, -1, -1, 1 + 2 / 2, 1 / 4],
        [1, 0, 4, 0, 2 + 4 / 2 + 8 / 4, 1 / 8],
        [1, 1, -1, -1, 2, 0],
        [1, 2, -1, -1, 2, 1 / 2],
        *([2, column, 4, column, 4 + 8 / 2, 1 / 4] for column in range(3)),
        *([3, column, 4, column, 8, 1 / 2] for column in range(3)),
    ]


@pytest.mark.parametrize("capacity", [5, 13, 17])
def test_returns_are_the_same_where_the_buffer_wraps_around_and_rollouts_differ_in_width(capacity):
    large, small = build_sac(3), build_sac(3, {"sac.buffer_size": capacity})
    for rollout in (box_rollout(REWARDS, **ENDS), box_rollout([[3, 5], [7, 9], [6, 2]]), box_rollout(REWARDS, **ENDS)):
        large.remember(rollout)
        small.remember(rollout)
        assert batch_of(small) == batch_of(large)[-capacity:]


def test_each_reward_is_scaled_and_clipped_before_they_are_summed():
    sac = build_sac(2, {"reward": {"scale": 2, "clip": 3}})
    sac.remember(box_rollout([[1], [2], [-4]]))
    assert [row[4] for row in batch_of(sac)] == [2 + 3 / 2, 3 - 3 / 2, -3]


@pytest.mark.parametrize("steps", [2, 3])
def test_an_n_that_no_rollout_can_hold_is_reported(configure, caplog, steps):
    dry_run(configure({"env.id": "Pendulum-v1", "algo": "sac", "sac.n_steps": 3, "rollout.steps": steps}), False)
    assert ("sac.n_steps counts as 2" in caplog.text) == (steps == 2)


def test_a_resumed_run_may_change_n():
    rollout, algorithm = box_rollout([[1], [2], [4]]), build_sac(3)
    algorithm.remember(rollout)
    for n_steps in (1, 2):
        state, algorithm = copied(algorithm.state_dict()), build_sac(n_steps)
        algorithm.load_state_dict(state)
        algorithm.remember(rollout)
    assert [row[4] for row in batch_of(algorithm)] == [2, 4, 4, 1, 2, 4, 2, 4, 4]


@pytest.mark.parametrize("compiled", [True, False])
def test_the_critics_targets_are_these_returns(compiled):
    sac = build_sac(3, {"compiled": compiled, "sac.temperature": 1e-30})
    for parameter in sac.target_critics.parameters():
        parameter.zero_()
    sac.target_critics.bias1.fill_(16)
    sac.remember(box_rollout(REWARDS, **ENDS))
    sac.learn_from(np.arange(3)[None])
    assert resolve(sac.metrics())["train/batch_rewards"] == pytest.approx(np.mean([3 + 16 / 8, 2, 2 + 16 / 4]))
