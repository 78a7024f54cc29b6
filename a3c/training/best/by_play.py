"""Choose `best.pt` by playing candidates against the best so far, within a share of the run's time.

The mean of the training episodes lags behind the weights, so it only suggests candidates.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

from a3c.errors import TrainingError
from a3c.policy import as_loaded
from a3c.runtime.learner import Learner
from a3c.runtime.local.launching import process_context
from a3c.training.best.contest import Entrant, Limits
from a3c.training.best.file import BestFile, Candidate, Score, candidate_of, name_of_way
from a3c.training.best.referee import Referee, Request, Ruling
from a3c.training.best.venues import OwnProcess, ThisProcess, Venue
from a3c.training.playing import MAX_EPISODE_STEPS
from a3c.training.task import Task
from a3c.vector.calls import EnvCall

logger = logging.getLogger("a3c")
_SHARE_BEFORE_THE_END = 0.6
"""The rest of the time is kept for the last contest, since the last weights are most often the best."""
_CONTESTS_A_RUN, _LONGEST_GAP_SECONDS = 20, 60.0
_SECONDS_FOR_EPISODES = 0.5
"""The last contest of a short run may take this long, if it needs to for `eval.episodes`."""
_SECONDS_AFTER_A_STOP = 2.0
_UNTRAINED_MARGIN = 2.0
_ACTING_SECONDS, _USUAL_TIME_LIMIT = 2e-5, 1000
_ATTEMPTS_AT_THE_END = 3


class _Contest(NamedTuple):
    request: Request
    ruling: Future[Ruling]


class _Champion(NamedTuple):
    """The best policy so far, with the episodes that it has played on envs that had had `calls`."""

    candidate: Candidate
    ways: list[Entrant]
    calls: Sequence[EnvCall]

    def entrant(self, way: Entrant, calls: Sequence[EnvCall], max_steps: int) -> Entrant:
        """Its episodes count again only if the envs, and the limit that cut any short, are the same."""
        if calls == self.calls and way.cut_at in (None, max_steps):
            return Entrant(0, way.greedy, returns=list(way.returns), cut_at=way.cut_at)
        return Entrant(0, way.greedy)


class ChoiceByPlay:
    def __init__(self, task: Task, learner: Learner, best: BestFile) -> None:
        self._task, self._config, self._learner, self._best = task, task.config, learner, best
        workers = self._config.workers
        # A user who asks for a single env may have only one, so it is played once training has let go of it.
        self._waits_for_the_end = max(int(workers.count), 1) * workers.envs == 1
        self._waiting: list[Candidate] = []
        self._untrained: Candidate | None = None
        self._champion: _Champion | None = None
        self._promising: tuple[float, Candidate] | None = None
        self._contest: _Contest | None = None
        self._venue: Venue | None = None
        self._referee: Referee | None = None
        self._spent, self._seconds_an_episode = 0.0, math.nan

    def begin(self, candidates: list[Candidate], untrained: Candidate | None) -> None:
        """`candidates` enter the first contest. `untrained` weights do only if there is time for them."""
        counters = self._learner.counters
        self._waiting, self._untrained = candidates, untrained
        self._first_steps = self._held_at_steps = counters.env_steps
        self._first_seconds = self._held_at_seconds = counters.train_seconds
        if self._has_own_process and process_context(self._config.workers.start_method).get_start_method() == "spawn":
            self._opened_venue()  # its imports take seconds, which then pass while the workers make theirs

    @property
    def _has_own_process(self) -> bool:
        return self._config.workers.count != 0 and self._config.workers.backend == "local"

    def _opened_venue(self) -> Venue:
        workers = self._config.workers
        if self._venue is None and self._has_own_process:
            self._venue = OwnProcess(process_context(workers.start_method), workers.timeout_seconds)
        self._venue = self._venue or ThisProcess()
        return self._venue

    def on_record(self) -> None:
        """Between updates, whenever the run logs: take in a ruling, and begin a contest if one is due."""
        learner, tracker = self._learner, self._learner.tracker
        if self._contest and self._contest.ruling.done():
            self._take_ruling()
        mean = tracker.mean_reward if tracker.episodes >= self._config.eval.episodes else None
        if learner.done or learner.stop.is_set():
            return
        if not (self._contest or self._waits_for_the_end) and self._is_due():
            limits = Limits(self._seconds_left(_SHARE_BEFORE_THE_END), self._config.eval.episodes, math.inf)
            self._hold(limits, lambda: not learner.stop.is_set())
        elif mean is not None and (self._promising is None or mean >= self._promising[0]):
            self._promising = mean, self._latest()

    def _latest(self) -> Candidate:
        return candidate_of(self._task, self._learner.algorithm.policy, self._learner.counters.env_steps)

    def _seconds_left(self, share: float) -> float:
        trained = self._learner.counters.train_seconds - self._first_seconds
        return share * self._config.eval.time_share * trained - self._spent

    def _is_due(self) -> bool:
        counters = self._learner.counters
        is_time = (
            counters.env_steps - self._held_at_steps >= (self._config.total_steps - self._first_steps) / _CONTESTS_A_RUN
            or counters.train_seconds - self._held_at_seconds >= _LONGEST_GAP_SECONDS
        )
        return is_time and self._seconds_left(_SHARE_BEFORE_THE_END) >= self._cost(len(self._waiting) + 2)

    @property
    def _env_seconds(self) -> float:
        counters = self._learner.counters
        return counters.time_spent.env / max(counters.env_steps, 1)

    def _cost(self, candidates: int) -> float:
        """The seconds that `eval.episodes` would take for so many candidates. It is NaN until an episode has ended."""
        each = self._seconds_an_episode
        if math.isnan(each) and (tracker := self._learner.tracker).longest_episode:
            each = self._learner.counters.env_steps / tracker.episodes * (self._env_seconds + _ACTING_SECONDS)
        return each * self._config.eval.episodes * candidates * len(self._task.ways_of_acting)

    def _max_steps(self) -> int:
        """A greedy policy can loop for ever, so episodes are cut at a few times the longest of training."""
        longest = self._learner.tracker.longest_episode
        at_least = min(_USUAL_TIME_LIMIT, self._learner.counters.env_steps // 20) if longest else _USUAL_TIME_LIMIT
        return min(max(4 * longest, at_least), MAX_EPISODE_STEPS)

    def _hold(self, limits: Limits, goes_on: Callable[[], bool]) -> None:
        learner, counters = self._learner, self._learner.counters
        max_steps, calls = self._max_steps(), list(learner.transport.env_calls)
        newcomers = list(self._waiting)
        if self._promising and self._promising[1].checkpoint["env_steps"] < counters.env_steps:
            newcomers.append(self._promising[1])
        if counters.env_steps > self._first_steps:
            newcomers.append(self._latest())
        seconds = max(limits.seconds, limits.seconds_for_episodes)
        if self._untrained and self._cost(len(newcomers) + 1) <= seconds:
            newcomers.insert(0, self._untrained)
        candidates, entrants = [], []
        if champion := self._champion:
            candidates, entrants = (
                [champion.candidate],
                [champion.entrant(way, calls, max_steps) for way in champion.ways],
            )
        for candidate in newcomers:
            ways = self._task.ways_of_acting
            ways, margin = (ways[:1], _UNTRAINED_MARGIN) if candidate is self._untrained else (ways, 0.0)
            entrants += [Entrant(len(candidates), greedy, margin) for greedy in ways]
            candidates.append(candidate)
        if self._referee is None:
            policy, most_envs = as_loaded(self._config, learner.algorithm.policy), self._config.workers.envs
            self._referee = Referee(self._task.evaluation_source, policy, most_envs, self._env_seconds)
        request = Request(candidates, entrants, limits, max_steps, calls)
        self._promising, self._held_at_steps, self._held_at_seconds = None, counters.env_steps, counters.train_seconds
        self._contest = _Contest(request, self._opened_venue().submit(self._referee, request, goes_on))

    def _take_ruling(self) -> bool:
        """Whether the contest, which has ended, had a winner. If it had none, its candidates wait for the next."""
        assert self._contest is not None
        (request, future), self._contest = self._contest, None
        try:
            ruling = future.result()
        except TrainingError as error:
            # It may be an env of which no further copy can be open beside those of training.
            logger.warning("an env that was played to choose best.pt %s", error)
            self._waits_for_the_end = True
            self.close()
            return False
        self._spent += ruling.seconds
        if ruling.winner is None:
            return False
        self._seconds_an_episode = ruling.seconds / max(ruling.episodes, 1)
        for place, candidate in enumerate(request.candidates):
            if candidate.is_start and candidate in self._waiting:
                self._best.note_start(_score(_ways_of(ruling, place), None))
        winner = ruling.entrants[ruling.winner]
        champion, ways = request.candidates[winner.candidate], _ways_of(ruling, winner.candidate)
        self._best.award(champion, _score(ways, winner))
        self._champion = _Champion(champion, ways, request.calls)
        self._waiting, self._untrained = [], None
        return True

    def finish(self) -> None:
        """Hold the last contest, once the training envs are closed."""
        learner, stop = self._learner, self._learner.stop
        deadline = time.monotonic() + _SECONDS_AFTER_A_STOP if stop.is_set() else math.inf

        def goes_on() -> bool:
            return time.monotonic() < deadline if math.isfinite(deadline) else not stop.is_set()

        self._await_ruling(goes_on)
        has_trained = learner.counters.env_steps > self._first_steps
        has_episodes = learner.tracker.episodes or self._waiting or self._champion
        if not (has_trained and has_episodes):
            return
        for _ in range(_ATTEMPTS_AT_THE_END):
            seconds = min(self._seconds_left(1), (deadline - time.monotonic()) / 2)
            self._hold(Limits(seconds, self._config.eval.episodes, _SECONDS_FOR_EPISODES), goes_on)
            if self._await_ruling(goes_on):
                return
            if not goes_on():
                break
        if self._best.exists:
            logger.warning(
                "the latest weights were not played, so best.pt holds earlier ones; last.pt holds the latest"
            )

    def _await_ruling(self, goes_on: Callable[[], bool]) -> bool:
        if self._contest is None:
            return False
        while not wait([self._contest.ruling], 0.05).done:
            if not goes_on() and not wait([self._contest.ruling], 0.2).done:  # the env is slow, or it hangs
                self.close()
                return False
        return self._take_ruling()

    def close(self) -> None:
        venue, self._venue, self._contest = self._venue, None, None
        if venue is not None:
            with suppress(Exception):  # an env that cannot close must not cost the run its result
                venue.close()


def _ways_of(ruling: Ruling, candidate: int) -> list[Entrant]:
    return [entrant for entrant in ruling.entrants if entrant.candidate == candidate]


def _score(ways: list[Entrant], chosen: Entrant | None) -> Score:
    chosen = chosen or max(ways, key=lambda entrant: fmean(entrant.returns))
    by_way = {name_of_way(entrant.greedy): fmean(entrant.returns) for entrant in ways}
    return Score(chosen.greedy, by_way, episodes=len(chosen.returns))
