"""The ledger turns prices and orders into money, for the envs, the backtests and `predict` alike.

An account holds K positions, so an account for one ticker is a portfolio with K = 1. Each position is described by its
weight: its value as a fraction of the account's equity. An order sets a weight. After that the number of shares stays
fixed, and the weight drifts with the price. What is left of the equity is cash, which includes the proceeds of shorts.

A bar runs from one close to the next, and its orders fill somewhere within: usually at the open, which is the word used
here, but with market-on-close orders at its very start.

`settle` is the reference. Its only other form is the compiled `a3c.kernels.trading`, which the tests hold equal to it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Flags, Floats, Times

EQUITY_FLOOR = 0.01
"""An account whose equity falls to this share of its start is closed, and keeps exactly this share."""
MAX_IMPACT = 0.1
"""Market impact costs at most this share of a trade's value. The square-root law is not known to hold beyond it."""
_MOST_REFINEMENTS = 50


@dataclass(frozen=True)
class Costs:
    """The costs of trading. The first two are each one number, or one for each position."""

    rate: float | Floats
    """The share of the value traded that is paid, on each side."""
    borrow_fee: float | Floats
    """The share of a short position's value that is paid for each year of 365 days."""
    margin_spread: float = 0.0
    """What borrowed money costs in a year, beyond the interest rate on cash."""
    impact: float = 0.0
    """Times `Moves.illiquidity`, the share of its value that a trade of the whole equity pays for market impact."""
    fills_at_close: bool = False
    """Whether orders fill at the bar's start. The new positions are then held overnight, and pay the time's charges."""


class Moves(NamedTuple):
    """What the prices did from one close to the next. Each field broadcasts against `[A, K]` positions."""

    gap: Floats
    """The fill price, which is usually the open, over the previous close."""
    move: Floats
    """The close over the fill price."""
    years: Floats
    """The time since the previous close."""
    bounce_fee: Floats
    """The extra cost rate of a buy, or if negative of a sale. `fills.bounce_fees` explains it."""
    interest_rate: Floats | float = 0.0
    """The yearly rate that cash earns."""
    illiquidity: Floats | float = 0.0
    """What `impact.illiquidity` gave at the previous close."""

    @classmethod
    def of(cls, table: Floats) -> "Moves":
        """Unpack `[A, 6]` rows of `price_moves`, for accounts that hold one position each."""
        return cls(*table.T[..., None])


STILL = Moves(*np.array([[1.0], [1.0], [0.0], [0.0]]))
"""Prices that stay where they closed, with no time passing."""


class Settlement(NamedTuple):
    """What one bar did to `[A]` accounts. All amounts are fractions of the equity at the previous close."""

    at_open: Floats
    """`[A]`: the equity after the open's trades and their fees."""
    at_close: Floats
    """`[A]`: the equity at the close."""
    opened: Floats
    """`[A, K]`, like the rest: each position's value after the open's trades."""
    traded: Floats
    """The value bought, or if negative sold."""
    fees: Floats
    profits: Floats
    """What each position added to the equity, after all costs. The rest of the change is the interest on the cash."""


class Bar(NamedTuple):
    """What `Ledger.advance` did."""

    settlement: Settlement
    moves: Moves
    earlier_weights: Floats
    """`[A, K]`: the weights at the previous close."""
    growth: Floats
    """`[A]`: the equity over that at the previous close."""
    ruined: Flags


class Statement(NamedTuple):
    """The history of a one-ticker account that began flat with an equity of 1. Every array is `[T]`."""

    equity: Floats
    """The equity at each bar's close."""
    position: Floats
    """The target that was held through the bar. It is 0 once the account has been closed."""
    traded: Floats
    """The value bought or sold at the open, as a signed fraction of the equity at the previous close."""
    opened: Floats
    """The position's value after that trade, as such a fraction."""
    at_open: Floats
    """The equity after that trade, as such a fraction."""

    @property
    def ruined(self) -> bool:
        return bool(self.equity[-1] <= EQUITY_FLOOR)


