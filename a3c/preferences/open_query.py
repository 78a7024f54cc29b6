"""Where the learner thread leaves a query, and the page's threads leave its answer."""

import secrets
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

LABELS = {"left": 0.0, "right": 1.0, "equal": 0.5, "skip": None}
_POLL_SECONDS = 0.1


class _Open(NamedTuple):
    id: str
    clips: tuple[bytes, bytes]
    save: Callable[[float | None], None]


class OpenQuery:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._open: _Open | None = None
        self._error: Exception | None = None
        self._progress: dict[str, Any] = {}

    def report(self, **progress: Any) -> None:
        with self._changed:
            self._progress |= progress

    def ask(self, clips: tuple[bytes, bytes], save: Callable[[float | None], None], stop: threading.Event) -> bool:
        """Wait until an answer has been passed to `save`. False if the run was stopped first."""
        with self._changed:
            # Random, so that a page left open on an earlier query cannot answer this one.
            self._open = _Open(secrets.token_hex(8), clips, save)
            while self._open is not None and not stop.is_set():
                self._changed.wait(_POLL_SECONDS)
            answered, self._open = self._open is None, None
            if self._error is not None:
                raise self._error
            return answered

    def state(self) -> dict[str, Any]:
        with self._changed:
            return self._progress | {"query": self._open and self._open.id}

    def clip(self, query: str, side: int) -> bytes | None:
        with self._changed:
            return self._open.clips[side] if self._open and self._open.id == query else None

    def answer(self, query: str, choice: str) -> bool:
        """Whether the answer was saved, which happens once for each query."""
        with self._changed:
            if self._open is None or self._open.id != query:
                return False
            try:
                self._open.save(LABELS[choice])
            except Exception as error:  # it ends the run, from the learner's thread
                self._error = error
            self._open = None
            self._changed.notify_all()
            return self._error is None
