"""`evaluate()`: have a task judge a trained agent, or a function of the user's."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from a3c.config import Config
from a3c.config.validation import differences
from a3c.errors import InputError
from a3c.policy import policy_of, rebuild_network, way_of_acting
from a3c.support.importing import import_callable
from a3c.support.threads import one_torch_thread
from a3c.tracking.checkpoints import config_in, load_for_acting
from a3c.tracking.run_folder import RunFolder
from a3c.training.given_env import GivenEnv, id_and_factory, remembered_env
from a3c.training.task import DEFAULT_EPISODES, EvaluationRequest, Task, task_of, with_fitting_task

_LIST_KEYS = "model.choose_from", "model.max_items"
"""The keys of the model that also say how long an env's lists may be, and which of their items may be picked."""


def evaluate(
    run_dir: str | os.PathLike[str] | Callable[..., Any],
    *,
    episodes: int = DEFAULT_EPISODES,
    greedy: bool | None = None,
    seed: int = 0,
    env: GivenEnv = None,
    video: str | os.PathLike[str] | None = None,
    data: Any = None,
    overrides: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    opponent: str | os.PathLike[str] | Callable[..., Any] | None = None,
) -> dict[str, Any]:
    """Have a trained agent, or a function of your own, judged by its task. Return the figures as a dict.

    An agent in a Gymnasium env plays new episodes. A trading agent is backtested, by default on its test dates.

    Args:
        run_dir: A run folder, whose best checkpoint is used, or a checkpoint file. Or any function from an
            observation to an action, itself or as `module:function`.
        episodes: The number of episodes to play.
        greedy: True for the most likely actions, and False for sampled ones. None takes whichever scored better in the
            run.
        seed: The seed of the envs and of the sampled actions.
        env: The env, as for `train`. A run needs it only if another program gave it one that cannot be imported.
        video: An `.mp4` or `.gif` file in which to record the first episode.
        data: Other prices to backtest on: a path, a DataFrame, or a dict of DataFrames by ticker.
        overrides: Keys to change: `env.*`, `task_settings.*`, and for trading `data.*`, the costs and the benchmark.
        max_steps: The length at which an episode is cut short.
        opponent: Who plays the other side of a PettingZoo game: "random", a function or another run.
    """
    named, factory = id_and_factory(env)
    overrides = {**(overrides or {}), **named}
    request = EvaluationRequest(episodes, seed, factory, video, data, max_steps, opponent=opponent)
    return evaluate_by_task(run_dir, request, greedy, overrides)[1]


def evaluate_by_task(
    agent: str | os.PathLike[str] | Callable[..., Any],
    request: EvaluationRequest,
    greedy: bool | None,
    overrides: Mapping[str, Any],
) -> tuple[Task, dict[str, Any]]:
    if request.episodes < 1 or not 0 <= request.seed < 2**30:
        raise InputError(
            f"episodes must be at least 1 and seed within 0..2**30, got {request.episodes} and {request.seed}"
        )
    if request.max_steps is not None and request.max_steps < 1:
        raise InputError(f"--max-steps must be at least 1, got {request.max_steps}")
    if isinstance(agent, str) and re.fullmatch(r"[\w.]{2,}:[\w.]+", agent) and not os.path.exists(agent):
        agent = import_callable(agent, "evaluate")
    if callable(agent):
        return _evaluate_function(agent, request, greedy, overrides)
    return _evaluate_run(Path(agent).expanduser(), request, greedy, overrides)


def _evaluate_function(
    function: Callable[..., Any], request: EvaluationRequest, greedy: bool | None, overrides: Mapping[str, Any]
) -> tuple[Task, dict[str, Any]]:
    if greedy is not None:
        raise InputError("greedy and --sample are for a trained run; a function chooses its actions itself")
    config, name = Config().updated(overrides), getattr(function, "__name__", type(function).__name__)
    task = task_of(with_fitting_task(config, request.env))
    task.keys.check_evaluation(key for key in differences(Config(), config) if key not in _LIST_KEYS)
    _check_opponent(task, request)
    return task, {"function": name} | task.evaluate_function(function, name, request)


def _check_opponent(task: Task, request: EvaluationRequest) -> None:
    if request.opponent is not None and not task.keys.takes_opponent:
        raise InputError("opponent: the env has only one agent")


def _evaluate_run(
    source: Path, request: EvaluationRequest, greedy: bool | None, overrides: Mapping[str, Any]
) -> tuple[Task, dict[str, Any]]:
    path, checkpoint = load_for_acting(source)
    config, network = rebuild_network(path, checkpoint)
    # A folder's own settings are the latest, where a resumed run has changed them.
    needs = task_of(config_in(checkpoint, ["env", "task"])).all_keys_read(config)
    config = RunFolder(source).read_config(needs) if (source / "run.json").is_file() else config_in(checkpoint, needs)
    task = task_of(config.updated(overrides))
    task_of(config).keys.check_evaluation(differences(config, task.config))
    _check_opponent(task, request)
    env = request.env or remembered_env(path.resolve().parent.parent, task.config)
    request = replace(request, env=env, env_steps=checkpoint["env_steps"])
    greedy, acting = way_of_acting(checkpoint, greedy)
    with one_torch_thread():
        result = task.evaluate(policy_of(config, network, greedy=greedy, seed=request.seed), path, request)
    played = {"checkpoint": str(path), "env_steps": checkpoint["env_steps"], "greedy": greedy, "acting": acting}
    return task, played | result
