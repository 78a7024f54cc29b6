"""The returns and lengths of a worker's episodes, which span its rollouts."""

from math import isnan

import numpy as np

from a3c.experience import Entry, TotalProfit, TotalReward
from a3c.trees import Array
from a3c.vector.tape import Tape


class Scores:
    def __init__(self, width: int) -> None:
        self._returns, self._began_at = np.zeros(width), np.zeros(width, np.int64)
        self._steps = 0

    def add(self, tape: Tape, done: Array) -> list[Entry]:
        """The entries of the games that this rollout completes. `done` is [T, B]."""
        entries: list[Entry] = []
        counted, complete = 0, done & tape.game_over
        for row in dict.fromkeys(complete.nonzero()[0].tolist()):
            ended, now = complete[row].nonzero()[0], self._steps + row + 1
            self._returns += np.add.reduce(tape.rewards[counted : row + 1])
            entries += map(TotalReward, self._returns[ended].tolist(), (now - self._began_at[ended]).tolist())
            profits = zip(*tape.profits[row].take(ended, 1).tolist(), strict=True)
            entries += (TotalProfit(total, current) for total, current in profits if not isnan(total))
            self._returns[ended], self._began_at[ended], counted = 0.0, now, row + 1
        self._returns += np.add.reduce(tape.rewards[counted:])
        self._steps += len(tape.rewards)
        return entries
