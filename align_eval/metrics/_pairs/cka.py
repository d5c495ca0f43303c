"""Debiased linear centred kernel alignment."""

import math

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Representation, Undefined
from align_eval.metrics._common import Declared, as_pair, centred, require_items, standardiser
from align_eval.metrics._pairs.distances import CENTRED, Centre, centring


def cka(a: ArrayLike, b: ArrayLike) -> float:
    """HSIC(K, L) / sqrt(HSIC(K, K) HSIC(L, L)) for the linear kernels K and L, by the unbiased estimator.

        HSIC = tr(K L) + (1'K1)(1'L1) / ((n - 1)(n - 2)) - 2 (1'K L 1) / (n - 2),   diagonals set to 0.

    The plain estimator gives 0.94 for two unrelated matrices of 50 x 768.
    """
    return _cka(as_pair(a, b), "items")


def _hsic(x: Array, y: Array) -> float:
    """For centred x and y, whose kernels' rows sum to minus their diagonal entries."""
    n = len(x)
    k, l = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)  # noqa: E741
    trace = np.vdot(x @ x.T, y @ y.T) if n < x.shape[1] else np.linalg.norm(x.T @ y) ** 2
    return float(trace + k.sum() * l.sum() / ((n - 1) * (n - 2)) - n / (n - 2) * (k @ l))


def _centred(model: Representation, centre: Centre) -> Array:
    """CKA centres its kernels, so `none` does the same as `items`."""
    require_items(model.vectors, 4)
    x = centred(model.vectors)
    return x * standardiser(model.vectors)[1] if centre == "standardise" else x


def _own_hsic(model: Representation, centre: Centre) -> float:
    x = _centred(model, centre)
    if (own := _hsic(x, x)) <= 1e-12 * np.vdot(x, x) ** 2:
        raise Undefined("all the distances of one model are the same")
    return own


def _cka(pair: Pair, centre: Centre) -> float:
    scale = math.sqrt(pair.a.derive(_own_hsic, centre) * pair.b.derive(_own_hsic, centre))
    return _hsic(_centred(pair.a, centre), _centred(pair.b, centre)) / scale


def _score(pair: Pair) -> float:
    """Debiased linear centred kernel alignment."""
    return _cka(pair, centring(pair))


METRICS = [Declared("cka", Pair, _score, {"scale", "translation", "order", "symmetry"}, CENTRED)]
