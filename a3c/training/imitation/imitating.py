"""The part that a teacher plays in a run: before the first update, between updates, in checkpoints, and at the end."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from a3c.algorithms.base import Metrics
from a3c.algorithms.imitation.episodes import Episodes
from a3c.errors import InputError
from a3c.policy import Policy
from a3c.reporting.against_teacher import shortfall_in_words, start_in_words
from a3c.runtime.learner import Learner
from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.runtime.local.process import own_random_streams
from a3c.support.notebook import progress_stream
from a3c.support.streams import forgiving
from a3c.support.user_text import printable
from a3c.training.imitation.anchor import Anchor
from a3c.training.imitation.cloning import Cloned, Cloning, scoring_steps
from a3c.training.imitation.scoring import TeacherScore, score
from a3c.training.task import Task

logger = logging.getLogger("a3c")
_MOST_KEPT_BYTES = 2**25  # every checkpoint holds the anchor's demonstrations
_SHARE_OF_TIME_TO_CONCLUDE, _LEAST_SECONDS = 0.02, 1.0


class Imitation:
    """Starts the learner's algorithm from the teacher that `imitation.*` names."""

    def __init__(self, task: Task, learner: Learner) -> None:
        if task.episode_source is None:
            raise InputError(
                "imitation: a clone is judged by its episodes' returns, and this run's task judges in its own way; "
                "set imitation.policy and imitation.data to null"
            )
        self._task, self._config, self._learner = task, task.config, learner
        self._student = learner.algorithm.student_class()(learner.algorithm)
        self._cloned: Cloned | None = None
        self._cost = {"env_steps": 0, "seconds": 0.0}
        self._anchor: Anchor | None = None

    def begin(self, is_stopped: Callable[[], bool]) -> None:
        """Clone the teacher, unless an earlier part of the run has. Its steps and its time count in the run's."""
        if self._cloned or self._learner.done:
            return
        cloning, counters = Cloning(self._task, self._student, is_stopped), self._learner.counters
        self._say("Cloning the teacher")
        with _playing_inline():
            cloned = cloning.run()
        counters.env_steps += cloning.env_steps
        counters.train_seconds += (seconds := cloning.seconds)
        if is_stopped():  # a resumed run clones again
            return
        self._cloned, self._cost = cloned, {"env_steps": cloning.env_steps, "seconds": seconds}
        self._hold_to(self._student.demonstrations.episodes.sample(_MOST_KEPT_BYTES, self._student.rng))
        self._say(f"  {start_in_words(self.summary())}")
        if shortfall := shortfall_in_words(self.summary()):
            logger.warning("warning: %s", shortfall)

    def _hold_to(self, demonstrations: Episodes, strength: float | None = None) -> None:
        assert self._cloned
        self._student.study(demonstrations)
        self._anchor = Anchor(self._student, self._cloned.exploring_returns, self._config.imitation.anchor, strength)

    def _say(self, line: str) -> None:
        if self._config.log.console:
            print(printable(line), file=forgiving(progress_stream()), flush=True)

    def after_update(self, env_steps: int, progress: float) -> Metrics:
        if self._anchor and self._anchor.is_over(progress):
            self._anchor = None
        return {"train/anchor": self._anchor.pull(env_steps, progress, self._learner.tracker) if self._anchor else 0.0}

    def summary(self) -> dict[str, Any]:
        """Return the entries of `summary.json` that are known once the teacher has been cloned."""
        if not self._cloned:
            return {}
        teacher, returns, _ = self._cloned
        return {"imitation": {"teacher": teacher.summary(), "clone": teacher.summary_of(returns), **self._cost}}

    def conclude(self, policy: Policy, is_stopped: Callable[[], bool]) -> dict[str, Any]:
        """Score the run's final policy as the teacher was scored, and return what `summary.json` gains."""
        summary, budget = self.summary(), self._learner.budget
        if not (self._cloned and self._cloned.teacher.returns and (self._task.may_play or self._task.goal_tag)):
            return summary
        assert self._task.episode_source
        teacher, began = self._cloned.teacher, time.monotonic()

        def should_continue() -> bool:
            seconds = 0 if is_stopped() else _SHARE_OF_TIME_TO_CONCLUDE * budget.seconds
            return time.monotonic() < began + max(seconds, _LEAST_SECONDS)

        try:
            with _playing_inline(), closing(self._task.episode_source.open(1)) as env:
                returns = score(policy, env, teacher.episodes, scoring_steps(budget), should_continue)
        except Exception as error:  # an env that fails now must not cost the run its result
            logger.warning("warning: the agent is not compared with its teacher, because an env raised %r", error)
            return summary
        summary["imitation"]["agent"] = teacher.summary_of(returns)
        return summary

    def state_dict(self) -> dict[str, Any]:
        if not self._cloned:
            return {}
        teacher, *returns = self._cloned
        state: dict[str, Any] = {"teacher": teacher._asdict(), "returns": returns, "cost": self._cost}
        if self._anchor:
            state |= {"strength": self._anchor.strength, "steps": self._student.demonstrations.episodes.state_dict()}
        return state

    def load_state_dict(self, state: dict[str, Any], is_same_task: bool) -> None:
        """Restore what `state_dict` returned. Returns from another task cannot be compared, so they are dropped."""
        if not state:
            return
        self._cloned, self._cost = Cloned(TeacherScore(**state["teacher"]), *state["returns"]), state["cost"]
        if not is_same_task:
            self._cloned = Cloned(TeacherScore([], is_paired=False), [], [])
        if "steps" in state:
            self._hold_to(Episodes.from_state_dict(state["steps"]), state["strength"])


@contextmanager
def _playing_inline() -> Iterator[None]:
    with own_random_streams(), closing(InlineEnvsGuard()) as guard, guard.marking():
        yield
