"""Action distributions over a network's raw outputs [N, K].

Sampling is in NumPy, from the same random numbers as the kernels take. What needs gradients, or goes into an exported
graph, is in torch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor
from torch.nn import functional

from a3c.errors import InputError
from a3c.support.trees import Array, ArraySpec
from a3c.vector.actions import ActionRows, action_parts, is_continuous, is_mixed, join_action, slices_of
from a3c.vector.masks import choice_count, mask_columns
from a3c.vector.spaces import bounded_axes

# Finite, so that a masked choice adds 0 * logit to the entropy and not NaN.
MASKED_LOGIT = -1e30
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LEAST_UNIFORM = 2.0**-54  # the quantile of 0 would be infinite


class Distribution(ABC):
    """Turns a network's outputs into actions of one kind of action space."""

    head_size: int
    """The number of logits, or of means for a Gaussian."""
    action_spec: ArraySpec
    """The shape and type of a drawn action in a rollout."""
    gaussian_axes = 0
    """The number of log standard deviations, which follow the head's outputs."""

    @property
    def heads(self) -> list[slice]:
        """Where the head's outputs have each part of the action."""
        return [slice(0, self.head_size)]

    @abstractmethod
    def noise(self, count: int, rng: np.random.Generator) -> Array:
        """Return the random numbers [count, action axes] that `sample`, and the kernels, turn into actions."""

    @abstractmethod
    def scales(self) -> Array:
        """Return `to_env` as a table [4, action axes]: the centre, the radius, the lower and the upper bound."""

    def sample(self, outputs: Array, masks: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw actions, and return them with their log-probabilities [N]."""
        return self.from_noise(outputs, masks, self.noise(len(outputs), rng))

    @abstractmethod
    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        """Return the actions that `noise` draws, with their log-probabilities [N]."""

    @abstractmethod
    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities [N] of `actions`, and the entropies [N]."""

    def probabilities(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        """Return the probability of each choice, [N, choices]."""
        raise InputError("Box actions are continuous, so they have no table of probabilities")

    @abstractmethod
    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        """Return the most likely actions."""

    @abstractmethod
    def to_env(self, actions: Array) -> Any:
        """Convert drawn actions to the env's own shape, range and type."""

    def by_part(self, actions: Tensor) -> list[tuple["Distribution", Tensor]]:
        """Return each part of the action space with its own actions, as it would have drawn them alone."""
        return [(self, actions)]

    def from_env(self, actions: Any) -> Array:
        """Undo `to_env`: convert a batch of the env's actions to those that would have been drawn."""
        (centre, radius, *_), spec = self.scales(), self.action_spec
        drawn = (np.reshape(actions, (-1, len(centre))) - centre) / np.where(radius > 0, radius, 1)
        return np.asarray(drawn.reshape(-1, *spec.shape), spec.dtype)


class Categorical(Distribution):
    """One choice among several, for a Discrete space."""

    def __init__(self, choices: int, start: int = 0) -> None:
        self.head_size, self.start = choices, start
        self.action_spec = ArraySpec((), np.int64)

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.random((count, 1))

    def scales(self) -> Array:
        return _shifted_by(np.array([self.start]))

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        """Sample by inverting the cumulative distribution at the uniform `noise`."""
        # NumPy reduces much faster across rows than along short ones, hence [K, N].
        logits = np.ascontiguousarray((outputs if masks is None else np.where(masks, outputs, MASKED_LOGIT)).T)
        logits = logits - np.maximum.reduce(logits)
        cumulative = np.exp(logits).cumsum(0)
        total = cumulative[-1]
        # The threshold lies in (0, total], so a choice of zero probability is never reached.
        actions = np.add.reduce(cumulative < (1.0 - noise[:, 0]) * total)
        return actions, logits[actions, np.arange(len(total))] - np.log(total)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        log_probs = _masked(outputs, masks).t().log_softmax(0)  # [K, N], as above
        return log_probs.gather(0, actions[None])[0], -(log_probs.exp() * log_probs).sum(0)

    def probabilities(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return _masked(outputs, masks).softmax(1)

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return _masked(outputs, masks).argmax(1)

    def to_env(self, actions: Array) -> Array:
        return actions + self.start if self.start else actions


class MultiCategorical(Distribution):
    """Independent choices, for a MultiDiscrete space. Their logits and masks are concatenated."""

    def __init__(self, space: spaces.MultiDiscrete) -> None:
        self.space = space
        self.parts = slices_of(space.nvec.ravel().tolist())
        self.head_size = self.parts[-1].stop
        self.action_spec = ArraySpec((len(self.parts),), np.int64)

    def _split(self, outputs: Any, masks: Any) -> list[tuple[Categorical, Any, Any]]:
        return [
            (Categorical(part.stop - part.start), outputs[:, part], None if masks is None else masks[:, part])
            for part in self.parts
        ]

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.random((count, len(self.parts)))

    def scales(self) -> Array:
        return _shifted_by(self.space.start.ravel())

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        parts = zip(self._split(outputs, masks), noise.T, strict=True)
        drawn = [choice.from_noise(logits, mask, uniform[:, None]) for (choice, logits, mask), uniform in parts]
        actions, log_probs = zip(*drawn, strict=True)
        return np.stack(actions, 1), np.sum(log_probs, 0)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        scored = [
            choice.log_prob_and_entropy(logits, actions[:, index], mask)
            for index, (choice, logits, mask) in enumerate(self._split(outputs, masks))
        ]
        log_probs, entropies = zip(*scored, strict=True)
        return torch.stack(log_probs).sum(0), torch.stack(entropies).sum(0)

    def probabilities(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return torch.cat([choice.probabilities(*part) for choice, *part in self._split(outputs, masks)], 1)

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return torch.stack([choice.mode(logits, mask) for choice, logits, mask in self._split(outputs, masks)], 1)

    def to_env(self, actions: Array) -> Array:
        shifted: Array = actions.reshape(-1, *self.space.shape) + self.space.start
        return shifted.astype(self.space.dtype)


class Bernoulli(Distribution):
    """Independent switches, for a MultiBinary space. A masked switch stays off."""

    def __init__(self, space: spaces.MultiBinary) -> None:
        self.space = space
        self.head_size = math.prod(space.shape)
        self.action_spec = ArraySpec((self.head_size,), np.float32)

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.logistic(size=(count, self.head_size))

    def scales(self) -> Array:
        return _shifted_by(np.zeros(self.head_size))

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        logits = outputs if masks is None else np.where(masks, outputs, MASKED_LOGIT)
        on = logits + noise > 0
        return on.astype(np.float32), -np.logaddexp(0, np.where(on, -logits, logits)).sum(1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        logits = _masked(outputs, masks)
        log_on, log_off = functional.logsigmoid(logits), functional.logsigmoid(-logits)
        entropy = -(log_on.exp() * log_on + log_off.exp() * log_off)
        return torch.where(actions > 0, log_on, log_off).sum(1), entropy.sum(1)

    def probabilities(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return _masked(outputs, masks).sigmoid()

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return (_masked(outputs, masks) > 0).float()

    def to_env(self, actions: Array) -> Array:
        return actions.reshape(-1, *self.space.shape).astype(self.space.dtype)


class Gaussian(Distribution):
    """A diagonal Gaussian, for a Box space, or a Dict or Tuple of them.

    The outputs are the means and then the log standard deviations. On a bounded axis, -1..1 spans the bounds. Any other
    axis keeps its own unit. It is centred on 0, or on its one bound if that excludes 0.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.space, self._rows, flat = space, ActionRows(space), spaces.flatten_space(space)
        assert isinstance(flat, spaces.Box)
        self.head_size = self.gaussian_axes = flat.shape[0]
        self.action_spec = ArraySpec((self.head_size,), np.float32)
        self.low, self.high = flat.low.astype(np.float64), flat.high.astype(np.float64)
        bounded, nearest_zero = bounded_axes(space), np.clip(0, self.low, self.high)
        low, high = np.where(bounded, self.low, nearest_zero - 1), np.where(bounded, self.high, nearest_zero + 1)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, self.head_size), np.float32)

    def scales(self) -> Array:
        return np.stack([self.centre, self.radius, self.low, self.high])

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        mean, log_std = outputs[:, : outputs.shape[1] // 2], outputs[:, outputs.shape[1] // 2 :]
        return mean + np.exp(log_std) * noise, -(0.5 * noise**2 + log_std + HALF_LOG_TWO_PI).sum(1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, 1)
        noise = (actions - mean) * (-log_std).exp()
        return -(0.5 * noise**2 + log_std + HALF_LOG_TWO_PI).sum(1), (log_std + 0.5 + HALF_LOG_TWO_PI).sum(1)

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return outputs.chunk(2, 1)[0]

    def by_part(self, actions: Tensor) -> list[tuple[Distribution, Tensor]]:
        parts = list(map(Gaussian, action_parts(self.space)))
        return list(zip(parts, actions.split([part.head_size for part in parts], 1), strict=True))

    def to_env(self, actions: Array) -> Any:
        return self._rows.from_numbers(np.minimum(np.maximum(self.centre + self.radius * actions, self.low), self.high))

    def from_env(self, actions: Any) -> Array:
        return super().from_env(self._rows.pack(actions))


class Mixed(Distribution):
    """Independent parts, for a Dict or Tuple space that has a discrete part.

    A drawn action is one row, with the parts in the space's order. The outputs are the logits of the discrete parts, as
    in a mask. The means of the Box parts follow, and then their log standard deviations.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.space, self.parts = space, list(map(distribution_for, action_parts(space)))
        self.axes = slices_of(math.prod(part.action_spec.shape) for part in self.parts)
        self.action_spec = ArraySpec((self.axes[-1].stop,), np.float32)
        self._logits = mask_columns(space)
        self._means = slices_of((part.gaussian_axes for part in self.parts), choice_count(space))
        self.head_size, self.gaussian_axes = self._means[-1].stop, sum(part.gaussian_axes for part in self.parts)

    @property
    def heads(self) -> list[slice]:
        each = zip(self.parts, self._logits, self._means, strict=True)
        return [means if part.gaussian_axes else logits for part, logits, means in each]

    def _split(self, outputs: Any, masks: Any) -> Iterator[tuple[Distribution, Any, Any, slice]]:
        """Yield each part with its own outputs and masks, and the columns that it has in a drawn action."""
        for part, head, axes in zip(self.parts, self.heads, self.axes, strict=True):
            if part.gaussian_axes:
                means = range(head.start, head.stop)
                yield part, outputs[:, [*means, *(mean + self.gaussian_axes for mean in means)]], None, axes
            else:
                yield part, outputs[:, head], None if masks is None else masks[:, head], axes

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        # All parts of a step draw from one row of uniform numbers, so that a rollout can draw its noise at once.
        uniform = torch.from_numpy(rng.random((count, self.axes[-1].stop)))
        for part, axes in zip(self.parts, self.axes, strict=True):
            if isinstance(part, Gaussian | Bernoulli):
                quantile = torch.special.ndtri if isinstance(part, Gaussian) else torch.logit
                uniform[:, axes] = quantile(uniform[:, axes].clamp(min=_LEAST_UNIFORM))
        return uniform.numpy()

    def scales(self) -> Array:
        return np.hstack([part.scales() for part in self.parts])

    def from_noise(self, outputs: Array, masks: Array | None, noise: Array) -> tuple[Array, Array]:
        drawn = [part.from_noise(own, mask, noise[:, axes]) for part, own, mask, axes in self._split(outputs, masks)]
        actions, log_probs = zip(*drawn, strict=True)
        return np.column_stack(actions).astype(np.float32), np.sum(log_probs, 0)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        scored = [
            part.log_prob_and_entropy(own, _as_drawn_by(part, actions[:, axes]), mask)
            for part, own, mask, axes in self._split(outputs, masks)
        ]
        log_probs, entropies = zip(*scored, strict=True)
        return torch.stack(log_probs).sum(0), torch.stack(entropies).sum(0)

    def probabilities(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        parts = self._split(outputs, masks)
        tables = [part.probabilities(own, mask) for part, own, mask, _ in parts if not part.gaussian_axes]
        return torch.cat(tables, 1) if tables else super().probabilities(outputs, masks)

    def mode(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        modes = [part.mode(own, mask).float() for part, own, mask, _ in self._split(outputs, masks)]
        return torch.cat([mode[:, None] if mode.dim() == 1 else mode for mode in modes], 1)

    def by_part(self, actions: Tensor) -> list[tuple[Distribution, Tensor]]:
        return [(part, _as_drawn_by(part, actions[:, axes])) for part, axes in zip(self.parts, self.axes, strict=True)]

    def to_env(self, actions: Array) -> Any:
        parts = self.by_part(torch.from_numpy(actions))
        return join_action(self.space, [part.to_env(own.numpy()) for part, own in parts])

    def from_env(self, actions: Any) -> Array:
        return super().from_env(ActionRows(self.space).pack(actions))


def _as_drawn_by(part: Distribution, columns: Tensor) -> Tensor:
    actions = columns.reshape(-1, *part.action_spec.shape)
    return actions.long() if part.action_spec.dtype is np.int64 else actions


def _shifted_by(starts: Array) -> Array:
    """Return the `scales` that only add `starts`."""
    return np.stack(np.broadcast_arrays(starts, 1.0, -np.inf, np.inf))


def _masked(logits: Tensor, masks: Tensor | None) -> Tensor:
    return logits if masks is None else torch.where(masks, logits, MASKED_LOGIT)


def distribution_for(space: Space[Any]) -> Distribution:
    if is_continuous(space):
        return Gaussian(space)
    if is_mixed(space):
        return Mixed(space)
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return MultiCategorical(space)
    assert isinstance(space, spaces.MultiBinary)
    return Bernoulli(space)
