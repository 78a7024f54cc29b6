"""The interface of a teacher, and the simulated teachers of B-Pref (Lee et al. 2021)."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from a3c.algorithms.off_policy.replay import RingBuffer
from a3c.algorithms.preferences.labels import Labels
from a3c.config.base import Float, Fraction, Int, Positive, Settings
from a3c.experience import Recorder, Rollout
from a3c.support.trees import Array

TeacherName = Literal["oracle", "stochastic", "mistake", "myopic", "skip", "equal", "human"]
TEACHERS_KEYS = {
    "stochastic": ["beta"],
    "mistake": ["mistake_rate"],
    "myopic": ["myopia"],
    "skip": ["skip_margin"],
    "equal": ["equal_margin"],
    "human": ["instruction", "port", "clips", "frame_size", "frames_per_second"],
}
"""The `teacher.*` keys that each kind of teacher reads."""
_RECENT_EPISODES = 10


class TeacherSettings(Settings):
    """The `teacher.*` keys."""

    beta: Positive = 1.0
    """`stochastic`: the second segment is preferred with probability sigmoid(beta (R2 - R1))."""
    mistake_rate: Fraction = 0.1
    """`mistake`: the probability that a label is flipped."""
    myopia: Fraction = 0.9
    """`myopic`: step t of H is weighted by this to the power H - 1 - t."""
    skip_margin: Float = Field(default=0.1, ge=0)
    """`skip`: a return must exceed this share of the recent mean m; in general, m - (1 - share) abs(m)."""
    equal_margin: Float = Field(default=0.1, ge=0)
    """`equal`: returns closer than this share of abs(m) are a tie."""
    instruction: str = Field(default="Choose the clip in which the agent does the task better.", max_length=2000)
    """`human`: what the labelling page asks the person to judge."""
    port: Int = Field(default=0, ge=0, le=65_535)
    """`human`: the labelling page's port on 127.0.0.1; 0 takes any free one."""
    clips: Int = Field(default=200, ge=2, le=10_000)
    """`human`: how many of the latest filmed segments are kept as candidates."""
    frame_size: Int = Field(default=160, ge=16, le=512)
    """`human`: the width and height of a clip, in pixels."""
    frames_per_second: Float = Field(default=20.0, gt=0, le=240)
    """`human`: the speed at which clips play."""

    earlier_values: ClassVar = {2: {"instruction": "Choose the clip in which the agent does the task better."}}


class Queries(NamedTuple):
    segments: Array
    """The pairs [N, 2] of segments."""
    steps: Array
    """The numbers [N, 2, H] of the segments' transitions."""
    inputs: Array
    """The states and actions [N, 2, H, D] of those transitions."""


class Teacher(ABC):
    """Answers queries. A subclass needs the other methods only if it films, or can change its answers."""

    recorders: Sequence[Recorder] = ()

    def observe(self, rollout: Rollout, first_number: int) -> None:  # noqa: B027 (optional)
        """See a rollout, whose transitions are numbered from `first_number` in time-major order."""

    def can_judge(self, segments: Array) -> Array:
        """Return those of the stored segments that may be asked about."""
        return segments

    def has_answered(self, inputs: Array) -> Array:
        """Say which pairs [N, 2, H, D] were answered before. A run that was killed may have lost track of some."""
        return np.zeros(len(inputs), np.bool_)

    @property
    def has_revisions(self) -> bool:
        """Whether an answer was changed or taken back since the last round."""
        return False

    def reconsider(self, labels: Labels) -> None:  # noqa: B027 (optional)
        """Answer again what was taken back since the last round."""

    def finish(self, labels: Labels) -> None:  # noqa: B027 (optional)
        """Accept no more changes, and bring `labels` up to date with the answers that stand."""

    @abstractmethod
    def answer(self, queries: Queries, labels: Labels) -> None:
        """Answer each query into `labels`. Only a run that is stopped may leave some unanswered."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def recover(self, labels: Labels) -> None:  # noqa: B027 (optional)
        """On resuming, bring `labels` up to date with what was answered after the checkpoint."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Release what the teacher holds."""


class TrueRewards:
    """Stores the env's own reward for each transition of the replay buffer. The agent never reads them."""

    def __init__(self, capacity: int) -> None:
        self.rewards = RingBuffer(capacity)
        self._recent: deque[list[float]] = deque(maxlen=_RECENT_EPISODES)  # each item is a return and a length
        self._playing = np.zeros((0, 2))

    def add(self, rollout: Rollout) -> None:
        self.rewards.extend(rollout.rewards.ravel())
        if len(self._playing) != rollout.width:
            self._playing = np.zeros((rollout.width, 2))
        self._playing[rollout.episode_starts] = 0
        for rewards, done in zip(rollout.rewards, rollout.done, strict=True):
            self._playing[:, 0] += rewards
            self._playing[:, 1] += 1
            self._recent.extend(self._playing[done].tolist())
            self._playing[done] = 0

    def recent_mean(self) -> float:
        """Return the mean reward a step of the last ten episodes, or of the unfinished ones if none has ended."""
        total, steps = np.sum(self._recent or self._playing, 0)
        return float(total / max(steps, 1))

    def state_dict(self) -> dict[str, Any]:
        return {"rewards": self.rewards.state_dict(), "recent": list(self._recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rewards.load_state_dict(state["rewards"])
        self._recent = deque(state["recent"], maxlen=_RECENT_EPISODES)


def skip_threshold(typical_return: float, share: float) -> float:
    """Return `share` of a positive typical return, or a value that lies equally far below a negative one."""
    return typical_return - (1 - share) * abs(typical_return)


def simulate_labels(
    rewards: Array, typical_return: float, traits: Collection[str], config: TeacherSettings, rng: np.random.Generator
) -> list[float | None]:
    """Return the labels of pairs that have the true `rewards` [N, 2, H]. With no traits, the teacher is the oracle."""
    count, _, length = rewards.shape
    returns = rewards.sum(2, dtype=np.float64)
    weights = (config.myopia if "myopic" in traits else 1.0) ** np.arange(length)[::-1]
    lead = (rewards[:, 1].astype(np.float64) - rewards[:, 0]) @ weights
    if "stochastic" in traits:
        labels = (config.beta * lead + rng.logistic(size=count) > 0).astype(np.float64)
    else:
        labels = (np.sign(lead) + 1) / 2
    if "mistake" in traits:
        labels = np.where(rng.random(count) < config.mistake_rate, 1 - labels, labels)
    if "equal" in traits:
        labels[np.abs(returns[:, 1] - returns[:, 0]) < config.equal_margin * abs(typical_return)] = 0.5
    threshold = skip_threshold(typical_return, config.skip_margin) if "skip" in traits else -np.inf
    return [label if best > threshold else None for label, best in zip(labels.tolist(), returns.max(1), strict=True)]


class SimulatedTeacher(Teacher):
    """Answers from the env's true rewards, with the flaws that `traits` names."""

    def __init__(self, traits: Collection[str], config: TeacherSettings, truth: TrueRewards, seed: int) -> None:
        self.traits, self.config, self.truth = traits, config, truth
        self.rng = np.random.default_rng([seed, *b"teacher"])

    def answer(self, queries: Queries, labels: Labels) -> None:
        typical_return = self.truth.recent_mean() * queries.steps.shape[2]
        answers = simulate_labels(self.truth.rewards[queries.steps], typical_return, self.traits, self.config, self.rng)
        for pair, label in zip(queries.inputs, answers, strict=True):
            labels.add(pair, label)

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
