"""The common layers again in NumPy, where a worker's small batches cost a fraction of torch's call overhead.

The functions read the modules' own memory, so they follow in-place changes of the weights.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from torch import Tensor, nn

from a3c.models.encoders import Flat
from a3c.models.normalization import CLIP, EPSILON, RunningMoments
from a3c.models.recurrent import Recurrent
from a3c.trees import Array


def view(tensor: Tensor) -> Array:
    return tensor.detach().numpy()


def mirror(modules: Iterable[nn.Module | None]) -> Callable[[Array], Array] | None:
    """`modules` applied in turn, or None if one of them has no NumPy form."""
    functions: list[Callable[[Array], Array]] = []
    for module in modules:
        if isinstance(module, nn.Linear):
            functions.append(partial(_linear, view(module.weight).T, view(module.bias)))
        elif isinstance(module, nn.Tanh):
            functions.append(np.tanh)
        elif isinstance(module, nn.ReLU):
            functions.append(partial(np.maximum, np.float32(0)))
        elif isinstance(module, Flat):
            functions.append(lambda inputs: inputs.reshape(len(inputs), -1))
        elif type(module) is RunningMoments:
            functions.append(partial(_standardize, view(module.mean), view(module.variance)))
        elif module is not None:
            return None

    def forward(values: Array) -> Array:
        for function in functions:
            values = function(values)
        return values

    return forward


def mirror_recurrent(module: Recurrent) -> Callable[[Array, Array], tuple[Array, Array]]:
    """One step: features and state give the output and the next state."""
    input_weight, state_weight, input_bias, state_bias = map(view, module.rnn.parameters())
    size = module.rnn.hidden_size

    def lstm(features: Array, state: Array) -> tuple[Array, Array]:
        gates = features @ input_weight.T
        gates += state[:, :size] @ state_weight.T
        gates += input_bias + state_bias
        candidate, opened = np.tanh(gates[:, 2 * size : 3 * size]), _sigmoid(gates)
        cell = opened[:, size : 2 * size] * state[:, size:] + opened[:, :size] * candidate
        output = opened[:, 3 * size :] * np.tanh(cell)
        return output, np.concatenate([output, cell], 1)

    def gru(features: Array, state: Array) -> tuple[Array, Array]:
        from_input = _linear(input_weight.T, input_bias, features)
        from_state = _linear(state_weight.T, state_bias, state)
        opened = _sigmoid(from_input[:, : 2 * size] + from_state[:, : 2 * size])
        candidate = np.tanh(from_input[:, 2 * size :] + opened[:, :size] * from_state[:, 2 * size :])
        output = candidate + opened[:, size:] * (state - candidate)
        return output, output

    return lstm if isinstance(module.rnn, nn.LSTM) else gru


def _linear(weight: Array, bias: Array, inputs: Array) -> Array:
    outputs: Array = inputs @ weight
    outputs += bias
    return outputs


def _standardize(mean: Array, variance: Array, inputs: Array) -> Array:
    outputs: Array = np.minimum(np.maximum((inputs - mean) / np.sqrt(variance + EPSILON), -CLIP), CLIP)
    return outputs


def _sigmoid(inputs: Array) -> Array:
    outputs: Array = np.tanh(inputs * 0.5)
    outputs *= 0.5
    outputs += 0.5
    return outputs
