"""The entry points of `Trading-v0` and `Portfolio-v0`: from keyword arguments and price files to an env."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.clock import require_one_clock
from a3c_envs.portfolio.env import PortfolioEnv
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.prices import PriceSeries, ReadOptions, read_prices
from a3c_envs.prices.formats import Frames
from a3c_envs.series import InterestRates
from a3c_envs.trading.context import with_context
from a3c_envs.trading.env import TradingEnv, TradingVectorEnv
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from a3c_envs.trading.screening import Screening, screen_accounts
from a3c_envs.trading.split import PeriodName, calendar, split_dates, tradable


def make_env(**options: Any) -> TradingEnv:
    return TradingEnv(*_market(**options))


def make_vector_env(num_envs: int = 1, **options: Any) -> TradingVectorEnv:
    return TradingVectorEnv(num_envs, *_market(**options))


def _market(screen: bool = False, **options: Any) -> tuple[Market, Rules]:
    training, chosen, scaler, rules = _prepare(**options)
    if screen:
        market = Market.build(training, scaler, rules)
        scaler = screen_accounts(market, market.samples(training), training, rules).applied_to(scaler)
    return Market.build(chosen, scaler, rules), rules


def make_portfolio_env(screen: bool = False, **options: Any) -> PortfolioEnv:
    limits = Limits(**_take(options, Limits))
    training, chosen, scaler, rules = _prepare(**options)
    require_one_clock(chosen)
    if screen:
        panel = Panel.build(training, rules)
        terms = Peers.build(training, panel, scaler, rules.window).evidence(panel, limits)
        scaler = Screening(terms).applied_to(scaler)
    panel = Panel.build(chosen, rules)
    peers = Peers.build(chosen, panel, scaler, rules.window)
    return PortfolioEnv([bars.ticker for bars in chosen], panel, peers, rules, limits)


def _take(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def _prepare(
    *,
    path: str | Path | Frames | None = None,
    data: Frames | None = None,
    read_options: ReadOptions | None = None,
    prices: Sequence[PriceSeries] | Frames | None = None,
    context: Sequence[PriceSeries] = (),
    period: PeriodName = "train",
    features: Sequence[str] = ("return", "range", "volume"),
    interest_rate: float = 0.0,
    render_mode: None = None,
    **options: Any,
) -> tuple[list[PriceSeries], list[PriceSeries], Scaler, Rules]:
    """Return the training bars, the bars of `period`, the training statistics and the rules.

    `options` are the fields of `Rules` and the keywords of `split_dates`.
    """
    if period not in get_args(PeriodName):
        raise ValueError(f"period must be train, validation or test, not {period!r}")
    if render_mode is not None:
        raise ValueError("the trading envs do not render")
    given = [each for each in (path, data, prices) if each is not None]
    source = given[0] if given else None
    if given[1:]:
        raise ValueError("give only one of path, data and prices")
    prices = (
        source if isinstance(source, Sequence) and not isinstance(source, str) else read_prices(source, read_options)
    )
    prices = [replace(bars, interest=InterestRates.constant(interest_rate)) for bars in with_context(prices, context)]
    rules = Rules(**_take(options, Rules))
    split = split_dates(calendar(prices), **options)
    training = tradable(prices, rules.window, *split.bounds("train"))
    chosen = tradable(prices, rules.window, *split.bounds(period))
    if not training or not chosen:
        empty = period if training else "train"
        raise ValueError(f"no ticker has a {empty} bar with {rules.window + 1} earlier bars to observe")
    return training, chosen, Scaler.fit(training, features), rules
