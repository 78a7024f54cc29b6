"""The arithmetic of the on-policy updates in plain torch. It is the reference that the kernels are held to."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.base import Metrics
from a3c.algorithms.on_policy.episode_collector import Steps
from a3c.algorithms.on_policy.returns import GAE, PolicyGradient, explained_variance, standardized, td_errors
from a3c.errors import InputError
from a3c.experience import Rollout
from a3c.models.actor_critic import Scored
from a3c.support.trees import Array, Tree, map_tree, take

if TYPE_CHECKING:
    from a3c.algorithms.on_policy.base import ActorCriticAlgorithm

MINIBATCH_TAGS = "train/approx_kl", "train/clip_fraction", "train/gradient_steps"


class Minibatches(NamedTuple):
    """Asks for several gradient steps on a rollout, all with the estimates that were made before the first."""

    orders: Array
    """For each epoch, an order of the rollout's steps, or of its envs if the model is recurrent."""
    per_epoch: int
    max_kl: float
    """The first minibatch whose approximate KL divergence is above this takes no step, and ends the update."""


class Backend:
    """Makes the update that an algorithm describes, for any model on any device. `CompiledBackend` is its other form.

    The algorithm's `loss` weights the loss's terms, and says whether advantages are normalised. Each method that trains
    returns the metrics of its last gradient step.
    """

    def __init__(self, algorithm: "ActorCriticAlgorithm") -> None:
        self.algorithm, self.policy, self.gradient_step = algorithm, algorithm.policy, algorithm.gradient_step

    def update_return_moments(self, returns: Array) -> None:
        """Merge [T, B] running returns into the statistics that scale the rewards."""
        self.policy.return_moments.update(self.policy.rows(returns))

    def update_observation_moments(self, observations: Tree) -> None:
        """Merge [T, B, ...] observations into the statistics that standardise them."""
        self.policy.normalizer.update(self.policy.rows(observations))

    def train_on_rollout(
        self, rollout: Rollout, rewards: Array, estimator: GAE, loss: PolicyGradient, plan: Minibatches | None
    ) -> Metrics:
        """Estimate advantages from `rewards` [T, B]. Take one gradient step, or one on each minibatch of `plan`."""
        # A single step takes its gradient from the same forward pass as its estimates.
        with torch.set_grad_enabled(plan is None):
            whole, next_values = self.algorithm.unroll(rollout)
        values, log_probs = (part.numpy(force=True).reshape(rewards.shape) for part in (whole.values, whole.log_probs))
        errors = td_errors(rewards, values, next_values, rollout.terminated, estimator.gamma)
        corrections, advantages = estimator(errors, rollout.done, log_probs - rollout.log_probs)
        targets, weights = values + corrections, self._weights(advantages)

        tensor, approx_kl, norm, steps = self.policy.tensor, 0.0, 0.0, 0
        for index, batch in self._minibatches(rollout, plan) if plan else [(np.s_[:], whole)]:
            old_log_probs = rollout.log_probs[index].ravel()
            policy_loss, clipped = loss(batch.log_probs, tensor(old_log_probs), tensor(weights[index].ravel()))
            total, metrics = self._total_loss(policy_loss, batch, targets[index].ravel())
            if plan and (approx_kl := _approx_kl(batch.log_probs, old_log_probs)) > plan.max_kl:
                break
            norm, steps = self.gradient_step.step(total), steps + 1
            if self.algorithm.context.stop.is_set():
                break
        metrics |= zip(MINIBATCH_TAGS, (approx_kl, clipped, steps), strict=True) if plan else ()
        return metrics | estimate_metrics(values, targets, advantages) | {"train/grad_norm": norm}

    def train_policy(self, steps: Steps, weights: Array) -> Metrics:
        """Take one policy-gradient step, with `weights` [N] as the advantages, as they are. The critic is not run."""
        policy = self.policy
        observations, actions, masks = (map_tree(policy.tensor, field) for field in steps[:3])
        outputs, _ = policy.policy_outputs(observations, policy.tensor(policy.initial_state(len(actions))))
        log_probs, entropies = policy.distribution.log_prob_and_entropy(outputs, actions, masks)
        policy_loss, entropy = PolicyGradient()(log_probs, log_probs, policy.tensor(weights))[0], entropies.mean()
        total = policy_loss - self.algorithm.loss.entropy_coef * entropy
        metrics = self.loss_metrics(total.item(), policy_loss.item(), entropy.item())
        return metrics | {"train/grad_norm": self.gradient_step.step(total)}

    def train_with_baseline(self, steps: Steps, returns: Array) -> Metrics:
        """Take one policy-gradient step on `returns` [N] minus the critic's values, and fit the critic to them."""
        batch = self.policy.score(*(map_tree(self.policy.tensor, field) for field in steps[:3]))
        advantages = returns - (values := batch.values.numpy(force=True))
        weights = self.policy.tensor(self._weights(advantages))
        policy_loss, _ = PolicyGradient()(batch.log_probs, batch.log_probs, weights)
        total, metrics = self._total_loss(policy_loss, batch, returns)
        metrics["train/grad_norm"] = self.gradient_step.step(total)
        return metrics | estimate_metrics(values, returns, advantages)

    def close(self) -> None:
        """End any threads that the backend started."""

    def loss_metrics(self, total: float, policy_loss: float, entropy: float) -> dict[str, Any]:
        losses = {"train/loss_total": total, "train/loss_policy": policy_loss}
        return losses | {"train/entropy": entropy, "train/loss_entropy": -self.algorithm.loss.entropy_coef * entropy}

    def _weights(self, advantages: Array) -> Array:
        return standardized(advantages) if self.algorithm.loss.normalize_advantage else advantages

    def _minibatches(self, rollout: Rollout, plan: Minibatches) -> Iterator[tuple[Any, Scored]]:
        """Yield each minibatch's index into [T, B] arrays, and its steps under the weights of that moment."""
        inputs = rollout.observations, rollout.actions, rollout.action_masks
        for chosen in (part for order in plan.orders for part in np.array_split(order, plan.per_epoch)):
            if self.policy.state_size:
                yield np.s_[:, chosen], self.policy.unroll(rollout.columns(chosen))[0]
            else:
                index = np.divmod(chosen, rollout.width)
                yield index, self.policy.score(*(map_tree(self.policy.tensor, take(part, index)) for part in inputs))

    def _total_loss(self, policy_loss: Tensor, batch: Scored, targets: Array) -> tuple[Tensor, dict[str, Any]]:
        """Add the value loss, the entropy bonus and any extra term to `policy_loss`. Return the sum and its metrics."""
        value_loss, entropy = functional.mse_loss(batch.values, self.policy.tensor(targets)), batch.entropies.mean()
        total = policy_loss + self.algorithm.loss.value_coef * value_loss - self.algorithm.loss.entropy_coef * entropy
        metrics = {"train/loss_value": value_loss.item()}
        if (extra := self.algorithm.extra_loss(batch)) is not None:
            if not isinstance(extra, Tensor) or extra.dim():
                name = type(self.algorithm).__name__
                raise InputError(f"{name}.extra_loss must return a tensor with no axes, such as a mean")
            total, metrics["train/loss_extra"] = total + extra, extra.item()
        return total, metrics | self.loss_metrics(total.item(), policy_loss.item(), entropy.item())


def estimate_metrics(values: Array, targets: Array, advantages: Array) -> dict[str, Any]:
    """Return the statistics of a critic's estimates, as functions that only an update which is logged calls."""
    means = {"train/advantage": advantages.mean, "train/values": values.mean, "train/batch_rewards": targets.mean}
    return means | {"train/explained_variance": lambda: explained_variance(values, targets)}


def _approx_kl(log_probs: Tensor, old_log_probs: Array) -> float:
    """Estimate the KL divergence from the policy that acted, as the mean of (ratio - 1) - log ratio."""
    log_ratios = log_probs.numpy(force=True) - old_log_probs
    with np.errstate(all="ignore"):  # the gradient step reports what is not finite
        return float((np.expm1(log_ratios) - log_ratios).mean())
