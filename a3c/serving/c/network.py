"""Write the C statements that compute a network's outputs from an observation."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from a3c.errors import InputError
from a3c.kernels import tables
from a3c.models.normalization import CLIP, has_varied
from a3c.serving.c.literals import number, table
from a3c.support.trees import Array

_ACTIVATIONS = {
    tables.IDENTITY: "policy_identity",
    tables.TANH: "policy_tanh",
    tables.RELU: "policy_relu",
    tables.ELU: "policy_elu",
    tables.LEAKY_RELU: "policy_leaky_relu",
}


class Tables(NamedTuple):
    """A network as `a3c.kernels.tables` describes it. Its outputs lie in the rows after the features."""

    features: Array
    layers: Array
    weights: Array
    fixed_categories: Mapping[int, int] = {}
    """The value of each Discrete input that the caller does not pass, by its column."""


class NetworkCode:
    """The code for the first `outputs` outputs. It leaves out all that they do not need, such as the critic.

    The code keeps the value of each input and neuron in one array, `values`.
    """

    def __init__(self, network: Tables, outputs: int) -> None:
        self._weights, self._first_output = network.weights, len(network.features)
        needed, layers = set(range(self._first_output, self._first_output + outputs)), []
        for layer in network.layers[::-1]:
            if needed.intersection(written := range(layer["target"], layer["target"] + layer["outputs"])):
                needed.update(written, *_rows_read_by(layer))
                layers.append(layer)
        self._places = {row: place for place, row in enumerate(sorted(needed))}
        self._matrices: dict[tuple[int, ...], str] = {}
        self.constants = ""
        """The definitions of the arrays that the statements read."""
        self.value_count, self.weight_count, self.state_size = len(needed), 0, 0
        self.statements = [
            *self._read(network.features, network.fixed_categories),
            *map(self._compute, reversed(layers)),
        ]

    def output(self, index: int) -> int:
        """Return the place of an output in `values`."""
        return self._places[self._first_output + index]

    def _read(self, features: Array, fixed: Mapping[int, int]) -> Iterator[str]:
        """Yield a loop for each kind of input, which fills their places from a table."""
        rows = [row for row in self._places if row < len(features) and features[row]["column"] != tables.NO_COLUMN]
        kinds: dict[tuple[str, str, str], list[str]] = {}
        for row in rows:
            feature, fields = features[row], [self._places[row], features[row]["column"]]
            if feature["column"] == tables.ZERO_COLUMN:
                kind = "padding", "", "0.0f"
            elif feature["column"] in fixed:
                kind, (on, off) = ("fixed", " float value;", "input->value"), self._on_and_off(feature)
                fields.append(number(on if feature["category"] == fixed[feature["column"]] else off))
            elif feature["is_one_hot"]:
                value = "observation[input->column] == input->category ? input->on : input->off"
                kind = "categories", " float category, on, off;", value
                fields += map(number, [feature["category"], *self._on_and_off(feature)])
            elif feature["is_standardized"]:
                value = "policy_standardize(observation[input->column], input->mean, input->scale)"
                kind = "standardized", " float mean, scale;", value
                fields += map(number, self._mean_and_scale(feature))
            else:
                kind = "plain", "", "observation[input->column]"
            kinds.setdefault(kind, []).append(f"{{{','.join(map(str, fields))}}}")
        for (name, further, value), entries in kinds.items():
            struct = f"struct policy_{name}_input"
            self.constants += table(f"{struct} {{ long place, column;{further} }} policy_{name}", entries)
            yield f"for (const {struct} *input = policy_{name}; input < policy_{name} + {len(entries)}; input++)"
            yield f"    values[input->place] = {value};"

    def _mean_and_scale(self, feature: Any) -> tuple[float, float]:
        mean, variance = self._finite(self._weights[[feature["mean"], feature["variance"]]]).tolist()
        return mean, has_varied(mean, variance, feature["epsilon"]) / (variance + feature["epsilon"]) ** 0.5

    def _on_and_off(self, feature: Any) -> Array:
        """Return the two values of a one-hot feature, which the off-policy networks standardise too."""
        mean, scale = self._mean_and_scale(feature) if feature["is_standardized"] else (0, 1)
        values: Array = np.clip((np.array([1, 0]) - mean) * scale, -CLIP, CLIP)
        return values

    def _compute(self, layer: Any) -> str:
        kind, inputs, outputs, target = layer["kind"], layer["inputs"], layer["outputs"], self._at(layer["target"])
        if kind in (tables.POOL, tables.POINTER):
            length = f"policy_length(values[{self._places[layer['lengths']]}], {layer['capacity']})"
            items = f"{self._at(layer['items'])}, {length}, {inputs}"
            if kind == tables.POOL:
                return f"policy_pool({items}, {target});"
            return f"policy_point({items}, {self._at(layer['source'])}, {target}, {outputs});"
        ends = f"{self._at(layer['source']) if inputs else 'observation'}, {inputs}, {target}, {outputs}"
        if kind == tables.DENSE:
            strides = layer["input_stride"], layer["output_stride"]
            matrix = self._matrix(layer["weight"], layer["bias"], inputs, outputs, *strides)
            if layer["is_added"]:
                return f"policy_add_dense({ends}, {matrix});"
            call = f"policy_dense({ends}, {matrix}, {_ACTIVATIONS[layer['activation']]});"
            if layer["least_items"]:
                return f"if (values[{self._places[layer['lengths']]}] >= {number(layer['least_items'])}) {call}"
            return call
        name, gates, states = ("policy_lstm", 4, 2) if kind == tables.LSTM else ("policy_gru", 3, 1)
        of_input = self._matrix(layer["weight"], layer["bias"], inputs, gates * outputs, 1, inputs)
        of_state = self._matrix(layer["state_weight"], layer["state_bias"], outputs, gates * outputs, 1, outputs)
        first, self.state_size = self.state_size, self.state_size + states * int(outputs)
        return f"{name}({ends}, {of_input}, {of_state}, state + {first});"

    def _at(self, row: int) -> str:
        return f"values + {self._places[row]}"

    def _matrix(self, *key: int) -> str:
        """Return the name of an array with each neuron's weights and then its bias. Several layers may share it."""
        if key not in self._matrices:
            weight, bias, inputs, outputs, by_input, by_output = key
            neurons = np.arange(outputs)[:, None]
            places = np.hstack([weight + neurons * by_output + np.arange(inputs) * by_input, bias + neurons])
            self._matrices[key] = name = f"policy_weights_{len(self._matrices)}"
            self.constants += table(f"float {name}", map(number, self._finite(self._weights[places.ravel()])))
            self.weight_count += places.size
        return self._matrices[key]

    @staticmethod
    def _finite(weights: Array) -> Array:
        if not np.isfinite(weights).all():
            raise InputError("some of this policy's weights are NaN or infinite, so it cannot act")
        return weights


def _rows_read_by(layer: Any) -> Iterator[range]:
    yield range(layer["source"], layer["source"] + layer["inputs"])
    yield range(layer["items"], layer["items"] + layer["capacity"] * layer["inputs"])
    if layer["capacity"] or layer["least_items"]:
        yield range(layer["lengths"], layer["lengths"] + 1)
