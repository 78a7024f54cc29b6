"""Score each move of a board game by the cells around it, with the same weights wherever it lies.

A dense head must learn each threat anew for every place on the board, and a game's result says little about any one.
"""

import math
from typing import Any, NamedTuple

from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional

from a3c.models.encoders import GridConvolution
from a3c.models.layers import initialized
from a3c.support.trees import Keys, Tree, part_at
from a3c.vector.spaces import grid_axes, keyed_parts

WINDOW = 7
"""A cell sees three others in each direction, and so every line of four that runs through it."""


class Board(NamedTuple):
    """A grid of the observation, and the part of it that each of the first `moves` actions names."""

    keys: Keys
    shape: tuple[int, ...]
    axes: tuple[int, int]
    """The grid's two axes, in the order in which the moves run through its cells."""
    moves: int

    @property
    def window_inputs(self) -> int:
        """The inputs of all its windows together, each of which costs one multiplication for each filter."""
        return math.prod(self.shape) * WINDOW**2


def find_board(observation: Space[Any], action: Space[Any]) -> Board | None:
    """Return the first grid that has a cell or a column for each action. Cells may be followed by a pass."""
    for keys, part in keyed_parts(observation):
        if isinstance(action, spaces.Discrete) and (axes := grid_axes(part)) and part.shape:
            height, width = (part.shape[axis] for axis in axes)
            if action.n - height * width in (0, 1):
                return Board(keys, part.shape, axes, height * width)
            if action.n == width:
                return Board(keys, part.shape, (axes[1], axes[0]), width)
    return None


class MoveScores(nn.Module):
    """Adds to each move's logit what a small network makes of the windows around that move's cells.

    The policy's own head stays, so a policy loses nothing if the actions turn out to mean something else.
    """

    def __init__(self, board: Board, filters: int) -> None:
        super().__init__()
        self.board = board
        self.convolution = GridConvolution(board.shape, board.axes, filters, WINDOW, padding=WINDOW // 2)
        self.hidden = initialized(nn.Linear(math.prod(self.convolution.sides) // board.moves * filters, filters))
        self.score = initialized(nn.Linear(filters, 1), gain=0.01)

    def forward(self, logits: Tensor, observations: Tree) -> Tensor:
        maps = self.convolution(part_at(observations, self.board.keys)).unflatten(1, (self.board.moves, -1))
        scores = self.score(self.hidden(maps).relu()).squeeze(2)
        return logits + functional.pad(scores, (0, logits.shape[1] - self.board.moves))
