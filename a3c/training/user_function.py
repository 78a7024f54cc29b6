"""Call a user's function from an observation to an action, and check what it returns."""

import inspect
import traceback
from collections.abc import Callable, Collection
from typing import Any

from gymnasium import Space

from a3c.errors import InputError
from a3c.support.trees import Array, part_at
from a3c.vector.given_actions import checked_actions

_MASK_PARAMETERS = "action_mask", "mask"


class UserFunction:
    """A rule or a controller, which may keep a state. It is given the mask if it has `action_mask` or `mask`.

    Args:
        function: Any callable. A class is made into an instance, without arguments.
        name: What to call the function in an error.
        offered: The names of further arguments, which the function is given if it has such parameters.
    """

    def __init__(self, function: Callable[..., Any], name: str, offered: Collection[str] = ()) -> None:
        self._name = name
        self._function = self._call(function) if isinstance(function, type) else function
        self._parameters = _parameters_among((*_MASK_PARAMETERS, *offered), self._function, name)

    def reset(self) -> None:
        """Begin an episode."""
        if reset := reset_of(self._function):
            self._call(reset)

    def act(self, space: Space[Any], observation: Any, mask: Any, mask_rows: Array | None, **offered: Any) -> Any:
        """Return the action as a batch of one. `mask` is in the env's own form, and `mask_rows` is it as a batch."""
        offered |= dict.fromkeys(_MASK_PARAMETERS, mask)
        action = self._call(self._function, observation, **{each: offered[each] for each in self._parameters})
        try:
            return checked_actions(space, lambda keys: [part_at(action, keys)], mask_rows)
        except InputError as error:
            is_blind = mask is not None and self._parameters.isdisjoint(_MASK_PARAMETERS)
            advice = ". To see the mask, give the function a parameter named action_mask" * is_blind
            raise InputError(f"{self._name} returned an action that the env cannot take: {error}{advice}") from None

    def _call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            lines = "".join(traceback.format_tb(error.__traceback__)[1:][-5:])
            seen = f"\n  The observation was {arguments[0]!r:.300}" if arguments else ""
            raise InputError(f"{self._name} raised {type(error).__name__}: {error}\n{lines}".rstrip() + seen) from error


def reset_of(function: Callable[..., Any]) -> Callable[[], Any] | None:
    """Return the method `reset` of a callable object, or of the object that a method belongs to, if it has one."""
    reset = getattr(getattr(function, "__self__", function), "reset", None)
    return reset if callable(reset) else None


def _parameters_among(names: Collection[str], function: Callable[..., Any], name: str) -> set[str]:
    """Return those of `names` that `function` takes after the observation. Refuse one that needs other arguments."""
    if not callable(function):
        raise InputError(f"{name} must be a function, or a class whose instances can be called")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some functions written in C have none
        return set()
    parameters = set(list(signature.parameters)[1:]).intersection(names)
    try:
        signature.bind(None, **dict.fromkeys(parameters))
    except TypeError as error:
        optional = " and ".join(each for each in names if each not in _MASK_PARAMETERS[1:])
        raise InputError(f"{name} must take an observation, and may take {optional} too ({error})") from None
    return parameters
