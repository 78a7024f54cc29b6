"""Draw minibatches from episodes: single steps, or for a recurrent model sequences with their first states."""

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.imitation.episodes import Episodes
from a3c.experience import Rollout
from a3c.models.actor_critic import ActorCritic
from a3c.models.network import PolicyNetwork
from a3c.support.trees import Array, map_tree, take
from a3c.vector.spaces import has_image

_STEPS, _IMAGES = 256, 64
_SEQUENCES, _SEQUENCE_STEPS = 8, 64
_LONGEST_BURN_IN = 256
_DRAWS_A_BURN_IN = 16  # one burn-in serves several minibatches, since a wide step costs little more than a narrow one


class Minibatches:
    """An endless supply of random minibatches of `episodes`, as `policy` takes them."""

    def __init__(self, policy: PolicyNetwork, episodes: Episodes, rng: np.random.Generator) -> None:
        self._policy, self.episodes, self._rng = policy, episodes, rng
        self.size = _IMAGES if has_image(policy.spaces.observation) else _STEPS
        self._burn_in = min(episodes.longest - 1, _LONGEST_BURN_IN) if policy.state_size else 0
        self._prepared: list[tuple[Array, Array]] = []

    def outputs(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the policy's outputs on a minibatch, with gradients, and that minibatch's actions and masks."""
        policy, episodes = self._policy, self.episodes
        if policy.state_size:
            assert isinstance(policy, ActorCritic)
            scored, _ = policy.unroll(rollout := self.rollout()[1])
            return scored.outputs, scored.actions, policy.rows(rollout.action_masks)
        steps = self._rng.integers(len(episodes), size=self.size)
        parts = episodes.observations, episodes.actions, episodes.masks
        observations, actions, masks = (map_tree(policy.tensor, take(part, steps)) for part in parts)
        return policy.policy_outputs(observations, policy.tensor(policy.initial_state(self.size)))[0], actions, masks

    def rollout(self) -> tuple[Array, Rollout]:
        """Return a minibatch's steps [T, B], and their rollout."""
        length, width = (_SEQUENCE_STEPS, _SEQUENCES) if self._policy.state_size else (1, self.size)
        if not self._prepared:
            starts = self._rng.integers(len(self.episodes), size=_DRAWS_A_BURN_IN * width)
            parts = (np.split(array, _DRAWS_A_BURN_IN) for array in (starts, self._states_at(starts)))
            self._prepared = list(zip(*parts, strict=True))
        return self._rollout_from(*self._prepared.pop(), length)

    def all_rollouts(self) -> list[tuple[Array, Rollout]]:
        """Return rollouts that cover every step, each with its steps [T, B]."""
        starts = np.arange(0, len(self.episodes), _SEQUENCE_STEPS)
        groups = np.array_split(starts, -(-len(starts) * 4 // self.size))
        return [self._rollout_from(group, self._states_at(group), _SEQUENCE_STEPS) for group in groups]

    def _rollout_from(self, starts: Array, states: Array, length: int) -> tuple[Array, Rollout]:
        steps = (starts + np.arange(length)[:, None]) % len(self.episodes)
        return steps, self.episodes.rollout(steps, states)

    @torch.no_grad()
    def _states_at(self, starts: Array) -> Array:
        """Return the recurrent states before those steps, by a burn-in on earlier ones (Kapturowski et al. 2019)."""
        policy, episodes = self._policy, self.episodes
        state = policy.tensor(policy.initial_state(len(starts)))
        for steps in (starts - np.arange(self._burn_in, 0, -1)[:, None]) % len(episodes):
            _, state = policy.policy_outputs(map_tree(policy.tensor, take(episodes.observations, steps)), state)
            state = state * policy.tensor(~episodes.done[steps])[:, None]
        return state.numpy(force=True)
