"""Small `a3c.CompiledEnv`s for the tests, and ways to vary, open and play them."""

import enum
import inspect
import math
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import a3c
from a3c.config.sections import EnvConfig
from a3c.vector import env_source


class Move(enum.IntEnum):
    LEFT, STAY, RIGHT = -1, 0, 1


@dataclass
class Costs:
    step: float = 0.01


COSTS, PRIZES = Costs(), [0, 0.5, 1]


def prize(rng, scale=2):
    return scale * rng.choice(PRIZES, p=(0.5, 0.25, 0.25))


class Walk(a3c.CompiledEnv):
    """Has a Discrete that starts at -1, a mask, metrics, parameters, helpers, and constants of many kinds."""

    observation_space, action_space = Discrete(7), Discrete(3, start=-1)
    state_size, max_episode_steps = 2, 9
    parameters = {"goal": 6, "bonus": 1.0, "tolls": [0.0] * 7}
    metrics = ("is_success", "length")
    HOME = 3

    @staticmethod
    def is_there(state, goal):
        return state[0] == goal

    @staticmethod
    def start(state, rng):
        state[0] += Walk.HOME + rng.integers(2) - rng.integers(0, 3) + rng.choice(2)

    @staticmethod
    def advance(state, action, rng, parameters):
        state[0] += action
        state[1] += action != Move.STAY
        if Walk.is_there(state, parameters.goal):
            return parameters.bonus + prize(rng), True
        return -COSTS.step - parameters.tolls[int(state[0])], False

    @staticmethod
    def observe(state, out):
        out[0] += state[0]

    @staticmethod
    def mask(state, out):
        out[0], out[1], out[2] = state[0] > 0, True, state[0] < 6

    @staticmethod
    def measure(state, out, parameters):
        out[0], out[1] = Walk.is_there(state, parameters.goal), state[1]

    def set_random_bonus(self):
        self.set_parameters(bonus=self.np_random.integers(3))
        self.state[1] = 100


class Glide(a3c.CompiledEnv):
    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (2,))
    state_size, max_episode_steps = 2, 7

    @staticmethod
    def start(state, rng):
        state[:] = rng.uniform(-1, 1, 2)

    @staticmethod
    def advance(state, action, rng):
        state += 0.3 * action + rng.normal(size=2) / 10
        return -math.sqrt((state**2).sum()), state[0] > 1

    @staticmethod
    def observe(state, out):
        out[:] = state


class Paint(a3c.CompiledEnv):
    observation_space, action_space = Box(0, 255, (16, 16), np.uint8), MultiDiscrete([16, 16], start=[0, 1])
    state_size, max_episode_steps = 256, 5

    @staticmethod
    def start(state, rng):
        state[rng.integers(256)] = 7

    @staticmethod
    def advance(state, action, rng):
        state[16 * action[0] + action[1] - 1] += 1
        return 0, False

    @staticmethod
    def observe(state, out):
        for place in np.flatnonzero(state):
            out[place // 16, place % 16] = state[place]


def variant(base=Glide, **changes):
    members = {name: staticmethod(each) if inspect.isfunction(each) else each for name, each in changes.items()}
    return type("Mine", (base,), members)


def opened(env, count=4, **config):
    return env_source(EnvConfig(**config), env).open(count)


def trajectory(envs, steps=40, calls=()):
    """Play random allowed actions, and return all that the batch gave."""
    with closing(envs):
        seen = [deepcopy(envs.reset(5))]
        masks, space = seen[0][1], deepcopy(envs.action_space)
        space.seed(0)
        for number in range(steps):
            if number in calls:
                envs.call(calls[number])
            rows = [None] * envs.count if masks is None else masks.astype(np.int8)
            step = envs.step(np.array([space.sample(row) for row in rows]))
            ended, masks = step.terminated | step.truncated, step.action_masks
            infos = {name: values[ended] for name, values in step.infos.items() if ended.any()}
            seen.append(deepcopy((*step[:4], step.final_observations[ended], masks, infos)))
        return seen
