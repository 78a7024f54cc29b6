"""Preallocated storage for past transitions."""

from concurrent.futures import Future, wait
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.errors import InputError
from a3c.support.resources import usable_memory
from a3c.support.trees import Array

_LARGE_BYTES = 2**22
_COPIED_SHARE = 0.05
"""The share of a large buffer that a checkpoint copies: the oldest rows, which training overwrites first."""


class RingBuffer:
    """Holds the latest `capacity` rows, and can be saved in the background as a `LargeBuffer`.

    Rows are numbered from 0 as they arrive, and row number n lies at the index n % capacity of `data`. The methods that
    take `numbers` therefore take indices too.
    """

    def __init__(self, capacity: int, shape: tuple[int, ...] = (), dtype: Any = np.float32) -> None:
        self.data = np.zeros((capacity, *shape), dtype)
        self.count = 0
        """How many rows have ever been added."""
        self.oldest = 0
        """The number of the oldest row that is still held."""
        self.writing: Future[None] | None = None
        self._first_uncopied = 0

    def __len__(self) -> int:
        return self.count - self.oldest

    def __getitem__(self, numbers: Array) -> Array:
        return self.data.take(numbers % len(self.data), 0)

    def numbers(self) -> Array:
        """Return the numbers of the rows that are held, oldest first."""
        return np.arange(self.oldest, self.count)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` indices of stored rows, uniformly and with replacement."""
        indices = (rng.random(count) * len(self)).astype(np.int64)  # this is several times quicker than `integers`
        return indices if not self.oldest or len(self) == len(self.data) else (self.oldest + indices) % len(self.data)

    def extend(self, rows: Array) -> None:
        if self.count + len(rows) - len(self.data) > self._first_uncopied:
            self._wait_for_writer()
        self.count += len(rows)
        self.oldest = max(self.oldest, self.count - len(self.data))
        kept = rows[-len(self.data) :]
        first = (self.count - len(kept)) % len(self.data)
        fitting = min(len(kept), len(self.data) - first)
        self.data[first : first + fitting], self.data[: len(kept) - fitting] = kept[:fitting], kept[fitting:]

    def _wait_for_writer(self) -> None:
        if self.writing is not None:
            wait([self.writing])

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the rows. A large buffer copies only the oldest, and adds the rest as two views."""
        is_large = len(self) * self.data[0].nbytes >= _LARGE_BYTES
        self._first_uncopied = start = self.oldest + int(_COPIED_SHARE * len(self)) if is_large else self.count
        state = {"rows": torch.from_numpy(self[np.arange(self.oldest, start)]), "count": self.count}
        if is_large:
            unwrapped = self.data[start % len(self.data) :][: self.count - start]
            wrapped = self.data[: self.count - start - len(unwrapped)]
            state["later_rows"] = {0: torch.from_numpy(unwrapped), 1: torch.from_numpy(wrapped)}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the rows, or the latest of them if this buffer is smaller than the one that was saved."""
        parts = [rows.numpy() for rows in (state["rows"], *state.get("later_rows", {}).values())]
        self.count = self.oldest = state["count"] - sum(map(len, parts))
        for rows in parts:
            self.extend(rows)


class ReplayBuffer(RingBuffer):
    """Holds each transition as one row, so that drawing a batch is one gather.

    A row is the state, the action, the next state, the reward, and 0 if the episode terminated or else 1.
    `key` is the config key that set `capacity`, for the error if memory is too small.
    """

    def __init__(self, capacity: int, state_size: int, action_size: int, key: str) -> None:
        self.state_size, self.action_size, self.input_size = state_size, action_size, state_size + action_size
        self._widths = [state_size, action_size, state_size, 1, 1]
        if (size := 4 * capacity * sum(self._widths)) > (limit := usable_memory()):
            needed, there_is = (f"{each / 2**30:,.1f} GB" for each in (size, limit))
            raise InputError(f"{key}: {capacity:,} transitions need {needed}, and there is {there_is}; lower it")
        super().__init__(capacity, (sum(self._widths),))

    def add(self, states: Array, actions: Array, next_states: Array, rewards: Array, terminated: Array) -> None:
        self.extend(np.concatenate([states, actions, next_states, rewards[:, None], ~terminated[:, None]], 1))

    def spanning(self, indices: Array, last_indices: Array) -> Array:
        """Return new rows that have the states and actions of `indices`, and all else of `last_indices`."""
        rows = self.data.take(last_indices, 0)
        rows[:, : self.input_size] = self.data.take(indices, 0)[:, : self.input_size]
        return rows

    def columns(self, rows: Array, device: torch.device) -> tuple[Tensor, ...]:
        """Return the five parts of `rows`, each as a tensor [N, width] on `device`."""
        return torch.from_numpy(rows).to(device).split_with_sizes(self._widths, 1)

    def next_states(self, numbers: Array) -> Array:
        return self[numbers][:, self.input_size : -2]

    def states(self, numbers: Array) -> Array:
        return self.data[numbers % len(self.data), : self.state_size]

    def inputs(self, numbers: Array) -> Array:
        """Return the states and the actions side by side, as a critic or a reward model reads them."""
        return self.data[numbers % len(self.data), : self.input_size]

    def actions(self, numbers: Array) -> Array:
        return self.data[numbers % len(self.data), self.state_size : self.input_size]

    def terminated(self, numbers: Array) -> Array:
        terminated: Array = self.data[numbers % len(self.data), -1] == 0
        return terminated

    def rewards(self, numbers: Array) -> Array:
        rewards: Array = self.data[numbers % len(self.data), -2]
        return rewards

    def set_rewards(self, numbers: Array, rewards: Array) -> None:
        self._wait_for_writer()
        self.data[numbers % len(self.data), -2] = rewards
