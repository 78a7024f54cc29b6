"""Turn pydantic's complaints into messages that name the config key."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from a3c.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def fields(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every key that holds a value, by its dotted name."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def values_by_key(config: BaseModel) -> dict[str, Any]:
    """As plain values, by dotted name."""
    values = config.model_dump(mode="json")
    return {key: reduce(getitem, key.split("."), values) for key, _ in fields(type(config))}


def keys_in(schema: type[BaseModel], values: Mapping[str, Any]) -> set[str]:
    """The dotted names of the keys that the nested `values` set."""

    def is_set(key: str) -> bool:
        *sections, name = key.split(".")
        return name in reduce(lambda holder, section: holder.get(section, {}), sections, values)

    return {key for key, _ in fields(schema) if is_set(key)}


def differences(before: BaseModel, after: BaseModel) -> dict[str, Any]:
    """The keys that `after` changes, with its values."""
    earlier = values_by_key(before)
    return {key: value for key, value in values_by_key(after).items() if value != earlier[key]}


def is_within(key: str, names: Iterable[str]) -> bool:
    """Whether `names` has that key, or its section."""
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def validate(schema: type[Model], values: Mapping[str, Any], source: str = "") -> Model:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        known = [key for key, _ in fields(schema)]
        problems: dict[str, str] = {}
        for detail in error.errors():
            location = ".".join(map(str, detail["loc"]))
            # A union reports each alternative, under a location with pydantic's own names appended.
            key = next((key for key in known if f"{location}.".startswith(f"{key}.")), location)
            problems.setdefault(key, _describe(key, detail, known))
        raise InputError("\n".join(f"{source}{problem}" for problem in problems.values())) from None


def _describe(key: str, detail: Mapping[str, Any], known: list[str]) -> str:
    if detail["type"] == "extra_forbidden" and key not in known:
        value = detail["input"]
        while isinstance(value, dict) and value:
            name, value = next(iter(value.items()))
            key = f"{key}.{name}"
        return f"unknown key {key!r}; " + (f"the nearest is {_nearest(key, known)!r}" if known else "there are none")
    message = str(detail["msg"]).removeprefix("Value error, ").removeprefix("Input ")
    if detail["type"] == "model_type":
        example = next((name for name in known if name.startswith(f"{key}.")), key)
        message = f"is a section: set its keys, such as {example}"
    if not key or isinstance(detail["input"], dict):
        return f"{key}: {message}" if key else message
    return f"{key}: {message} (got {detail['input']!r})"


def _nearest(key: str, known: list[str]) -> str:
    same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    return difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)[0]
