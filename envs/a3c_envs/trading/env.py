"""The trading env, as a Gymnasium env and as a native vector env. Both step a batch of `Episodes`."""

from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from a3c_envs.arrays import Flags, Floats, Observations, Rows
from a3c_envs.trading.ledger import Ledger, Moves, orders_for
from a3c_envs.trading.market import Market
from a3c_envs.trading.rewards import Rewards
from a3c_envs.trading.risk import Stops
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import FEATURE_LIMIT


class Episodes(Ledger):
    """Accounts that each trade one ticker through a random window of its bars."""

    def __init__(self, count: int, market: Market, rules: Rules) -> None:
        super().__init__(count, 1)
        self.market, self.rules, self._length = market, rules, rules.episode_bars
        self.targets, self.can_fill = np.array(rules.positions, np.float64), market.can_fill()
        # A ticker with fewer bars than an episode offers one shorter episode.
        self._choices = np.maximum(market.spans[:, 1] - market.spans[:, 0] - self._length + 1, 1)
        self._cumulative_choices = self._choices.cumsum()

        limit = np.full(len(market.offsets) + 1, FEATURE_LIMIT, np.float32)
        limit[-1] = np.abs(self.targets).max()
        self.observation_space = spaces.Box(-limit, limit)
        self.action_space = spaces.Discrete(len(self.targets))

        self.row, self.last_row = np.zeros((2, count), np.int64)
        # The agent sees the position that it chose. The ledger holds the last target that filled, after the risk rules.
        self.position, self.held = np.zeros((2, count))
        self._stops, self.rewards = Stops(count, rules.stop_loss, rules.stop_bars), Rewards(count, rules)
        self.entry_equity = np.ones(count)

    def draw_starts(self, count: int, random: np.random.Generator) -> Rows:
        """Return the `[count, 2]` first and last rows of new episodes.

        Every window of every ticker is equally likely.
        """
        draws = random.integers(self._cumulative_choices[-1], size=count)
        tickers = self._cumulative_choices.searchsorted(draws, side="right")
        first, last = self.market.spans[tickers].T
        rows = first + draws - (self._cumulative_choices - self._choices)[tickers]
        return np.stack([rows, np.minimum(rows + self._length, last)], axis=1)

    def restart(self, which: Flags, random: np.random.Generator) -> None:
        """Begin new episodes for the marked accounts, with no position."""
        self.row[which], self.last_row[which] = self.draw_starts(int(which.sum()), random).T
        self.position[which] = self.held[which] = self.weights[which] = 0
        self._stops.restart(which)
        self.rewards.restart(which)
        self.equity[which] = self.entry_equity[which] = 1

    def step(self, actions: NDArray[np.integer]) -> tuple[Floats, Flags, Flags]:
        """Fill the orders and move to the next bar's close. Return the rewards, `terminated` and `truncated`."""
        self.position = self.targets[actions]
        targets = self.position * self.market.sizes[self.row] * self._stops.allowed
        self.row += 1
        targets = np.where(self.can_fill[self.row], targets, self.held)
        moves, before = Moves.of(self.market.moves.take(self.row, axis=0)), self.equity
        bar = self.advance(orders_for(targets, self.held), moves, self.market.costs_at(self.row, self.rules))
        self._stops.record(targets, moves.gap[:, 0], moves.move[:, 0])
        self.entry_equity = np.where(targets != self.held, before * bar.settlement.at_open, self.entry_equity)
        self.held, is_last = targets, self.row == self.last_row
        rewards = self.rewards.of_accounts(bar, self.equity)
        self.rewards.adapt(bar)
        return rewards, bar.ruined, is_last & ~bar.ruined

    def observe(self) -> Observations:
        return self.market.observe(self.row, self.position)

    def profits(self) -> dict[str, Floats]:
        """Return each account's profit since its episode began, and that of its open position since it was filled."""
        invested = (self.held != 0) & (self.entry_equity > 0)
        current = np.divide(self.equity, self.entry_equity, out=np.ones_like(self.equity), where=invested)
        return {"total_profit": self.equity - 1, "curr_profit": current - 1}


class TradingEnv(Env[Observations, np.int64]):
    """One account. An action indexes `rules.positions`; the reward is the bar's log return after costs."""

    def __init__(self, market: Market, rules: Rules) -> None:
        self._episodes = Episodes(1, market, rules)
        self._running = False
        self.observation_space = self._episodes.observation_space
        self.action_space = self._episodes.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._episodes.restart(np.array([True]), self.np_random)
        self._running = True
        return self._episodes.observe()[0], self._info()

    def step(self, action: np.int64) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("the episode is over, or has not begun: call reset()")
        if not self.action_space.contains(action):
            raise InvalidAction(f"{action!r} is not in {self.action_space}; an action is an index into the positions")
        rewards, terminated, truncated = self._episodes.step(np.array([action]))
        self._running = not (terminated[0] or truncated[0])
        return self._episodes.observe()[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), self._info()

    def _info(self) -> dict[str, Any]:
        return {name: float(values[0]) for name, values in self._episodes.profits().items()}


class SameStepVectorEnv(VectorEnv[Observations, Any, Any]):
    """The base of the vector envs here, which restart an episode within the step that ends it."""

    def __init__(self, num_envs: int, observations: spaces.Box, actions: spaces.Space[Any]) -> None:
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}
        self.single_observation_space, self.observation_space = observations, batch_space(observations, num_envs)
        self.single_action_space, self.action_space = actions, batch_space(actions, num_envs)


def final_info(ended: Flags, observations: Observations, profits: dict[str, Floats]) -> dict[str, Any]:
    """Return the `info` in which Gymnasium expects the last observations and infos of the episodes that `ended`."""
    infos = profits | {f"_{name}": ended for name in profits}
    return {"final_obs": observations, "_final_obs": ended, "final_info": infos, "_final_info": ended}


class TradingVectorEnv(SameStepVectorEnv):
    """Many one-ticker accounts, stepped together in NumPy."""

    def __init__(self, num_envs: int, market: Market, rules: Rules) -> None:
        self.episodes = Episodes(num_envs, market, rules)
        self._running = False
        super().__init__(num_envs, self.episodes.observation_space, self.episodes.action_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self.episodes.restart(np.ones(self.num_envs, bool), self.np_random)
        self._running = True
        return self.episodes.observe(), {}

    def step(self, actions: NDArray[np.integer]) -> tuple[Observations, Floats, Flags, Flags, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("call reset() before step()")
        actions = np.asarray(actions)
        # NumPy would read -1, which looks like "short", as the last position.
        if actions.shape != (self.num_envs,) or actions.min() < 0:
            raise InvalidAction(f"actions must be {self.num_envs} indices into the positions, from 0")
        rewards, terminated, truncated = self.episodes.step(actions)
        ended = terminated | truncated
        info: dict[str, Any] = {}
        if ended.any():
            info = final_info(ended, self.episodes.observe(), self.episodes.profits())
            self.episodes.restart(ended, self.np_random)
        return self.episodes.observe(), rewards, terminated, truncated, info
