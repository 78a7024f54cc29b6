"""A batch of trading episodes: the game itself, behind both Gymnasium interfaces."""

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from a3c_envs.trading.features import FEATURE_LIMIT
from a3c_envs.trading.ledger import Floats, apply_floor, settle
from a3c_envs.trading.market import Market, Observations, Observer, Rules

Flags = NDArray[np.bool_]


class Episodes:
    def __init__(self, count: int, market: Market, rules: Rules) -> None:
        self._market, self._costs, self._length = market, rules.costs, rules.episode_bars
        self._observer = Observer(market.features, rules.window)
        self._targets = np.array(rules.positions, np.float64)
        # A ticker with fewer bars than an episode offers one shorter episode.
        self._choices = np.maximum(market.spans[:, 1] - market.spans[:, 0] - self._length + 1, 1)
        self._cumulative_choices = self._choices.cumsum()

        limit = np.full(self._observer.size, FEATURE_LIMIT, np.float32)
        limit[-1] = np.abs(self._targets).max()
        self.observation_space = spaces.Box(-limit, limit)
        self.action_space = spaces.Discrete(len(self._targets))

        self._row, self._last_row = np.zeros((2, count), np.int64)
        self._position, self._exposure = np.zeros((2, count))
        self._equity, self._entry_equity = np.ones((2, count))

    def restart(self, which: Flags, random: np.random.Generator) -> None:
        """Begin new episodes, flat, with every window of every ticker equally likely."""
        draws = random.integers(self._cumulative_choices[-1], size=np.count_nonzero(which))
        tickers = self._cumulative_choices.searchsorted(draws, side="right")
        first, last = self._market.spans[tickers].T
        rows = first + draws - (self._cumulative_choices - self._choices)[tickers]
        self._row[which], self._last_row[which] = rows, np.minimum(rows + self._length, last)
        self._position[which] = self._exposure[which] = 0
        self._equity[which] = self._entry_equity[which] = 1

    def step(self, actions: NDArray[np.integer]) -> tuple[Floats, Flags, Flags]:
        """Trade at the next open and move to that bar's close. Returns rewards, terminated and truncated."""
        targets = self._targets[actions]
        self._row += 1
        moves = self._market.moves.take(self._row, axis=0)
        settlement = settle(self._exposure, self._position, targets, moves, self._costs)
        before = self._equity
        self._equity, ruined = apply_floor(before, settlement)
        growth = self._equity / before
        self._entry_equity = np.where(targets != self._position, before * settlement.at_open, self._entry_equity)
        self._position, self._exposure = targets, settlement.holding / growth
        return np.log(growth), ruined, (self._row == self._last_row) & ~ruined

    def observe(self) -> Observations:
        return self._observer(self._row, self._position)

    def profits(self) -> dict[str, Floats]:
        """The return since the episode began, and that of the open position since it was filled."""
        invested = (self._position != 0) & (self._entry_equity > 0)
        current = np.divide(self._equity, self._entry_equity, out=np.ones_like(self._equity), where=invested)
        return {"total_profit": self._equity - 1, "curr_profit": current - 1}
