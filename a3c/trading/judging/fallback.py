"""Decide before the test whether the trained agent is used, or the run holds a baseline instead."""

from typing import Any

from a3c.config import Config
from a3c.support.user_text import listed
from a3c.trading.record import Record
from a3c.trading.simulation.base import Backtest
from a3c.trading.simulation.kinds import simulation_class
from a3c.trading.simulation.metrics import alpha_t, sharpe

Evidence = dict[str, Any]
"""The `evidence` of a run's summary: whether the trained agent is used, and why."""
ALPHA_T_NEEDED = 2.5
"""The t statistic that alpha needs. It is above the usual 2, since the agent was picked on those very dates."""


def weigh_evidence(config: Config, record: Record, validation: tuple[Backtest, Backtest] | None) -> Evidence:
    """Decide whether the training and validation dates speak for the agent.

    `validation` holds the backtests of the agent and of buy-and-hold, with its positions sized as the agent's are.

    The training dates are the longer, so where they show evidence, validation need only not contradict it.
    """
    found, t = record.evidence, None
    if validation is None:
        is_supported, doubt = found != [], "the training dates show no evidence for any input"
    else:
        agent, held = (backtest.excess_returns for backtest in validation)
        t = alpha_t(agent, held)
        if found and validation[0].is_market_neutral:
            is_supported, doubt = sharpe(agent, 1) > 0, "on the validation dates it did not beat cash"
        elif found:
            is_supported = sharpe(agent, 1) > min(sharpe(held, 1), 0)
            doubt = "on the validation dates it beat neither cash nor buy-and-hold"
        else:
            is_supported = t >= ALPHA_T_NEEDED
            dates = "the validation dates show no" if found is None else "neither training nor validation dates show"
            doubt = f"{dates} more than luck"
    fallback = None
    if config.trading.fallback is not None and not is_supported:
        fallback = simulation_class(config).fallback_agent(config)[1]
        fallback += ", sized by risk" if record.risk_evidence and config.trading.fallback == "hold" else ""
    return {
        "inputs": found,
        "risk_inputs": record.risk_evidence,
        "validation_alpha_t": t,
        "is_supported": is_supported,
        "fallback": fallback,
        "reason": None if is_supported else doubt,
    }


def evidence_notes(evidence: Evidence) -> list[str]:
    notes = []
    if inputs := evidence["inputs"]:
        inputs = list(dict.fromkeys([*inputs, *evidence.get("risk_inputs", [])[:1]]))
        notes.append(f"The agent sees only the inputs with evidence on the training dates: {listed(inputs)}.")
    if inputs := evidence.get("risk_inputs"):
        notes.append(
            f"Positions are smaller when volatility is forecast to be high, from: {listed(inputs)}."
            " trading.size_by_risk=false keeps them whole."
        )
    if evidence["fallback"]:
        notes.append(
            f"The trained agent is not used, since {evidence['reason']}. Instead the run {evidence['fallback']};"
            " trading.fallback=null would use it."
        )
    return notes
