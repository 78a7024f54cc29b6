"""The n-step returns of replayed transitions. They are summed as they are drawn, so n and gamma may change."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from a3c.algorithms.off_policy.replay import RingBuffer
from a3c.support.trees import Array


class Returns(NamedTuple):
    """N transitions of the replay buffer, each with the k steps that start at it. Each field has N entries."""

    rows: Array
    """The indices of the transitions, whose states and actions are valued."""
    last_rows: Array
    """The indices of their k-th steps, whose next states are bootstrapped from unless the episode terminated."""
    rewards: Array
    """The discounted sums of the k rewards."""
    discounts: Array
    """gamma to the power k."""


class NStepReturns:
    """Follows each transition for `steps` steps, or to the end of its episode or of its rollout if that is sooner.

    Ending at the rollout's end needs no knowledge of which env a later rollout came from, so it holds with any workers.
    """

    def __init__(self, capacity: int, steps: int, gamma: float) -> None:
        self._offsets = np.arange(steps)[:, None]
        self._powers = (gamma ** np.arange(steps + 1)).astype(np.float32)
        self.links = RingBuffer(capacity, (2,), np.int32)
        """For each row of the replay buffer: how many steps follow it, and how many rows apart they lie."""

    def add(self, done: Array, first_number: int) -> None:
        """Record the ends `done` [T, B] of a rollout, whose rows are numbered from `first_number` on."""
        if len(self._offsets) == 1:
            return
        if unlinked := first_number - self.links.count:  # those were stored while the run had one-step returns
            self.links.extend(np.broadcast_to(0, (unlinked, 2)))
        steps = np.arange(len(done))[:, None]
        ends = np.minimum.accumulate(np.where(done, steps, len(done) - 1)[::-1])[::-1]
        self.links.extend(np.column_stack([(ends - steps).ravel(), np.full(done.size, done.shape[1])]))

    def starting_at(self, rows: Array, rewards_at: Callable[[Array], Array]) -> Returns:
        """Return the returns of those `rows`. `rewards_at` gives the rewards to learn from, for any rows."""
        if len(self._offsets) == 1:
            return Returns(rows, rows, np.asarray(rewards_at(rows), np.float32), self._powers[1:].repeat(len(rows)))
        following, spacing = self.links.data.take(rows, 0).T
        offsets = np.minimum(self._offsets, following)
        chains = (rows + offsets * spacing) % len(self.links.data)
        weights = self._powers[:-1, None] * (offsets == self._offsets)
        rewards = (rewards_at(chains.ravel()).reshape(chains.shape) * weights).sum(0, dtype=np.float32)
        return Returns(rows, chains[-1], rewards, self._powers[offsets[-1] + 1])
