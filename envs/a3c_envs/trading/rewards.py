"""What an agent is paid for a bar: its log return, less a charge for risk, or whatever the user's function says."""

from typing import Any

import numpy as np

from a3c_envs.arrays import Flags, Floats
from a3c_envs.trading.ledger import Bar
from a3c_envs.trading.rules import Rules

CAUTION = 1.5
"""An agent that explores earns less for its risk than it will when greedy, so `auto` is raised by this factor.
It must stay below 2, at which the agent's own positions would be paid no more than cash."""
_REMEMBERED, FEWEST_RETURNS = 20_000, 200
"""The aversion of `auto` comes from about this many returns, and is 0 until there are a few."""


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
    """The rewards of `[A]` accounts.

    With a risk aversion of `auto`, it follows the accounts' recent mean excess return over their mean square. At that
    aversion the reward is, up to a factor, what a bar adds to their Sharpe ratio, so weak bets are not taken.
    """

    def __init__(self, accounts: int, rules: Rules) -> None:
        self._function, self._peak = rules.reward, np.ones(accounts)
        self.is_adaptive, self.decay = rules.risk_aversion == "auto", 1 - np.clip(accounts / _REMEMBERED, 0.002, 0.5)
        self.state = np.array([0 if rules.risk_aversion == "auto" else rules.risk_aversion, 0, 0, 0], np.float64)
        """The risk aversion, and then the fading count, sum and sum of squares of the excess returns."""

    def adapt(self, bar: Bar) -> None:
        """Count a bar's returns towards the aversion of the bars after it."""
        if self.is_adaptive:
            excess = np.log(bar.growth) - (bar.moves.years * bar.moves.interest_rate)[:, 0]
            self.state[1:] = self.decay * self.state[1:] + (len(excess), excess.sum(), excess @ excess)
            count, total, squares = self.state[1:]
            self.state[0] = CAUTION * total / squares if count >= FEWEST_RETURNS and total > 0 else 0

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
        if self.state[0]:
            return self._risk_adjusted(growth - 1) - self._risk_adjusted(growth - 1 - added)
        return added

    def _risk_adjusted(self, returns: Floats) -> Floats:
        """Return each return less half the aversion times its square, which trades the mean against the variance."""
        return np.asarray(returns - self.state[0] / 2 * returns**2)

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
