"""Writing that leaves either the old file or the new one, never a part."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from a3c.errors import TrainingError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with replacing(path, len(content)) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, size: int, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. `size` is about what it will hold."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as is not None and path.exists():
            _duplicate(path, keep_old_as)
        partial.replace(path)
    except OSError as error:
        raise write_error(path, size, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _duplicate(path: Path, copy: Path) -> None:
    """Not a rename, so that there is no instant without `path`."""
    copy.unlink(missing_ok=True)
    try:
        os.link(path, copy)
    except OSError:
        shutil.copyfile(path, copy)


def write_error(path: Path, size: int, error: OSError) -> TrainingError:
    if error.errno not in _FULL:
        return TrainingError(
            f"cannot write {path}: {error.strerror}. "
            "Earlier checkpoints are whole: put that right, then continue with --resume"
        )
    try:
        free = f", and {shutil.disk_usage(path.parent).free:,} are free"
    except OSError:
        free = ""
    return TrainingError(
        f"cannot write {path}: {error.strerror}. It needs {size:,} bytes of disk space{free}. "
        "Earlier checkpoints are whole: make room, then continue with --resume"
    )
