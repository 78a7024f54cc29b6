"""Encoders turn a batch of observations into features [N, F]."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional

from a3c.config.sections import ModelConfig
from a3c.errors import InputError
from a3c.models.item_lists import ListEncoder
from a3c.models.layers import has_hooks, initialized
from a3c.models.normalization import ObservationNormalizer
from a3c.models.patches import as_fractions, convolve_distinct
from a3c.models.precision import MixedPrecision, runs_plainly
from a3c.support.importing import import_callable
from a3c.support.memory import keep_freed_memory
from a3c.support.trees import Tree, map_tree
from a3c.vector.list_spaces import ItemList
from a3c.vector.spaces import grid_axes, is_image, named_parts, observation_spec

# (channels, kernel, stride, padding) of each convolution. "nature" is the network of Mnih et al. (2015).
_CONVOLUTIONS = {
    "nature": [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)],
    "small": [(16, 4, 2, 1), (32, 4, 2, 1), (32, 3, 2, 1)],
}
_NATURE_MINIMUM = 36
_BATCHES_BETWEEN_TRIES = 20  # images whose patches do not repeat, as a camera's, are seldom searched
_FEWEST_PIXELS = 80_000  # in a smaller batch, finding the distinct patches takes longer than it saves


class Flat(nn.Module):
    def forward(self, observations: Tensor) -> Tensor:
        return observations.flatten(1) if observations.dim() > 1 else observations[:, None]


class OneHot(nn.Module):
    part: Tensor
    value: Tensor

    def __init__(self, space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> None:
        super().__init__()
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        values = [start + np.arange(size) for start, size in zip(np.ravel(space.start), sizes, strict=True)]
        self.parts = len(sizes)
        self.register_buffer("part", torch.as_tensor(np.repeat(np.arange(len(sizes)), sizes)), persistent=False)
        self.register_buffer("value", torch.as_tensor(np.concatenate(values)), persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        return (observations.reshape(-1, self.parts)[:, self.part] == self.value).float()


class Convolutions(MixedPrecision):
    """Reads uint8 images: [H, W], [C, H, W], [H, W, C], or stacked colour frames [S, H, W, C] or [S, C, H, W]."""

    def __init__(self, shape: tuple[int, ...], config: ModelConfig) -> None:
        super().__init__()
        kind, is_declared_last = config.cnn, len(shape) == 4 and config.stacked_frames == "channels_last"
        self.channels_come_last = is_declared_last or (len(shape) > 2 and shape[-1] < shape[-3])
        _, channels, height, width = self._channels_first(torch.zeros(1, *shape)).shape
        if kind == "nature" and min(height, width) < _NATURE_MINIMUM:
            raise InputError(
                f"model.cnn: nature needs images of at least {_NATURE_MINIMUM}x{_NATURE_MINIMUM}, "
                f"and these are {height}x{width}; use small"
            )
        layers: list[nn.Module] = []
        for outputs, kernel, stride, padding in _CONVOLUTIONS[kind]:
            layers += [initialized(nn.Conv2d(channels, outputs, kernel, stride, padding)), nn.ReLU(inplace=True)]
            channels = outputs
        self.layers = nn.Sequential(*layers)
        self.precision = config.precision
        self._built = layers
        self._shares_patches = kind == "nature"  # the small CNN does too little arithmetic on each patch
        self._batches_to_skip = 0

    def _channels_first(self, images: Tensor) -> Tensor:
        if images.dim() == 3:
            return images[:, None]
        return (images.movedim(-1, -3) if self.channels_come_last else images).flatten(1, -3)

    def forward(self, images: Tensor) -> Tensor:
        pixels = self._channels_first(images)
        if self._is_changed() or runs_plainly(pixels, next(self.parameters())):
            dtype = pixels.dtype if pixels.is_floating_point() else torch.float32
            maps: Tensor = self.layers(_for_convolving(pixels, dtype))
        else:
            maps = self._convolve_quickly(pixels).float()
        return maps.permute(0, 2, 3, 1).flatten(1)  # a view, in this memory format

    def _is_changed(self) -> bool:
        """Return whether a user has replaced a layer or hooked into one, which a shortcut would miss."""
        return list(self.layers) != self._built or any(map(has_hooks, [self.layers, *self._built]))

    def _convolve_quickly(self, maps: Tensor) -> Tensor:
        layers, dtype, applied = [layer for layer in self._built if isinstance(layer, nn.Conv2d)], self.product_type, 0
        keep_freed_memory()
        if self._batches_to_skip:
            self._batches_to_skip -= 1
        elif self._shares_patches and _repays_search(maps, dtype):
            maps, applied = convolve_distinct(maps, layers, dtype)
            self._batches_to_skip = 0 if applied else _BATCHES_BETWEEN_TRIES
        maps = maps if applied else _for_convolving(maps, dtype)
        for layer in layers[applied:]:
            assert layer.bias is not None
            maps = functional.conv2d(maps, layer.weight.to(dtype), layer.bias.to(dtype), layer.stride, layer.padding)
            maps = maps.relu_()
        return maps


def _repays_search(pixels: Tensor, dtype: torch.dtype) -> bool:
    """Return whether finding the distinct patches of `pixels` [N, C, H, W] is possible, and may save time."""
    if pixels.requires_grad or pixels[:, 0].numel() < _FEWEST_PIXELS:
        return False
    # Normalised pixels take four times as long to search, which a forward pass in bfloat16 alone does not repay.
    is_costly = dtype == torch.float32 or torch.is_grad_enabled()
    return pixels.dtype == torch.uint8 or (pixels.dtype == torch.float32 and is_costly)


def _for_convolving(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `pixels` [N, C, H, W] as floats whose channels come last in memory, where torch convolves them fastest."""
    if not pixels.is_contiguous(memory_format=torch.channels_last):
        pixels = torch.stack(pixels.unbind(1), -1).permute(0, 3, 1, 2)  # twice as fast as `contiguous`
    return as_fractions(pixels, dtype)


