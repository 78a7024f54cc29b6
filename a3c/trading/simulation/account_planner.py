"""Ask a policy for each account's position at each close, exactly as the env would."""

from collections.abc import Sequence

import numpy as np

from a3c.trading.simulation.base import Advice, Agent, Plan, Planner
from a3c_envs.arrays import Floats, Rows
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.ledger import STILL, Costs, replay, settle
from a3c_envs.trading.market import Market
from a3c_envs.trading.risk import Stops
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler

_BATCH = 2048
_MANY_TICKERS = 64
"""With this many tickers, one bar of each makes a large enough batch."""
_CLOSE_ENOUGH = 0.05
"""`predict` gives no order for less than this share of an account's money, unless it closes the position."""


class AccountPlanner(Planner):
    """The `Planner` of an account for each ticker."""

    def __init__(self, excerpts: Sequence[PriceSeries], scaler: Scaler, rules: Rules) -> None:
        self.market, self._rules = Market.build(excerpts, scaler, rules), rules
        self._positions = np.array(rules.positions, np.float64)
        self.accounts, self.starts = len(excerpts), {0.0, *rules.positions}

    def plan(self, agent: Agent, *, sees_all: bool = False, max_memory: int | None = None) -> Plan:
        choices = self.choose(agent, sees_all=sees_all, max_memory=max_memory)
        return [targets[:-1] for targets in self.targets(choices)]

    def choose(
        self, agent: Agent, *, sees_all: bool = False, max_memory: int | None = None, start: float = 0.0
    ) -> Floats:
        """Return the position chosen at the close of each market row, for accounts that begin holding `start`.

        A recurrent policy must go bar by bar. `max_memory` trades exactness for speed, by cutting its histories into
        pieces of that many bars which start afresh and run side by side.
        """
        market = self.market._replace(shown=np.ones_like(self.market.shown)) if sees_all else self.market
        recurrent, lanes = agent.initial_state(1).size > 0, market.spans
        if not recurrent and len(lanes) < _MANY_TICKERS:
            choices = np.zeros(len(market.moves))
            for first, last in lanes:
                choices[first : last + 1] = self._look_up(agent, market, np.arange(first, last + 1), start)
            return choices
        if recurrent and max_memory is not None:
            pieces = [
                (row, min(row + max_memory - 1, last))
                for first, last in lanes
                for row in range(first, last + 1, max_memory)
            ]
            lanes = np.array(pieces)
        return self._step_through(agent, market, lanes, start)

    def advise(self, agent: Agent, held: Floats | None = None, start: float = 0.0) -> Advice:
        market = self.market
        paths = self.targets(self.choose(agent, start=start) if held is None else self._choose_holding(agent, held))
        target, ruined = np.array([path[-1] for path in paths]), np.zeros(len(paths), bool)
        if held is not None:
            return Advice(held, target, ruined)
        position, can_fill = np.zeros(len(paths)), market.can_fill()
        for index, (first, last) in enumerate(market.spans):
            if last > first:
                traded = slice(first + 1, last + 1)
                costs = self._rules.costs(market.costs[index], self.accounts)
                account = replay(paths[index][:-1], market.moves[traded], costs, can_fill[traded])
                position[index], ruined[index] = account.position[-1], account.ruined
        return Advice(position * ~ruined, target * ~ruined, ruined)

    def trades(self, held: Floats, target: Floats) -> Floats:
        if (is_kept := np.isnan(target)).any():  # what a kept position holds beyond its share is not there to spend
            most = np.abs(self._positions).max()
            room = (most * len(held) - np.abs(held[is_kept]).sum()).clip(0)
            target = target * min(room / (most * max(np.count_nonzero(~is_kept), 1)), 1)
        orders = np.where((np.abs(target - held) < _CLOSE_ENOUGH) & (target != 0), np.nan, target)
        return settle(held[:, None], orders[:, None], STILL, Costs(self.market.costs[:, :1], 0)).traded[:, 0]

    def _choose_holding(self, agent: Agent, held: Floats) -> Floats:
        """Like `choose`, but at each ticker's last close the agent is shown the position that is nearest to `held`."""
        market, last = self.market, self.market.spans[:, 1]
        known = np.append(self._positions, 0)
        nearest = known[np.abs(known - (held / market.sizes[last])[:, None]).argmin(1)]
        return self._step_through(agent, market, market.spans, 0.0, nearest)

    def targets(self, choices: Floats) -> list[Floats]:
        """Return each ticker's choices after the risk rules. The last choice is for a bar that is yet to come."""
        market, rules = self.market, self._rules
        targets, (firsts, lasts) = choices * market.sizes, market.spans.T
        stops = Stops(len(firsts), rules.stop_loss, rules.stop_bars)
        held, can_fill = np.zeros(len(firsts)), market.can_fill()
        for step in range((lasts - firsts).max() if rules.stop_loss else 0):
            rows = np.minimum(firsts + step + 1, lasts)
            held = np.where(can_fill[rows], targets[rows - 1], held)
            stops.record(held, market.moves[rows, 0], market.moves[rows, 1])
            targets[rows[~stops.allowed & (firsts + step < lasts)]] = 0
        return [targets[first : last + 1] for first, last in market.spans]

    def _step_through(
        self, agent: Agent, market: Market, lanes: Rows, start: float, held_at_last: Floats | None = None
    ) -> Floats:
        """Step through all lanes side by side, carrying the position and the recurrent state.

        A lane is a range of rows.
        """
        choices, going = np.zeros(len(market.moves)), np.arange(len(lanes))
        rows, last = lanes.T
        held, state = np.full(len(lanes), start), agent.initial_state(len(lanes))
        while len(rows):
            goes_on = rows < last[going]
            if held_at_last is not None:
                held = np.where(goes_on, held, held_at_last[going])
            actions, state = agent.act(market.observe(rows, held), state)
            choices[rows] = held = self._positions[actions]
            rows, going, held, state = rows[goes_on] + 1, going[goes_on], held[goes_on], state[goes_on]
        return choices

    def _look_up(self, agent: Agent, market: Market, rows: Rows, start: float) -> Floats:
        """Return the choices of a policy without memory, which depend only on the bar and the position held.

        Every such pair is worked out in large batches, and then the one path through them is followed. That is far
        faster than a forward pass for each bar.
        """
        positions = self._positions.tolist()
        holdings = positions if start in positions else [*positions, start]
        held, path = holdings.index(start), []
        for first in range(0, len(rows), _BATCH):
            batch = rows[first : first + _BATCH]
            pairs = market.observe(batch.repeat(len(holdings)), np.tile(holdings, len(batch)))
            actions, _ = agent.act(pairs, agent.initial_state(len(pairs)))
            for choices in actions.reshape(len(batch), -1).tolist():
                held = choices[held]
                path.append(held)
        return self._positions[path]
