"""Tiny envs with mixed actions and lists."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple

NESTED = Dict(
    [
        ("speed", Box(10, 20, (2,))),
        ("job", Discrete(3, start=1)),
        ("tools", Tuple([MultiBinary(2), Box(0, 9, (), np.int32), MultiDiscrete([2, 3])])),
    ]
)


class Match(gym.Env):
    """Pays for choosing the shown job, and for a speed near the shown one. It raises if the masked job is chosen."""

    action_space = Dict(job=Discrete(3, start=1), speed=Box(10, 20, ()))

    def __init__(self, masks="info"):
        self.masks = masks
        shown = {"job": Discrete(3, start=1), "speed": Box(10, 20, ())}
        self.observation_space = Dict(shown | ({"action_mask": Dict(job=MultiBinary(3))} if masks == "seen" else {}))
        if masks == "method":
            self.action_masks = lambda: self.mask["job"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        job, forbidden = self.np_random.permutation(3)[:2]
        self.mask = {"job": (np.arange(3) != forbidden).astype(np.int8)}
        self.shown = {"job": job + 1, "speed": np.array(self.np_random.uniform(12, 18), np.float32)}
        self.shown |= {"action_mask": self.mask} if self.masks == "seen" else {}
        return self.shown, {"action_mask": self.mask} if self.masks == "info" else {}

    def step(self, action):
        assert action["job"] in self.action_space["job"]
        assert 10 <= action["speed"] <= 20
        assert self.mask["job"][action["job"] - 1]
        reward = (action["job"] == self.shown["job"]) - abs(action["speed"] - self.shown["speed"]) / 4
        return self.shown, float(reward), True, False, {}


class Grip(gym.Env):
    """Pays for an arm that goes to the shown place, and for a force that follows the first coordinate."""

    observation_space = Box(-1, 1, (2,))
    action_space = Dict([("force", Box(0, 100, (), np.int32)), ("arm", Tuple([Box(10, 20, (2,))]))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-0.8, 0.8, 2).astype(np.float32)
        return self.place, {}

    def step(self, action):
        assert self.action_space.contains(action | {"force": np.asarray(action["force"], np.int32)})
        errors = np.append((action["arm"][0] - 15) / 5 - self.place, action["force"] / 50 - 1 + self.place[0])
        return self.place, -float(np.abs(errors).sum()), True, False, {}


class Largest(gym.Env):
    """Pays 1 for picking the largest of a list of numbers. Picking beyond its end raises."""

    def __init__(self, most=5, offset=0.0, masked=False):
        self.most, self.offset, self.masked = most, offset, masked
        self.observation_space = Dict(numbers=Sequence(Box(-np.inf, np.inf, (1,), np.float64)))
        self.action_space = Dict(pick=Discrete(most))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.numbers = tuple(self.offset + self.np_random.normal(size=(self.np_random.integers(2, self.most + 1), 1)))
        self.allowed = [not self.masked or index % 2 == 1 for index in range(len(self.numbers))]
        return {"numbers": self.numbers}, {"action_mask": {"pick": self.allowed}} if self.masked else {}

    def step(self, action):
        assert self.allowed[action["pick"]]
        best = max(number for number, allowed in zip(self.numbers, self.allowed, strict=True) if allowed)
        return {"numbers": ()}, float(self.numbers[action["pick"]][0] == best[0]), True, False, {}


class Majority(gym.Env):
    """Pays 1 for naming the colour that most of a list's items have. The observation is the list itself."""

    observation_space, action_space = Sequence(Discrete(2, start=5), stack=True), Discrete(2, start=5)

    def __init__(self, lengths=(1, 3, 5)):
        self.lengths = lengths

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.colours = self.np_random.integers(5, 7, self.np_random.choice(self.lengths))
        return self.colours, {}

    def step(self, action):
        return self.colours, float(action == np.median(self.colours)), True, False, {}
