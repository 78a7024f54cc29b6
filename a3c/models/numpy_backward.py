"""Backpropagation by hand for the commonest model, an MLP with discrete actions.

With nets this small, autograd's bookkeeping costs more than the arithmetic. Arrays here are [features, N].
"""

import numpy as np
import torch
from torch import nn

from a3c.models.actor_critic import ActorCritic
from a3c.models.distributions import Categorical
from a3c.models.encoders import Flat
from a3c.models.numpy_forward import mirror, view
from a3c.trees import Array


class _Dense:
    """A linear layer and its activation. Its buffers are reused, because fresh ones would cost page faults."""

    def __init__(self, linear: nn.Module, activation: nn.Module | None, gradients: dict[int, Array]) -> None:
        assert isinstance(linear, nn.Linear)
        self.weight, self.bias = view(linear.weight), view(linear.bias)[:, None]
        self.weight_gradient, self.bias_gradient = gradients[id(linear.weight)], gradients[id(linear.bias)]
        self.tanh, self.relu = isinstance(activation, nn.Tanh), isinstance(activation, nn.ReLU)
        self.ones = np.ones(0, np.float32)

    def apply(self, inputs: Array, out: Array | None = None) -> Array:
        outputs: Array = np.matmul(self.weight, inputs, out=out)
        outputs += self.bias
        if self.tanh:
            np.tanh(outputs, out=outputs)
        elif self.relu:
            np.maximum(outputs, 0, out=outputs)
        return outputs

    def forward(self, inputs: Array) -> Array:
        if len(self.ones) != inputs.shape[1]:
            self.ones = np.ones(inputs.shape[1], np.float32)
            self.outputs = np.empty((len(self.weight), inputs.shape[1]), np.float32)
            self.input_gradient = np.empty(inputs.shape, np.float32)
        self.inputs = inputs
        return self.apply(inputs, self.outputs)

    def backward(self, gradient: Array, is_first: bool = False) -> Array:
        """Store the parameters' gradients and return the inputs'. Overwrites `gradient` and this layer's outputs."""
        if self.tanh:
            gradient *= np.subtract(1, np.square(self.outputs, out=self.outputs), out=self.outputs)
        elif self.relu:
            gradient *= self.outputs > 0
        np.matmul(gradient, self.inputs.T, out=self.weight_gradient)
        np.matmul(gradient, self.ones, out=self.bias_gradient)
        if not is_first:
            product = np.multiply if len(self.weight) == 1 else np.matmul  # an outer product, which BLAS does slowly
            product(self.weight.T, gradient, out=self.input_gradient)
        return self.input_gradient


class ManualMlp:
    """Reads the model's own memory, and writes the gradients of all its parameters into the flat `gradient`."""

    def __init__(self, model: ActorCritic) -> None:
        parameters = list(model.parameters())
        self.gradient = torch.zeros(sum(parameter.numel() for parameter in parameters))
        parts = self.gradient.split([parameter.numel() for parameter in parameters])
        gradients = {id(own): part.view_as(own).numpy() for own, part in zip(parameters, parts, strict=True)}
        prepare = mirror([model.normalizer.moments, model.policy_trunk.encoder])
        assert prepare is not None
        self._prepare = prepare
        self._trunks = [
            [_Dense(trunk.hidden[at], trunk.hidden[at + 1], gradients) for at in range(0, len(trunk.hidden), 2)]
            for trunk in model.trunks
        ]
        self._policy_head = _Dense(model.policy_head, None, gradients)
        self._value_head = _Dense(model.value_head, None, gradients)

    @staticmethod
    def supports(model: ActorCritic) -> bool:
        trunk = model.policy_trunk
        return (
            type(model) is ActorCritic
            and isinstance(model.distribution, Categorical)
            and isinstance(trunk.encoder, Flat)
            and trunk.recurrent is None
            and mirror(trunk.hidden) is not None
            and all(own.is_cpu and own.requires_grad for own in model.parameters())
        )

    def forward(self, observations: Array) -> tuple[Array, Array]:
        """Logits [K, N] and values [N] for observations [N, ...]. Both are valid until the next call."""
        features = [self._prepare(observations).T] * len(self._trunks)
        for index, trunk in enumerate(self._trunks):
            for layer in trunk:
                features[index] = layer.forward(features[index])
        return self._policy_head.forward(features[0]), self._value_head.forward(features[-1])[0]

    def values(self, observations: Array) -> Array:
        """Values that no gradient will be asked for."""
        features = self._prepare(observations).T
        for layer in (*self._trunks[-1], self._value_head):
            features = layer.apply(features)
        return features.ravel()

    def backward(self, logit_gradient: Array, value_gradient: Array) -> None:
        gradients = [self._policy_head.backward(logit_gradient), self._value_head.backward(value_gradient[None])]
        if len(self._trunks) == 1:
            gradients[0] += gradients.pop()
        for trunk, gradient in zip(self._trunks, gradients, strict=True):
            for layer in reversed(trunk):
                gradient = layer.backward(gradient, is_first=layer is trunk[0])
