"""The on-policy algorithms' `Backend` in its compiled form."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from a3c.algorithms.base import Metrics
from a3c.algorithms.on_policy.backend import MINIBATCH_TAGS, Backend, Minibatches, estimate_metrics
from a3c.algorithms.on_policy.base import ActorCriticAlgorithm
from a3c.algorithms.on_policy.episode_collector import Steps
from a3c.algorithms.on_policy.returns import GAE, PolicyGradient
from a3c.bindings.layout import for_learning
from a3c.bindings.learning import Teams, compiled_merge, flat, kernel_optimizer
from a3c.bindings.policies import describe_policy
from a3c.experience import Rollout
from a3c.kernels import actor_critic as stages
from a3c.kernels import policy_gradient as updates
from a3c.kernels.optimizers import LOSS, deferred_step
from a3c.kernels.simd import LANES
from a3c.kernels.thread_team import ThreadTeam
from a3c.models.gradient_step import require_finite
from a3c.support.trees import Array, Tree

# Several sequences in a tile share each pass over the recurrent weights, but a large tile no longer fits the caches.
_STEPS_A_TILE, _SEQUENCES_A_TILE, _MOST_STEPS_A_TILE = 128, 4, 512
_MOST_STEPS_TO_SPLIT = 128
"""Up to this minibatch, passing the weights between two cores costs so much that each had better train one trunk."""
_NO_STATE, _NO_FLAGS = np.zeros((0, 0), np.float32), np.zeros(0, np.bool_)


class CompiledBackend(Backend):
    """Checks each array's shape and type, since the kernels check no bounds, and hands it to them."""

    def __init__(self, algorithm: ActorCriticAlgorithm) -> None:
        super().__init__(algorithm)
        self._described = model = describe_policy(self.policy)
        self._optimizer = kernel_optimizer(self.gradient_step)
        layers, critic = for_learning(model.acting, model.value), np.concatenate([model.shared, model.value])
        axes, weights = model.axes, flat(self.policy.weights())
        self._model = stages.Model(model.inputs.features, layers, critic, weights, axes, model.outputs, model.rows)
        self._policy_alone = self._model._replace(layers=for_learning(model.acting), critic=critic[:0])
        self._value_alone = self._model._replace(layers=for_learning(model.value), axes=axes[:0])
        are_apart = not (len(model.shared) or self.policy.state_size)
        self._has_twin_trunks = are_apart and _are_alike(model.acting, model.value)
        self._teams: dict[int, Teams] = {}
        self._merge_observations = [compiled_merge(*part) for part in model.inputs.moments]
        self._merge_returns = compiled_merge(self.policy.return_moments)

    def update_return_moments(self, returns: Array) -> None:
        self._merge_returns(returns.reshape(-1, 1))

    def update_observation_moments(self, observations: Tree) -> None:
        samples = self._described.inputs.flatten(observations, 2)
        for merge in self._merge_observations:
            merge(samples)

    def train_on_rollout(
        self, rollout: Rollout, rewards: Array, estimator: GAE, loss: PolicyGradient, plan: Minibatches | None
    ) -> Metrics:
        size, width = rewards.size, rollout.width
        observations = self._rows(rollout.observations, 2, size + width)
        steps = self._steps(observations, rollout.actions, rollout.action_masks, _checked(rollout.log_probs, size))
        terminated, truncated = (_checked(ends, size, np.bool_) for ends in (rollout.terminated, rollout.truncated))
        finals, order = self._rows(rollout.final_observations, 2, size), self._order(size, width)
        if self.policy.state_size:
            steps = steps._replace(
                observations=np.concatenate([observations, finals]) if truncated.any() else observations,
                initial_state=_checked(rollout.initial_state, (width, self.policy.state_size)),
                done=terminated | truncated,
            )
        rewards = _checked(rewards, size)
        outcomes = stages.Outcomes(width, order, finals, rewards, terminated, truncated, _estimator(estimator))
        return self._estimate_and_train(steps, outcomes, self._loss(loss), plan)

    def train_policy(self, steps: Steps, weights: Array) -> Metrics:
        size, taken = len(weights), self._episode_steps(steps)
        taken.estimates[stages.ADVANTAGES] = weights
        whole = updates.Minibatches(np.arange(size)[None], 1, 1, False, math.inf)
        team, models = self._teams_for(0).fitting(size, size), (self._policy_alone, self._policy_alone)
        return self._train(team, updates.train, models, taken, self._loss(PolicyGradient()), whole)[0]

    def train_with_baseline(self, steps: Steps, returns: Array) -> Metrics:
        # If each step is an episode of its own, whose reward is its return, then its TD error is its advantage.
        size, ends, taken = len(steps.rewards), np.ones(len(steps.rewards), np.bool_), self._episode_steps(steps)
        rewards, gae = _checked(returns, size), _estimator(GAE(0, 0))
        outcomes = stages.Outcomes(size, np.arange(size), taken.observations, rewards, ends, ~ends, gae)
        return self._estimate_and_train(taken, outcomes, self._loss(PolicyGradient()), None)

    def close(self) -> None:
        for teams in self._teams.values():
            teams.close()

    def _order(self, size: int, width: int) -> Array:
        """Return `Outcomes.order` for a rollout. A recurrent model takes whole envs, so its order lists envs."""
        return np.arange(width) if self.policy.state_size else _backwards_by_env(size, width)

    def _teams_for(self, length: int) -> Teams:
        """Return the teams whose tiles suit sequences of `length` steps. It is 0 if the model is not recurrent."""
        if length not in self._teams:
            rows = self._described.rows + stages.SCORE_ROWS + self._described.outputs
            sequences = (
                max(1, _STEPS_A_TILE // length, min(_SEQUENCES_A_TILE, _MOST_STEPS_A_TILE // length)) if length else 0
            )
            self._teams[length] = Teams(
                len(self._optimizer().weights), rows, 2 * sequences * length, self._model.layers
            )
        return self._teams[length]

    def _rows(self, observations: Tree, axes: int, count: int) -> Array:
        if len(rows := self._described.inputs.flatten(observations, axes)) != count:
            raise ValueError(f"there are {len(rows)} observations where the rewards call for {count}")
        return rows

    def _steps(self, observations: Array, actions: Array, masks: Array | None, log_probs: Array) -> stages.Steps:
        size, model = len(log_probs), self._described
        actions, estimates = _checked(actions, (size, len(model.axes))), np.zeros((4, size), np.float32)
        return stages.Steps(
            observations, actions, model.mask_rows(masks, size), log_probs, estimates, _NO_STATE, _NO_FLAGS
        )

    def _episode_steps(self, steps: Steps) -> stages.Steps:
        observations = self._rows(steps.observations, 1, size := len(steps.rewards))
        return self._steps(observations, steps.actions, steps.action_masks, np.zeros(size, np.float32))

    def _loss(self, loss: PolicyGradient) -> stages.Loss:
        weights = self.algorithm.loss
        return stages.Loss(loss.kernel, _settings(loss), weights.value_coef, weights.entropy_coef)

    def _estimate_and_train(
        self, steps: stages.Steps, outcomes: stages.Outcomes, loss: stages.Loss, plan: Minibatches | None
    ) -> Metrics:
        size, (orders, count, max_kl) = len(outcomes.rewards), plan or (outcomes.order[None], 1, math.inf)
        length = size // outcomes.width if self.policy.state_size else 0
        team = self._teams_for(length).fitting(size // count, size * len(orders), max(length, LANES))
        # One pass will do if no step needs the estimates of the whole rollout, and there is an env for each thread.
        if not ((normalize := self.algorithm.loss.normalize_advantage) or plan or outcomes.width < team.size):
            metrics, taken = self._train(team, updates.estimate_and_train, self._model, steps, outcomes, loss)
        else:
            models = self._model, self._model
            if plan and team.size == 2 and self._has_twin_trunks and size // count <= _MOST_STEPS_TO_SPLIT:
                team, models = self._teams_for(length).team_of(2, True), (self._policy_alone, self._value_alone)
            team.run(updates.estimate, self._model, steps, outcomes)
            minibatches = updates.Minibatches(orders, count, 1 if length else LANES, normalize, max_kl)
            metrics, taken = self._train(team, updates.train, models, steps, loss, minibatches)
        totals, (values, corrections, advantages, _) = team.totals(), steps.estimates
        if plan:
            metrics |= zip(MINIBATCH_TAGS, (totals[stages.APPROX_KL], totals[stages.CLIP_FRACTION], taken), strict=True)
        metrics["train/loss_value"] = totals[stages.VALUE_LOSS]
        return metrics | estimate_metrics(values, values + corrections, advantages)

    def _train(self, team: ThreadTeam, kernel: Callable[..., Any], *inputs: Any) -> tuple[dict[str, Any], int]:
        """Run a kernel that trains. Return the metrics of its last gradient step, and the number of steps it took."""
        optimizer = self._optimizer()
        steps_before = optimizer.steps.item(0)
        total, norm = team.run(kernel, *inputs, optimizer)
        if (lock := self.gradient_step.lock) is not None:
            with lock:
                total, norm = team.run(deferred_step, optimizer._replace(is_deferred=False))
        require_finite(total, norm)
        totals = team.totals()
        metrics = self.loss_metrics(totals[LOSS], totals[stages.POLICY_LOSS], totals[stages.ENTROPY])
        return metrics | {"train/grad_norm": norm}, optimizer.steps.item(0) - steps_before


def _are_alike(policy: Array, value: Array) -> bool:
    """Return whether two tables of layers take about equally long to train."""
    smaller, larger = sorted(int(layers["inputs"] @ layers["outputs"]) for layers in (policy, value))
    return larger <= 1.5 * smaller


def _estimator(estimator: GAE) -> stages.Estimator:
    return stages.Estimator(estimator.kernel, _settings(estimator), estimator.gamma)


def _settings(part: GAE | PolicyGradient) -> Array:
    return np.array([*vars(part).values()], np.float64)


@lru_cache(maxsize=4)
def _backwards_by_env(size: int, width: int) -> Array:
    """Return the order in which a rollout's advantages are estimated, as `Outcomes.order` describes it."""
    return np.arange(size).reshape(-1, width)[::-1].T.flatten()


def _checked(array: Array, shape: Any, dtype: Any = np.float32) -> Array:
    return np.ascontiguousarray(array, dtype).reshape(shape)
