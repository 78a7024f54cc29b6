"""A user's plain module in place of `ActorCritic`'s trunks and heads."""

import torch
from torch import Tensor, nn

from a3c.config.sections import ModelConfig
from a3c.errors import InputError
from a3c.models.distributions import Distribution
from a3c.models.encoders import make_or_copy, try_module
from a3c.support.importing import import_callable
from a3c.vector.spaces import Spaces, item_choices_in


def build_network(spaces: Spaces, config: ModelConfig) -> nn.Module | None:
    if config.network is None:
        return None
    make = import_callable(config.network, "model.network")
    try:
        network: nn.Module = make_or_copy(make, spaces.observation, spaces.action, **config.network_kwargs)
    except TypeError as error:
        raise InputError(
            f"model.network: {config.network} must take the observation space, the action space and "
            f"model.network_kwargs: {error}"
        ) from error
    return network


def check_network(network: nn.Module, spaces: Spaces, distribution: Distribution, config: ModelConfig) -> int:
    """Check the module's outputs, whose wrong shape could broadcast silently. Returns the policy outputs' width."""
    name = f"model.network: {type(network).__name__}"
    if not isinstance(network, nn.Module):
        raise InputError(f"{name} is not a torch module")
    if config.recurrent:
        raise InputError("model.recurrent: a network of your own cannot have it; use model.encoder instead")
    if item_choices_in(spaces.action):
        raise InputError("model.choose_from: a network of your own cannot have it; use model.encoder instead")
    try:
        result = try_module(network, spaces.observation, config)
    except (TypeError, RuntimeError, AttributeError, IndexError) as error:
        raise InputError(f"{name} cannot read a batch of {spaces.observation}: {error}") from error
    if any(tensor.is_floating_point() and tensor.dtype != torch.float32 for tensor in network.state_dict().values()):
        raise InputError(f"{name} must have float32 weights")
    size = distribution.head_size
    widths = sorted({size, size + distribution.gaussian_axes})
    parts = result if isinstance(result, tuple | list) else [result]
    shapes = [list(part.shape) if isinstance(part, Tensor) else type(part).__name__ for part in parts]
    if shapes not in [[[2, width], value] for width in widths for value in ([2], [2, 1])]:
        wanted = " or ".join(f"[N, {width}]" for width in widths)
        raise InputError(
            f"{name} must return the policy's outputs {wanted} and the values [N]; for N = 2 it gave {shapes}"
        )
    return int(parts[0].shape[1])
