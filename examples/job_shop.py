"""A job shop with a list of jobs, and a choice of job and speed. `docs/tutorial-job-shop.md` trains it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Sequence

JOB = Dict(hours=Box(1, 9, ()), due_in=Box(-np.inf, np.inf, ()), fine=Box(1, 5, ()))
ENERGY_PRICE = 4.0


class JobShop(gym.Env[Any, Any]):
    """One machine works off a list of jobs. A job pays its fine for each hour of delay, and haste costs energy."""

    def __init__(self, jobs: int = 10) -> None:
        self.count = jobs
        self.observation_space = Dict(jobs=Sequence(JOB))
        self.action_space = Dict(job=Discrete(jobs), speed=Box(0.5, 2, ()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        draw = self.np_random.uniform
        self.jobs = [
            {"hours": draw(1, 9), "due_in": draw(0, 4 * self.count), "fine": draw(1, 5)} for _ in range(self.count)
        ]
        return {"jobs": self.jobs}, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        job, speed = self.jobs[action["job"]], float(action["speed"])
        hours = job["hours"] / speed
        cost = job["fine"] * max(hours - job["due_in"], 0) + ENERGY_PRICE * job["hours"] * speed**2
        self.jobs = [other | {"due_in": other["due_in"] - hours} for other in self.jobs if other is not job]
        return {"jobs": self.jobs}, -cost, not self.jobs, False, {}


def rule(observation: Any) -> dict[str, Any]:
    """Dispatch by the weighted modified due date (Kanet and Li 2004), at the normal speed."""
    urgency = [max(job["hours"], job["due_in"]) / job["fine"] for job in observation["jobs"]]
    return {"job": int(np.argmin(urgency)), "speed": 1.0}
