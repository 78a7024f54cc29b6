"""A task is all that differs between kinds of run: the envs, and how an agent is judged."""

from __future__ import annotations

import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from a3c.config import Config, load_config
from a3c.config.base import Settings
from a3c.config.component import Component
from a3c.config.registry import AGENTS_TASK, DEFAULT_TASK, NAMED_TASKS, TASKS
from a3c.config.schema import CoreConfig
from a3c.errors import InputError
from a3c.support.importing import import_subclass
from a3c.tracking.budget import Budget, Interval
from a3c.training.task_parts import Display, Inputs, KeyRules, PartOf, Serving, SweepRules, Training

if TYPE_CHECKING:
    from a3c.policy import Policy
    from a3c.vector import EnvFactory, EnvSource

DEFAULT_EPISODES = 20


@dataclass(frozen=True)
class EvaluationRequest:
    """The arguments of `a3c.evaluate` that a task reads."""

    episodes: int
    seed: int
    env: EnvFactory | None
    video: str | os.PathLike[str] | None
    data: Any
    max_steps: int | None
    env_steps: int = 0
    """The number of env steps that the checkpoint was trained for."""
    opponent: Any = None
    window: bool = False
    """Whether the episodes are to be shown as they are played."""

    def refuse_episode_options(self, reason: str) -> None:
        """Report the options that a task cannot honour if it plays no episodes of `evaluate`'s choosing."""
        for option, value in (("--video", self.video), ("--max-steps", self.max_steps), ("play", self.window or None)):
            if value is not None:
                raise InputError(f"{option} is for episodes, and {reason}")
        if self.episodes != DEFAULT_EPISODES:
            logging.getLogger("a3c").warning("warning: --episodes has no effect, because %s", reason)


class Task(Component, ABC):
    """Says how an agent is judged. A subclass needs only `score_tag` and `validate`.

    The methods here are those that a run calls. What other code asks of a task is grouped into six parts, `keys`,
    `inputs`, `training`, `display`, `sweep_rules` and `serving`, whose defaults suit most tasks. Making a task must
    cost nothing, since those are often all that is wanted; `open` does the work.

    Args:
        config: The run's settings. The task's own are then in `self.settings`.
    """

    settings_key = "task_settings"
    source: EnvSource
    """The source of the training envs, which `open` sets."""
    episode_source: EnvSource | None = None
    """If the score is simply the mean return of episodes, this makes their envs, and races can choose `best.pt`."""
    keys: ClassVar[PartOf[KeyRules]] = PartOf(KeyRules)
    inputs: ClassVar[PartOf[Inputs[Any]]] = PartOf(Inputs)
    training: ClassVar[PartOf[Training[Any]]] = PartOf(Training)
    display: ClassVar[PartOf[Display]] = PartOf(Display)
    sweep_rules: ClassVar[PartOf[SweepRules]] = PartOf(SweepRules)
    serving: ClassVar[PartOf[Serving]] = PartOf(Serving)

    def __init__(self, config: Config) -> None:
        self.config = self.with_own_defaults(config)
        self.settings: Any = self.read_settings(config, Settings) if self.Settings.model_fields else None

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        return {"env", "eval.every_steps", "eval.greedy"}

    @property
    @abstractmethod
    def score_tag(self) -> str:
        """The metric of `validate` that chooses `best.pt`, and by default ranks a sweep's trials. Higher is better."""

    @property
    def goal_tag(self) -> str | None:
        """The metric that `stop_reward` applies to, or None for the mean return of the training episodes."""
        return self.score_tag

    @property
    def validation_interval(self) -> Interval | None:
        """The number of env steps between calls of `validate`, or None for never. By default, a tenth of the run."""
        return self.config.eval.every_steps or Budget.of(self.config).part(10)

    @property
    def may_play(self) -> bool:
        """Whether the run may play episodes of its own accord, to choose `best.pt` and to try a random policy."""
        return self.episode_source is not None and self.config.eval.time_share > 0

    @property
    def ways_of_acting(self) -> tuple[bool, ...]:
        """The values of `Policy.greedy` with which a policy is scored. The first wins a tie."""
        return (True, False) if (greedy := self.config.eval.greedy) == "auto" else (greedy,)

    def open(self, env: EnvFactory | None = None, render: bool = False) -> None:
        """Read and check the inputs, and set `source`. `env` is the factory that `train()` was given, if any."""
        from a3c.vector import run_source  # reading a config must not import Gymnasium

        self.source = run_source(self.config, env, render=render)

    @abstractmethod
    def validate(self, policy: Policy, stop: threading.Event) -> dict[str, float]:
        """Return the policy's metrics, by tags of the form `group/name`. It may return none once `stop` is set."""

    @property
    def has_changing_opponents(self) -> bool:
        """Whether validations meet other opponents as the run goes on, so that an earlier score is out of date."""
        return False

    def tie_margin(self, metrics: Mapping[str, float]) -> float:
        """Return by how much another score may exceed that of these `metrics`, and still count as equal to it."""
        return 0.0

    def conclude(self, policy: Policy, run_dir: Path, is_complete: bool, stop: threading.Event) -> dict[str, Any]:
        """Judge the run's best policy, and return what `summary.json` gains. By default that is its validation."""
        return {tag: float(value) for tag, value in self.validate(policy, stop).items()} if is_complete else {}

    def evaluate(self, policy: Policy, checkpoint: Path, request: EvaluationRequest) -> dict[str, Any]:
        """Return the result of `a3c.evaluate`. The task has not been opened. By default it is a validation."""
        request.refuse_episode_options(f"{self.config.task} judges an agent in its own way")
        if request.data is not None:
            self.inputs.data_key()
        with closing(self):
            self.open(request.env)
            _require_source(self)
            from a3c.vector.spaces import require_same_spaces

            require_same_spaces(policy.network.spaces, self.source.probe().spaces, str(checkpoint))
            return {tag: float(value) for tag, value in self.validate(policy, threading.Event()).items()}

    def evaluate_function(self, function: Callable[..., Any], name: str, request: EvaluationRequest) -> dict[str, Any]:
        """Return the result of `a3c.evaluate` for a user's function. The task has not been opened."""
        raise InputError(
            f"{self.config.env.id or self.config.task} is judged in its own way, which needs a trained run"
        )

    def close(self) -> None:
        """Release what `open` and `validate` hold."""


