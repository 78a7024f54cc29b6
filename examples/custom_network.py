"""A whole network of your own, and a term of your own in the loss. From the repository's root:

python main.py --config ppo_cartpole model.network=examples.custom_network:Net algo=examples.custom_network:CalmPPO
"""

from typing import Any

import gymnasium as gym
from torch import Tensor, nn

import a3c


class Net(nn.Module):
    def __init__(self, observation_space: gym.spaces.Box, action_space: "gym.spaces.Discrete[Any]") -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(observation_space.shape[0], 64), nn.LayerNorm(64), nn.Tanh())
        self.logits, self.value = nn.Linear(64, int(action_space.n)), nn.Linear(64, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(observations)
        return self.logits(features), self.value(features)


class CalmPPO(a3c.PPO):
    """Keeps the logits small."""

    class Settings(a3c.Settings):
        logit_penalty: float = 1e-4

    def extra_loss(self, batch: a3c.Scored) -> Tensor:
        return batch.outputs.square().mean().mul(self.settings.logit_penalty)
