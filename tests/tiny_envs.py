"""Envs whose best return is known."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Constant(gym.Env):
    """Reward 1 for five steps, then a time limit or a true end. Nothing tells the steps apart."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == 5
        return np.ones(1, np.float32), 1.0, ended and self.terminates, ended and not self.terminates, {}


class Counter(Constant):
    """Shows its step in a buffer that it reuses, as some envs do."""

    def reset(self, *, seed=None, options=None):
        self.buffer = getattr(self, "buffer", np.zeros(1, np.float32))
        self.buffer[:] = self.steps = 0
        return self.buffer, {}

    def step(self, action):
        _, *rest, _ = super().step(action)
        self.buffer[:] = self.steps
        return self.buffer, *rest, {"total_profit": 7.0, "curr_profit": 2.0}


def _image(bit, shape):
    return np.full(shape, 255 * bit, np.uint8)


OBSERVATIONS = {
    "vector": (spaces.Box(-1, 1, (2,), np.float64), lambda bit: np.array([2.0 * bit - 1, 0])),
    "offset": (spaces.Box(0, 2000, (1,)), lambda bit: np.array([1000 + bit / 10], np.float32)),
    "discrete": (spaces.Discrete(2, start=5), lambda bit: 5 + bit),
    "multidiscrete": (spaces.MultiDiscrete([2, 3]), lambda bit: np.array([bit, 2])),
    "multibinary": (spaces.MultiBinary(2), lambda bit: np.array([bit, 1 - bit], np.int8)),
    "image": (spaces.Box(0, 255, (16, 16, 3), np.uint8), lambda bit: _image(bit, (16, 16, 3))),
    "dict": (
        spaces.Dict(
            {"a.b": spaces.Box(-1, 1, ()), "inner": spaces.Dict(bit=spaces.Discrete(2)), "z": spaces.Box(0, 1, (2,))}
        ),
        lambda bit: {"z": np.zeros(2), "a.b": 0.5, "inner": {"bit": bit}},
    ),
}
ACTIONS = {
    "discrete": (spaces.Discrete(3, start=-1), lambda bit: bit),
    "multidiscrete": (spaces.MultiDiscrete([2, 3], start=[0, 1]), lambda bit: [bit, 3 - bit]),
    "multibinary": (spaces.MultiBinary(2), lambda bit: [bit, 1 - bit]),
    "box": (spaces.Box(10, 14, (1,)), lambda bit: [11 + 2 * bit]),
}


class Identity(gym.Env):
    """One step: answer the hidden bit that the observation shows. A blind agent earns at most 0.5."""

    def __init__(self, observation="vector", action="discrete", blind=False):
        self.observation_space, self.show = OBSERVATIONS[observation]
        self.action_space, self.answer = ACTIONS[action]
        self.blind = blind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.random() < 0.5)
        return self.show(0 if self.blind else self.bit), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = max(0.0, 1.0 - float(np.abs(np.subtract(action, self.answer(self.bit))).max()))
        return self.show(0), reward, True, False, {}


class Memory(gym.Env):
    """A cue, two blank steps, then the question. Without memory the best mean return is 0."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.random() < 0.5), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == 3
        reward = (1.0 if action == self.cue else -1.0) if ended else 0.0
        return np.array([0, self.steps == 2], np.float32), reward, ended, False, {}


class Masked(gym.Env):
    """Raises when a masked action is taken. The mask cannot be seen in the observation."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, action="discrete"):
        kinds = {"multidiscrete": spaces.MultiDiscrete([4, 4]), "multibinary": spaces.MultiBinary(4)}
        self.action_space = kinds.get(action, spaces.Discrete(4))

    def _draw(self):
        self.mask = self.np_random.permutation([1, 1, 0, 0]).astype(np.int8)
        both = isinstance(self.action_space, spaces.MultiDiscrete)
        return {"action_mask": (self.mask, self.mask) if both else self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), self._draw()

    def step(self, action):
        chosen = np.flatnonzero(action) if isinstance(self.action_space, spaces.MultiBinary) else action
        if not np.all(self.mask[chosen]):
            raise AssertionError("a masked action was taken")
        return np.zeros(1, np.float32), float(np.sum(action)), self.np_random.random() < 0.2, False, self._draw()


class Faulty(Constant):
    """Misbehaves at its 20th step: always, or with `once` only in the process that first creates that file."""

    def __init__(self, fault, once=None):
        super().__init__()
        self.fault, self.once, self.age = fault, once, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.age += 1
        if self.age != 20:
            return observation, reward, *rest
        if self.once:
            try:
                Path(self.once).touch(exist_ok=False)
            except FileExistsError:
                return observation, reward, *rest
        match self.fault:
            case "raise":
                raise ZeroDivisionError("the env's own complaint")
            case "kill":
                os.kill(os.getpid(), 9)
            case "hang":
                time.sleep(600)
            case "hang_holding_gil":
                sum(range(10**13))
            case "nan_observation":
                observation[0] = np.nan
            case "inf_reward":
                reward = np.inf
            case "huge_reward":
                reward = 1e30
        return observation, reward, *rest


class Simulated(Constant):
    """Owns a process. In `folder` it notes that process's id, and later that `close` was called."""

    command: ClassVar = [sys.executable, "-S", "-c", "import time; time.sleep(1000)"]

    def __init__(self, folder, closing_seconds=0.0, detached=False, chatty=False, forks=False):
        super().__init__()
        self.closing_seconds, self.chatty = closing_seconds, chatty
        nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.simulator = subprocess.Popen(self.command, start_new_session=detached, **nowhere)
        self.note = Path(folder, f"{self.simulator.pid}.simulator")
        self.note.touch()
        if forks and not os.fork():
            time.sleep(100)
            os._exit(0)

    def step(self, action):
        if self.chatty:
            print("stepping", flush=True)
        return super().step(action)

    def close(self):
        time.sleep(self.closing_seconds)
        self.simulator.terminate()
        self.simulator.wait()
        self.note.with_suffix(".closed").touch()
