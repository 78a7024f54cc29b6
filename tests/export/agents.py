"""Checkpoints to export, which need no training."""

import numpy as np
from gymnasium import spaces

import a3c
from a3c.algorithms import algorithm_class
from a3c.tracking.checkpoints import save_checkpoint, snapshot
from a3c.vector import Spaces

VECTOR = spaces.Box(-5, 5, (6,))
RANGES = spaces.Box(np.float32([10, -3]), np.float32([20, -1]))
MOVES = {"model.grid_filters": 4, "model.move_filters": 5}
NORMALIZED = {"model.normalize_observations": True}


def saved_agent(folder, observation, action, overrides, masked=False):
    """A checkpoint whose weights and statistics are far from their first values, so that its actions vary."""
    config = a3c.load_config(None, {"env.id": "unused", "model.hidden": [16], "model.recurrent_size": 8} | overrides)
    network = algorithm_class(config.algo).build_policy(config, Spaces(observation, action, masked))
    for name, tensor in network.state_dict().items():
        if name.endswith(("mean", "variance")):
            tensor.uniform_(0.5, 4)
        elif ("head" in name or ".score." in name) and "weight" in name:
            tensor.normal_()
            tensor -= tensor.mean(1, keepdim=True)
        elif "bias" in name:
            tensor.normal_(0, 0.05)
    save_checkpoint(path := folder / "agent.pt", snapshot(config, network, 0))
    return path
