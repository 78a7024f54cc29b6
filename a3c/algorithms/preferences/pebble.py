"""PEBBLE, which learns its reward from a teacher's preferences."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from a3c.algorithms.base import Metrics, RunContext
from a3c.algorithms.off_policy.base import OffPolicy
from a3c.algorithms.off_policy.sac import SAC
from a3c.algorithms.preferences.feedback import Feedback, PebbleSettings
from a3c.algorithms.preferences.novelty import neighbour_distances
from a3c.algorithms.preferences.teachers import TEACHERS_KEYS, SimulatedTeacher, Teacher, TrueRewards
from a3c.config import Config
from a3c.errors import CheckpointError, InputError
from a3c.experience import Rollout
from a3c.models.normalization import RunningMoments
from a3c.models.squashed import SquashedActor
from a3c.support.trees import Array
from a3c.tracking.budget import Budget
from a3c.vector import Spaces

logger = logging.getLogger("a3c")
_RELABEL_AT_ONCE = 65_536
_MORE_QUERIES = "train for longer, raise pebble.queries, or lower pebble.every_steps"


class Pebble(SAC):
    """Explores for novelty at first. Then it runs SAC on a reward model, which each round of preferences refits.

    See "PEBBLE: Feedback-Efficient Interactive Reinforcement Learning via Relabeling Experience and Unsupervised
    Pre-training" (Lee et al. 2021).
    """

    Settings = PebbleSettings
    compiled_backend = SAC.compiled_backend
    student = ""  # cloning judges the clone, and warms the critics up, by the env's reward
    may_see_rewards = False

    def __init__(self, policy: SquashedActor, config: Config, context: RunContext) -> None:
        _check(config)
        super().__init__(policy, config, context)
        self.true_rewards = TrueRewards(config.sac.buffer_size)
        self.feedback = Feedback(config, self.replay, self._build_teacher(), context, self.choice)
        self.recorders = self.feedback.teacher.recorders
        self.distance_moments = RunningMoments()

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        # SAC's own defaults were tuned for rewards that are known from the start and never relabelled.
        return OffPolicy.defaults(spaces) | {"sac.batch": 128, "reward.normalize": False}

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        teachers = {f"teacher.{name}" for kind in config.pebble.teacher for name in TEACHERS_KEYS.get(kind, [])}
        return super().keys_read(config) | {"reward_model", *teachers}

    @classmethod
    def needs_frames(cls, config: Config) -> bool:
        return "human" in config.pebble.teacher

    def _build_teacher(self) -> Teacher:
        config = self.config
        if not self.needs_frames(config):
            return SimulatedTeacher(config.pebble.teacher, config.teacher, self.true_rewards, config.seed)
        from a3c.algorithms.preferences.human import HumanTeacher

        return HumanTeacher(config, self.context)

    @property
    def exploring(self) -> bool:
        """Whether the agent still learns from novelty, since the reward model has not been fitted yet."""
        return not self.feedback.fitted_on

    def remember(self, rollout: Rollout) -> None:
        self.true_rewards.add(rollout)
        self.feedback.segments.add(rollout)
        self.feedback.teacher.observe(rollout, self.replay.count)
        super().remember(rollout)

    def rewards_to_store(self, rollout: Rollout, states: Array, actions: Array) -> Array:
        return self.feedback.model.rewards(np.concatenate([states, actions], 1))

    def make_updates(self, count: int) -> None:
        was_exploring = self.exploring
        if self.feedback.is_due() and self.feedback.hold_round():
            self.relabel()
            if was_exploring:
                self.reset_critics()
                count += self.config.pebble.reset_updates
        super().make_updates(count)

    def config_warnings(self) -> Iterable[str]:
        yield from super().config_warnings()
        budget, steps = self.config.pebble.budget, Budget.of(self.config).steps
        if math.isfinite(steps) and (most := self.feedback.most_queries(int(steps))) < budget:
            yield f"only {most:,} of pebble.budget's {budget:,} queries fit in {steps:,.0f} steps: {_MORE_QUERIES}"

    def end_training(self) -> None:
        if self.feedback.finish():
            self.relabel()
        budget, spent = self.config.pebble.budget, self.feedback.labels.spent
        # How many rounds fit in a run's minutes is known only now.
        if spent < budget and self.context.clock.seconds >= Budget.of(self.config).seconds:
            logger.warning(
                "warning: the time was up after %d of pebble.budget's %d queries: %s", spent, budget, _MORE_QUERIES
            )

    def reset_critics(self) -> None:
        """Give the critics new weights, targets and optimiser state, since they have learned to value novelty."""
        self.critics.initialize(torch.Generator().manual_seed(int(self.rng.integers(2**32))))
        self.target_critics.load_state_dict(self.critics.state_dict())
        self.critics_optimizer.load_state_dict({"state": {}})

    def learning_rewards(self, indices: Array) -> Array:
        return self.novelty(self.replay.states(indices)) if self.exploring else super().learning_rewards(indices)

    @property
    def critics_know_rewards(self) -> bool:
        return not self.exploring

    def novelty(self, states: Array) -> Array:
        """Return each state's distance to its k-th nearest stored one, over the deviation of such distances."""
        stored = self.replay.states(self.replay.numbers())
        distances = torch.from_numpy(neighbour_distances(states, stored, self.config.pebble.neighbours))
        self.distance_moments.update(distances)
        return (distances / self.distance_moments.deviation()).numpy()

    def relabel(self) -> None:
        """Give every stored transition the reward that the model now predicts."""
        numbers = self.replay.numbers()
        for chunk in np.split(numbers, range(_RELABEL_AT_ONCE, len(numbers), _RELABEL_AT_ONCE)):
            rewards = self.feedback.model.rewards(self.replay.inputs(chunk))
            self.replay.set_rewards(chunk, rewards * self.replay_rewards.stored_scale)

    def correlation(self) -> float:
        """Return Pearson's correlation of the buffer's learned and true rewards, or 0 if either is constant."""
        numbers = self.replay.numbers()
        rewards = np.stack([self.replay.rewards(numbers), self.true_rewards.rewards[numbers]])
        return float(np.corrcoef(rewards)[0, 1]) if np.ptp(rewards, 1).all() else 0.0

    def metrics(self) -> Metrics:
        metrics = {**super().metrics(), **self.feedback.metrics()}
        return metrics if self.exploring else {**metrics, "reward_model/correlation": self.correlation}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"human": self.needs_frames(self.config)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["human"] != self.needs_frames(self.config):
            raise CheckpointError("pebble.teacher: a run cannot change between a person and a simulated teacher")
        super().load_state_dict(state)

    def close(self) -> None:
        super().close()
        self.feedback.teacher.close()


def _check(config: Config) -> None:
    if config.reward.normalize:
        raise InputError("reward.normalize: pebble's learned rewards lie in -1..1 already; use reward.scale")
    if config.sac.search_steps:
        raise InputError("sac.search_steps: pebble must not act on the env's reward, so it cannot search; set it to 0")
    if config.sac.asynchronous or config.rollout.batch is not None:
        raise InputError(
            "pebble follows each env from one rollout to the next, "
            "so sac.asynchronous must be false and rollout.batch null"
        )
    if config.sac.buffer_size <= config.pebble.segment * config.workers.envs:
        raise InputError("sac.buffer_size must exceed pebble.segment x workers.envs, or it would hold no segments")
    if config.reward_model.members == 1 and config.pebble.selection.startswith("disagreement"):
        raise InputError("pebble.selection: disagreement needs reward_model.members of 2 or more")
