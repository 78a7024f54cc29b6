"""Load the function of `trading.reward`, and try it before any worker does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.trading.own_code.function import OwnFunction
from a3c.trading.own_code.look_ahead import checked_for_look_ahead
from a3c_envs.arrays import Floats
from a3c_envs.trading.rewards import checked_rewards, step_of

_ACCOUNTS = 64


def own_reward(name: str) -> Callable[[dict[str, Floats]], Any]:
    """Return the function, or raise `InputError` if it fails or looks ahead.

    It is given only the bar that has just closed, but for many accounts at once, and those are at different dates. So
    it looks ahead if one account's reward depends on another's, whichever of them comes first.
    """
    function, random = OwnFunction.of(name, "trading.reward"), np.random.default_rng(0)
    positions = random.choice([-1.0, 0.0, 1.0], _ACCOUNTS)
    growth, turnover = 1 + positions * random.normal(0, 0.02, _ACCOUNTS), random.choice([0.0, 1.0, 2.0], _ACCOUNTS)
    step = step_of(growth, positions, np.abs(positions), turnover, random.uniform(0.8, 1.2, _ACCOUNTS).clip(None, 1))
    for order in (slice(None), slice(None, None, -1)):

        def compute(count: int, order: slice = order) -> Floats:
            result = function({field: values[order][:count].copy() for field, values in step.items()})
            try:
                return np.append(checked_rewards(result, count), np.full(_ACCOUNTS - count, np.nan))[:, None]
            except ValueError as error:
                raise function.error(f"cannot be used: {error}") from None

        if checked_for_look_ahead(compute, list(map(str, range(_ACCOUNTS))), ["the reward"]).fault:
            raise function.error(
                "looks ahead: an account's reward depends on the other entries of the arrays, which are other accounts"
                " at other dates. Work on each entry alone, with no random numbers and no state"
            )
    return function.function
