"""Episodes laid end to end, which is how a teacher's steps are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from a3c.experience import Rollout
from a3c.support.trees import Array, Tree, leaves, map_tree, take


@dataclass(frozen=True)
class Episodes:
    """N steps of E episodes, in the form in which a `Rollout` holds them.

    Args:
        observations: [N, ...]. Those from which the actions were chosen.
        actions: [N, ...], as the policy would have drawn them.
        masks: [N, choices], or None if the env gives no masks.
        rewards: [N], or None if the steps are good only for cloning.
        terminated: [N]. True where an episode reached a terminal state.
        done: [N]. True at each episode's last step, and so at the very last.
        final_observations: [E, ...]. The observation that each episode ended with.
    """

    observations: Tree
    actions: Array
    masks: Array | None
    rewards: Array | None
    terminated: Array
    done: Array
    final_observations: Tree

    def __len__(self) -> int:
        return len(self.done)

    @cached_property
    def numbers(self) -> Array:
        """[N]. The number of each step's episode."""
        numbers: Array = self.done.cumsum() - self.done
        return numbers

    @property
    def longest(self) -> int:
        return int(np.bincount(self.numbers).max())

    def labelled(self, actions: Array) -> "Episodes":
        """Return these steps with `actions` in place of those that were taken, which the rewards belonged to."""
        return replace(self, actions=actions, rewards=None)

    @staticmethod
    def join(parts: Sequence["Episodes"]) -> "Episodes":
        return Episodes(**map_tree(lambda *arrays: np.concatenate(arrays), *(part._arrays() for part in parts)))

    def rollout(self, steps: Array, initial_state: Array) -> Rollout:
        """Return the rollout whose columns are runs of consecutive `steps` [T, B]. Step 0 follows the last."""
        return Rollout(
            observations=take(self.observations, np.concatenate([steps, steps[-1:] + 1]) % len(self)),
            final_observations=take(self.final_observations, self.numbers[steps]),
            actions=self.actions[steps],
            log_probs=np.zeros(steps.shape, np.float32),
            rewards=np.zeros(steps.shape, np.float32) if self.rewards is None else self.rewards[steps],
            terminated=self.terminated[steps],
            truncated=self.done[steps] & ~self.terminated[steps],
            action_masks=take(self.masks, steps),
            initial_state=initial_state,
            episode_starts=self.done[steps[0] - 1],
            versions=np.zeros(steps.shape[1], np.int64),
        )

    def sample(self, most_bytes: int, rng: np.random.Generator) -> "Episodes":
        """Return as many of the episodes, in a random order, as take about `most_bytes`. The last may be cut short."""
        count = len(self) * most_bytes // sum(array.nbytes for array in leaves(self._arrays()))
        steps = np.argsort(rng.permutation(self.numbers[-1] + 1)[self.numbers], stable=True)[: max(count, 1)]
        kept = take(self._arrays() | {"final_observations": None}, steps)
        kept["done"][-1] = True
        kept["final_observations"] = take(self.final_observations, self.numbers[steps][kept["done"]])
        return Episodes(**kept)

    def state_dict(self) -> dict[str, Any]:
        return dict(map_tree(torch.from_numpy, self._arrays()))

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Episodes":
        return cls(**map_tree(torch.Tensor.numpy, state))

    def _arrays(self) -> dict[str, Tree]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
