"""Read the interest rates of `trading.interest_rate`, from a number or from a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from a3c.errors import InputError
from a3c.trading.data.side_files import read_side_table
from a3c.trading.settings.data import DataConfig
from a3c.trading.settings.trading import TradingConfig
from a3c_envs.series import InterestRates, PriceSeries
from a3c_envs.trading.split import LONGEST_HOLIDAY, calendar, iso_time, locate

_KEY = "trading.interest_rate"


def interest_rates(
    trading: TradingConfig, data: DataConfig, prices: Sequence[PriceSeries]
) -> tuple[InterestRates, list[str]]:
    """Return the rates for these prices, and the warnings about them."""
    if not isinstance(trading.interest_rate, str):
        return InterestRates.constant(trading.interest_rate), []
    rates = _read(Path(trading.interest_rate).expanduser(), trading.interest_unit, data)
    times = calendar(prices)
    first = times[min(locate(times, trading.train_start, None)[0], len(times) - 1)]
    if rates.times[0] > first + LONGEST_HOLIDAY:
        raise InputError(
            f"{_KEY}: the rates begin on {iso_time(rates.times[0])}, and the prices on {iso_time(first)};"
            " give earlier rates, or a later trading.train_start"
        )
    if times[-1] - rates.times[-1] > np.append(np.diff(rates.times), LONGEST_HOLIDAY).max():
        return rates, [f"{_KEY} ends on {iso_time(rates.times[-1])}, so its last rate is used from then on"]
    return rates, []


def _read(path: Path, unit: str, data: DataConfig) -> InterestRates:
    frame, has_signs, _ = read_side_table(path, data, _KEY)
    if frame.shape[1] != 1 or not len(series := frame.iloc[:, 0].dropna()):
        raise InputError(f"{_KEY}: {path} should hold dates and one column of rates, and has {frame.shape[1]} columns")
    values = series.to_numpy(np.float64)
    if unit == "auto" and not has_signs and 0 < np.abs(values).max() < 1:
        raise InputError(
            f"{_KEY}: the rates in {path} reach {np.abs(values).max():g}, which may be a percentage or a fraction;"
            " set trading.interest_unit to percent or fraction"
        )
    if not has_signs and unit != "fraction":
        values = values / 100
    if values.min() <= -0.1 or values.max() >= 1:
        raise InputError(
            f"{_KEY}: {path} gives rates from {values.min():.1%} to {values.max():.1%} a year. It should hold yearly"
            " rates, and not prices; check trading.interest_unit"
        )
    days = series.index.to_numpy("datetime64[us]").astype("datetime64[D]")
    return InterestRates(days.astype("datetime64[us]"), values)
