"""What the formats of `export` share: their result, and the names of a policy's inputs and outputs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from a3c.support.trees import Keys, Tree
from a3c.vector.spaces import Spaces, keyed_parts, observation_spec


class Exported(NamedTuple):
    """A file's content, with a description of each input and output by its name."""

    content: bytes
    inputs: dict[str, str]
    outputs: dict[str, str]
    warnings: Sequence[str] = ()


def observation_names(spaces: Spaces) -> list[str]:
    """Return a name for each array of an observation."""
    return _names("observation", _keys_in(observation_spec(spaces.observation)))


def action_names(spaces: Spaces) -> list[str]:
    """Return a name for each part of an action."""
    return _names("action", (keys for keys, _ in keyed_parts(spaces.action)))


def _keys_in(tree: Tree, keys: Keys = ()) -> Iterator[Keys]:
    if isinstance(tree, dict):
        for key, branch in tree.items():
            yield from _keys_in(branch, (*keys, key))
    else:
        yield keys


def _names(whole: str, parts: Iterable[Keys]) -> list[str]:
    """Return each part's keys joined by dots, or quoted where two names would clash."""
    paths = [list(map(str, keys)) for keys in parts]
    dotted = [".".join((whole, *path)) for path in paths]
    return [
        name if dotted.count(name) == 1 else whole + "".join(f"[{json.dumps(key)}]" for key in path)
        for name, path in zip(dotted, paths, strict=True)
    ]
