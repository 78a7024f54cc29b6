"""The task for any Gymnasium env, in which an agent is as good as the mean return of its episodes."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from a3c.config import Config
from a3c.config.registry import TASKS
from a3c.errors import TIME_LIMIT_ADVICE, InputError
from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.tracking.rewards import success_in
from a3c.training.function_policy import FunctionPolicy
from a3c.training.playing import (
    CONCLUSION_SEED,
    MAX_EPISODE_STEPS,
    VALIDATION_SEED,
    Agent,
    Episode,
    PlayProgress,
    info_means,
    mean_figures,
    open_video,
    play,
    play_many,
)
from a3c.training.task import EvaluationRequest, Task
from a3c.training.task_parts import Display, KeyRules, PartOf, listed_figures
from a3c.training.watching import watch
from a3c.vector import EnvBatch, EnvFactory, EnvSource, run_source
from a3c.vector.spaces import require_same_spaces

if TYPE_CHECKING:
    from a3c.policy import Policy

logger = logging.getLogger("a3c")
_ENVS_AT_ONCE = 32


class GymnasiumKeys(KeyRules):
    of_evaluation = ("env", "model.max_items")
    of_score = ("env.id", "env.kwargs", "env.wrappers", "eval.kwargs")


class GymnasiumDisplay(Display):
    headline_values: ClassVar = {
        "mean_reward": "training reward",
        "success_rate": "training success rate",
        "eval/reward": "evaluation reward",
    }

    def print_conclusion(self, summary: Mapping[str, Any]) -> None:
        super().print_conclusion(summary)
        if "eval" in summary:
            print(f"  evaluated on {self.config.eval.episodes} new episodes: {listed_figures(summary['eval'])}")

    def print_evaluation(self, result: Mapping[str, Any]) -> None:
        print(
            f"Mean reward {result['mean_reward']:.6g} (standard deviation {result['std_reward']:.3g}) "
            f"over {result['episodes']} episodes of {result['mean_length']:.0f} steps on average"
        )
        if "success_rate" in result:
            print(f"Success rate {result['success_rate']:.0%}")
        if result["info"]:
            print(f"Means of the last info: {listed_figures(result['info'])}")
        if result["cut_short"]:
            print(_cut_short(result["cut_short"], result["max_steps"]))


class GymnasiumTask(Task):
    """The task of every run that names no other."""

    keys = PartOf(GymnasiumKeys)
    display = PartOf(GymnasiumDisplay)
    episode_source: EnvSource
    _evaluation_envs: EnvBatch | None = None
    _guard: InlineEnvsGuard | None = None
    _has_cut_short = False

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        return {"env", "eval"}

    @property
    def score_tag(self) -> str:
        return self.goal_tag or "episode/reward_100"

    @property
    def goal_tag(self) -> str | None:
        return "eval/reward" if self.config.eval.every_steps else None

    @property
    def validation_interval(self) -> int | None:
        return self.config.eval.every_steps

    def open(self, env: EnvFactory | None = None, render: bool = False) -> None:
        config = self.config
        if config.data.path is not None:
            raise InputError(f"data.path is only read when env.id is {' or '.join(TASKS)}")
        super().open(env, render)
        own = config.env.model_copy(update={"kwargs": config.env.kwargs | config.eval.kwargs})
        self.episode_source = run_source(config.model_copy(update={"env": own}), env)
        if config.eval.kwargs:
            trained_on = self.source.probe().spaces
            try:
                require_same_spaces(trained_on, self.episode_source.probe().spaces, "the agent")
            except InputError as error:
                raise InputError(f"eval.kwargs: {error}") from error

    def validate(self, policy: Policy, stop: threading.Event) -> dict[str, float]:
        return {f"eval/{name}": value for name, value in self._figures(policy, VALIDATION_SEED, stop).items()}

    def conclude(self, policy: Policy, run_dir: Path, is_complete: bool, stop: threading.Event) -> dict[str, Any]:
        figures = self._figures(policy, CONCLUSION_SEED, stop) if self.validation_interval and is_complete else {}
        return {"eval": figures} if figures else {}

    def _figures(self, policy: Policy, seed: int, stop: threading.Event) -> dict[str, float]:
        """Play the evaluation episodes and return their means. With one `seed`, every policy meets the same starts."""
        settings = self.config.eval
        if stop.is_set():
            return {}
        player = policy.acting(policy.greedy, seed)
        self._guard = self._guard or InlineEnvsGuard()
        with self._guard.marking():
            if self._evaluation_envs is None:
                width = min(settings.episodes, _ENVS_AT_ONCE, self.config.workers.envs)
                self._evaluation_envs = self.episode_source.open(width)
            episodes = play_many(player, self._evaluation_envs, settings.episodes, seed, lambda: not stop.is_set())
        if (cut := sum(episode.is_cut_short for episode in episodes)) and not self._has_cut_short:
            self._has_cut_short = True
            logger.warning("warning: in an evaluation, %s", _cut_short(cut, MAX_EPISODE_STEPS))
        return mean_figures(episodes) if len(episodes) == settings.episodes else {}

    def close(self) -> None:
        with ExitStack() as cleanup:
            for held in (self._guard, self._evaluation_envs):
                if held is not None:
                    cleanup.callback(held.close)

    def evaluate(self, policy: Policy, checkpoint: Path, request: EvaluationRequest) -> dict[str, Any]:
        with closing(InlineEnvsGuard()) as guard, guard.marking():
            source = run_source(self.config, request.env)
            require_same_spaces(policy.network.spaces, source.probe().spaces, str(checkpoint))
            return self._evaluate(lambda _: policy, source, min(_ENVS_AT_ONCE, self.config.workers.envs), request)

    def evaluate_function(self, function: Callable[..., Any], name: str, request: EvaluationRequest) -> dict[str, Any]:
        policy = FunctionPolicy(function, name)
        with closing(InlineEnvsGuard()) as guard, guard.marking():
            return self._evaluate(policy.playing, run_source(self.config, request.env), 1, request)

    def _evaluate(
        self, agent_on: Callable[[EnvBatch], Agent], source: EnvSource, width: int, request: EvaluationRequest
    ) -> dict[str, Any]:
        if request.data is not None:
            self.inputs.data_key()
        progress = PlayProgress(request.episodes, max_steps := request.max_steps or MAX_EPISODE_STEPS)
        episodes = [] if request.video is None else self._film(agent_on, request, progress, max_steps)
        episodes += watch(agent_on, self.config, request, max_steps) if request.window else []
        for first in range(len(episodes), request.episodes, width):
            progress.begin(first)
            with closing(source.open_checked(min(width, request.episodes - first))) as envs:
                episodes += play(agent_on(envs), envs, request.seed + first, progress, max_steps)
        rewards, lengths = np.array([(episode.reward, episode.length) for episode in episodes]).T
        return {
            "episodes": request.episodes,
            "mean_reward": float(rewards.mean()),
            "std_reward": float(rewards.std()),
            "mean_length": float(lengths.mean()),
            "cut_short": sum(episode.is_cut_short for episode in episodes),
            "max_steps": max_steps,
            **success_in(info_means(episodes)),
            "info": info_means(episodes),
            "rewards": rewards.tolist(),
        }

    def _film(
        self, agent_on: Callable[[EnvBatch], Agent], request: EvaluationRequest, progress: PlayProgress, max_steps: int
    ) -> list[Episode]:
        source = run_source(self.config, request.env, render=True)
        with closing(source.open_checked(1)) as envs, closing(open_video(Path(request.video or ""))) as writer:

            def add_frame() -> bool:
                writer.append_data(envs.render())
                return progress()

            return play(agent_on(envs), envs, request.seed, add_frame, max_steps)


def _cut_short(count: int, steps: int) -> str:
    return f"{count} episodes had not ended after {steps:,} steps, and were cut short. {TIME_LIMIT_ADVICE}"
