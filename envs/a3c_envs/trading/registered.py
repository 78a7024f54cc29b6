"""The entry points of `Trading-v0`: from keyword arguments and price files to an env."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from a3c_envs.prices import PriceSeries, ReadOptions, read_prices
from a3c_envs.trading.env import TradingEnv, TradingVectorEnv
from a3c_envs.trading.features import Scaler
from a3c_envs.trading.market import Market, Rules
from a3c_envs.trading.split import PeriodName, calendar, split_dates, tradable


def make_env(**options: Any) -> TradingEnv:
    return TradingEnv(*_prepare(**options))


def make_vector_env(num_envs: int = 1, **options: Any) -> TradingVectorEnv:
    return TradingVectorEnv(num_envs, *_prepare(**options))


def _prepare(
    *,
    path: str | Path | None = None,
    read_options: ReadOptions | None = None,
    prices: Sequence[PriceSeries] | None = None,
    period: PeriodName = "train",
    features: Sequence[str] = ("return", "range", "volume"),
    render_mode: None = None,
    **options: Any,
) -> tuple[Market, Rules]:
    """`options` are the fields of `Rules` and the keywords of `split_dates`."""
    if period not in get_args(PeriodName):
        raise ValueError(f"period must be train, validation or test, not {period!r}")
    if render_mode is not None:
        raise ValueError("Trading-v0 does not render")
    if prices is None:
        prices = read_prices(path, read_options)
    elif path is not None:
        raise ValueError("give either path or prices, not both")
    rules = Rules(**{field.name: options.pop(field.name) for field in fields(Rules) if field.name in options})
    split = split_dates(calendar(prices), **options)
    training = tradable(prices, rules.window, *split.bounds("train"))
    chosen = tradable(prices, rules.window, *split.bounds(period))
    if not training or not chosen:
        empty = period if training else "train"
        raise ValueError(f"no ticker has a {empty} bar with {rules.window + 1} earlier bars to observe")
    return Market.build(chosen, Scaler.fit(training, features), rules.window), rules
