"""Mutual k-nearest-neighbour overlap (Huh et al., 2024)."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Options, Pair, Representation, Score, Undefined, UsageError
from align_eval.metrics._common import Declared, as_pair, require_items
from align_eval.metrics._pairs.distances import CENTRED, Centre, centring, points

_BLOCK = 128
_K = 10


def mutual_knn(a: ArrayLike, b: ArrayLike, *, k: int = 10, centre: Centre = "items") -> float:
    """The mean share of an item's k nearest neighbours that both models agree on, by RSA's distance."""
    if k < 1:
        raise UsageError("k must be at least 1.")
    return float(_overlaps(as_pair(a, b), k, centre).mean())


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


def _overlaps(pair: Pair, k: int, centre: Centre) -> Array:
    both = np.sort(
        np.hstack([pair.a.derive(_neighbours, k, centre), pair.b.derive(_neighbours, k, centre)]), axis=1
    )
    return (both[:, 1:] == both[:, :-1]).sum(axis=1) / k


def per_item(pair: Pair) -> list[Options]:
    """Each item's share of common neighbours, if asked for. It shows on which items a score on distances fell."""
    if pair.explain:
        with suppress(Undefined):
            shares = _overlaps(pair, _K, centring(pair)).tolist()
            return [{"item": item, "value": share} for item, share in enumerate(shares)]
    return []


def _score(pair: Pair) -> list[Score]:
    """The share of each item's 10 nearest neighbours that two models agree on."""
    return [Score(float(_overlaps(pair, _K, centring(pair)).mean()), samples=per_item(pair))]


METRICS = [Declared("mutual_knn", Pair, _score, {"scale", "order", "symmetry"}, replace(CENTRED, holds=8))]
