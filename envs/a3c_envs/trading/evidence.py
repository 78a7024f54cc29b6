"""The screen: find the inputs that predict the next bar on the training dates by more than luck explains.

A network finds a pattern in any noise that it sees often enough. So it is shown only the inputs that pass this test.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from a3c_envs.arrays import Floats, Observations, Rows, Times

_LUCK_ALONE, _LUCK_IN_PAIRS = 0.04, 0.01
"""The chances that noise passes for a single input, and for a product of two."""
_BLOCKS, _BATCH = 400, 2048
_MOST_TERMS = 8
_OUTLIER = 10
"""Returns are clipped at this many times their mean size, so that one bad price decides nothing."""
_ROUNDING = 1e-8
"""A product that never varies leaves only rounding error, which is below this share of the usual squares."""


class Samples:
    """Decisions in order of time: what was seen at a close, and the log return from the next fill to the one after.

    `own_inputs` is given where tickers are compared with their peers. It counts the leading inputs, which differ
    between the tickers of a date. The others are the same for all, and can matter only in a product with one of them.
    """

    def __init__(
        self,
        observe: Callable[[Rows], Observations],
        rows: Rows,
        times: Times,
        returns: Floats,
        own_inputs: int | None = None,
    ) -> None:
        order, limit = times.argsort(kind="stable"), _OUTLIER * np.abs(returns).sum() / max(len(returns), 1)
        self._observe, self.rows, self.own_inputs, times = observe, rows[order], own_inputs, times[order]
        self._dates = times.searchsorted(times)
        self.returns = self.against_peers(returns[order].clip(-limit, limit))
        # Tickers move together, so no date is split between blocks.
        starts = np.unique(times.searchsorted(times[:: len(times) // _BLOCKS + 1]))
        self._blocks = [slice(*ends) for ends in pairwise([*starts, len(times)])]

    def against_peers(self, values: Floats) -> Floats:
        """Return each value less the mean of its date, or unchanged if tickers are not compared with their peers."""
        if self.own_inputs is None:
            return values
        return np.asarray(
            values - np.bincount(self._dates, values)[self._dates] / np.bincount(self._dates)[self._dates]
        )

    def blocks(self) -> Iterator[tuple[slice, Observations]]:
        """Yield each block's slice of the samples, and its `[n, 1 + inputs]` values, of which the first is always 1."""
        for block in self._blocks:
            yield block, self._values(block)

    def table(self, most: int) -> tuple[Observations, Floats, list[int]]:
        """Return the inputs and returns of at most this many samples, in order, and where each block begins in them."""
        places = np.arange(len(self.rows))
        if len(places) > most:  # every nth sample could always be of one ticker
            places = np.sort(np.random.default_rng(0).choice(places, most, replace=False))
        starts = np.unique(places.searchsorted([block.start for block in self._blocks]))
        return self._observe(self.rows[places]), self.returns[places], starts[starts < len(places)].tolist()

    def mean_products(self) -> Floats:
        """Return the `[1 + inputs, 1 + inputs]` mean product of each pair of values, over all the samples."""
        batches = (self._values(slice(first, first + _BATCH)) for first in range(0, len(self.rows), _BATCH))
        return np.asarray(sum((values.T @ values).astype(np.float64) for values in batches) / len(self.rows))

    def _values(self, places: slice) -> Observations:
        inputs = self._observe(self.rows[places])
        return np.concatenate([np.ones((len(inputs), 1), np.float32), inputs], axis=1)


class Term(NamedTuple):
    inputs: tuple[int, ...]
    """The index of one input, or of two that are multiplied."""
    t: float


def find_evidence(samples: Samples, share: float = 1, weights: Floats | float = 1.0) -> list[Term]:
    """Find terms by forward selection: each must predict what those before it leave unexplained.

    Where there are several searches, `share` is this one's part of the chance of passing noise. `weights` say how much
    each sample counts, and must be known when its inputs are.
    """
    terms: list[Term] = []
    if not len(samples.returns):
        return terms
    fitted, means = [np.ones(len(samples.returns))], samples.mean_products()
    while len(terms) < _MOST_TERMS:
        known, roots = np.stack(fitted), np.sqrt(weights)
        rest = weights * (samples.returns - np.linalg.lstsq((known * roots).T, samples.returns * roots)[0] @ known)
        if (term := _strongest(t_statistics(samples, rest, means), share)) is None:
            break
        terms.append(term)
        places = [1 + index for index in term.inputs]
        products = np.concatenate([values[:, places].prod(1, np.float64) for _, values in samples.blocks()])
        fitted.append(samples.against_peers(products))
    return terms


def t_statistics(samples: Samples, returns: Floats, means: Floats) -> Floats:
    """Return the t statistic of the product of each pair of values.

    Its standard error comes from the blocks' spread.
    """
    total: Floats | float = 0.0
    squares: Floats | float = 0.0
    for block, values in samples.blocks():
        covariation = (values.T @ (values * returns[block, None].astype(np.float32))).astype(np.float64)
        # One outlier shifts the mean return, and so every other block alike. A product that is not centred would
        # take that shift for evidence.
        centred = covariation - means * returns[block].sum()
        total, squares = total + centred, squares + centred**2
    sizes = np.outer(means.diagonal(), means.diagonal()) * (returns @ returns)
    t = np.asarray(total / np.sqrt(np.where(np.greater(squares, _ROUNDING * sizes), squares, np.inf)))
    if samples.own_inputs is not None:
        is_shared = np.append(True, np.arange(len(t) - 1) >= samples.own_inputs)
        t[np.ix_(is_shared, is_shared)] = 0
    return t


def _strongest(t: Floats, share: float) -> Term | None:
    """Return the best term that passes a Bonferroni-corrected test, or None.

    A single input is preferred to a product.
    """
    for candidates, luck in ((t[0, 1:], _LUCK_ALONE), (np.triu(t[1:, 1:]), _LUCK_IN_PAIRS)):
        if tried := np.count_nonzero(candidates):
            best = np.unravel_index(np.abs(candidates).argmax(), candidates.shape)
            if abs(candidates[best]) > NormalDist().inv_cdf(1 - luck * share / tried / 2):
                return Term(tuple(map(int, best)), float(candidates[best]))
    return None


def inputs_in(terms: list[Term]) -> tuple[int, ...] | None:
    """Return the terms' inputs for `Scaler.shown`. With no terms that is None, which shows the agent all the inputs."""
    return tuple(sorted({index for term in terms for index in term.inputs})) or None
