"""Learn from real steps what a goal does to the reward and to the episode, where the env's functions do not say."""

from typing import Any

import numpy as np

from a3c.support.trees import Array

_EXPLAINED_SHARE = 0.5
_ROUNDING = 1e-10


class GoalEffects:
    """Compares what really happened in a step with its *computed* reward, which is that of `compute_reward`.

    Args:
        has_terminations: Whether the env has `compute_terminated`.
    """

    def __init__(self, has_terminations: bool) -> None:
        self._has_terminations = has_terminations
        self._sums = np.zeros((3, 3))
        """The sums of the products of 1, the computed reward, and the rest of the real reward."""
        self._best_going_on = self._best_ending = -np.inf
        self._worst = np.inf

    def add(self, real: Array, computed: Array, terminated: Array, computed_ends: Array) -> None:
        """Take account of real steps, with what the env's functions give for their own goals."""
        terms = np.column_stack([np.ones(len(real)), computed, real - computed])
        self._sums += terms.T @ terms
        self._best_going_on = float(computed[~terminated].max(initial=self._best_going_on))
        self._best_ending = float(computed[terminated & ~computed_ends].max(initial=self._best_ending))
        self._worst = float(computed.min(initial=self._worst))

    @property
    def slope(self) -> float:
        """How far the real reward moves with the computed one.

        It is 1 if the rest of the reward is a cost that has little to do with the goal. Where that rest mostly follows
        the computed reward, as when `step` scales it or adds a bonus, the slope is that of a linear regression.
        """
        moments = self._sums / max(self._sums[0, 0], 1)
        (computed, both), (_, rest) = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        has_varied = min(computed, rest) > _ROUNDING * max(moments[1, 1], moments[2, 2])
        return float(1 + both / computed) if has_varied and both**2 > _EXPLAINED_SHARE * computed * rest else 1.0

    def ends(self, computed: Array, computed_ends: Array) -> Array:
        """Return where a step's goal ends its episode.

        Many envs end at the goal and have no `compute_terminated`. That shows in computed rewards which only ever
        came with a termination. Until such an env's first success, its episodes are taken to end at the goal too.
        """
        is_unknown = not self._has_terminations and self._worst == self._best_going_on
        ends_at_goal = self._best_ending > self._best_going_on or is_unknown
        return computed_ends | (computed > self._best_going_on) if ends_at_goal else computed_ends

    def state_dict(self) -> dict[str, Any]:
        return {"sums": self._sums.tolist(), "extremes": [self._best_going_on, self._best_ending, self._worst]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums = np.array(state["sums"])
        self._best_going_on, self._best_ending, self._worst = state["extremes"]
