"""Run the screen for one-ticker accounts: find what predicts the next bar's risk, and then its return."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Floats
from a3c_envs.series import PriceSeries
from a3c_envs.trading.evidence import Samples, Term, find_evidence, inputs_in
from a3c_envs.trading.market import Market
from a3c_envs.trading.risk import rates_so_far
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from a3c_envs.trading.sizing import RiskForecast

_USUAL_SHARPE = 0.5
"""The yearly Sharpe ratio that a position is taken to have at least, when resizing is weighed against its costs."""
_SHARE_OF_CALM = 0.2
"""The search among the calm bars alone gets this part of the screen's chance of passing noise."""


class Screening(NamedTuple):
    """What the screen found on the training dates."""

    terms: list[Term]
    risk: RiskForecast | None = None

    def applied_to(self, scaler: Scaler) -> Scaler:
        """Return the scaler that shows the agent only the inputs with evidence, and sizes its positions."""
        shown = inputs_in(self.terms)
        if shown and self.risk:  # whether a move is large depends on the volatility
            shown = tuple(sorted({*shown, self.risk.inputs[0]}))
        return replace(scaler, shown=shown, risk=self.risk)


def screen_accounts(market: Market, samples: Samples, prices: Sequence[PriceSeries], rules: Rules) -> Screening:
    """Screen the samples of a market that was built from `prices`."""
    risk = RiskForecast.fit(samples) if rules.size_by_risk and rules.volatility_target is None else None
    if risk is None:
        return Screening(find_evidence(samples))
    log_risks, returns = market.log_risks(risk), np.full(len(market.moves), np.nan)
    weights = np.exp(-2 * log_risks[samples.rows].clip(0))
    terms, returns[samples.rows] = evidence_by_risk(samples, weights), samples.returns
    drift = np.average(samples.returns, weights=weights) / samples.returns.std()
    shown = math.sqrt(drift**2 + sum(term.t**2 for term in terms) / len(weights))
    usual = _USUAL_SHARPE / math.sqrt(np.median([rates_so_far(bars.times)[-1] for bars in prices]))
    costs = np.repeat(market.costs[:, 0], np.diff(market.spans[:, 1], prepend=-1))
    return Screening(terms, risk.worth_trading(log_risks, market.is_first(), returns, costs, max(shown, usual)))


def evidence_by_risk(samples: Samples, inverse_variances: Floats) -> list[Term]:
    """Search with each bar counted by its inverse variance, since wild bars would drown what the calm ones say.

    An effect may also hold in calm markets only. Squaring the weights all but leaves the wild bars out.
    """
    terms = find_evidence(samples, 1 - _SHARE_OF_CALM, inverse_variances)
    return terms or find_evidence(samples, _SHARE_OF_CALM, inverse_variances**2)
