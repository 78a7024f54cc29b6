"""Tell apart the envs that no `module:name` leads to: env objects, lambdas, partials and local classes.

Such an env is described by its settings. The description must be the same in a later process, and after the user has
played with the env, or runs on one env could not be compared.
"""

import copy
import dis
import hashlib
import inspect
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.training.task_parts import digest
from a3c.vector import EnvFactory
from a3c.vector.copies import EnvCopies, is_env

_DEEPEST = 12
_PLAIN = (type(None), int, float, complex, str, bytes, range, np.generic, Enum, PurePath, gym.Space)
_PLAYING = ("reset", "step", "render", "close", "spec")
"""The attributes that these assign are the env's state, and not its settings."""
_NOT_SETTINGS = ("spec", "render_mode")


def name_of(factory: EnvFactory) -> str:
    """Return an `env.id` for `factory`, such as `__main__:CartPole#3fa2b1c0`. It ends in a digest of the settings."""
    made = factory.original if isinstance(factory, EnvCopies) else factory
    inner = getattr(made, "func", made)
    inner = inner if isinstance(inner, type) else getattr(inner, "unwrapped", inner)
    label = getattr(getattr(inner, "spec", None), "name", None) or getattr(inner, "__name__", type(inner).__name__)
    owner = getattr(factory, "__self__", factory)  # a method or a callable object keeps its settings in attributes
    settings = None if isinstance(owner, EnvCopies | type) or is_env(owner) else getattr(owner, "__dict__", None)
    return f"__main__:{label.strip('<>')}#{digest(_described([made, settings], ()))[:8]}"


def as_it_is_now(factory: EnvFactory) -> EnvFactory:
    """Return a factory that keeps the present values of the variables that it reads, such as that of a loop."""
    if isinstance(factory, partial):
        return partial(factory.func, *map(_kept, factory.args), **_all_kept(factory.keywords))
    if not isinstance(factory, FunctionType):
        return factory
    module = {key: factory.__globals__[key] for key in ("__name__", "__package__") if key in factory.__globals__}
    cells = tuple(CellType(_kept(value)) for value in _enclosed(factory))
    kept = FunctionType(factory.__code__, module | _all_kept(_globals_of(factory)), None, factory.__defaults__, cells)
    kept.__kwdefaults__ = factory.__kwdefaults__
    vars(kept).update(vars(factory))
    return kept


def _kept(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, list | dict | set) or _is_record(value) else value


def _all_kept(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _kept(value) for name, value in values.items()}


def _described(value: Any, holders: tuple[int, ...]) -> Any:
    """Return plain values that stand for `value`. `holders` are the ids of the objects that it lies within."""

    def each(values: Any) -> list[Any]:
        return [_described(item, (*holders, id(value))) for item in values]

    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in holders or len(holders) > _DEEPEST:
        return None
    if isinstance(value, np.ndarray):
        content = each(value.flat) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
        return [value.shape, content]
    if isinstance(value, list | tuple):
        return each(value)
    if isinstance(value, Mapping | set | frozenset):
        return sorted(each(value.items() if isinstance(value, Mapping) else value), key=str)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, each(value.co_consts)]
    if inspect.isclass(value) or inspect.ismodule(value):
        return value.__name__
    return [type(value).__name__, each(_parts_of(value))]


def _parts_of(value: Any) -> list[Any]:
    """List what an object is made of. An unknown kind has no parts, since it may hold ports or addresses."""
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, _enclosed(value), _settings_read_by(value)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__name__, value.__self__]
    if is_env(value):
        state = {*_assigned_in_play(type(value)), *_NOT_SETTINGS}
        return [{name: each for name, each in getattr(value, "__dict__", {}).items() if name not in state}]
    if _is_record(value):
        return [getattr(value, "__dict__", None) or repr(value)]
    return [value.to_numpy()] if hasattr(type(value), "to_numpy") else []


def _is_record(value: Any) -> bool:
    return isinstance(value, SimpleNamespace | Namespace) or (is_dataclass(value) and not isinstance(value, type))


def _enclosed(function: FunctionType) -> list[Any]:
    return [cell.cell_contents if cell != CellType() else None for cell in function.__closure__ or ()]


def _globals_of(function: FunctionType) -> dict[str, Any]:
    names = (name for code in _codes_in(function.__code__) for name in code.co_names)
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def _settings_read_by(function: FunctionType) -> dict[str, Any]:
    """Leave out the functions of other modules, since a library's globals change as it is used."""
    return {
        name: value
        for name, value in _globals_of(function).items()
        if not isinstance(value, FunctionType) or value.__globals__ is function.__globals__
    }


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes_in(inner)


def _assigned_in_play(kind: type) -> set[str]:
    """Return the attributes that are assigned by the methods in `_PLAYING`, or by any method that those name."""
    assigned, waiting, seen = set(), set(_PLAYING), {"__init__"}
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        for member in (vars(base).get(name) for base in kind.__mro__):
            function = inspect.unwrap(member.fget if isinstance(member, property) else member)  # type: ignore[arg-type]
            if isinstance(function, FunctionType):
                for code in _codes_in(function.__code__):
                    waiting.update(code.co_names)
                    assigned |= {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"}
    return assigned
