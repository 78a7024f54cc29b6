"""Hold a `CompiledEnv`'s machine code to its Python form, before a run trusts it.

numba departs from Python in a few places without saying so, as when it reads a variable that was never assigned as 0.
"""

import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.support.trees import Array
from a3c.vector.compiled.env import CompiledEnv
from a3c.vector.masks import mask_check
from a3c.vector.step_buffer import Step

_STEPS, _SECONDS = 1000, 0.5


def compare_forms(
    env: CompiledEnv, masks: Array | None, in_python: Callable[[Array], Step], compiled: Callable[[Array], Step]
) -> None:
    """Take random steps in a batch of the one `env`, each in both forms. Raise `InputError` where they differ.

    Both forms start each step from the same state, so rounding errors do not add up.
    """
    space, rng, deadline = deepcopy(env.action_space), np.random.default_rng(0), None
    space.seed(0)
    for _ in range(_STEPS):
        action = (
            space.sample()
            if masks is None
            else mask_check(space).first_allowed(masks[0] * (1 + rng.random(masks.shape[1])))
        )
        state, age, generator = env.state.copy(), env._age.copy(), env.np_random.bit_generator.state
        expected = _results(env, in_python(np.asarray([action])))
        env.state[:], env._age[:], env.np_random.bit_generator.state = state, age, generator
        found = _results(env, step := compiled(np.asarray([action])))
        for name in (name for name in expected if name in found):
            if not np.allclose(found[name], expected[name], 1e-4, 1e-5, equal_nan=True):
                raise InputError(
                    f"{type(env).__name__} gives the {name} {found[name]!s:.200} when compiled, and "
                    f"{expected[name]!s:.200} in Python, for the action {action} in the state {state!s:.200}. "
                    "Whole numbers and booleans are the usual cause: compute with floats, as in 2.0 ** -n, "
                    "or set env.native=false to run the env in Python"
                )
        masks, deadline = step.action_masks, deadline or time.monotonic() + _SECONDS  # the first step may compile
        if time.monotonic() > deadline:
            return


def _results(env: CompiledEnv, step: Step) -> dict[str, Any]:
    rows = {"reward": step.rewards, "termination": step.terminated, "observation": step.observations}
    if step.action_masks is not None:
        rows["mask"] = step.action_masks
    if step.terminated[0] or step.truncated[0]:
        rows["last observation"] = step.final_observations
        rows |= {f"metric {name}": values for name, values in (step.infos or {}).items()}
    return {name: np.array(row[0], np.float64) for name, row in rows.items()} | {"state": env.state.copy()}
