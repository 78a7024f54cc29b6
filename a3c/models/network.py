"""What workers, evaluation and export need from any algorithm's policy."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from a3c.errors import InputError
from a3c.models.distributions import Distribution, distribution_for
from a3c.support.memory import as_one_block, move_into, shared_zeros
from a3c.support.trees import Array, Tree, map_tree
from a3c.vector.lists import ListSettings
from a3c.vector.spaces import Spaces

ArrayForward: TypeAlias = Callable[[Tree, Array], tuple[Array, Array]]


class PolicyNetwork(nn.Module):
    """The base of every network that workers act with.

    A subclass's `forward` maps N observations to the inputs [N, K] of `self.distribution`: logits, or for Box actions
    the means and then the log standard deviations.

    Args:
        spaces: The env's observation and action spaces.
    """

    state_size: int = 0
    list_settings = ListSettings()
    _weights: list[Tensor] | None = None  # cached, since walking the modules costs as much as a small update
    _flat: tuple[list[int], Array] | None = None  # the weights' addresses after `flatten`, and its result

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.spaces = spaces
        self.distribution: Distribution = distribution_for(spaces.action)

    def adopt_conventions(self, spaces: Spaces) -> None:
        """Take `mask_in_observation` and `offsets` from `spaces`. No layer depends on either."""
        in_observation = spaces.mask_in_observation and self.spaces.masked
        self.spaces = replace(self.spaces, mask_in_observation=in_observation, offsets=spaces.offsets)

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distribution's inputs [N, K] and the next recurrent state [N, S]."""
        return self(observations), state

    def longest_hold(self) -> int:
        """Return the most steps for which a worker is to hold the noise that draws its actions."""
        return 1

    def state_values(self, observations: Tree, state: Tensor) -> Tensor:
        """Return the critic's values [N], for `Policy.values`."""
        raise InputError(f"this agent's network, {type(self).__name__}, holds no value function")

    def array_forward(self, observations: Tree, state: Array) -> tuple[Array, Array]:
        """Run `policy_outputs` on NumPy arrays. The network must be on the CPU."""
        with torch.inference_mode():
            outputs, following = self.policy_outputs(map_tree(torch.from_numpy, observations), torch.tensor(state))
        return outputs.numpy(force=True), following.numpy(force=True)

    @property
    def device(self) -> torch.device:
        return self.weights()[0].device

    def tensor(self, array: Array) -> Tensor:
        """Return `array` as a tensor on this network's device. On the CPU it shares the array's memory."""
        tensor, device = torch.from_numpy(array), self.device
        if device.type == "cuda":
            # The pinned copy also frees the rollout's slot from the asynchronous transfer.
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor if device.type == "cpu" else tensor.to(device)

    def rows(self, arrays: Tree) -> Tree:
        """Return [T, B, ...] arrays as [T * B, ...] tensors on this network's device."""
        return map_tree(
            lambda array: self.tensor(array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])), arrays
        )

    def weights(self) -> list[Tensor]:
        """Return all that acting depends on: the parameters, then float buffers such as running statistics."""
        if self._weights is None:
            self._weights = [*self.parameters(), *(buffer for buffer in self.buffers() if buffer.is_floating_point())]
        return self._weights

    def forget_weights(self) -> None:
        """Clear the cache of `weights`, since layers may have been replaced."""
        self._weights = None

    def _apply(self, *arguments: Any, **keywords: Any) -> Any:
        self.forget_weights()  # a move to another device replaces the buffers
        return super()._apply(*arguments, **keywords)  # type: ignore[no-untyped-call]

    def weight_count(self) -> int:
        return sum(tensor.numel() for tensor in self.weights())

    def flat_weights(self) -> Array:
        """Return the weights as one array on the CPU. It may be a view, so read it before the next update.

        The learner calls this after every update, so it copies nothing while the weights still lie where `flatten` put
        them.
        """
        weights = self.weights()
        if self._flat is not None and self._flat[0] == list(map(Tensor.data_ptr, weights)):
            return self._flat[1]
        flat = torch.cat([tensor.detach().reshape(-1) for tensor in weights])
        return flat.numpy() if flat.is_cpu else torch.empty(len(flat), pin_memory=flat.is_cuda).copy_(flat).numpy()

    def flatten(self) -> Array:
        """Move the weights into one block, and return it. Writing to the block changes them."""
        block = as_one_block(self.weights())
        assert block is not None
        self._flat = list(map(Tensor.data_ptr, self.weights())), block.numpy()
        return self._flat[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_flat": None}  # type: ignore[no-untyped-call]

    def share_memory(self) -> Self:
        """Move the weights into one block of shared memory, if they are on the CPU."""
        self.forget_weights()
        if self.device.type == "cpu" and not all(tensor.is_shared() for tensor in self.weights()):
            move_into(shared_zeros(self.weight_count(), torch.float32), self.weights())
            self.flatten()
        return self

    def acting_copy(self) -> Self:
        """Return a private copy on the CPU, in evaluation mode."""
        self.forget_weights()
        memo = {
            id(tensor): nn.Parameter(tensor.detach().cpu().clone(), tensor.requires_grad)
            for tensor in self.parameters()
        } | {id(tensor): tensor.cpu().clone() for tensor in self.buffers()}
        return copy.deepcopy(self, memo).eval()

    def initial_state(self, count: int) -> Array:
        return np.zeros((count, self.state_size), np.float32)


def require_policy_network(model: object) -> PolicyNetwork:
    if not isinstance(model, PolicyNetwork):
        raise InputError(
            f"a {type(model).__name__} does not know the env's spaces: "
            "wrap it as a3c.ActorCritic(observation_space, action_space, network=module)"
        )
    return model
