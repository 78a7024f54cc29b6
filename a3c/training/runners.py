"""Play a run's other episodes where its training envs run: in the calling process, or else in a process of their own.

A run with workers survives an env that crashes or hangs, so it must survive that in a race or a diagnosis too.
"""

import os
import pickle
import secrets
import time
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeVar

import cloudpickle

from a3c.config import Config
from a3c.errors import TrainingError
from a3c.runtime.local.launching import start_child, start_fork_server
from a3c.runtime.local.orphans import MARK, InlineEnvsGuard, OrphanReaper
from a3c.runtime.local.process import as_child_process, limit_threads_and_seed
from a3c.runtime.supervision import EXIT_GRACE_SECONDS, Failure, HangDetector
from a3c.support.threads import in_background
from a3c.training.playing import ShouldContinue

_POLL_SECONDS, _SECONDS_TO_ANSWER = 0.05, 0.2
Request = TypeVar("Request", contravariant=True)
Result = TypeVar("Result", covariant=True)


class Player(Protocol[Request, Result]):
    """Plays on envs of its own. Until its first request it holds none, and can be sent to another process."""

    def play(self, request: Request, should_continue: ShouldContinue, /) -> Result: ...

    def close(self) -> None: ...


class Runner:
    """Carries out the requests of one player at a time. A player keeps its envs until another takes its place."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._place: _Inline | _Process | None = None

    @cached_property
    def _context(self) -> Any:
        """The multiprocessing context of the run's local workers. Without any it is None, and playing is inline."""
        return start_fork_server(self._config)

    def _opened(self) -> "_Inline | _Process":
        if self._place is None:
            self._place = _Process(self._context, self._config.workers.timeout_seconds) if self._context else _Inline()
        return self._place

    def prepare(self) -> None:
        """Start a process that is slow to start now, so that its imports overlap with training."""
        if self._context and self._context.get_start_method() == "spawn":
            self._opened()

    def submit(
        self, player: Player[Request, Result], request: Request, should_continue: ShouldContinue
    ) -> Future[Result]:
        """Begin a request. If an env fails, the future raises `TrainingError`, and the runner must be closed."""
        return self._opened().submit(player, request, should_continue)

    def wait_for(self, future: Future[Any], should_continue: ShouldContinue) -> bool:
        """Return whether the request came to an end. If it ignores a stop, as when an env hangs, the runner closes."""
        while not wait([future], _POLL_SECONDS).done:
            if not should_continue() and not wait([future], _SECONDS_TO_ANSWER).done:
                self.close()
                return False
        return True

    def close(self) -> None:
        """End any request, and close the envs. The next request opens new ones."""
        place, self._place = self._place, None
        if place is not None:
            with suppress(Exception):  # an env that cannot close must not cost the run its result
                place.close()


def _release(player: Player[Any, Any] | None) -> None:
    if player is not None:
        with suppress(Exception):
            player.close()


class _Inline:
    """Plays in the calling thread, so training waits."""

    def __init__(self) -> None:
        self._guard = InlineEnvsGuard()
        self._player: Player[Any, Any] | None = None

    def submit(self, player: Player[Any, Any], request: Any, should_continue: ShouldContinue) -> Future[Any]:
        future: Future[Any] = Future()
        if player is not self._player:
            _release(self._player)
            self._player = player
        try:
            with self._guard.marking():
                future.set_result(player.play(request, should_continue))
        except Exception as error:
            future.set_exception(TrainingError(Failure.of(error).reason))
        return future

    def close(self) -> None:
        with closing(self._guard):
            _release(self._player)


class _Process:
    """Plays in a child process, while training goes on."""

    def __init__(self, context: Any, timeout_seconds: float) -> None:
        self._timeout, self._mark = timeout_seconds, secrets.token_hex(8)
        self._pipe, far_end = context.Pipe()
        self._process = start_child(context, "a3c-evaluator", _serve, far_end, {**os.environ, MARK: self._mark})
        far_end.close()
        self._reaper = OrphanReaper()
        self._reaper.watch(self._mark, self._process.pid)
        self._is_closing = False
        self._player: Player[Any, Any] | None = None
        self._latest: Future[Any] | None = None

    def submit(self, player: Player[Any, Any], request: Any, should_continue: ShouldContinue) -> Future[Any]:
        message = cloudpickle.dumps((None if player is self._player else player, request))  # the child keeps its copy
        self._player = player
        self._latest = in_background("a3c-evaluator", lambda: self._exchange(message, should_continue))
        return self._latest

    def _exchange(self, message: bytes, should_continue: ShouldContinue) -> Any:
        """Send a request and wait for its result.

        While it plays, the child sends empty messages as heartbeats. An empty message to the child stops the playing.
        """
        with suppress(EOFError, OSError):
            self._pipe.send_bytes(message)
            beats, hang_detector, is_told = 0, HangDetector(0, self._timeout), False
            while not (failure := hang_detector.check(beats)):
                if not is_told and (self._is_closing or not should_continue()):
                    self._pipe.send_bytes(b"")
                    is_told = True
                if self._pipe.poll(_POLL_SECONDS):
                    if not (answer := self._pipe.recv_bytes()):
                        beats += 1
                    elif isinstance(result := pickle.loads(answer), Failure):
                        raise TrainingError(result.reason)
                    else:
                        return result
            raise TrainingError(failure.reason)
        raise TrainingError("ended its process")

    def close(self) -> None:
        self._is_closing, requests = True, [self._latest] if self._latest else []
        if not wait(requests, EXIT_GRACE_SECONDS).not_done:
            with suppress(OSError):
                self._pipe.send_bytes(pickle.dumps(None))
            # Its envs get as long to close as a worker's do. Without envs, it may still be importing.
            self._process.join(self._timeout if requests else 0)
        self._process.kill()
        self._process.join()
        self._reaper.close()  # first, since a process that the env forked may hold the pipe open
        wait(requests)
        self._pipe.close()
        self._process.close()


def _serve(pipe: Connection, environ: dict[str, str]) -> None:
    """Answer requests in the child process, until the parent sends None."""
    player: Any = None
    beat_at = 0.0

    def should_continue() -> bool:
        nonlocal beat_at
        if (now := time.monotonic()) < beat_at:
            return True
        beat_at = now + _POLL_SECONDS
        pipe.send_bytes(b"")
        return not pipe.poll()

    with as_child_process(environ), suppress(EOFError, OSError):
        limit_threads_and_seed((0,))
        try:
            for message in filter(None, iter(pipe.recv_bytes, pickle.dumps(None))):
                given, request = pickle.loads(message)
                if given is not None:
                    _release(player)
                    player = given
                pipe.send_bytes(pickle.dumps(player.play(request, should_continue)))
        except Exception as error:
            pipe.send_bytes(pickle.dumps(Failure.of(error)))
        finally:
            _release(player)
