"""The keys that name a run's input files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from a3c.config.schema import Config

INPUT_KEYS = ("data.path", "data.context", "trading.benchmark")


def inputs_of(config: Config) -> dict[str, Any]:
    return dict(zip(INPUT_KEYS, (config.data.path, config.data.context, config.trading.benchmark), strict=True))


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


def input_paths(config: Config, place: Callable[[str], object] = _absolute) -> dict[str, Any]:
    """Overrides that put each path through `place`. By default they make the config work from any folder."""
    data, benchmark = config.data, config.trading.benchmark
    moved: dict[str, Any] = {}
    if data.path is not None:
        moved["data.path"] = place(data.path)
    if data.context:
        moved["data.context"] = [place(path) for path in data.context]
    if benchmark is not None and is_path(benchmark):
        moved["trading.benchmark"] = place(benchmark)
    return moved


def is_path(benchmark: str) -> bool:
    """Otherwise it is a ticker."""
    return os.path.isabs(benchmark) or os.path.isfile(os.path.expanduser(benchmark))
