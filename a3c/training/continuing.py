"""Continue a stored run, and decide which of its settings may change.

`--resume` comes here, and so does each run among many: a sweep's trial, one of `--seeds`, or a walk-forward's fold.
"""

import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.config import Config
from a3c.config.overrides import FOLLOWERS
from a3c.config.paths import inputs_of
from a3c.config.registry import ALGORITHM_SECTIONS
from a3c.config.stored import FORMAT_VERSION, stored_config
from a3c.config.validation import differences, fields, is_within, values_by_key
from a3c.errors import InputError
from a3c.support.importing import import_callable
from a3c.tracking.run_folder import RunFolder, is_complete
from a3c.training.task import Task, leaves_algo_open, task_of, with_fitting_task

if TYPE_CHECKING:
    from a3c.tracking.sinks import Sink
    from a3c.vector import EnvFactory

_ADAPTED_SECTIONS = ("workers.envs", "rollout", "model", "optim", "loss", "reward", *ALGORITHM_SECTIONS)
logger = logging.getLogger("a3c")
# A complete run may change these keys, since they say nothing about how its weights were trained.
_ALWAYS_CHANGEABLE = (
    *("total_steps", "total_minutes", "stop_reward", "run_dir", "log", "wandb", "checkpoint", "callbacks"),
    *("workers", "device", "threads", "compiled"),
)


def adapted_keys() -> set[str]:
    """List the keys for which an algorithm may give defaults of its own."""
    return {key for key, _ in fields(Config) if is_within(key, _ADAPTED_SECTIONS)}


def open_keys(config: Config) -> set[str]:
    """Return the keys that the config leaves open, so that a run may choose their values."""
    if config.defaults == "fixed" or not task_of(config).keys.adapts_defaults:
        return set()
    return adapted_keys() - config.given_keys()


def as_begun(config: Config, version: int, earlier_runs: Iterable[Path]) -> Config:
    """Give a further run of a sweep, or of seeds, the settings that the earlier runs had in format `version`.

    A release may change what a run chooses for its open keys, so they are taken from the run's own folder if it has
    begun, and else from most of the earlier runs.
    """
    if version == FORMAT_VERSION:
        return config
    config = stored_config(config.given("json"), version)
    runs = [path for path in earlier_runs if (path / "run.json").is_file()]
    own = [path for path in runs if path.name == Path(config.run_dir or "").name]
    keys, choices = open_keys(config) - set(FOLLOWERS), []
    for folder in map(RunFolder, own or runs):
        if (stored := folder.read_config()).algo == config.algo and stored.env == config.env:
            choices.append({key: value for key, value in values_by_key(stored).items() if key in keys})
    return config.updated(max(choices, key=choices.count, default={}))


