"""Describe a torch policy to the kernels, or say which part of it has no kernel."""

from typing import NamedTuple

import numpy as np
from torch import nn

from a3c.bindings.inputs import Inputs, standardized
from a3c.bindings.layout import Layout, Rows, Unsupported, exactly, weight_and_bias
from a3c.kernels import tables
from a3c.models.actor_critic import ActorCritic, Trunk
from a3c.models.distributions import Bernoulli, Categorical, Distribution, Gaussian, MultiCategorical
from a3c.models.network import PolicyNetwork
from a3c.models.off_policy import EpsilonGreedy, QNetwork
from a3c.models.recurrent import Recurrent
from a3c.models.squashed import SquashedActor, SquashedGaussian
from a3c.models.stacked import StackedMLP
from a3c.support.trees import Array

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
    """A policy as the kernels see it. `rows` is the size of its workspace, and `ends` is as in `Actions`."""

    inputs: Inputs
    acting: Array
    """The layers that give the policy's outputs and the next state."""
    value: Array
    """The further layers that give the value, in a model that has one."""
    shared: Array
    """The acting layers that the value needs too."""
    outputs: int
    rows: int
    distribution: int
    ends: Array

    def mask_rows(self, masks: Array | None, count: int) -> Array:
        """Return `masks` as [count, choices], or an empty array for None."""
        return _NO_MASKS if masks is None else np.ascontiguousarray(masks, np.bool_).reshape(count, self.ends[-1])


def describe_policy(policy: PolicyNetwork) -> Description:
    """Describe `policy` to the kernels, or raise `Unsupported`."""
    if type(policy) not in (ActorCritic, SquashedActor, QNetwork):
        raise Unsupported(f"{type(policy).__name__} has no kernel")
    policy.forget_weights()
    if any(map(_is_altered, policy.modules())) or has_replaced_methods(policy.distribution):
        raise Unsupported("the model has hooks")
    kind, ends = _describe_actions(policy.distribution)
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
        return Description(inputs, layers, layers[:0], layers[:0], outputs.size, layout.rows, kind, ends)

    assert isinstance(policy, ActorCritic)
    if policy.network is not None:
        raise Unsupported(f"{type(policy.network).__name__} has no kernel")
    trunks = [exactly(trunk, Trunk) for trunk in policy.trunks]
    each = [Inputs(policy.spaces.observation, trunk.encoder, policy.normalizer, layout) for trunk in trunks]
    inputs = each[0]
    sources, head = inputs.lay_out(layout, each), layout.reserve(policy.distribution.head_size)
    if (policy.log_std is None) == (kind == tables.GAUSSIAN):
        raise Unsupported("log_std does not fit the action space")
    log_std = layout.reserve(0 if policy.log_std is None else head.size)
    value = layout.reserve(1)

    features = _trunk(trunks[0], layout, layout.put_back(*sources[0]), 0)
    body = layout.take_layers()
    layout.linear(*weight_and_bias(policy.policy_head), features, head)
    if policy.log_std is not None:
        layout.constant(policy.log_std, log_std)
    acting = np.concatenate([body, layout.take_layers()])
    if len(trunks) > 1:
        features, body = _trunk(trunks[1], layout, layout.put_back(*sources[1]), 1), body[:0]
    if policy.state_size:  # the value's trunk runs too, because the learner starts from its state
        acting = np.concatenate([acting, layout.take_layers()])
    layers = acting[acting["kind"] != tables.DENSE]
    state_sizes = layers["outputs"] * np.where(layers["kind"] == tables.LSTM, 2, 1)
    if state_sizes.tolist() != ([policy.state_size / len(trunks)] * len(trunks) if policy.state_size else []):
        raise Unsupported("the recurrent layers do not fit the model's state")
    layout.linear(*weight_and_bias(policy.value_head), features, value)
    return Description(inputs, acting, layout.take_layers(), body, head.size + log_std.size, layout.rows, kind, ends)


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


def _describe_actions(distribution: Distribution) -> tuple[int, Array]:
    if type(distribution) not in _DISTRIBUTIONS:
        raise Unsupported(f"{type(distribution).__name__} has no kernel")
    if isinstance(distribution, MultiCategorical):
        ends = [part.stop for part in distribution.parts]
    else:
        size = distribution.head_size
        ends = [size] if isinstance(distribution, Categorical) else list(range(1, size + 1))
    return _DISTRIBUTIONS[type(distribution)], np.array(ends, np.int64)


def _is_altered(module: nn.Module) -> bool:
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    return any(hooks) or has_replaced_methods(module)


def has_replaced_methods(instance: object) -> bool:
    """Say whether an attribute of `instance` hides a method of its class."""
    return any(callable(getattr(type(instance), name, None)) for name in vars(instance))
