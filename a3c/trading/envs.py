"""The trading envs of a worker, which step in compiled code where the policy does."""

from collections.abc import Callable
from functools import partial

import numpy as np

from a3c.trees import Array
from a3c.vector.native import NativeEnvs
from a3c.vector.tape import Tape
from a3c_envs.trading.env import TradingVectorEnv
from a3c_envs.trading.ledger import EQUITY_FLOOR
from a3c_envs.trading.market import Market, Rules


class TradingEnvs(NativeEnvs):
    """A worker is handed the market's arrays in shared memory."""

    env: TradingVectorEnv

    def __init__(self, count: int, *, rules: Rules, **market: Array) -> None:
        super().__init__(TradingVectorEnv(count, Market(**market), rules))

    def stepper(self, tape: Tape, compiled: bool = False) -> Callable[[int], None]:
        if not compiled:
            return super().stepper(tape)
        from a3c.kernels import trading
        from a3c.kernels.envs import compiled_stepper

        episodes = self.env.episodes
        costs = episodes.costs
        features, moves = (np.broadcast_to(array, array.shape) for array in episodes.market[:2])  # as read-only
        game = trading.Game(features, moves, episodes.targets, costs.rate, costs.borrow_fee, EQUITY_FLOOR)
        accounts = trading.Accounts(*(getattr(episodes, name) for name in trading.Accounts._fields))
        starts = partial(episodes.draw_starts, random=self.env.np_random)
        profits = np.zeros((len(tape.infos), 2, self.count))
        for infos, row in zip(tape.infos, profits, strict=True):
            infos["total_profit"], infos["curr_profit"] = row
        return compiled_stepper(trading.step, (game, accounts, profits), tape, starts)
