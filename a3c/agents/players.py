"""The kinds of player that can take a seat: a run's policies, chance, or the user's function."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import Space

from a3c.models.network import PolicyNetwork
from a3c.models.policy_set import PolicySet
from a3c.policy import Policy
from a3c.training.diagnosis.random_policy import RandomPolicy
from a3c.training.user_function import UserFunction, reset_of
from a3c.vector.actions import unstack_actions
from a3c.vector.agents.game import Seat
from a3c.vector.agents.roster import Role, Roster, masks_of
from a3c.vector.masks import mask_check


def _by_group(
    seats: Sequence[Seat], group_of: Callable[[str], str], act: Callable[[str, list[Seat]], list[Any]]
) -> list[Any]:
    """Call `act` once for each group of agents, and return the actions in the order of `seats`."""
    groups = defaultdict[str, list[Seat]](list)
    for seat in seats:
        groups[group_of(seat.agent)].append(seat)
    actions = {seat: action for name, own in groups.items() for seat, action in zip(own, act(name, own), strict=True)}
    return [actions[seat] for seat in seats]


@dataclass(eq=False)
class PolicyPlayer:
    """Plays each agent with the policy of its role. Without `is_named`, no policy is told which agent it plays."""

    roster: Roster
    policies: Mapping[str, Policy]
    is_named: bool = True

    @classmethod
    def of(cls, policy: Policy, roster: Roster) -> Self:
        """Return the player of a run's policy, whose network may be a set of several."""
        if not isinstance(policy.network, PolicySet):
            return cls(roster, {roster.roles[0].name: policy})
        return cls(roster, {name: policy.with_network(network) for name, network in policy.network.by_name.items()})

    def unnamed(self) -> Self:
        return replace(self, is_named=False)

    def seeded(self, seed: int) -> Self:
        policies = {name: own.acting(own.greedy, seed + n) for n, (name, own) in enumerate(self.policies.items())}
        return replace(self, policies=policies)

    def act(self, seats: Sequence[Seat]) -> list[Any]:
        role_of = self.roster.role_of
        return _by_group(seats, lambda agent: role_of[agent].name, lambda _, own: self._act(role_of[own[0].agent], own))

    def _act(self, role: Role, seats: list[Seat]) -> list[Any]:
        policy, observations = self.policies[role.name], role.blank(len(seats))
        state = policy.initial_state(len(seats))
        for row, seat in enumerate(seats):
            role.show(observations, row, seat, self.is_named)
            if seat.memory is not None:
                state[row] = seat.memory
        actions, state = policy.act(observations, state, role.masks(seats))
        for seat, memory in zip(seats, state, strict=True) if state.size else ():
            seat.memory = memory
        return list(unstack_actions(role.spaces.action, actions))


class LivePolicy(Policy):
    """A policy that acts with a worker's own network, and so always has that worker's weights."""

    def _network_to_act_with(self, network: PolicyNetwork) -> PolicyNetwork:
        return network


class RandomPlayer:
    """Takes each allowed action with equal probability."""

    def __init__(self, action_spaces: Mapping[str, Space[Any]], seed: int = 0) -> None:
        self._spaces = action_spaces
        self._policies = {
            agent: RandomPolicy(space, seed + n) for n, (agent, space) in enumerate(action_spaces.items())
        }
        self._checks = {agent: mask_check(space) for agent, space in action_spaces.items()}

    def seeded(self, seed: int) -> "RandomPlayer":
        return RandomPlayer(self._spaces, seed)

    def act(self, seats: Sequence[Seat]) -> list[Any]:
        return _by_group(seats, str, self._act)

    def _act(self, agent: str, seats: list[Seat]) -> list[Any]:
        masks = masks_of(seats, self._checks[agent]) if any(seat.mask is not None for seat in seats) else None
        return list(unstack_actions(self._spaces[agent], self._policies[agent].draw(len(seats), masks)))


class FunctionPlayer:
    """Asks the user's function for each move. It is also given `agent`, if it has such a parameter.

    Many games are played at once, so a class, or an object with a method `reset`, has an instance for each seat.
    """

    def __init__(
        self, function: Callable[..., Any], name: str, action_spaces: Mapping[str, Space[Any]], seed: int = 0
    ) -> None:
        self._function, self._name, self._spaces, self._rng = function, name, action_spaces, np.random.default_rng(seed)
        self._checks = {agent: mask_check(space) for agent, space in action_spaces.items()}
        self._shared = UserFunction(function, name, ["agent"])

    def seeded(self, seed: int) -> "FunctionPlayer":
        return FunctionPlayer(self._function, self._name, self._spaces, seed)

    def act(self, seats: Sequence[Seat]) -> list[Any]:
        return list(map(self._act, seats))

    def _act(self, seat: Seat) -> Any:
        space, seat.memory = self._spaces[seat.agent], seat.memory or self._for_a_new_seat()
        rows = None if seat.mask is None else masks_of([seat], self._checks[seat.agent])
        return unstack_actions(space, seat.memory.act(space, seat.observation, seat.mask, rows, agent=seat.agent))[0]

    def _for_a_new_seat(self) -> UserFunction:
        function = self._function
        if isinstance(function, Policy):  # its copies can share the weights
            function = function.acting(function.greedy, int(self._rng.integers(2**30)))
        elif isinstance(function, type) or reset_of(function):
            function = deepcopy(function)
        else:
            return self._shared
        (own := UserFunction(function, self._name, ["agent"])).reset()
        return own
