"""The `trading.*` keys."""

from datetime import date, datetime
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from a3c.config.base import Float, Int, Section


def _iso_time(value: Any) -> str:
    """Keep dates as text, so that they survive YAML, JSON and wandb unchanged."""
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("should be a date such as 2020-01-31, or a time such as 2020-01-31T09:30") from None
    if parsed.tzinfo is not None:
        raise ValueError("should have no UTC offset: times are the price file's own wall-clock times")
    return parsed.isoformat().removesuffix("T00:00:00")


Time = Annotated[str, BeforeValidator(_iso_time)]
Feature = Literal["return", "gap", "range", "close_location", "volume"]


class SyntheticConfig(Section):
    """Generated daily prices with a known signal."""

    autocorrelation: Float = Field(default=0.3, gt=-1, lt=1)
    """Lag-one autocorrelation of the returns; 0 is a random walk."""
    volatility: Float = Field(default=0.015, gt=0, le=0.2)
    """Standard deviation of a bar's log return."""
    bars: Int = Field(default=8000, ge=2, le=1_000_000)
    """Bars for each ticker."""
    tickers: Int = Field(default=1, ge=1)
    """Number of independent tickers."""
    seed: Int = Field(default=0, ge=0)
    """Seed of the prices, apart from the run's own seed."""


class TradingConfig(Section):
    """The trading environment, its dates and its backtest. Used when `env.id` is `a3c_envs:Trading-v0`."""

    window: Int = Field(default=10, ge=1)
    """Bars of history in an observation."""
    features: tuple[Feature, ...] = ("return", "range", "volume")
    """Built-in features of each bar. The price files' own feature columns are added to them."""
    positions: tuple[Annotated[Float, Field(ge=-10, le=10)], ...] = Field(default=(-1.0, 0.0, 1.0), min_length=2)
    """Target positions to choose among, as fractions of equity; `[0, 1]` is long only."""
    cost_bps: Float = Field(default=5.0, ge=0, le=1000)
    """Commission and slippage together, in basis points of the value traded, on each side."""
    borrow_fee: Float = Field(default=0.01, ge=0, le=10)
    """Yearly fee on the value of a short position; 0.01 is 1%."""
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

    validation_interval: Int = Field(default=50_000, ge=1)
    """Env steps between backtests on the validation dates."""
    run_test: bool = True
    """Run the test dates when training ends. Sweeps turn this off, and `evaluate` runs them for the chosen trial."""
    moving_average_bars: Int = Field(default=50, ge=2)
    """The moving-average baseline is long when the close is above its mean over this many bars, else flat."""
    random_policies: Int = Field(default=100, ge=20)
    """Number of random policies, with the agent's turnover, that the agent is ranked among."""

    sweep_id: str | None = None
    """Set by sweeps. Run folders beside this one with the same id count as trials in the deflated Sharpe ratio."""
    sweep_trials: Int | None = Field(default=None, ge=1)
    """Number of trials that this config was picked from; overrides the count by `sweep_id`."""
    sweep_variance: Float | None = Field(default=None, ge=0)
    """Variance of those trials' annualised validation Sharpe ratios; null assumes that of pure noise."""

    synthetic: SyntheticConfig | None = None
    """Trade generated prices in place of `data.path`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("positions", "features"):
            values = getattr(self, key)
            if len(set(values)) < len(values):
                raise ValueError(f"trading.{key} lists a value twice")
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("trading.validation_fraction and trading.test_fraction leave no dates for training")
        # The cost table goes up to five times the costs, where a trade must still cost less than all the equity.
        if 5 * self.cost_bps / 10_000 * max(map(abs, self.positions)) >= 1:
            raise ValueError("trading.cost_bps is too high for the leverage in trading.positions")
        keys = [key for key in ("train_start", "validation_start", "test_start", "test_end") if getattr(self, key)]
        for earlier, later in pairwise(keys):
            if datetime.fromisoformat(getattr(self, earlier)) >= datetime.fromisoformat(getattr(self, later)):
                raise ValueError(f"trading.{earlier} must be before trading.{later}")
        return self
