"""A call of a method on every env, in the form in which it travels to the workers."""

import hashlib
import pickle
import traceback
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from a3c.errors import EnvCallError, InputError

_LARGEST_INDEX = 1000
_MOST_COORDINATES = 8


class EnvCall(NamedTuple):
    method: str
    pickled_arguments: bytes
    subject: bytes
    """A digest of the method and of the arguments that may say what it acts on, such as names and indices.

    `CallLog` takes two calls of a setter with the same subject to set the same thing.
    """
    is_stored: bool = True
    """False keeps the call out of checkpoints, where its maker stores the arguments and repeats it on resuming."""

    @classmethod
    def of(cls, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> "EnvCall":
        try:
            pickled = cloudpickle.dumps((arguments, keywords))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(f"call_envs: the arguments of {method} cannot be pickled: {error}") from error
        names = method, len(arguments), list(keywords), _names_among([*arguments, *keywords.values()])
        return cls(method, pickled, hashlib.sha256(repr(names).encode()).digest()[:16])

    def make(self, find: Callable[[str], Any]) -> None:
        """Call the method that `find(name)` returns, with a new copy of the arguments, since they may have state."""
        try:
            method = find(self.method)
        except AttributeError:
            method = None
        if not callable(method):
            raise InputError(
                f"call_envs: the env has no method {self.method!r}. "
                "If the id has a vectorised form that lacks it, set env.native to false"
            )
        try:
            arguments, keywords = pickle.loads(self.pickled_arguments)
            method(*arguments, **keywords)
        except Exception as error:  # a replaced worker would only be given the same call
            raise EnvCallError(f"call_envs: {self.method} raised\n{traceback.format_exc()[-4000:]}") from error


def _names_among(arguments: list[Any]) -> list[object]:
    """Return what the arguments could name. A large last integer is taken for a value, such as a step count."""
    last = arguments[-1] if arguments else None
    is_count = isinstance(last, int | np.integer) and abs(int(last)) > _LARGEST_INDEX
    return [_name_in(argument) for argument in (arguments[:-1] if is_count else arguments)]


def _name_in(value: Any) -> object:
    """Return the parts of `value` that could name something. A float or an arbitrary object could not."""
    if isinstance(value, np.generic | np.ndarray) and value.size <= _MOST_COORDINATES:
        value = value.tolist()
    if isinstance(value, Mapping):
        return [(repr(key), _names_among([item])) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [name for item in value if (name := _name_in(item)) is not None]
    return value if isinstance(value, str | int | Enum | type) else None
