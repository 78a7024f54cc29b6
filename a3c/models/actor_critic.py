"""The policy and value network."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Dict
from torch import Tensor, nn

from a3c.config.sections import ModelConfig
from a3c.errors import InputError
from a3c.experience import Rollout
from a3c.models.board_moves import MoveScores, find_board
from a3c.models.encoders import Convolutions, build_encoder
from a3c.models.item_lists import Pointers
from a3c.models.layers import has_hooks, initialized, mlp
from a3c.models.network import PolicyNetwork
from a3c.models.normalization import ObservationNormalizer, RunningMoments
from a3c.models.precision import WideLinear
from a3c.models.recurrent import Recurrent, pack_episodes
from a3c.models.user_network import build_network, check_network
from a3c.support.trees import Array, Tree, map_tree, take
from a3c.vector.lists import ListSettings
from a3c.vector.spaces import CRITIC_KEY, Spaces, item_choices_in


class Scored(NamedTuple):
    """N transitions as the current weights see them. The last four fields carry gradients.

    Args:
        observations: [N, ...], as the env gave them.
        actions: [N, ...], as the policy drew them.
        outputs: [N, K]. The logits, or for Box actions the means and then the log standard deviations.
        log_probs: [N]. The log-probabilities of the actions.
        entropies: [N]. The entropies of the policy.
        values: [N]. The critic's values of the observations.
    """

    observations: Tree
    actions: Tensor
    outputs: Tensor
    log_probs: Tensor
    entropies: Tensor
    values: Tensor


def bootstrap_observations(rollout: Rollout) -> Tree:
    """Return the observations that need only a value: the last row, then truncated episodes' final ones."""
    return map_tree(
        lambda seen, final: np.concatenate([seen[-1], final[rollout.truncated]]),
        rollout.observations,
        rollout.final_observations,
    )


def next_values_of(rollout: Rollout, values: Array, bootstrap_values: Array) -> Array:
    """Return the value [T, B] after each step, from the steps' `values` [T * B] and the `bootstrap_values`."""
    width = rollout.width
    following = np.concatenate([values[width:], bootstrap_values[:width]]).reshape(-1, width)
    following[rollout.truncated] = bootstrap_values[width:]
    return following


class Encoded(NamedTuple):
    """The costly part of a trunk's forward pass on N observations."""

    features: Tensor
    """[N, F]: the encoder's outputs, with their gradients."""
    products: Tensor
    """[N, H]: the outputs of the wide layer that follows, without gradients. H is 0 if there is none."""


class Trunk(nn.Module):
    """An encoder, hidden layers and an optional recurrent layer. The policy and value heads sit on it."""

    def __init__(self, space: Space[Any], config: ModelConfig, widths: list[int]) -> None:
        super().__init__()
        self.encoder, size = build_encoder(space, config)
        convolutions = [module for module in self.encoder.modules() if isinstance(module, Convolutions)]
        self.hidden = mlp(size, widths, config.activation, WideLinear if convolutions else nn.Linear)
        if wide := self._wide_layer():
            wide.precision = convolutions[0].precision
        size = widths[-1] if widths else size
        self.recurrent = Recurrent(config.recurrent, size, config.recurrent_size) if config.recurrent else None
        self.size = config.recurrent_size if config.recurrent else size

    def forward(self, observations: Tree) -> Tensor:
        """Return the features that go into the recurrent layer, or into the heads if there is none."""
        features: Tensor = self.hidden(self.encoder(observations))
        return features

    def encode(self, observations: Tree) -> Encoded:
        """Run the first part of `forward`."""
        features, wide = self.encoder(observations), self._wide_layer()
        with torch.no_grad():
            return Encoded(features, wide(features) if wide else features[:, :0])

    def from_encoded(self, encoded: Encoded) -> Tensor:
        """Run the rest of `forward`. The wide layer's gradient then comes from one product over all N rows."""
        wide = self._wide_layer()
        features = wide.differentiable(*encoded) if wide else encoded.features
        for layer in list(self.hidden)[1:] if wide else [self.hidden]:
            features = layer(features)
        return features

    def _wide_layer(self) -> WideLinear | None:
        first = next(self.hidden.children(), None)
        return first if type(first) is WideLinear and not (has_hooks(first) or has_hooks(self.hidden)) else None


