"""Make as many envs as a run needs from the one env object that the user has passed."""

import copy
import logging
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import VectorEnv

from a3c.errors import InputError
from a3c.vector.layers import layers_of
from a3c.vector.making import without_time_limit

logger = logging.getLogger("a3c")
_NEW_GENERATOR: dict[type, Callable[[], Any]] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
_ADVICE = "Pass its class, or a function that makes it"


def is_env(value: Any) -> bool:
    """Return whether `value` is an env object, of Gymnasium's kind or of PettingZoo's, and not its class."""
    return not isinstance(value, type) and hasattr(value, "step") and hasattr(value, "reset")


class EnvCopies:
    """A factory of copies of `env`, as that is now. The user's own object is never stepped or closed."""

    def __init__(self, env: Any) -> None:
        bare = getattr(env, "unwrapped", env)
        self._name = type(bare).__name__
        if isinstance(env, VectorEnv):
            raise InputError(f"env: {self._name} is a vector env. Pass a function of num_envs that makes it")
        try:
            self.original = copy.deepcopy(env)
        except Exception as error:
            raise InputError(
                f"env: a run needs copies, and this {self._name} cannot be copied ({error}). {_ADVICE}"
            ) from error
        if isinstance(bare, EzPickle):
            logger.warning(
                "warning: %s is copied by calling its constructor again, so any later change to it is lost. %s",
                self._name,
                "If you changed it, pass a function that makes it and changes it",
            )

    def __call__(self, render_mode: str | None = None, **kwargs: Any) -> Any:
        if names := list(without_time_limit(kwargs)):  # the run puts a time limit around any env
            raise InputError(f"env.kwargs.{names[0]} cannot reach a {self._name} that is already made. {_ADVICE}")
        env = copy.deepcopy(self.original)
        for layer in layers_of(env):
            # `reset(seed=...)` reseeds only Gymnasium's generator. With any other, all copies would play alike.
            for name, value in vars(layer).items():
                if type(value) in _NEW_GENERATOR:
                    setattr(layer, name, _NEW_GENERATOR[type(value)]())
        if render_mode:
            getattr(env, "unwrapped", env).render_mode = render_mode
        return env
