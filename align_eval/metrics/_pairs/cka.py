"""Debiased linear centred kernel alignment."""

import math

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Representation, Traits, Undefined
from align_eval.metrics._common import Declared, as_pair, centred, require_items


def cka(a: ArrayLike, b: ArrayLike) -> float:
    """HSIC(K, L) / sqrt(HSIC(K, K) HSIC(L, L)) for the linear kernels K and L, by the unbiased estimator

        HSIC = tr(K L) + (1'K1)(1'L1) / ((n - 1)(n - 2)) - 2 (1'K L 1) / (n - 2),   diagonals set to 0.

    The plain estimator gives 0.94 for two unrelated matrices of 50 x 768.
    """
    return _cka(as_pair(a, b))


def _hsic(x: Array, y: Array) -> float:
    """For centred x and y, whose kernels' rows sum to minus their diagonal entries."""
    n = len(x)
    k, l = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)  # noqa: E741
    trace = np.vdot(x @ x.T, y @ y.T) if n < x.shape[1] else np.linalg.norm(x.T @ y) ** 2
    return float(trace + k.sum() * l.sum() / ((n - 1) * (n - 2)) - n / (n - 2) * (k @ l))


def _own_hsic(model: Representation) -> float:
    require_items(model.vectors, 4)
    x = centred(model.vectors)
    if (own := _hsic(x, x)) <= 1e-12 * np.vdot(x, x) ** 2:
        raise Undefined("all the distances of one model are the same")
    return own


def _cka(pair: Pair) -> float:
    """Debiased linear centred kernel alignment."""
    scale = math.sqrt(pair.a.derive(_own_hsic) * pair.b.derive(_own_hsic))
    return _hsic(centred(pair.a.vectors), centred(pair.b.vectors)) / scale


METRICS = [
    Declared(
        "cka", Pair, _cka, {"rotation", "scale", "translation", "order", "symmetry"}, Traits(squares=False)
    )
]
