"""Play a random policy on a run's env, set the agent beside it, and look for faults."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from a3c.policy import Policy
from a3c.runtime.local.process import own_random_streams, seed_global_rngs
from a3c.support.trees import Array
from a3c.training.diagnosis.comparing import ENOUGH_EPISODES, Comparison, Estimate
from a3c.training.diagnosis.findings import Finding, RunFacts, find_faults
from a3c.training.diagnosis.random_play import USUAL_STEPS, RandomPlay, Seeds, play_randomly
from a3c.training.diagnosis.random_policy import RandomPolicy
from a3c.training.diagnosis.replaying import Replayer
from a3c.training.playing import Agent, ShouldContinue, play
from a3c.vector import EnvBatch, EnvSource
from a3c.vector.calls import EnvCall

_USUAL_EPISODES = 20
_FEWEST_STEPS = 200
_RANKS = {"unclear": 0, "worse": 1, "level": 2, "better": 3}
"""Of two comparisons, a run gets the one with the kinder verdict, unless that says nothing."""
_FURTHER_SEED = Seeds().env + 1000


class Allowance(NamedTuple):
    """The env steps and the seconds that some playing may take."""

    steps: int
    seconds: float


class ExamRequest(NamedTuple):
    policy: Policy
    """The run's final policy."""
    run: RunFacts
    calls: Sequence[EnvCall]
    """The calls that were made on the training envs, so that a curriculum is at the same stage."""
    usual: Allowance
    most: Allowance
    """What random play may take until it has enough episodes for a verdict."""


class ExamResult(NamedTuple):
    comparison: Comparison
    findings: list[Finding]


class Examiner:
    """A `Player` that opens one of the training envs for each request."""

    def __init__(self, source: EnvSource) -> None:
        self._source = source

    def play(self, request: ExamRequest, should_continue: ShouldContinue) -> ExamResult:
        with own_random_streams(), closing(self._source.open(1)) as env:
            if request.calls:  # a method may need an episode to have begun
                env.reset(Seeds().env)
            for call in request.calls:
                env.call(call)
            return _Exam(env, request, should_continue).take()

    def close(self) -> None:
        """Do nothing, since no env outlives its request."""


class _Meter:
    """A `ShouldContinue` that counts the steps that it allows, and the time from its making."""

    def __init__(self, should_continue: ShouldContinue, allowance: Allowance) -> None:
        self._should_continue, self._began = should_continue, time.monotonic()
        self.allowance, self.steps = allowance, 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def is_within(self, allowance: Allowance) -> bool:
        return self.steps < allowance.steps and self.seconds < allowance.seconds

    def allows_a_step(self) -> bool:
        return self.is_within(self.allowance) and self._should_continue()

    def __call__(self) -> bool:
        is_allowed = self.allows_a_step()
        self.steps += is_allowed
        return is_allowed


class _Exam:
    def __init__(self, env: EnvBatch, request: ExamRequest, should_continue: ShouldContinue) -> None:
        self._env, self._request, self._should_continue = env, request, should_continue

    def take(self) -> ExamResult:
        request = self._request
        # Where no episode ended in all of training, it is no use to wait for one.
        meter = _Meter(self._should_continue, request.most if request.run.returns else request.usual)
        sample = self._sample(meter)
        returns = sample.returns.tolist()
        if request.run.returns:
            random = RandomPolicy(self._env.action_space, _FURTHER_SEED)
            returns += self._returns(random, meter, played=len(returns))
        # The later parts are needed only by a run in doubt, which is worth about as much time again.
        seconds = max(request.usual.seconds, meter.seconds / 2)
        comparison = self._compare(sample, returns, Allowance(request.most.steps, seconds))
        replayer = Replayer(self._env, sample, _Meter(self._should_continue, Allowance(4 * USUAL_STEPS, seconds)))
        return ExamResult(comparison, find_faults(replayer, comparison, request.run))

    def _has_enough(self, episodes: int, meter: _Meter, usual: int = _USUAL_EPISODES) -> bool:
        return episodes >= (usual if meter.is_within(self._request.usual) else ENOUGH_EPISODES)

    def _sample(self, meter: _Meter) -> RandomPlay:
        usual = self._request.usual
        wanted = USUAL_STEPS if self._request.run.may_lack_memory else USUAL_STEPS // 4

        def is_enough(steps: int, episodes: int) -> bool:
            has_steps = steps >= wanted or (steps >= _FEWEST_STEPS and not meter.is_within(usual))
            return steps >= USUAL_STEPS or (has_steps and self._has_enough(episodes, meter))

        return play_randomly(self._env, Seeds(), is_enough, meter)

    def _returns(self, policy: Agent, meter: _Meter, played: int = 0, usual: int = _USUAL_EPISODES) -> list[float]:
        """Play whole episodes, until there are enough with those already `played`."""
        returns: list[float] = []
        while not self._has_enough(played + len(returns), meter, usual) and meter.allows_a_step():
            seed_global_rngs(seed := _FURTHER_SEED + len(returns))
            returns += [each.reward for each in play(policy, self._env, seed, meter) if not each.is_cut_short]
        return returns

    def _compare(self, sample: RandomPlay, random_returns: list[float], allowance: Allowance) -> Comparison:
        trained_returns, policy = self._request.run.returns, self._request.policy
        player, meter = policy.acting(policy.greedy, _FURTHER_SEED), _Meter(self._should_continue, allowance)
        if not random_returns:
            # A step's reward says nothing of an agent paid for its episodes' length, and a few steps say little.
            if trained_returns or not sample.is_telling:
                return Comparison(Estimate.of_steps(sample.rewards))
            own = self._rewards(player, sample.steps, meter)
            return Comparison(Estimate.of_steps(sample.rewards[: len(own)]), Estimate.of_steps(own), "evaluation")
        random = Estimate.of_returns(random_returns)
        in_training = Comparison(random, Estimate.of_returns(trained_returns) if trained_returns else None)
        # The training episodes lag behind the weights and carry the noise of exploring, so they may hide a good policy.
        # Where episodes are short, they are also too few to show a small lead, so the agent gets as many as chance had.
        usual = max(len(random_returns), _USUAL_EPISODES)
        if in_training.verdict == "better" or not (returns := self._returns(player, meter, usual=usual)):
            return in_training
        afresh = Comparison(random, Estimate.of_returns(returns), "evaluation")
        return max((in_training, afresh) if trained_returns else (afresh,), key=lambda each: _RANKS[each.verdict])

    def _rewards(self, policy: Policy, steps: int, meter: _Meter) -> Array:
        """Return the rewards of that many steps, from the sample's own start."""
        seed_global_rngs(Seeds().env)
        (observations, masks), state = self._env.reset(Seeds().env), policy.initial_state(1)
        rewards: list[float] = []
        while not rewards or (len(rewards) < steps and meter()):
            actions, state = policy.act(observations, state, masks)
            step = self._env.step(actions)
            observations, masks = step.observations, step.action_masks
            state[step.terminated | step.truncated] = 0
            rewards.append(float(step.rewards[0]))
        return np.array(rewards)
