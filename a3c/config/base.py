"""What every config section has in common."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from a3c.support.importing import reference_to


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _whole_number(value: Any) -> Any:
    """Let `1e6` stand for an integer; pydantic then refuses any fraction."""
    if isinstance(value, str) and "e" in value.lower():
        try:
            return float(value)
        except ValueError:
            return value
    return _refuse_boolean(value)


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"should hold only values that YAML can store ({error}); pass others in a factory") from None
    return values


def _named(value: Any) -> Any:
    return reference_to(value) if callable(value) else value


Named = BeforeValidator(_named)
"""Marks a key that holds `module:callable`, for which Python code may give the class or function itself."""
Arguments = Annotated[dict[str, Any], AfterValidator(_storable)]
Int = Annotated[int, BeforeValidator(_whole_number)]
Float = Annotated[float, BeforeValidator(_refuse_boolean)]
Fraction = Annotated[Float, Field(ge=0, le=1)]
Positive = Annotated[Float, Field(gt=0)]
LayerWidth = Annotated[Int, Field(ge=1, le=16_384)]
IdleKeys: TypeAlias = Iterable[tuple[object, str, str]]
"""Rules for keys that have no effect: a condition, the keys' names with spaces between, and the reason to show."""


class Section(BaseModel):
    """A group of config keys. The string under each field is its documentation."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
    )
    earlier_values: ClassVar[dict[int, dict[str, Any]]] = {}
    """For each storage format, the keys that it added, with the values under which an older run behaves as it did."""
    verbatim_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that hold the user's own names, which stay as written: `0123`, `1.10` and `ON` are tickers."""
    path_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that name input files, as a path or a list of paths. A run stores them as absolute paths."""

    def is_path(self, value: Any) -> bool:
        """Return whether this value of one of the `path_keys` is a path, as opposed to some other name."""
        return True

    def idle_keys(self) -> IdleKeys:
        """Say which keys of this section its other keys leave with no effect. Setting one of them gets a warning."""
        return ()

    def user_code(self) -> Iterable[tuple[str, str]]:
        """Give each key of this section that names the user's own code, with its `module:callable`."""
        return ()

    def check_against(self, config: Any) -> None:
        """Raise `ValueError` if this section contradicts another section of the config."""


class Settings(Section):
    """The keys that one algorithm or task owns. Subclass it as `Settings` within the algorithm or the task.

    Its typed fields are then the keys of `algo_settings` or `task_settings`, and the string under each documents it.
    """
