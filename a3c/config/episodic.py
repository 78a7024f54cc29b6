"""The config sections of the algorithms that learn from whole episodes."""

from typing import Literal

from pydantic import Field

from a3c.config.base import Float, Int, Section


class CEMConfig(Section):
    episodes: Int = Field(default=64, ge=2, le=100_000)
    """Whole episodes a batch."""
    percentile: Float = Field(default=70.0, ge=0, le=100)
    """The policy is fitted to the episodes whose return is at or above this percentile of the batch."""
    epochs: Int = Field(default=4, ge=1, le=1000)
    """Gradient steps on those episodes."""


class ReinforceConfig(Section):
    episodes: Int = Field(default=16, ge=1, le=100_000)
    """Whole episodes a gradient step."""
    weight: Literal["total", "to_go"] = "to_go"
    """What weights an action: its episode's whole return, or the rewards from that step on. Both use `loss.gamma`."""
    baseline: Literal["mean", "value"] | None = "mean"
    """Subtracted from the weights: nothing, their mean over the batch, or a learned value of the observation."""
