"""The folder that holds everything about one run."""

import itertools
import json
import os
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from a3c.config import Config
from a3c.config.paths import input_paths
from a3c.config.stored import FORMAT_VERSION, stored_config
from a3c.config.yaml_text import dump_yaml, read_yaml
from a3c.errors import InputError
from a3c.tracking.files import write_atomically

GIVEN_DATA = "given_data"
"""The subfolder that holds a run's copy of the data that `train(data=)` was given."""
EVALUATIONS = "evaluations"
"""The subfolder that holds one folder for each result that `evaluate` keeps."""
REPORT_FILE = "report.html"
_LOCK = ".lock"
_CHOICES = "choices.json"
_WRITTEN = (
    *("run.json", "config.yaml", _CHOICES, "summary.json", "history.jsonl"),
    *("checkpoints", "tensorboard", REPORT_FILE),
)
"""What a run writes to its folder, apart from its `GIVEN_DATA`."""


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard"
        self.history_file = self.path / "history.jsonl"

    @classmethod
    @contextmanager
    def claim(cls, path: str | None, name: str, *, new: bool) -> Iterator["RunFolder"]:
        """Lock a folder against other runs. If `path` is None, make one in `runs/`, named by the time and `name`."""
        try:
            made = path is None or not Path(path).expanduser().exists()
            folder = cls(_make_dated_folder(name) if path is None else path)
            folder.path.mkdir(parents=True, exist_ok=True)
            # The kernel lets go of this lock however the process ends.
            lock = FileLock(folder.path / _LOCK)
            lock.acquire(timeout=0 if new else 1)  # the workers of a killed run may take a moment to follow it
        except Timeout:
            raise InputError(f"run_dir: {path} is in use by a running process") from None
        except OSError as error:
            raise InputError(f"run_dir: cannot write to {error.filename}: {error.strerror}") from None
        try:
            entries = (folder.path / name for name in (GIVEN_DATA, *_WRITTEN))
            found = [entry.name for entry in entries if entry.is_file() or any(entry.glob("*"))]
            if new and found and not folder.is_false_start:
                raise InputError(
                    f"run_dir: {path} already holds a run ({found[0]}). "
                    "Continue it with --resume, or choose another folder"
                )
            yield folder
        finally:
            refused = made and [entry.name for entry in folder.path.glob("*")] == [_LOCK]
            lock.release()
            if refused:
                (folder.path / _LOCK).unlink(missing_ok=True)
                folder.path.rmdir()

    @classmethod
    def holding(cls, folder: Path) -> "RunFolder":
        """Return the run in `folder`. If `folder` holds an evaluation, return the run that was evaluated."""
        parent = folder.resolve().parent
        return cls(parent.parent if parent.name == EVALUATIONS and not (folder / "config.yaml").exists() else folder)

    def inner_runs(self) -> list[Path]:
        """List the runs directly inside this folder. There are none if training took place in the folder itself."""
        return [] if self.history_file.exists() else sorted(path.parent for path in self.path.glob("*/run.json"))

    def begin(self, config: Config) -> None:
        """Describe a run that is starting or continuing. Until it ends, it has no summary or report."""
        self.clear_false_start()
        self.checkpoints.mkdir(exist_ok=True)  # first, so that a kill at any later point leaves a false start
        self._write_json("run.json", {"format_version": FORMAT_VERSION})
        # `run_dir` is left out, so that the file can start another run and the folder can be moved.
        values = config.model_dump(mode="json") | {"run_dir": None}
        write_atomically(self.path / "config.yaml", dump_yaml(values).encode())
        for name in ("summary.json", REPORT_FILE):
            (self.path / name).unlink(missing_ok=True)

    def read_config(self, needs: Collection[str] | None = None) -> Config:
        """Return the run's config. With `needs`, only those keys and sections of it must be valid."""
        if not (self.path / "run.json").is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json")
        if (version := self._read_json("run.json").get("format_version", 0)) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has run format {version}, newer than this release's {FORMAT_VERSION}; upgrade a3c"
            )
        config = stored_config(read_yaml(self.path / "config.yaml", is_ours=True), version, needs)
        if not (given := self.path.absolute() / GIVEN_DATA).is_dir():
            return config
        # The folder may have been moved since the path of its copy was stored.
        return config.updated(input_paths(config, lambda path: given if Path(path).name == GIVEN_DATA else path))

    @property
    def is_false_start(self) -> bool:
        """A run that was killed before its first checkpoint holds nothing, so it may simply begin again."""
        has_results = any(self.checkpoints.glob("*.pt")) or self.read_history()
        return (self.path / "run.json").is_file() and self.checkpoints.is_dir() and not has_results

    @property
    def has_begun(self) -> bool:
        """Whether the folder holds a run that has got far enough to be continued."""
        return (self.path / "run.json").is_file() and not self.is_false_start

    def clear_false_start(self) -> None:
        if not self.is_false_start:
            return
        for path in (self.path / name for name in _WRITTEN):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def discard_data_unless_begun(self) -> None:
        if not (self.path / "run.json").exists():
            shutil.rmtree(self.path / GIVEN_DATA, ignore_errors=True)

    def write_choices(self, record: dict[str, Any]) -> None:
        self._write_json(_CHOICES, record)

    def read_choices(self) -> dict[str, Any]:
        """Return what `algo=auto` measured and decided, or an empty dict for a run that named its algorithm."""
        return self._read_json(_CHOICES) if (self.path / _CHOICES).exists() else {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        self._write_json("summary.json", summary)

    def read_summary(self) -> dict[str, Any]:
        """Return `summary.json`, or an empty dict for a run that was killed or is still going."""
        return self._read_json("summary.json") if (self.path / "summary.json").exists() else {}

    def read_history(self) -> list[dict[str, Any]]:
        """Return a dict for each logging step, with `env_steps` and the tags. A line that a kill cut is left out."""
        lines = self.history_file.read_bytes().splitlines() if self.history_file.exists() else []
        return [json.loads(line) for line in lines if line.endswith(b"}")]

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            values: dict[str, Any] = json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise InputError(f"{self.path / name} is damaged: {error}") from None
        return values

    def _write_json(self, name: str, values: dict[str, Any]) -> None:
        write_atomically(self.path / name, f"{to_json(values, indent=2)}\n".encode())


@contextmanager
def reading_stored(path: Path, advice: str = "") -> Iterator[tuple[dict[str, Any], int]]:
    """Give a JSON file's values and its `format_version`. A missing or wrong value in the block counts as damage."""
    try:
        stored = json.loads(path.read_bytes())
        if (version := int(stored["format_version"])) > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, newer than this release's {FORMAT_VERSION}; upgrade a3c")
        yield stored, version
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}){advice}") from None


def is_complete(summary: Mapping[str, Any]) -> bool:
    """Whether the run came to its own end, as opposed to failing or being interrupted."""
    return summary.get("status") in ("finished", "solved") or summary.get("stopped_by") == "callback"


def _make_dated_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    path = first = Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{name}")
    for number in itertools.count(2):
        with suppress(FileExistsError):
            path.mkdir()
            break
        path = Path(f"{first}-{number}")
    return path


def to_json(values: Any, indent: int | None = None) -> str:
    """Return strict JSON, in which NaN and infinity become null."""
    return json.dumps(json.loads(json.dumps(values), parse_constant=lambda _: None), indent=indent)
