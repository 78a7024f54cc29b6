"""Load what a config names as `module:callable`."""

import importlib
import operator
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from a3c.errors import InputError


def import_user_module(name: str, key: str) -> ModuleType:
    # `python main.py` finds modules in the current folder; the installed command should too.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"{key}: cannot import {name!r}: {error}") from error


def import_callable(reference: str, key: str) -> Callable[..., Any]:
    """`key` is the config key that holds the reference, for the error message."""
    module, colon, name = reference.partition(":")
    if not colon:
        raise InputError(f"{key}: write {reference!r} as module:callable")
    try:
        found: Callable[..., Any] = operator.attrgetter(name)(import_user_module(module, key))
    except AttributeError:
        raise InputError(f"{key}: module {module!r} has no {name!r}") from None
    if not callable(found):
        raise InputError(f"{key}: {reference!r} is not callable")
    return found
