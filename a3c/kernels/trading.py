"""The compiled step of the trading env, for accounts that hold one ticker each.

Its references are `Episodes.step`, `ledger.settle` and `Rewards` in `a3c_envs.trading`, which explain the
arithmetic. The tests hold the two forms equal.
"""

import math
from typing import Annotated, NamedTuple

from numba import types

from a3c.kernels.compiling import DoubleGrid, Doubles, Float32s, IntRows, Ints, Kernel, inner
from a3c.kernels.envs import EnvArrays
from a3c.kernels.simd import Pointer, at
from a3c.support.trees import Array

_MOST_REFINEMENTS = 50


class Market(NamedTuple):
    """The prices and rules, which never change."""

    features: Annotated[Array, types.Array(types.float32, 2, "C", readonly=True)]
    moves: Annotated[Array, types.Array(types.float64, 2, "C", readonly=True)]
    sizes: Annotated[Array, types.Array(types.float64, 1, "C", readonly=True)]
    can_fill: Annotated[Array, types.Array(types.boolean, 1, "C")]
    offsets: Ints
    shown: Float32s
    targets: Doubles
    cost_rate: float
    borrow_fee: float
    margin_spread: float
    impact: float
    fills_at_close: bool
    max_impact: float
    equity_floor: float
    is_adaptive: bool
    decay: float
    fewest_returns: int
    caution: float


class Accounts(NamedTuple):
    """The `[B]` arrays of `Episodes`, and the state of its `Rewards`, which the kernel updates in place."""

    row: Ints
    last_row: Ints
    position: Doubles
    held: Doubles
    weight: Doubles
    equity: Doubles
    entry_equity: Doubles
    reward_state: Doubles


@Kernel
def step(
    market: Market, accounts: Accounts, profits: DoubleGrid, buffer: EnvArrays, starts: IntRows, row: int, used: int
) -> int:
    """Step every account once, write the results into `row` of the buffer, and return how many `starts` are used.

    Each start is the first and last market row of an episode. `profits` is `[T, 2, B]`: the total profit of an episode
    that ended, and that of its open position.
    """
    envs, size, width = len(accounts.row), buffer.observations.shape[2], market.features.shape[1]
    state, total, squares = accounts.reward_state, 0.0, 0.0
    for env in range(envs):
        bar, chosen, weight = accounts.row[env] + 1, market.targets[buffer.env_actions[env]], accounts.weight[env]
        target = chosen * market.sizes[bar - 1] if market.can_fill[bar] else accounts.held[env]
        is_traded, before = target != accounts.held[env], accounts.equity[env]
        carried = weight * market.moves[bar, 0]
        at_open, opened = 1 + carried - weight, carried
        if not market.fills_at_close:
            at_open += _overnight(market, bar, weight, 1 - weight)
        if is_traded:
            wanted = target * at_open - carried
            side = math.copysign(1.0, wanted)
            rate = market.cost_rate + max(market.moves[bar, 3] * side, 0.0)
            if market.impact:
                rate = _rate_with_impact(market, bar, wanted, target * side, rate)
            traded = wanted / (1 + rate * target * side)
            at_open -= rate * abs(traded)
            opened += traded
            accounts.entry_equity[env] = before * at_open
        holding = opened * market.moves[bar, 1]
        at_close = at_open + holding - opened
        if market.fills_at_close:
            at_close += _overnight(market, bar, opened, at_open - opened)
        is_ruined = before * (at_open if at_open < at_close else at_close) <= market.equity_floor
        equity = market.equity_floor if is_ruined else before * at_close
        growth, is_last = equity / before, bar == accounts.last_row[env] and not is_ruined
        gain = math.log(growth)
        buffer.rewards[row, env] = gain - state[0] / 2 * gain * gain
        excess = gain - market.moves[bar, 2] * market.moves[bar, 4]
        total, squares = total + excess, squares + excess * excess
        buffer.terminated[row, env], buffer.truncated[row, env] = is_ruined, is_last
        weight, place = holding / growth, (row * envs + env) * size

        if is_ruined or is_last:
            _observe(at(buffer.final_observations, place), market, bar * width, chosen)
            entry = accounts.entry_equity[env]
            profits[row, 0, env] = equity - 1
            profits[row, 1, env] = equity / entry - 1 if target != 0 and entry > 0 else 0.0
            bar, accounts.last_row[env] = starts[used, 0], starts[used, 1]
            chosen = target = weight = 0.0
            accounts.entry_equity[env] = equity = 1.0
            used += 1
        accounts.row[env], accounts.position[env], accounts.held[env] = bar, chosen, target
        accounts.weight[env], accounts.equity[env] = weight, equity
        _observe(at(buffer.observations, place + envs * size), market, bar * width, chosen)
    if market.is_adaptive:
        state[1] = market.decay * state[1] + envs
        state[2] = market.decay * state[2] + total
        state[3] = market.decay * state[3] + squares
        state[0] = market.caution * state[2] / state[3] if state[1] >= market.fewest_returns and state[2] > 0 else 0.0
    return used


@inner
def _overnight(market: Market, bar: int, value: float, cash: float) -> float:
    """Return the interest on the cash, less the fee on a short position of this value."""
    fee = value * market.borrow_fee if value < 0 else 0.0
    interest = cash * (market.moves[bar, 4] + (market.margin_spread if cash < 0 else 0.0))
    gain: float = (fee + interest) * market.moves[bar, 2]
    return gain


@inner
def _rate_with_impact(market: Market, bar: int, wanted: float, leverage: float, linear_rate: float) -> float:
    """Return the whole cost rate of a trade. The rate depends on the trade's size, and the size on the fees."""
    rate = linear_rate
    for _ in range(_MOST_REFINEMENTS):
        before, size = rate, abs(wanted / (1 + rate * leverage))
        rate = linear_rate + min(market.impact * market.moves[bar, 5] * math.sqrt(size), market.max_impact)
        if abs(rate - before) < 1e-13:
            break
    return rate


@inner
def _observe(out: Pointer, market: Market, row_start: int, position: float) -> None:
    latest, offsets, shown = at(market.features, row_start), market.offsets, market.shown
    for index in range(len(offsets)):
        out[index] = latest[offsets[index]] * shown[index]
    out[len(offsets)] = position
