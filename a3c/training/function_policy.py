"""Let a user's function, such as a rule or a controller, act where a `Policy` would."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.support.trees import Array, Tree, part_at
from a3c.vector import EnvBatch
from a3c.vector.given_actions import checked_actions

_MASK_PARAMETERS = "action_mask", "mask"


class FunctionPolicy:
    """Calls a function with each observation of one env, as the env gave it, and checks the action that it returns.

    The function sees one episode after another, so it may keep a state. If it has a method `reset`, that is called
    before each episode. If it has a parameter `action_mask` or `mask`, it is given the env's mask, or None.

    Args:
        function: Any callable. A class is made into an instance, without arguments.
        name: What to call the function in an error.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._function = self._call(function) if isinstance(function, type) else function
        self._reset = getattr(getattr(self._function, "__self__", self._function), "reset", None)
        self._mask_parameter = _mask_parameter(self._function, name)

    def playing(self, env: EnvBatch) -> "FunctionPolicy":
        """Act on `env`, a batch of one, from now on."""
        self._env = env
        return self

    def initial_state(self, count: int) -> Array:
        """Begin an episode. The function keeps its own state, so the one that is returned is empty."""
        if callable(self._reset):
            self._call(self._reset)
        return np.zeros((count, 0), np.float32)

    def act(self, observations: Tree, state: Array, action_masks: Array | None) -> tuple[Any, Array]:
        observation, mask = self._env.as_given(observations, action_masks)
        action = self._call(
            self._function, observation, **({self._mask_parameter: mask} if self._mask_parameter else {})
        )
        try:
            return checked_actions(self._env.action_space, lambda keys: [part_at(action, keys)], action_masks), state
        except InputError as error:
            is_blind = mask is not None and not self._mask_parameter
            advice = ". To see the mask, give the function a parameter named action_mask" * is_blind
            raise InputError(f"{self._name} returned an action that the env cannot take: {error}{advice}") from None

    def _call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            lines = "".join(traceback.format_tb(error.__traceback__)[1:][-5:])
            seen = f"\n  The observation was {arguments[0]!r:.300}" if arguments else ""
            raise InputError(f"{self._name} raised {type(error).__name__}: {error}\n{lines}".rstrip() + seen) from error


def _mask_parameter(function: Callable[..., Any], name: str) -> str | None:
    """Return the parameter by which `function` takes the mask, if any. Refuse one that needs other arguments."""
    if not callable(function):
        raise InputError(f"{name} must be a function, or a class whose instances can be called")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some functions written in C have none
        return None
    parameter = next((each for each in list(signature.parameters)[1:] if each in _MASK_PARAMETERS), None)
    try:
        signature.bind(None, **({parameter: None} if parameter else {}))
    except TypeError as error:
        raise InputError(f"{name} must take an observation, and may take action_mask too ({error})") from None
    return parameter
