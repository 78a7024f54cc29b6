"""The config that a command line stands for."""

from collections.abc import Mapping
from typing import Any

from a3c.config import Config, load_config
from a3c.errors import InputError


def named_config(source: str | None, overrides: Mapping[str, Any]) -> Config:
    if source is not None:
        return load_config(source, overrides)
    from a3c.training.task import config_without_file

    if (config := config_without_file(overrides)).env.id is None:
        raise InputError("say what to train: env.id=ID, --config FILE_OR_NAME or --resume RUN_DIR")
    return config
