"""Simulate one account that trades weights just as a user's rule or table gives them."""

import math
from functools import cached_property

import numpy as np

from a3c.trading.own_code.bars import Bars
from a3c.trading.simulation.base import Plan
from a3c.trading.simulation.portfolio import Portfolio, panel_of
from a3c_envs.arrays import Floats
from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.panel import Panel


class GivenWeights(Portfolio):
    """A portfolio with no limits and no risk rules. Its fills and costs are those of every other."""

    @cached_property
    def limits(self) -> Limits:
        return Limits(short=True, max_weight=math.inf, max_gross=math.inf, max_net=math.inf, band=0)

    @cached_property
    def panel(self) -> Panel:
        """An agent leaves a suspended ticker when it trades again. Here it stays until the weights say otherwise."""
        panel = panel_of(self.period.excerpts, self.rules)
        was_live, will_be = (np.logical_or.accumulate(panel.is_live[::step])[::step] for step in (1, -1))
        return panel._replace(is_live=was_live & will_be)

    def plan_of(self, weights: Floats, bars: Bars) -> Plan:
        """Turn `[times, tickers]` weights on the calendar of `bars` into orders.

        A row with no numbers gives no orders. In any other, a blank is 0, unless the ticker has no bar that day. An
        order stands until it fills or a later one replaces it, so the last one from before the period opens it.
        """
        is_blank = np.isnan(weights)
        is_zero = is_blank & ~is_blank.all(1, keepdims=True) & ~np.isnan(bars.fields["close"])
        orders = np.where(is_zero, 0, weights)[:, [bars.tickers.index(ticker) for ticker in self.period.tickers]]
        given_at = np.where(np.isnan(orders), -1, np.arange(len(orders))[:, None])
        latest = np.maximum.accumulate(given_at)[bars.times.searchsorted(self.period.decided_at)]
        first, panel = self.panel.decisions.start, self.panel
        filled = np.maximum.accumulate(np.where(panel.is_live[first:-1] & panel.can_fill[first + 1 :], latest, -1))
        is_standing = latest > np.insert(filled[:-1], 0, -1, axis=0)
        return list(np.where(is_standing, np.take_along_axis(orders, latest.clip(0), 0), np.nan).T)
