"""Say whether an agent did better than a random policy."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

from a3c.support.intervals import interval_of_mean
from a3c.support.trees import Array

Verdict = Literal["worse", "unclear", "level", "better"]
ENOUGH_EPISODES = 5
"""With fewer episodes, intervals that overlap say nothing."""
_STRETCHES, _ODDS = 10, 200
_ROUNDING = 1e-5
"""The share by which returns may differ through rounding alone, since a compiled env adds its rewards in float32."""


class Estimate(NamedTuple):
    """A mean reward, with its 95% interval if it rests on at least two values."""

    mean: float
    interval: list[float] | None
    returns: Sequence[float] = ()
    """The returns that it is the mean of."""
    steps: int | None = None
    """Where episodes do not end, the number of steps whose mean reward it is."""

    @classmethod
    def of_returns(cls, returns: Sequence[float]) -> "Estimate":
        return cls(fmean(returns), interval_of_mean(returns), returns)

    @classmethod
    def of_steps(cls, rewards: Array) -> "Estimate":
        """Nearby steps earn alike, so the interval comes from the means of whole stretches."""
        stretches = min(_STRETCHES, len(rewards))
        kept = rewards[: len(rewards) // stretches * stretches]
        means = kept.reshape(stretches, -1).mean(1).tolist()
        return cls(fmean(means), interval_of_mean(means), steps=len(kept))

    def leads(self, other: "Estimate") -> bool:
        """Return whether the intervals lie apart, or else all the returns do, beyond what chance would explain.

        The second settles a wide gap when a few episodes with an outlier make an interval useless.
        """
        if not (self.interval and other.interval) or are_equal([self.mean, other.mean]):
            return False
        orders = math.comb(len(self.returns) + len(other.returns), len(self.returns))
        return self.interval[0] > other.interval[1] or (orders >= _ODDS and min(self.returns) > max(other.returns))

    def summary(self) -> dict[str, Any]:
        count = {"episodes": len(self.returns)} if self.steps is None else {"steps": self.steps}
        return {"mean": self.mean, "interval": self.interval, **count}


class Comparison(NamedTuple):
    random: Estimate
    agent: Estimate | None = None
    """The agent's reward in the same unit, if that is known."""
    played_in: Literal["training", "evaluation"] = "training"
    """Whether the agent's figure is that of its latest training episodes, or of new ones with the final policy."""

    @property
    def verdict(self) -> Verdict:
        random, agent = self.random, self.agent
        if not (agent and agent.interval and random.interval):
            return "unclear"
        if agent.leads(random):
            return "better"
        if random.leads(agent):
            return "worse"
        return "unclear" if any(0 < len(each.returns) < ENOUGH_EPISODES for each in (agent, random)) else "level"

    def summary(self) -> dict[str, Any]:
        agent = self.agent and self.agent.summary() | {"played_in": self.played_in}
        return {"verdict": self.verdict, "random": self.random.summary(), "agent": agent}


def are_equal(values: Sequence[float] | Array) -> bool:
    """Return whether the rewards or returns differ by no more than rounding. That holds too if there are none."""
    return not len(values) or bool(np.ptp(values) <= _ROUNDING * np.abs(values).max())
