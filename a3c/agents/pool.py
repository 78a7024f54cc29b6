"""The fixed opponents of a competitive run: a random player, any of the user's own, and a pool of earlier selves."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.agents.matches import Match
from a3c.agents.players import PolicyPlayer
from a3c.agents.ratings import Rating, performance_rating
from a3c.policy import Policy
from a3c.vector.agents.lineups import Player
from a3c.vector.agents.roster import Roster

Series = Callable[[Player, Sequence[Player]], list[Match]]
"""A function that plays a player against opponents. It returns no matches if the run is stopped."""


@dataclass(eq=False)
class Rated:
    """An opponent. Its rating is measured once, so all ratings of a run are on one scale."""

    player: Player
    rating: float | None


@dataclass(eq=False)
class EarlierSelf(Rated):
    env_steps: int
    weights: dict[str, Any]


def _digest(policy: Policy) -> bytes:
    return hashlib.sha256(policy.network.flat_weights().tobytes()).digest()


class Pool:
    """Keeps at most `size` earlier selves, spread evenly over the run, and rates policies against all its opponents.

    A random player has the rating 0. The earlier selves sample their actions, so that their games vary. `stake` is
    the lead that wins a match outright.
    """

    def __init__(self, roster: Roster, size: int, stake: float, random: Player, opponent: Player | None) -> None:
        self._roster, self._size, self._stake = roster, size, stake
        self.random, self.opponent = Rated(random, 0.0), None if opponent is None else Rated(opponent, None)
        self.selves: list[EarlierSelf] = []
        self._sampled_ratings: dict[bytes, float] = {}
        """The ratings that were measured since the last `add`, by the digest of the weights."""

    @property
    def sparring_partners(self) -> list[Player]:
        """The players to train against. The random one leads into positions that no trained policy would."""
        return [each.player for each in (self.random, *self.selves)]

    def add(self, policy: Policy, env_steps: int) -> None:
        """Add a policy that nothing else will change. If it has just been rated, it keeps that rating."""
        self._enter(policy, env_steps, self._sampled_ratings.get(_digest(policy)))
        self._sampled_ratings.clear()

    def _enter(self, policy: Policy, env_steps: int, rating: float | None) -> None:
        player = PolicyPlayer.of(policy.acting(False, 0), self._roster)
        weights = {name: tensor.clone() for name, tensor in policy.network.state_dict().items()}
        self.selves.append(EarlierSelf(player, rating, env_steps, weights))
        while len(self.selves) > self._size:
            steps = [0, *(each.env_steps for each in self.selves)]
            del self.selves[int(np.argmin(np.subtract(steps[2:], steps[:-2])))]  # this leaves the smallest gap

    def rate(self, policy: Policy, series: Series) -> tuple[Rating, dict[Rated, list[Match]]] | None:
        """Return the policy's rating and its matches against each opponent, or None if the run was stopped."""
        for each in (self.opponent, *self.selves):
            if each and each.rating is None:
                if not (result := self._measure(each.player, series)):
                    return None
                each.rating = result[0].value
        result = self._measure(PolicyPlayer.of(policy, self._roster), series)
        if result and not policy.greedy:
            self._sampled_ratings[_digest(policy)] = result[0].value
        return result

    def _measure(self, player: Player, series: Series) -> tuple[Rating, dict[Rated, list[Match]]] | None:
        # A short series may not reach every opponent, so those that say the most come first.
        ordered = self.opponent, *self.selves[-1:], self.random, *self.selves[-2::-1]
        ratings = {each: each.rating for each in ordered if each and each.rating is not None}
        opponents = list(ratings)
        if not (matches := series(player, [each.player for each in opponents])):
            return None
        rating = performance_rating(
            [ratings[opponents[match.opponent]] for match in matches], [match.points(self._stake) for match in matches]
        )
        return rating, {each: [m for m in matches if m.opponent == index] for index, each in enumerate(opponents)}

    def state_dict(self) -> dict[str, Any]:
        selves = [{"env_steps": each.env_steps, "rating": each.rating, "policy": each.weights} for each in self.selves]
        return {"selves": selves, "stake": self._stake, "opponent_rating": self.opponent and self.opponent.rating}

    def load_state_dict(self, state: dict[str, Any], like: Policy, keeps_ratings: bool) -> None:
        """Restore the pool with networks such as that of `like`. Ratings that are not kept are measured anew."""
        for stored in state["selves"]:
            (policy := like.with_network(like.network)).network.load_state_dict(stored["policy"])
            self._enter(policy, stored["env_steps"], stored["rating"] if keeps_ratings else None)
        if keeps_ratings:
            self._stake = state["stake"]
            if self.opponent:
                self.opponent.rating = state["opponent_rating"]
