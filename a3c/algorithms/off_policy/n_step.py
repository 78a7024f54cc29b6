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
    transitions: Array | None = None
    """Rows to learn from in place of the stored ones, as after relabelling. Each spans its k steps."""

    def part(self, entries: slice) -> "Returns":
        return Returns._make(None if field is None else field[entries] for field in self)

    def located(self, stored: Array) -> tuple[Array, Array, Array]:
        """Return the array that holds the transitions, given the buffer's, and their `rows` and `last_rows` in it."""
        if self.transitions is None:
            return stored, self.rows, self.last_rows
        places = np.arange(len(self.rows))
        return self.transitions, places, places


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
        chains, lengths = self.chains(rows)
        return Returns(rows, chains[-1], *self.discounted(rewards_at(chains.ravel()).reshape(chains.shape), lengths))

    def chains(self, rows: Array) -> tuple[Array, Array]:
        """Return the [n, N] rows that follow on from `rows`, and each chain's length. A short one repeats its last."""
        if len(self._offsets) == 1:
            return rows[None], np.ones(len(rows), np.int64)
        following, spacing = self.links.data.take(rows, 0).T
        offsets = np.minimum(self._offsets, following)
        return (rows + offsets * spacing) % len(self.links.data), offsets[-1] + 1

    def discounted(self, rewards: Array, lengths: Array) -> tuple[Array, Array]:
        """Return the discounted sums of the first `lengths` of `rewards` [n, N], and the discounts after them."""
        weights = self._powers[:-1, None] * (self._offsets < lengths)
        return (rewards * weights).sum(0, dtype=np.float32), self._powers[lengths]
