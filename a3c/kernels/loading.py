"""Compile the kernels once for each installation and processor, and after that load only those that a run needs.

`python -m a3c.kernels.loading` compiles them ahead of the first run.
"""

import atexit
import gc
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

logger = logging.getLogger("a3c")
_PACKAGE = Path(__file__).parent
_MODULES = [file.stem for file in sorted(_PACKAGE.glob("[!_]*.py"))]
_FIRST = "moments"  # this small module is always loaded, which shows that numba works here
_REQUESTED: set[str] = set()
_READY = "ready"
_ONE_THREAD = threading.Lock()


def load_kernels() -> str | None:
    """Make sure that the kernels are compiled, and load the imported ones. Returns None, or why that is impossible."""
    with _ONE_THREAD, _without_collecting():
        if isinstance(folder := _usable_folder(), str):
            return folder
        _load_each(folder, _REQUESTED)
    return None


def load_imported(*requested: str) -> None:
    """Do `load_kernels`, or raise. A module that sets `LOADED_ON_REQUEST` is loaded only once it is `requested`."""
    _REQUESTED.update(requested)
    if problem := load_kernels():
        raise RuntimeError(problem)


def load_if_compiled() -> bool:
    """Load the kernels only if they need no compiling. The fork server does this, since it must never be busy."""
    with suppress(Exception):  # the main process reports it
        return _compiled_folder() is not None and load_kernels() is None
    return False


@contextmanager
def _without_collecting() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()  # beside torch's objects, the collections that numba sets off would double the time
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@cache
def _usable_folder() -> Path | str:
    """Return the folder that holds the compiled kernels, or else why there can be none."""
    try:
        return _find_or_compile()
    except Exception as error:  # numba fails in many ways on a Python, a NumPy or a processor that it does not know
        cause = str(error).strip().partition("\n")[0]
        return f"numba cannot load ({type(error).__name__}: {cause})"


def _find_or_compile() -> Path:
    from numba import config

    if config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    import_module(f"a3c.kernels.{_FIRST}")
    # Only compiling shows that a folder will do: numba's own names may make a path too long, or the disk may fill up.
    for folder in sorted(_cache_folders(), key=lambda folder: not _is_ready(folder)):
        with suppress(OSError):
            return _load_in(folder)
    logger.warning("no folder can keep the compiled kernels, so each run compiles them; set NUMBA_CACHE_DIR to one")
    os.environ["NUMBA_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="a3c-")  # the workers find it there
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return _load_in(_cache_folders()[0])


def _load_in(folder: Path) -> Path:
    if _is_ready(folder):
        _load_each(folder, _REQUESTED)
        return folder
    for name in _MODULES:
        import_module(f"a3c.kernels.{name}")
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    _announce_compiling()
    with FileLock(folder.parent / "lock"):
        for function in import_module("a3c.kernels.compiling").COMPILED:
            function.address.value = None  # what an earlier folder took must be stored in this one too
        _load_each(folder, _MODULES)
        (folder / _READY).touch()
        for other in folder.parent.glob("*/"):
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)
    return folder


@cache
def _announce_compiling() -> None:
    print("Compiling the kernels for this processor. This happens once, and takes about 25 s.", file=sys.stderr)


def _load_each(folder: Path, requested: Container[str]) -> None:
    from numba import config

    before, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        for function in import_module("a3c.kernels.compiling").COMPILED:
            if not function.address and (function.module in requested or not function.is_loaded_on_request):
                function.load()
    finally:
        config.CACHE_DIR = before


def _is_ready(folder: Path) -> bool:
    return os.access(folder / _READY, os.R_OK)


def _compiled_folder() -> Path | None:
    return next(filter(_is_ready, _cache_folders()), None)


def _cache_folders() -> list[Path]:
    chosen = [Path(text)] if (text := os.environ.get("NUMBA_CACHE_DIR")) else []
    return [base / _cache_name() for base in (*chosen, _PACKAGE / "__pycache__", user_cache_path("a3c"))]


@cache
def _cache_name() -> Path:
    """Name the cache by all the sources, since numba notices a change only in the file that defines a kernel."""
    import numba
    from llvmlite.binding import get_host_cpu_name

    from a3c.kernels.simd import CPU_FEATURES

    processor = numba.config.CPU_NAME or get_host_cpu_name()
    installation = _digest(_PACKAGE, sys.version, numba.__version__, processor, CPU_FEATURES)
    sources = [(file.name, file.read_bytes()) for file in sorted(_PACKAGE.glob("*.py"))]
    return Path(f"a3c-kernels-{installation}", _digest(sources))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


if __name__ == "__main__" and (problem := load_kernels()):
    print(f"{problem}; runs will use the slower reference", file=sys.stderr)
