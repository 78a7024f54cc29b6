"""The policy and value network."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from a3c.config.sections import ModelConfig
from a3c.environments.spaces import Spaces
from a3c.experience import Rollout
from a3c.models.distributions import Gaussian, distribution_for
from a3c.models.encoders import build_encoder
from a3c.models.layers import initialized, mlp
from a3c.models.network import ArrayForward, PolicyNetwork
from a3c.models.normalization import ObservationNormalizer, RunningMoments
from a3c.models.numpy_forward import mirror, mirror_recurrent, view
from a3c.models.recurrent import Recurrent, pack_episodes
from a3c.trees import Array, Tree, map_tree, take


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
        features: Tensor = self.encoder(observations)
        for layer in self.hidden:
            features = layer.forward(features)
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
        self.trunks = [trunk for trunk in (self.policy_trunk, self.value_trunk) if trunk is not None]
        self.state_size = sum(trunk.recurrent.state_size for trunk in self.trunks if trunk.recurrent)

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

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.state_size:
            return self._policy(self.policy_trunk(self.normalizer(observations))), state
        # The value trunk runs too, because the learner starts from its state.
        outputs, _, state = self.forward(observations, state)
        return outputs, state

    def score(self, observations: Tree, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities, entropies and values of independent rows, for a model that is not recurrent."""
        inputs = self.normalizer.forward(observations)
        features = [trunk.forward(inputs) for trunk in self.trunks]
        scores = self.distribution.log_prob_and_entropy(self._policy(features[0]), actions, masks)
        return *scores, self._value(features[-1])

    def unroll(self, rollout: Rollout) -> Unrolled:
        observations = self.rows(take(rollout.observations, slice(-1)))
        actions, masks = self.rows(rollout.actions), self.rows(rollout.action_masks)
        ends = map_tree(self.tensor, bootstrap_observations(rollout))
        if self.state_size:
            features = self._unroll_trunks(rollout, observations, ends)
            outputs = self._policy(features[0][: rollout.size])
            log_probs, entropies = self.distribution.log_prob_and_entropy(outputs, actions, masks)
            values, end_values = self._value(features[-1]).tensor_split([rollout.size])
        else:
            log_probs, entropies, values = self.score(observations, actions, masks)
            with torch.no_grad():
                end_values = self._value(self.trunks[-1].forward(self.normalizer.forward(ends)))
        next_values = following_values(rollout, values.numpy(force=True), end_values.numpy(force=True))
        return Unrolled(log_probs, entropies, values, next_values)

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
        outputs = self.policy_head.forward(features)
        return outputs if self.log_std is None else torch.cat([outputs, self.log_std.expand_as(outputs)], 1)

    def _value(self, features: Tensor) -> Tensor:
        return self.value_head.forward(features).squeeze(1)

    def array_forward(self) -> ArrayForward:
        trunks = self.trunks if self.state_size else self.trunks[:1]
        mirrors = [mirror([self.normalizer.moments, trunk.encoder, *trunk.hidden]) for trunk in trunks]
        bodies, head = [body for body in mirrors if body], mirror([self.policy_head])
        if len(bodies) < len(trunks) or head is None:
            return super().array_forward()
        cells = [mirror_recurrent(trunk.recurrent) for trunk in trunks if trunk.recurrent]
        log_std = None if self.log_std is None else view(self.log_std)
        size = self.state_size // len(trunks)

        def forward(observations: Array, state: Array) -> tuple[Array, Array]:
            if cells:
                stepped = [
                    cell(body(observations), state[:, index * size : (index + 1) * size])
                    for index, (cell, body) in enumerate(zip(cells, bodies, strict=True))
                ]
                outputs, state = head(stepped[0][0]), np.concatenate([own_state for _, own_state in stepped], 1)
            else:
                outputs = head(bodies[0](observations))
            if log_std is not None:
                outputs = np.concatenate([outputs, np.broadcast_to(log_std, outputs.shape)], 1)
            return outputs, state

        return forward
