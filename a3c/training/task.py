"""A task is the envs to train on, and whatever else judges the agent."""

from pathlib import Path
from typing import Any, Protocol

from a3c.config import Config
from a3c.errors import InputError
from a3c.policy import Policy
from a3c.vector import EnvFactory, EnvSource, env_source


class Task(Protocol):
    @property
    def source(self) -> EnvSource: ...

    @property
    def score_tag(self) -> str:
        """The metric that chooses `best.pt`."""

    @property
    def validation_interval(self) -> int | None:
        """Env steps between calls of `validate`; None for never."""

    def attach(self, run_dir: Path) -> None:
        """Store what must stay fixed for the run, or adopt what it stored before."""

    def validate(self, policy: Policy) -> dict[str, float]: ...

    def conclude(self, policy: Policy, run_dir: Path, status: str) -> dict[str, Any]:
        """Judge the best policy; the result goes into the summary."""


class PlainTask:
    """Any env, judged by its training episodes alone."""

    score_tag = "episode/reward_100"
    validation_interval = None

    def __init__(self, source: EnvSource) -> None:
        self.source = source

    def attach(self, run_dir: Path) -> None:
        pass

    def validate(self, policy: Policy) -> dict[str, float]:
        return {}

    def conclude(self, policy: Policy, run_dir: Path, status: str) -> dict[str, Any]:
        return {}


def build_task(config: Config, env: EnvFactory | None, render: bool) -> Task:
    if not config.is_trading:
        return PlainTask(env_source(config.env, env, render=render))
    if config.env.kwargs or config.env.wrappers:
        raise InputError("a trading run takes no env.kwargs or env.wrappers: its settings are data.* and trading.*")
    from a3c.trading.task import TradingTask

    return TradingTask(config)
