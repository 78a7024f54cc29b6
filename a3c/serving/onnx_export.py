"""Export the greedy policy as one ONNX graph, from the env's observations to the env's actions."""

import io
import json
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from a3c.errors import InputError, TrainingError
from a3c.models.distributions import Bernoulli, Categorical, Distribution, Gaussian, MultiCategorical
from a3c.models.network import PolicyNetwork
from a3c.policy import Policy
from a3c.serving.exported import Exported, action_names, observation_names
from a3c.support.trees import Array, Tree, leaves, map_tree
from a3c.training.task_parts import ExportHead
from a3c.vector.actions import split_action
from a3c.vector.masks import MASK_KEY, choice_count, mask_check
from a3c.vector.offsets import offset_tree
from a3c.vector.spaces import Spaces, observation_spec, sample_observations

OPSET = 18
_TRACED_BATCH = 3  # torch.export takes a size of 0 or 1 for a constant
_CHECKED_BATCHES = (1, 64)
_TOLERANCE = 1e-3
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_MIN_AGREEMENT = 0.95  # rounding may decide a near tie the other way


def to_onnx(policy: Policy, heads: dict[str, ExportHead]) -> Exported:
    """Return the graph of `policy`, with the further outputs in `heads`."""
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
        raise InputError(f"export needs {', '.join(missing)}; add the extra: pip install 'a3c[onnx]'")
    model = _convert(policy.network, heads)
    session = _checked_session(model, policy, heads)
    return Exported(model, _described(session.get_inputs()), _described(session.get_outputs()))


class _GreedyPolicy(nn.Module):
    """The module that is exported. It takes the tensors that `_sample_inputs` names, in that order."""

    def __init__(self, network: PolicyNetwork, heads: dict[str, ExportHead]) -> None:
        super().__init__()
        self.network, self.heads = network, heads
        self.offsets = map_tree(torch.from_numpy, offset_tree(network.spaces))

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        network = self.network
        observations, masks, state = _split_inputs(network, inputs)
        if state is None:
            state = torch.zeros(inputs[0].shape[0], 0)
        if network.spaces.mask_in_observation:
            masks = _masks_within(observations, network.spaces)
        observations = map_tree(
            lambda offset, part: (part - offset).float() if offset.numel() else part, self.offsets, observations
        )
        outputs, state = network.policy_outputs(observations, state)
        actions = [_to_env(*part) for part in network.distribution.by_part(network.distribution.mode(outputs, masks))]
        return *actions, *[state] * bool(network.state_size), *(head(*actions) for head in self.heads.values())


def _masks_within(observations: Tree, spaces: Spaces) -> Tensor:
    """Do `MaskCheck.rows` in torch, for the masks that are part of the observations."""
    count = next(leaves(observations)).shape[0]
    rows = torch.ones(count, choice_count(spaces.action), dtype=torch.bool)
    for mask, check, columns in mask_check(spaces.action).by_part(observations[MASK_KEY]):
        allowed = (mask != 0).reshape(count, -1)
        rows[:, columns] = allowed[:, check.entries_among(allowed.shape[1])]
    return rows


def _split_inputs(network: PolicyNetwork, inputs: list[Any]) -> tuple[Tree, Any, Any]:
    """Return the observations, the masks and the state, with None for what the network does not take."""
    remaining = iter(inputs)
    observations = map_tree(lambda _: next(remaining), observation_spec(network.spaces.observation))
    masks = next(remaining) if network.spaces.masked and not network.spaces.mask_in_observation else None
    return observations, masks, next(remaining, None)


def _to_env(distribution: Distribution, actions: Tensor) -> Tensor:
    """Do `Distribution.to_env` in torch, for one part. Integers come out as int64, which all runtimes can hold."""
    if isinstance(distribution, Categorical):
        return actions + distribution.start
    assert isinstance(distribution, MultiCategorical | Bernoulli | Gaussian)
    shape = distribution.space.shape or ()
    if isinstance(distribution, MultiCategorical):
        actions = actions + torch.tensor(distribution.space.start.ravel(), dtype=torch.int64)
    elif isinstance(distribution, Gaussian):
        centre, radius, low, high = (torch.tensor(values).float() for values in distribution.scales())
        actions = torch.minimum(torch.maximum(centre + radius * actions, low), high)
        if np.dtype(distribution.space.dtype).kind == "f":
            return actions.reshape(-1, *shape)
        actions = actions.round()
    return actions.reshape(-1, *shape).long()


