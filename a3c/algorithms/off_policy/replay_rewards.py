"""The scale of replayed rewards. It is applied as they are drawn, so all rewards in a buffer always share it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from a3c.algorithms.off_policy.replay import ReplayBuffer
from a3c.algorithms.rewards import require_learnable
from a3c.config.sections import RewardConfig
from a3c.config.yaml_text import read_yaml
from a3c.support.trees import Array

_OUTGROWN = 30
"""The unit is measured again when the rewards' root mean square is this many times larger."""


class ReplayRewards:
    """Turns the rewards that `replay` stores into those that are learned from."""

    def __init__(self, config: RewardConfig, replay: ReplayBuffer) -> None:
        self._config, self._replay = config, replay
        self._unit: float | None = None if config.normalize else 1.0
        self._squares = 0.0
        self.stored_scale = 1.0
        """A stored reward is the env's times this. It is 1 unless the buffer was begun in format 1 or 2."""

    @property
    def factor(self) -> float | None:
        """The number that the env's rewards are multiplied by, or None while their unit is unknown."""
        return _factor(self._config.scale, self._unit)

    def to_store(self, rewards: Array) -> Array:
        """Take account of new `rewards` from the env, and return them as the buffer stores them."""
        if not self._config.normalize and self._config.limit is None:
            require_learnable(rewards, self._config.scale)
        self._squares += float(np.square(rewards, dtype=np.float64).sum())
        return rewards * self.stored_scale

    def add_alternatives(self, rewards: Array) -> None:
        """Take account of the rewards [N, K] that N stored steps get under other goals, which may dwarf the env's."""
        self._squares += float(np.square(rewards, dtype=np.float64).mean(1).sum())

    def measure(self) -> None:
        """Set the unit to the root mean square of all rewards so far, if there is none or they have far outgrown it.

        So a bonus that dwarfs all earlier rewards changes the unit, but ordinary progress does not disturb the critics.
        """
        size = math.sqrt(self._squares / self._replay.count)
        if self._config.normalize and size > _OUTGROWN * (self._unit or 0.0):
            self._unit = size

    def at(self, indices: Array, changes: Array | float = 0.0) -> Array:
        """Return the scaled and clipped rewards of those rows of the buffer, after `changes` in the env's units."""
        factor = (self.factor or self._config.scale) / self.stored_scale
        rewards, clip = (self._replay.rewards(indices) + changes * self.stored_scale) * factor, self._config.limit
        return rewards if clip is None else rewards.clip(-clip, clip)

    def state_dict(self) -> dict[str, Any]:
        return {
            "normalizes": self._config.normalize,
            "reward_scale": self._config.scale,
            "reward_unit": self._unit,
            "reward_squares": self._squares,
            "stored_scale": self.stored_scale,
        }

    def load_state_dict(self, state: dict[str, Any], run_dir: Path | None) -> float | None:
        """Restore the state, after the buffer has been restored. Return the `factor` that held when it was saved."""
        if "stored_scale" not in state:
            state = self._migrated(state, run_dir)
        self._squares, self.stored_scale = state["reward_squares"], state["stored_scale"]
        if state["normalizes"] == self._config.normalize:
            self._unit = state["reward_unit"]
        return _factor(state["reward_scale"], state["reward_unit"])

    def _migrated(self, state: dict[str, Any], run_dir: Path | None) -> dict[str, Any]:
        """Formats 1 and 2 scaled a reward before storing it, by a `reward.scale` that only the run's config records."""
        scale, unit = self._config.scale, state.get("reward_unit", 1.0)
        if run_dir is not None and (file := run_dir / "config.yaml").exists():
            scale = read_yaml(file, is_ours=True).get("reward", {}).get("scale", 1.0)
        replay, stored_scale = self._replay, _factor(scale, unit) or 1.0
        held = replay.rewards(replay.numbers()).astype(np.float64) / stored_scale
        return {
            "normalizes": state.get("normalizes", False),
            "reward_scale": scale,
            "reward_unit": unit,
            "reward_squares": float(np.square(held).sum()) * replay.count / max(len(replay), 1),
            "stored_scale": stored_scale,
        }


def _factor(scale: float, unit: float | None) -> float | None:
    return None if unit is None else scale / unit
