"""SAC's actor: a Gaussian squashed into the action range by tanh (Haarnoja et al., 2018)."""

import math

import numpy as np
import torch
from torch import Tensor

from a3c.config.sections import ModelConfig
from a3c.models.distributions import HALF_LOG_TWO_PI
from a3c.models.off_policy import ClippedGaussian, OffPolicyNetwork
from a3c.models.stacked import StackedMLP
from a3c.support.trees import Array, Tree
from a3c.vector.spaces import Spaces

# The log standard deviation is LOG_STD_MIDDLE + LOG_STD_RADIUS * tanh(output), so within -5..2.
LOG_STD_MIDDLE, LOG_STD_RADIUS = -1.5, 3.5
_LOG_TWO = math.log(2)


def squashed_log_prob(unsquashed: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
    """Return the log-density [N] of tanh(unsquashed), where unsquashed = mean + exp(log_std) * noise."""
    # log(1 - tanh(u)^2) = 2 (log 2 - log(e^u + e^-u)), which stays finite when tanh rounds to 1.
    terms = torch.logaddexp(unsquashed, -unsquashed).mul(2).sub(log_std).addcmul(noise, noise, value=-0.5)
    return terms.sum(1).sub(noise.shape[1] * (HALF_LOG_TWO_PI + 2 * _LOG_TWO))


class SquashedGaussian(ClippedGaussian):
    """A Gaussian whose samples are brought into -1..1 by tanh."""

    def bound(self, samples: Array, log_probs: Array) -> tuple[Array, Array]:
        return np.tanh(samples), log_probs + 2 * (np.logaddexp(samples, -samples) - _LOG_TWO).sum(1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the log-densities, and their negatives as estimates of the entropy, which has no closed form."""
        mean, log_std = outputs[:, :-1].chunk(2, 1)
        unsquashed = actions.clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        log_probs = squashed_log_prob(unsquashed, (unsquashed - mean) / log_std.exp(), log_std)
        return log_probs, -log_probs

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return outputs[:, : self.head_size].tanh()


class SquashedActor(OffPolicyNetwork):
    """An MLP that gives the mean and the spread of a squashed Gaussian for each axis of a Box action."""

    body: StackedMLP

    def __init__(self, spaces: Spaces, config: ModelConfig) -> None:
        super().__init__(spaces, config)
        self.distribution = SquashedGaussian(spaces.action)
        self.body = self.make_mlp(2 * self.action_size, config)

    def gaussian(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the means and log standard deviations before squashing, for normalised states."""
        mean, spread = self.body(states)[0].split(self.action_size, 1)
        return mean, LOG_STD_MIDDLE + LOG_STD_RADIUS * spread.tanh()

    def draw(self, states: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return actions [N, A] and their log-densities [N], reparameterised by standard normal `noise`."""
        mean, log_std = self.gaussian(states)
        unsquashed = mean + log_std.exp() * noise
        return unsquashed.tanh(), squashed_log_prob(unsquashed, noise, log_std)

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.gaussian(self.normalize(self.encoder(observations)))
        return torch.cat([mean, log_std, torch.ones_like(mean[:, :1]) * self.acts_randomly], 1), state
