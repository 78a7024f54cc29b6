"""Read price files as vendors export them."""

from a3c_envs.prices.errors import PriceError
from a3c_envs.prices.files import SAMPLE_PATH, price_files
from a3c_envs.prices.options import ReadOptions
from a3c_envs.prices.reader import read_prices
from a3c_envs.prices.series import PriceSeries

__all__ = ["SAMPLE_PATH", "PriceError", "PriceSeries", "ReadOptions", "price_files", "read_prices"]