def years_before(times: Times) -> Floats:
    """Return the time since the bar before, in years of 365 days. It is 0 for the first bar."""
    return np.asarray(np.diff(times, prepend=times[0]) / np.timedelta64(365, "D"))


def price_moves(times: Times, opens: Floats, closes: Floats, *others: Floats) -> Floats:
    """Return the fields of `Moves` as a table, for each bar but the first. `others` are the fields after `years`."""
    columns = [each[1:] for each in (years_before(times), *others)]
    return np.stack([opens[1:] / closes[:-1], closes[1:] / opens[1:], *columns], axis=1)


def settle(weights: Floats, orders: Floats, moves: Moves, costs: Costs, max_gross: float = math.inf) -> Settlement:
    """Carry `[A, K]` positions from one close to the next, and fill the orders at the open in between.

    An order is a target weight, or NaN for none. An account's orders shrink together if, with the positions that are
    left alone, they would pass `max_gross`.
    """
    carried = weights * moves.gap
    borrow_fees, interest = (0.0, 0.0) if costs.fills_at_close else _overnight(weights, 1.0, moves, costs)
    profits = carried - weights - borrow_fees
    equity = 1 + profits.sum(1) + interest
    traded = _trades(equity, carried, orders, moves, costs, max_gross)
    fees, opened = fees_on(traded, moves, costs), carried + traded
    at_open = equity - fees.sum(1)
    if costs.fills_at_close:
        borrow_fees, interest = _overnight(opened, at_open, moves, costs)
        profits -= borrow_fees
    profits += opened * moves.move - opened - fees
    return Settlement(at_open, 1 + profits.sum(1) + interest, opened, traded, fees, profits)


def _overnight(values: Floats, equity: Floats | float, moves: Moves, costs: Costs) -> tuple[Floats, Floats]:
    """Return the `[A, K]` fees on the shorts among these positions, and the `[A]` interest on the cash beside them."""
    cash = (equity - values.sum(1))[:, None]
    return np.maximum(-values, 0) * moves.years * costs.borrow_fee, (cash * interest_on(cash, moves, costs))[:, 0]


def interest_on(cash: Floats, moves: Moves, costs: Costs) -> Floats:
    """Return the share by which this cash grows in the bar. Negative cash is a loan, which pays the spread too."""
    return np.asarray(moves.years * (moves.interest_rate + costs.margin_spread * (cash < 0)))


def fees_on(traded: Floats, moves: Moves, costs: Costs) -> Floats:
    """Return what it costs to trade these signed values."""
    size, rate = np.abs(traded), costs.rate
    if costs.impact:
        rate = rate + np.minimum(costs.impact * moves.illiquidity * np.sqrt(size), MAX_IMPACT)
    return rate * size + np.maximum(moves.bounce_fee * traded, 0)


def _trades(equity: Floats, carried: Floats, orders: Floats, moves: Moves, costs: Costs, max_gross: float) -> Floats:
    """Solve `carried + traded = target * (equity - fees)`, since the fees shrink the equity that targets refer to."""
    is_kept = np.isnan(orders)
    targets, replaced = np.where(is_kept, 0, orders), carried * ~is_kept
    traded: Floats = targets * equity[:, None] - replaced
    if orders.shape[1] == 1 and max_gross == math.inf and not costs.impact:
        # The fees are linear in the one trade, whose sign is known.
        traded /= 1 + targets * np.sign(traded) * fees_on(np.sign(traded), moves, costs)
        return traded
    at_open, gross, kept = equity, np.abs(targets).sum(1).clip(1e-300), np.abs(carried - replaced).sum(1)
    for _ in range(0 if is_kept.all() else _MOST_REFINEMENTS):
        before, room = at_open, (max_gross * at_open - kept).clip(0)
        traded = targets * (np.minimum(at_open * gross, room) / gross)[:, None] - replaced
        at_open = equity - fees_on(traded, moves, costs).sum(1)
        if np.abs(at_open - before).max() < 1e-11:
            break
    return traded


