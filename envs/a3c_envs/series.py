"""One ticker's bars. This lies outside `prices`, so that workers can import it without pandas."""

from dataclasses import dataclass, field

import numpy as np

from a3c_envs.arrays import Floats, Times
from a3c_envs.clock import Zone


@dataclass(frozen=True, eq=False)
class InterestRates:
    """Yearly rates on cash, as fractions. Each holds from its time until the next, and the first also earlier."""

    times: Times
    rates: Floats

    @classmethod
    def constant(cls, rate: float) -> "InterestRates":
        return cls(np.zeros(1, "datetime64[us]"), np.array([rate], np.float64))

    def over_bars(self, times: Times) -> Floats:
        """Return the rate for the time that leads up to each bar, which is the one in force at the bar before."""
        earlier = np.append(times[:1], times[:-1])
        return np.asarray(self.rates[(self.times.searchsorted(earlier, side="right") - 1).clip(0)])


@dataclass(frozen=True, eq=False)
class PriceSeries:
    """One ticker's bars, oldest first. Every array has one finite entry a bar, and every price is positive."""

    ticker: str
    times: Times
    """The bars' times as ascending, unique `datetime64[us]`. All tickers that were read together share one clock."""
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    """The close. Like the other three prices, it is adjusted if the file has an adjusted close or split factors."""
    raw_close: Floats
    """The close as the file has it."""
    volume: Floats | None = None
    features: dict[str, Floats] = field(default_factory=dict)
    closes_only: bool = False
    """Whether the file has no opens. All four prices are then the close, so an order fills at the next bar's close."""
    warnings: tuple[str, ...] = ()
    context: dict[str, Floats] = field(default_factory=dict)
    """The closes of market-wide series as they stood at each bar's close; NaN where one was not known."""
    history: "PriceSeries | None" = None
    """For an excerpt, all the ticker's bars up to its own last, for features that look further back."""
    zone: Zone | None = None
    """The UTC offsets of `times`. None if neither the file nor `data.timezone` gives them."""
    worthless_times: Times = field(default_factory=lambda: np.empty(0, "datetime64[us]"))
    """The times of the bars that were left out for a negative price, or for a close that fell to zero for good."""
    interest: InterestRates = field(default_factory=lambda: InterestRates.constant(0))
    """What cash earns beside these prices. All the tickers of a run share it."""
