"""Procrustes and linear predictivity: map B to A on some items, and score the map on the others."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Options, Pair, Representation, Traits, UsageError
from align_eval.metrics._common import Declared, as_pair, centred, pearson, require_items
from align_eval.metrics._ridge import NULL, generalised, leave_one_out, sketched, spectrum

_FOLDS = 5
_RULES = ("loo", "gcv")


def procrustes(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike | None = None) -> float:
    """How well a rotation or reflection of B predicts A on held-out items.

    Fold f of five holds out rows f, f + 5, ... Both models are centred on the fitting rows, and the map is
    U V' from the thin SVD of B'A, without its null directions. The score is the Pearson correlation over
    all held-out entries, averaged over folds. `b_perturbed` goes through the map and centre fitted on `b`.
    """
    return _held_out(as_pair(a, b, b_perturbed), _orthogonal_map)


def linear_predictivity(
    a: ArrayLike,
    b: ArrayLike,
    b_perturbed: ArrayLike | None = None,
    *,
    penalty: float | None = None,
    penalty_by: str = "loo",
) -> float:
    """As `procrustes`, with the ridge map (B'B + penalty I)^-1 B'A.

    By default the penalty is chosen within each fold's fitting rows, by leaving each out in turn.
    `penalty_by="gcv"` chooses it by generalised cross-validation, which near duplicates can mislead.
    `penalty=0` is the paper's least squares, which interpolates when there are more dimensions than items.
    """
    if penalty is not None and not penalty >= 0:
        raise UsageError("The penalty cannot be negative.")
    return _held_out(
        as_pair(a, b, b_perturbed),
        _ridge_map,
        _rule({"penalty_by": penalty_by}) if penalty is None else penalty,
    )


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
        eigenvalues, vectors = spectrum(x @ x.T if wide else x.T @ x)
        root = np.sqrt(eigenvalues)
        coordinates, axes = (vectors * root, x.T @ (vectors / root)) if wide else (x @ vectors, vectors)
        folds.append(_Fold(rows.mean(axis=0, dtype=np.float64), coordinates, axes, eigenvalues))
    return folds


def _orthogonal_map(a: _Fold, b: _Fold) -> Array:
    u, strengths, vt = np.linalg.svd(b.coordinates.T @ a.coordinates, full_matrices=False)
    kept = strengths > NULL * strengths[0]
    return u[:, kept] @ vt[kept]


def _rule(options: Options) -> str:
    if (rule := options.get("penalty_by", "loo")) not in _RULES:
        raise UsageError.unknown("value of penalty_by", rule, _RULES)
    return rule


def _ridge_map(a: _Fold, b: _Fold, penalty: float | str) -> Array:
    basis = b.coordinates / np.sqrt(b.eigenvalues)
    if penalty == "gcv":
        penalty = generalised(basis, b.eigenvalues, a.coordinates)
    elif isinstance(penalty, str):
        # On A's own dimensions, since the signs of its principal axes differ between machines.
        penalty = leave_one_out(basis, b.eigenvalues, a.coordinates @ sketched(a.axes.T))
    return b.coordinates.T @ a.coordinates / (b.eigenvalues + penalty)[:, None]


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
    return _held_out(pair, _ridge_map, _rule(pair.options))


def _least_squares(pair: Pair) -> float:
    """Linear predictivity with penalty 0, as in the paper."""
    return _held_out(pair, _ridge_map, 0.0)


_TRAITS = Traits(squares=False)
_RIDGE_TRAITS = Traits(squares=False, options={"penalty_by": "loo"}, check=_rule)
# The order decides the folds. Rotating B changes nothing, but Pearson's r over all entries depends a little
# on A's axes.
METRICS = [
    Declared("procrustes", Pair, _procrustes, {"scale", "translation"}, _TRAITS),
    Declared("linear_predictivity", Pair, _ridge, {"scale", "translation"}, _RIDGE_TRAITS),
    Declared("linear_predictivity_ols", Pair, _least_squares, {"scale", "translation"}, _TRAITS),
]
