"""The base class of the algorithms that learn from whole episodes: the cross-entropy method and REINFORCE."""

from abc import abstractmethod
from typing import Any

from torch.optim import Optimizer

from a3c.algorithms.base import Metrics
from a3c.algorithms.on_policy.base import ENTROPY_KEYS, ActorCriticAlgorithm
from a3c.algorithms.on_policy.episode_collector import EpisodeCollector, Steps
from a3c.config import Config
from a3c.errors import TIME_LIMIT_ADVICE, InputError
from a3c.experience import Rollout
from a3c.models.actor_critic import ActorCritic
from a3c.support.trees import Array
from a3c.tracking.budget import Budget
from a3c.vector.spaces import Spaces, has_image


class EpisodicAlgorithm(ActorCriticAlgorithm):
    """Adds each rollout to a batch of whole episodes, and calls `learn_from` when that batch is complete.

    A subclass's `Settings` has the key `episodes`, which is the size of a batch.
    """

    student = "a3c.algorithms.imitation.on_policy:EpisodicStudent"
    learns_by_the_batch = False

    def __init__(self, model: ActorCritic, optimizer: Optimizer, config: Config) -> None:
        if config.model.recurrent:
            raise InputError(f"model.recurrent: {config.algo} has no recurrent form; set it to null, or use ppo")
        if config.rollout.batch is not None:
            raise InputError(f"rollout.batch: set it to null; the batch of {config.algo} is {config.algo}.episodes")
        super().__init__(model, optimizer, config)
        self.collector = EpisodeCollector(self.settings.episodes)
        self.batches = 0
        self._latest: Metrics = {}

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        rate = 1e-3 if has_image(spaces.observation) else 1e-2
        own = {"workers.envs": 16, "rollout.steps": 32, "optim.lr": rate, "loss.entropy_coef": 0.0}
        return super().defaults(spaces) | own | {"reward.clip": None}  # clipping would reorder the episodes

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        return {"model", "optim", "reward", *ENTROPY_KEYS, *(["loss.gamma"] if config.reward.normalize else [])}

    @abstractmethod
    def learn_from(self, episodes: list[Steps]) -> Metrics:
        """Update the policy from one batch of episodes."""

    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        if episodes := self.collector.add(rollout, rewards):
            self._latest = self.learn_from(episodes)
            self.batches += 1
        return {**self._latest, "train/episode_batches": self.batches}

    def why_untrained(self) -> str | None:
        if self.batches:
            return None
        return (
            f"{self.config.algo} learns from batches of {self.collector.count} whole episodes, and none was completed: "
            f"raise {Budget.of(self.config).key}, or lower {self.config.algo}.episodes. {TIME_LIMIT_ADVICE}"
        )

    def state_dict(self) -> dict[str, Any]:
        """Leave out the unfinished batch, since a resumed run's envs start afresh."""
        return super().state_dict() | {"batches": self.batches}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.batches = state["batches"]
