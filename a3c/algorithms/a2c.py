"""Advantage actor-critic: one gradient step on each fresh batch."""

from functools import cached_property

import numpy as np

from a3c.algorithms.actor_critic import ActorCriticAlgorithm
from a3c.algorithms.base import Metrics
from a3c.algorithms.losses import categorical_logit_gradient, log_softmax, policy_gradient_loss
from a3c.experience import Rollout
from a3c.models.actor_critic import bootstrap_observations, following_values
from a3c.models.numpy_backward import ManualMlp
from a3c.trees import Array


class A2C(ActorCriticAlgorithm):
    def learn(self, rollout: Rollout, rewards: Array) -> Metrics:
        if self.manual is not None:
            return self._learn_without_autograd(self.manual, rollout, rewards)
        unrolled = self.policy.unroll(rollout)
        targets, advantages, metrics = self.estimate(rollout, rewards, *unrolled.arrays())
        loss_policy = policy_gradient_loss(unrolled.log_probs, self.policy.rows(advantages))
        return {**metrics, **self.descend(loss_policy, unrolled.values, targets, unrolled.entropies)}

    @cached_property
    def manual(self) -> ManualMlp | None:
        return ManualMlp(self.policy) if ManualMlp.supports(self.policy) else None

    @np.errstate(all="ignore")  # what is not finite is reported before the step
    def _learn_without_autograd(self, network: ManualMlp, rollout: Rollout, rewards: Array) -> Metrics:
        """The same update as above, which the tests hold it to."""
        weights, size, actions = self.config.loss, rollout.size, rollout.actions.ravel()
        logits, values = network.forward(rollout.observations[:-1].reshape(size, *rollout.observations.shape[2:]))
        masks = None if rollout.action_masks is None else rollout.action_masks.reshape(size, -1).T
        all_log_probs = log_softmax(logits, masks)
        log_probs = all_log_probs[actions, np.arange(size)]
        next_values = following_values(rollout, values, network.values(bootstrap_observations(rollout)))
        targets, advantages, metrics = self.estimate(rollout, rewards, log_probs, values, next_values)

        advantages, errors = advantages.ravel(), values - targets.ravel()
        logit_gradient, entropy = categorical_logit_gradient(all_log_probs, actions, advantages, weights.entropy_coef)
        network.backward(logit_gradient, errors * (2 * weights.value_coef / size))
        loss_policy, loss_value = -float(log_probs @ advantages) / size, float(errors @ errors) / size
        loss = loss_policy + weights.value_coef * loss_value - weights.entropy_coef * entropy
        norm = self.descent.step_flat(loss, network.gradient)
        return {**metrics, **self.loss_metrics(norm, loss, loss_policy, loss_value, entropy)}
