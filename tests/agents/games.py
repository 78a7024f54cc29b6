"""Tiny PettingZoo envs whose right answers are known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

NUMBER = spaces.Box(-100, 100, (1,))


class Turns(AECEnv):
    """Two agents who alternate. A subclass's `move` returns the rewards of a move and whether the game is over."""

    metadata = {"name": "turns"}  # noqa: RUF012
    possible_agents = ("first", "second")
    seen, actions = NUMBER, spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.actions

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.agent_selection, self.turn = list(self.possible_agents), "first", 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return np.array([self.turn], np.float32)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        other = "second" if mover == "first" else "first"
        self.rewards, is_over = self.move(mover, other, action)
        self.terminations = dict.fromkeys(self.agents, is_over)
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
        self.agent_selection, self.turn = other, self.turn + 1


class Ledger(Turns):
    """Five moves. Move k, counted from 1, pays the mover k and the other agent 10 k."""

    def move(self, mover, other, action):
        return {mover: self.turn + 1, other: 10 * (self.turn + 1)}, self.turn == 4


class Nim(Turns):
    """Take one or two of up to ten stones, and win with the last. The best move leaves a multiple of three."""

    seen = spaces.Dict(observation=spaces.Discrete(11), action_mask=spaces.Box(0, 1, (2,), np.int8))

    def __init__(self, starts=(7, 8, 10), render_mode=None):
        self.starts = starts

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.stones = int(self.rng.choice(self.starts))

    def observe(self, agent):
        return nim_observation(self.stones)

    def move(self, mover, other, action):
        assert action < self.stones
        self.stones -= action + 1
        return {mover: int(not self.stones), other: -int(not self.stones)}, not self.stones

    def render(self):
        return np.full((16, 16, 3), 20 * self.stones, np.uint8)


def nim_observation(stones):
    return {"observation": stones, "action_mask": np.array([stones > 0, stones > 1], np.int8)}


def perfect_nim(observation):
    return max(observation["observation"] % 3 - 1, 0)


class Together(ParallelEnv):
    """Agents who move at once. A subclass's `outcome` returns the rewards, and who is terminated and truncated."""

    metadata = {"name": "together"}  # noqa: RUF012
    possible_agents = ("a", "b")
    seen, actions = NUMBER, spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.actions

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.time, self.secret = 0, int(self.rng.integers(3))
        self.agents = self.joining()
        return {agent: self.observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def joining(self):
        return [] if self.time else list(self.possible_agents)

    def observe(self, agent):
        return np.array([self.time], np.float32)

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        rewards, terminated, truncated = self.outcome(actions)
        present = self.agents + self.joining()
        self.agents = [agent for agent in present if agent not in (*terminated, *truncated)]
        ends = ({agent: agent in group for agent in present} for group in (terminated, truncated))
        return {agent: self.observe(agent) for agent in present}, rewards, *ends, {agent: {} for agent in present}


class Visits(Together):
    """`early` is terminated by step 2, `late` joins after step 1, and step 4 truncates all. Step t pays t x a wage."""

    possible_agents = ("early", "whole", "late")
    wages = (1, 10, 100)

    def joining(self):
        return {0: ["early", "whole"], 1: ["late"]}.get(self.time, [])

    def outcome(self, actions):
        rewards = {agent: self.time * self.wages[self.possible_agents.index(agent)] for agent in actions}
        return rewards, ["early"] * (self.time == 2), list(actions) * (self.time == 4)

    def state(self):
        return np.array([self.time, -self.time], np.float32)


class Split(Together):
    """Both see the same, and are paid only if `a` takes action 0 and `b` action 1."""

    def outcome(self, actions):
        return dict.fromkeys(actions, float(actions == {"a": 0, "b": 1})), list(actions), []


class Watched(Split):
    def state(self):
        return np.array([self.secret], np.float32)


class Mixed(Together):
    """Each agent is paid for a lever as near 0.5 as can be, and for the highest gear that its mask allows."""

    actions = spaces.Dict(gear=spaces.Discrete(3), lever=spaces.Box(-1, 1, (1,)))
    mask = spaces.Dict(gear=spaces.MultiBinary(3))
    seen = spaces.Dict(observation=NUMBER, action_mask=mask)

    def observe(self, agent):
        return {"observation": super().observe(agent), "action_mask": {"gear": np.array([1, 1, 0], np.int8)}}

    def outcome(self, actions):
        assert all(action["gear"] < 2 for action in actions.values())
        return {agent: own["gear"] - abs(own["lever"][0] - 0.5) for agent, own in actions.items()}, list(actions), []


class Hidden(Together):
    """The reward is a secret that only `state()` shows, and action 1 adds 1 if that secret is 2, or else costs 1."""

    def outcome(self, actions):
        bets = sum(actions.values()) * (1 if self.secret == 2 else -1)
        return dict.fromkeys(actions, 3.0 * self.secret + bets), list(actions), []

    def state(self):
        return np.eye(3, dtype=np.float32)[self.secret]


class Signal(Together):
    """The speaker sees a secret and says one of three words. The listener hears it, and must then steer to it."""

    possible_agents = ("speaker", "listener")

    def __init__(self, is_mute=False):
        self.is_mute, self.word = is_mute, 0

    def observation_space(self, agent):
        return spaces.Discrete(3) if agent == "speaker" else spaces.Box(0, 1, (3,))

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "speaker" else spaces.Box(-1, 1, (1,))

    def observe(self, agent):
        return self.secret if agent == "speaker" else np.eye(3, dtype=np.float32)[self.word] * (self.time == 1)

    def outcome(self, actions):
        if self.time == 1:
            self.word = 0 if self.is_mute else actions["speaker"]
            return dict.fromkeys(actions, 0.0), [], []
        return dict.fromkeys(actions, -abs(actions["listener"][0] - (self.secret - 1))), list(actions), []


class Recall(Turns):
    """A shared secret shows on each agent's first turn only, and each is paid for naming it on its third."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.secret = int(self.rng.integers(2))

    def observe(self, agent):
        return np.array([(2 * self.secret - 1) * (self.turn < 2)], np.float32)

    def move(self, mover, other, action):
        return dict.fromkeys(self.agents, float(self.turn >= 4 and action == self.secret)), self.turn == 5