def _without_critics_part(space: Space[Any]) -> Space[Any]:
    return Dict(list(space.items())[:-1]) if isinstance(space, Dict) and list(space)[-1] == CRITIC_KEY else space


def _move_scores(observation: Space[Any], action: Space[Any], config: ModelConfig) -> MoveScores | None:
    if not (config.move_filters and config.convolves_grids):
        return None
    if (board := find_board(observation, action)) is None:
        raise InputError(f"model.move_filters: {action} has no action for each cell or column of a grid; set it to 0")
    return MoveScores(board, config.move_filters)


class ActorCritic(PolicyNetwork):
    """A policy head and a value head, on a shared trunk or on one each.

    Args:
        observation_space: The env's observation space.
        action_space: The env's action space.
        config: The `model` section of a config, which sets the layers. None gives the defaults.
        masked: Whether the env gives action masks.
        network: A module to use in place of the trunks and heads. It maps N observations to the policy's outputs [N, K]
            and the values [N].
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: ModelConfig | None = None,
        *,
        masked: bool = False,
        network: nn.Module | None = None,
    ) -> None:
        config = config or ModelConfig()
        lists = ListSettings.of(config)
        super().__init__(Spaces(*lists.apply(observation_space, action_space), masked))
        self.list_settings, head_size = lists, self.distribution.head_size
        observation_space = self.spaces.observation
        self.normalizer = ObservationNormalizer(observation_space, config)
        self.return_moments = RunningMoments()
        self.network = build_network(self.spaces, config) if network is None else network
        log_stds = self.distribution.gaussian_axes
        if self.network is None:
            self.policy_trunk = Trunk(_without_critics_part(observation_space), config, config.hidden)
            self.value_trunk = None if config.shared else Trunk(observation_space, config, config.value_widths)
            picks = item_choices_in(self.spaces.action)
            self.pointers = Pointers(self.spaces, self.distribution.heads, config.item_hidden) if picks else None
            outputs = head_size if self.pointers is None else sum(self.pointers.sizes)
            self.policy_head = initialized(nn.Linear(self.policy_trunk.size, outputs), gain=0.01)
            self.value_head = initialized(nn.Linear(self.trunks[-1].size, 1), gain=1.0)
            self.move_scores = _move_scores(_without_critics_part(observation_space), self.spaces.action, config)
            self.state_size = sum(trunk.recurrent.state_size for trunk in self.trunks if trunk.recurrent)
        elif check_network(self.network, self.spaces, self.distribution, config) > head_size:
            log_stds = 0
        self.log_std = nn.Parameter(torch.full((log_stds,), config.log_std_init)) if log_stds else None

    @property
    def trunks(self) -> list[Trunk]:
        return [trunk for trunk in (self.policy_trunk, self.value_trunk) if trunk is not None]

    @property
    def reads_inputs(self) -> bool:
        """Whether the policy's head reads the observations too, to score a list's items or a board's moves."""
        return self.network is None and not (self.pointers is None and self.move_scores is None)

    def forward(self, observations: Tree, state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the policy's outputs [N, K], the values [N] and the next state [N, S] for N observations."""
        inputs = self.normalizer(observations)
        if self.network is not None:
            outputs, values = self.network(inputs)
            return self._with_log_std(outputs), values.flatten(), outputs.new_zeros(outputs.shape[0], 0)
        return self._from_features([trunk(inputs) for trunk in self.trunks], state, inputs)

    def encode(self, observations: Tree) -> list[Encoded]:
        """Run the first part of `forward` on N observations, in each trunk."""
        inputs = self.normalizer(observations)
        return [trunk.encode(inputs) for trunk in self.trunks]

    def from_encoded(self, encoded: list[Encoded], state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Run the rest of `forward`, on the result of `encode`. The head must not be one that `reads_inputs`."""
        return self._from_features(self._hidden(encoded), state, None)

    def _hidden(self, encoded: list[Encoded]) -> list[Tensor]:
        return [trunk.from_encoded(own) for trunk, own in zip(self.trunks, encoded, strict=True)]

    def _from_features(
        self, features: list[Tensor], state: Tensor | None, inputs: Tree
    ) -> tuple[Tensor, Tensor, Tensor]:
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
        return self._policy(features[0], inputs), self._value(features[-1]), state

    def _has_own_forward(self) -> bool:
        """Return whether a user has changed `forward`. If so, no shortcut may run a part of it alone."""
        is_overridden = getattr(self.forward, "__func__", None) is not ActorCritic.forward
        return is_overridden or self.network is not None or bool(self._forward_hooks or self._forward_pre_hooks)

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        # A recurrent value trunk runs too, because the learner starts from its state.
        if self.state_size or self._has_own_forward():
            outputs, _, state = self(observations, state)
            return outputs, state
        inputs = self.normalizer(observations)
        return self._policy(self.policy_trunk(inputs), inputs), state

    def state_values(self, observations: Tree, state: Tensor) -> Tensor:
        values: Tensor = self(observations, state)[1]
        return values

    def score(self, observations: Tree, actions: Tensor, masks: Tensor | None) -> Scored:
        """Score `actions` in independent observations. The model must not be recurrent."""
        outputs, values, _ = self(observations)
        return self._scored(observations, actions, masks, outputs, values)

    def _scored(self, seen: Tree, actions: Tensor, masks: Tensor | None, outputs: Tensor, values: Tensor) -> Scored:
        return Scored(seen, actions, outputs, *self.distribution.log_prob_and_entropy(outputs, actions, masks), values)

    def unroll(self, rollout: Rollout, encoded: list[Encoded] | None = None) -> tuple[Scored, Array]:
        """Score the rollout's T * B steps in time-major order. Also returns the value [T, B] after each step.

        At a truncation, that is the value of the final observation. `encoded` is `encode` of those steps, if known.
        """
        observations = self.rows(take(rollout.observations, slice(-1)))
        ends = map_tree(self.tensor, bootstrap_observations(rollout))
        if not self.state_size:
            outputs, values, _ = self(observations) if encoded is None else self.from_encoded(encoded)
            end_values = self._values_alone(ends)
        elif self._has_own_forward():
            outputs, values, end_values = self._step_through(rollout)
        else:
            inputs = self.normalizer(observations) if encoded is None else None
            features = self._unroll_trunks(rollout, inputs, encoded, ends)
            outputs = self._policy(features[0][: rollout.size], inputs)
            values, end_values = self._value(features[-1]).tensor_split([rollout.size])
        actions, masks = self.rows(rollout.actions), self.rows(rollout.action_masks)
        next_values = next_values_of(rollout, values.numpy(force=True), end_values.numpy(force=True))
        return self._scored(observations, actions, masks, outputs, values), next_values

    @torch.no_grad()
    def _values_alone(self, observations: Tree) -> Tensor:
        if self._has_own_forward():
            values: Tensor = self(observations)[1]
            return values
        return self._value(self.trunks[-1](self.normalizer(observations)))

    def _step_through(self, rollout: Rollout) -> tuple[Tensor, Tensor, Tensor]:
        """Call `forward` step by step. Returns the outputs, the values, and the bootstrap values."""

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

    def _unroll_trunks(self, rollout: Rollout, inputs: Tree, encoded: list[Encoded] | None, ends: Tree) -> list[Tensor]:
        """Return each recurrent trunk's features for the rollout's steps, followed by those for `ends`."""
        packing = pack_episodes(rollout.done, rollout.truncated)
        rows = [trunk(inputs) for trunk in self.trunks] if encoded is None else self._hidden(encoded)
        ends, states = self.normalizer(ends), self.tensor(rollout.initial_state).chunk(len(self.trunks), 1)
        features = []
        for trunk, own_rows, state in zip(self.trunks, rows, states, strict=True):
            assert trunk.recurrent is not None
            with torch.no_grad():
                end_rows = trunk(ends)
            features.append(trunk.recurrent.unroll(torch.cat([own_rows, end_rows]), state, packing))
        return features

    def _policy(self, features: Tensor, inputs: Tree) -> Tensor:
        """Return the distribution's inputs. `inputs` are the normalised observations; see `reads_inputs`."""
        outputs = self.policy_head(features)
        for scoring in filter(None, (self.pointers, self.move_scores)):
            outputs = scoring(outputs, inputs)
        return self._with_log_std(outputs)

    def _with_log_std(self, outputs: Tensor) -> Tensor:
        return outputs if self.log_std is None else torch.cat([outputs, self.log_std.expand(outputs.shape[0], -1)], 1)

    def _value(self, features: Tensor) -> Tensor:
        values: Tensor = self.value_head(features)
        return values.squeeze(1)
