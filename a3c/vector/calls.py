"""A call of a method on every env, in the form in which it travels to the workers."""

import pickle
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from a3c.errors import EnvCallError, InputError


class EnvCall(NamedTuple):
    method: str
    pickled_arguments: bytes

    @classmethod
    def of(cls, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> "EnvCall":
        try:
            return cls(method, cloudpickle.dumps((arguments, keywords)))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(f"call_envs: the arguments of {method} cannot be pickled: {error}") from error

    def make(self, find: Callable[[str], Any]) -> None:
        """On the env whose attributes `find` gives. It gets its own copy of the arguments, which may have state."""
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
