"""Choose between the two kinds of simulation: an account for each ticker, or one portfolio."""

from a3c.config import Config
from a3c.trading.data.loading import Dataset, require_bars, rules_of
from a3c.trading.data.period import Period
from a3c.trading.simulation.accounts import Accounts
from a3c.trading.simulation.base import PORTFOLIO_ID, Simulation
from a3c.trading.simulation.portfolio import Portfolio


def simulation_class(config: Config) -> type[Simulation]:
    return Portfolio if config.env.id == PORTFOLIO_ID else Accounts


def simulation_of(config: Config, dataset: Dataset, name: str, start: str | None, end: str | None) -> Simulation:
    """Return the simulation of the bars between two dates. `name` is what an error calls that period."""
    require_bars(dataset.prices, config.trading.window, name, start, end)
    return simulation_class(config)(Period(dataset.prices, rules_of(config.trading), start, end), config)
