"""The config's own documentation, for `--help` and the manual."""

import json
from collections.abc import Iterator

from a3c.config.schema import Config
from a3c.config.validation import fields, values_by_key


def key_reference() -> Iterator[tuple[str, str, str]]:
    """Each key with its default, as YAML, and its meaning."""
    defaults = values_by_key(Config())
    for key, field in fields(Config):
        value = defaults[key]
        yield key, value if isinstance(value, str) else json.dumps(value), " ".join((field.description or "").split())


def markdown_table() -> str:
    rows = (f"| `{key}` | `{default}` | {meaning} |\n" for key, default, meaning in key_reference())
    return f"| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"


if __name__ == "__main__":
    print(markdown_table(), end="")
