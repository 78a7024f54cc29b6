"""A person as the teacher."""

import logging
import uuid
from typing import Any

import numpy as np

from a3c.algorithms.base import RunContext
from a3c.algorithms.preferences.clips import Camera, ClipPool
from a3c.algorithms.preferences.journal import Answer, Journal
from a3c.algorithms.preferences.labels import Labels
from a3c.algorithms.preferences.open_query import OpenQuery, Question
from a3c.algorithms.preferences.server import LabelServer
from a3c.algorithms.preferences.teachers import Queries, Teacher
from a3c.config import Config
from a3c.errors import InputError
from a3c.experience import Rollout
from a3c.support.trees import Array
from a3c.tracking.budget import Budget

logger = logging.getLogger("a3c")
_CLIPS_A_QUERY = 2


def filming_period(config: Config) -> int:
    """Return the steps from one clip's start to the next, such that one worker films two new clips for each query."""
    pebble = config.pebble
    between_rounds = min(pebble.every_steps, config.sac.random_steps + pebble.unsupervised_steps)
    clips = min(_CLIPS_A_QUERY * pebble.queries, config.teacher.clips)
    return max(pebble.segment, between_rounds // (config.workers.envs * clips))


class HumanTeacher(Teacher):
    """Shows each query on the labelling page, and waits for the person's answers."""

    def __init__(self, config: Config, context: RunContext) -> None:
        if context.run_dir is None:
            raise InputError("pebble.teacher: human needs a run folder to save the labels in")
        self.config, self.context = config, context
        self.camera = Camera(config.pebble.segment, filming_period(config), config.teacher.frame_size)
        self.recorders = [self.camera]
        self.pool = ClipPool(config.teacher.clips, config.pebble.segment)
        self.query = OpenQuery(Journal(context.run_dir / "labels", uuid.uuid4().hex))
        self.query.report(
            env=config.env.id,
            instruction=config.teacher.instruction,
            budget=config.pebble.budget,
            is_timed=config.total_minutes is not None,
            frames=config.pebble.segment,
            frames_per_second=config.teacher.frames_per_second,
        )
        self.server: LabelServer | None = None

    def observe(self, rollout: Rollout, first_number: int) -> None:
        steps = first_number + rollout.size
        last_step = Budget.of(self.config).expected_steps(steps, self.context.clock.seconds)
        self.query.report(steps=steps, total_steps=last_step)
        self.pool.add(rollout, first_number)
        if self.server is None:
            self.server = LabelServer(self.query, self.config.teacher.port)
            logger.warning("the labelling page is at %s", self.server.url)

    def can_judge(self, segments: Array) -> Array:
        return np.intersect1d(segments, np.array(list(self.pool.clips), np.int64))

    def has_answered(self, inputs: Array) -> Array:
        answered = {_either_way(pair) for pair, _ in self.query.answers()}
        return np.array([_either_way(pair) in answered for pair in inputs], np.bool_)

    def answer(self, queries: Queries, labels: Labels) -> None:
        assert self.server is not None
        logger.warning("waiting for %d answers at %s", len(queries.segments), self.server.url)
        clips = self.pool.clips
        pairs = zip(queries.segments.tolist(), queries.inputs, strict=True)
        self.query.begin_round([Question(pair, (clips[left], clips[right])) for (left, right), pair in pairs])
        self._wait(labels)

    @property
    def has_revisions(self) -> bool:
        return self.query.has_changed

    def reconsider(self, labels: Labels) -> None:
        if self.has_revisions:
            self._wait(labels)

    def finish(self, labels: Labels) -> None:
        self._adopt(self.query.close(), labels)

    def _wait(self, labels: Labels) -> None:
        with self.context.clock.paused():
            self._adopt(self.query.wait(self.context.stop), labels)

    def _adopt(self, answers: list[Answer], labels: Labels) -> None:
        labels.replace(answers)
        self.camera.running.fill_(labels.spent < self.config.pebble.budget)

    def recover(self, labels: Labels) -> None:
        journal = self.query.journal
        answers = journal.read(labels.pair_shape)
        if (given := journal.answers_given()) < labels.spent:
            raise InputError(f"{journal.path} holds {given} answers, but {labels.spent} were given; restore the file")
        self.query.restore(answers)
        self._adopt(answers, labels)

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self.query.journal.run_id, "clips": self.pool.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.query.journal = Journal(self.query.journal.path.parent, uuid.UUID(state["run_id"]).hex)
        self.pool.load_state_dict(state["clips"])

    def close(self) -> None:
        if self.server is not None:
            summary = self.context.summary
            self.query.end(summary.get("status", "stopped"), summary.get("error"), summary.get("env_steps"))
            self.server.close()
            self.server = None


def _either_way(pair: Array) -> frozenset[bytes]:
    """Return a key for the pair that does not depend on the order of its segments."""
    return frozenset(segment.tobytes() for segment in pair)
