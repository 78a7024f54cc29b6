"""Cross-validated regressions. Each returns, for every row, the error of a model that was fitted without that row."""

import numpy as np
import torch

from a3c.models.optimizers import SharedAdam
from a3c.support.trees import Array

_FOLDS = 3
_RIDGE = 1e-3
_MOST_PICKED, _ROWS_PER_PICK = 24, 10
_HIDDEN, _BATCH, _STEPS, _LEARNING_RATE = 32, 128, 200, 0.02


def standardised(columns: Array) -> Array:
    """Return the columns that vary, each with mean 0 and variance 1."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    scaled: Array = (varying - varying.mean(0)) / varying.std(0)
    return scaled


def thin_directions(columns: Array) -> Array:
    """Return the principal components of standardised `columns` that vary little, though by more than rounding.

    The difference of two stacked frames is one. It says much, and a regularised model would overlook it.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(columns.T)))
    components: Array = columns @ axes[:, (variances > 1e-10) & (variances < 0.05)]
    return components


def products(left: Array, right: Array) -> Array:
    """Return the product of each column of `left` with each column of `right`."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _folds(rows: int) -> Array:
    """Return each row's fold. They are shuffled, since every third step might be one phase of a cycle."""
    return np.random.default_rng(0).permutation(rows) % _FOLDS


def linear_errors(inputs: Array, targets: Array) -> Array:
    """Return the squared errors [N, targets] of a ridge regression on standardised `inputs`."""
    inputs, folds = np.c_[np.ones(len(inputs)), inputs], _folds(len(inputs))
    parts = [(inputs[folds == fold], targets[folds == fold]) for fold in range(_FOLDS)]
    grams, moments = [x.T @ x for x, _ in parts], [x.T @ y for x, y in parts]
    gram, moment = sum(grams) + _RIDGE * len(inputs) * np.eye(inputs.shape[1]), sum(moments)
    errors = np.empty_like(targets)
    for fold, (x, y) in enumerate(parts):
        errors[folds == fold] = (y - x @ np.linalg.solve(gram - grams[fold], moment - moments[fold])) ** 2
    return errors


def sparse_errors(inputs: Array, target: Array) -> Array:
    """Return the squared errors [N, 1] of a regression on a few of very many standardised `inputs`.

    They are picked by orthogonal matching pursuit, within each fold.
    """
    inputs, folds = np.c_[np.ones(len(inputs)), inputs].astype(np.float32), _folds(len(inputs))
    errors = np.empty_like(target)
    for fold in range(_FOLDS):
        x, y, picked = inputs[folds != fold], target[folds != fold].astype(np.float32), [0]
        weights = y.mean(keepdims=True)
        for _ in range(min(_MOST_PICKED, len(inputs) // _ROWS_PER_PICK)):
            picked.append(int(np.abs(x.T @ (y - x[:, picked] @ weights)).argmax()))
            weights = np.linalg.lstsq(x[:, picked], y, rcond=1e-4)[0]
        errors[folds == fold] = (target[folds == fold] - inputs[folds == fold][:, picked] @ weights) ** 2
    return errors


def network_errors(inputs: Array, targets: Array) -> Array:
    """Return the squared errors [N, targets] of a small neural network. Both arguments are standardised."""
    folds, generator = _folds(len(inputs)), torch.Generator().manual_seed(0)
    x, y = torch.tensor(np.c_[np.ones(len(inputs)), inputs]).float(), torch.tensor(targets).float()
    training_rows = [torch.from_numpy(np.flatnonzero(folds != fold)) for fold in range(_FOLDS)]
    # The folds' networks are stacked, so that they train in the same calls.
    shapes = [(x.shape[1], 2 * _HIDDEN), (_HIDDEN, 2 * _HIDDEN), (_HIDDEN, y.shape[1]), (x.shape[1], y.shape[1])]
    scales = [max(x.shape[1], 8) ** -0.5 / 2, _HIDDEN**-0.5, 0.0, 0.0]
    weights = [
        (scale * torch.randn(_FOLDS, *shape, generator=generator)).requires_grad_()
        for shape, scale in zip(shapes, scales, strict=True)
    ]

    def predict(rows: torch.Tensor) -> torch.Tensor:
        hidden = rows
        for weight in weights[:2]:  # gated units, since dynamics are full of products
            gate, value = (hidden @ weight).chunk(2, -1)
            hidden = torch.tanh(gate) * value
        return hidden @ weights[2] + rows @ weights[3]

    optimiser = SharedAdam(weights)  # torch's own takes seconds to import
    with torch.enable_grad():
        for step in range(_STEPS):
            rows = torch.stack([own[torch.randint(len(own), (_BATCH,), generator=generator)] for own in training_rows])
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / _STEPS)
            optimiser.zero_grad()
            (predict(x[rows]) - y[rows]).square().mean().backward()
            optimiser.step()
    with torch.no_grad():
        predictions = predict(x).numpy()[folds, np.arange(len(x))]
    errors: Array = (targets - predictions) ** 2
    return errors
