"""The networks of a run that trains several policies, held as one."""

from collections.abc import Mapping

from torch import Tensor, nn

from a3c.models.network import PolicyNetwork
from a3c.support.trees import Tree


class PolicySet(PolicyNetwork):
    """Holds networks by name, whose weights are published, saved and restored together. It acts as the first."""

    def __init__(self, members: Mapping[str, PolicyNetwork]) -> None:
        first = next(iter(members.values()))
        super().__init__(first.spaces)
        self.distribution, self.state_size = first.distribution, first.state_size
        self.by_name = dict(members)
        self.members = nn.ModuleList(members.values())  # a ModuleDict would refuse some names

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        return next(iter(self.by_name.values())).policy_outputs(observations, state)

    def weights(self) -> list[Tensor]:
        """Return the weights member by member, so that each member's lie together in the block of `flatten`."""
        return [tensor for member in self.by_name.values() for tensor in member.weights()]

    def forget_weights(self) -> None:
        for member in self.by_name.values():
            member.forget_weights()
