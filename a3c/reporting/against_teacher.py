"""Put a run's comparison with its teacher into words."""

from collections.abc import Mapping
from typing import Any

from a3c.reporting.against_random import estimate_in_words

_VERDICTS = {
    "better": "better than the teacher",
    "level": "level with the teacher",
    "worse": "worse than the teacher",
    "unclear": "too little was played to tell it from the teacher",
}
_PLAYERS = {"agent": "final policy", "teacher": "teacher", "clone": "clone, before training"}
_OF_RECORDINGS = (
    "Record more episodes or name the controller as imitation.policy, and check that they come from this very env"
)
_OF_FUNCTIONS = (
    "If the teacher remembers earlier steps, set model.recurrent. If it reads anything besides the observation, add "
    "that to the observation. Otherwise allow more imitation.updates, a longer run, or a larger model.hidden"
)


def teacher_verdict_in_words(summary: Mapping[str, Any]) -> str | None:
    """Return a heading for `teacher_figures_in_words`, or None for a run that has no such figures."""
    if agent := summary.get("imitation", {}).get("agent"):
        return _VERDICTS[agent["verdict"]]
    return "started from a teacher" if teacher_figures_in_words(summary) else None


def teacher_figures_in_words(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the mean returns of the agent, the teacher and its clone with their intervals, by who played."""
    scores = {name: summary.get("imitation", {}).get(player) for player, name in _PLAYERS.items()}
    return {
        name + ", as recorded" * each.get("recorded", False): estimate_in_words(each)
        for name, each in scores.items()
        if each
    }


def start_in_words(summary: Mapping[str, Any]) -> str:
    """Say what cloning took, and what came of it."""
    imitation = summary["imitation"]
    scores = [f"the {name} scores {imitation[name]['mean']:.4g}" for name in ("teacher", "clone") if imitation[name]]
    cost = f"after {imitation['env_steps']:,} steps and {imitation['seconds']:.1f} s"
    return f"{cost}, {' and '.join(scores) or 'no episode has ended, so there is no score'}"


def shortfall_in_words(summary: Mapping[str, Any]) -> str | None:
    """Say that the clone was clearly worse than its teacher, with advice, unless training has made up for that."""
    imitation = summary.get("imitation", {})
    clone, agent = (imitation.get(name) or {} for name in ("clone", "agent"))
    if clone.get("verdict") != "worse" or agent.get("verdict") in ("level", "better"):
        return None
    teacher = imitation["teacher"]
    advice = _OF_RECORDINGS if teacher["recorded"] else _OF_FUNCTIONS
    return (
        f"the clone does not match its teacher: it scores {clone['mean']:.4g} against {teacher['mean']:.4g}. {advice}"
    )
