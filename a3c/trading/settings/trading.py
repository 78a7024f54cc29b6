"""The `trading.*` and `portfolio.*` keys."""

import os
import re
from collections.abc import Iterator
from datetime import date, datetime
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from a3c.config.base import Float, IdleKeys, Int, Named, Section, Settings

SPLIT_KEYS = {"validation_fraction", "test_fraction", "train_start", "validation_start", "test_start", "test_end"}
COST_KEYS = {"cost_bps", "borrow_fee", "cost_bps_by_ticker", "borrow_fee_by_ticker"}
COST_KEYS |= {"fill", "interest_rate", "interest_unit", "margin_spread", "capital", "impact"}
"""The `trading.*` keys that set the dates of the periods, and those that set the fills and the costs."""
_MOST_MARGINAL_IMPACT = 0.15
"""The ledger caps market impact at 10% of a trade, where the last share that is traded adds 15% of its value."""


def iso_text(value: Any) -> str:
    """Keep dates as text, so that they survive YAML, JSON and wandb unchanged."""
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("should be a date such as 2020-01-31, or a time such as 2020-01-31T09:30") from None
    if parsed.tzinfo is not None:
        raise ValueError("should have no UTC offset: times are the price file's own wall-clock times")
    return parsed.isoformat().removesuffix("T00:00:00")


Time = Annotated[str, BeforeValidator(iso_text)]
# These repeat the names in `a3c_envs.trading.features`, which imports NumPy and Gymnasium.
_FEATURES = ("return", "gap", "range", "close_location", "volume", "time_of_day", "day_of_week")
_LOOKING_BACK = ("momentum", "volatility", "range", "rsi", "macd", "distance", "volume")


def _is_function(name: str) -> bool:
    """Tell `module:function` from a built-in feature such as `momentum:60`. A lambda's name begins with `<`."""
    return bool(re.fullmatch(r"[\w.]+:(<|[^\W\d]).*", name))


def _known_feature(name: str) -> str:
    kind, colon, bars = name.partition(":")
    if _is_function(name) and kind not in _LOOKING_BACK:
        return name
    if name not in _FEATURES and kind not in _LOOKING_BACK:
        known = ", ".join([*_FEATURES, *(f"{each}:N" for each in _LOOKING_BACK)])
        raise ValueError(f"should be among {known}, or your own as module:function")
    if colon and not (bars.isdecimal() and 2 <= int(bars) <= 10**6):
        advice = f"; a module of your own needs another name than {kind}" * _is_function(name)
        raise ValueError(f"a look-back should be a whole number of bars from 2, as in momentum:60{advice}")
    return name


def _known_baseline(name: str) -> str:
    if name != "trees" and not _is_function(name):
        raise ValueError("should be trees, or your own rule as module:function; the other baselines are always run")
    return name


def _own_function(name: str) -> str:
    if not _is_function(name):
        raise ValueError("should be your own function, as module:function")
    return name


