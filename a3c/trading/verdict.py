"""Does the agent have an edge? One rule, and the answer in a plain sentence."""

from typing import Any, NamedTuple

from a3c.trading.metrics import sharpe
from a3c.trading.significance import CONFIDENCE, Comparison, compare, deflated_sharpe, skew_and_kurtosis
from a3c_envs.trading.ledger import Floats

MIN_BARS = 60
"""With fewer bars the bootstrap's intervals are too narrow to trust."""


class Selection(NamedTuple):
    """The sweep that an agent was picked from."""

    trials: int
    variance: float | None
    """Of the trials' annualised Sharpe ratios; None assumes that of pure noise."""


def judge(
    returns: Floats,
    benchmark: Floats,
    bars_per_year: float,
    *,
    random_sharpes: Floats,
    selection: Selection | None = None,
    held_out: bool = True,
) -> dict[str, Any]:
    """An edge must beat buy-and-hold, cash, random timing and, after a sweep, the luck of the best trial."""
    bars = len(returns)
    comparison = compare(returns, benchmark, bars_per_year)
    # Ties count against the agent: one that is always long has no timing to be credited for.
    as_good = int((random_sharpes >= comparison.sharpe.estimate - 1e-9).sum())
    random_p_value = (1 + as_good) / (1 + len(random_sharpes))
    deflated = None if selection is None else _deflate(returns, bars_per_year, selection)

    if not held_out:
        outcome, sentence = "inconclusive", "Inconclusive: these dates overlap those that the agent learned from."
    elif bars < MIN_BARS:
        outcome, sentence = "inconclusive", f"Inconclusive: the test needs {MIN_BARS} bars or more, and has {bars}."
    else:
        outcome, sentence = _weigh(comparison, bars, bool(returns.any()), random_p_value, deflated)
    return {
        "outcome": outcome,
        "sentence": sentence,
        "confidence": CONFIDENCE,
        **{name: interval._asdict() for name, interval in comparison._asdict().items()},
        "random_p_value": random_p_value,
        "deflated_sharpe": deflated,
    }


def as_fallback(result: dict[str, Any], what_it_does: str) -> dict[str, Any]:
    """The verdict of a run that set its agent aside, which can claim no edge."""
    verdict = result["verdict"]
    used, trained, held = (f"{result[key]['sharpe']:z.2f}" for key in ("test", "trained_agent", "buy_and_hold"))
    sentence = (
        f"No edge found before the test, so {what_it_does}. On {result['period']['bars']:,} test bars its Sharpe ratio"
        f" was {used}, against {held} for buy-and-hold. The trained agent's would have been {trained}."
    )
    return {**verdict, "outcome": "worse" if verdict["outcome"] == "worse" else "inconclusive", "sentence": sentence}


def _deflate(returns: Floats, bars_per_year: float, selection: Selection) -> dict[str, float]:
    variance = bars_per_year / len(returns) if selection.variance is None else selection.variance
    skew, kurtosis = skew_and_kurtosis(returns)
    probability = deflated_sharpe(
        sharpe(returns, bars_per_year),
        bars=len(returns),
        bars_per_year=bars_per_year,
        skew=skew,
        kurtosis=kurtosis,
        trials=selection.trials,
        annual_variance=variance,
    )
    return {"probability": probability, "trials": selection.trials, "variance": variance}


def _weigh(
    comparison: Comparison, bars: int, traded: bool, random_p_value: float, deflated: dict[str, float] | None
) -> tuple[str, str]:
    own, difference = comparison.sharpe, comparison.sharpe_difference
    result = f"the agent's Sharpe ratio was {own.estimate:.2f}" if traded else "the agent stayed in cash,"
    facts = (
        f"on {bars:,} held-out bars {result} against {own.estimate - difference.estimate:.2f} for buy-and-hold"
        f" ({CONFIDENCE:.0%} interval of the difference: {difference.low:+.2f} to {difference.high:+.2f})"
    )
    if max(abs(difference.low), abs(difference.high)) < 0.005:
        return "inconclusive", f"No edge shown: {facts}, so it did the same as buy-and-hold."
    if difference.high < 0:
        return "worse", f"No edge: {facts}, which is worse by more than luck explains."
    if difference.low <= 0:
        doubt = "a gap that luck alone could explain"
    elif own.low <= 0:
        doubt = "but it did not clearly beat holding cash"
    elif random_p_value > 1 - CONFIDENCE:
        doubt = "but it did not clearly beat random policies that trade as much"
    elif deflated is not None and deflated["probability"] < CONFIDENCE:
        doubt = f"but the best of {deflated['trials']} sweep trials could do as well by luck"
    else:
        return "edge", f"The agent shows an edge: {facts}, and it also beat cash and random timing."
    return "inconclusive", f"Inconclusive: {facts}, {doubt}."
