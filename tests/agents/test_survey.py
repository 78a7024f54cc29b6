"""What a run finds out about a game before it trains: the contract, the teams and the policies."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.classic.rps import rps

import a3c
from a3c.agents.rivalry import teams_in
from tests.agents import games
from tests.agents.test_batch import opened


def changed(base, **methods):
    return type(base.__name__, (base,), methods)


def keeps_the_dead(self, actions):
    result, self.agents = games.Split.step(self, actions), ["a", "b"]
    return result


def drops_silently(self, actions):
    observations, rewards, _, truncations, infos = games.Split.step(self, actions)
    return observations, rewards, truncations, truncations, infos


def never_clears(self, action):
    owed = self._cumulative_rewards[mover := self.agent_selection]
    games.Ledger.step(self, action)
    if action is not None:
        self._cumulative_rewards[mover] += owed


def ends_at_once(self, action):
    games.Ledger.step(self, action)
    self.agents = [] if self.terminations["first"] else self.agents


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (changed(games.Split, possible_agents=()), "possible_agents must list"),
        (changed(games.Split, joining=lambda self: ["a", "c"]), "'c' is playing, but possible_agents"),
        (changed(games.Split, reset=lambda self: None), "reset must take the arguments seed"),
        (changed(games.Split, reset=lambda self, seed: games.Split.reset(self, seed)[0]), "reset must return"),
        (changed(games.Split, step=lambda self, actions: games.Split.step(self, actions)[:4]), "step must return"),
        (changed(games.Split, step=keeps_the_dead), "must remove it from `agents`"),
        (changed(games.Split, step=drops_silently), "before it was shown as terminated"),
        (changed(games.Split, outcome=lambda self, _: ({"a": 0}, "ab", [])), "b acted, but the rewards"),
        (changed(games.Split, outcome=lambda self, _: ({"a": 0, "b": np.nan}, "ab", [])), "reward of b must be"),
        (changed(games.Split, observe=lambda self, agent: np.zeros(2)), "observation of a does not have the shape"),
        (changed(games.Split, action_space=lambda self, agent: 2), "same Gymnasium space"),
        (changed(games.Ledger, step=never_clears), "gives second a reward of 42, but .* add up to 32"),
        (changed(games.Ledger, _was_dead_step=lambda self, action: None), r"step\(None\) must remove second"),
        (changed(games.Ledger, step=ends_at_once), "before it was shown as terminated"),
        (changed(games.Nim, observe=lambda self, agent: games.nim_observation(0)), "mask is all false"),
    ],
)
def test_a_breach_of_the_contract_is_named_before_training(tmp_path, env, words):
    with pytest.raises(a3c.InputError, match=words):
        a3c.train({"run_dir": tmp_path / "run"}, env)
    assert not (tmp_path / "run").exists()


def rewards_of(draw, count=100):
    rng = np.random.default_rng(0)
    return [np.array(draw(rng), float) for _ in range(count)]


def chase(rng):
    """Three hunters share rare catches, which cost the prey less than its own wandering does."""
    catches = 10.0 * (rng.random(25) < 0.02)
    return np.c_[catches, catches, catches, -catches - rng.exponential(2) * rng.random(25)]


@pytest.mark.parametrize(
    ("draw", "teams"),
    [
        (lambda rng: [[0, 0], rng.permutation([1, -1])], [[0], [1]]),
        (lambda rng: [*np.zeros((20, 3)), rng.permutation([1, 0, 0])], [[0], [1], [2]]),
        (lambda rng: [rng.choice([1, -1]) * np.array([1, -1, 1, -1])], [[0, 2], [1, 3]]),
        (chase, [[0, 1, 2], [3]]),
        (lambda rng: rng.normal(size=(9, 1)) + 0.3 * rng.normal(size=(9, 3)), [[0, 1, 2]]),
        (lambda rng: rng.normal(size=(25, 12)).cumsum(0), [list(range(12))]),
        (lambda rng: np.zeros((5, 2)), [[0, 1]]),
        (lambda rng: np.eye(2) + 0.1 * rng.normal(size=(2, 2)), [[0, 1]]),
    ],
    ids=["zero-sum", "one prize", "doubles", "chase", "shared", "independent", "no reward", "paid in turn"],
)
def test_teams_follow_the_rewards_of_random_play(draw, teams):
    assert teams_in(rewards_of(draw)) == teams


def test_a_few_zero_sum_games_are_enough():
    assert teams_in([np.zeros((3, 2)), np.array([[0, 0], [1.0, -1]])]) == [[0], [1]]


@pytest.mark.parametrize(
    ("game", "setting", "policies"),
    [
        (games.Visits, "auto", [("early", "whole", "late")]),
        (games.Visits, "separate", [("early",), ("whole",), ("late",)]),
        (games.Visits, [["*e"]], [("whole", "late"), ("early",)]),
        (games.Signal, "auto", [("speaker",), ("listener",)]),
    ],
)
def test_agents_share_a_policy_by_their_spaces_or_as_the_key_says(game, setting, policies):
    assert [role.agents for role in opened(game, agents__policies=setting).roster.roles] == policies


@pytest.mark.parametrize(
    ("game", "overrides", "words"),
    [
        (games.Signal, {"agents.policies": "together"}, "speaker and listener have different spaces"),
        (games.Split, {"agents.teams": [["a"], ["c"]]}, "no agent is called c; the env has a, b"),
        (games.Split, {"agents.teams": [["a"], ["*"]]}, "a is in two groups"),
        (games.Split, {"agents.opponent": "random"}, "all one team"),
        (games.Nim, {"agents.opponent": "nowhere"}, "not random, a module:function"),
        (games.Nim, {"imitation.policy": games.perfect_nim}, "only in an env with one agent"),
        (games.Split, {"agents.critic_state": True}, "has no state"),
        (games.Hidden, {"agents.critic_state": True, "algo": "dqn"}, "dqn builds a network of its own"),
        (games.Hidden, {"agents.critic_state": True, "model.shared": True}, "shares the policy's layers"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(game, overrides, words):
    with pytest.raises(a3c.InputError, match=words):
        opened(game, **overrides)


def test_a_list_in_the_observation_is_refused():
    seen = spaces.Dict(own=games.NUMBER, others=spaces.Sequence(games.NUMBER))
    with pytest.raises(a3c.InputError, match=r"observation\['others'\] of a is a Sequence"):
        opened(changed(games.Split, seen=seen))


def test_turns_are_joined_only_where_no_agent_sees_the_earlier_moves_of_its_cycle():
    assert opened(lambda: rps.env(max_cycles=2)).sources.maker.joins_turns
    boastful = changed(games.Recall, metadata={"is_parallelizable": True}, observe=games.Turns.observe)
    assert not opened(boastful).sources.maker.joins_turns


def test_keys_for_agents_get_a_warning_where_they_have_no_effect(configure, settings, caplog):
    a3c.train(configure({"agents.pool_size": 3, "total_steps": 64, "eval.time_share": 0}))
    assert "agents.pool_size has no effect, because the env has only one agent" in caplog.text
    a3c.train(settings("Split", 256, agents__pool_size=3))
    assert "agents.pool_size has no effect, because the agents are one team" in caplog.text
