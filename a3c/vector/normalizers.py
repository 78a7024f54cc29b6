"""Take Gymnasium's `NormalizeObservation` and `NormalizeReward` off an env, so that the model can do their work.

Each copy of such a wrapper keeps statistics of its own, which no checkpoint holds. A policy would meet other inputs in
use than in training, and its scores would be in a unit that drifts.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from a3c.errors import InputError

_REPLACED = (
    (wrappers.NormalizeObservation, gym.ObservationWrapper, "model.normalize_observations"),
    (wrappers.NormalizeReward, gym.RewardWrapper, "reward.normalize"),
)
_KEEP_VALUES = wrappers.DelayObservation, wrappers.TimeAwareObservation  # they have state, so they cannot be tried
_SMALL, _LARGE = 0.375, 2.0**20


def without_normalizers(env: gym.Env[Any, Any]) -> tuple[gym.Env[Any, Any], dict[str, str]]:
    """The env, and for each wrapper that was taken off, the config key that does its work and the wrapper's name."""
    layers = [env]
    while isinstance(layers[0], gym.Wrapper):
        layers.insert(0, layers[0].env)
    removed, replacements = [], {}
    for normalizer, transformer, key in _REPLACED:
        first = next((index for index, layer in enumerate(layers) if isinstance(layer, normalizer)), None)
        if first is not None:
            replacements[key] = normalizer.__name__
            removed += [
                layer
                for layer in layers[first:]
                if isinstance(layer, normalizer)
                or (isinstance(layer, transformer) and _only_clips(layer, normalizer.__name__))
            ]
    kept = [layer for layer in layers if not any(layer is each for each in removed)]
    for inner, outer in zip(kept, kept[1:] if removed else (), strict=False):
        assert isinstance(outer, gym.Wrapper)
        outer.env = inner
    return kept[-1], replacements


def _only_clips(wrapper: Any, normalizer: str) -> bool:
    """Whether a wrapper around a normaliser clips the values, as the model does too. False if it passes them on.

    Any other change would have another meaning in the env's own units, so it is refused.
    """
    if isinstance(wrapper, _KEEP_VALUES):
        return False
    transform: Callable[[float], Any] = (
        wrapper.reward
        if isinstance(wrapper, gym.RewardWrapper)
        else lambda value: wrapper.observation(np.full(wrapper.env.observation_space.shape or (), value))
    )

    def keeps(size: float) -> bool:
        try:
            return all(np.any(np.asarray(transform(value)) == value) for value in (size, -size))
        except (TypeError, ValueError, LookupError):
            return False

    if not keeps(_SMALL):
        raise InputError(
            f"{type(wrapper).__name__} changes what {normalizer} gives it, and the run does that normalising itself, "
            f"so that the statistics are saved with the policy. Put {normalizer} outermost, or leave it out"
        )
    return not keeps(_LARGE)