def _one_or_more(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return () if value is None else [value] if callable(value) else value


def _rate_or_file(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[-+\d.,e %]*", value):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or not -0.1 < value < 1:
        raise ValueError("should be a yearly rate such as 0.05, which is 5%, or a file of dates and rates")
    return float(value)


Feature = Annotated[str, Named, AfterValidator(_known_feature)]
Baseline = Annotated[str, Named, AfterValidator(_known_baseline)]
CostBps = Annotated[Float, Field(ge=0, le=1000)]
BorrowFee = Annotated[Float, Field(ge=0, le=10)]


class SyntheticConfig(Section):
    """Generated daily prices with a known signal."""

    autocorrelation: Float = Field(default=0.3, gt=-1, lt=1)
    """Lag-one autocorrelation of the returns; 0 is a random walk."""
    volatility: Float = Field(default=0.015, gt=0, le=0.2)
    """Standard deviation of a bar's log return."""
    bars: Int = Field(default=8000, ge=2, le=1_000_000)
    """Bars for each ticker."""
    tickers: Int = Field(default=1, ge=1)
    """Number of tickers."""
    trend: Float = Field(default=0.0, ge=-1, le=1)
    """Drift in the direction of the last `trend_bars` bars, as a share of the volatility."""
    trend_bars: Int = Field(default=45, ge=1, le=100_000)
    """The bars whose sum sets that direction."""
    market: Float = Field(default=0.0, ge=0, le=0.2)
    """Volatility of an unpredictable move that all tickers share, on top of their own."""
    seed: Int = Field(default=0, ge=0)
    """Seed of the prices, apart from the run's own seed."""


class TradingConfig(Settings):
    """The trading environment, its dates and its backtest. Used by `a3c_envs:Trading-v0` and `Portfolio-v0`."""

    window: Int = Field(default=10, ge=1)
    """Bars of history in an observation."""
    features: tuple[Feature, ...] = ("return", "range", "volume")
    """Built-in features such as `momentum:60`, and your own as `module:function`. Those of `data.*` are added."""
    screen: bool = False
    """Show the agent only the inputs that predict returns on the training dates by more than luck explains."""
    size_by_risk: bool = True
    """Where the screen can forecast volatility, an account holds less when it is high."""
    fallback: Literal["hold", "cash"] | None = None
    """What to do when nothing speaks for the trained agent: hold the market, stay in cash, or (null) use it anyway."""
    positions: tuple[Annotated[Float, Field(ge=-10, le=10)], ...] = Field(default=(-1.0, 0.0, 1.0), min_length=2)
    """Target positions to choose among, as fractions of equity; `[0, 1]` is long only."""
    cost_bps: CostBps = 5.0
    """Commission and slippage together, in basis points of the value traded, on each side."""
    borrow_fee: BorrowFee = 0.01
    """Yearly fee on the value of a short position; 0.01 is 1%."""
    cost_bps_by_ticker: dict[str, CostBps] = Field(default_factory=dict)
    """Another `cost_bps` for some tickers, as in `{AAPL: 2, TINY: 30}`."""
    borrow_fee_by_ticker: dict[str, BorrowFee] = Field(default_factory=dict)
    """Another `borrow_fee` for some tickers."""
    fill: Literal["next_open", "close"] = "next_open"
    """Where an order fills: at the next bar's open, or (market-on-close) at the close that it was decided on."""
    interest_rate: Annotated[float | str, BeforeValidator(_rate_or_file)] = 0.0
    """The yearly interest on cash and on loans, as a number (0.05 is 5%) or a file. Sharpe ratios are net of it."""
    interest_unit: Literal["auto", "percent", "fraction"] = "auto"
    """Whether that file writes 5% as 5 or as 0.05. `auto` takes percentages, and refuses a file that may be either."""
    margin_spread: BorrowFee = 0.0
    """What borrowed money costs in a year beyond `interest_rate`, where the longs less the shorts exceed the equity."""
    capital: Float | None = Field(default=None, gt=0, le=1e18)
    """The money that is traded, in the currency of the prices. With it, trades pay for their market impact."""
    impact: Float = Field(default=1.0, gt=0, le=100)
    """A trade's impact is this, times a bar's volatility, times the square root of its share of a bar's volume."""
    risk_aversion: Annotated[Float, Field(ge=0, le=10_000)] | Literal["auto"] = 0.0
    """The reward is a bar's log return, less half this times its square. `auto` pays for the Sharpe ratio."""
    reward: Annotated[str, Named, AfterValidator(_own_function)] | None = None
    """Your own reward, as `module:function`, in place of that one."""
    volatility_target: Float | None = Field(default=None, gt=0, le=10)
    """Scale positions to this yearly volatility, as measured over the last 60 bars; 0.1 is 10%."""
    max_scale: Float = Field(default=2.0, gt=0, le=10)
    """The most that `volatility_target` may multiply a position by."""
    stop_loss: Float | None = Field(default=None, gt=0, lt=1)
    """Sell at the next open once a close is this far beyond a position's entry price; 0.05 is 5%."""
    stop_bars: Int = Field(default=10, ge=1)
    """Bars for which the ticker is then not held."""
    episode_bars: Int = Field(default=128, ge=1)
    """Length of a training episode, which is a random window of the training dates."""

    validation_fraction: Float = Field(default=0.15, gt=0, lt=1)
    """Share of the dates that choose `best.pt`, unless `validation_start` is given."""
    test_fraction: Float = Field(default=0.15, gt=0, lt=1)
    """Share of the dates held out for the test, unless `test_start` is given."""
    train_start: Time | None = None
    """First training date; null is the first bar."""
    validation_start: Time | None = None
    """First validation date. Training ends before it."""
    test_start: Time | None = None
    """First test date. Validation ends before it."""
    test_end: Time | None = None
    """The test ends before this date; null is after the last bar."""
    walk_forward_fraction: Float = Field(default=0.4, gt=0, lt=1)
    """Share of the dates that `walk-forward` tests, over all folds, unless `test_start` is given."""

    refit: bool = False
    """Train on all the dates, for `predict`. There is then no validation, no test and no verdict."""
    benchmark: str | None = Field(default=None, min_length=1)
    """An index to compare with: a price file, or a ticker in `data.path`."""
    validation_interval: Int = Field(default=50_000, ge=1)
    """Env steps between backtests on the validation dates."""
    run_test: bool = True
    """Run the test dates when training ends. Sweeps turn this off, and `evaluate` runs them for the chosen trial."""
    moving_average_bars: Int = Field(default=50, ge=2)
    """The moving-average baseline is long when the close is above its mean over this many bars, else flat."""
    baselines: Annotated[tuple[Baseline, ...], BeforeValidator(_one_or_more)] = ()
    """Further baselines: `trees` for gradient-boosted trees, and rules of your own as `module:function`."""
    random_policies: Int = Field(default=100, ge=20)
    """Number of random policies, with the agent's turnover, that the agent is ranked among."""
    trusted_result: bool = False
    """Vouch for a result that is too good for any market, or for prices that look stale or made up."""

    sweep_id: str | None = None
    """Set by sweeps. Run folders beside this one with the same id count as trials in the deflated Sharpe ratio."""
    sweep_trials: Int | None = Field(default=None, ge=1)
    """Number of trials that this config was picked from; overrides the count by `sweep_id`."""
    sweep_variance: Float | None = Field(default=None, ge=0)
    """Variance of those trials' annualised validation Sharpe ratios; null assumes that of pure noise."""

    synthetic: SyntheticConfig | None = None
    """Trade generated prices in place of `data.path`."""

    earlier_values: ClassVar = {
        2: {"screen": False, "fallback": None, "refit": False, "benchmark": None, "risk_aversion": 0.0}
        | {"cost_bps_by_ticker": {}, "borrow_fee_by_ticker": {}, "volatility_target": None, "stop_loss": None}
        | {"max_scale": 2.0, "stop_bars": 10},
        3: {"trusted_result": False, "fill": "next_open", "interest_rate": 0.0, "interest_unit": "auto"}
        | {"margin_spread": 0.0, "capital": None, "impact": 1.0, "reward": None, "baselines": []}
        | {"size_by_risk": False},
    }
    verbatim_keys = ("benchmark", "cost_bps_by_ticker", "borrow_fee_by_ticker")
    path_keys = ("benchmark", "interest_rate")

    @staticmethod
    def is_path(value: Any) -> bool:
        """A benchmark that names no file is a ticker, and an interest rate may be a number."""
        return isinstance(value, str) and (os.path.isabs(value) or os.path.isfile(os.path.expanduser(value)))

    @property
    def own_features(self) -> list[str]:
        return list(filter(_is_function, self.features))

    @property
    def built_in_features(self) -> list[str]:
        return [name for name in self.features if not _is_function(name)]

    @property
    def own_baselines(self) -> list[str]:
        return list(filter(_is_function, self.baselines))

    def user_code(self) -> Iterator[tuple[str, str]]:
        yield from (("features", name) for name in self.own_features)
        yield from (("baselines", name) for name in self.own_baselines)
        yield from [("reward", self.reward)] if self.reward else []

    def idle_keys(self) -> IdleKeys:
        yield self.reward, "risk_aversion", "trading.reward replaces the reward that it is part of"
        yield not self.screen, "size_by_risk", "trading.screen is false"
        yield self.volatility_target, "size_by_risk", "trading.volatility_target sets the sizes"
        yield self.refit, "baselines", "trading.refit leaves no test dates"
        yield self.volatility_target is None, "max_scale", "trading.volatility_target is null"
        yield self.stop_loss is None, "stop_bars", "trading.stop_loss is null"
        yield self.capital is None, "impact", "trading.capital is null"
        yield not isinstance(self.interest_rate, str), "interest_unit", "trading.interest_rate names no file"
        dates = "validation_fraction test_fraction validation_start test_start validation_interval"
        yield self.refit, dates, "trading.refit trains on all the dates"

    @property
    def dearest_trade(self) -> float:
        """The highest share of its value that a trade can cost. The report's cost table goes up to five times."""
        rate = 5 * max([self.cost_bps, *self.cost_bps_by_ticker.values()]) / 10_000
        return rate + (_MOST_MARGINAL_IMPACT if self.capital else 0)

    @property
    def too_dear(self) -> str:
        """The start of the message for costs that could take a leveraged account's whole equity in one trade."""
        return f"trading.cost_bps{', with the impact of trading.capital,' * bool(self.capital)} is too high"

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("positions", "features", "baselines"):
            values = getattr(self, key)
            if len(set(values)) < len(values):
                raise ValueError(f"trading.{key} lists a value twice")
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("trading.validation_fraction and trading.test_fraction leave no dates for training")
        if self.dearest_trade * max(map(abs, self.positions)) * (self.max_scale if self.volatility_target else 1) >= 1:
            raise ValueError(f"{self.too_dear} for the leverage in trading.positions")
        keys = [key for key in ("train_start", "validation_start", "test_start", "test_end") if getattr(self, key)]
        for earlier, later in pairwise(keys):
            if datetime.fromisoformat(getattr(self, earlier)) >= datetime.fromisoformat(getattr(self, later)):
                raise ValueError(f"trading.{earlier} must be before trading.{later}")
        return self


class PortfolioConfig(Settings):
    """The limits of one account over all tickers. Used when `env.id` is `a3c_envs:Portfolio-v0`."""

    short: bool = False
    """Allow short positions."""
    max_weight: Float = Field(default=0.4, gt=0, le=10)
    """The largest position in one ticker, long or short, as a fraction of equity."""
    max_gross: Float = Field(default=1.0, gt=0, le=10)
    """The largest sum of the long and the short positions; above 1 is leverage."""
    max_net: Float = Field(default=0.0, ge=0, le=10)
    """With `short`, the largest difference between the longs and the shorts; 0 is market-neutral."""
    band: Float = Field(default=0.1, ge=0, le=10)
    """The account trades only when that would move more than this fraction of its equity."""

    earlier_values: ClassVar = {2: {"short": False, "max_weight": 0.4, "max_gross": 1.0, "max_net": 0.0, "band": 0.1}}

    def check_against(self, config: Any) -> None:
        if config.trading.dearest_trade * self.max_gross >= 1:
            raise ValueError(f"{config.trading.too_dear} for the leverage in portfolio.max_gross")
