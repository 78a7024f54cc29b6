"""The interface of the two ways to hold money: an account for each ticker, or one portfolio over all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from a3c.config import Config
from a3c.trading.data.loading import rules_of
from a3c.trading.data.period import Period
from a3c.trading.own_code.reward import own_reward
from a3c.trading.simulation.metrics import performance, returns_of
from a3c.vector import EnvSource
from a3c_envs.arrays import Flags, Floats, Observations, Rows, Times
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.evidence import Samples
from a3c_envs.trading.features import Column
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Input, Scaler
from a3c_envs.trading.screening import Screening

ACCOUNTS_ID, PORTFOLIO_ID = "a3c_envs:Trading-v0", "a3c_envs:Portfolio-v0"
_NEUTRAL = 0.25
Plan = list[Floats]
"""A plan holds, for each ticker of a period, the targets that are sent to the ledger."""


class Agent(Protocol):
    """What trading needs of an `a3c.Policy`."""

    greedy: bool

    def initial_state(self, count: int, /) -> NDArray[np.float32]: ...

    def act(self, observations: Any, state: NDArray[np.float32], /) -> tuple[NDArray[Any], NDArray[np.float32]]: ...


@dataclass
class Rule:
    """An agent that is a plain function of the observations."""

    choose: Callable[[NDArray[np.float32]], NDArray[Any]]
    greedy: bool = True

    def initial_state(self, count: int) -> NDArray[np.float32]:
        return np.zeros((count, 0), np.float32)

    def act(self, observations: Any, state: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[np.float32]]:
        return self.choose(observations), state


class Forecaster(Protocol):
    """A model of the next log return, fitted on the agent's inputs, from which a baseline trades."""

    @property
    def spread(self) -> float:
        """The standard deviation of its forecasts on the training dates."""

    def forecast(self, observations: Observations) -> Floats: ...


class Advice(NamedTuple):
    """What an agent says at the last close. Each array is by ticker, in fractions of an account's equity."""

    position: Floats
    target: Floats
    ruined: Flags


class Planner(Protocol):
    """Holds the observations of some bars, and asks any number of agents for their decisions on them."""

    accounts: int
    """The number of accounts that share the money equally."""
    starts: Collection[float]
    """The values of `start` that `advise` should try, to see whether the earlier holdings matter."""

    def plan(self, agent: Agent, *, sees_all: bool = False, max_memory: int | None = None) -> Plan:
        """Return the agent's plan.

        `sees_all` shows it the inputs that the screen hid. `max_memory` allows a recurrent state to restart after that
        many bars, for speed.
        """

    def advise(self, agent: Agent, held: Floats | None = None, start: float = 0.0) -> Advice:
        """Return the targets for the next open.

        `held` are the real weights at the last close. Without them, they come from a backtest that begins with the
        share `start` of its money invested.
        """

    def trades(self, held: Floats, target: Floats) -> Floats:
        """Return the values to trade, as fractions of an account's equity, if the prices open where they closed.

        A target of NaN leaves its position as it is.
        """


class Fills(NamedTuple):
    """One ticker's trades, for an account that began with 1 unit of money."""

    slots: Rows
    """The index, among the period's times, of the first bar that each trade's position is held through."""
    times: Times
    """The bar at whose price each trade filled. For a market-on-close order, that is the bar before."""
    from_position: Floats
    to_position: Floats
    price: Floats
    shares: Floats
    cost: Floats
    equity: Floats


class Backtest(ABC):
    """What the ledger made of some plans, which shared the money equally."""

    equity: Floats
    """The equity at each of the period's `times`, from a start of 1."""

    def __init__(self, period: Period) -> None:
        self._period = period

    @property
    def excess_returns(self) -> Floats:
        """Each bar's return less the interest on cash. Every test of an edge is of these."""
        return returns_of(self.equity) - self._period.interest

    def figures(self, benchmark: "Backtest", bars_per_year: float) -> dict[str, float]:
        figures = performance(self.equity, benchmark.equity, bars_per_year, self._period.interest)
        return figures | self.activity(bars_per_year)

    @abstractmethod
    def activity(self, bars_per_year: float) -> dict[str, float]:
        """Return the figures `exposure`, `turnover` and `trades`."""

    @abstractmethod
    def net_exposure(self) -> float:
        """Return the mean net exposure as a share of the mean gross exposure, or 1 for a book that stayed in cash."""

    @property
    def is_market_neutral(self) -> bool:
        """Whether the book's limits or its own choices keep its longs and its shorts near each other."""
        return self.net_exposure() <= _NEUTRAL

    @abstractmethod
    def weights(self) -> Floats:
        """Return the first plan's `[times, tickers]` weights after each bar's fills, as shares of all its money."""

    @abstractmethod
    def final_equities(self) -> Floats:
        """Return each account's equity at the last close."""

    @abstractmethod
    def positions(self, ticker: int) -> Floats:
        """Return the ticker's `[plans, bars]` positions, on each of its own bars."""

    @abstractmethod
    def ticker_returns(self, ticker: int) -> Floats:
        """Return what the ticker earned beyond cash on each of its bars, as a share of the equity that trades it."""

    @abstractmethod
    def fills(self, plan: int, ticker: int) -> Fills: ...

    @abstractmethod
    def ticker_figures(self, ticker: int) -> dict[str, float]: ...

    @abstractmethod
    def ticker_profits(self) -> Floats:
        """Return what each ticker added to the total return."""

    @abstractmethod
    def returns_without(self, ticker: int) -> Floats:
        """Return each bar's excess return with that ticker's profits taken out."""

    @abstractmethod
    def ruin_notes(self, subject: str = "agent") -> list[str]: ...


