"""The list of every config key, which is derived from the classes that declare them.

`python -m a3c.config.reference` writes it into the manual, and into `keys.tsv`. From that file `--help` and the errors
about unknown keys can name the algorithms' keys without importing the algorithms, and torch with them.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

from a3c.config.base import Section
from a3c.config.registry import KEYS_FILE, listed_keys
from a3c.config.schema import Config, CoreConfig
from a3c.config.validation import section_class, values_by_key

_TABLE_HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def declared_keys() -> Iterator[list[str]]:
    """Yield each key's name, its default as YAML, and its meaning."""
    for key, value in values_by_key(Config()).items():
        section, _, name = key.rpartition(".")
        meaning = _meanings((section_class(Config, section) if section else None) or CoreConfig).get(name, "")
        yield [key, value if isinstance(value, str) else json.dumps(value), " ".join(meaning.split())]


@cache
def _meanings(section: type[Section]) -> dict[str, str]:
    """Read the string under each field. pydantic can do so too, but only on import, which would slow every command."""
    found = {}
    for base in reversed(section.__mro__[: section.__mro__.index(Section)]):
        (declaration,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(declaration, ast.ClassDef)
        for field, after in pairwise(declaration.body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[ast.unparse(field.target)] = ast.literal_eval(after.value)
    return found


def markdown_table() -> str:
    return _TABLE_HEAD + "".join(f"| `{key}` | `{default}` | {meaning} |\n" for key, default, meaning in listed_keys())


if __name__ == "__main__":
    KEYS_FILE.write_text("".join("\t".join(row) + "\n" for row in declared_keys()), "utf-8")
    page = Path("docs/configuration.md")
    page.write_text(page.read_text("utf-8").partition(_TABLE_HEAD)[0] + markdown_table(), "utf-8")