def resumed_config(run_dir: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Config:
    """Return the config of the run in `run_dir`, with `overrides` applied. A change that cannot hold is refused."""
    folder = RunFolder(run_dir)
    if folder.inner_runs():
        raise InputError(
            f"{run_dir} holds several runs. To continue them, repeat the command that began them, "
            f"with run_dir={run_dir}"
        )
    stored = folder.read_config()
    if (config := stored.updated(overrides)).algo == "auto":  # the run made that choice when it began
        config = config.updated({"algo": stored.algo})
    if config.run_dir is not None:
        raise InputError("run_dir: a resumed run stays in its folder. To branch from it, start a run with init_from")
    if config.init_from != stored.init_from and not folder.is_false_start:
        raise InputError("init_from: a resumed run goes on from its own weights. To use others, start a new run")
    if _teacher_of(config) != _teacher_of(stored) and not folder.is_false_start:
        raise InputError("imitation: a resumed run keeps its teacher. To clone another, start a run with init_from")
    for key, before, after in (
        ("algo", stored.algo, config.algo),
        ("optim.name", stored.optim.name, config.optim.name),
    ):
        if before != after:
            raise InputError(f"{key}: this run used {before}. To go on with {after}, start a run with init_from")
    if stored.reward.normalize and not config.reward.normalize and (clip := config.reward.limit):
        logger.warning("warning: reward.clip=%g now clips rewards that are not normalised; null removes it", clip)
    return config.updated({"run_dir": run_dir})


def _teacher_of(config: Config) -> tuple[object, ...]:
    """Return what says how a run's teacher is cloned. The file of its episodes may have moved."""
    imitation = config.imitation
    return imitation.policy, imitation.data and Path(imitation.data).name, imitation.steps, imitation.updates


def refuse_changes_to_complete_run(stored: Config, task: Task, limit: str) -> None:
    """Refuse any change that only training could honour, since it would mislabel the weights and their scores."""
    honoured = (*_ALWAYS_CHANGEABLE, *task.keys.of_rescoring)
    if idle := [key for key in differences(stored, task.config) if not is_within(key, honoured)]:
        raise InputError(
            f"{', '.join(idle)}: this run is complete, so it would train nothing with that. Also raise {limit} "
            "and, if it was reached, stop_reward; or use evaluate to play the policy on another env"
        )


def changes_since_start(config: Config) -> dict[str, Any] | None:
    """Return the values in which `config` differs from the run in its `run_dir`, or None if none has begun there."""
    from a3c.training.resolving import settled

    folder = RunFolder(str(config.run_dir))
    if not folder.has_begun:
        return None
    if leaves_algo_open(config := with_fitting_task(config)):
        config = _with_choices(config, folder)
    changes = differences(folder.read_config(), settled(config))
    decided_at_start = {"run_dir", "workers.count", "log.console", "defaults", "model.stacked_frames"}
    decided_at_start |= open_keys(config) | inputs_of(config).keys()
    return {key: value for key, value in changes.items() if key not in decided_at_start}


def _with_choices(config: Config, folder: RunFolder) -> Config:
    """Apply what `algo=auto` decided for the run in `folder`, apart from the keys that are decided at any start."""
    fixed = (config.given_keys() | adapted_keys()) - {"algo"}
    decisions = folder.read_choices().get("decisions", ())
    return config.updated(
        {key: value for each in decisions for key, value in each["values"].items() if key not in fixed}
    )


def train_or_continue(
    config: Config,
    stop: threading.Event | None,
    sinks: "Sequence[Sink]" = (),
    *,
    env: "EnvFactory | None" = None,
    may_change: bool = False,
    shares_library: bool = False,
) -> dict[str, Any]:
    """Bring the run in `config.run_dir` to its end, whether it is new, interrupted or complete. Return its summary.

    If the run began with other settings, it is refused, or with `may_change` resumed with those of `config`.
    `env` and `shares_library` are as in `RunOptions`.
    """
    from a3c.training.opening import RunOptions
    from a3c.training.run import run_training

    folder = RunFolder(str(config.run_dir))
    options = RunOptions(env, stop, sinks, shares_library=shares_library, is_one_of_many=True)
    if (changes := changes_since_start(config)) is None:
        return run_training(config, options, resuming=False).summary
    if changes and not may_change:
        raise InputError(f"run_dir: {folder.path} was begun with another {next(iter(changes))}; choose another folder")
    if not changes and is_complete(summary := folder.read_summary()):
        return summary
    changes |= {"log.console": config.log.console, **inputs_of(config)}
    if may_change and config.workers.count != "auto":
        changes["workers.count"] = config.workers.count
    return run_training(resumed_config(folder.path, changes), options, resuming=True).summary


def gather_inputs(config: Config) -> list[Path]:
    """Prepare a run for another machine: import the user's code that it needs, and list the files that it reads."""
    from a3c.training.config_warnings import user_code

    for key, reference in user_code(config):
        import_callable(reference, key)
    if (imitation := config.imitation).policy is not None:
        import_callable(imitation.policy, "imitation.policy")
    recorded = [Path(imitation.data)] if imitation.data is not None and imitation.is_path(imitation.data) else []
    files = [file for path in recorded for file in (path.rglob("*") if path.is_dir() else [path]) if not file.is_dir()]
    return task_of(with_fitting_task(config)).inputs.gather() + files
