"""Decide whether the agent has an edge, and give the answer in a plain sentence."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import variance
from typing import Any, NamedTuple

from a3c.trading.judging.significance import CONFIDENCE, Comparison, compare, deflated_sharpe, skew_and_kurtosis
from a3c.trading.settings.trading import TradingConfig
from a3c.trading.simulation.metrics import compounded, sharpe
from a3c_envs.arrays import Floats

MIN_BARS = 60
"""With fewer bars the bootstrap's intervals are too narrow to trust."""
_RIVALS = {"buy_and_hold": "buy-and-hold", "cash": "cash", "random": "random policies that trade as much"}


class Selection(NamedTuple):
    """The sweep that an agent was picked from."""

    trials: int
    variance: float | None
    """The variance of the trials' annualised Sharpe ratios. None assumes the variance of pure noise."""


def selection_of(trading: TradingConfig, run_dir: Path) -> Selection | None:
    """Find out how many trials the run's agent was picked from, or return None if it came from no sweep."""
    if trading.sweep_trials is not None:
        return Selection(trading.sweep_trials, trading.sweep_variance)
    if trading.sweep_id is None:
        return None
    scores = (_trial_score(path, trading.sweep_id) for path in run_dir.resolve().parent.glob("*/summary.json"))
    sharpes = [score for score in scores if score is not None]
    return Selection(max(len(sharpes), 1), variance(sharpes) if len(sharpes) > 1 else None)


def _trial_score(summary_path: Path, sweep_id: str) -> float | None:
    try:
        summary = json.loads(summary_path.read_bytes())
        return float(summary["validation"]["sharpe"]) if summary["sweep_id"] == sweep_id else None
    except (OSError, ValueError, KeyError, TypeError):
        return None  # not a trading trial, or one that failed


def judge(
    returns: Floats,
    benchmark: Floats,
    bars_per_year: float,
    *,
    random_sharpes: Floats,
    selection: Selection | None = None,
    held_out: bool = True,
    is_neutral: bool = False,
    objections: Sequence[str] = (),
    ending: str | None = None,
    subject: str = "agent",
) -> dict[str, Any]:
    """Return the verdict. An edge must beat buy-and-hold, cash, random timing and the luck of a sweep's best trial.

    A market-neutral book is no rival to buy-and-hold, so it need only show that its gains are not the market's. Each of
    `objections` is a finding of the checks that rules an edge out, and `ending` one that says when it ended.
    `subject` is what the sentence calls the trader.
    """
    bars = len(returns)
    comparison = compare(returns, benchmark, bars_per_year)
    # Ties count against the agent: one that is always long has no timing to be credited for.
    as_good = int((random_sharpes >= comparison.sharpe.estimate - 1e-9).sum())
    random_p_value = (1 + as_good) / (1 + len(random_sharpes))
    deflated = None if selection is None else _deflate(returns, bars_per_year, selection)
    difference = comparison.sharpe_difference
    has_alpha = comparison.alpha.low > 1e-9
    conditions = {
        # An agent with little of the market in it can add to it beyond doubt, while the two ratios are hard to rank.
        "buy_and_hold": has_alpha if is_neutral else difference.low > 0 or (difference.estimate > 0 and has_alpha),
        "cash": comparison.sharpe.low > 0,
        "random": random_p_value <= 1 - CONFIDENCE,
        **({} if deflated is None else {"sweep": deflated["probability"] >= CONFIDENCE}),
    }
    if not held_out:
        outcome = "inconclusive"
        sentence = "Inconclusive: these dates may overlap those that the agent, or its starting weights, learned from."
    elif bars < MIN_BARS:
        outcome, sentence = "inconclusive", f"Inconclusive: the test needs {MIN_BARS} bars or more, and has {bars}."
    else:
        rivals = _RIVALS | {"sweep": f"the luck of the best of {selection.trials if selection else 1} sweep trials"}
        rivals |= {"buy_and_hold": "its exposure to the market"} if is_neutral else {}
        passes = {rivals[name]: passed for name, passed in conditions.items()}
        facts = _facts(comparison, returns, bars_per_year, is_neutral, subject)
        margin = comparison.sharpe if is_neutral else difference
        if not is_neutral and max(abs(margin.low), abs(margin.high)) < 0.005:
            outcome, sentence = "inconclusive", f"No edge shown: {facts}, so it did the same as buy-and-hold."
        else:
            outcome, sentence = _weigh(facts, margin.high < 0, passes, objections, ending, subject)
    return {
        "outcome": outcome,
        "sentence": sentence,
        "confidence": CONFIDENCE,
        "conditions": conditions | {"checks": not objections and not ending},
        "market_neutral": is_neutral,
        **{name: interval._asdict() for name, interval in comparison._asdict().items()},
        "random_p_value": random_p_value,
        "deflated_sharpe": deflated,
    }


