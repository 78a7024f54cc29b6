"""Work out from the training dates what stays fixed for a run, and store it as `trading.json`.

Later use of the run then does not depend on the price files staying as they were.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from a3c.config import Config
from a3c.errors import InputError
from a3c.support.user_text import listed
from a3c.tracking.files import write_atomically
from a3c.trading.data.loading import Dataset, as_input_error, require_bars, split_of
from a3c.trading.data.period import bar_rate
from a3c.trading.own_code.features import FeatureSample
from a3c.trading.settings.trading import SPLIT_KEYS
from a3c.trading.simulation.base import Forecaster
from a3c.trading.simulation.kinds import simulation_class, simulation_of
from a3c.trading.simulation.ridge import Ridge
from a3c.trading.simulation.trees import Trees
from a3c_envs.arrays import Times
from a3c_envs.clock import HOUR, Zone, are_dates
from a3c_envs.prices import PriceSeries
from a3c_envs.trading.scaler import Scaler
from a3c_envs.trading.split import Split, calendar, iso_time

RECORD_FILE = "trading.json"


class Record(BaseModel, frozen=True):
    """The contents of `trading.json`."""

    format_version: Literal[1, 2, 3] = 3
    settings: dict[str, Any]
    """The config keys that the rest was worked out from, or that give the model's inputs and outputs their meaning."""
    selected_tickers: tuple[str, ...]
    """The value of `data.tickers` in training."""
    hashes: dict[str, str]
    split: Split
    scaler: Scaler
    trained_tickers: list[str]
    first_bar: str
    last_bar: str
    """The first and last bars that training and validation saw."""
    bars_per_year: float
    evidence: list[str] | None = None
    """The terms that `trading.screen` found. It is None if the screen was off."""
    risk_evidence: list[str] = []
    """The inputs of the forecast that sizes the positions, if there is one."""
    ridge: Ridge | None = None
    """The ridge baseline. Format 1 has neither this nor `evidence`."""
    trees: Trees | None = None
    """The baseline of gradient-boosted trees, if `trading.baselines` asked for it."""
    own_features: FeatureSample | None = None
    inherited_dates: list[tuple[str, str]] | None = None
    """The periods that the weights of `init_from` had seen. It is None if they are not known."""
    instants: dict[str, str] = {}
    """The UTC time of each date above. It is empty if the prices were dated by the day, or stated no zone."""

    @property
    def forecasters(self) -> dict[str, Forecaster]:
        models: dict[str, Forecaster | None] = {"ridge": self.ridge, "trees": self.trees}
        return {name: model for name, model in models.items() if model}

    def require_same_features(self, dataset: Dataset) -> None:
        if self.own_features:
            self.own_features.require_unchanged(dataset.prices, self.last_bar)

    def with_instants(self, prices: Sequence[PriceSeries]) -> "Record":
        """Add the instants of the stored dates, which are on the clock of these prices."""
        if (zone := _zone_of(prices)) is None:
            return self
        dates = filter(None, (*astuple(self.split), self.first_bar, self.last_bar))
        return self.model_copy(update={"instants": {date: _converted(date, zone.instants) for date in dates}})

    def on_clock_of(self, prices: Sequence[PriceSeries]) -> "Record":
        """Restate the stored dates as the same instants on the clock of these prices, if both state a zone."""
        if not self.instants or (zone := _zone_of(prices)) is None:
            return self
        moved = {date: _converted(instant, zone.wall_times) for date, instant in self.instants.items()}
        split = Split(**{name: date and moved[date] for name, date in asdict(self.split).items()})
        dates = {"split": split, "first_bar": moved[self.first_bar], "last_bar": moved[self.last_bar]}
        return self.model_copy(update=dates).with_instants(prices)

    def is_on_clock_of(self, prices: Sequence[PriceSeries]) -> bool:
        """Return whether these prices show the time of day that the training prices did, as far as their zones tell."""
        if not self.instants or (zone := _zone_of(prices)) is None:
            return True
        dates, instants = np.array(list(self.instants.items()), "datetime64[us]").T
        shifts, times = np.abs(zone.wall_times(instants) - dates), calendar(prices)
        is_covered = (times[0] <= dates) & (dates <= times[-1])
        # Outside its own dates, a file's offset may be off by the hour of daylight saving time.
        return bool(not shifts[is_covered].min() if is_covered.any() else shifts.min() <= HOUR)

    def has_files(self, dataset: Dataset) -> bool:
        return dataset.hashes == self.hashes

    def save(self, run_dir: Path) -> None:
        write_atomically(run_dir / RECORD_FILE, self.model_dump_json(indent=2).encode())

    @classmethod
    def load(cls, run_dir: Path) -> "Record":
        path = run_dir / RECORD_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; is {run_dir} the folder of a trading run?") from None
        except ValidationError:
            raise InputError(f"{path} is damaged, or was written by a newer version of a3c") from None


