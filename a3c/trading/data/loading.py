"""A run's prices: where they come from, their fingerprints, and what the user should know about them."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c.support.user_text import listed, printable
from a3c.trading.data.adjustments import refuse_mixed_adjustments
from a3c.trading.data.interest import interest_rates
from a3c.trading.own_code.features import with_own_features
from a3c.trading.settings.data import DataConfig
from a3c.trading.settings.trading import SPLIT_KEYS, TradingConfig
from a3c_envs.prices import PriceError, PriceSeries, ReadOptions, price_files, read_prices
from a3c_envs.prices.files import resolve, ticker_of
from a3c_envs.prices.formats import Frames, frames_by_ticker
from a3c_envs.prices.table import TypedSheet
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.context import on_clock_of, require_zones, with_context
from a3c_envs.trading.impact import require_volume
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.split import Split, calendar, iso_time, split_dates, tradable

logger = logging.getLogger("a3c")


class TooFewBars(InputError):
    """The prices leave a period with no bars to trade."""


@dataclass(frozen=True)
class Dataset:
    prices: list[PriceSeries]
    hashes: dict[str, str]
    """The SHA-256 of each file, by its name."""
    benchmark: PriceSeries | None = None
    context: Sequence[PriceSeries] = ()

    @property
    def warnings(self) -> list[str]:
        return [f"{bars.ticker}: {warning}" for bars in self.prices for warning in bars.warnings]

    def remarks(
        self, trading: TradingConfig, tested: Collection[str] | None = None, notes: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Return the notes, warnings and file hashes that a result gives about its data."""
        return {
            "notes": [*notes, *_ticker_notes(self.prices, trading, tested)],
            "warnings": self.warnings,
            "hashes": self.hashes,
        }


@contextmanager
def as_input_error(*kinds: type[Exception], key: str | None = None) -> Iterator[None]:
    """Re-raise these errors of `a3c_envs`, which cannot import `InputError`. `key` is the setting to blame."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{key}: {error}" if key else str(error)) from None


def rules_of(trading: TradingConfig) -> Rules:
    """Return the rules without the user's reward, which only training needs to import."""
    return Rules(**{field.name: getattr(trading, field.name) for field in fields(Rules) if field.name != "reward"})


def read_options(data: DataConfig) -> ReadOptions:
    return ReadOptions(**data.model_dump(exclude={"path", "context", "trusted_features"}))


def read_files(data: DataConfig, other: str | Frames | None = None) -> Dataset:
    """Read the prices of `data.path`, or those of `other` if it is given."""
    source, options = data.path if other is None else other, read_options(data)
    with as_input_error(PriceError, OSError):
        prices = read_prices(source, options)
        if source is None or isinstance(source, str):
            folder, files = resolve(source), price_files(source, options)
            names = [file.name if file == folder else file.relative_to(folder).as_posix() for file in files]
            dataset = Dataset(prices, dict(zip(names, map(_sha256, files), strict=True)))
        else:
            dataset = Dataset(prices, _hashes_of(prices))
    warn_once(*grouped(dataset.warnings))
    return dataset


def store_frames(frames: Frames, data: DataConfig, folder: Path) -> None:
    """Store a run's own copy of the DataFrames that it was given, so that it can be resumed and evaluated later.

    Each frame's cells are written as the reader sees them, so that the copy gives the same bars whatever their types.
    The Parquet files are numbered, since a ticker may not be a valid file name.
    """
    with as_input_error(PriceError):
        named = frames_by_ticker(frames)
        # Read first, so that an error names the DataFrame and not its copy.
        first = read_prices(frames, read_options(data))[0].ticker
    folder.mkdir()
    for number, (ticker, frame) in enumerate(named.items(), 1):
        TypedSheet.of(frame, ticker or first).for_file().to_parquet(folder / f"frame{number}.parquet")


def grouped(warnings: Iterable[str]) -> list[str]:
    """Merge warnings that differ only in their ticker and numbers, so that many alike cannot hide another."""
    kinds = defaultdict(list)
    for warning in warnings:
        ticker, _, text = warning.partition(": ")
        kinds[re.sub(r"\(lines? .*?\)|[-+]?\d[\d,.:%T-]*|(?<=bar)s|(?<=row)s", "", text)].append((ticker, warning))
    return [
        first + (f" (likewise {listed([ticker for ticker, _ in others], 8)})" if others else "")
        for (_, first), *others in kinds.values()
    ]