def _sample_inputs(network: PolicyNetwork, count: int) -> dict[str, Array]:
    """Return random values for the graph's inputs, by name. A part that has an offset is float64."""
    spaces, rng = network.spaces, np.random.default_rng(count)
    batch = sample_observations(spaces.observation, count, rng)
    batch = map_tree(lambda offset, part: offset + part if offset.size else part, offset_tree(spaces), batch)
    masks = mask_check(spaces.action).random_rows(count, rng) if spaces.masked else None
    if masks is not None and spaces.mask_in_observation:
        for mask, check, columns in mask_check(spaces.action).by_part(batch[MASK_KEY]):
            mask[...] = 1
            (rows := mask.reshape(count, -1))[:, check.entries_among(rows.shape[1])] = masks[:, columns]
        masks = None
    inputs = dict(zip(observation_names(spaces), leaves(batch), strict=True))
    if masks is not None:
        inputs[MASK_KEY] = masks
    if network.state_size:
        inputs["state"] = rng.uniform(-1, 1, (count, network.state_size)).astype(np.float32)
    return inputs


def _convert(network: PolicyNetwork, heads: dict[str, ExportHead]) -> bytes:
    inputs, batch = _sample_inputs(network, _TRACED_BATCH), torch.export.Dim("batch")
    try:
        with _quiet():
            program = torch.onnx.export(
                _GreedyPolicy(network, heads).eval(),
                ([torch.from_numpy(array) for array in inputs.values()],),
                input_names=list(inputs),
                output_names=[*action_names(network.spaces), *["next_state"] * bool(network.state_size), *heads],
                dynamic_shapes=([{0: batch} for _ in inputs],),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot turn this model into ONNX; check model.encoder: {cause}") from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    model.metadata_props.add(key="spaces", value=_strict_json(network.spaces.to_json()))
    return bytes(model.SerializeToString())


def _strict_json(values: dict[str, Any]) -> str:
    """Return valid JSON, which has no infinity: a missing bound becomes the text `Infinity` or `-Infinity`."""
    return json.dumps(json.loads(json.dumps(values), parse_constant=str), allow_nan=False)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter, which warns about its own internals, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _checked_session(model: bytes, policy: Policy, heads: dict[str, ExportHead]) -> Any:
    """Return an ONNX Runtime session of the graph, after checking that it acts as `policy` does.

    Tracing can silently freeze a branch or the batch size of a custom encoder.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        batches = [_sample_inputs(policy.network, count) for count in _CHECKED_BATCHES]
        results = [session.run(None, inputs) for inputs in batches]
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        raise TrainingError(f"ONNX Runtime cannot run the exported graph, so it was not written: {error}") from error
    agreed: list[bool] = []
    for inputs, outputs in zip(batches, results, strict=True):
        observations, masks, state = _split_inputs(policy.network, list(inputs.values()))
        actions, state = policy.act(observations, state, masks)
        actions = split_action(policy.network.spaces.action, actions)
        further = [head(*map(torch.from_numpy, actions)).numpy() for head in heads.values()]
        pairs = list(zip(outputs, [*actions, *[state] * bool(state.size), *further], strict=True))
        agreed += [
            all(np.allclose(got[row], expected[row], _TOLERANCE, _TOLERANCE) for got, expected in pairs)
            for row in range(len(outputs[0]))
        ]
    if np.mean(agreed) < _MIN_AGREEMENT:
        raise TrainingError(
            f"the exported graph differs from the policy on {agreed.count(False)} of {len(agreed)} random inputs, "
            "so it was not written; check model.encoder for randomness, or for code outside torch"
        )
    return session


def _described(values: Iterable[Any]) -> dict[str, str]:
    described = {}
    for value in values:
        kind = value.type.removeprefix("tensor(").removesuffix(")")
        described[value.name] = f"{_NUMPY_NAMES.get(kind, kind)} [{', '.join(map(str, value.shape))}]"
    return described
