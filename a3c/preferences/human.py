"""A person as the teacher."""

import logging
import uuid
from functools import partial
from typing import Any

import numpy as np

from a3c.algorithms.base import RunContext
from a3c.config import Config
from a3c.errors import InputError
from a3c.experience import Rollout
from a3c.preferences.clips import Camera, ClipPool
from a3c.preferences.journal import Journal
from a3c.preferences.labels import Labels
from a3c.preferences.open_query import OpenQuery
from a3c.preferences.server import LabelServer
from a3c.preferences.teachers import Queries, Teacher
from a3c.trees import Array

logger = logging.getLogger("a3c")
_CLIPS_A_QUERY = 2


def filming_period(config: Config) -> int:
    """Steps from one clip's start to the next, so that one worker films two new clips for each query."""
    pebble = config.pebble
    between_rounds = min(pebble.every_steps, config.sac.random_steps + pebble.unsupervised_steps)
    clips = min(_CLIPS_A_QUERY * pebble.queries, config.teacher.clips)
    return max(pebble.segment, between_rounds // (config.workers.envs * clips))


class HumanTeacher(Teacher):
    def __init__(self, config: Config, context: RunContext) -> None:
        if context.run_dir is None:
            raise InputError("pebble.teacher: human needs a run folder to save the labels in")
        self.config, self.stop = config, context.stop
        self.camera = Camera(config.pebble.segment, filming_period(config), config.teacher.frame_size)
        self.recorders = [self.camera]
        self.pool = ClipPool(config.teacher.clips, config.pebble.segment)
        self.journal = Journal(context.run_dir / "labels", uuid.uuid4().hex)
        self.query = OpenQuery()
        self.query.report(
            answered=0,
            budget=config.pebble.budget,
            total_steps=config.total_steps,
            frames=config.pebble.segment,
            frames_per_second=config.teacher.frames_per_second,
        )
        self.server: LabelServer | None = None

    def observe(self, rollout: Rollout, first_number: int) -> None:
        self.query.report(steps=first_number + rollout.size)
        self.pool.add(rollout, first_number)
        if self.server is None:
            self.server = LabelServer(self.query, self.config.teacher.port)
            logger.warning("the labelling page is at %s", self.server.url)

    def can_judge(self, segments: Array) -> Array:
        return np.intersect1d(segments, np.array(list(self.pool.clips), np.int64))

    def answer(self, queries: Queries, labels: Labels) -> None:
        assert self.server is not None
        logger.warning("waiting for %d answers at %s", len(queries.segments), self.server.url)
        self.query.report(round_start=labels.spent, round_size=len(queries.segments))
        for (left, right), pair in zip(queries.segments.tolist(), queries.inputs, strict=True):
            clips = self.pool.clips[left], self.pool.clips[right]
            if not self.query.ask(clips, partial(self._save, labels, pair), self.stop):
                return

    def _save(self, labels: Labels, pair: Array, label: float | None) -> None:
        self.journal.append(pair, label)
        labels.add(pair, label)
        self._note_spent(labels.spent)

    def _note_spent(self, spent: int) -> None:
        self.query.report(answered=spent)
        self.camera.running.fill_(spent < self.config.pebble.budget)

    def recover(self, labels: Labels) -> None:
        answers = self.journal.read(labels.pair_shape)
        if len(answers) < labels.spent:
            raise InputError(
                f"{self.journal.path} holds {len(answers)} answers, but {labels.spent} were given; restore the file"
            )
        for pair, label in answers[labels.spent :]:
            labels.add(pair, label)
        self._note_spent(labels.spent)

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self.journal.run_id, "clips": self.pool.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.journal = Journal(self.journal.path.parent, uuid.UUID(state["run_id"]).hex)
        self.pool.load_state_dict(state["clips"])

    def close(self) -> None:
        if self.server is not None:
            self.server.close()
            self.server = None
