"""Let a user's function, such as a rule or a controller, act where a `Policy` would."""

from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.support.trees import Array, Tree
from a3c.training.user_function import UserFunction
from a3c.vector import EnvBatch


class FunctionPolicy:
    """Calls a function with each observation of one env, as the env gave it, and checks the action that it returns.

    The function sees one episode after another, so it may keep a state. If it has a method `reset`, that is called
    before each episode. The arguments are those of `UserFunction`.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = UserFunction(function, name)

    def playing(self, env: EnvBatch) -> "FunctionPolicy":
        """Act on `env`, a batch of one, from now on."""
        self._env = env
        return self

    def initial_state(self, count: int) -> Array:
        """Begin an episode. The function keeps its own state, so the one that is returned is empty."""
        self._function.reset()
        return np.zeros((count, 0), np.float32)

    def act(self, observations: Tree, state: Array, action_masks: Array | None) -> tuple[Any, Array]:
        observation, mask = self._env.as_given(observations, action_masks)
        return self._function.act(self._env.action_space, observation, mask, action_masks), state
