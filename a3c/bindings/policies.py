"""Describe a torch policy to the kernels, or say which part of it has no kernel."""

from typing import NamedTuple

import numpy as np
from torch import nn

from a3c.bindings.grids import add_move_scores, board_strips
from a3c.bindings.inputs import Inputs, standardized
from a3c.bindings.layout import Layout, Rows, Unsupported, exactly, make_table, weight_and_bias
from a3c.bindings.lists import head_with_pointers
from a3c.kernels import tables
from a3c.models.actor_critic import ActorCritic, Trunk
from a3c.models.board_moves import MoveScores
from a3c.models.distributions import Bernoulli, Categorical, Distribution, Gaussian, Mixed, MultiCategorical
from a3c.models.item_lists import Pointers
from a3c.models.network import PolicyNetwork
from a3c.models.off_policy import EpsilonGreedy, QNetwork
from a3c.models.recurrent import Recurrent
from a3c.models.squashed import SquashedActor, SquashedGaussian
from a3c.models.stacked import StackedMLP
from a3c.support.trees import Array
from a3c.vector.actions import slices_of
from a3c.vector.masks import choice_count

_MODULES = {nn.Tanh: tables.TANH, nn.ReLU: tables.RELU, nn.ELU: tables.ELU}
_DISTRIBUTIONS = {
    Categorical: tables.CATEGORICAL,
    MultiCategorical: tables.CATEGORICAL,
    Bernoulli: tables.BERNOULLI,
    Gaussian: tables.GAUSSIAN,
    SquashedGaussian: tables.SQUASHED,
    EpsilonGreedy: tables.EPSILON_GREEDY,
}
_NO_MASKS = np.zeros((0, 0), np.bool_)


class Description(NamedTuple):
    """A policy as the kernels see it. `rows` is the size of its workspace, and `axes` is a table of `AXIS`."""

    inputs: Inputs
    acting: Array
    """The layers that give the policy's outputs and the next state."""
    value: Array
    """The further layers that give the value, in a model that has one."""
    shared: Array
    """The acting layers that the value needs too."""
    outputs: int
    rows: int
    axes: Array
    choices: int
    """The number of entries in a mask."""

    def mask_rows(self, masks: Array | None, count: int) -> Array:
        """Return `masks` as [count, choices], or an empty array for None."""
        return _NO_MASKS if masks is None else np.ascontiguousarray(masks, np.bool_).reshape(count, self.choices)


def describe_policy(policy: PolicyNetwork) -> Description:
    """Describe `policy` to the kernels, or raise `Unsupported`."""
    if type(policy) not in (ActorCritic, SquashedActor, QNetwork):
        raise Unsupported(f"{type(policy).__name__} has no kernel")
    policy.forget_weights()
    if any(map(_is_altered, policy.modules())) or has_replaced_methods(policy.distribution):
        raise Unsupported("the model has hooks")
    actions = describe_axes(policy.distribution), choice_count(policy.spaces.action)
    layout = Layout(policy.weights())
    if isinstance(policy, SquashedActor | QNetwork):
        inputs = Inputs(policy.spaces.observation, policy.encoder, None, layout)
        source = layout.reserve(len(standardized(inputs.features, policy.moments, layout)))
        if isinstance(policy, SquashedActor):
            outputs = squashed_actor(policy, layout, source)
        else:
            outputs = q_network(policy, layout, source)
            layout.constant(policy.exploration, Rows(outputs.first + policy.action_size, 1))
        layout.constant(policy.acts_randomly, Rows(outputs.first + outputs.size - 1, 1))
        layers = layout.take_layers()
        return Description(inputs, layers, layers[:0], layers[:0], outputs.size, layout.rows, *actions)

    assert isinstance(policy, ActorCritic)
    if policy.network is not None:
        raise Unsupported(f"{type(policy.network).__name__} has no kernel")
    trunks = [exactly(trunk, Trunk) for trunk in policy.trunks]
    each = [Inputs(policy.spaces.observation, trunk.encoder, policy.normalizer, layout) for trunk in trunks]
    inputs = each[-1]  # the critic reads all that the policy does, and perhaps more
    sources, moves = inputs.lay_out(layout, each), policy.move_scores and exactly(policy.move_scores, MoveScores)
    strips = moves and inputs.add_features(board_strips(moves, inputs.grids), layout)
    head = layout.reserve(policy.distribution.head_size)
    log_std = layout.reserve(policy.distribution.gaussian_axes)
    if (policy.log_std is None) == bool(log_std.size):
        raise Unsupported("log_std does not fit the action space")
    value = layout.reserve(1)

    features = _trunk(trunks[0], layout, sources[0](), 0)
    body = layout.take_layers()
    if policy.pointers is None:
        layout.linear(*weight_and_bias(policy.policy_head), features, head)
    else:
        head_with_pointers(policy.policy_head, exactly(policy.pointers, Pointers), inputs.lists, layout, features, head)
    if moves and strips:
        add_move_scores(moves, strips, layout, head)
    if policy.log_std is not None:
        layout.constant(policy.log_std, log_std)
    acting = np.concatenate([body, layout.take_layers()])
    if len(trunks) > 1:
        features, body = _trunk(trunks[1], layout, sources[1](), 1), body[:0]
    if policy.state_size:  # the value's trunk runs too, because the learner starts from its state
        acting = np.concatenate([acting, layout.take_layers()])
    layers = acting[acting["kind"] >= tables.FIRST_RECURRENT]
    state_sizes = layers["outputs"] * np.where(layers["kind"] == tables.LSTM, 2, 1)
    if state_sizes.tolist() != ([policy.state_size / len(trunks)] * len(trunks) if policy.state_size else []):
        raise Unsupported("the recurrent layers do not fit the model's state")
    layout.linear(*weight_and_bias(policy.value_head), features, value)
    return Description(inputs, acting, layout.take_layers(), body, head.size + log_std.size, layout.rows, *actions)


