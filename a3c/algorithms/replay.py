"""Preallocated storage for past transitions."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c.errors import InputError
from a3c.resources import usable_memory
from a3c.trees import Array

_LARGE_BYTES = 2**22


class Ring:
    """The latest `capacity` rows. Rows are numbered from 0 as they come, and row n lies at n % capacity."""

    def __init__(self, capacity: int, shape: tuple[int, ...] = (), dtype: Any = np.float32) -> None:
        self.data = np.zeros((capacity, *shape), dtype)
        self.count = 0
        self.oldest = 0

    def __len__(self) -> int:
        return self.count - self.oldest

    def __getitem__(self, numbers: Array) -> Array:
        return self.data.take(numbers % len(self.data), 0)

    def numbers(self) -> Array:
        """Of the rows held, oldest first."""
        return np.arange(self.oldest, self.count)

    def extend(self, rows: Array) -> None:
        self.count += len(rows)
        self.oldest = max(self.oldest, self.count - len(self.data))
        kept = rows[-len(self.data) :]
        first = (self.count - len(kept)) % len(self.data)
        fitting = min(len(kept), len(self.data) - first)
        self.data[first : first + fitting], self.data[: len(kept) - fitting] = kept[:fitting], kept[fitting:]

    def state_dict(self) -> dict[str, Any]:
        """A large one is not copied, so save it before the next `extend`."""
        if len(self) * self.data[0].nbytes < _LARGE_BYTES:
            return {"rows": torch.from_numpy(self[self.numbers()]), "count": self.count}
        rows = self.data[self.oldest % len(self.data) :][: len(self)]
        later_rows = self.data[: len(self) - len(rows)]
        return {"rows": torch.from_numpy(rows), "later_rows": torch.from_numpy(later_rows), "count": self.count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Into any capacity."""
        parts = [state[name].numpy() for name in ("rows", "later_rows") if name in state]
        self.count = self.oldest = state["count"] - sum(map(len, parts))
        for rows in parts:
            self.extend(rows)


class Batch(NamedTuple):
    states: Tensor
    actions: Tensor
    next_states: Tensor
    rewards: Tensor
    continues: Tensor
    """0 where the episode terminated, else 1: a time limit is bootstrapped through."""


class Replay(Ring):
    """A transition is one row, in the order of `Batch`, so that a batch is one gather."""

    def __init__(self, capacity: int, state_size: int, action_size: int) -> None:
        self.state_size, self.input_size = state_size, state_size + action_size
        self._widths = [state_size, action_size, state_size, 1, 1]
        if (size := 4 * capacity * sum(self._widths)) > (limit := usable_memory()):
            needed, there_is = (f"{each / 2**30:,.1f} GB" for each in (size, limit))
            raise InputError(
                f"sac.buffer_size: {capacity:,} transitions need {needed}, and there is {there_is}; lower it"
            )
        super().__init__(capacity, (sum(self._widths),))

    def add(self, states: Array, actions: Array, next_states: Array, rewards: Array, terminated: Array) -> None:
        self.extend(np.concatenate([states, actions, next_states, rewards[:, None], ~terminated[:, None]], 1))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Random places in `data` that hold a transition."""
        places = (rng.random(count) * len(self)).astype(np.int64)  # several times quicker than `integers`
        return places if not self.oldest or len(self) == len(self.data) else (self.oldest + places) % len(self.data)

    def batch(self, places: Array, device: torch.device) -> Batch:
        rows = torch.from_numpy(self.data.take(places, 0)).to(device)
        states, actions, next_states, rewards, continues = rows.split_with_sizes(self._widths, 1)
        return Batch(states, actions, next_states, rewards[:, 0], continues[:, 0])

    def states(self, numbers: Array) -> Array:
        return self.data[numbers % len(self.data), : self.state_size]

    def inputs(self, numbers: Array) -> Array:
        """States and actions, side by side."""
        return self.data[numbers % len(self.data), : self.input_size]

    def rewards(self, numbers: Array) -> Array:
        rewards: Array = self.data[numbers % len(self.data), -2]
        return rewards

    def set_rewards(self, numbers: Array, rewards: Array) -> None:
        self.data[numbers % len(self.data), -2] = rewards
