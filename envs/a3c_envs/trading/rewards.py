"""What an agent is paid for a bar: its log return, less a charge for risk, or whatever the user's function says."""

from typing import Any

import numpy as np

from a3c_envs.arrays import Flags, Floats
from a3c_envs.trading.ledger import Bar
from a3c_envs.trading.rules import Rules


def step_of(growth: Floats, position: Floats, exposure: Floats, turnover: Floats, of_peak: Floats) -> dict[str, Floats]:
    """Return the argument of a reward function. `of_peak` is the equity before the bar, as a share of its highest."""
    return {
        "return": growth - 1,
        "log_return": np.log(growth),
        "position": position,
        "exposure": exposure,
        "turnover": turnover,
        "drawdown": np.minimum(of_peak * growth - 1, 0),
    }


def checked_rewards(result: Any, count: int) -> Floats:
    try:
        rewards = np.asarray(result, np.float64)
    except (TypeError, ValueError):
        rewards = np.empty(0)
    if rewards.shape != (count,) or not np.isfinite(rewards).all():
        raise ValueError("a reward function must return a finite number for each entry of the arrays that it is given")
    return rewards


class Rewards:
    """The rewards of `[A]` accounts."""

    def __init__(self, accounts: int, rules: Rules) -> None:
        self._aversion, self._function, self._peak = rules.risk_aversion, rules.reward, np.ones(accounts)

    def restart(self, which: Flags) -> None:
        self._peak[which] = 1

    def of_accounts(self, bar: Bar, equity: Floats) -> Floats:
        """Return the `[A]` rewards for a bar, at whose close the accounts have this equity."""
        if self._function is None:
            return self._risk_adjusted(np.log(bar.growth))
        sums = (each.sum(1) for each in self._by_position(bar))
        return self._own(bar.growth, *sums, self._of_peak(bar, equity))

    def of_positions(self, bar: Bar, equity: Floats, added: Floats) -> Floats:
        """Return what each of `[A, K]` positions added to its account's reward, given what it `added` to the return."""
        growth = bar.growth[:, None]
        if self._function is not None:
            rests = (each.sum(1, keepdims=True) - each for each in self._by_position(bar))
            without = self._own((growth - added).clip(1e-6), *rests, self._of_peak(bar, equity)[:, None])
            return self.of_accounts(bar, equity)[:, None] - without
        if self._aversion:
            return self._risk_adjusted(growth - 1) - self._risk_adjusted(growth - 1 - added)
        return added

    def _risk_adjusted(self, returns: Floats) -> Floats:
        """Return each return less half the aversion times its square, which trades the mean against the variance."""
        return returns - self._aversion / 2 * returns**2 if self._aversion else returns

    @staticmethod
    def _by_position(bar: Bar) -> tuple[Floats, Floats, Floats]:
        return bar.settlement.opened, np.abs(bar.settlement.opened), np.abs(bar.settlement.traded)

    def _of_peak(self, bar: Bar, equity: Floats) -> Floats:
        before = equity / bar.growth
        self._peak = np.maximum(self._peak, before)
        return before / self._peak

    def _own(self, growth: Floats, *others: Floats) -> Floats:
        assert self._function is not None
        step = step_of(*(np.broadcast_to(each, growth.shape).flatten() for each in (growth, *others)))
        return checked_rewards(self._function(step), growth.size).reshape(growth.shape)
