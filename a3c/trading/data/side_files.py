"""Read a table that goes beside the prices, such as interest rates or a model's weights."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from a3c.errors import InputError
from a3c.trading.settings.data import DataConfig
from a3c_envs.prices import PriceError, ReadOptions
from a3c_envs.prices.dated_table import DatedTable, read_dated_table


def read_side_table(source: Path | pd.DataFrame, data: DataConfig, key: str, *, has_sides: bool = False) -> DatedTable:
    """Read the table with the settings of the price files, or failing that without them. `key` is blamed for errors."""
    unaided = ReadOptions(max_megabytes=data.max_megabytes)
    hints = data.model_dump(include={"date_order", "decimal", "encoding", "separator"})
    try:
        return read_dated_table(source, replace(unaided, **hints), has_sides=has_sides)
    except PriceError as error:
        with suppress(PriceError):
            return read_dated_table(source, unaided, has_sides=has_sides)
        raise InputError(f"{key}: {error}") from None
