"""Mutual k-nearest-neighbour overlap (Huh et al., 2024)."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Representation, UsageError
from align_eval.metrics._common import Declared, as_pair, require_items
from align_eval.metrics._pairs.distances import CENTRED, Centre, centring, points

_BLOCK = 128


def mutual_knn(a: ArrayLike, b: ArrayLike, *, k: int = 10, centre: Centre = "items") -> float:
    """The mean share of an item's k nearest neighbours that both models agree on, by RSA's distance."""
    if k < 1:
        raise UsageError("k must be at least 1.")
    return _overlap(as_pair(a, b), k, centre)


def _neighbours(model: Representation, k: int, centre: Centre) -> Array:
    require_items(model.vectors, k + 2)
    x, n = points(model, centre), len(model.vectors)
    steps = x.steps(52 - n.bit_length())
    nearest = []
    for start in range(0, n, _BLOCK):
        # The index breaks ties.
        keys = np.rint(x.distances(x, range(n)[start : start + _BLOCK], range(n)) * steps) * n + np.arange(n)
        np.fill_diagonal(keys[:, start:], np.inf)
        nearest.append(np.argpartition(keys, k, axis=1)[:, :k].copy())
    return np.concatenate(nearest)


def _overlap(pair: Pair, k: int, centre: Centre) -> float:
    both = np.sort(
        np.hstack([pair.a.derive(_neighbours, k, centre), pair.b.derive(_neighbours, k, centre)]), axis=1
    )
    return float((both[:, 1:] == both[:, :-1]).sum(axis=1).mean() / k)


def _score(pair: Pair) -> float:
    """The share of each item's 10 nearest neighbours that two models agree on."""
    return _overlap(pair, 10, centring(pair))


METRICS = [Declared("mutual_knn", Pair, _score, {"scale", "order", "symmetry"}, replace(CENTRED, holds=8))]
