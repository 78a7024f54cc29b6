"""`best.pt`: the policy with the highest score so far."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.config import Config
from a3c.config.stored import POLICY_KEYS
from a3c.config.validation import differences, is_within
from a3c.models.network import PolicyNetwork
from a3c.policy import policy_of, rebuild_network
from a3c.tracking.checkpoints import DamagedCheckpointError, config_in, load_checkpoint, save_checkpoint, snapshot
from a3c.training.task import Task

logger = logging.getLogger("a3c")


def changed_score_keys(task: Task, checkpoint: dict[str, Any]) -> list[str]:
    return [key for key in differences(config_in(checkpoint, ()), task.config) if is_within(key, task.score_keys)]


class BestPolicy:
    def __init__(self, config: Config, task: Task, checkpoints: Path) -> None:
        self._config, self._task, self._path = config, task, checkpoints / "best.pt"
        self._unsaved: dict[str, Any] | None = None
        self.score: float | None = None

    def offer(self, network: PolicyNetwork, env_steps: int, metrics: Mapping[str, float]) -> None:
        self._offer(self._config, network, env_steps, metrics)

    def _offer(self, config: Config, network: PolicyNetwork, env_steps: int, metrics: Mapping[str, float]) -> None:
        score = metrics.get(self._task.score_tag)
        if score is not None and (self.score is None or score >= self.score):
            self._unsaved = snapshot(config, network, env_steps) | {"score": float(score)}
            self.score = float(score)

    def save(self) -> None:
        if self._unsaved is not None:
            save_checkpoint(self._path, self._unsaved)
            self._unsaved = None

    def restore(self, stop: threading.Event) -> None:
        """A score that was earned under other settings is measured again, or else set aside with its policy."""
        if not self._path.exists():
            return
        try:
            stored = load_checkpoint(self._path)
        except DamagedCheckpointError as error:
            logger.warning("%s; the best policy will be chosen afresh", error)
            return
        if not (changed := changed_score_keys(self._task, stored)):
            self.score = stored["score"]
            return
        if self._task.validation_interval:
            earlier, network = rebuild_network(self._path, stored)
            config = self._config.model_copy(update={key: getattr(earlier, key) for key in POLICY_KEYS})
            self._offer(config, network, stored["env_steps"], self._task.validate(policy_of(config, network), stop))
        if self.score is None:
            kept = self._path.replace(self._path.with_name(f"earlier_best_{stored['env_steps']}.pt"))
            logger.warning("%s has changed, so best.pt is chosen afresh; the old one is now %s", changed[0], kept.name)
