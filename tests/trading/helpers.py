from dataclasses import replace
from threading import Event

import numpy as np
import pandas as pd

import a3c
from a3c.trading.serving.prediction import prediction_of
from a3c.trading.trained_agent import TrainedAgent
from a3c.training.task import opened_task
from a3c_envs.prices import PriceSeries
from a3c_envs.synthetic import generate_prices, write_csv

PRICE_FIELDS = ("open", "high", "low", "close", "raw_close")
TINY = {
    "total_steps": 4096,
    "workers.count": 0,
    "workers.envs": 32,
    "rollout.batch": None,
    "trading.validation_interval": 1024,
    "trading.random_policies": 20,
    "log.console": False,
}
PLAIN = {"trading.features": ["return", "range", "volume"], "trading.screen": False, "trading.fallback": None}
EVERY_FEATURE = (
    *("return", "gap", "range", "close_location", "volume", "time_of_day", "day_of_week"),
    *("momentum:7", "volatility:5", "range:3", "rsi:6", "macd:13", "distance:9", "volume:4"),
)


def series(opens, closes, ticker="X", times=None):
    opens, closes = np.array(opens, float), np.array(closes, float)
    if times is None:
        times = np.datetime64("2020-01-01", "us") + np.arange(len(closes)) * np.timedelta64(1, "D")
    return PriceSeries(ticker, times, opens, np.maximum(opens, closes), np.minimum(opens, closes), closes, closes)


def rows(bars, which, **changes):
    columns = {name: getattr(bars, name)[which] for name in ("times", "volume", *PRICE_FIELDS)}
    return replace(bars, **columns, **changes)


def scrambled_after(bars, row):
    """The same bars up to and including `row`, and quite different ones after it."""
    random = np.random.default_rng(1)
    later = np.arange(len(bars.times)) > row
    noise = {name: np.where(later, random.uniform(0.9, 1.1, len(later)), 1) for name in (*PRICE_FIELDS, "volume")}
    changed = {name: getattr(bars, name) * factor for name, factor in noise.items()}
    changed["high"] = np.maximum.reduce([changed[name] for name in ("open", "high", "close")])
    changed["low"] = np.minimum.reduce([changed[name] for name in ("open", "low", "close")])
    return replace(bars, **changed)


class Momentum:
    """Follows the last return. With `threshold` it keeps its position through small moves, so its path matters."""

    greedy = True

    def __init__(self, sign=1, threshold=0.0, features=3):
        self.sign, self.threshold, self.column = sign, threshold, -1 - features

    def initial_state(self, count):
        return np.zeros((count, 0), np.float32)

    def act(self, observations, state):
        signal = self.sign * observations[:, self.column]
        return np.where(np.abs(signal) < self.threshold, observations[:, -1], np.sign(signal)).astype(int) + 1, state


class Remembering(Momentum):
    """Follows a running sum of returns, which it keeps in its recurrent state."""

    def initial_state(self, count):
        return np.zeros((count, 1), np.float32)

    def act(self, observations, state):
        state = 0.9 * state + observations[:, [self.column]]
        return np.sign(state[:, 0]).astype(int) + 1, state


class Constant(Momentum):
    def act(self, observations, state):
        return np.full(len(observations), self.sign + 1), state


class Leaning(Momentum):
    """Scores a ticker of a portfolio by its last return against its peers', and by what it holds."""

    def __init__(self, config, sign=1):
        self.sign, self.column = sign, (config.trading.window - 1) * 3

    def act(self, observations, state):
        return (self.sign * 0.3 * observations[:, [self.column]] + 0.2 * observations[:, -1:]).clip(-1, 1), state


def ragged(bars=400):
    """Tickers that share a move. Late in the dates one lists, one delists, one is suspended and one has holidays."""
    late, gone, halted, *others = generate_prices(bars=bars, tickers=6, market=0.01)
    numbers = np.arange(bars)
    return [
        rows(gone, slice(bars - 45), ticker="GONE"),
        rows(halted, (numbers < bars - 50) | (numbers > bars - 30), ticker="HALTED"),
        rows(late, slice(bars - 40, None), ticker="LATE"),
        rows(others[0], numbers % 7 != 3, ticker="SYN1"),
        rows(others[1], slice(None), ticker="SYN2"),
        rows(others[2], slice(None), ticker="SYN3"),
    ]


def config_for(folder, prices, name="a3c_stock", **overrides):
    """With the plain inputs that the scripted agents read, and no fallback."""
    write_csv(prices, folder / "prices.csv")
    return a3c.load_config(name, TINY | PLAIN | {"data.path": str(folder / "prices.csv")} | overrides)


def prediction(config, agent, run_dir, data=None, holdings=None, **options):
    return prediction_of([TrainedAgent.load(config, agent, run_dir)], run_dir, data, holdings, **options)


def predicted(*arguments, **options):
    return prediction(*arguments, **options).rows


def concluded(folder, config, agent, status="finished"):
    """Go through a run's trading steps with a scripted agent in place of training."""
    folder.mkdir(exist_ok=True)
    task = opened_task(config)
    task.inputs.store(folder)
    return task.conclude(agent, folder, status != "stopped", Event())


def frame_of(bars, **columns):
    values = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    return pd.DataFrame(values | columns, pd.Index(bars.times, name="date"))


def noise(seed=0, bars=3000, **options):
    return generate_prices(autocorrelation=0, bars=bars, seed=seed, **options)


def found(summary):
    return {finding["check"]: finding for finding in summary["findings"]}


def closes_of(frames):
    return pd.DataFrame({ticker: frame["close"] for ticker, frame in frames.items()})
