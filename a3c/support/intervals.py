"""Student's 95% intervals."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np


def interval_of_mean(values: Sequence[float]) -> list[float] | None:
    """Return the interval's two ends, or None for fewer than two values or a mean that is not finite."""
    mean, count = fmean(values), len(values)
    if count < 2 or not math.isfinite(mean):
        return None
    margin = student_quantile(count - 1) * stdev(values) / math.sqrt(count)
    return [mean - margin, mean + margin]


def student_quantile(freedom: float) -> float:
    """Return the 97.5% quantile of Student's t, by numerical integration, which spares a dependency on SciPy."""
    # With t = sqrt(freedom) tan(angle), the angle's density is proportional to cos(angle) ** (freedom - 1).
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95, mass / mass[-1], edges[1:]))
