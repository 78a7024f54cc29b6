"""Envs with goals."""

import copy
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv


def goal_space(part, **others):
    return spaces.Dict(achieved_goal=part, desired_goal=part, **others)


class Line(gym.Env):
    """Moves one place a step whatever the action, for three steps. A step costs 1 unless it reaches the goal."""

    observation_space = goal_space(spaces.Box(-np.inf, np.inf, (1,), np.float64))
    action_space = spaces.Discrete(2)

    def __init__(self, goal=9, start=0, length=3):
        self.first_goal, self.start, self.length = goal, start, length
        self.seen = {"achieved_goal": np.zeros(1), "desired_goal": np.zeros(1)}  # it reuses these arrays
        self.info = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.seen["achieved_goal"][0], self.seen["desired_goal"][0] = self.start, self.start + self.first_goal
        return dict(self.seen), {}

    def step(self, action):
        self.steps += 1
        self.seen["achieved_goal"] += 1
        self.info["toll"] = self.steps / 8
        goals = self.seen["achieved_goal"], self.seen["desired_goal"]
        return dict(self.seen), self.reward(*goals), self.ends(*goals), self.steps == self.length, self.info

    def reward(self, achieved, desired):
        return float(self.compute_reward(achieved, desired, self.info))

    def ends(self, achieved, desired):
        return False

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.5)


class EndlessLine(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return False


def with_new_arrays():
    """Gymnasium's `SyncVectorEnv` and `FrameStackObservation` keep observations without copying them."""
    return gym.wrappers.TransformObservation(EndlessLine(), copy.deepcopy, None)


class Scattered(EndlessLine):
    """Each episode has a stretch of line of its own. With `dies_once`, a file's name, one worker is killed mid-way."""

    def __init__(self, dies_once=None):
        super().__init__(length=7)
        self.dies_once, self.all_steps = dies_once, 0

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.start = 10 * self.np_random.integers(100_000)
        return super().reset()

    def step(self, action):
        self.all_steps += 1
        if self.dies_once and self.all_steps == 45 and not Path(self.dies_once).exists():
            Path(self.dies_once).touch()
            os._exit(1)
        return super().step(action)


class Lines(VectorEnv):
    """A vector env with a `compute_reward` of its own."""

    def __init__(self, num_envs, mode):
        self.inner = SyncVectorEnv([with_new_arrays] * num_envs, autoreset_mode=AutoresetMode[mode])
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode[mode]}
        self.single_observation_space, self.single_action_space = Line.observation_space, Line.action_space

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed, options=options)

    def step(self, actions):
        return self.inner.step(actions)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return float(achieved_goal[0] == desired_goal[0]) - 1 + 8 * info["toll"] * (achieved_goal[0] == desired_goal[0])

    compute_terminated = EndlessLine.compute_terminated


class Bits(gym.Env):
    """Flip one bit a step until all match the goal, as in Andrychowicz et al. (2017)."""

    def __init__(self, bits=12):
        self.observation_space, self.action_space = goal_space(spaces.MultiBinary(bits)), spaces.Discrete(bits)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype=np.int8)
        self.steps = 0
        return self._observation(), {}

    def step(self, action):
        self.bits[action] ^= 1
        self.steps += 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        return self._observation(), reward, not reward, self.steps == len(self.bits), {"is_success": not reward}

    def _observation(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (achieved_goal != desired_goal).any(-1)


class Reach(gym.Env):
    """Steer a point to within 0.1 of a goal in a cube of four dimensions, and keep it there. Only that pays."""

    observation_space = goal_space(spaces.Box(-1, 1, (4,), np.float64))
    action_space = spaces.Box(-1, 1, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.point, self.goal), self.steps = self.np_random.uniform(-0.9, 0.9, (2, 4)), 0
        return {"achieved_goal": self.point, "desired_goal": self.goal}, {}

    def step(self, action):
        self.point, self.steps = (self.point + 0.1 * action).clip(-1, 1), self.steps + 1
        seen, reward = (
            {"achieved_goal": self.point, "desired_goal": self.goal},
            self.compute_reward(self.point, self.goal, {}),
        )
        return seen, float(reward), False, self.steps == 40, {"success": bool(reward)}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.1)
