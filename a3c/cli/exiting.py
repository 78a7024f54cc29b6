"""End the command's process without taking the interpreter apart, which takes half a second once torch is loaded."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn


def exit_after(main: Callable[[], int]) -> NoReturn:
    """Call `main`, and exit with its status. Threads are joined and `atexit` functions are called as usual."""
    status = None

    def skip_the_rest() -> None:
        if status is not None and "torch" in sys.modules:
            with suppress(OSError, ValueError):  # the usual exit reports a stream that cannot be flushed
                _exit_unless_writing(status)

    # The first function to be registered is the last to be called. One that came before it would be skipped.
    if sys.platform == "linux" and not atexit._ncallbacks():
        atexit.register(skip_the_rest)
    status = main()
    sys.exit(status)


def _exit_unless_writing(status: int) -> None:
    """Exit now, unless an env or a callback has left a file open, whose buffer only the usual exit would flush."""
    import ctypes

    import psutil

    if any(file.fd > 2 and file.mode != "r" for file in psutil.Process().open_files()):
        return
    for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        stream.flush()
    ctypes.CDLL(None).fflush(None)  # what C code has printed
    os._exit(status)
