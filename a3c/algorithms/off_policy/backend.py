"""The torch form of an off-policy algorithm's arithmetic, and the batches that it hands to `learn`."""

from typing import TYPE_CHECKING, NamedTuple

from gymnasium import spaces as gym_spaces
from torch import Tensor

from a3c.algorithms.base import Metrics
from a3c.algorithms.off_policy.n_step import Returns
from a3c.support.trees import Array

if TYPE_CHECKING:
    from a3c.algorithms.off_policy.base import OffPolicy


class ReplayBatch(NamedTuple):
    """N transitions drawn from the replay buffer, as tensors on the learner's device.

    Args:
        states: The observations as vectors [N, F], standardised if `model.normalize_observations` is set.
        actions: For Box actions, [N, A] in -1..1. For Discrete actions, their indices [N].
        next_states: The states that the actions led to. At an episode's end, that is its last one.
        rewards: The rewards [N], scaled as `reward.*` says.
        discounts: The discounts [N]: 0 after a termination, and else `loss.gamma`, so that a time limit bootstraps.
            With `n_steps`, the last three fields span that many steps, and the target is formed in the same way.
    """

    states: Tensor
    actions: Tensor
    next_states: Tensor
    rewards: Tensor
    discounts: Tensor


class Backend:
    """Does an off-policy algorithm's arithmetic in torch, through its `learn`. A compiled form subclasses it."""

    def __init__(self, algorithm: "OffPolicy") -> None:
        self.algorithm, self.policy = algorithm, algorithm.policy

    def update_moments(self, states: Array) -> None:
        """Merge new `states` into the policy's running statistics, if it has any."""
        if self.policy.moments is not None:
            self.policy.moments.update(self.policy.tensor(states))

    def learn(self, returns: Returns) -> Metrics:
        """Make one gradient update towards those `returns`."""
        return self.algorithm.learn(self.batch(returns))

    def batch(self, returns: Returns) -> ReplayBatch:
        replay, policy = self.algorithm.replay, self.policy
        rows = replay.spanning(returns.rows, returns.last_rows) if returns.transitions is None else returns.transitions
        states, actions, next_states, _, continues = replay.columns(rows, policy.device)
        actions = actions if self.algorithm.action_space is gym_spaces.Box else actions[:, 0].long()
        rewards, discounts = policy.tensor(returns.rewards), policy.tensor(returns.discounts) * continues[:, 0]
        return ReplayBatch(policy.normalize(states), actions, policy.normalize(next_states), rewards, discounts)

    def close(self) -> None:
        """End any threads that the backend started."""
