"""A worker's trading envs. They step in a kernel if the policy does, unless a rule needs NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from a3c.support.trees import Array
from a3c.vector.native import NativeEnvs
from a3c.vector.step_buffer import StepBuffer
from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.env import TickersAsEnvs
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.trading.env import TradingVectorEnv
from a3c_envs.trading.ledger import EQUITY_FLOOR, MAX_IMPACT
from a3c_envs.trading.market import Market
from a3c_envs.trading.rewards import CAUTION, FEWEST_RETURNS
from a3c_envs.trading.rules import Rules


class TradingEnvs(NativeEnvs):
    """A worker's batch of one-ticker accounts. The market's arrays come to it in shared memory."""

    env: TradingVectorEnv

    def __init__(self, count: int, *, rules: Rules, **market: Array) -> None:
        super().__init__(TradingVectorEnv(count, Market(**market), rules))

    def stepper(self, buffer: StepBuffer, compiled: bool = False) -> Callable[[int], None]:
        episodes = self.env.episodes
        market, rules = episodes.market, episodes.rules
        if not compiled or rules.reward or rules.stop_loss or (market.costs != market.costs[0]).any():
            return super().stepper(buffer)
        from a3c.kernels import trading
        from a3c.kernels.envs import compiled_stepper

        # The kernel takes read-only views.
        features, moves, sizes = (np.broadcast_to(array, array.shape) for array in market[:3])
        costs = rules.costs(market.costs[0], len(market.costs))
        constants = trading.Market(
            features=features,
            moves=moves,
            sizes=sizes,
            can_fill=episodes.can_fill,
            offsets=market.offsets.copy(),
            shown=market.shown.copy(),
            targets=episodes.targets,
            cost_rate=float(costs.rate),
            borrow_fee=float(costs.borrow_fee),
            margin_spread=float(costs.margin_spread),
            impact=float(costs.impact),
            fills_at_close=costs.fills_at_close,
            max_impact=MAX_IMPACT,
            equity_floor=EQUITY_FLOOR,
            is_adaptive=episodes.rewards.is_adaptive,
            decay=float(episodes.rewards.decay),
            fewest_returns=FEWEST_RETURNS,
            caution=CAUTION,
        )
        positions = episodes.position, episodes.held, episodes.weights.ravel()
        equities = episodes.equity, episodes.entry_equity
        accounts = trading.Accounts(episodes.row, episodes.last_row, *positions, *equities, episodes.rewards.state)
        starts = partial(episodes.draw_starts, random=self.env.np_random)
        profits = np.zeros((len(buffer.infos), 2, self.count))
        for infos, row in zip(buffer.infos, profits, strict=True):
            infos["total_profit"], infos["curr_profit"] = row
        return compiled_stepper(trading.step, (constants, accounts, profits), buffer, starts)


def portfolio_envs(count: int, *, rules: Rules, limits: Limits, **arrays: Array) -> TickersAsEnvs:
    panel, peers = ([arrays[name] for name in kind._fields] for kind in (Panel, Peers))
    return TickersAsEnvs(count, Panel(*panel), Peers(*peers), rules, limits)
