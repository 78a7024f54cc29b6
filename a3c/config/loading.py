"""Find and load a config file."""

import difflib
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from a3c.config.overrides import apply_overrides
from a3c.config.schema import Config
from a3c.config.validation import validate
from a3c.config.yaml_text import read_yaml
from a3c.errors import InputError


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("a3c_configs"))).glob("*.yaml"))}


def load_config(source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Load a YAML file, a shipped config by name, or (for None) the defaults, then apply dotted `overrides`."""
    values = {} if source is None else apply_overrides(Config, {}, read_yaml(_locate(source)))
    return validate(Config, apply_overrides(Config, values, overrides or {}))


def _locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.exists() and not path.is_dir():
        return path
    shipped = shipped_configs()
    if str(source) in shipped:
        return shipped[str(source)]
    nearest = difflib.get_close_matches(path.stem, shipped, n=1)
    hint = f"the nearest shipped config is {nearest[0]}" if nearest else f"shipped configs: {', '.join(shipped)}"
    raise InputError(f"no config file {str(source)!r}; {hint}")