def with_known_close(verdict: dict[str, Any], later_sharpe: float) -> dict[str, Any]:
    """Return the verdict of a backtest with market-on-close orders, which says what those assume."""
    caveat = (
        "Orders filled at the close that they were decided on, which assumes that the close was known; filled one bar"
        f" later, the Sharpe ratio is {later_sharpe:z.2f}."
    )
    return verdict | {"sentence": f"{verdict['sentence']} {caveat}", "caveat": caveat}


def as_fallback(result: dict[str, Any], what_it_does: str) -> dict[str, Any]:
    """Return the verdict of a run that fell back, and so can claim no edge."""
    verdict = result["verdict"]
    used, trained, held = (f"{result[key]['sharpe']:z.2f}" for key in ("test", "trained_agent", "buy_and_hold"))
    sentence = (
        f"No edge found before the test, so {what_it_does}. On {result['period']['bars']:,} test bars its Sharpe ratio"
        f" was {used}, against {held} for buy-and-hold. The trained agent's would have been {trained}."
    )
    sentence += f" {verdict['caveat']}" if "caveat" in verdict else ""
    return {**verdict, "outcome": "worse" if verdict["outcome"] == "worse" else "inconclusive", "sentence": sentence}


def _deflate(returns: Floats, bars_per_year: float, selection: Selection) -> dict[str, float]:
    bars, trials = len(returns), selection.trials
    yearly = bars_per_year / bars if selection.variance is None else selection.variance
    probability = deflated_sharpe(sharpe(returns, 1), bars, *skew_and_kurtosis(returns), trials, yearly / bars_per_year)
    return {"probability": probability, "trials": trials, "variance": yearly}


def _facts(comparison: Comparison, returns: Floats, bars_per_year: float, is_neutral: bool, subject: str) -> str:
    own, difference = comparison.sharpe, comparison.sharpe_difference
    facts = f"on {len(returns):,} {'held-out' if subject == 'agent' else 'test'} bars the {subject}"
    has_traded = abs(returns).max() > 1e-12  # interest less interest leaves rounding error
    facts += f"'s Sharpe ratio was {own.estimate:.2f}" if has_traded else " stayed in cash, a Sharpe ratio of 0"
    if is_neutral:
        return (
            f"{facts} ({CONFIDENCE:.0%} interval: {own.low:+.2f} to {own.high:+.2f}),"
            " with a market-neutral book, whose hurdle is cash"
        )
    facts += (
        f" against {own.estimate - difference.estimate:.2f} for buy-and-hold"
        f" ({CONFIDENCE:.0%} interval of the difference: {difference.low:+.2f} to {difference.high:+.2f})"
    )
    if difference.low <= 0 < difference.high and comparison.alpha.low > 1e-9:
        alpha, low, high = (compounded(each, bars_per_year) for each in comparison.alpha)
        facts += f", with an alpha of {alpha:+.1%} a year ({low:+.1%} to {high:+.1%})"
    return facts


def _weigh(
    facts: str, is_worse: bool, passes: dict[str, bool], objections: Sequence[str], ending: str | None, subject: str
) -> tuple[str, str]:
    if is_worse:
        return "worse", f"No edge: {facts}, which is worse by more than luck explains{f'; {ending}' if ending else ''}."
    if objections:
        reasons = [*objections, *filter(None, [ending])]
        return "inconclusive", f"Not to be trusted: {facts}, but {_joined(reasons, 'and')}."
    if ending:
        return "inconclusive", f"No edge any more: {facts}, but {ending}."
    beaten, unbeaten = ([rival for rival, passed in passes.items() if passed == wanted] for wanted in (True, False))
    if not unbeaten:
        return "edge", f"The {subject} shows an edge: {facts}. It beat {_joined(beaten, 'and')}."
    if not beaten:
        return "inconclusive", f"Inconclusive: {facts}, a gap that luck alone could explain."
    beat = f"It beat {_joined(beaten, 'and')}, but not clearly {_joined(unbeaten, 'or')}."
    return "inconclusive", f"Inconclusive: {facts}. {beat}"


def _joined(parts: Sequence[str], word: str) -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if parts[1:] else parts[0]
