"""The `wandb.*` config keys."""

from typing import Literal

from a3c.config.base import Section


class WandbConfig(Section):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    """Whether to log to Weights & Biases."""
