"""The exchange of questions and answers between the learner thread and the labelling page's threads."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from a3c.algorithms.preferences.journal import Answer, Journal
from a3c.support.trees import Array

LABELS = {"left": 0.0, "right": 1.0, "equal": 0.5, "skip": None}
UNDO = "undo"
_UNDOABLE = 20
_POLL_SECONDS = 0.1
_NEWS_SECONDS = 0.5


class Question(NamedTuple):
    pair: Array
    clips: tuple[bytes, bytes]


class StaleError(Exception):
    """The page acted on a pair or an answer that is no longer the latest."""


class OpenQuery:
    """Holds the questions that await an answer. Each state of the page is a *turn*, which takes one answer or undo."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.has_changed = False
        """Whether the answers differ from those that `wait` last returned."""
        self._changed = threading.Condition()
        self._waiting: deque[Question] = deque()
        self._recent: deque[tuple[Question, str]] = deque(maxlen=_UNDOABLE)
        self._answers: list[Answer] = []
        self._error: Exception | None = None
        self._progress: dict[str, Any] = {"round_size": 0, "ending": None}
        self._turn = secrets.token_hex(8)
        self._watched_at: float | None = None

    def report(self, **progress: Any) -> None:
        with self._changed:
            self._progress |= progress

    def restore(self, answers: Iterable[Answer]) -> None:
        self._answers = list(answers)

    def answers(self) -> list[Answer]:
        with self._changed:
            return list(self._answers)

    def begin_round(self, questions: list[Question]) -> None:
        with self._changed:
            self._waiting.extend(questions)
            self._progress["round_size"] = len(questions)
            self._next_turn()

    def _next_turn(self) -> None:
        # The turn is random, so that a page left open on an earlier query cannot answer this one.
        self._turn = secrets.token_hex(8)
        self._changed.notify_all()

    def wait(self, stop: threading.Event) -> list[Answer]:
        """Wait until no question is left or the run is stopped, and return all the answers."""
        with self._changed:
            while self._waiting and self._error is None and not stop.is_set():
                self._changed.wait(_POLL_SECONDS)
            if self._error is not None:
                raise self._error
            self.has_changed = False
            return list(self._answers)

    def close(self, **progress: Any) -> list[Answer]:
        """Take no more answers or undos, and return the answers that stand."""
        with self._changed:
            self._waiting.clear()
            self._recent.clear()
            self._progress |= {"is_closed": True, **progress}
            self._next_turn()
            self.has_changed = False
            return list(self._answers)

    def end(self, status: str, error: str | None, steps: int | None) -> None:
        self.close(ending=status, error=error, **({} if steps is None else {"steps": steps}))
        if self._watched_at is not None and time.monotonic() - self._watched_at < 4 * _NEWS_SECONDS:
            time.sleep(_NEWS_SECONDS)  # this lets an open page hear of the end before the server closes

    def state(self, after: str | None = None) -> dict[str, Any]:
        """Return what the page shows. Given the turn that the page already has, wait briefly for the next one."""
        with self._changed:
            if after is not None:
                self._watched_at = time.monotonic()
                self._changed.wait_for(lambda: self._turn != after, _NEWS_SECONDS)
            return self._progress | {
                "turn": self._turn,
                "query": self._turn if self._waiting else None,
                "left": len(self._waiting),
                "answered": len(self._answers),
                "last": self._recent[-1][1] if self._recent else None,
            }

    def clip(self, query: str, side: int) -> bytes | None:
        with self._changed:
            return self._waiting[0].clips[side] if self._waiting and self._turn == query else None

    def answer(self, turn: str, choice: str) -> None:
        """Take the turn's one choice, which may be `UNDO`, and return once it is on the disk."""
        with self._changed:
            if turn != self._turn or not (self._recent if choice == UNDO else self._waiting):
                raise StaleError
            self.has_changed = True
            try:
                if choice == UNDO:
                    self.journal.undo()
                    self._answers.pop()
                    self._waiting.appendleft(self._recent.pop()[0])
                else:
                    answer = self._waiting[0].pair, LABELS[choice]
                    self.journal.append(*answer)
                    self._answers.append(answer)
                    self._recent.append((self._waiting.popleft(), choice))
            except Exception as error:  # the label was not saved; `wait` raises this too, which ends the run
                self._error = error
                raise
            self._next_turn()
