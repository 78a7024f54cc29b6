"""The policy and value network."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from a3c.config.sections import ModelConfig
from a3c.experience import Rollout
from a3c.models.distributions import Gaussian, distribution_for
from a3c.models.encoders import build_encoder
from a3c.models.layers import initialized, mlp
from a3c.models.network import PolicyNetwork
from a3c.models.normalization import ObservationNormalizer, RunningMoments
from a3c.models.recurrent import Recurrent, pack_episodes
from a3c.trees import Array, Tree, map_tree, take
from a3c.vector.spaces import Spaces


class Unrolled(NamedTuple):
    """A rollout under the current weights. Tensors are [T * B], in time-major order, and carry gradients."""

    log_probs: Tensor
    entropies: Tensor
    values: Tensor
    next_values: Array
    """[T, B]: the value of what followed each step; at a truncation, of the final observation."""

    def arrays(self) -> tuple[Array, Array, Array]:
        """The log-probabilities, values and next values, without gradients."""
        return self.log_probs.numpy(force=True), self.values.numpy(force=True), self.next_values


def bootstrap_observations(rollout: Rollout) -> Tree:
    """Those that are valued but not trained on: the last row, then the truncated episodes' final ones."""
    return map_tree(
        lambda seen, final: np.concatenate([seen[-1], final[rollout.truncated]]),
        rollout.observations,
        rollout.final_observations,
    )


def following_values(rollout: Rollout, values: Array, bootstrap_values: Array) -> Array:
    """[T, B] from the steps' own values [T * B] and those of `bootstrap_observations`."""
    width = rollout.width
    following = np.concatenate([values[width:], bootstrap_values[:width]]).reshape(-1, width)
    following[rollout.truncated] = bootstrap_values[width:]
    return following


class Trunk(nn.Module):
    def __init__(self, space: Space[Any], config: ModelConfig) -> None:
        super().__init__()
        self.encoder, size = build_encoder(space, config)
        self.hidden = mlp(size, config.hidden, config.activation)
        size = config.hidden[-1] if config.hidden else size
        self.recurrent = Recurrent(config.recurrent, size, config.recurrent_size) if config.recurrent else None
        self.size = config.recurrent_size if config.recurrent else size

    def forward(self, observations: Tree) -> Tensor:
        """The features before the recurrent layer."""
        features: Tensor = self.hidden(self.encoder(observations))
        return features


