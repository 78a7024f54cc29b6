"""Write numbers and text as C source."""

import textwrap
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import numpy as np

WIDTH = 120


def number(value: Any) -> str:
    """Return the shortest literal that gives the same float."""
    return f"{np.float32(value)!s}f"


def table(declaration: str, entries: Iterable[Any]) -> str:
    """Return the definition of a constant array. Its entries stay whole on their lines if they hold no spaces."""
    text = ", ".join(map(str, entries))
    lines = textwrap.fill(text, WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return f"\nstatic const {declaration}[] = {{\n{lines}\n}};\n"


def comment_text(name: str) -> str:
    """Return a name from the user's env in a form that cannot end a comment, continue a line or form a trigraph."""
    return quote(name, safe=' []"', errors="backslashreplace")
