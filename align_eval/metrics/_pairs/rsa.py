"""Representational similarity analysis."""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Options, Pair, Score, Undefined
from align_eval.metrics._common import as_pair
from align_eval.metrics._pairs.distances import Centre, centring
from align_eval.metrics._pairs.rdm import STEPS, Rdm
from align_eval.metrics._pairs.tally import TALLIED, Matrix, Tallied, Tally

_DISAGREEMENTS = 25
_Gaps: TypeAlias = dict[tuple[float, int, int], Options]
"""Per-item results, under keys that sort the widest gap first."""


def rsa(a: ArrayLike, b: ArrayLike, *, centre: Centre = "items") -> float:
    """The Spearman correlation of two models' distances over all pairs i < j.

    Distance is 1 - Pearson's r between two vectors. Before that, `centre="items"` subtracts the mean vector,
    `"standardise"` also divides each dimension by its standard deviation, and `"none"` does neither.
    """
    pair = as_pair(a, b)
    return spearman(pair, products(Matrix(pair.a, centre), Matrix(pair.b, centre)))


def products(a: Matrix, b: Matrix) -> Tally[Array]:
    """The sums of u^2, v^2 and uv, for ranks u and v less their means."""
    return Tally(a, b, _products, operator.add)


def _products(a: Rdm, b: Rdm) -> Array:
    from align_eval.metrics._pairs.rdm_kernels import rank_products

    return np.sum([rank_products(a.rank, a.middle, v, b.middle) for v in np.atleast_2d(b.rank)], axis=0)


def spearman(pair: Pair, tally: Tally[Array]) -> float:
    uu, vv, uv = tally.total(pair).tolist()
    if not uu * vv:
        raise Undefined("all the distances of one model are the same")
    return float(uv / math.sqrt(uu * vv))


def _disagreements(a: Rdm, b: Rdm) -> _Gaps:
    """The pairs whose ranks differ most between the two models."""
    gap = np.maximum(a.rank, b.rank) - np.minimum(a.rank, b.rank)
    cut = max(len(gap) - _DISAGREEMENTS, 0)
    widest = np.flatnonzero(gap >= max(np.partition(gap, cut)[cut], 1))
    widest = widest[np.argsort(-gap[widest].astype(float), kind="stable")[:_DISAGREEMENTS]]
    return {
        (-float(gap[at]), i, j): {
            "item": int(i),
            "other": int(j),
            "model_distance": float(b.distance[at]) / STEPS,
            "reference_distance": float(a.distance[at]) / STEPS,
            "model_percentile": 50 * float(b.rank[at]) / b.middle,
            "reference_percentile": 50 * float(a.rank[at]) / a.middle,
        }
        for at, i, j in zip(widest, *a.items(widest), strict=True)
    }


def _widest(some: _Gaps, more: _Gaps) -> _Gaps:
    return dict(sorted((some | more).items())[:_DISAGREEMENTS])


def _tallies(pair: Pair) -> list[Tally[Any]]:
    a, b = Matrix(pair.a, centring(pair)), Matrix(pair.b, centring(pair))
    return [products(a, b), *([Tally(a, b, _disagreements, _widest)] if pair.explain else [])]


def _score(pair: Pair) -> list[Score]:
    """The rank correlation of two models' distances between all items."""
    own, *explaining = _tallies(pair)
    value = spearman(pair, own)
    return [
        Score(value, beside="rsa", samples=[row for each in explaining for row in each.total(pair).values()])
    ]


METRICS = [Tallied("rsa", Pair, _score, {"scale", "order", "symmetry"}, TALLIED, tallies=_tallies)]
