"""Ask a policy for a portfolio's weights at each close, exactly as the env would."""

import numpy as np

from a3c.trading.simulation.base import Advice, Agent, Plan, Planner
from a3c_envs.arrays import Floats
from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.book import Book
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.trading.ledger import EQUITY_FLOOR, STILL, Costs, settle
from a3c_envs.trading.rules import Rules


class PortfolioPlanner(Planner):
    """The `Planner` of one account over all the tickers."""

    def __init__(self, panel: Panel, peers: Peers, rules: Rules, limits: Limits) -> None:
        self._panel, self._peers, self._rules, self._limits = panel, peers, rules, limits
        self.accounts, self.starts = 1, (0.0, 1.0)

    def plan(self, agent: Agent, *, sees_all: bool = False, max_memory: int | None = None) -> Plan:
        peers = self._peers._replace(shown=np.ones_like(self._peers.shown)) if sees_all else self._peers
        return list(self._follow(agent, peers)[0].T)

    def advise(self, agent: Agent, held: Floats | None = None, start: float = 0.0) -> Advice:
        orders, book, state = self._follow(agent, self._peers, start)
        ruined = np.full(book.weights.size, held is None and book.equity[0] <= EQUITY_FLOOR)
        if held is not None:
            book.weights = held[None]
        target, _ = self._ask(agent, self._peers, book, state)
        if held is None and len(orders):
            target = np.where(np.isnan(order := book.orders(target)), book.weights, order)
        return Advice(book.weights[0] * ~ruined, target[0] * ~ruined, ruined)

    def trades(self, held: Floats, target: Floats) -> Floats:
        orders = target if np.nansum(np.abs(target - held)) > self._limits.band else np.where(target == 0, 0, np.nan)
        settlement = settle(held[None], orders[None], STILL, Costs(*self._panel.costs.T), self._limits.max_gross)
        return settlement.traded.ravel()

    def _follow(self, agent: Agent, peers: Peers, start: float = 0.0) -> tuple[Floats, Book, np.ndarray]:
        """Return the `[T, tickers]` orders, and the account and the recurrent state at the last close."""
        book = Book(self._panel, self._rules, self._limits)
        book.weights += start * book.allowed / max(book.allowed.sum(), 1)
        tickers = book.weights.size
        orders, state = np.empty((len(self._panel.decisions), tickers)), agent.initial_state(tickers)
        for step in range(len(orders)):
            wanted, state = self._ask(agent, peers, book, state)
            # The first order ignores the band, since in a walk-forward the account does not begin flat.
            orders[step] = order = book.orders(wanted) if step else wanted
            book.step(order)
        return orders, book, state

    def _ask(self, agent: Agent, peers: Peers, book: Book, state: np.ndarray) -> tuple[Floats, np.ndarray]:
        """Return the `[1, tickers]` weights that the agent wants. A ticker's memory begins when it can be held."""
        scores, state = agent.act(book.observe(peers)[0], state)
        return book.wanted(scores.reshape(1, -1)), state * self._panel.is_live[book.row[0], :, None]
