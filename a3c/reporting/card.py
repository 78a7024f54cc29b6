"""A run's verdict and curve, for a notebook's cell. The curve is an image, since notebooks may not run scripts."""

from base64 import b64encode
from typing import Any

import numpy as np

from a3c.reporting.against_random import figures_in_words, verdict_in_words
from a3c.reporting.charts import BLUE, GREY, thinned
from a3c.reporting.learning_curves import TITLES, curve
from a3c.reporting.page import RunPage
from a3c.reporting.writing import filled
from a3c.tracking.run_folder import REPORT_FILE, is_complete

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 520, 12, 180  # the plot's place in curve.html


def card_of(page: RunPage) -> str:
    summary = page.summary
    tag = next((tag for tag in (page.score_tag, "episode/reward_100") if curve(page.records, tag)), None)
    values = {
        "headline": page.headline(),
        "against_random": verdict_in_words(summary),
        "players": figures_in_words(summary),
        "diagnoses": page.diagnoses(),
        "title": tag and TITLES.get(tag, tag),
        "image": tag and b64encode(filled("reporting/curve.html", _drawing(page, tag)).encode()).decode(),
        "report": page.run.path / REPORT_FILE,
        "resume": None if is_complete(summary) else repr(str(page.run.path)),
    }
    return filled("reporting/card.html", values)


def _drawing(page: RunPage, tag: str) -> dict[str, Any]:
    """Place the curve of `tag`, its ticks and its horizontal marks, in pixels."""
    steps, scores = np.transpose(thinned(curve(page.records, tag)))
    levels = {mark["label"]["text"]: mark["y0"] for mark in page.marks().get(tag, []) if mark.get("xref") == "paper"}
    low, high = (pick([*scores, *levels.values()]) for pick in (min, max))
    span = [low, high] if low < high else [low - 1, high + 1]

    def across(step: float) -> float:
        return round(float(np.interp(step, [0, max(steps[-1], 1)], [_LEFT, _RIGHT])), 1)

    def down(score: float) -> float:
        return round(float(np.interp(score, span, [_BOTTOM, _TOP])), 1)

    return {
        "points": [(across(step), down(score)) for step, score in zip(steps, scores, strict=True)],
        "step_ticks": {f"{step:,.0f}": across(step) for step in np.linspace(0, steps[-1], 3)},
        "score_ticks": {f"{score:.4g}": down(score) for score in np.linspace(span[0], span[1], 3)},
        "levels": {label: down(score) for label, score in levels.items()},
        **{"left": _LEFT, "right": _RIGHT, "bottom": _BOTTOM, "blue": BLUE, "grey": GREY},
    }
