"""A run's own copy of the DataFrames that it was given, so that it can be resumed and evaluated later."""

from pathlib import Path

import pandas as pd

from a3c.config.data import DataConfig
from a3c.errors import InputError
from a3c.trading.data import read_options
from a3c_envs.prices import PriceError, read_prices
from a3c_envs.prices.formats import TICKER_ATTRIBUTE, Frames, frames_by_ticker


def store_frames(frames: Frames, data: DataConfig, folder: Path) -> None:
    """As Parquet files. They are numbered, since a ticker may not make a file's name."""
    try:
        named = frames_by_ticker(frames)
        # Read first, so that an error names the DataFrame and not its copy.
        first = read_prices(frames, read_options(data))[0].ticker
    except PriceError as error:
        raise InputError(str(error)) from None
    folder.mkdir()
    for number, (ticker, frame) in enumerate(named.items(), 1):
        copy = frame.rename(columns=str)
        for place in range(copy.shape[1]):  # Parquet holds no column of mixed types
            if pd.api.types.infer_dtype(column := copy.iloc[:, place]).startswith("mixed"):
                copy.isetitem(place, column.astype(str).array)
        if copy.columns.has_duplicates and copy.columns.nlevels == 1:  # the reader strips the spaces again
            copy.columns = pd.Index([name + " " * place for place, name in enumerate(copy.columns)])
        copy.attrs = {TICKER_ATTRIBUTE: ticker or first}
        copy.to_parquet(folder / f"frame{number}.parquet")