class Simulation(ABC):
    """One way to hold money, on the dates of one period. It gives the training envs, the plans and the backtests."""

    equity_is: ClassVar[str]
    """The words that complete "positions as fractions of ..."."""
    after_the_last_bar: ClassVar[str]
    """A sentence on what becomes of a position whose ticker ends."""
    sees_peers: ClassVar[bool] = False
    """Whether one ticker's prices are among the inputs for another."""
    inputs_of: ClassVar[Callable[[Sequence[Column], int], list[Input]]]
    """Lists the inputs of an observation, apart from the position, given the features and the window."""
    idle_target: ClassVar[float]
    """The value in a plan that leaves an account in the cash that it began with."""

    def __init__(self, period: Period, config: Config) -> None:
        self.period, self.config, self.rules = period, config, rules_of(config.trading)

    @property
    def training_rules(self) -> Rules:
        name = self.config.trading.reward
        return replace(self.rules, reward=own_reward(name)) if name else self.rules

    def with_capital(self, capital: float) -> Self:
        """Return this simulation, which must have a capital, with the market impact of another."""
        other = copy(self)
        other.rules = replace(self.rules, capital=capital)
        return other

    @abstractmethod
    def study(self, scaler: Scaler, screen: bool) -> tuple[Screening | None, Samples]:
        """Return what the screen finds on these dates, if it is on, and the ridge baseline's samples."""

    @abstractmethod
    def source(self, scaler: Scaler) -> EnvSource:
        """Return the source of training envs on these dates."""

    @classmethod
    @abstractmethod
    def planner_for(cls, excerpts: Sequence[PriceSeries], scaler: Scaler, config: Config) -> Planner:
        """Return a planner for any bars, even if they fill only one observation and leave none to trade."""

    def planner(self, scaler: Scaler) -> Planner:
        return self.planner_for(self.period.excerpts, scaler, self.config)

    @abstractmethod
    def run(self, plans: Sequence[Plan], cost_factor: float = 1) -> Backtest: ...

    @abstractmethod
    def random(self, plans: Sequence[Plan], count: int) -> Iterator[Backtest]:
        """Yield backtests of random policies with the turnover and exposure of those plans, and none of the skill."""

    @abstractmethod
    def stitch(self, parts: Sequence[dict[str, Floats]]) -> Plan:
        """Join the plans of adjacent periods that make up this one. Each part is by ticker."""

    def delayed(self, plan: Plan, which: Sequence[bool]) -> Plan:
        """Return the plan with the orders of the marked tickers filled one bar later."""
        return [np.append(self.idle_target, own[:-1]) if late else own for own, late in zip(plan, which, strict=True)]

    @abstractmethod
    def unfilled(self, plan: Plan, is_idle: Sequence[Flags]) -> Plan:
        """Return the plan with no fills on the marked bars. `is_idle` has flags for each ticker's own bars."""

    def further_baselines(self) -> dict[str, Backtest]:
        """Return the baselines that only this way of holding money has."""
        return {}

    def forecasting_plans(self, planner: Planner, models: Mapping[str, Forecaster]) -> dict[str, Plan]:
        """Return the plan of the baseline that trades on each model. It also sees the inputs that the screen hid."""
        return {name: planner.plan(self.forecasting_agent(model), sees_all=True) for name, model in models.items()}

    @classmethod
    @abstractmethod
    def fallback_agent(cls, config: Config) -> tuple[Agent, str]:
        """Return the agent that `trading.fallback` stands for, and words that complete "the run ..."."""

    @abstractmethod
    def forecasting_agent(self, model: Forecaster) -> Agent: ...
