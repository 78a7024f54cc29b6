"""Clone the teacher in rounds, until the clone scores as well as the teacher or its share of the run is spent."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from statistics import fmean
from typing import NamedTuple

from a3c.algorithms.imitation.episodes import Episodes
from a3c.algorithms.imitation.student import Student
from a3c.policy import Policy, policy_as_saved
from a3c.runtime.local.process import seed_global_rngs
from a3c.support.importing import import_callable
from a3c.support.resources import usable_memory
from a3c.support.trees import Array, leaves
from a3c.tracking.budget import Budget
from a3c.training.function_policy import FunctionPolicy
from a3c.training.imitation.collecting import Played, collect
from a3c.training.imitation.recorded import load_recorded
from a3c.training.imitation.scoring import TeacherScore, score
from a3c.training.playing import Agent, ShouldContinue
from a3c.training.task import Task
from a3c.vector import EnvBatch, EnvSource
from a3c.vector.spaces import observation_spec

_FIRST_STEPS = 1000
_MOST_ROUNDS, _ROUNDS_WITHOUT_A_SCORE = 5, 2
_SHARE_OF_STEPS = 0.25
_SHARE_OF_TIME_A_PHASE, _SHARE_OF_TIME_FOR_ROUNDS = 0.05, 0.2
"""A phase is one playing, fitting or scoring. No further round begins after the second share."""
_FEWEST_SCORING_STEPS, _MOST_SCORING_STEPS = 2000, 30_000
_SHARE_OF_MEMORY = 1 / 32  # joining and converting the steps makes several copies


class Cloned(NamedTuple):
    """What cloning has shown."""

    teacher: TeacherScore
    returns: list[float]
    """The clone's returns on the scoring episodes."""
    exploring_returns: list[float]
    """Its returns while it explores, as it will in training."""


def scoring_steps(budget: Budget) -> int:
    """Return the most env steps that scoring one policy may take."""
    return int(min(max(_SHARE_OF_STEPS * budget.steps, _FEWEST_SCORING_STEPS), _MOST_SCORING_STEPS))


