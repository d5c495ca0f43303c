"""Representational similarity analysis."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Options, Pair, Score, Undefined
from align_eval.metrics._common import Declared, as_pair
from align_eval.metrics._pairs.distances import CENTRED, Centre, centring
from align_eval.metrics._pairs.rdm import STEPS, rdm

_DISAGREEMENTS = 25


def rsa(a: ArrayLike, b: ArrayLike, *, centre: Centre = "items") -> float:
    """The Spearman correlation of two models' distances over all pairs i < j.

    Distance is 1 - Pearson's r between two vectors. Before that, `centre="items"` subtracts the mean vector,
    `"standardise"` also divides each dimension by its standard deviation, and `"none"` does neither.
    """
    return _rsa(as_pair(a, b), centre)


def _rsa(pair: Pair, centre: Centre) -> float:
    from align_eval.metrics._pairs.rdm_kernels import rank_products

    uu, vv, uv = rank_products(pair.a.derive(rdm, centre).rank, pair.b.derive(rdm, centre).rank)
    if not uu * vv:
        raise Undefined("all the distances of one model are the same")
    return uv / math.sqrt(uu * vv)


def _disagreements(pair: Pair, centre: Centre) -> list[Options]:
    """The pairs whose ranks differ most between the two models."""
    a, b = pair.a.derive(rdm, centre), pair.b.derive(rdm, centre)
    gap = np.maximum(a.rank, b.rank) - np.minimum(a.rank, b.rank)
    cut = max(len(gap) - _DISAGREEMENTS, 0)
    widest = np.flatnonzero(gap >= max(np.partition(gap, cut)[cut], 1))
    n = len(pair.a.vectors)
    row_starts = np.cumsum([0, *range(n - 1, 0, -1)])
    samples: list[Options] = []
    for at in sorted(widest, key=lambda at: -int(gap[at]))[:_DISAGREEMENTS]:
        i = int(np.searchsorted(row_starts, at, side="right")) - 1
        samples.append(
            {
                "item": i,
                "other": int(i + 1 + at - row_starts[i]),
                "model_distance": int(b.distance[at]) / STEPS,
                "reference_distance": int(a.distance[at]) / STEPS,
                "model_percentile": 50 * int(b.rank[at]) / (len(gap) - 1),
                "reference_percentile": 50 * int(a.rank[at]) / (len(gap) - 1),
            }
        )
    return samples


def _score(pair: Pair) -> list[Score]:
    """The rank correlation of two models' distances between all items."""
    return [
        Score(
            _rsa(pair, centring(pair)),
            beside="rsa",
            samples=_disagreements(pair, centring(pair)) if pair.explain else (),
        )
    ]


METRICS = [Declared("rsa", Pair, _score, {"scale", "order", "symmetry"}, replace(CENTRED, holds=8))]
