"""`backtest.json`: a backtest's figures and curves, from which its report can be drawn without the price files."""

import json
import os
from pathlib import Path
from typing import Any

from a3c.errors import InputError

BACKTEST_FILE = "backtest.json"
FORMAT = 1


def write_text(path: Path, text: str) -> None:
    """Readers see the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8", newline="")
    partial.replace(path)


def save_backtest(folder: Path, result: dict[str, Any], curves: dict[str, Any]) -> None:
    document = {"format": FORMAT, "result": result, "curves": curves}
    write_text(folder / BACKTEST_FILE, json.dumps(document, allow_nan=False))


def load_backtest(folder: Path) -> dict[str, Any] | None:
    """Its `result` and `curves`, or None if the test dates have not been run."""
    path = folder / BACKTEST_FILE
    if not path.is_file():
        return None
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is damaged, or was written by a newer version of a3c")
    return document
