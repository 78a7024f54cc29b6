"""Time an env's step and the processor's arithmetic, in a way that other programs seldom disturb."""

import math
import time
from collections.abc import Callable

import numpy as np

from a3c.training.diagnosis.random_policy import RandomPolicy
from a3c.vector import EnvBatch

_STEPS_A_TIMING, _SECONDS_OF_TIMING = 8, 0.2
_MATRIX_SIDE = 128


def measure_step_seconds(envs: EnvBatch, count: int) -> float:
    """Return the time of one step of one env, in this batch of `count`."""
    policy, masks = RandomPolicy(envs.action_space, 0), envs.reset(0)[1]

    def time_steps() -> float:
        nonlocal masks
        seconds = 0.0
        for _ in range(_STEPS_A_TIMING):
            actions, began = policy.draw(count, masks), time.perf_counter()
            masks = envs.step(actions).action_masks
            seconds += time.perf_counter() - began
        return seconds

    return _undisturbed(time_steps, _SECONDS_OF_TIMING) / (count * _STEPS_A_TIMING)


def measure_flops() -> float:
    """Return the floating-point operations a second of one core, in a small matrix product."""
    matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)

    def time_product() -> float:
        began = time.perf_counter()
        np.matmul(matrix, matrix)
        return time.perf_counter() - began

    return 2 * math.pow(_MATRIX_SIDE, 3) / _undisturbed(time_product, _SECONDS_OF_TIMING / 10)


def _undisturbed(timing: Callable[[], float], seconds: float) -> float:
    """Repeat `timing` for that long, and return what it takes when no other program has the core.

    The lower quartile escapes the interruptions of a short timing, and the CPU time those of a long one.
    """
    deadline, began, results = time.monotonic() + seconds, time.process_time(), [timing()]
    while time.monotonic() < deadline:
        results.append(timing())
    cpu_seconds = (time.process_time() - began) / len(results) or math.inf  # the CPU clock may be coarse
    return max(min(float(np.quantile(results, 0.25)), cpu_seconds), 1e-9)
