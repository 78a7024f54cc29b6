"""Rounds of feedback: when to ask, what to ask, and refitting the reward."""

import logging
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from a3c.algorithms.base import RunContext
from a3c.algorithms.off_policy.replay import ReplayBuffer
from a3c.algorithms.preferences.labels import Labels
from a3c.algorithms.preferences.reward_model import RewardModel
from a3c.algorithms.preferences.segments import Segments, draw_pairs
from a3c.algorithms.preferences.selection import CANDIDATES_A_QUERY, round_size, select
from a3c.algorithms.preferences.teachers import Queries, Teacher, TeacherName
from a3c.bindings.choice import Choice
from a3c.config import Config
from a3c.config.base import Int, Settings
from a3c.models.normalization import RunningMoments
from a3c.tracking.budget import Budget

logger = logging.getLogger("a3c")


class PebbleSettings(Settings):
    """The `pebble.*` keys."""

    teacher: list[TeacherName] = Field(default=["oracle"], min_length=1)
    """`oracle`, `human`, or one or a list of `stochastic`, `mistake`, `myopic`, `skip` and `equal`."""
    unsupervised_steps: Int = Field(default=9000, ge=0)
    """Env steps of exploration between `sac.random_steps` and the first queries."""
    neighbours: Int = Field(default=5, ge=1, le=1000)
    """Exploration rewards the distance to the k-th nearest stored state; this is k."""
    reset_updates: Int = Field(default=100, ge=0)
    """Gradient updates straight after the first queries, when the critics have been reset."""
    budget: Int = Field(default=1000, ge=1)
    """Queries in the whole run, skipped ones included."""
    queries: Int = Field(default=100, ge=1, le=10_000)
    """Queries a round."""
    every_steps: Int = Field(default=20_000, ge=1)
    """Env steps between rounds."""
    schedule: Literal["constant", "decay", "grow"] = "constant"
    """At step t of T, later rounds have `queries` times 1, (T - t) / T, or T / (T - t + 1) queries."""
    segment: Int = Field(default=50, ge=1, le=10_000)
    """Steps in each of the two segments of a query."""
    selection: Literal[
        "uniform", "disagreement", "entropy", "coverage", "disagreement_coverage", "entropy_coverage"
    ] = "disagreement"
    """How the queries of later rounds are chosen from ten times as many candidates. The first round is uniform."""

    @field_validator("teacher", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("teacher")
    @classmethod
    def _check_combination(cls, names: list[TeacherName]) -> list[TeacherName]:
        if "human" in names and len(names) > 1:
            raise ValueError("human cannot be combined with a simulated teacher")
        return names


class Feedback:
    """Holds the rounds in which the teacher answers queries, and owns the labels and the reward model."""

    def __init__(
        self, config: Config, replay: ReplayBuffer, teacher: Teacher, context: RunContext, choice: Choice
    ) -> None:
        self.config, self.replay, self.teacher, self.stop = config, replay, teacher, context.stop
        self.clock = context.clock
        self.segments = Segments(config.sac.buffer_size, config.pebble.segment)
        self.labels = Labels(config.pebble.segment, replay.input_size)
        moments = RunningMoments((replay.input_size,), config.model.normalize_epsilon)
        form = choice.form_of(RewardModel, "a3c.algorithms.preferences.compiled_reward_model:CompiledRewardModel")
        used_moments = moments if config.model.normalize_observations else None
        self.model = form(replay.input_size, config.reward_model, context.device, used_moments)
        self.rng = np.random.default_rng([config.seed, *b"feedback"])
        self.fitted_on = 0
        """The number of labels at the last complete fit."""
        self._fit_metrics: dict[str, float] = {}
        self._last_round: int | None = None  # this is the env step at which that round fell due
        # This counts the queries that past rounds were allowed. What they could not ask is left to the next round,
        # and what a person answered in an interrupted round counts towards that round.
        self._allowed = 0
        self._asked: set[tuple[int, int]] = set()

    @property
    def next_round(self) -> int:
        if self._last_round is None:
            return self.config.sac.random_steps + self.config.pebble.unsupervised_steps
        return self._last_round + self.config.pebble.every_steps

    def is_due(self) -> bool:
        """Say whether it is time for a round, or a person has changed an answer since the last."""
        return self._is_time_for_a_round() or self.teacher.has_revisions or self.labels.are_revised

    def _is_time_for_a_round(self) -> bool:
        unfinished = self.labels.spent < self.config.pebble.budget or len(self.labels) > self.fitted_on
        return unfinished and self.replay.count >= self.next_round

    def hold_round(self) -> bool:
        """Ask the teacher, refit, and say whether the reward has changed. A round that is stopped stays due."""
        self.teacher.reconsider(self.labels)
        if not self._is_time_for_a_round():
            return self._fit()
        pebble = self.config.pebble
        # Rounds that were missed, as when a finished run's budget is raised, are not held in a burst.
        step = self.replay.count - (self.replay.count - self.next_round) % pebble.every_steps
        schedule = "constant" if self._last_round is None else pebble.schedule
        last_step = Budget.of(self.config).expected_steps(self.replay.count, self.clock.seconds)
        allowed = min(self._allowed + round_size(pebble.queries, schedule, step, last_step), pebble.budget)
        if allowed > self.labels.spent:
            self._ask(allowed - self.labels.spent)
        has_changed = self._fit()
        if self.stop.is_set():
            return False
        self._last_round, self._allowed = step, allowed
        if not self.fitted_on:
            logger.warning("no query has been answered after %d steps, so the agent goes on exploring", step)
        return has_changed

    def finish(self) -> bool:
        """Refit if an answer was changed since the last round, and say whether the reward has changed."""
        self.teacher.finish(self.labels)
        return self.labels.are_revised and self._fit()

    def most_queries(self, last_step: int) -> int:
        """Return how many queries the rounds up to that env step allow, with those of the past."""
        pebble, allowed = self.config.pebble, self._allowed
        for step in range(self.next_round, last_step + 1, pebble.every_steps):
            if allowed >= pebble.budget:
                break
            allowed += round_size(pebble.queries, pebble.schedule if allowed else "constant", step, last_step)
        return min(allowed, pebble.budget)

    def _fit(self) -> bool:
        labels = self.labels
        has_changed = len(labels) > (0 if labels.are_revised else self.fitted_on)
        if has_changed:
            self._fit_metrics = self.model.fit(labels.pairs(), labels.values(), self.rng, self.stop)
        if self.stop.is_set():
            return False
        self.fitted_on, labels.are_revised = len(labels), False
        return has_changed

    def _ask(self, count: int) -> None:
        method = self.config.pebble.selection if self.fitted_on else "uniform"
        available = self.teacher.can_judge(self.segments.available())
        wanted = count * (1 if method == "uniform" else CANDIDATES_A_QUERY)
        # If the run was killed, the journal may hold answers that the checkpoint's `_asked` lacks.
        unknown = max(self.labels.spent - len(self._asked), 0)
        pairs = draw_pairs(available, wanted + unknown, self._asked, self.rng)
        if len(pairs) and unknown:
            pairs = pairs[~self.teacher.has_answered(self.replay.inputs(self.segments.steps(pairs)))][:wanted]
        if len(pairs) < count:
            logger.warning(
                "only %d of %d queries can be made from the %d segments at hand; "
                "if that lasts, lower pebble.segment, which must fit in an episode",
                *(len(pairs), count, len(available)),
            )
        if not len(pairs):
            return
        steps = self.segments.steps(pairs)
        inputs, states = self.replay.inputs(steps), np.s_[..., : self.replay.state_size]
        chosen = select(
            method, count, inputs[states], self.labels.pairs()[states], lambda: self.model.preferences(inputs)
        )
        spent = self.labels.spent
        self.teacher.answer(Queries(pairs[chosen], steps[chosen], inputs[chosen]), self.labels)
        answered = pairs[chosen][: max(self.labels.spent - spent, 0)]
        self._asked.update((min(pair), max(pair)) for pair in answered.tolist())

    def metrics(self) -> dict[str, float]:
        return self.labels.metrics() | self._fit_metrics

    def _parts(self) -> dict[str, Any]:
        return {"labels": self.labels, "segments": self.segments.strides, "model": self.model, "teacher": self.teacher}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "rng": self.rng.bit_generator.state,
            "fitted_on": self.fitted_on,
            "fit_metrics": self._fit_metrics,
            "last_round": self._last_round,
            "allowed": self._allowed,
            "asked": sorted(self._asked),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.teacher.recover(self.labels)
        self.rng.bit_generator.state = state["rng"]
        self.fitted_on, self._fit_metrics = state["fitted_on"], state["fit_metrics"]
        self._last_round, self._allowed, self._asked = state["last_round"], state["allowed"], set(state["asked"])
