"""Describe to the kernels the layers that read a grid, and that score the moves on a board."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from a3c.bindings.layout import Layout, Rows, Unsupported, exactly, make_table, weight_and_bias
from a3c.kernels import tables
from a3c.models.board_moves import MoveScores
from a3c.models.encoders import GridConvolution
from a3c.support.trees import Array


def as_strips(features: Array, grid: GridConvolution) -> Array:
    """Order a grid's features in strips as high as a window, column by column, so that each window is one range."""
    if features.shape != grid.shape:
        raise Unsupported("the convolution does not fit the observation space")
    zero, (height, width) = make_table([{"column": tables.ZERO_COLUMN}], tables.FEATURE), grid.sides
    cells, edge = np.tile(zero, (height + 2 * grid.padding, width + 2 * grid.padding, grid.planes)), grid.padding
    cells[edge : edge + height, edge : edge + width] = np.moveaxis(features, grid.axes, (0, 1)).reshape(
        height, width, -1
    )
    return np.stack([cells[row : row + grid.output_sides[0]] for row in range(grid.window)], 2).ravel()


def convolved_size(grid: GridConvolution) -> int:
    return grid.output_sides[0] * grid.output_sides[1] * len(weight_and_bias(grid.filters)[0])


def convolve(grid: GridConvolution, strips: Rows, layout: Layout, target: Rows) -> Rows:
    """Add a dense layer for each position on the grid, all with the same weights."""
    weight, bias = weight_and_bias(grid.filters)
    width, column = grid.sides[1] + 2 * grid.padding, grid.window * grid.planes
    for position, (y, x) in enumerate(product(*map(range, grid.output_sides))):
        window = Rows(strips.first + (y * width + x) * column, grid.window * column)
        layout.linear(weight, bias, window, Rows(target.first + position * len(weight), len(weight)), tables.RELU)
    return target


def board_strips(scores: MoveScores, grids: Sequence[Array]) -> Array:
    """Return the features that `add_move_scores` reads. The board is the first of the `grids` that has its shape."""
    if (board := next((grid for grid in grids if grid.shape == scores.board.shape), None)) is None:
        raise Unsupported("the board is read by an encoder that has no kernel")
    return as_strips(board, exactly(scores.convolution, GridConvolution))


def add_move_scores(scores: MoveScores, strips: Rows, layout: Layout, logits: Rows) -> None:
    """Add the layers that score each move, whose results are added to the `logits` that the head has written."""
    grid, hidden, last = scores.convolution, weight_and_bias(scores.hidden), weight_and_bias(scores.score)
    maps = convolve(grid, strips, layout, layout.reserve(convolved_size(grid)))
    size = maps.size // scores.board.moves
    for move in range(scores.board.moves):
        rows = layout.linear(*hidden, Rows(maps.first + move * size, size), layout.reserve(len(hidden[0])), tables.RELU)
        layout.linear(*last, rows, Rows(logits.first + move, 1), is_added=True)
