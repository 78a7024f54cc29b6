"""The networks of off-policy algorithms, and the ways in which their policies explore."""

import math

import numpy as np
import torch
from gymnasium import spaces as gym_spaces
from torch import Tensor, nn

from a3c.config.sections import ModelConfig
from a3c.errors import InputError
from a3c.models.distributions import MASKED_LOGIT, Categorical, Gaussian
from a3c.models.encoders import Flat, build_encoder
from a3c.models.network import PolicyNetwork
from a3c.models.normalization import RunningMoments
from a3c.models.stacked import StackedMLP
from a3c.support.trees import Array, Tree
from a3c.vector.actions import is_continuous
from a3c.vector.spaces import Spaces, bounded_axes, has_image, lists_in


class ClippedGaussian(Gaussian):
    """A Gaussian whose samples are clipped to -1..1.

    Its inputs are means, log standard deviations, and one column that is not 0 while actions are to be uniform.
    """

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        if outputs[0, -1]:
            uniform = torch.from_numpy(noise / math.sqrt(2)).erf().numpy()
            return uniform, np.full(len(outputs), -self.head_size * math.log(2))
        return self.bound(*super().from_noise(outputs[:, :-1], masks, noise))

    def bound(self, samples: Array, log_probs: Array) -> tuple[Array, Array]:
        """Turn the Gaussian's samples and their log-densities into those of actions in -1..1."""
        return samples.clip(-1, 1), log_probs

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return outputs[:, : self.head_size]


