"""PEBBLE's reward model through the kernels."""

from contextlib import closing
from typing import Any

import numpy as np
import torch

from a3c.algorithms.preferences.reward_model import RewardModel
from a3c.bindings.acting import Predictor
from a3c.bindings.inputs import plain_features
from a3c.bindings.layout import Layout, for_learning
from a3c.bindings.learning import Teams, kernel_optimizer
from a3c.kernels import reward_model as kernel
from a3c.kernels import tables
from a3c.models.gradient_step import require_finite
from a3c.support.trees import Array


class CompiledRewardModel(RewardModel):
    """Predicts and takes its gradient steps in the kernels, on the same weights and optimiser."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        networks, (members, inputs, _) = self.networks, self.networks.layers[0][0].shape
        layout = Layout(list(networks.parameters()))
        source, outputs = layout.reserve(inputs), [layout.reserve(1) for _ in range(members)]
        layers = []
        for member, output in enumerate(outputs):
            layout.rows = inputs + members  # they run one after another, so all can use the same hidden rows
            layout.stacked(networks, member, source, [(output, tables.TANH)])
            layers.append(for_learning(layout.take_layers()))
        self._layers = np.concatenate(layers)
        self._features, self._rows = plain_features(range(inputs)), layout.rows
        self._optimizer = kernel_optimizer(self.optimizer)
        self._predictor = Predictor(self._features, self._layers, self._optimizer().weights, layout.rows, members)

    def predict(self, inputs: Array) -> torch.Tensor:
        return torch.from_numpy(self._predictor(self._checked(inputs)).T)

    def step(self, pairs: Array, labels: Array, orders: Array) -> torch.Tensor:
        length, optimizer = 2 * pairs.shape[2], self._optimizer()
        batch = kernel.Preferences(self._checked(pairs), labels.astype(np.float32), np.ascontiguousarray(orders))
        logits, samples = np.zeros(orders.shape, np.float32), orders.shape[1] * length
        with closing(Teams(len(optimizer.weights), self._rows, length)) as teams:
            team = teams.fitting(samples, samples)
            loss, norm = team.run(kernel.update, self._features, self._layers, batch, optimizer, logits)
        require_finite(loss, norm, self.optimizer.name)
        return torch.from_numpy(logits)

    def _checked(self, inputs: Array) -> Array:
        return np.ascontiguousarray(inputs, np.float32).reshape(inputs.size // inputs.shape[-1], len(self._features))
