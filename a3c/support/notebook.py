"""Tell whether this process is a notebook's kernel, and show progress there. IPython is never imported first here."""

import html
import sys
from typing import Any, TextIO


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def progress_stream() -> TextIO:
    """Return standard error, except in a notebook, which would paint what is written there as a fault."""
    return sys.stdout if in_notebook() else sys.stderr


class NotebookBar:
    """A progress bar that is one output of the running cell, redrawn in place. It needs no widgets."""

    def __init__(self) -> None:
        self._output: Any = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def update(self, share: float, text: str) -> None:
        bar = f'<progress value="{share:.3f}"></progress> <code style="white-space: pre">{html.escape(text)}</code>'
        self._output.update({"text/html": bar, "text/plain": f"{share:.0%} {text}"}, raw=True)

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)
