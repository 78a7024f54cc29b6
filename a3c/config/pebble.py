"""The config sections of PEBBLE: the feedback schedule, the reward model and the teachers."""

from typing import Any, Literal

from pydantic import Field, field_validator

from a3c.config.base import Float, Int, Section
from a3c.config.sections import Fraction, LayerWidth, Positive

TeacherName = Literal["oracle", "stochastic", "mistake", "myopic", "skip", "equal", "human"]


class PebbleConfig(Section):
    teacher: list[TeacherName] = Field(default=["oracle"], min_length=1)
    """`oracle`, `human`, or one or a list of `stochastic`, `mistake`, `myopic`, `skip` and `equal`."""
    unsupervised_steps: Int = Field(default=9000, ge=0)
    """Env steps of exploration between `sac.random_steps` and the first queries."""
    neighbours: Int = Field(default=5, ge=1, le=1000)
    """Exploration rewards the distance to the k-th nearest stored state; this is k."""
    reset_updates: Int = Field(default=100, ge=0)
    """Gradient updates straight after the first queries, when the critics have been reset."""
    budget: Int = Field(default=1000, ge=1)
    """Queries in the whole run, skipped ones included."""
    queries: Int = Field(default=100, ge=1, le=10_000)
    """Queries a round."""
    every_steps: Int = Field(default=20_000, ge=1)
    """Env steps between rounds."""
    schedule: Literal["constant", "decay", "grow"] = "constant"
    """At step t of T, later rounds have `queries` times 1, (T - t) / T, or T / (T - t + 1) queries."""
    segment: Int = Field(default=50, ge=1, le=10_000)
    """Steps in each of the two segments of a query."""
    selection: Literal[
        "uniform", "disagreement", "entropy", "coverage", "disagreement_coverage", "entropy_coverage"
    ] = "disagreement"
    """How the queries of later rounds are chosen from ten times as many candidates. The first round is uniform."""

    @field_validator("teacher", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("teacher")
    @classmethod
    def _check_combination(cls, names: list[TeacherName]) -> list[TeacherName]:
        if "human" in names and len(names) > 1:
            raise ValueError("human cannot be combined with a simulated teacher")
        return names


class RewardModelConfig(Section):
    members: Int = Field(default=3, ge=1, le=64)
    """Networks in the ensemble."""
    hidden: list[LayerWidth] = Field(default_factory=lambda: [256, 256, 256], max_length=32)
    """Widths of their hidden layers."""
    lr: Float = Field(default=3e-4, ge=0)
    """Adam's learning rate."""
    batch: Int = Field(default=128, ge=1, le=65_536)
    """Labelled pairs a gradient step."""
    epochs: Int = Field(default=50, ge=1, le=100_000)
    """The most passes over the labels after a round."""
    accuracy: Fraction = 0.97
    """Fitting stops once a pass ranks this share of the pairs as labelled, ties aside."""


class TeacherConfig(Section):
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
