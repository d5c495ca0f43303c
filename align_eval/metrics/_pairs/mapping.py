"""Procrustes and linear predictivity: map B to A on some items, and score the map on the others."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Representation, UsageError
from align_eval.metrics._common import Declared, as_pair, centred, pearson, require_items, standardiser
from align_eval.metrics._pairs.distances import CENTRED, Centre, centring
from align_eval.metrics._ridge import NULL, leave_one_out, sketched, spectrum

_FOLDS = 5


def procrustes(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike | None = None) -> float:
    """How well a rotation or reflection of B predicts A on held-out items.

    Fold f of five holds out rows f, f + 5, ... Both models are centred on the fitting rows, and the map is
    U V' from the thin SVD of B'A, without its null directions. The score is the Pearson correlation over
    all held-out entries, averaged over folds. `b_perturbed` goes through the map and centre fitted on `b`.
    """
    return _held_out(as_pair(a, b, b_perturbed), "items", _orthogonal_map)


def linear_predictivity(
    a: ArrayLike,
    b: ArrayLike,
    b_perturbed: ArrayLike | None = None,
    *,
    penalty: float | None = None,
) -> float:
    """As `procrustes`, with the ridge map (B'B + penalty I)^-1 B'A.

    By default the penalty is chosen within each fold's fitting rows, by leaving each out in turn.
    `penalty=0` is the paper's least squares, which interpolates when there are more dimensions than items.
    """
    if penalty is not None and not penalty >= 0:
        raise UsageError("The penalty cannot be negative.")
    return _held_out(as_pair(a, b, b_perturbed), "items", _ridge_map, penalty)


class _Fold(NamedTuple):
    """One model's fitting rows on their principal axes: `centred(rows) == coordinates @ axes.T`."""

    mean: Array
    scale: Array | float
    coordinates: Array
    axes: Array
    eigenvalues: Array

    def centred(self, rows: Array) -> Array:
        return (rows - self.mean) * self.scale


def _folds(model: Representation, centre: Centre) -> list[_Fold]:
    """A map needs centred vectors, so `none` does the same as `items`."""
    require_items(model.vectors, 2 * _FOLDS)
    folds = []
    for fold in range(_FOLDS):
        rows = np.delete(model.vectors, slice(fold, None, _FOLDS), axis=0)
        scale = standardiser(rows)[1] if centre == "standardise" else 1.0
        x = centred(rows) * scale
        wide = len(x) < x.shape[1]
        # The smaller Gram matrix gives the same axes as an SVD, several times faster.
        eigenvalues, vectors = spectrum(x @ x.T if wide else x.T @ x)
        root = np.sqrt(eigenvalues)
        coordinates, axes = (vectors * root, x.T @ (vectors / root)) if wide else (x @ vectors, vectors)
        folds.append(_Fold(rows.mean(axis=0, dtype=np.float64), scale, coordinates, axes, eigenvalues))
    return folds


def _orthogonal_map(a: _Fold, b: _Fold) -> Array:
    u, strengths, vt = np.linalg.svd(b.coordinates.T @ a.coordinates, full_matrices=False)
    kept = strengths > NULL * strengths[0]
    return u[:, kept] @ vt[kept]


def _ridge_map(a: _Fold, b: _Fold, penalty: float | None) -> Array:
    if penalty is None:
        basis = b.coordinates / np.sqrt(b.eigenvalues)
        # On A's own dimensions, since the signs of its principal axes differ between machines.
        penalty = leave_one_out(basis, b.eigenvalues, a.coordinates @ sketched(a.axes.T))
    return b.coordinates.T @ a.coordinates / (b.eigenvalues + penalty)[:, None]


def _fit(
    a: Representation, b: Representation, centre: Centre, solve: Callable[..., Array], *args: Hashable
) -> list[tuple[_Fold, _Fold, Array]]:
    folds = zip(a.derive(_folds, centre), b.derive(_folds, centre), strict=True)
    return [(of_a, of_b, solve(of_a, of_b, *args)) for of_a, of_b in folds]


def _held_out(pair: Pair, centre: Centre, solve: Callable[..., Array], *args: Hashable) -> float:
    fits = pair.memo.once(_fit, pair.a, pair.b_intact or pair.b, centre, solve, *args)
    scores = []
    for fold, (a, b, b_to_a) in enumerate(fits):
        predicted = b.centred(pair.b.vectors[fold::_FOLDS]) @ b.axes @ b_to_a @ a.axes.T
        scores.append(pearson(a.centred(pair.a.vectors[fold::_FOLDS]), predicted))
    return float(np.mean(scores))


def _procrustes(pair: Pair) -> float:
    """How well a rotation of the model predicts the reference on held-out items."""
    return _held_out(pair, centring(pair), _orthogonal_map)


def _ridge(pair: Pair) -> float:
    """How well a ridge regression on the model predicts the reference on held-out items."""
    return _held_out(pair, centring(pair), _ridge_map, None)


def _least_squares(pair: Pair) -> float:
    """Linear predictivity with penalty 0, as in the paper."""
    return _held_out(pair, centring(pair), _ridge_map, 0.0)


# The order of the items decides the folds.
METRICS = [
    Declared("procrustes", Pair, _procrustes, {"scale", "translation"}, CENTRED),
    Declared("linear_predictivity", Pair, _ridge, {"scale", "translation"}, CENTRED),
    Declared("linear_predictivity_ols", Pair, _least_squares, {"scale", "translation"}, CENTRED),
]