@lru_cache(maxsize=16)
def warn_once(*warnings: str) -> None:
    """Log the warnings unless they were just logged, since a sweep or a walk-forward reads its files many times."""
    for warning in warnings:
        logger.warning("%s", printable(warning))


def _hashes_of(prices: Sequence[PriceSeries]) -> dict[str, str]:
    return {bars.ticker: hashlib.sha256(bars.close.tobytes()).hexdigest() for bars in prices}


def load_dataset(data: DataConfig, trading: TradingConfig) -> Dataset:
    if trading.synthetic is None:
        return with_market_series(read_files(data), data, trading)
    if data.path is not None:
        raise InputError("data.path and trading.synthetic are both set; add trading.synthetic=null to trade the file")
    prices = generate_prices(**trading.synthetic.model_dump())
    return with_market_series(Dataset(prices, _hashes_of(prices)), data, trading)


def with_market_series(
    dataset: Dataset, data: DataConfig, trading: TradingConfig, trained_on: DataConfig | None = None
) -> Dataset:
    """Add the context series, the benchmark, the interest rates and the user's features. Context is never traded."""
    context, hashes = [], dict(dataset.hashes)
    for path in data.context:
        read = _read_for("data.context", file_of_series(data, path), dataset.prices)
        context += read.prices
        hashes |= {f"{name} (context)": digest for name, digest in read.hashes.items()}
    names = [series.ticker.casefold() for series in context]
    if len(set(names)) < len(names):
        raise InputError(f"data.context: two series have one name, among {listed([each.ticker for each in context])}")
    # In a folder, a file's name is its ticker's.
    names += [ticker_of(Path(path)).casefold() for path in data.context]
    if not (traded := [bars for bars in dataset.prices if bars.ticker.casefold() not in names]):
        raise InputError("data.context holds every ticker of data.path, which leaves none to trade")
    refuse_mixed_adjustments(traded)
    benchmark = None
    if trading.benchmark is not None:
        benchmark = _benchmark(trading.benchmark, dataset.prices + context, trained_on or data)
    with as_input_error(ValueError):
        require_zones([*traded, benchmark] if benchmark else [])
        prices = with_context(traded, context)
    with as_input_error(ValueError, key="trading.capital"):
        require_volume(prices if trading.capital else [])
    prices = _with_interest(with_own_features(prices, trading.own_features), trained_on or data, trading)
    if isinstance(trading.interest_rate, str):
        file = Path(trading.interest_rate).expanduser()
        hashes[f"{file.name} (interest)"] = _sha256(file)
    known = set(dataset.warnings)
    context = [on_clock_of(traded, each) for each in context]
    whole = Dataset(prices, hashes, benchmark and on_clock_of(traded, benchmark), context)
    warn_once(*grouped(warning for warning in whole.warnings if warning not in known))
    return whole


def _with_interest(prices: Sequence[PriceSeries], data: DataConfig, trading: TradingConfig) -> list[PriceSeries]:
    rates, warnings = interest_rates(trading, data, prices)
    first, *others = (replace(bars, interest=rates) for bars in prices)
    return [replace(first, warnings=(*first.warnings, *warnings)), *others]


def file_of_series(data: DataConfig, path: str) -> DataConfig:
    """Return the settings that read a market series: those of the price files, without their tickers and columns."""
    return data.model_copy(update={"path": path, "tickers": (), "features": (), "columns": {}})


def file_of_benchmark(data: DataConfig, name: str) -> DataConfig:
    if TradingConfig.is_path(name):
        return file_of_series(data, name)
    return data.model_copy(update={"tickers": (name,), "features": ()})


def _benchmark(name: str, at_hand: Sequence[PriceSeries], data: DataConfig) -> PriceSeries:
    found = [bars for bars in at_hand if bars.ticker.casefold() == name.casefold()]
    if not found:
        remark = "" if TradingConfig.is_path(name) else f" is no file, so {name} is taken for a ticker"
        found = _read_for(f"trading.benchmark{remark}", file_of_benchmark(data, name), at_hand).prices
    if len(tickers := [each.ticker for each in found]) > 1:
        raise InputError(f"trading.benchmark: {name} must hold one series, not {listed(tickers)}")
    return found[0]


