"""The parts that every compiled update needs: the optimiser's memory, threads, and running statistics."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from a3c.kernels.moments import merge
from a3c.kernels.optimizers import Optimizer
from a3c.kernels.simd import LANES
from a3c.kernels.thread_team import ThreadTeam
from a3c.kernels.workspace import make_workspace
from a3c.models.gradient_step import GradientStep
from a3c.models.normalization import GridMoments, ItemMoments, RunningMoments
from a3c.models.optimizers import SharedOptimizer
from a3c.support.memory import as_one_block
from a3c.support.trees import Array

_WORK_A_THREAD = 1_000_000  # it counts weights times samples; less work takes no longer than waking a thread


def flat(tensors: Sequence[Tensor]) -> Array:
    """Return one array over the memory of `tensors`, which must lie side by side."""
    block = as_one_block(tensors)
    assert block is not None
    return block.numpy()


def kernel_optimizer(gradient_step: GradientStep) -> Callable[[], Optimizer]:
    """Return a function that describes the optimiser to a kernel. Call it for each update, as the rate may change."""
    optimizer = gradient_step.optimizer
    assert isinstance(optimizer, SharedOptimizer)
    blocks = {name: block.numpy() for name, block in (optimizer.blocks() or {}).items()}
    weights, steps = blocks["parameters"], blocks["step"]
    means, squares = blocks.get("exp_avg", weights[:0]), blocks[optimizer.moments[-1]]

    def current() -> Optimizer:
        group = optimizer.param_groups[0]
        decays = group["betas"] if len(means) else (0, group["alpha"])
        numbers = group["lr"], *decays, group["eps"], group["weight_decay"], gradient_step.max_norm or math.inf
        return Optimizer._make((weights, means, squares, steps, *numbers, gradient_step.lock is not None))

    return current


def compiled_merge(moments: RunningMoments, first_column: int = 0) -> Callable[[Array], None]:
    """Return a compiled `moments.update`, which reads samples [N, columns] from `first_column` on."""
    shares = torch.zeros(0) if moments.nonzero_share is None else moments.nonzero_share
    arrays = [tensor.numpy().reshape(-1) for tensor in (moments.mean, moments.variance, moments.count, shares)]
    if isinstance(moments, GridMoments):
        columns = slice(first_column, first_column + math.prod(moments.shape))

        def merge_cells(samples: Array) -> None:
            cells = moments.cells(torch.from_numpy(samples)[:, columns].unflatten(1, moments.shape))
            merge(np.ascontiguousarray(cells.flatten(1), np.float32), 0, *arrays)

        return merge_cells
    if isinstance(moments, ItemMoments):
        (capacity, features), length_column = moments.shape, first_column + math.prod(moments.shape)

        def merge_items(samples: Array) -> None:
            items = samples[:, first_column:length_column].reshape(-1, capacity, features)
            if len(present := items[np.arange(capacity) < samples[:, length_column, None]]):
                merge(np.ascontiguousarray(present, np.float32), 0, *arrays)

        return merge_items
    return lambda samples: merge(np.ascontiguousarray(samples, np.float32), first_column, *arrays)


class Teams:
    """Gives an update as many of torch's threads as it can keep busy."""

    def __init__(self, weights: int, rows: int, tile: int = 0, layers: Array | None = None) -> None:
        self._weights, self._workspace = weights, partial(make_workspace, rows, tile, layers)
        self._teams: dict[tuple[int, bool], ThreadTeam] = {}

    def fitting(self, samples_a_step: int, samples: int, unit: int = LANES) -> ThreadTeam:
        """Return the team for an update on `samples` in all, of which each gradient step takes `samples_a_step`.

        Each thread gets at least `unit` of those.
        """
        most = min(torch.get_num_threads(), samples_a_step // unit, samples * self._weights // _WORK_A_THREAD)
        return self.team_of(max(most, 1))

    def team_of(self, size: int, splits_weights: bool = False) -> ThreadTeam:
        if (size, splits_weights) not in self._teams:
            self._teams[size, splits_weights] = ThreadTeam(size, self._weights, self._workspace, splits_weights)
        return self._teams[size, splits_weights]

    def close(self) -> None:
        while self._teams:
            self._teams.popitem()[1].close()
