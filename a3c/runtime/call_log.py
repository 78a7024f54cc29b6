"""A log of the methods that were called on the training envs, to replay on envs that are made later."""

import logging
import pickle
import re
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch

from a3c.vector.calls import EnvCall

logger = logging.getLogger("a3c")

MAX_METHOD_BYTES = 2**26
_ENTRY_BYTES = 400  # what Python needs for an entry, besides its arguments
_ALWAYS_KEPT = 8  # trimming keeps the latest call for this many subjects
_SETTER = re.compile(r"_*set(?![a-z])|_*setattr")


@dataclass(eq=False, slots=True)
class _Entry:
    call: EnvCall
    times: int

    @property
    def size(self) -> int:
        return len(self.call.pickled_arguments) + _ENTRY_BYTES


class CallLog:
    """The env calls so far, in bounded memory. Iterating yields them in order, and is safe while a thread adds one.

    A call of a setter, such as `set_level`, replaces the earlier call with the same `EnvCall.subject`. The calls of any
    other method may accumulate, so all are kept until they fill `MAX_METHOD_BYTES`.
    """

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._setter_calls: dict[bytes, _Entry] = {}
        self._sizes: Counter[str] = Counter()
        self._warn_once = cache(logger.warning)
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[EnvCall]:
        return chain.from_iterable(repeat(call, times) for call, times in self.counted())

    def __len__(self) -> int:
        return sum(times for _, times in self.counted())

    def counted(self) -> list[tuple[EnvCall, int]]:
        """Return each call, with the number of times in a row that it was made."""
        with self._lock:
            return [(entry.call, entry.times) for entry in self._entries]

    def add(self, call: EnvCall, times: int = 1) -> None:
        with self._lock:
            if replaced := self._setter_calls.pop(call.subject, None):
                self._remove(replaced)
            if self._entries and self._entries[-1].call == call:
                self._entries[-1].times += times
                return
            self._entries.append(entry := _Entry(call, times))
            self._sizes[call.method] += entry.size
            if _SETTER.match(call.method):
                self._setter_calls[call.subject] = entry
            if self._sizes[call.method] > MAX_METHOD_BYTES:
                self._trim(call.method)

    def state_dict(self) -> dict[str, Any]:
        """Return the stored form. Its pickles are bytes in a tensor, so only resuming unpickles them, not loading."""
        counted = [(call, times) for call, times in self.counted() if call.is_stored]
        pickles = bytearray().join(call.pickled_arguments for call, _ in counted)
        return {
            "calls": [[call.method, len(call.pickled_arguments), times] for call, times in counted],
            "pickles": torch.from_numpy(np.frombuffer(pickles, np.uint8)),
        }

    def load_state_dict(self, state: dict[str, Any] | list[list[Any]]) -> None:
        """Add the stored calls. Call it before the workers start."""
        lost = self._restore_format_2(state) if isinstance(state, list) else self._restore(state)
        for method, reason in lost.items():
            logger.warning(
                "warning: the new envs do not get the earlier calls of %s, because %s; make the call again in on_start",
                *(method, reason),
            )

    def _restore(self, stored: dict[str, Any]) -> dict[str, str]:
        """Add the stored calls, and return, by method, why any could not be restored."""
        lost, pickles, end = {}, stored["pickles"].numpy(), 0
        for method, size, times in stored["calls"]:
            end += size
            try:
                self.add(EnvCall.of(method, *pickle.loads(pickles[end - size : end].data)), times)
            except Exception as error:  # the arguments' classes may have moved or changed since
                lost[method] = f"their arguments cannot be loaded ({type(error).__name__}: {error})"
        return lost

    def _restore_format_2(self, stored: list[list[Any]]) -> dict[str, str]:
        """Format 2 listed every call, with its arguments only if they were tensors and plain values."""
        lost = {}
        for method, *given in stored:
            if given:
                self.add(EnvCall.of(method, tuple(given[0]), given[1]))
            else:
                lost[method] = "this checkpoint does not hold their arguments"
        return lost

    def _remove(self, entry: _Entry) -> None:
        """Remove `entry`, and merge its two neighbours if they are the same call."""
        entries = self._entries
        place = next(place for place in reversed(range(len(entries))) if entries[place] is entry)
        self._sizes[entry.call.method] -= entries.pop(place).size
        if 0 < place < len(entries) and entries[place - 1].call == entries[place].call:
            entries[place - 1].times += (twin := entries.pop(place)).times
            self._sizes[twin.call.method] -= twin.size

    def _trim(self, method: str) -> None:
        """Drop the oldest calls of `method`, beginning with those that have the same subject as a later call."""
        own = [entry for entry in self._entries if entry.call.method == method]
        latest = {entry.call.subject: entry for entry in own}
        outdated = [entry for entry in own if latest[entry.call.subject] is not entry]
        dropped = set[_Entry]()
        for entry in outdated + [entry for entry in own if latest[entry.call.subject] is entry][:-_ALWAYS_KEPT]:
            if self._sizes[method] <= 0.75 * MAX_METHOD_BYTES:  # well below, so that trimming is rare
                break
            dropped.add(entry)
            self._sizes[method] -= entry.size
            self._setter_calls.pop(entry.call.subject, None)
        self._entries = [entry for entry in self._entries if entry not in dropped]
        if dropped:
            self._warn_once(
                "warning: the calls of %s hold over %d MB, so envs that are made later get only the latest of them. "
                "That is right if each call replaces what earlier ones did",
                *(method, MAX_METHOD_BYTES // 2**20),
            )
