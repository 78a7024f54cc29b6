"""Choose `best.pt` by playing candidates against the best so far, within a share of the run's time.

The mean of the training episodes lags behind the weights, so it only suggests candidates.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from a3c.errors import TrainingError
from a3c.policy import policy_as_saved
from a3c.runtime.learner import Learner
from a3c.training.best.choosing import BestChoice
from a3c.training.best.evaluator import Evaluator, RaceRequest, RaceResult
from a3c.training.best.file import Candidate, Score, name_of_way
from a3c.training.best.racing import Entrant, Limits
from a3c.training.playing import MAX_EPISODE_STEPS, ShouldContinue
from a3c.training.runners import Runner
from a3c.training.task import Task
from a3c.vector.calls import EnvCall
from a3c.vector.making import TIME_LIMIT

logger = logging.getLogger("a3c")
_SHARE_BEFORE_THE_END = 0.6
"""The share of the racing time for races during training. The last race, with the likeliest winner, gets the rest."""
_RACES_PER_RUN, _LONGEST_GAP_SECONDS = 20, 60.0
_SECONDS_FOR_EPISODES = 0.5
"""The last race of a short run may take this long, if it needs to for `eval.episodes`."""
_SECONDS_AFTER_A_STOP, _SECONDS_UNANNOUNCED = 2.0, 3.0
_MOST_OVERRUN = 4
"""Weights with no rival are played only if one episode in each way takes at most this many times the budget."""
_UNTRAINED_MARGIN = 2.0  # standard errors by which untrained weights must lead to win
_ACTING_SECONDS, _USUAL_TIME_LIMIT = 2e-5, 1000
_ATTEMPTS_AT_THE_END = 3


class _Race(NamedTuple):
    request: RaceRequest
    future: Future[RaceResult]


class _BestSoFar(NamedTuple):
    """The best policy so far, with its episodes in each way of acting, and the env calls made before them."""

    candidate: Candidate
    ways: list[Entrant]
    calls: Sequence[EnvCall]

    def entrant(self, way: Entrant, calls: Sequence[EnvCall], max_steps: int) -> Entrant:
        """Return a new entrant for `way`. It keeps its old returns only if the envs and step limit are the same."""
        if calls == self.calls and way.cut_at in (None, max_steps):
            return Entrant(0, way.greedy, returns=list(way.returns), cut_at=way.cut_at)
        return Entrant(0, way.greedy)


class ChoiceByRacing(BestChoice):
    """Holds races between updates and at the end of a run, and makes each winner the best policy."""

    def __init__(self, task: Task, learner: Learner, checkpoints: Path, runner: Runner) -> None:
        super().__init__(task, learner, checkpoints)
        workers = self._config.workers
        # A user who asks for a single env may have only one, so races wait until training has closed it.
        self._waits_for_the_end = max(int(workers.count), 1) * workers.envs == 1
        self._untrained: Candidate | None = None
        self._best_so_far: _BestSoFar | None = None
        self._at_best_mean: tuple[float, Candidate] | None = None
        self._race: _Race | None = None
        self._runner = runner
        self._evaluator: Evaluator | None = None
        self._racing_seconds = self._measured_episode_seconds = 0.0

    def begin(self) -> None:
        counters, current = self._learner.counters, self._enter_first_candidates()
        self._untrained = None if current.is_start else current  # they enter the first race only if there is time
        self._first_steps, self._first_progress = self._learner.position
        self._raced_at_progress = self._first_progress
        self._first_seconds = self._raced_at_seconds = counters.train_seconds

    def on_record(self) -> None:
        """Take in a finished race's result, and begin a race if one is due. Called whenever the run logs."""
        learner, tracker = self._learner, self._learner.tracker
        if self._race and self._race.future.done():
            self._take_result()
        mean = tracker.mean_reward if tracker.episodes >= self._config.eval.episodes else None
        if learner.done or learner.stop.is_set():
            return
        if not (self._race or self._waits_for_the_end) and self._is_due():
            limits = self._limits(self._seconds_left(_SHARE_BEFORE_THE_END), math.inf)
            self._start_race(limits, lambda: not learner.stop.is_set())
        elif mean is not None and (self._at_best_mean is None or mean >= self._at_best_mean[0]):
            self._at_best_mean = mean, self.latest()

    def _seconds_allowed(self, share: float) -> float:
        """Return that `share` of the racing time, which grows as training goes on."""
        return share * self._config.eval.time_share * (self._learner.counters.train_seconds - self._first_seconds)

    def _seconds_left(self, share: float) -> float:
        return self._seconds_allowed(share) - self._racing_seconds

    def _is_due(self) -> bool:
        counters = self._learner.counters
        is_time = (
            self._learner.position.progress - self._raced_at_progress >= (1 - self._first_progress) / _RACES_PER_RUN
            or counters.train_seconds - self._raced_at_seconds >= _LONGEST_GAP_SECONDS
        )
        cost = self._cost(len(self._waiting) + 2, self._config.eval.episodes)
        return is_time and self._learner.tracker.episodes > 0 and self._seconds_left(_SHARE_BEFORE_THE_END) >= cost

    @property
    def _env_seconds(self) -> float:
        """The time that one step of one env takes in training."""
        counters = self._learner.counters
        return counters.time_spent.env / max(counters.env_steps, 1)

    @property
    def _episode_seconds(self) -> float:
        """The time of one episode, as the last race measured it, or else as training suggests."""
        if self._measured_episode_seconds:
            return self._measured_episode_seconds
        episodes = self._learner.tracker.episodes
        steps = self._learner.counters.env_steps / episodes if episodes else self._max_steps()
        return steps * (self._env_seconds + _ACTING_SECONDS)

    def _cost(self, candidates: int, episodes: int) -> float:
        """Estimate the seconds for that many candidates to play that many episodes, in each way of acting."""
        return self._episode_seconds * episodes * candidates * len(self._task.ways_of_acting)

    def _max_steps(self) -> int:
        """Return an episode's step limit: a few times the longest in training, since a greedy policy can loop."""
        if (limit := self._config.eval.kwargs.get(TIME_LIMIT) or 0) > 0:
            return int(limit)
        longest = self._learner.tracker.longest_episode
        at_least = min(_USUAL_TIME_LIMIT, self._learner.counters.env_steps // 20) if longest else _USUAL_TIME_LIMIT
        return min(max(4 * longest, at_least), MAX_EPISODE_STEPS)

    def _limits(self, seconds: float, seconds_for_episodes: float) -> Limits:
        return Limits(seconds, self._config.eval.episodes, seconds_for_episodes, self._learner.tracker.reward_deviation)

    def _newcomers(self, limits: Limits) -> list[Candidate]:
        """Return the candidates that have not played yet, oldest first. Some enter only if there is time."""
        seconds, steps = max(limits.seconds, limits.seconds_for_episodes), self._learner.counters.env_steps
        newcomers, at_best_mean = [*self._waiting, self.latest()], self._at_best_mean and self._at_best_mean[1]
        if (
            at_best_mean
            and at_best_mean.checkpoint["env_steps"] < steps
            and self._cost(len(newcomers) + 1, 1) <= seconds
        ):
            newcomers.insert(-1, at_best_mean)
        if self._untrained and self._cost(len(newcomers) + 1, limits.episodes) <= seconds:
            newcomers.insert(0, self._untrained)
        return newcomers

    def _entrants(self, candidate: Candidate, place: int) -> list[Entrant]:
        ways = (candidate.earlier_score.greedy,) if candidate.earlier_score else self._task.ways_of_acting
        if candidate is self._untrained:
            return [Entrant(place, ways[0], _UNTRAINED_MARGIN)]
        return [Entrant(place, greedy) for greedy in ways]

    def _start_race(self, limits: Limits, should_continue: ShouldContinue) -> None:
        learner, counters = self._learner, self._learner.counters
        max_steps, calls = self._max_steps(), list(learner.transport.env_calls)
        candidates, entrants = [], []
        if best := self._best_so_far:
            candidates = [best.candidate]
            entrants = [best.entrant(way, calls, max_steps) for way in best.ways]
        for candidate in self._newcomers(limits):
            entrants += self._entrants(candidate, len(candidates))
            candidates.append(candidate)
        if self._evaluator is None:
            policy, most_envs = policy_as_saved(self._config, learner.algorithm.policy), self._config.workers.envs
            assert self._task.episode_source
            self._evaluator = Evaluator(self._task.episode_source, policy, most_envs, self._env_seconds)
        request = RaceRequest(candidates, entrants, limits, max_steps, calls)
        self._at_best_mean = None
        self._raced_at_progress, self._raced_at_seconds = learner.position.progress, counters.train_seconds
        self._race = _Race(request, self._runner.submit(self._evaluator, request, should_continue))

    def _take_result(self) -> bool:
        """Apply the finished race's result, and return whether it had a winner. If not, its candidates wait."""
        assert self._race is not None
        (request, future), self._race = self._race, None
        try:
            result = future.result()
        except TrainingError as error:
            # Perhaps the env allows no more copies while training has it open, so try again after training.
            logger.warning("an env that was played to choose best.pt %s", error)
            self._waits_for_the_end = True
            self._runner.close()
            return False
        self._racing_seconds += result.seconds
        if result.winner is None:
            return False
        self._measured_episode_seconds = result.seconds / max(result.episodes, 1)
        for place, candidate in enumerate(request.candidates):
            if candidate.is_start and candidate in self._waiting:
                self.file.note_start(_score(candidate, _ways_of(result, place), None))
        winner = result.entrants[result.winner]
        best, ways = request.candidates[winner.candidate], _ways_of(result, winner.candidate)
        self.file.set_best(best, _score(best, ways, winner))
        self._best_so_far = _BestSoFar(best, ways, request.calls)
        self._waiting, self._untrained = [], None
        return True

    def finish(self, is_stopped: Callable[[], bool]) -> None:
        self._hold_last_race(is_stopped)
        self.file.save()

    def _hold_last_race(self, is_stopped: Callable[[], bool]) -> None:
        learner, deadline = self._learner, math.inf

        def should_continue() -> bool:
            nonlocal deadline
            if math.isinf(deadline) and is_stopped():
                deadline = time.monotonic() + _SECONDS_AFTER_A_STOP
            return time.monotonic() < deadline

        self._await_result(should_continue)
        has_rival = bool(self._waiting or self._best_so_far)
        if learner.counters.env_steps == self._first_steps or not (learner.tracker.episodes or has_rival):
            return
        seconds = self._seconds_left(1)
        if learner.budget.is_timed:  # time that the earlier races left unused must not make the run late
            seconds = min(seconds, self._seconds_allowed(1 - _SHARE_BEFORE_THE_END))
        if not has_rival and self._cost(1, 1) > max(_MOST_OVERRUN * seconds, _SECONDS_AFTER_A_STOP):
            return  # the latest weights are used anyway, and to score them would take a large part of the run again
        if (least := self._cost(1 + has_rival, 1)) > _SECONDS_UNANNOUNCED and self._config.log.console:
            logger.warning("Training is saved. Playing to choose best.pt takes about %.0f s more.", max(least, seconds))
        for _ in range(_ATTEMPTS_AT_THE_END):
            should_continue()  # sets the deadline if the run has been stopped
            limits = self._limits(min(seconds, (deadline - time.monotonic()) / 2), _SECONDS_FOR_EPISODES)
            self._start_race(limits, should_continue)
            if self._await_result(should_continue):
                return
            if not should_continue():
                break
        if self.file.exists:
            logger.warning("the latest weights were not played, so best.pt holds earlier ones; last.pt has the latest")

    def _await_result(self, should_continue: ShouldContinue) -> bool:
        if self._race is None:
            return False
        if not self._runner.wait_for(self._race.future, should_continue):
            self._race = None
            return False
        return self._take_result()


def _ways_of(result: RaceResult, candidate: int) -> list[Entrant]:
    return [entrant for entrant in result.entrants if entrant.candidate == candidate]


def _score(candidate: Candidate, ways: list[Entrant], chosen: Entrant | None) -> Score:
    chosen = chosen or max(ways, key=lambda entrant: fmean(entrant.returns))
    by_way = {name_of_way(entrant.greedy): fmean(entrant.returns) for entrant in ways}
    by_way = (candidate.earlier_score.by_way if candidate.earlier_score else {}) | by_way
    return Score(chosen.greedy, by_way, episodes=len(chosen.returns))
