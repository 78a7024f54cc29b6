"""What `algo=auto` chooses from, and the form of its choices."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gymnasium.spaces import flatdim

from a3c.config import Config
from a3c.config.validation import is_within, values_by_key
from a3c.tracking.budget import Budget
from a3c.training.auto.study import Study
from a3c.training.sizing import MAX_AUTO_WORKERS
from a3c.vector.actions import is_continuous
from a3c.vector.source import ProbeResult

_SHARE_OF_PEAK = 0.6  # what the kernels reach of the speed of a bare matrix product
_GAIN_OF_A_THREAD = 0.4  # what each further thread adds to the speed of an update
_MOST_THREADS = 8
_ACTING_SECONDS = 1e-6


class Decision(NamedTuple):
    """Values by dotted key, and why they were chosen."""

    values: dict[str, Any]
    reason: str

    def __str__(self) -> str:
        """Write the values as they would be typed on the command line."""
        words = [f"{key}={_as_typed(value)}" for key, value in self.values.items()]
        return f"{' '.join(words)}: {self.reason}"


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


@dataclass(frozen=True)
class Situation:
    """All that the choices depend on. The env's name is no part of it."""

    config: Config
    """The config as the user gave it."""
    probe: ProbeResult
    study: Study
    cores: int
    has_lives: bool = False
    earlier: Config | None = None
    """The config of the weights that the run starts from, if any."""

    @cached_property
    def budget(self) -> Budget:
        return Budget.of(self.config)

    @cached_property
    def given(self) -> dict[str, Any]:
        """The keys that the user set or that `init_from` brings, with their values. Other choices fit them."""
        keys, earlier = self.config.given_keys(), values_by_key(self.earlier) if self.earlier else {}
        inherited = {key: value for key, value in earlier.items() if is_within(key, ["model", "reward"])}
        return inherited | {key: value for key, value in values_by_key(self.config).items() if key in keys}

    @property
    def is_recurrent(self) -> bool:
        return bool(self.given.get("model.recurrent", self.study.memory))

    @property
    def inputs(self) -> int:
        return flatdim(self.probe.spaces.observation)

    @property
    def is_continuous(self) -> bool:
        return is_continuous(self.probe.spaces.action)

    @property
    def threads(self) -> int:
        """The threads of a learner that takes turns with the workers."""
        return int(self.given.get("threads", min(self.cores, _MOST_THREADS)))

    @property
    def collecting_seconds(self) -> float:
        """The wall-clock time that a step adds to a rollout, while the workers have all the cores."""
        return (self.study.step_seconds + _ACTING_SECONDS) / self.workers(self.cores)

    def workers(self, free_cores: int) -> int:
        """Return how many processes will step envs at once, if that many cores are free for them."""
        if (count := self.config.workers.count) != "auto":
            return max(count if self.probe.is_io_bound else min(count, self.cores), 1)
        return MAX_AUTO_WORKERS if self.probe.is_io_bound else min(max(free_cores, 1), MAX_AUTO_WORKERS)

    def arithmetic_seconds(self, flop: float, threads: int) -> float:
        """Estimate the time of that many floating-point operations in the learner."""
        return flop / (_SHARE_OF_PEAK * self.study.flops * (1 + _GAIN_OF_A_THREAD * (threads - 1)))

    def steps_within_budget(self, seconds_a_step: float) -> float:
        return min(self.budget.steps, self.budget.seconds / seconds_a_step)


def power_of_two(value: float, least: float, most: float) -> float:
    """Round to a power of two within the limits. So coarse a choice seldom changes with the noise of a timing."""
    return 2.0 ** round(math.log2(min(max(value, least), most)))


def about(number: float) -> str:
    return f"about {float(f'{number:.2g}'):,.0f}"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} microseconds"
