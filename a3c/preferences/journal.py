"""A person's labels on disk, each written as it is given.

Format 1 is JSON Lines. The first line has `format_version` and `run_id`. Each later one has `label` (null for a skip)
and `pair`: the two segments' states and actions, [2][H][D].
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from a3c.errors import CheckpointError, TrainingError
from a3c.trees import Array

FORMAT_VERSION = 1


class Journal:
    """The file is named by an id that only its run's checkpoints hold, so no other run reads or overwrites it."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self.run_id = run_id
        self.path = folder / f"{run_id}.jsonl"

    def append(self, pair: Array, label: float | None) -> None:
        """Returns once the label is on the disk."""
        try:
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("a+b") as file:
                lines: list[dict[str, Any]] = [{"label": label, "pair": pair.tolist()}]
                if size := file.seek(0, os.SEEK_END):
                    file.seek(-1, os.SEEK_END)
                    if file.read(1) != b"\n":  # a kill cut the last line short
                        size = file.truncate(self.path.read_bytes().rfind(b"\n") + 1)
                if not size:
                    lines.insert(0, {"format_version": FORMAT_VERSION, "run_id": self.run_id})
                file.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise TrainingError(f"cannot save a label to {self.path}: {error.strerror}") from None

    def read(self, pair_shape: tuple[int, ...]) -> list[tuple[Array, float | None]]:
        """Every answer, in order. A last line without its end was never acknowledged, and is left out."""
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        answers = []
        for number, line in enumerate(lines, 1):
            try:
                values = json.loads(line)
                if number == 1:
                    self._check_header(values)
                else:
                    answers.append(_answer(values, pair_shape))
            except (ValueError, KeyError, TypeError) as error:
                raise CheckpointError(f"{self.path}, line {number}: {error}") from None
        return answers

    def _check_header(self, header: dict[str, Any]) -> None:
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise ValueError(f"label format {version} is newer than this release's {FORMAT_VERSION}; upgrade a3c")
        if header["run_id"] != self.run_id:
            raise ValueError(f"these labels belong to another run ({header['run_id']})")


def _answer(values: dict[str, Any], pair_shape: tuple[int, ...]) -> tuple[Array, float | None]:
    pair, label = np.array(values["pair"], np.float32), values["label"]
    if pair.shape != pair_shape or not np.isfinite(pair).all():
        raise ValueError(f"the pair should be finite numbers of shape {pair_shape}")
    if label not in (0, 0.5, 1, None):
        raise ValueError(f"the label should be 0, 0.5, 1 or null, not {label!r}")
    return pair, label