def task_class(config: CoreConfig) -> type[Task]:
    reference = TASKS.get(config.env.id or "", DEFAULT_TASK) if config.task == "auto" else config.task
    return import_subclass(NAMED_TASKS.get(reference, reference), "task", Task)  # type: ignore[type-abstract]


def with_fitting_task(config: Config, env: EnvFactory | None = None) -> Config:
    """Name the task if the env has many agents. Only the env can show that, and a stored run must not need its env."""
    from a3c.vector.agents.making import names_many_agents

    is_open = config.task == "auto" and config.env.id not in TASKS
    return config.updated({"task": AGENTS_TASK}) if is_open and names_many_agents(config.env, env) else config


def task_of(config: Config) -> Task:
    """Make the task that `config` names, without opening it."""
    return task_class(config)(config)


def opened_task(config: Config, env: EnvFactory | None = None, render: bool = False) -> Task:
    task = task_of(config)
    task.open(env, render)
    _require_source(task)
    return task


def _require_source(task: Task) -> None:
    if not hasattr(task, "source"):
        raise InputError(f"task: {type(task).__name__}.open() made no training envs; call super().open(env, render)")


def leaves_algo_open(config: Config) -> bool:
    """Return whether the run is to choose its algorithm: it asks for that, or gives minutes and names none."""
    if "algo" in config.model_fields_set or config.total_minutes is None:
        return config.algo == "auto"
    return config.defaults == "adapted" and task_of(config).keys.adapts_defaults


def config_without_file(overrides: Mapping[str, Any]) -> Config:
    """Make the config of a run with no file. It gets `auto` for minutes, or else the algo of `init_from` or PPO."""
    config = load_config(None, overrides)
    algo = "auto" if leaves_algo_open(config) else "ppo"
    if name := task_of(config).keys.usual_config:
        # The user chose neither that file nor its steps, so they do not cut the user's minutes short.
        steps = {} if config.total_minutes is None else {"total_steps": config.step_limit}
        return load_config(name, {**overrides, **steps})
    if config.init_from is not None and algo != "auto" and "algo" not in overrides:
        from a3c.tracking.checkpoints import config_in, load_for_acting

        algo = config_in(load_for_acting(Path(config.init_from).expanduser())[1], ["algo"]).algo
    return load_config(None, {"algo": algo, **overrides})
