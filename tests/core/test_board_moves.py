"""Where actions name a board's cells or columns, one small network scores them all."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.config.sections import ModelConfig
from a3c.models.board_moves import Board, MoveScores, find_board
from a3c.vector.spaces import sample_observations
from tests.kernels import helpers

BOARD = spaces.Box(0, 1, (6, 7, 2), np.int8)
GAMES = {
    "columns": (BOARD, 7),
    "cells": (spaces.Box(-1, 3, (3, 5, 6)), 30),
    "cells and a pass": (spaces.Dict(a=spaces.Discrete(3), b=BOARD, c=spaces.Box(-1, 1, (5, 5))), 26),
}


@pytest.mark.parametrize(
    ("observation", "actions", "board"),
    [
        (*GAMES["columns"], Board((), (6, 7, 2), (1, 0), 7)),
        (*GAMES["cells"], Board((), (3, 5, 6), (1, 2), 30)),
        (*GAMES["cells and a pass"], Board(("c",), (5, 5), (0, 1), 25)),
        (BOARD, 4, None),
        (spaces.Box(0, 1, (42,)), 42, None),
    ],
)
def test_which_actions_name_places_on_a_board(observation, actions, board):
    assert find_board(observation, spaces.Discrete(actions)) == board


@pytest.mark.parametrize(("actions", "expected"), [(7, {5: 2}), (43, {1 * 7 + 5: 1, 4 * 7 + 5: 1})])
def test_a_move_is_scored_by_its_own_cells(actions, expected):
    """The one filter reads the centre of its window, so a move's score counts the stones on its cells."""
    scores = MoveScores(find_board(BOARD, spaces.Discrete(actions)), 1)
    scores.convolution.filters.weight.data = torch.eye(98)[None, 2 * 24 + 1]
    for layer in (scores.hidden, scores.score):
        torch.nn.init.ones_(layer.weight)
    grid = torch.zeros(1, 6, 7, 2)
    grid[0, [1, 4], 5, 1] = grid[0, 2, 2, 0] = 1
    assert scores(torch.full((1, actions), 10.0), grid)[0].tolist() == [10 + expected.get(a, 0) for a in range(actions)]


def test_actions_that_name_no_place_are_refused():
    with pytest.raises(a3c.InputError, match=r"move_filters: Discrete\(4\) has no action for each cell or column"):
        a3c.ActorCritic(BOARD, spaces.Discrete(4), ModelConfig(grid_filters=2, move_filters=2))


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize(
    ("algo", "model"),
    [
        ("ppo", {"hidden": [7], "normalize_observations": True}),
        ("a3c", {"hidden": [], "shared": True}),
        ("a2c", {"hidden": [], "recurrent": "gru", "recurrent_size": 5}),
    ],
)
def test_the_kernels_learn_as_the_reference_does(monkeypatch, name, algo, model):
    monkeypatch.setitem(helpers.OBSERVATIONS, name, GAMES[name][0])
    monkeypatch.setitem(helpers.ACTIONS, name, spaces.Discrete(GAMES[name][1]))
    make_env, model = partial(helpers.Random, name, name, masked=True), model | {"grid_filters": 3, "move_filters": 5}
    settings = {"algo": algo, "model": model, "optim.eps": 0.02, "optim.lr": 0.003}
    compiled, reference = helpers.both_forms(settings, make_env().spaces)
    helpers.assert_same_updates(compiled, reference, helpers.rollouts(reference, make_env, 9, 5, 2))


@pytest.mark.parametrize("name", GAMES)
def test_the_kernels_act_as_the_reference_does(name):
    (space, actions), config = GAMES[name], ModelConfig(grid_filters=3, move_filters=5, normalize_observations=True)
    model = helpers.shake(a3c.ActorCritic(space, spaces.Discrete(actions), config))
    torch.nn.init.zeros_(model.policy_head.weight)
    seen = sample_observations(space, 40, np.random.default_rng(0))
    compiled, reference = (a3c.Policy(model, compiled=form).act(seen)[0].tolist() for form in (True, False))
    assert compiled == reference
    assert len(set(compiled)) > 2


class Gap(gym.Env):
    """One step: play between the two stones. In training they never lie in the last three rows."""

    observation_space, action_space = spaces.Box(0, 1, (8, 8), np.int8), spaces.Discrete(64)

    def __init__(self, rows=(0, 5)):
        self.rows = rows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        y, x, board = self.np_random.integers(*self.rows), self.np_random.integers(1, 7), np.zeros((8, 8), np.int8)
        board[y, [x - 1, x + 1]], self.gap = 1, 8 * y + x
        return board, {}

    def step(self, action):
        return np.zeros((8, 8), np.int8), float(action == self.gap), True, False, {}


@pytest.mark.parametrize("filters", [8, 0])
def test_a_pattern_is_known_where_it_was_never_seen_but_not_by_a_dense_head(tmp_path, filters):
    settings = {"total_steps": 16_384, "run_dir": tmp_path, "workers.count": 0, "log.console": False}
    a3c.train(settings | {"algo": "ppo", "model.move_filters": filters, "eval.time_share": 0}, env=Gap)
    score = a3c.evaluate(tmp_path, env=partial(Gap, (5, 8)), episodes=100)["mean_reward"]
    assert score > 0.9 if filters else score < 0.1
