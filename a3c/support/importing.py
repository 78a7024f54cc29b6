"""Import what a config names as `module:callable`, and give such a name to a callable that is passed from Python."""

import importlib
import inspect
import operator
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from a3c.errors import InputError

Base = TypeVar("Base")
_UNIMPORTABLE: dict[str, Callable[..., Any]] = {}


def import_user_module(name: str, key: str) -> ModuleType:
    """Import a module, also from the current folder. `key` is the config key to name in an error."""
    # `python main.py` finds modules in the current folder; the installed command should too.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"{key}: cannot import {name!r}: {error}{_name_clash(name)}") from error


def _name_clash(name: str) -> str:
    """Return advice to rename the user's file if a module of Python or of a library hides it, and else ""."""
    top = name.partition(".")[0]
    own = next((path for path in (Path(f"{top}.py"), Path(top, "__init__.py")) if os.path.isfile(path)), None)
    if own is None or top not in sys.modules:
        return ""
    found = getattr(sys.modules[top], "__file__", None)
    if found and Path(found).resolve() == own.resolve():
        return ""
    return f". Rename {own.resolve()}, because {top!r} is already the name of {found or 'a built-in module'}"


def import_callable(reference: str, key: str) -> Callable[..., Any]:
    """Return what `module:callable` names. `key` is the config key to name in an error."""
    if reference in _UNIMPORTABLE:
        return _UNIMPORTABLE[reference]
    module, colon, name = reference.partition(":")
    if not colon:
        raise InputError(f"{key}: write {reference!r} as module:callable")
    try:
        found: Callable[..., Any] = operator.attrgetter(name)(import_user_module(module, key))
    except AttributeError:
        if not is_portable(reference):
            raise InputError(
                f"{key}: {reference} exists only in the script that defined it. Define it again, or move it to a "
                f"module and write module:{bare_name(reference)}"
            ) from None
        raise InputError(f"{key}: module {module!r} has no {name!r}{_name_clash(module)}") from None
    if not callable(found):
        raise InputError(f"{key}: {reference!r} is not callable")
    return found


def import_subclass(reference: str, key: str, base: type[Base]) -> type[Base]:
    """Import the class that the config key `key` names, and refuse it unless it is a complete subclass of `base`."""
    found = import_callable(reference, key)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{key}: {reference} is not a subclass of a3c.{base.__name__}")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"{key}: {reference} must define {', '.join(missing)}")
    return found


def importable_name(target: Callable[..., Any]) -> str | None:
    """Return `module:name`, or None for a lambda, a class within a function, an instance, or an instance's method."""
    if inspect.ismethod(target) and not isinstance(target.__self__, type):
        return None
    module, name = getattr(target, "__module__", None), getattr(target, "__qualname__", "<none>")
    return None if module is None or "<" in name else f"{module}:{name}"


def reference_to(target: Callable[..., Any]) -> str:
    """Return text from which `import_callable` gives `target` back, even if that works only in this process."""
    if reference := importable_name(target):
        return reference
    name = getattr(target, "__name__", type(target).__name__)
    known = (reference for reference, other in _UNIMPORTABLE.items() if other is target)
    reference = next(known, f"__main__:{name}#{len(_UNIMPORTABLE) + 1}")
    _UNIMPORTABLE[reference] = target
    return reference


def bare_name(reference: str) -> str:
    """Return the name in `reference`, without its module, or the `#` tag that tells nameless objects apart."""
    return reference.rpartition(":")[2].partition("#")[0]


def is_portable(reference: str) -> bool:
    """Return whether another program could import `reference`."""
    return reference.partition(":")[0] not in ("__main__", "__mp_main__")