class ActorCritic(PolicyNetwork):
    """Policy and value heads on one trunk or two. `config` is the `model` section of a config."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: ModelConfig | None = None,
        *,
        masked: bool = False,
    ) -> None:
        super().__init__()
        config = config or ModelConfig()
        self.spaces = Spaces(observation_space, action_space, masked)
        self.distribution = distribution_for(action_space)
        self.normalizer = ObservationNormalizer(observation_space, config.normalize_observations)
        self.return_moments = RunningMoments()
        self.policy_trunk = Trunk(observation_space, config)
        self.value_trunk = None if config.shared else Trunk(observation_space, config)
        head_size = self.distribution.head_size
        self.policy_head = initialized(nn.Linear(self.policy_trunk.size, head_size), gain=0.01)
        self.value_head = initialized(nn.Linear(self.policy_trunk.size, 1), gain=1.0)
        is_gaussian = isinstance(self.distribution, Gaussian)
        self.log_std = nn.Parameter(torch.full((head_size,), config.log_std_init)) if is_gaussian else None
        self.state_size = sum(trunk.recurrent.state_size for trunk in self.trunks if trunk.recurrent)

    @property
    def trunks(self) -> list[Trunk]:
        return [trunk for trunk in (self.policy_trunk, self.value_trunk) if trunk is not None]

    def forward(self, observations: Tree, state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """One step for N observations: the policy's outputs [N, K], the values [N] and the next state [N, S]."""
        inputs = self.normalizer(observations)
        features = [trunk(inputs) for trunk in self.trunks]
        if state is None:
            state = features[0].new_zeros(len(features[0]), self.state_size)
        if self.state_size:
            following = []
            for index, (trunk, own_state) in enumerate(zip(self.trunks, state.chunk(len(features), 1), strict=True)):
                assert trunk.recurrent is not None
                outputs, own_state = trunk.recurrent(features[index][None], own_state)
                features[index] = outputs[0]
                following.append(own_state)
            state = torch.cat(following, 1)
        return self._policy(features[0]), self._value(features[-1]), state

    def _has_own_forward(self) -> bool:
        """If so, everything must go through it, and no part of the network may be run alone to save time."""
        is_overridden = getattr(self.forward, "__func__", None) is not ActorCritic.forward
        return is_overridden or bool(self._forward_hooks or self._forward_pre_hooks)

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        # A recurrent value trunk runs too, because the learner starts from its state.
        if self.state_size or self._has_own_forward():
            outputs, _, state = self(observations, state)
            return outputs, state
        return self._policy(self.policy_trunk(self.normalizer(observations))), state

    def score(self, observations: Tree, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities, entropies and values of independent rows, for a model that is not recurrent."""
        outputs, values, _ = self(observations)
        return *self.distribution.log_prob_and_entropy(outputs, actions, masks), values

    def unroll(self, rollout: Rollout) -> Unrolled:
        observations = self.rows(take(rollout.observations, slice(-1)))
        ends = map_tree(self.tensor, bootstrap_observations(rollout))
        if not self.state_size:
            outputs, values, _ = self(observations)
            end_values = self._values_alone(ends)
        elif self._has_own_forward():
            outputs, values, end_values = self._step_through(rollout)
        else:
            features = self._unroll_trunks(rollout, observations, ends)
            outputs = self._policy(features[0][: rollout.size])
            values, end_values = self._value(features[-1]).tensor_split([rollout.size])
        actions, masks = self.rows(rollout.actions), self.rows(rollout.action_masks)
        next_values = following_values(rollout, values.numpy(force=True), end_values.numpy(force=True))
        return Unrolled(*self.distribution.log_prob_and_entropy(outputs, actions, masks), values, next_values)

    @torch.no_grad()
    def _values_alone(self, observations: Tree) -> Tensor:
        if self._has_own_forward():
            values: Tensor = self(observations)[1]
            return values
        return self._value(self.trunks[-1](self.normalizer(observations)))

    def _step_through(self, rollout: Rollout) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs and values of a recurrent model, and the values of the `bootstrap_observations`."""

        def seen(observations: Tree, index: Any) -> Tree:
            return map_tree(self.tensor, take(observations, index))

        state, outputs, values, final_values = self.tensor(rollout.initial_state), [], [], []
        for step, (done, truncated) in enumerate(zip(rollout.done, rollout.truncated, strict=True)):
            step_outputs, step_values, state = self(seen(rollout.observations, step), state)
            outputs.append(step_outputs)
            values.append(step_values)
            if truncated.any():
                finals = seen(rollout.final_observations, (step, truncated))
                final_values.append(self(finals, state[self.tensor(truncated)])[1])
            state = state * self.tensor(~done)[:, None]
        last_values = self(seen(rollout.observations, -1), state)[1]
        return torch.cat(outputs), torch.cat(values), torch.cat([last_values, *final_values])

    def _unroll_trunks(self, rollout: Rollout, observations: Tree, ends: Tree) -> list[Tensor]:
        packing = pack_episodes(rollout.done, rollout.truncated)
        observations, ends = self.normalizer(observations), self.normalizer(ends)
        features = []
        for trunk, state in zip(
            self.trunks, self.tensor(rollout.initial_state).chunk(len(self.trunks), 1), strict=True
        ):
            assert trunk.recurrent is not None
            with torch.no_grad():
                end_rows = trunk(ends)
            features.append(trunk.recurrent.unroll(torch.cat([trunk(observations), end_rows]), state, packing))
        return features

    def _policy(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.policy_head(features)
        return outputs if self.log_std is None else torch.cat([outputs, self.log_std.expand_as(outputs)], 1)

    def _value(self, features: Tensor) -> Tensor:
        values: Tensor = self.value_head(features)
        return values.squeeze(1)
