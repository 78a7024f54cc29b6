"""The seam between an algorithm and whatever runs it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import torch

from a3c.compiled.choice import Choice
from a3c.config import Config
from a3c.experience import Recorder, Rollout
from a3c.models.network import PolicyNetwork
from a3c.vector import Spaces

# Most updates are never logged, so a metric may be a function, called before the next update if at all.
Metrics: TypeAlias = Mapping[str, float | Callable[[], float]]


def resolve(metrics: Metrics) -> dict[str, float]:
    return {tag: float(value() if callable(value) else value) for tag, value in metrics.items()}


@dataclass(frozen=True)
class RunContext:
    """What an algorithm may know about its run."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    run_dir: Path | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when the run is asked to end; a long update should then return early."""


class Algorithm(ABC):
    """Owns its models, optimisers and buffers."""

    policy: PolicyNetwork
    """What workers act with. Its weights are published after every update."""
    max_policy_lag: int = 0
    """How many rollouts a worker may run ahead of the learner. 0 is lockstep, which is reproducible."""
    recorders: Sequence[Recorder] = ()
    choice: Choice
    """What runs compiled."""
    has_kernel: ClassVar[bool]
    """Set by each class whose update the kernels can make. It is not inherited, as a subclass may learn otherwise."""
    learns_in_workers: ClassVar[bool] = False
    may_see_rewards: ClassVar[bool] = True
    """False forbids choosing a checkpoint or a time to stop by the env's reward."""

    @classmethod
    def needs_frames(cls, config: Config) -> bool:
        """Whether a recorder will call `render()` on the envs."""
        return False

    @classmethod
    @abstractmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> PolicyNetwork:
        """The acting network alone, which is all that loading a trained agent needs."""

    @classmethod
    @abstractmethod
    def build(cls, config: Config, spaces: Spaces, context: RunContext) -> Self:
        """Called with torch seeded. Raises `InputError` for what it cannot do, and starts nothing."""

    @abstractmethod
    def update(self, rollout: Rollout, progress: float = 0.0) -> Metrics:
        """Learn from a rollout, when `progress` (0..1) of the run is done."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs besides the policy's weights, as tensors and plain Python values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None:  # noqa: B027 (most algorithms hold nothing to release)
        """Release what the algorithm holds, however the run ended."""