def _floored(equity: Floats, settlement: Settlement) -> tuple[Floats, Flags]:
    """Return the equity at the close, and which accounts hit the floor. A gap can ruin one before its order fills."""
    ruined = equity * np.minimum(settlement.at_open, settlement.at_close) <= EQUITY_FLOOR
    return np.where(ruined, EQUITY_FLOOR, equity * settlement.at_close), ruined


class Ledger:
    """`[A]` accounts with `[K]` positions each, which go forward a bar at a time. They start in cash, with 1 each."""

    def __init__(self, accounts: int, positions: int) -> None:
        self.equity, self.weights = np.ones(accounts), np.zeros((accounts, positions))

    def advance(self, orders: Floats, moves: Moves, costs: Costs, max_gross: float = math.inf) -> Bar:
        """Move to the next close, as `settle` describes. A ruined account is left with no positions."""
        settlement = settle(self.weights, orders, moves, costs, max_gross)
        equity, ruined = _floored(self.equity, settlement)
        bar = Bar(settlement, moves, self.weights, equity / self.equity, ruined)
        self.equity, self.weights = equity, settlement.opened * moves.move * (~ruined / bar.growth)[:, None]
        return bar


def orders_for(targets: Floats, held: Floats) -> Floats:
    """Return `[A, 1]` orders for one-ticker accounts, which trade only when their target changes."""
    return np.where(targets != held, targets, np.nan)[:, None]


def as_filled(targets: Floats, can_fill: Flags) -> Floats:
    """Return the targets that an account holds, if it keeps its last one through each bar where no order can fill."""
    if can_fill.all():
        return targets
    return np.append(0.0, targets)[np.maximum.accumulate(np.arange(1, len(targets) + 1) * can_fill)]


def replay(targets: Floats, moves: Floats, costs: Costs, can_fill: Flags) -> Statement:
    """Run a one-ticker account through `[T]` bars. `targets[t]` fills at the open of bar t, if `can_fill[t]`.

    All the bars are settled in one call, as if each were an account of its own.
    """
    targets = as_filled(targets, can_fill)
    held = _previous(targets, 0)
    # Past a ruin the numbers mean nothing, and are overwritten below.
    with np.errstate(all="ignore"):
        weights = _previous(_closing_weights(targets, held, moves, costs), 0)
        settlement = settle(weights[:, None], orders_for(targets, held), Moves.of(moves), costs)
        equity, ruined = _floored(_previous(settlement.at_close.cumprod(), 1), settlement)
    position, traded, opened = targets.copy(), settlement.traded[:, 0], settlement.opened[:, 0]
    if ruined.any():
        after = int(ruined.argmax()) + 1
        equity[after:], position[after:], traded[after:] = EQUITY_FLOOR, 0, 0
        opened[after:], settlement.at_open[after:] = 0, 1
    return Statement(equity, position, traded, opened, settlement.at_open)


def _closing_weights(targets: Floats, held: Floats, moves: Floats, costs: Costs) -> Floats:
    """Return the weight at each close. It depends only on prices since the last trade, so it needs no loop."""
    bars = Moves(*moves.T)
    close = np.cumprod(bars.gap * bars.move, dtype=np.float64)
    entry = np.maximum.accumulate(np.where(targets != held, np.arange(len(targets)), 0))
    shares = targets / (close / bars.move)[entry]
    # Between trades the cash keeps its sign, and so its rate. Each fee on a short stops earning interest once paid.
    growth = np.cumprod(1 + interest_on(1 - (targets if costs.fills_at_close else held), bars, costs), dtype=np.float64)
    borrowed: Floats = np.cumsum(_previous(close, 1) * bars.years / growth)
    at_fills = (_previous(growth, 1), _previous(borrowed, 0)) if costs.fills_at_close else (growth, borrowed)
    fees = np.minimum(shares, 0) * (borrowed - at_fills[1][entry]) * costs.borrow_fee
    cash = growth * ((1 - targets) / at_fills[0][entry] + fees)
    return np.asarray(shares * close / (cash + shares * close))


def _previous(values: Floats, first: float) -> Floats:
    return np.concatenate([[first], values[:-1]])
