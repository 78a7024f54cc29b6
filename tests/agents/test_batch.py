"""What the algorithms are shown of a game, against hand calculations."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from pettingzoo.utils import parallel_to_aec

import a3c
from a3c.agents.task import AgentsTask
from a3c.algorithms.on_policy.returns import GAE, td_errors
from a3c.vector.agents.batch import SET_POOL
from a3c.vector.calls import EnvCall
from a3c.vector.spaces import CRITIC_KEY
from tests.agents import games


@pytest.fixture(autouse=True)
def always_named(monkeypatch):
    """These tests tell the agents apart by the index that their policy is shown."""
    monkeypatch.setattr("a3c.vector.agents.lineups.UNNAMED_SHARE", 0)


def opened(factory, **overrides):
    task = AgentsTask(a3c.load_config(None, {key.replace("__", "."): value for key, value in overrides.items()}))
    task.open(factory)
    task.close()
    return task


def episodes_in(source, count, steps, action=0):
    """Returns each finished episode as the agent's index, what it saw, its rewards, its end, and its last view."""
    found = []
    with closing(source.open(count)) as batch:
        shown, current = batch.reset(0)[0], [[] for _ in range(count)]
        for _ in range(steps):
            agents, seen = shown["agent"].tolist(), shown["observation"][:, 0].tolist()
            step = batch.step(np.full(count, action))
            shown = step.observations
            for column, moves in enumerate(current):
                moves.append((agents[column], seen[column], step.rewards[column]))
                if step.terminated[column] or step.truncated[column]:
                    agent, views, rewards = zip(*moves, strict=True)
                    assert len(set(agent)) == 1
                    end = "terminated" if step.terminated[column] else "truncated"
                    found.append((agent[0], views, rewards, end, step.final_observations["observation"][column, 0]))
                    moves.clear()
    return found


def test_a_move_is_paid_all_that_arrives_until_the_agents_next_turn():
    found = Counter(episodes_in(opened(games.Ledger).source, 3, 30))
    # The second agent's 10 from move 1 comes before it has acted, so no move of its own earned that.
    first, second = (0, (0, 2, 4), (1 + 20, 3 + 40, 5), "terminated", 5), (1, (1, 3), (2 + 30, 4 + 50), "terminated", 5)
    assert set(found) == {first, second}
    assert abs(found[first] - found[second]) <= 3


def test_the_returns_of_turn_based_play_are_discounted_by_an_agents_own_moves():
    task = opened(games.Ledger)
    spaces = task.source.probe().spaces
    worker = a3c.Worker(a3c.ActorCritic(spaces.observation, spaces.action), task.source, envs=1, steps=5)
    worker.open(0)
    rollout, *entries = worker.produce(worker.empty_rollout())
    worker.close()
    zeros = np.zeros_like(rollout.rewards)
    returns, _ = GAE(0.5, 1)(td_errors(rollout.rewards, zeros, zeros, rollout.terminated, 0.5), rollout.done, zeros)
    assert returns[:, 0].tolist() == [21 + 43 / 2 + 5 / 4, 43 + 5 / 2, 5, 32 + 54 / 2, 54]
    assert [entry for entry in entries if isinstance(entry, a3c.TotalReward)] == [(69, 3), (86, 2)]


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("factory", [games.Visits, lambda: parallel_to_aec(games.Visits())], ids=["parallel", "aec"])
def test_an_agent_that_leaves_or_joins_has_an_episode_of_its_own(factory, count):
    assert set(episodes_in(opened(factory).source, count, 40)) == {
        (0, (0, 1), (1, 2), "terminated", 2),
        (1, (0, 1, 2, 3), (10, 20, 30, 40), "truncated", 4),
        (2, (1, 2, 3), (200, 300, 400), "truncated", 4),
    }


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (games.Ledger, {(0, (0, 2), (21, 43), "truncated", 4), (1, (1, 3), (32, 4), "truncated", 4)}),
        (
            games.Visits,
            {
                (0, (0, 1), (1, 2), "terminated", 2),
                (1, (0, 1), (10, 20), "truncated", 2),
                (2, (1,), (200,), "truncated", 2),
            },
        ),
    ],
)
def test_a_time_limit_truncates_every_agent_with_what_it_is_owed(factory, expected):
    assert set(episodes_in(opened(factory, env__kwargs={"max_episode_steps": 2}).source, 2, 20)) == expected


