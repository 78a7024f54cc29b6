"""Start an `ActorCritic` from a teacher."""

from itertools import islice
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.imitation.episodes import Episodes
from a3c.algorithms.imitation.minibatches import Minibatches
from a3c.algorithms.imitation.student import Pace, Student
from a3c.algorithms.on_policy.returns import discounted_sums
from a3c.algorithms.rewards import learning_rewards
from a3c.config.validation import is_within
from a3c.models.actor_critic import ActorCritic
from a3c.models.optimizers import schedule_factor
from a3c.support.trees import Array, map_tree
from a3c.vector.actions import action_parts
from a3c.vector.spaces import Spaces

_ENTROPY_WEIGHT = 0.25
"""Each other choice keeps about exp(-1 / 0.25), or 2%, of the teacher's probability, so the clone still explores."""
_LOG_STD, _EPISODIC_RATE = -1.5, 1e-3
_SWEEPS = 8
"""How often the critic's targets are computed anew. Those of a truncated episode rest on its own estimates."""


class ActorCriticStudent(Student):
    """Maximises the likelihood of the teacher's actions, and fits the critic to the clone's discounted returns."""

    most_rehearsals = 1 / 16
    policy: ActorCritic

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        has_noise = any(isinstance(part, Box) for part in action_parts(spaces.action))
        return {"model.log_std_init": _LOG_STD} if has_noise else {}

    def observe(self, episodes: Episodes) -> None:
        self.policy.normalizer.update(map_tree(self.policy.tensor, episodes.observations))
        if self.config.reward.normalize and episodes.rewards is not None:
            carries = np.float32(self.config.loss.gamma) * ~np.roll(episodes.done, 1)
            running_returns = discounted_sums(episodes.rewards[::-1], carries[::-1])
            self.policy.return_moments.update(self.policy.tensor(running_returns))

    def cloning_loss(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> Tensor:
        # The noise of continuous actions is held fixed, since a teacher without noise would drive it to zero.
        distribution = self.policy.distribution
        heads = outputs[:, : distribution.head_size]
        outputs = functional.pad(heads, (0, distribution.gaussian_axes), value=self.config.model.log_std_init)
        log_probs, entropies = distribution.log_prob_and_entropy(outputs, actions, masks)
        return -(log_probs + _ENTROPY_WEIGHT * entropies).mean()

    def noise_loss(self, outputs: Tensor) -> Tensor:
        log_stds = outputs[:, self.policy.distribution.head_size :]
        return (log_stds - self.config.model.log_std_init).square().sum(1).mean()

    def warm_up_critic(self, played: Episodes, pace: Pace) -> None:
        if not is_within("loss.value_coef", self.algorithm.all_keys_read(self.config)):
            return
        policy, batches = self.policy, Minibatches(self.policy, played, self.rng)
        shares_layers = policy.network is not None or policy.value_trunk is None
        optimizer, updates = self.make_optimizer("critic's loss"), self.config.imitation.updates
        schedule = pace(updates)
        for _ in range(_SWEEPS):
            targets = None
            for progress in islice(schedule, -(-updates // _SWEEPS)):
                targets = self.returns(batches) if targets is None else targets
                steps, rollout = batches.rollout()
                loss = functional.mse_loss(policy.unroll(rollout)[0].values, policy.tensor(targets[steps].ravel()))
                if shares_layers:
                    loss = loss + self.cloning_loss(*self.demonstrations.outputs())
                optimizer.scale_rate(schedule_factor("cosine", progress))
                optimizer.step(loss)

    @torch.no_grad()
    def returns(self, batches: Minibatches) -> Array:
        """Return each step's discounted return, in the algorithm's units. A truncated episode bootstraps."""
        episodes, gamma = batches.episodes, self.config.loss.gamma
        rewards, next_values = np.zeros((2, len(episodes)), np.float32)
        for steps, rollout in batches.all_rollouts():
            rewards[steps] = learning_rewards(rollout, self.config.reward, self.policy.return_moments)
            next_values[steps] = self.policy.unroll(rollout)[1]
        rewards += gamma * next_values * (episodes.done & ~episodes.terminated)
        return discounted_sums(rewards, np.float32(gamma) * ~episodes.done)


class EpisodicStudent(ActorCriticStudent):
    """For REINFORCE and cross-entropy, whose usual steps are so large that the first one would undo the cloning."""

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        return super().defaults(spaces) | {"optim.lr": _EPISODIC_RATE}
