"""Opponents for PettingZoo's tic-tac-toe and connect four. Each chooses at random among its best moves."""

import random
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

Cells = frozenset[tuple[int, int]]
_ROWS = 6


def _stones(observation: Mapping[str, Any]) -> tuple[Cells, Cells]:
    """Return the cells of the player to move, and those of the other."""
    cells = np.argwhere(observation["observation"]).tolist()
    own, other = (frozenset((row, column) for row, column, plane in cells if plane == side) for side in (0, 1))
    return own, other


def _completes_line(stones: Cells, cell: tuple[int, int], length: int) -> bool:
    def run(down: int, right: int) -> int:
        return next(n for n in range(length + 1) if (cell[0] + (n + 1) * down, cell[1] + (n + 1) * right) not in stones)

    return any(1 + run(down, right) + run(-down, -right) >= length for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)))


def _one_of_the_best(values: Mapping[int, int]) -> int:
    return random.choice([move for move, value in values.items() if value == max(values.values())])


@cache
def _tic_tac_toe_values(own: Cells, other: Cells) -> dict[int, int]:
    free = {move: cell for move in range(9) if (cell := divmod(move, 3)) not in own | other}
    return {
        move: 1 if _completes_line(own, cell, 3) else -max(_tic_tac_toe_values(other, own | {cell}).values(), default=0)
        for move, cell in free.items()
    }


def perfect_tic_tac_toe(observation: Mapping[str, Any]) -> int:
    return _one_of_the_best(_tic_tac_toe_values(*_stones(observation)))


def _drops(taken: Cells) -> Iterator[tuple[int, int]]:
    """Yield the cell in which a stone would land, for each column that is not full."""
    for column in range(7):
        if (height := sum((row, column) in taken for row in range(_ROWS))) < _ROWS:
            yield _ROWS - 1 - height, column


def connect_four_look_ahead(observation: Mapping[str, Any]) -> int:
    """Look two moves ahead: win at once if possible, and else leave the other player no win at once."""
    own, other = _stones(observation)

    def value(cell: tuple[int, int]) -> int:
        if _completes_line(own, cell, 4):
            return 1
        return -any(_completes_line(other, reply, 4) for reply in _drops(own | other | {cell}))

    return _one_of_the_best({cell[1]: value(cell) for cell in _drops(own | other)})
