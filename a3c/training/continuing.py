"""For those who start many runs, and may be interrupted: what a folder already holds of a config."""

from pathlib import Path
from typing import Any

from a3c.config import Config
from a3c.config.paths import INPUT_KEYS
from a3c.config.validation import differences, fields, is_within
from a3c.importing import import_callable
from a3c.tracking import RunFolder
from a3c.training.task import task_of

_ADAPTED_SECTIONS = ("workers.envs", "rollout", "model", "optim", "loss", "reward", "ppo", "sac")
ADAPTED_KEYS = frozenset(key for key, _ in fields(Config) if is_within(key, _ADAPTED_SECTIONS))


def open_keys(config: Config) -> set[str]:
    """Those that a run of this config may choose for itself."""
    if config.defaults == "fixed" or not task_of(config).adapts_defaults:
        return set()
    return set(ADAPTED_KEYS) - config.given_keys()


def changes_since_start(config: Config) -> dict[str, Any] | None:
    """How `config` differs from the run in its `run_dir`; None if there is nothing to go on from."""
    from a3c.algorithms import algorithm_class

    folder = RunFolder(str(config.run_dir))
    if not (folder.path / "run.json").exists() or folder.is_false_start:
        return None
    changes = differences(folder.read_config(), algorithm_class(config.algo).settle(config))
    decided_at_start = {"run_dir", "workers.count", "log.console", "defaults", "model.stacked_frames", *INPUT_KEYS}
    decided_at_start |= open_keys(config)
    return {key: value for key, value in changes.items() if key not in decided_at_start}


def gather_inputs(config: Config) -> list[Path]:
    """For a run on another machine: import the user's code that it needs, and list the files that it reads."""
    from a3c.training.config_warnings import user_code

    for key, reference in user_code(config):
        import_callable(reference, key)
    return task_of(config).gather_inputs()
