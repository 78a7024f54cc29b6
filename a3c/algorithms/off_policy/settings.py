"""The config keys that SAC, DQN and every other off-policy algorithm share."""

from pydantic import Field

from a3c.config.base import Float, Fraction, Int, Settings


class OffPolicySettings(Settings):
    """The keys that every off-policy algorithm has. Subclass it as `Settings` within the algorithm to add others."""

    buffer_size: Int = Field(default=1_000_000, ge=1, le=10**10)
    """Transitions that the replay buffer holds."""
    batch: Int = Field(default=256, ge=1, le=65_536)
    """Transitions drawn for each gradient update."""
    random_steps: Int = Field(default=1000, ge=0)
    """Env steps of uniformly random actions before learning starts, rounded up to a whole rollout."""
    search_steps: Int = Field(default=0, ge=0)
    """Further random steps, at most, while the rewards say nothing about the states. They end at 30% of the run."""
    noise_steps: Int = Field(default=1, ge=1, le=10_000)
    """The most steps for which exploration noise is held, after the random steps."""
    n_steps: Int = Field(default=1, ge=1, le=1000)
    """Rewards that a target sums before it bootstraps. There are fewer at the end of an episode or of a rollout."""
    hindsight: Fraction = 0.8
    """In an env with goals, the share of each batch that gets a goal which its episode achieved later; 0 is none."""
    updates_per_step: Float = Field(default=1.0, gt=0, le=1000)
    """Gradient updates for each env step after the random ones. It may be a fraction."""
    asynchronous: bool = False
    """Let workers collect during the updates. That is faster with slow envs, but not reproducible."""
    spare_updates_per_step: Float = Field(default=0.0, ge=0, le=1000)
    """With `asynchronous`, at most this many further updates for each env step, while the learner would else wait."""
