from pathlib import Path

import pandas as pd

from a3c_envs.prices.errors import PriceError
from a3c_envs.prices.files import price_files
from a3c_envs.prices.options import ReadOptions
from a3c_envs.prices.series import PriceSeries


def read_prices(path: str | Path | None = None, options: ReadOptions | None = None) -> list[PriceSeries]:
    options = options or ReadOptions()
    found = []
    for file in price_files(path):
        if file.name == "tickers.csv":
            continue
        try:
            frame = pd.read_csv(file).rename(columns=str.lower)
        except (OSError, ValueError) as error:
            raise PriceError(f"{file}: {error}") from None
        frame["date"] = pd.to_datetime(frame["date"])
        if "ticker" not in frame:
            frame["ticker"] = file.stem
        for ticker, bars in frame.sort_values("date").groupby("ticker"):
            if options.tickers and ticker not in options.tickers:
                continue
            scale = bars.get("adj close", bars["close"]) / bars["close"]
            o, h, lo, c = ((bars[name] * scale).to_numpy(float) for name in ("open", "high", "low", "close"))
            volume = bars["volume"].to_numpy(float) if "volume" in bars else None
            features = {name: bars[name.lower()].to_numpy(float) for name in options.features}
            times = bars["date"].to_numpy("datetime64[us]")
            found.append(PriceSeries(str(ticker), times, o, h, lo, c, bars["close"].to_numpy(float), volume, features))
    return found
