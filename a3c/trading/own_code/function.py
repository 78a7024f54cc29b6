"""Call a function of the user's, and turn its failures into errors that say where they happened."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from a3c.errors import InputError
from a3c.support.importing import import_callable, importable_name, is_portable
from a3c.support.user_text import listed, printable


class OwnFunction(NamedTuple):
    function: Callable[[Any], Any]
    name: str
    key: str
    """The setting or the argument that an error blames."""

    @classmethod
    def of(cls, given: str | Callable[[Any], Any], key: str) -> "OwnFunction":
        """Take the function itself, or its `module:function`."""
        if isinstance(given, str):
            return cls(import_callable(given, key), given, key)
        name = importable_name(given)
        return cls(given, name if name and is_portable(name) else getattr(given, "__name__", type(given).__name__), key)

    def __call__(self, fields: Mapping[str, Any]) -> Any:
        try:
            return self.function(dict(fields))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            own = [frame for frame in frames if frame.filename == frames[0].filename]
            place = f" at line {own[-1].lineno} of {own[-1].filename}" if own else ""
            is_about_fields = isinstance(error, KeyError) or "'dict' object" in str(error)
            hint = f". Its argument is a dict of {listed(list(fields))}" if is_about_fields else ""
            raise self.error(f"failed{place} with {type(error).__name__}: {error}{hint}") from error

    def error(self, what_it_does: str) -> InputError:
        return InputError(printable(f"{self.key}: {self.name} {what_it_does}"))