def squashed_actor(actor: SquashedActor, layout: Layout, source: Rows) -> Rows:
    """Add SAC's actor. The next rows get its means, its log standard deviations, and the warm-up's switch."""
    means, log_stds, _ = (layout.reserve(size) for size in (actor.action_size, actor.action_size, 1))
    layout.stacked(exactly(actor.body, StackedMLP), 0, source, [(means, tables.IDENTITY), (log_stds, tables.LOG_STD)])
    return Rows(means.first, 2 * means.size + 1)


def q_network(network: QNetwork, layout: Layout, source: Rows) -> Rows:
    """Add a Q network. The next rows get its actions' values, epsilon, and the warm-up's switch."""
    if [type(layer) for layer in exactly(network.body, nn.Sequential)] != [StackedMLP, nn.Flatten]:
        raise Unsupported("the Q network's own layers have no kernel")
    outputs = layout.reserve(network.action_size + 2)
    values = Rows(outputs.first, network.action_size)
    layout.stacked(network.layers_of(network.body), 0, source, [(values, tables.IDENTITY)])
    return outputs


def _trunk(trunk: Trunk, layout: Layout, source: Rows, number: int) -> Rows:
    modules = list(exactly(trunk.hidden, nn.Sequential))
    while modules:
        weight, bias = weight_and_bias(modules.pop(0))
        activation = tables.IDENTITY
        if modules and type(modules[0]) in _MODULES and getattr(modules[0], "alpha", 1) == 1:
            activation = _MODULES[type(modules.pop(0))]
        source = layout.linear(weight, bias, source, layout.reserve(len(weight)), activation)
    if trunk.recurrent is None:
        return source
    rnn = exactly(trunk.recurrent, Recurrent).rnn
    is_lstm = type(rnn) is nn.LSTM
    if not (is_lstm or type(rnn) is nn.GRU) or len(parameters := list(rnn.parameters())) != 4:
        raise Unsupported(f"this {type(rnn).__name__} has no kernel")
    size, gates = rnn.hidden_size, (4 if is_lstm else 3) * rnn.hidden_size
    shapes = {"weight": (gates, source.size), "state_weight": (gates, size), "bias": (gates,), "state_bias": (gates,)}
    offsets = {name: layout.offset(tensor, *shapes[name]) for name, tensor in zip(shapes, parameters, strict=True)}
    return layout.add(
        source, layout.reserve(size), kind=tables.LSTM if is_lstm else tables.GRU, trunk=number, **offsets
    )


def describe_axes(distribution: Distribution) -> Array:
    parts, rows = distribution.parts if type(distribution) is Mixed else [distribution], []
    for part, head in zip(parts, distribution.heads, strict=True):
        if type(part) not in _DISTRIBUTIONS:
            raise Unsupported(f"{type(part).__name__} has no kernel")
        if isinstance(part, MultiCategorical):
            sizes = [choices.stop - choices.start for choices in part.parts]
        else:
            sizes = [part.head_size] if isinstance(part, Categorical) else [1] * part.head_size
        for outputs in slices_of(sizes, head.start):
            kind, log_std = _DISTRIBUTIONS[type(part)], outputs.start + distribution.gaussian_axes
            rows.append({"kind": kind, "first": outputs.start, "end": outputs.stop, "log_std": log_std})
    return make_table(rows, tables.AXIS)


def _is_altered(module: nn.Module) -> bool:
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    return any(hooks) or has_replaced_methods(module)


def has_replaced_methods(instance: object) -> bool:
    """Say whether an attribute of `instance` hides a method of its class."""
    return any(callable(getattr(type(instance), name, None)) for name in vars(instance))