def test_evaluate_gives_each_agent_all_its_rewards(settings):
    returns = {game: a3c.evaluate(a3c.train(settings(game, 256)).run_dir)["returns"] for game in ("Ledger", "Visits")}
    assert returns["Ledger"] == {"first": 1 + 20 + 3 + 40 + 5, "second": 10 + 2 + 30 + 4 + 50}
    assert returns["Visits"] == {"early": 3, "whole": 100, "late": 900}


def test_the_critic_is_shown_the_state_of_each_turn_and_of_a_truncation():
    with closing(opened(games.Visits).source.open(3)) as batch:
        batch.reset(0)
        truncations = 0
        for _ in range(12):
            step = batch.step(np.zeros(3, int))
            assert (step.observations[CRITIC_KEY] == step.observations["observation"] * [1, -1]).all()
            assert (step.final_observations[CRITIC_KEY][step.truncated] == [4, -4]).all()
            truncations += step.truncated.sum()
    assert truncations


def test_agents_that_move_at_once_share_games():
    made = []
    source = opened(lambda: made.append(env := games.Split()) or env).source
    made.clear()
    assert len(episodes_in(source, 6, 10)) == 60
    assert len(made) == 3


class Stubborn:
    def __init__(self, action):
        self.action = action

    def seeded(self, seed):
        return self

    def act(self, seats):
        return [self.action] * len(seats)


class Echo(games.Turns):
    """The second agent's observation is the first's action, and the first agent's last is the second's."""

    actions = games.spaces.Discrete(100)

    def observe(self, agent):
        return np.array([self.said if self.turn else -1], np.float32)

    def move(self, mover, other, action):
        self.said = action
        return dict.fromkeys(self.agents, 0), self.turn == 1


def says_77(observation):
    return 77


def test_opponents_are_met_in_their_shares():
    task = opened(
        Echo, agents__teams="separate", agents__opponent=says_77, agents__opponent_share=0.2, agents__pool_share=0.75
    )
    heard = Counter()
    with closing(task.source.open(4)) as batch:
        batch.reset(0)
        batch.call(EnvCall.of(SET_POOL, ([Stubborn(11), Stubborn(22)],), {}))
        for _ in range(400):
            heard.update(batch.step(np.zeros(4, int)).observations["observation"][:, 0].tolist())
    games_as_second = heard.total() - heard[-1]
    assert [heard[action] / games_as_second for action in (77, 11, 22)] == pytest.approx([0.2, 0.3, 0.3], abs=0.05)


def test_an_env_call_reaches_games_that_are_opened_later():
    class Raised(games.Visits):
        def set_wages(self, wages):
            self.wages = wages

    with closing(opened(Raised).source.open(4)) as batch:
        batch.reset(0)
        batch.call(EnvCall.of("set_wages", ((0, 0, 0),), {}))
        batch.reset(0)
        assert not any(batch.step(np.zeros(4, int)).rewards.any() for _ in range(30))


def test_a_policy_whose_agents_never_move_is_named():
    class Absent(games.Split):
        possible_agents = ("a", "b", "ghost")

        def joining(self):
            return [] if self.time else ["a", "b"]

    assert {episode[0] for episode in episodes_in(opened(Absent).source, 2, 10)} == {0, 1}
    task = opened(Absent, agents__policies=[["ghost"]])
    with pytest.raises(a3c.InputError, match="none of ghost got to move"):
        task.source.probe()
