"""The portfolio as a Gymnasium env, and as the batch that training steps, in which each ticker is an env of its own."""

import math
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.vector.utils import batch_space

from a3c_envs.arrays import Flags, Floats, Observations
from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.book import Book
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.trading.env import SameStepVectorEnv, final_info
from a3c_envs.trading.ledger import Bar, interest_on
from a3c_envs.trading.rewards import Rewards
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import FEATURE_LIMIT


def _added_returns(book: Book, bar: Bar, allowed: Flags, is_net_fixed: Flags) -> Floats:
    """Return what each of the `[A, K]` tickers added to its account's return.

    Where a limit fixes the net exposure, more of one ticker is less of the others. So only what it made beyond them
    counts, and the market's move, which is most of the noise, drops out. Elsewhere a ticker must beat the interest
    on the money that it takes.
    """
    added = bar.settlement.profits
    for held, move in ((bar.earlier_weights, bar.moves.gap), (bar.settlement.opened, bar.moves.move)):
        # `weights_for` takes the money from all tickers alike, or without shorts from each in proportion to its weight.
        shares = 1.0 * allowed if book.limits.short else held
        others = ((move - 1) * shares).sum(1, keepdims=True) / shares.sum(1, keepdims=True).clip(1e-12, None)
        added = added - held * others * is_net_fixed[:, None]
    if book.has_interest:
        cash = (bar.settlement.at_open - bar.settlement.opened.sum(1))[:, None]
        interest = interest_on(cash, bar.moves, book.rules.costs(book.panel.costs.T))
        added -= bar.settlement.opened * interest * ~is_net_fixed[:, None]
    return np.asarray(added)


class _Episodes:
    """Portfolios that each trade through a random window of the dates."""

    def __init__(self, book: Book, peers: Peers) -> None:
        self.book, self.peers, self.rewards = book, peers, Rewards(len(book.row), book.rules)
        self.last_row = np.zeros_like(book.row)
        self.ticker_space = spaces.Box(-FEATURE_LIMIT, FEATURE_LIMIT, (len(peers.shown) + 1,))

    def restart(self, which: Flags, random: np.random.Generator, shuffle: bool) -> None:
        book, decisions, length = self.book, self.book.panel.decisions, self.book.rules.episode_bars
        rows = decisions.start + random.integers(max(len(decisions) - length + 1, 1), size=int(which.sum()))
        tickers = book.tickers[which]
        if shuffle:  # an account may have fewer places than there are tickers, so the live ones come first
            is_live = book.panel.is_live[rows]
            tickers = (random.random(is_live.shape) - is_live).argsort(1)[:, : tickers.shape[1]]
        book.restart(which, rows, tickers)
        self.rewards.restart(which)
        self.last_row[which] = np.minimum(rows + length, decisions.stop)

    def step(self, scores: Floats) -> tuple[Bar, Floats, Flags]:
        """Trade on the scores. Return the bar, the tickers' own rewards, and which accounts have run out of time.

        A ticker's reward is what it added to its account's, scaled as if it had all the money.
        """
        book = self.book
        allowed, wanted = book.allowed, book.wanted(scores)
        bar = book.step(book.orders(wanted))
        is_net_fixed = np.abs(wanted.sum(1)) >= book.limits.net_limit - 1e-9
        rewards = self.rewards.of_positions(bar, book.equity, _added_returns(book, bar, allowed, is_net_fixed))
        self.rewards.adapt(bar)
        return bar, rewards * allowed.sum(1, keepdims=True).clip(1), (book.row == self.last_row) & ~bar.ruined


class PortfolioEnv(Env[Observations, Observations]):
    """One account. An observation has a row for each of `tickers`, and an action a score for each."""

    def __init__(self, tickers: list[str], panel: Panel, peers: Peers, rules: Rules, limits: Limits) -> None:
        self.tickers, self._episodes, self._running = tickers, _Episodes(Book(panel, rules, limits), peers), False
        self.observation_space = batch_space(self._episodes.ticker_space, len(tickers))
        self.action_space = spaces.Box(-1, 1, (len(tickers),))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._episodes.restart(np.array([True]), self.np_random, shuffle=False)
        self._running = True
        return self._observe(), self._info()

    def step(self, action: Observations) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("the episode is over, or has not begun: call reset()")
        scores = np.asarray(action, np.float64)
        if scores.size != len(self.tickers) or not np.isfinite(scores).all():
            raise InvalidAction(f"an action is {len(self.tickers)} finite scores, one for each ticker")
        bar, _, truncated = self._episodes.step(scores.reshape(1, -1))
        self._running = not (bar.ruined[0] or truncated[0])
        (reward,) = self._episodes.rewards.of_accounts(bar, self._episodes.book.equity).tolist()
        info = self._info() | {"ticker_profits": bar.settlement.profits[0]}
        return self._observe(), reward, bool(bar.ruined[0]), bool(truncated[0]), info

    def _observe(self) -> Observations:
        observations: Observations = self._episodes.book.observe(self._episodes.peers)[0]
        return observations

    def _info(self) -> dict[str, Any]:
        book = self._episodes.book
        return {"total_profit": float(book.equity[0] - 1), "weights": book.weights[0].copy()}


class TickersAsEnvs(SameStepVectorEnv):
    """A vector env of `num_envs` tickers, grouped into accounts, so that a policy for one ticker scores them all."""

    def __init__(self, num_envs: int, panel: Panel, peers: Peers, rules: Rules, limits: Limits) -> None:
        width = min(num_envs, len(panel.costs))
        book = Book(panel, rules, limits, math.ceil(num_envs / width), width)
        book.is_used.ravel()[num_envs:] = False
        self.episodes = _Episodes(book, peers)
        self._account_of = np.arange(num_envs) // width
        super().__init__(num_envs, self.episodes.ticker_space, spaces.Box(-1, 1, (1,)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self.episodes.restart(np.ones_like(self.episodes.last_row, bool), self.np_random, shuffle=True)
        return self._observe(), {}

    def step(self, actions: Observations) -> tuple[Observations, Floats, Flags, Flags, dict[str, Any]]:
        book, account_of = self.episodes.book, self._account_of
        scores = np.zeros(book.weights.shape)
        scores.ravel()[: self.num_envs] = actions.ravel()
        bar, rewards, truncated = self.episodes.step(scores)
        info: dict[str, Any] = {}
        if (ended := bar.ruined | truncated).any():
            info = final_info(ended[account_of], self._observe(), {"total_profit": book.equity[account_of] - 1})
            self.episodes.restart(ended, self.np_random, shuffle=True)
        return self._observe(), rewards.ravel()[: self.num_envs], bar.ruined[account_of], truncated[account_of], info

    def _observe(self) -> Observations:
        observations = self.episodes.book.observe(self.episodes.peers)
        return observations.reshape(-1, observations.shape[2])[: self.num_envs]
