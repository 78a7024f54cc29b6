"""Advantage actor-critic: one gradient step on each fresh batch."""

from torch import Tensor

from a3c.algorithms.base import Metrics
from a3c.algorithms.policy_gradient import ActorCriticAlgorithm
from a3c.experience import Rollout
from a3c.trees import Array


class A2C(ActorCriticAlgorithm):
    has_kernel = True
    _encoded: list[Tensor] | None = None
    """Set by a Hogwild worker whose acting has already encoded the rollout, with these very weights."""

    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        if self.kernel:
            return self.outcome_metrics(self.kernel.update(rollout, rewards, self.loss))
        batch, next_values = self.policy.unroll(rollout, self._encoded)
        estimates = self.gae_estimates(rollout, rewards, batch, next_values)
        return {**estimates.metrics(), **self.descend(batch, estimates.advantages, estimates.targets)}
