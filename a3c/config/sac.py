"""The config section of SAC, which PEBBLE reads too."""

from pydantic import Field

from a3c.config.base import Float, Int, Section
from a3c.config.sections import Positive


class SACConfig(Section):
    buffer_size: Int = Field(default=1_000_000, ge=1, le=10**10)
    """Transitions that the replay buffer holds."""
    batch: Int = Field(default=256, ge=1, le=65_536)
    """Transitions drawn for each gradient update."""
    random_steps: Int = Field(default=1000, ge=0)
    """Env steps of uniformly random actions before learning starts, rounded up to a whole rollout."""
    updates_per_step: Float = Field(default=1.0, gt=0, le=1000)
    """Gradient updates for each env step after those; may be a fraction."""
    actor_every: Int = Field(default=1, ge=1)
    """The actor and the temperature learn in one of this many gradient updates."""
    target_every: Int = Field(default=1, ge=1)
    """The target critics move in one of this many gradient updates."""
    tau: Float = Field(default=0.005, gt=0, le=1)
    """How far they then move towards the critics."""
    temperature: Positive = 0.1
    """The starting weight of the policy's entropy."""
    temperature_lr: Float | None = Field(default=None, ge=0)
    """Its learning rate; null is `optim.lr`, and 0 keeps it fixed."""
    target_entropy: Float | None = None
    """The entropy that the temperature steers to, for actions in -1..1; null is minus the number of action axes."""
    asynchronous: bool = False
    """Let workers collect during the updates. Faster with slow envs, but not reproducible. Not for `pebble`."""
