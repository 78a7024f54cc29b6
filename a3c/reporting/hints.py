"""The hints in a run's report: rules of thumb that are applied to its own metrics."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import fmean
from typing import Any

from a3c.config import Config
from a3c.config.validation import values_by_key
from a3c.reporting.against_random import verdict_of
from a3c.reporting.learning_curves import Records, curve
from a3c.tracking.budget import Budget
from a3c.tracking.rewards import WINDOW

_FEWEST_RECORDS = 8
_FALL_MARGIN, _RISE_MARGIN = 4.5, 2.5
"""In standard errors. Both are measured from the curve's peak, which noise alone lifts by two or three of them."""
_LIMITS = {
    ("workers", "env"): "the env's own steps. More workers help, if there are cores for them",
    ("workers", "acting"): "choosing actions. More envs a worker, or a smaller model, would help",
    ("workers", "learning"): "the workers' own updates. More workers, or a smaller model, would help",
    ("learner", "learning"): "the learner's updates. Fewer updates a step, or a smaller model, would help",
    ("learner", "bookkeeping"): "logging, validation and checkpoints, which could be done less often",
}


def speed_limit(time_spent: Mapping[str, Any]) -> str:
    side = time_spent["bottleneck"]
    work = {name: share for name, share in time_spent[side].items() if name != "waiting"}
    return f"The speed was limited by {_LIMITS[side, max(work, key=work.__getitem__)]}."


def _late(records: Records, tag: str) -> float | None:
    """Return the metric's mean over the run's last quarter, or None if it has too few records."""
    values = [value for _, value in curve(records, tag)]
    return fmean(values[-len(values) // 4 :]) if len(values) >= _FEWEST_RECORDS else None


def optimiser_hints(records: Records, summary: Mapping[str, Any], config: Config) -> Iterator[str]:
    if restarts := summary.get("worker_restarts"):
        yield f"Workers were replaced {restarts:,} times. The run printed each one's error."
    if summary.get("status") == "solved":
        return
    entropy, late = [value for _, value in curve(records, "train/entropy")], _late(records, "train/entropy")
    if late is not None and min(entropy) >= 0 and late < 0.03 * max(entropy):  # a continuous action's may be negative
        bonus = "loss.entropy_coef" if config.loss.entropy_schedule == "constant" else "loss.entropy_final"
        advice = f"raise {bonus} or lower optim.lr" if curve(records, "train/loss_entropy") else "lower optim.lr"
        yield (
            f"The entropy collapsed, from {max(entropy):.2f} to {late:.3f}, so the agent no longer explores. "
            f"If it is not yet good, {advice}."
        )
    if (divergence := _late(records, "train/approx_kl")) is not None and divergence > 0.1:
        target = values_by_key(config)["ppo.target_kl"]
        limit = "" if target and target < divergence else ", or set ppo.target_kl lower than that"
        yield f"Each update moves the policy far (KL {divergence:.2f}). Lower optim.lr{limit}."
    if (accuracy := _late(records, "reward_model/accuracy")) is not None and accuracy < 0.7:
        yield f"The reward model fits only {accuracy:.0%} of its labels. They may disagree, or it needs more epochs."


def reward_hints(records: Records, summary: Mapping[str, Any], config: Config) -> Iterator[str]:
    """Give the hints for a run that is judged by its episodes' rewards."""
    scored = [row for row in records if curve([row], "episode/reward_100")]
    if records and not scored:
        yield "No episode ended, so there is no score. Train for longer, or give the env a time limit."
    # Where the env has a fault, these hints would only describe its symptoms.
    if len(scored) < _FEWEST_RECORDS or summary.get("status") == "solved" or summary.get("diagnoses"):
        return
    has_learned = verdict_of(summary) == "better"
    if len(rewards := {row["episode/reward_100"] for row in scored}) > 1:
        yield from _trend(scored, max(rewards) - min(rewards), config)
    elif not has_learned:
        yield f"The mean reward never left {rewards.pop():,.4g}. The agent may never have reached any other outcome."
    # An agent that always earns the same leaves no variance to explain, so a good one gets no such hint.
    if (explained := _late(records, "train/explained_variance")) is not None and explained < -0.1 and not has_learned:
        advice = "a lower optim.lr" if config.reward.normalize else "reward.normalize=true, or a lower optim.lr"
        yield f"The critic predicts returns worse than a constant would. Try {advice}."


def _trend(scored: Records, span: float, config: Config) -> Iterator[str]:
    """Name a fall or a rise at the run's end, if it is a large part of the curve's `span` and more than noise."""
    quarter, last = len(scored) // 4, scored[-1]
    deviation = _deviation_of_returns(scored[quarter:])

    def reward(row: Mapping[str, Any]) -> float:
        return float(row["episode/reward_100"])

    def error_from(earlier: Mapping[str, Any]) -> float:
        return deviation * math.sqrt(sum(1 / min(row["episode/count"], WINDOW) for row in (earlier, last)))

    peak, earlier_peak = max(scored[quarter:], key=reward), max(scored[:-quarter], key=reward)
    if reward(peak) - reward(last) > max(0.4 * span, _FALL_MARGIN * error_from(peak)):
        yield f"The reward fell from {reward(peak):,.4g} to {reward(last):,.4g}. A lower optim.lr may hold it."
    elif reward(last) - reward(earlier_peak) > max(0.15 * span, _RISE_MARGIN * error_from(earlier_peak)):
        yield f"The reward was still rising at the end. Resume the run with a larger {Budget.of(config).key}."


def _deviation_of_returns(records: Records) -> float:
    """Estimate how much one episode's return varies, from the jumps between records, which a trend hardly affects."""
    fresh = [
        (row["episode/reward"], count)
        for before, row in pairwise(records)
        if curve([row], "episode/reward") and (count := row["episode/count"] - before["episode/count"]) > 0
    ]
    jumps = [(later - mean) ** 2 / (1 / count + 1 / more) for (mean, count), (later, more) in pairwise(fresh)]
    return math.sqrt(fmean(jumps)) if len(jumps) >= _FEWEST_RECORDS // 2 else math.inf
