"""Gradient-boosted trees that forecast the next return from the agent's inputs. They need LightGBM, an extra."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from a3c.errors import InputError
from a3c_envs.arrays import Floats, Observations
from a3c_envs.trading.evidence import Samples

_MOST_SAMPLES, _FEWEST_SAMPLES = 500_000, 200
_MOST_TREES, _PATIENCE, _HELD_OUT = 500, 30, 0.2
_SETTINGS = {"objective": "l2", "learning_rate": 0.05, "num_leaves": 8, "feature_fraction_bynode": 0.5, "max_bin": 63}
_SETTINGS |= {"num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0, "verbosity": -1}


def _lightgbm() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError) as error:  # it raises OSError where the system lacks OpenMP
        raise InputError(f"trading.baselines: trees need LightGBM: pip install 'a3c[trees]' ({error})") from None
    return lightgbm


@lru_cache(maxsize=4)
def _booster(model: str) -> Any:
    return _lightgbm().Booster(model_str=model)


@dataclass(frozen=True)
class Trees:
    model: str
    """The trees, as LightGBM writes them. They forecast in units of `scale`."""
    scale: float
    spread: float
    """The standard deviation of their forecasts on the training dates."""

    @classmethod
    def fit(cls, samples: Samples) -> "Trees | None":
        """Fit as many trees as the last fifth of the dates bears out. Return None if the dates are too few."""
        lightgbm, stride = _lightgbm(), len(samples.returns) // _MOST_SAMPLES + 1
        if len(samples.returns) < _FEWEST_SAMPLES or not (scale := float(samples.returns.std())):
            return None
        parts = [(values[::stride, 1:], samples.returns[block][::stride] / scale) for block, values in samples.blocks()]
        inputs, returns = map(np.concatenate, zip(*parts, strict=True))
        # The tickers of a date move together, so the dates are split between blocks.
        cut = sum(len(own) for _, own in parts[: int(len(parts) * (1 - _HELD_OUT))])
        if not cut:
            return None
        settings = _SETTINGS | {"min_data_in_leaf": max(len(returns) // 100, 20)}
        earlier = lightgbm.Dataset(inputs[:cut], returns[:cut])
        later, stop = (
            earlier.create_valid(inputs[cut:], returns[cut:]),
            lightgbm.early_stopping(_PATIENCE, verbose=False),
        )
        count = lightgbm.train(settings, earlier, _MOST_TREES, [later], callbacks=[stop]).best_iteration
        booster = lightgbm.train(settings, lightgbm.Dataset(inputs, returns), max(count, 1))
        return cls(booster.model_to_string(), scale, scale * float(booster.predict(inputs, num_threads=1).std()))

    def forecast(self, observations: Observations) -> Floats:
        """Return the `[B]` forecasts of the next log return. The position, an observation's last number, is unused."""
        return np.asarray(self.scale * _booster(self.model).predict(observations[:, :-1], num_threads=1))
