"""Backtest the rules that `trading.baselines` names, on the dates and at the costs of a run's own test."""

from collections.abc import Sequence

from a3c.trading.judging.data_checks import Finding
from a3c.trading.own_code.bars import Bars
from a3c.trading.own_code.function import OwnFunction
from a3c.trading.own_code.weights import weights_of
from a3c.trading.simulation.base import Backtest, Simulation
from a3c.trading.simulation.given_weights import GivenWeights
from a3c_envs.prices import PriceSeries

LOOK_AHEAD = "look_ahead"


def own_baselines(beside: Simulation, prices: Sequence[PriceSeries]) -> tuple[dict[str, Backtest], list[Finding]]:
    """Return each rule's backtest by its name, and a finding for each rule that looks ahead."""
    trading, backtests, findings = beside.config.trading, dict[str, Backtest](), list[Finding]()
    if not trading.own_baselines:
        return backtests, findings
    simulation, bars = GivenWeights(beside.period, beside.config), Bars(prices)
    for name in trading.own_baselines:
        weights, fault = weights_of(OwnFunction.of(name, "trading.baselines"), bars, trading, beside.period.times[0])
        backtests[name] = simulation.run([simulation.plan_of(weights, bars)])
        if fault:
            findings.append(Finding(LOOK_AHEAD, f"The baseline {name} {fault}. Its figures cannot be trusted."))
    return backtests, findings
