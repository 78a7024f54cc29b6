"""The evaluator plays the episodes of a race, on envs of its own."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from a3c.policy import Policy
from a3c.runtime.local.process import own_random_streams, seed_global_rngs
from a3c.training.best.file import Candidate
from a3c.training.best.racing import Entrant, Limits, race_entrants
from a3c.training.playing import VALIDATION_SEED, ShouldContinue, play
from a3c.vector import EnvBatch, EnvSource
from a3c.vector.calls import EnvCall

_MOST_ENVS = 16
_BATCH_STEP_SECONDS = 2e-4
"""A batch has as many envs as can step in this time. More would save little, and lengthen each round."""


class RaceRequest(NamedTuple):
    candidates: Sequence[Candidate]
    entrants: list[Entrant]
    limits: Limits
    max_steps: int
    """The number of steps after which an episode is cut short."""
    calls: Sequence[EnvCall]
    """The calls that were made on the training envs, which the evaluator replays on its own."""


class RaceResult(NamedTuple):
    entrants: list[Entrant]
    """The request's entrants, with the returns of the new episodes added."""
    winner: int | None
    """The winner's index in `entrants`, or None if the race was stopped too early."""
    seconds: float
    episodes: int
    """The number of episodes that were played in all."""


class Evaluator:
    """Plays races. Until its first race it holds no envs, and can be sent to another process.

    `policy` has the run's network, and `env_seconds` is how long one step of one env took in training.
    """

    def __init__(self, source: EnvSource, policy: Policy, most_envs: int, env_seconds: float) -> None:
        self._source, self._policy = source, policy
        self._width = min(most_envs, _MOST_ENVS, max(int(_BATCH_STEP_SECONDS / max(env_seconds, 1e-9)), 1))
        self._envs: EnvBatch | None = None
        self._calls: Sequence[EnvCall] = ()

    def play(self, request: RaceRequest, should_continue: ShouldContinue) -> RaceResult:
        """Play the request's entrants against each other on the same seeds."""
        began, played = time.monotonic(), 0
        with own_random_streams():
            envs, policies = self._envs_after(request.calls), list(map(self._policy_of, request.candidates))

            def next_returns(entrant: Entrant) -> list[float]:
                nonlocal played
                seed_global_rngs(seed := VALIDATION_SEED + len(entrant.returns))  # for envs that draw from them
                player = policies[entrant.candidate].acting(entrant.greedy, seed)
                episodes = play(player, envs, seed, should_continue, request.max_steps)
                played += len(episodes)
                if any(episode.is_cut_short for episode in episodes):
                    entrant.cut_at = request.max_steps
                return [episode.reward for episode in episodes]

            winner = race_entrants(request.entrants, next_returns, request.limits)
        place = next((index for index, entrant in enumerate(request.entrants) if entrant is winner), None)
        return RaceResult(request.entrants, place, time.monotonic() - began, played)

    def _policy_of(self, candidate: Candidate) -> Policy:
        policy = self._policy.with_network(candidate.network or self._policy.network)
        policy.network.load_state_dict(candidate.checkpoint["policy"])
        return policy

    def _envs_after(self, calls: Sequence[EnvCall]) -> EnvBatch:
        """Return envs on which exactly `calls` have been made, opening new ones if need be."""
        if self._envs is None or calls != self._calls:
            self.close()
            self._envs, self._calls = self._source.open(self._width), calls
            if calls:  # a method may need an episode to have begun
                self._envs.reset(VALIDATION_SEED)
            for call in calls:
                self._envs.call(call)
        return self._envs

    def close(self) -> None:
        envs, self._envs = self._envs, None
        if envs is not None:
            envs.close()
