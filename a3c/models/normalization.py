"""Running statistics, kept as buffers so that they travel and are saved with the weights."""

from typing import Any

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from a3c.config.sections import ModelConfig
from a3c.models.item_lists import items_in_use
from a3c.support.trees import Tree
from a3c.vector.list_spaces import ITEMS, ItemList
from a3c.vector.spaces import children_of, grid_axes, is_image

CLIP = 10.0
_IMAGES_PER_UPDATE = 16
_CONSTANT_SHARE_OF_EPSILON, _CONSTANT_SHARE_OF_MEAN = 1e-6, 1e-8
"""An input counts as constant if its variance is far below epsilon, or within its mean's rounding error."""


def has_varied(mean: Any, variance: Any, epsilon: float) -> Any:
    return variance > _CONSTANT_SHARE_OF_EPSILON * epsilon + (_CONSTANT_SHARE_OF_MEAN * mean) ** 2


class RunningMoments(nn.Module):
    """Tracks the mean and variance of all samples so far. Calling it standardises values and clips them.

    An input that is mostly zero, such as a contact force, has a small variance, and standardising would make its few
    other values drown the rest. With `sparse`, `variance` is divided by the share of samples that are not zero, so
    those values come out near 1. An input that is never zero is standardised as usual.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor
    nonzero_share: Tensor | None

    def __init__(self, shape: tuple[int, ...] = (), epsilon: float = 1e-8, sparse: bool = False) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("nonzero_share", torch.ones(shape) if sparse else None)

    def update(self, samples: Tensor) -> None:
        """Merge in `samples` [N, ...] (Chan's parallel formula)."""
        variance, mean = torch.var_mean(samples, 0, correction=0)
        self.count += len(samples)
        weight, shift = len(samples) / self.count, mean - self.mean
        earlier = self.variance if self.nonzero_share is None else self.variance * self.nonzero_share
        variance = (1 - weight) * earlier + weight * variance + weight * (1 - weight) * shift**2
        if self.nonzero_share is not None:
            self.nonzero_share += weight * ((samples != 0).float().mean(0) - self.nonzero_share)
            variance = torch.where(self.nonzero_share > 0, variance / self.nonzero_share, 0)
        self.variance.copy_(variance)
        self.mean += weight * shift

    def deviation(self) -> Tensor:
        return (self.variance + self.epsilon).sqrt()

    def has_varied(self) -> Tensor:
        varied: Tensor = has_varied(self.mean, self.variance, self.epsilon)
        return varied

    def forward(self, values: Tensor) -> Tensor:
        # The weights of an input that has never varied are untrained, so they must not get a value, however large.
        return ((values - self.mean) / self.deviation()).clamp(-CLIP, CLIP) * self.has_varied()


class ImageMoments(RunningMoments):
    """Removes each pixel's mean, which is the background, and scales all pixels alike.

    A pixel's own deviation would blow up the noise of those that hardly change.
    """

    def update(self, samples: Tensor) -> None:
        # Neighbouring frames are much alike, so a few suffice. An odd stride avoids sampling one env only.
        super().update(samples[:: len(samples) // _IMAGES_PER_UPDATE | 1].float())

    def deviation(self) -> Tensor:
        return torch.where(self.count > 0, self.variance.mean() + 1, 255.0**2).sqrt()

    def forward(self, values: Tensor) -> Tensor:
        return values.float().sub(self.mean).mul_(1 / self.deviation())


class GridMoments(RunningMoments):
    """Standardises each plane of a grid as a whole, so that a convolution sees a pattern alike wherever it lies."""

    def __init__(self, shape: tuple[int, ...], axes: tuple[int, int], epsilon: float) -> None:
        super().__init__(tuple(1 if axis in axes else size for axis, size in enumerate(shape)), epsilon)
        self.shape, self.axes = shape, axes

    def cells(self, grids: Tensor) -> Tensor:
        """Return each cell of `grids` [N, ...] as a sample of its own."""
        return grids.movedim([axis + 1 for axis in self.axes], [1, 2]).reshape(-1, *self.mean.shape)

    def update(self, samples: Tensor) -> None:
        super().update(self.cells(samples))


class ItemMoments(RunningMoments):
    """Standardises the items of a list by one set of statistics, wherever they stand. Padding does not count."""

    def __init__(self, space: ItemList, epsilon: float, sparse: bool) -> None:
        super().__init__((space.features,), epsilon, sparse)
        self.shape = space.capacity, space.features

    def update(self, samples: Tree) -> None:
        items, exists = items_in_use(samples)
        if exists.any():
            super().update(items[exists])

    def forward(self, values: Tree) -> Tree:
        return values | {ITEMS: super().forward(values[ITEMS])}


class ObservationNormalizer(nn.Module):
    """Standardises the Box parts and the lists of an observation; categories pass through."""

    def __init__(self, space: Space[Any], config: ModelConfig) -> None:
        super().__init__()
        enabled = config.normalize_observations
        parts = children_of(space) if enabled and not isinstance(space, ItemList) else {}
        self.keys = list(parts)
        self.parts = nn.ModuleList(ObservationNormalizer(part, config) for part in parts.values())
        is_box = enabled and isinstance(space, spaces.Box) and (config.normalize_images or not is_image(space))
        self.moments: RunningMoments | None = None
        if enabled and isinstance(space, ItemList):
            self.moments = ItemMoments(space, config.normalize_epsilon, config.normalize_sparse)
        elif is_box and config.convolves_grids and (axes := grid_axes(space)):
            self.moments = GridMoments(space.shape or (), axes, config.normalize_epsilon)
        elif is_box and is_image(space):
            self.moments = ImageMoments(space.shape or (), config.normalize_epsilon)
        elif is_box:
            self.moments = RunningMoments(space.shape or (), config.normalize_epsilon, config.normalize_sparse)

    def update(self, observations: Tree) -> None:
        if self.moments is not None:
            self.moments.update(observations)
        for key, part in zip(self.keys, self.parts, strict=True):
            assert isinstance(part, ObservationNormalizer)
            part.update(observations[key])

    def forward(self, observations: Tree) -> Tree:
        if self.keys:
            return {key: part(observations[key]) for key, part in zip(self.keys, self.parts, strict=True)}
        return observations if self.moments is None else self.moments(observations)
