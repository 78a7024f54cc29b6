"""Take one agent's policy out of a run with many agents. It reads that agent's observations as the env gives them."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from a3c.errors import InputError
from a3c.models.network import PolicyNetwork
from a3c.models.policy_set import PolicySet
from a3c.support.trees import Tree, leaves
from a3c.tracking.run_folder import RunFolder
from a3c.vector.agents.roster import AGENT_KEY, OBSERVATION_KEY, ROSTER_ENTRY, Role, Roster
from a3c.vector.spaces import CRITIC_KEY, observation_spec


class AgentNetwork(PolicyNetwork):
    """Gives a role's `network` the inputs that it had in training as `agent`. With None, it is not told its agent."""

    def __init__(self, network: PolicyNetwork, role: Role, agent: str | None) -> None:
        offsets = network.spaces.offsets[: len(list(leaves(observation_spec(role.spaces.observation))))]
        super().__init__(replace(role.spaces, offsets=offsets if any(offsets) else ()))
        self.network, self.distribution, self.state_size = network, network.distribution, network.state_size
        self._index, self._critic_inputs = role.index_of(agent) if role.agents[1:] else None, role.state_size

    def policy_outputs(self, observations: Tree, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.policy_outputs(self._shown(observations), state)

    def state_values(self, observations: Tree, state: Tensor) -> Tensor:
        if self._critic_inputs:
            raise InputError("this agent's critic reads the env's state(), so it cannot value an observation alone")
        return self.network.state_values(self._shown(observations), state)

    def fixed_categories(self) -> dict[int, int]:
        """Return the agent's index by its column among the inputs of `network`, where it follows the observation."""
        column = sum(math.prod(part.shape) for part in leaves(observation_spec(self.spaces.observation)))
        return {} if self._index is None else {column: self._index}

    def _shown(self, observations: Tree) -> Tree:
        count, shown = next(leaves(observations)).shape[0], {OBSERVATION_KEY: observations}
        if self._index is not None:
            shown[AGENT_KEY] = torch.full((count,), self._index)
        if self._critic_inputs:
            shown[CRITIC_KEY] = torch.zeros(count, self._critic_inputs)
        return shown


def network_of_agent(network: PolicyNetwork, checkpoint: dict[str, Any], source: Path, agent: Any) -> PolicyNetwork:
    """Return the network that plays `agent`, out of the whole `network` of the checkpoint from `source`."""
    if ROSTER_ENTRY not in checkpoint:
        raise InputError(f"agent: {source} was trained on an env with one agent, so leave the agent out")
    roster = Roster.from_json(checkpoint[ROSTER_ENTRY])
    names = ", ".join(roster.role_of)
    if agent is None:
        if roster.roles[1:]:
            raise InputError(f"agent: {source} has {len(roster.roles)} policies, so name one of {names}")
        if source.is_dir() and RunFolder(source).read_summary().get(ROSTER_ENTRY, {}).get("needs_agent"):
            logging.getLogger("a3c").warning("warning: this policy plays better when told its agent: one of %s", names)
        return AgentNetwork(network, roster.roles[0], None)
    if (role := roster.role_of.get(str(agent))) is None:
        raise InputError(f"agent: {source} has no agent {agent}; it has {names}")
    return AgentNetwork(network.by_name[role.name] if isinstance(network, PolicySet) else network, role, str(agent))
