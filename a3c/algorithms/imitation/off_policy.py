"""Start SAC or DQN from a teacher. Every step that was played for that stays in the replay buffer."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.imitation.episodes import Episodes
from a3c.algorithms.imitation.student import Pace, Student
from a3c.algorithms.off_policy.base import OffPolicy
from a3c.algorithms.off_policy.dqn import DQN
from a3c.algorithms.off_policy.sac import SAC
from a3c.experience import OpenedRecorder
from a3c.models.distributions import MASKED_LOGIT
from a3c.models.off_policy import OffPolicyNetwork
from a3c.support.trees import map_tree, take
from a3c.vector.spaces import Spaces

_CRITIC_UPDATES_A_STEP = 4
_LARGEST_ACTION = 0.98  # nearer to a bound, tanh leaves the actor neither noise nor a gradient
_LOG_STD, _LOG_STD_WEIGHT = -1.5, 0.01
_MARGIN = 1.0


class OffPolicyStudent(Student):
    algorithm: OffPolicy
    policy: OffPolicyNetwork

    def observe(self, episodes: Episodes) -> None:
        if episodes.rewards is None:
            states = self.policy.encode(map_tree(lambda part: part[None], episodes.observations))
            self.algorithm.backend.update_moments(states)
            return
        steps = np.arange(len(episodes))[:, None]
        rollout = episodes.rollout(steps, self.policy.initial_state(1))
        # The recorders see what they would in a worker, where the masks have one more row.
        staging = replace(rollout, action_masks=take(episodes.masks, np.append(steps, 0)[:, None]))
        for recorder in copy.deepcopy(self.algorithm.recorders):
            if isinstance(recorder, OpenedRecorder):  # it needs a worker's envs, as the labeller of goals does
                continue
            for name, spec in recorder.fields.items():
                rollout.extras[name] = np.zeros((*steps.shape, *spec.shape), spec.dtype)
            for step in range(len(episodes)):
                recorder.record(None, staging, step)
        self.algorithm.preload(rollout)

    def warm_up_critic(self, played: Episodes, pace: Pace) -> None:
        if self.algorithm.replay.count <= self.algorithm.warm_up_steps:  # the rewards have no unit yet
            return
        for _ in pace(self.config.imitation.updates):
            self.algorithm.make_updates(_CRITIC_UPDATES_A_STEP)
            self.keep_policy()

    def keep_policy(self) -> None:
        """Undo what the critic's updates have done to the cloned policy."""


class SACStudent(OffPolicyStudent):
    """Regresses the actor's mean action on the teacher's, and then trains the critics alone."""

    most_rehearsals = 1 / 2
    algorithm: SAC

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        return {"sac.random_steps": 0, "sac.search_steps": 0}

    def cloning_loss(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> Tensor:
        means = self.policy.distribution.mode(outputs, masks)
        return functional.mse_loss(means, actions.clamp(-_LARGEST_ACTION, _LARGEST_ACTION))

    def noise_loss(self, outputs: Tensor) -> Tensor:
        log_stds = outputs[:, self.policy.action_size : -1]
        return _LOG_STD_WEIGHT * (log_stds - _LOG_STD).square().mean()

    def warm_up_critic(self, played: Episodes, pace: Pace) -> None:
        for optimizer in (self.algorithm.actor_optimizer, self.algorithm.temperature_optimizer):
            optimizer.scale_rate(0)  # SAC's next update sets the rates again
        super().warm_up_critic(played, pace)


class DQNStudent(OffPolicyStudent):
    """Raises the value of the teacher's action above the others by a margin, which leaves their level to Q-learning.

    See "Deep Q-learning from Demonstrations" (Hester et al. 2018).
    """

    most_rehearsals = 1 / 2
    algorithm: DQN

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        return {"dqn.random_steps": 0, "dqn.search_steps": 0, "dqn.epsilon_steps": 0}

    def cloning_loss(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> Tensor:
        values, chosen = outputs[:, : self.policy.action_size], actions[:, None]
        rivals = values + _MARGIN * (1 - functional.one_hot(actions, values.shape[1]))
        rivals = rivals if masks is None else rivals.where(masks, MASKED_LOGIT)
        return (rivals.amax(1) - values.gather(1, chosen)[:, 0]).mean()

    def warm_up_critic(self, played: Episodes, pace: Pace) -> None:
        self.algorithm.target.load_state_dict(self.algorithm.policy.body.state_dict())
        super().warm_up_critic(played, pace)

    def keep_policy(self) -> None:
        for _ in range(_CRITIC_UPDATES_A_STEP):
            self.rehearse()