def _read_for(key: str, data: DataConfig, beside: Sequence[PriceSeries]) -> Dataset:
    """Read a series that goes `beside` the prices, first with their reading settings and then with the defaults."""
    if data.clock == "auto" and all(bars.zone for bars in beside):  # in UTC it loses no hour when clocks go back
        data = data.model_copy(update={"clock": "utc"})
    # An index of prices often stands beside returns, so `data.values` is the last resort.
    as_prices = data.model_copy(update={"values": "prices" if data.values == "prices" else "auto"})
    unaided = as_prices.model_copy(update=dict.fromkeys(("date_order", "decimal", "encoding", "separator")))
    try:
        return read_files(as_prices)
    except InputError as error:
        for other in (unaided, data):
            with suppress(InputError):
                return read_files(other)
        raise InputError(f"{key}: {str(error).removesuffix('; check data.path')}") from None


def input_files(data: DataConfig, trading: TradingConfig) -> list[Path]:
    """Return every file that a run reads, apart from the shipped sample."""
    sources = [data, *(file_of_series(data, path) for path in data.context)]
    sources += [file_of_benchmark(data, trading.benchmark)] if trading.benchmark else []
    with as_input_error(PriceError):
        files = [file for each in sources if each.path for file in price_files(each.path, read_options(each))]
    files += [Path(trading.interest_rate).expanduser()] if isinstance(trading.interest_rate, str) else []
    return list(dict.fromkeys(files))


def unknown_cost_tickers(trading: TradingConfig, prices: Sequence[PriceSeries]) -> list[str]:
    known = {bars.ticker.casefold() for bars in prices}
    return [name for name in trading.cost_bps_by_ticker | trading.borrow_fee_by_ticker if name.casefold() not in known]


def require_cost_tickers(trading: TradingConfig, prices: Sequence[PriceSeries]) -> None:
    if unknown := unknown_cost_tickers(trading, prices):
        raise InputError(f"trading.cost_bps_by_ticker or borrow_fee_by_ticker: no prices for {listed(unknown)}")


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def split_of(prices: Sequence[PriceSeries], trading: TradingConfig) -> Split:
    if trading.refit:
        last = calendar(prices)[-1]
        step = np.timedelta64(1, "D" if last == last.astype("datetime64[D]") else "s")
        after = trading.test_end or iso_time(last + step)
        return Split(trading.train_start, after, after, None)
    try:
        return split_dates(calendar(prices), **trading.model_dump(include=SPLIT_KEYS))
    except ValueError as error:
        raise TooFewBars(f"{error}. {_advice(prices)}") from None


def require_bars(
    prices: Sequence[PriceSeries], window: int, name: str, start: str | None, end: str | None
) -> list[PriceSeries]:
    """Return the excerpts to trade between two dates, or raise `InputError` if there are none."""
    if excerpts := tradable(prices, window, start, end):
        return excerpts
    raise TooFewBars(
        f"no ticker has a {name} bar, from {start or 'the start'} until {end or 'the end'}, with the {window + 1}"
        f" earlier bars that trading.window={window} needs. {_advice(prices)}"
    )


def _advice(prices: Sequence[PriceSeries]) -> str:
    times = calendar(prices)
    return (
        f"The prices of {listed([bars.ticker for bars in prices])} have {len(times):,} dates, from {iso_time(times[0])}"
        f" to {iso_time(times[-1])}. Use more data, or change trading.validation_start and trading.test_start."
    )


def _ticker_notes(prices: Sequence[PriceSeries], trading: TradingConfig, tested: Collection[str] | None) -> list[str]:
    """Name the tickers that were left out or fill differently."""
    window = trading.window
    usable = [bars for bars in prices if len(bars.times) > window + 1]
    groups = {
        f"Too short to use, with fewer than {window + 2} bars": [
            bars.ticker for bars in prices if len(bars.times) <= window + 1
        ],
        "Not tested, having no bars on the test dates": [
            bars.ticker for bars in usable if tested is not None and bars.ticker not in tested
        ],
        "Closes only, so orders fill at the next bar's close": [
            bars.ticker for bars in usable if bars.closes_only and trading.fill != "close"
        ],
    }
    return [f"{reason}: {', '.join(tickers)}." for reason, tickers in groups.items() if tickers]
