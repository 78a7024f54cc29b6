"""Put a run's comparison with a random policy, and its diagnoses, into words."""

from collections.abc import Mapping
from typing import Any

_VERDICTS = {
    "better": "better than a random policy",
    "level": "not clearly better than a random policy",
    "worse": "worse than a random policy",
    "unclear": "too little was played to tell it from a random policy",
}
_NO_FAULT = "no fault of the env was found; it may need longer training, or other settings"


def verdict_of(summary: Mapping[str, Any]) -> str | None:
    """Return the verdict's name in `summary.json`, or None for a run that was not compared."""
    verdict: str | None = summary.get("against_random", {}).get("verdict")
    return verdict


def verdict_in_words(summary: Mapping[str, Any]) -> str | None:
    return _VERDICTS.get(verdict_of(summary) or "")


def figures_in_words(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the agent's and the random policy's mean rewards with their intervals, by who played."""
    compared, figures = summary.get("against_random", {}), {}
    if agent := compared.get("agent"):
        figures["end of training" if agent["played_in"] == "training" else "final policy"] = estimate_in_words(agent)
    if random := compared.get("random"):
        figures["random policy"] = estimate_in_words(random)
    return figures


def estimate_in_words(estimate: Mapping[str, Any]) -> str:
    unit = "step" if "steps" in estimate else "episode"
    count, interval = estimate[f"{unit}s"], estimate["interval"]
    spread = "" if interval is None else ", 95% interval {:.4g} to {:.4g}".format(*interval)
    mean = "not finite" if estimate["mean"] is None else f"{estimate['mean']:.4g}"
    return f"{mean}{' a step' * (unit == 'step')} ({count:,} {unit}{'s' * (count > 1)}{spread})"


def diagnoses_in_brief(summary: Mapping[str, Any]) -> list[str]:
    """Return each diagnosis's first sentence as a clause. A run that did not learn and has none is told so."""
    if texts := summary.get("diagnoses", {}).values():
        return [text[0].lower() + text[1:].partition(". ")[0] for text in texts]
    return [_NO_FAULT] if verdict_of(summary) in ("level", "worse") else []
