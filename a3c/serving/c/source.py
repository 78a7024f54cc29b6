"""Put the C file together: its description, its declarations, its constants and `policy_act`."""

import math
import textwrap
from collections.abc import Iterable, Mapping

import numpy as np

from a3c.bindings.layout import Layout, Unsupported, make_table
from a3c.bindings.policies import describe_policy
from a3c.errors import InputError
from a3c.kernels import tables
from a3c.models.constant import ConstantNetwork
from a3c.models.network import PolicyNetwork
from a3c.policy import Policy
from a3c.serving.agents import AgentNetwork
from a3c.serving.c.actions import action_statements, mask_columns_in
from a3c.serving.c.literals import comment_text, table
from a3c.serving.c.network import NetworkCode, Tables
from a3c.serving.c.routines import routines_for
from a3c.serving.exported import Exported, action_names, observation_names
from a3c.support.trees import Array, Tree, leaves, map_tree
from a3c.vector.actions import action_parts, slices_of
from a3c.vector.masks import choice_count
from a3c.vector.offsets import offset_tree
from a3c.vector.spaces import Spaces, observation_spec

_ARGUMENTS = "*observation, const unsigned char *mask, float *state, float *action"
_FILE = """\
/* A trained greedy policy, written by `a3c export`. It is C99, needs only libm, and allocates nothing.
 *
 * Include this file once. Or compile it apart, and include it with POLICY_DECLARATIONS_ONLY defined where you call it.
 *
{layout}
 *
 * Pass observations as the env gives them. The action is ready for the env, with a choice as a whole number.
 * The mask is not 0 where a choice is allowed, and the state is all zeros when an episode starts.
 * Either may be NULL where its size is 0.
 *
 * A call keeps {stack:,} bytes on the stack.
 * With POLICY_STORAGE defined as static they lie elsewhere, and then calls may not overlap.
 */
#define POLICY_OBSERVATION_SIZE {observation}
#define POLICY_MASK_SIZE {mask}
#define POLICY_STATE_SIZE {state}
#define POLICY_ACTION_SIZE {action}

#ifdef __cplusplus
extern "C" {{
#endif
{declarations}
#ifdef __cplusplus
}}
#endif

#ifndef POLICY_DECLARATIONS_ONLY
#include <math.h>

#ifndef POLICY_STORAGE
#define POLICY_STORAGE
#endif
{definitions}#endif
"""


def to_c(policy: Policy, heads: Mapping[str, object]) -> Exported:
    """Return the C source of `policy`. The further outputs in `heads` are torch code, so they are left out."""
    spaces, distribution = policy.network.spaces, policy.network.distribution
    network = NetworkCode(_tables_of(policy.network), distribution.head_size)
    columns, offsets = _columns_of(spaces), _offsets_of(spaces)
    constants, body = network.constants, [f"POLICY_STORAGE float values[{network.value_count}];"]
    if spaces.mask_in_observation:
        constants += table("long policy_mask_columns", allowing := mask_columns_in(spaces, columns))
        body += _finding_the_mask(len(allowing))
    body += ["(void)mask, (void)state;", *network.statements, *action_statements(spaces, distribution, network)]
    if offsets.any():
        constants += table("double policy_offsets", offsets.tolist())
        functions = _function("static void policy_run(const float", body) + _subtracting_offsets()
    else:
        functions = _function("void policy_act(const float", body)

    mask_size = choice_count(spaces.action) * (spaces.masked and not spaces.mask_in_observation)
    inputs = _places("observation", observation_names(spaces), [part.shape for part in leaves(columns)])
    inputs |= _places("mask", ["mask"], [(mask_size,)]) | _places("state", ["state"], [(network.state_size,)])
    outputs = _places("action", action_names(spaces), [part.shape or () for part in action_parts(spaces.action)])
    entries = ["policy_act(const float", *["policy_act_double(const double"] * bool(offsets.any())]
    source = _FILE.format(
        layout="\n".join(f" *   {place}: {comment_text(name)}" for name, place in (inputs | outputs).items()),
        stack=4 * (network.value_count + len(offsets) * bool(offsets.any())),
        observation=len(offsets),
        mask=mask_size,
        state=network.state_size,
        action=distribution.scales().shape[1],
        declarations="\n".join(f"void {entry} {_ARGUMENTS});" for entry in entries),
        definitions=routines_for(functions) + constants + functions,
    )
    warnings = [f"the C file gives the action alone; only ONNX has the output {name}" for name in heads]
    if offsets.any():
        warnings.append("some observations have more digits than a float holds, so call policy_act_double")
    return Exported(source.encode(), inputs, outputs, warnings)


def _tables_of(network: PolicyNetwork) -> Tables:
    if isinstance(network, AgentNetwork):
        return _tables_of(network.network)._replace(fixed_categories=network.fixed_categories())
    if type(network) is ConstantNetwork:
        layout = Layout([network.outputs])
        layout.constant(network.outputs, layout.reserve(len(network.outputs)))
        return Tables(make_table([], tables.FEATURE), layout.take_layers(), network.outputs.numpy())
    try:
        model = describe_policy(network)
    except Unsupported as unsupported:
        raise InputError(f"C covers the models that act compiled, and here {unsupported}; export to .onnx") from None
    return Tables(model.inputs.features, model.acting, network.flat_weights())


def _columns_of(spaces: Spaces) -> Tree:
    """Return an observation whose values are their own places in the flat array."""
    spec = observation_spec(spaces.observation)
    places = iter(slices_of(math.prod(part.shape) for part in leaves(spec)))
    return map_tree(lambda part: np.r_[next(places)].reshape(part.shape), spec)


def _offsets_of(spaces: Spaces) -> Array:
    pairs = zip(leaves(offset_tree(spaces)), leaves(observation_spec(spaces.observation)), strict=True)
    return np.concatenate(
        [np.broadcast_to(offset if offset.size else 0.0, spec.shape).ravel() for offset, spec in pairs]
    )


def _finding_the_mask(choices: int) -> list[str]:
    return [
        f"POLICY_STORAGE unsigned char allowed[{choices}];",
        f"for (long choice = 0; choice < {choices}; choice++)",
        "    allowed[choice] = policy_mask_columns[choice] < 0 || observation[policy_mask_columns[choice]] != 0.0f;",
        "if (!mask) mask = allowed;",
    ]


def _subtracting_offsets() -> str:
    """Return the two entry points of a policy that has offsets. Both subtract them in double precision."""
    body = [
        "POLICY_STORAGE float shifted[POLICY_OBSERVATION_SIZE];",
        "for (long i = 0; i < POLICY_OBSERVATION_SIZE; i++)",
        "    shifted[i] = (float)((double)observation[i] - policy_offsets[i]);",
        "policy_run(shifted, mask, state, action);",
    ]
    return _function("void policy_act(const float", body) + _function("void policy_act_double(const double", body)


def _function(opening: str, body: Iterable[str]) -> str:
    statements = textwrap.indent("\n".join(body), "    ")
    return f"\n{opening} {_ARGUMENTS})\n{{\n{statements}\n}}\n"


def _places(array: str, names: list[str], shapes: list[tuple[int, ...]]) -> dict[str, str]:
    """Say where each named part lies in a flat array. A part that is empty is left out."""
    described = {}
    for name, shape, places in zip(names, shapes, slices_of(map(math.prod, shapes)), strict=True):
        if size := math.prod(shape):
            span = f"{places.start}..{places.stop - 1}" if size > 1 else places.start
            described[name] = f"{array}[{span}]" + f", row by row of shape {list(shape)}" * (len(shape) > 1)
    return described
