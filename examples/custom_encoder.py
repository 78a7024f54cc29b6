"""An encoder of your own. From the repository's root:

python main.py --config a2c_cartpole model.encoder=examples.custom_encoder:Residual model.encoder_kwargs.width=32
"""

import math

import gymnasium as gym
from torch import Tensor, nn


class Residual(nn.Module):
    """Maps a batch of observations to features [N, width]. The layers of `model.hidden` follow it."""

    def __init__(self, observation_space: gym.spaces.Box, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(math.prod(observation_space.shape), width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, observations: Tensor) -> Tensor:
        features = self.embed(observations.flatten(1))
        outputs: Tensor = features + self.block(features)
        return outputs
