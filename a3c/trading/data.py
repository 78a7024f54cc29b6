"""A run's prices: where they come from, their fingerprints, and what the user should know about them."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from a3c.config.data import DataConfig
from a3c.config.trading import TradingConfig
from a3c.errors import InputError
from a3c.trading.backtest import Period
from a3c_envs.prices import PriceError, PriceSeries, price_files, read_prices
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.market import Rules
from a3c_envs.trading.split import Split, calendar, iso_time, split_dates, tradable


@dataclass(frozen=True)
class Dataset:
    prices: list[PriceSeries]
    hashes: dict[str, str]
    """The SHA-256 of each file, by its name."""


def rules_of(trading: TradingConfig) -> Rules:
    return Rules(**{field.name: getattr(trading, field.name) for field in fields(Rules)})


def read_files(data: DataConfig) -> Dataset:
    try:
        prices = read_prices(data.path, data.read_options())
        return Dataset(prices, {file.name: _sha256(file) for file in price_files(data.path)})
    except (PriceError, OSError) as error:
        raise InputError(str(error)) from None


def load_dataset(data: DataConfig, trading: TradingConfig) -> Dataset:
    if trading.synthetic is None:
        return read_files(data)
    if data.path is not None:
        raise InputError("data.path and trading.synthetic are both set; add trading.synthetic=null to trade the file")
    prices = generate_prices(**trading.synthetic.model_dump())
    return Dataset(prices, {bars.ticker: hashlib.sha256(bars.close.tobytes()).hexdigest() for bars in prices})


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def split_of(prices: Sequence[PriceSeries], trading: TradingConfig) -> Split:
    keys = {"validation_fraction", "test_fraction", "train_start", "validation_start", "test_start", "test_end"}
    try:
        return split_dates(calendar(prices), **trading.model_dump(include=keys))
    except ValueError as error:
        raise InputError(f"{error}. {_advice(prices)}") from None


def require_bars(
    prices: Sequence[PriceSeries], window: int, name: str, start: str | None, end: str | None
) -> list[PriceSeries]:
    """The excerpts to trade between two dates; it is an error if there are none."""
    if excerpts := tradable(prices, window, start, end):
        return excerpts
    raise InputError(
        f"no ticker has a {name} bar, from {start or 'the start'} until {end or 'the end'}, with the {window + 1}"
        f" earlier bars that trading.window={window} needs. {_advice(prices)}"
    )


def period_of(prices: Sequence[PriceSeries], window: int, name: str, start: str | None, end: str | None) -> Period:
    require_bars(prices, window, name, start, end)
    return Period(prices, window, start, end)


def _advice(prices: Sequence[PriceSeries]) -> str:
    times = calendar(prices)
    return (
        f"The prices of {listed([bars.ticker for bars in prices])} have {len(times):,} dates, from {iso_time(times[0])}"
        f" to {iso_time(times[-1])}. Use more data, or change trading.validation_start and trading.test_start."
    )


def listed(names: Sequence[str], limit: int = 20) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def data_notes(prices: Sequence[PriceSeries], window: int, tested: Collection[str] | None = None) -> list[str]:
    """Name the tickers that were left out or fill differently, and pass on the reader's warnings."""
    usable = [bars for bars in prices if len(bars.times) > window + 1]
    groups = {
        f"Too short to use, with fewer than {window + 2} bars": [
            bars.ticker for bars in prices if len(bars.times) <= window + 1
        ],
        "Not tested, having no bars on the test dates": [
            bars.ticker for bars in usable if tested is not None and bars.ticker not in tested
        ],
        "Closes only, so orders fill at the next bar's close": [bars.ticker for bars in usable if bars.closes_only],
    }
    notes = [f"{reason}: {', '.join(tickers)}." for reason, tickers in groups.items() if tickers]
    return notes + [f"{bars.ticker}: {warning}" for bars in prices for warning in bars.warnings]
