"""Find out why an env's episodes all start alike, if they do.

Many sound envs have one start by design. The fault is an env that draws its start, but always draws the same.
"""

import pickle
import random
from enum import Enum, auto
from fractions import Fraction
from typing import Any

import numpy as np

from a3c.runtime.local.process import seed_global_rngs
from a3c.support.trees import Array
from a3c.training.diagnosis.random_play import Seeds, checksum
from a3c.training.diagnosis.replaying import OTHER_ENV_SEED, Replayer, same_in_all
from a3c.vector import EnvBatch
from a3c.vector.batch import LoopedEnvs
from a3c.vector.native import NativeEnvs

_FEWEST_STARTS, _SEEDS = 3, 8
_FEWEST_KINDS, _ODDS = 4, 500
"""Seeds must give this many different starts, and make it this unlikely that the others were alike by chance."""
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_GENERATOR_MAKERS = {"default_rng", "RandomState", "Random"}
_FEWEST_ODD_NUMBERS = 3
"""One number that is not round may be a constant such as pi, and two its cosine and sine."""
_ROUND_DIGITS, _ROUND_DENOMINATOR, _FLOAT32_ERROR = 4, 256, 2e-7


class SameStart(Enum):
    WITHOUT_A_SEED = auto()
    """A reset that is given a seed varies, and the others do not."""
    RESEEDED = auto()
    """Every reset puts a random generator in the same state."""
    LOOKS_DRAWN = auto()
    """Nothing depends on the seed, although the first observation holds numbers that nobody would choose."""
    BY_DESIGN = auto()
    """Nothing depends on the seed, and there is no sign that something should."""


def same_start(replayer: Replayer, may_be_by_design: bool) -> SameStart | None:
    """Say in what way the episodes all start alike. `BY_DESIGN` costs a replay, so it is tested only on request."""
    sample, env = replayer.sample, replayer.env
    starts = sample.checksums[1:][sample.ended]
    if len(starts) < _FEWEST_STARTS or len(set(starts)) > 1:
        return None
    seeded, states = set(), []
    for seed in range(Seeds().env, Seeds().env + _SEEDS):
        if not replayer.should_continue():
            return None
        for generator in _generators_of(env).values():
            generator.random()  # so that one which is never used does not seem to be seeded
        seed_global_rngs(seed)
        seeded.add(checksum(env.reset(seed)[0]))
        generators = _generators_of(env) | {"numpy.random": np.random.get_state(), "random.": random.getstate()}
        states.append({(name, pickle.dumps(generator)) for name, generator in generators.items()})
    if seeded != set(starts):
        is_no_chance = len(seeded) >= _FEWEST_KINDS and len(seeded) ** min(len(starts) - 1, _SEEDS) >= _ODDS
        return SameStart.WITHOUT_A_SEED if is_no_chance else None
    if set.intersection(*states):
        return SameStart.RESEEDED
    odd_numbers = 0 if sample.observations is None else _count_odd_numbers(sample.observations[0])
    looks_drawn = odd_numbers >= _FEWEST_ODD_NUMBERS or (odd_numbers > 0 and _reset_makes_a_generator(env))
    if (looks_drawn or may_be_by_design) and replayer.repeated(OTHER_ENV_SEED, same_in_all):
        return SameStart.LOOKS_DRAWN if looks_drawn else SameStart.BY_DESIGN
    return None


def _innermost_env(batch: EnvBatch) -> Any:
    env = batch.envs[0] if isinstance(batch, LoopedEnvs) else batch.env if isinstance(batch, NativeEnvs) else None
    return getattr(env, "unwrapped", env)


def _generators_of(batch: EnvBatch) -> dict[str, Any]:
    """Return the random generators among the attributes of the innermost env, by their names."""
    attributes = getattr(_innermost_env(batch), "__dict__", {})
    return {name: value for name, value in attributes.items() if type(value) in _GENERATORS}


def _reset_makes_a_generator(batch: EnvBatch) -> bool:
    """A generator that is made in `reset()` and not kept leaves no trace but its name in the code."""
    code = getattr(getattr(_innermost_env(batch), "reset", None), "__code__", None)
    return code is not None and not _GENERATOR_MAKERS.isdisjoint(code.co_names)


def _count_odd_numbers(observation: Array) -> int:
    return sum(not _is_round(value) for value in set(np.abs(observation).tolist()))


def _is_round(value: float) -> bool:
    nearest = float(f"{value:.{_ROUND_DIGITS}g}"), Fraction(value).limit_denominator(_ROUND_DENOMINATOR)
    return value < _FLOAT32_ERROR or any(abs(value - each) <= _FLOAT32_ERROR * value for each in nearest)