def fixed_settings(config: Config, dataset: Dataset) -> dict[str, Any]:
    keys = SPLIT_KEYS | {"window", "features", "positions", "screen", "size_by_risk", "refit", "fill"}
    settings = {f"trading.{key}": value for key, value in config.trading.model_dump(mode="json", include=keys).items()}
    settings |= {f"data.{key}": getattr(config.data, key) for key in ("timezone", "clock", "values")}
    return settings | {"data.features": list(config.data.features), "data.context": sorted(dataset.prices[0].context)}


def new_record(config: Config, dataset: Dataset) -> Record:
    prices, trading = dataset.prices, config.trading
    split = split_of(prices, trading)
    training = simulation_of(config, dataset, "training", *split.bounds("train"))
    seen = excerpts = training.period.excerpts
    if not trading.refit:
        if trading.run_test:
            require_bars(prices, trading.window, "test", *split.bounds("test"))
        seen = excerpts + require_bars(prices, trading.window, "validation", *split.bounds("validation"))
    with as_input_error(ValueError, key="trading.features"):
        scaler = Scaler.fit(excerpts, trading.built_in_features)
    varying = [column.name for column, std in zip(scaler.columns, scaler.std, strict=True) if std]
    if absent := [name for name in scaler.context if f"{name} return" not in varying]:
        raise InputError(
            f"data.context: {absent[0]} has no changing values on the training dates, before {split.validation_start}"
        )
    if constant := [name for name in trading.own_features if name not in varying]:
        raise InputError(f"trading.features: {constant[0]} has no changing values on the training dates")
    found, samples = training.study(scaler, trading.screen)
    names, times = simulation_class(config).inputs_of(scaler.columns, trading.window), calendar(seen)
    return Record(
        settings=fixed_settings(config, dataset),
        selected_tickers=config.data.tickers,
        hashes=dataset.hashes,
        split=split,
        scaler=found.applied_to(scaler) if found else scaler,
        trained_tickers=training.period.tickers,
        first_bar=iso_time(times[0]),
        last_bar=iso_time(times[-1]),
        bars_per_year=bar_rate(times, times[0], times[-1]),
        evidence=[" times ".join(names[at].name for at in term.inputs) for term in found.terms] if found else None,
        risk_evidence=list(dict.fromkeys(names[at].name for at in found.risk.inputs)) if found and found.risk else [],
        ridge=Ridge.fit(samples),
        trees=Trees.fit(samples) if "trees" in trading.baselines and not trading.refit else None,
        own_features=FeatureSample.of(prices, own, iso_time(times[-1])) if (own := trading.own_features) else None,
    ).with_instants(prices)


def require_same_history(record: Record, dataset: Dataset) -> None:
    """A resumed run accepts files that have grown or been corrected, but not files that have lost tickers or dates."""
    advice = "A resumed run needs all the prices that it began with; to train on these, start a run with init_from"
    if lost := sorted(set(record.trained_tickers) - {bars.ticker for bars in dataset.prices}):
        raise InputError(f"data.path: the prices no longer hold {listed(lost)}. {advice}")
    times = calendar(dataset.prices)
    if times[0] > np.datetime64(record.first_bar) or times[-1] < np.datetime64(record.last_bar):
        raise InputError(
            f"data.path: the prices run from {iso_time(times[0])} to {iso_time(times[-1])}, and this run used "
            f"{record.first_bar} to {record.last_bar}. {advice}"
        )


def instants_of(times: Times, prices: Sequence[PriceSeries]) -> Times:
    """Convert times on the clock of these prices to UTC. They stay as they are for daily bars, or without a zone."""
    return times if (zone := _zone_of(prices)) is None else zone.instants(times)


def _zone_of(prices: Sequence[PriceSeries]) -> Zone | None:
    """Return the zone that the bars are stamped in. Daily bars get None, since they keep their dates in every zone."""
    zones = [bars.zone for bars in prices if bars.zone]
    return Zone.shared_by(zones) if zones and not are_dates(calendar(prices)) else None


def _converted(time: str, convert: Callable[[Times], Times]) -> str:
    return iso_time(convert(np.array([time], "datetime64[us]"))[0])