class EpsilonGreedy(Categorical):
    """Takes the allowed action of the highest value, or with the probability epsilon any allowed action.

    Its inputs are the actions' values, epsilon, and one column that is 1 while actions are to be uniform.
    """

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        values, epsilon = outputs[:, : self.head_size], outputs[:, self.head_size :].sum(1).clip(max=1)
        allowed = np.ones(values.shape, np.bool_) if masks is None else masks
        best, count, uniform = np.where(allowed, values, MASKED_LOGIT).argmax(1), allowed.sum(1), noise[:, 0]
        # The noise alone decides on a random action, so noise that is held repeats that action.
        rank = (uniform / np.maximum(epsilon, uniform + 1e-12) * count).astype(np.int64)
        actions = np.where(uniform < epsilon, (allowed.cumsum(1) > rank[:, None]).argmax(1), best)
        # A value that is not finite must show in the log-probability.
        return actions, np.log(epsilon / count + (1 - epsilon) * (actions == best)) + (0 * values).sum(1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        probabilities = self.probabilities(outputs, masks)
        return probabilities.gather(1, actions[:, None])[:, 0].log(), torch.special.entr(probabilities).sum(1)

    def probabilities(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        epsilon = outputs[:, self.head_size :].sum(1, keepdim=True).clamp(max=1)
        uniform = super().probabilities(torch.zeros_like(outputs[:, : self.head_size]), masks)
        return epsilon * uniform + (1 - epsilon) * nn.functional.one_hot(self.mode(outputs, masks), self.head_size)

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return super().mode(outputs[:, : self.head_size], masks)


class OffPolicyNetwork(PolicyNetwork):
    """What `OffPolicy` needs of a policy: states that can be stored, their running statistics, and a warm-up switch.

    A state is an observation as one vector of `state_features` floats, in which categories are one-hot.
    """

    body: nn.Module
    """All the trainable layers. They read normalised states."""
    acts_randomly: Tensor
    """It is 1 during the warm-up, and then 0. A buffer reaches the workers with the weights."""
    noise_steps: Tensor
    """The most steps for which a worker holds its exploration noise."""

    def __init__(self, spaces: Spaces, config: ModelConfig) -> None:
        super().__init__(spaces)
        _check_supported(spaces, config)
        self.encoder, self.state_features = build_encoder(spaces.observation, config)
        moments = RunningMoments((self.state_features,), config.normalize_epsilon, config.normalize_sparse)
        self.moments = moments if config.normalize_observations else None
        self.action_size = self.distribution.head_size
        self.register_buffer("acts_randomly", torch.zeros(()), persistent=False)
        self.register_buffer("noise_steps", torch.ones(()), persistent=False)

    def longest_hold(self) -> int:
        return int(self.noise_steps.item())

    def make_mlp(self, outputs: int, config: ModelConfig) -> StackedMLP:
        return StackedMLP(1, [self.state_features, *config.hidden, outputs], config.activation)

    def encode(self, observations: Tree) -> Array:
        """Turn observations [T, B, ...] into states [T * B, F]. The encoder has no weights, so they never go stale."""
        if type(self.encoder) is Flat:  # going through torch would cost a tenth of a small update
            return np.reshape(observations, (-1, self.state_features))
        states: Array = self.encoder(self.rows(observations)).numpy(force=True)
        return states

    def normalize(self, states: Tensor) -> Tensor:
        """Standardise `states` [N, F] by their running statistics, if `model.normalize_observations` is set."""
        return states if self.moments is None else self.moments.forward(states)


class ExploringNetwork(OffPolicyNetwork):
    """A deterministic policy that workers explore around."""

    exploration: Tensor
    """Epsilon for Discrete actions, or the standard deviation of the noise for Box actions."""

    def __init__(self, spaces: Spaces, config: ModelConfig) -> None:
        super().__init__(spaces, config)
        self.body = nn.Sequential(self.make_mlp(self.action_size, config), nn.Flatten(0, 1))
        self.register_buffer("exploration", torch.zeros(()))


class NoisyActor(ExploringNetwork):
    """Its `body` gives a Box action in -1..1, and workers add Gaussian noise."""

    def __init__(self, spaces: Spaces, config: ModelConfig) -> None:
        super().__init__(spaces, config)
        self.distribution = ClippedGaussian(spaces.action)
        self.body = nn.Sequential(*self.body.children(), nn.Tanh())

    def forward(self, observations: Tree) -> Tensor:
        actions: Tensor = self.body(self.normalize(self.encoder(observations)))
        log_std = self.exploration.clamp(1e-12).log().expand_as(actions)
        return torch.cat([actions, log_std, torch.ones_like(actions[:, :1]) * self.acts_randomly], 1)


class QNetwork(ExploringNetwork):
    """Its `body` gives the value of each Discrete action, and workers act epsilon-greedily."""

    def __init__(self, spaces: Spaces, config: ModelConfig) -> None:
        super().__init__(spaces, config)
        assert isinstance(spaces.action, gym_spaces.Discrete)
        self.distribution = EpsilonGreedy(self.action_size, int(spaces.action.start))

    @staticmethod
    def layers_of(body: nn.Module) -> StackedMLP:
        """Return the MLP within a `body` as this class builds it, or within a copy of one."""
        mlp = next(body.children())
        assert isinstance(mlp, StackedMLP)
        return mlp

    def forward(self, observations: Tree) -> Tensor:
        values: Tensor = self.body(self.normalize(self.encoder(observations)))
        ones = torch.ones_like(values[:, :1])
        return torch.cat([values, ones * self.exploration, ones * self.acts_randomly], 1)


class Critics(StackedMLP):
    """M action-value networks. Calling it with states [N, F] and actions [N, A] gives their values [M, N]."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return super().forward(torch.cat(inputs, 1)).squeeze(2)


def _check_supported(spaces: Spaces, config: ModelConfig) -> None:
    if is_continuous(spaces.action) and not bounded_axes(spaces.action).all():
        raise InputError(f"off-policy algorithms need bounds on every action axis, and this env has {spaces.action}")
    if has_image(spaces.observation):
        raise InputError("off-policy algorithms do not learn from images; observe the env's state, or use ppo")
    if lists_in(spaces.observation):
        raise InputError("off-policy algorithms do not read lists; use ppo, or env.arrays_only=true to leave them out")
    if config.grid_filters:
        raise InputError("model.grid_filters: off-policy algorithms build their own MLPs; set it to 0")
    for key in ("recurrent", "encoder", "network"):
        if getattr(config, key) is not None:
            raise InputError(f"model.{key}: off-policy algorithms build their own MLPs; set it to null")