class GridConvolution(nn.Module):
    """Reads a small grid with a convolution and a relu. The default window is MinAtar's (Young and Tian 2019).

    `axes` are those of the rows and columns in `shape`. Any other axes are planes.
    """

    def __init__(
        self, shape: tuple[int, ...], axes: tuple[int, int], filters: int, window: int = 3, padding: int = 0
    ) -> None:
        super().__init__()
        self.shape, self.axes, self.sides = shape, axes, [shape[axis] for axis in axes]
        self.window, self.padding = window, padding
        self.output_sides = [side + 2 * padding - window + 1 for side in self.sides]
        self.planes = math.prod(shape) // math.prod(self.sides)
        # The weights run by column, row and plane. In that order, the kernels can overlap neighbouring patches.
        self.filters = initialized(nn.Linear(window**2 * self.planes, filters))

    def forward(self, grids: Tensor) -> Tensor:
        cells = grids.movedim([axis + 1 for axis in self.axes], [1, 2]).reshape(-1, *self.sides, self.planes)
        weight = self.filters.weight.unflatten(1, (self.window, self.window, self.planes)).permute(0, 3, 2, 1)
        maps = functional.conv2d(
            cells.contiguous().permute(0, 3, 1, 2), weight, self.filters.bias, padding=self.padding
        )
        return maps.relu().permute(0, 2, 3, 1).flatten(1)


def suits_nature_cnn(space: Space[Any]) -> bool:
    return all(sorted(part.shape or ())[-2] >= _NATURE_MINIMUM for _, part in named_parts(space) if is_image(part))


class Concatenated(nn.Module):
    """Encodes each part of a Dict observation, and concatenates the features."""

    def __init__(self, parts: dict[str, nn.Module]) -> None:
        super().__init__()
        self.keys = list(parts)
        self.parts = nn.ModuleList(parts.values())

    def forward(self, observations: Tree) -> Tensor:
        return torch.cat([part(observations[key]) for key, part in zip(self.keys, self.parts, strict=True)], 1)


def build_encoder(space: Space[Any], config: ModelConfig) -> tuple[nn.Module, int]:
    """Return the encoder for `space`, and its number of features."""
    if config.encoder is None:
        encoder = _built_in(space, config)
        return encoder, try_module(encoder, space, config).shape[1]
    make = import_callable(config.encoder, "model.encoder")
    try:
        encoder = make_or_copy(make, space, **config.encoder_kwargs)
        features = try_module(encoder, space, config)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(f"model.encoder: {config.encoder} must make a module that reads {space}: {error}") from error
    if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != 2:
        raise InputError(f"model.encoder: {config.encoder} must return a tensor of shape [batch, features]")
    return encoder, features.shape[1]


def make_or_copy(make: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call `make`, or copy it if the config holds a ready module, so that no two models share weights."""
    return copy.deepcopy(make) if isinstance(make, nn.Module) else make(*arguments, **keywords)


def _built_in(space: Space[Any], config: ModelConfig) -> nn.Module:
    if isinstance(space, ItemList):
        return ListEncoder(space, config.item_hidden)
    if isinstance(space, spaces.Dict):
        return Concatenated({key: _built_in(part, config) for key, part in space.spaces.items()})
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return OneHot(space)
    if config.grid_filters and (axes := grid_axes(space)):
        return GridConvolution(space.shape or (), axes, config.grid_filters)
    return Convolutions(space.shape or (), config) if is_image(space) else Flat()


@torch.no_grad()
def try_module(module: nn.Module, space: Space[Any], config: ModelConfig) -> Any:
    """Return the module's output for a batch of two zero observations."""
    zeros = map_tree(lambda spec: torch.from_numpy(np.zeros((2, *spec.shape), spec.dtype)), observation_spec(space))
    result = module.eval()(ObservationNormalizer(space, config)(zeros))
    module.train()
    return result
