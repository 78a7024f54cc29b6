"""Advantage actor-critic: one gradient step on each fresh batch."""

from typing import ClassVar

from a3c.algorithms.base import Metrics
from a3c.algorithms.losses import policy_gradient_loss
from a3c.algorithms.policy_gradient import ActorCriticAlgorithm
from a3c.experience import Rollout
from a3c.trees import Array


class A2C(ActorCriticAlgorithm):
    has_kernel = True
    uses_vtrace: ClassVar[bool] = False

    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        if self.kernel:
            return self.outcome_metrics(self.kernel.update(rollout, rewards, self.config.loss, vtrace=self.uses_vtrace))
        unrolled = self.policy.unroll(rollout)
        targets, advantages, metrics = self.estimate(rollout, rewards, *unrolled.arrays())
        loss_policy = policy_gradient_loss(unrolled.log_probs, self.policy.rows(advantages))
        return {**metrics, **self.descend(loss_policy, unrolled.values, targets, unrolled.entropies)}
