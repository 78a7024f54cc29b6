"""Write the C statements that find the mask, and that turn a network's outputs into the env's action."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from a3c.bindings.policies import describe_axes
from a3c.errors import InputError
from a3c.kernels import tables
from a3c.models.distributions import Distribution
from a3c.serving.c.literals import number
from a3c.serving.c.network import NetworkCode
from a3c.support.trees import Array, Tree
from a3c.vector.actions import action_parts
from a3c.vector.masks import MASK_KEY, choice_count, mask_check
from a3c.vector.spaces import Spaces

_EXACT_IN_FLOAT32 = 2**24


def mask_columns_in(spaces: Spaces, columns: Tree) -> Array:
    """Return for each choice the place in the observation that allows it, or -1. `columns` holds each part's places."""
    found = np.full(choice_count(spaces.action), -1)
    for mask, check, choices in mask_check(spaces.action).by_part(columns[MASK_KEY]):
        found[choices] = mask.ravel()[check.entries_among(mask.size)]
    return found


def action_statements(spaces: Spaces, distribution: Distribution, network: NetworkCode) -> Iterator[str]:
    """Yield a statement for each number of the greedy action."""
    dtypes = [part.dtype for part in action_parts(spaces.action) for _ in range(math.prod(part.shape or ()))]
    axes = zip(describe_axes(distribution), distribution.scales().T, dtypes, strict=True)
    for index, (axis, (centre, radius, low, high), dtype) in enumerate(axes):
        first, choices, is_whole = axis["first"], axis["end"] - axis["first"], not np.issubdtype(dtype, np.floating)
        if is_whole and abs(centre) + max(radius, choices) > _EXACT_IN_FLOAT32:
            raise InputError(f"a C float cannot hold every whole number of the action space {spaces.action}")
        output = f"values[{network.output(first)}]"
        if axis["kind"] in (tables.CATEGORICAL, tables.EPSILON_GREEDY):
            value = f"{number(centre)} + policy_choose(&{output}, {choices}, mask, {first})"
        elif axis["kind"] == tables.BERNOULLI:
            value = f"{output} > 0.0f && (!mask || mask[{first}]) ? 1.0f : 0.0f"
        else:
            unit = f"tanhf({output})" if axis["kind"] == tables.SQUASHED else output
            value = _clipped(f"{number(centre)} + {number(radius)} * {unit}", low, high)
            value = f"rintf({value})" if is_whole else value
        yield f"action[{index}] = {value};"


def _clipped(value: str, low: float, high: float) -> str:
    for function, bound, inward in (("fmaxf", low, math.inf), ("fminf", high, -math.inf)):
        if abs(bound) <= float(np.finfo(np.float32).max):
            value = f"{function}({value}, {number(_rounded_towards(bound, inward))})"
    return value


def _rounded_towards(bound: float, direction: float) -> Any:
    """Round a bound to a float that lies within it."""
    nearest = np.float32(bound)
    is_outside = float(nearest) < bound if direction > 0 else float(nearest) > bound
    return np.nextafter(nearest, np.float32(direction)) if is_outside else nearest
