"""Keep standard output clean for `--json`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

_STDOUT, _STDERR = 1, 2


@contextmanager
def only_results_on_stdout(wanted: bool) -> Iterator[None]:
    """Send what envs print to standard error instead, also from C code and from workers started meanwhile."""
    if not wanted:
        yield
        return
    kept = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, _STDOUT)
        os.close(kept)
