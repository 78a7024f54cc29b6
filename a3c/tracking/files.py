"""Writing that leaves either the old file or the new one, never a part."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from a3c.errors import TrainingError


def write_atomically(path: Path, content: bytes | memoryview, keep_old_as: Path | None = None) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as is not None and path.exists():
            _duplicate(path, keep_old_as)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise write_error(path, len(content), error) from None


def _duplicate(path: Path, copy: Path) -> None:
    """Not a rename, so that there is no instant without `path`."""
    copy.unlink(missing_ok=True)
    try:
        os.link(path, copy)
    except OSError:
        shutil.copyfile(path, copy)


def write_error(path: Path, size: int, error: OSError) -> TrainingError:
    try:
        free = f", and {shutil.disk_usage(path.parent).free:,} are free"
    except OSError:
        free = ""
    return TrainingError(
        f"cannot write {path}: {error.strerror}. It needs {size:,} bytes of disk space{free}. "
        "Earlier checkpoints are whole: make room, then continue with --resume"
    )
