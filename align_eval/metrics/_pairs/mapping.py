"""Procrustes and linear predictivity: map B to A on some items, and score the map on the others."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Representation, Traits, UsageError
from align_eval.metrics._common import Declared, as_pair, centred, pearson, require_items

_FOLDS = 5
_NULL = 1e-12
"""A direction is null if it has less than this share of the strongest one's variance or covariance."""
_PENALTIES = np.logspace(-4, 4, 33)
"""The ridge penalties that are tried, as multiples of the mean eigenvalue."""


def procrustes(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike | None = None) -> float:
    """How well a rotation or reflection of B predicts A on held-out items.

    Fold f of five holds out rows f, f + 5, ... Both models are centred on the fitting rows, and the map is
    U V' from the thin SVD of B'A, without its null directions. The score is the Pearson correlation over
    all held-out entries, averaged over folds. `b_perturbed` goes through the map and centre fitted on `b`.
    """
    return _held_out(as_pair(a, b, b_perturbed), _orthogonal_map)


def linear_predictivity(
    a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike | None = None, *, penalty: float | None = None
) -> float:
    """As `procrustes`, with the ridge map (B'B + penalty I)^-1 B'A.

    By default the penalty is chosen within each fold's fitting rows, by generalised cross-validation.
    `penalty=0` is the paper's least squares, which interpolates when there are more dimensions than items.
    """
    if penalty is not None and not penalty >= 0:
        raise UsageError("The penalty cannot be negative.")
    return _held_out(as_pair(a, b, b_perturbed), _ridge_map, penalty)


class _Fold(NamedTuple):
    """One model's fitting rows, as `mean + coordinates @ axes.T`, on their principal axes."""

    mean: Array
    coordinates: Array
    axes: Array
    eigenvalues: Array


def _folds(model: Representation) -> list[_Fold]:
    require_items(model.vectors, 2 * _FOLDS)
    folds = []
    for fold in range(_FOLDS):
        rows = np.delete(model.vectors, slice(fold, None, _FOLDS), axis=0)
        x = centred(rows)
        wide = len(x) < x.shape[1]
        # The smaller Gram matrix gives the same axes as an SVD, several times faster.
        eigenvalues, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
        kept = eigenvalues > _NULL * eigenvalues[-1]
        eigenvalues, vectors = eigenvalues[kept], vectors[:, kept]
        root = np.sqrt(eigenvalues)
        coordinates, axes = (vectors * root, x.T @ (vectors / root)) if wide else (x @ vectors, vectors)
        folds.append(_Fold(rows.mean(axis=0, dtype=np.float64), coordinates, axes, eigenvalues))
    return folds


def _orthogonal_map(a: _Fold, b: _Fold) -> Array:
    u, strengths, vt = np.linalg.svd(b.coordinates.T @ a.coordinates, full_matrices=False)
    kept = strengths > _NULL * strengths[0]
    return u[:, kept] @ vt[kept]


def _ridge_map(a: _Fold, b: _Fold, penalty: float | None) -> Array:
    cross = b.coordinates.T @ a.coordinates
    if penalty is None:
        penalties = _PENALTIES * b.eigenvalues.mean()
        left = penalties[:, None] / (b.eigenvalues + penalties[:, None])  # what each axis leaves unfitted
        explained = (cross**2).sum(axis=1) / b.eigenvalues
        residual = max(a.eigenvalues.sum() - explained.sum(), 0) + left**2 @ explained
        freedom = len(b.coordinates) - 1 - len(b.eigenvalues) + left.sum(axis=1)
        penalty = penalties[np.argmin(residual / freedom**2)]
    return cross / (b.eigenvalues + penalty)[:, None]


def _fit(a: Representation, b: Representation, solve: Callable[..., Array], *args: Hashable) -> list[Array]:
    return [solve(*folds, *args) for folds in zip(a.derive(_folds), b.derive(_folds), strict=True)]


def _held_out(pair: Pair, solve: Callable[..., Array], *args: Hashable) -> float:
    intact = pair.b_intact or pair.b
    maps = pair.memo.once(_fit, pair.a, intact, solve, *args)
    scores = []
    for fold, (a, b, b_to_a) in enumerate(
        zip(pair.a.derive(_folds), intact.derive(_folds), maps, strict=True)
    ):
        predicted = (pair.b.vectors[fold::_FOLDS] - b.mean) @ b.axes @ b_to_a @ a.axes.T
        scores.append(pearson(pair.a.vectors[fold::_FOLDS] - a.mean, predicted))
    return float(np.mean(scores))


def _procrustes(pair: Pair) -> float:
    """How well a rotation of the model predicts the reference on held-out items."""
    return _held_out(pair, _orthogonal_map)


def _ridge(pair: Pair) -> float:
    """How well a ridge regression on the model predicts the reference on held-out items."""
    return _held_out(pair, _ridge_map, None)


def _least_squares(pair: Pair) -> float:
    """Linear predictivity with penalty 0, as in the paper."""
    return _held_out(pair, _ridge_map, 0.0)


_TRAITS = Traits(squares=False)
# The order decides the folds. Rotating B changes nothing, but Pearson's r over all entries depends a little
# on A's axes.
METRICS = [
    Declared("procrustes", Pair, _procrustes, {"scale", "translation"}, _TRAITS),
    Declared("linear_predictivity", Pair, _ridge, {"scale", "translation"}, _TRAITS),
    Declared("linear_predictivity_ols", Pair, _least_squares, {"scale", "translation"}, _TRAITS),
]