class Cloning:
    """Carries out the rounds, on one env in the calling process. It reads and checks the teacher when it is made.

    A teacher that is a function also labels the states that the clone's own mistakes lead to, as in DAgger (Ross et
    al. 2011). Recorded episodes cannot, so with them a further round only fits for longer.
    """

    def __init__(self, task: Task, student: Student, is_stopped: Callable[[], bool]) -> None:
        self._task, self._config, self._student, self._is_stopped = task, task.config, student, is_stopped
        self._began, self._budget, settings = time.monotonic(), Budget.of(task.config), task.config.imitation
        self._teacher = None
        if settings.policy is not None:
            function = import_callable(settings.policy, "imitation.policy")
            self._teacher = FunctionPolicy(function, f"imitation.policy: {settings.policy.partition('#')[0]}")
        self._recorded = None if settings.data is None else load_recorded(settings, student.policy)
        specs = leaves(observation_spec(student.policy.spaces.observation))
        fitting = _SHARE_OF_MEMORY * usable_memory() / sum(math.prod(spec.shape) for spec in specs)
        self._most_steps = int(min(settings.steps, _SHARE_OF_STEPS * self._budget.steps, fitting))
        self._demonstrations: list[Episodes] = []
        self._opened: tuple[EnvSource, EnvBatch] | None = None
        self.env_steps = 0
        """The steps that were played to learn from. As in a race for `best.pt`, those that only score do not count."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def run(self) -> Cloned:
        with closing(self):
            teacher = self._meet_teacher()
            for number in range(rounds := _MOST_ROUNDS if teacher.returns else _ROUNDS_WITHOUT_A_SCORE):
                self._student.fit(self._pace, number)
                if number == rounds - 1 or self._is_out_of_time() or teacher.is_matched_by(self._score_clone(teacher)):
                    break
                if self._teacher and self._most_steps - self.env_steps >= 2 * _FIRST_STEPS:
                    self._play_clone(_FIRST_STEPS << number)
            played = self._play_clone(_FIRST_STEPS << number)
            self._student.fit(self._pace, number)  # those steps moved the statistics, and may have brought labels
            self._student.warm_up_critic(played.episodes, self._pace)
            return Cloned(teacher, self._score_clone(teacher), played.returns)

    def _is_out_of_time(self) -> bool:
        return self._is_stopped() or self.seconds > _SHARE_OF_TIME_FOR_ROUNDS * self._budget.seconds

    def _meet_teacher(self) -> TeacherScore:
        """Gather the first demonstrations, and return the teacher's score."""
        if self._recorded:
            self._take_in(self._recorded.episodes, self._recorded.episodes.actions)
        if not self._teacher:
            assert self._recorded
            return TeacherScore(self._recorded.returns, is_paired=False)
        played = self._play(self._teacher.playing(self._env(self._task.source)), None, _FIRST_STEPS)
        self._take_in(played.episodes, played.episodes.actions)
        return TeacherScore(self._score(self._teacher.playing(self._scoring_env()), None), is_paired=True)

    def _take_in(self, episodes: Episodes, labels: Array | None) -> None:
        self._student.observe(episodes)
        if labels is not None:
            self._demonstrations = [Episodes.join([*self._demonstrations, episodes.labelled(labels)])]
            self._student.study(self._demonstrations[0])

    def _clone(self, greedy: bool) -> Policy:
        seed = int(self._student.rng.integers(2**30))
        return policy_as_saved(self._config, self._student.policy).acting(greedy, seed)

    def _play_clone(self, steps: int) -> Played:
        teacher = self._teacher and self._teacher.playing(self._env(self._task.source))
        played = self._play(self._clone(greedy=False), teacher, steps)
        self._take_in(played.episodes, played.labels)
        return played

    def _play(self, agent: Agent, teacher: FunctionPolicy | None, steps: int) -> Played:
        most, has_time = (self._most_steps - self.env_steps) // 2, self._phase()
        seed_global_rngs(seed := int(self._student.rng.integers(2**30)))
        env, policy = self._env(self._task.source), self._student.policy
        played = collect(env, seed, agent, teacher, policy, steps, lambda taken: taken < most and has_time())
        self.env_steps += len(played.episodes)
        return played

    def _score_clone(self, teacher: TeacherScore) -> list[float]:
        """Return the clone's returns in its better way of acting. The second way is tried only if it is needed."""
        best: list[float] = []
        for greedy in self._task.ways_of_acting:
            returns = self._score(self._clone(greedy), teacher.episodes)
            best = returns if returns and (not best or fmean(returns) > fmean(best)) else best
            if not teacher.returns or teacher.is_matched_by(best):
                break
        return best

    def _score(self, agent: Agent, episodes: int | None) -> list[float]:
        if episodes == 0:  # the teacher's own episodes did not end
            return []
        return score(agent, self._scoring_env(), episodes, scoring_steps(self._budget), self._phase())

    def _phase(self) -> ShouldContinue:
        deadline = time.monotonic() + _SHARE_OF_TIME_A_PHASE * self._budget.seconds
        return lambda: time.monotonic() < deadline and not self._is_stopped()

    def _pace(self, count: int) -> Iterator[float]:
        began, seconds = time.monotonic(), _SHARE_OF_TIME_A_PHASE * self._budget.seconds
        for step in range(count):
            if (progress := max(step / count, (time.monotonic() - began) / seconds)) >= 1 or self._is_stopped():
                return
            yield progress

    def _scoring_env(self) -> EnvBatch:
        assert self._task.episode_source
        return self._env(self._task.episode_source if self._config.eval.kwargs else self._task.source)

    def _env(self, source: EnvSource) -> EnvBatch:
        """Return an env of `source`. Only one is open at a time, since some envs allow no more."""
        if self._opened is None or self._opened[0] is not source:
            self.close()
            self._opened = source, source.open(1)
        return self._opened[1]

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            opened[1].close()
