"""Representational similarity analysis, and its counterfactual form: equation 4 of Wu & Khosla."""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Options, Pair, Score, Undefined
from align_eval.metrics._common import as_pair
from align_eval.metrics._pairs.distances import Centre, centring
from align_eval.metrics._pairs.mutual_knn import per_item
from align_eval.metrics._pairs.pair_sums import PAIR_SUM_TRAITS, Distances, PairSum, PairSumMetric
from align_eval.metrics._pairs.rdm import STEPS, Rdm

_DISAGREEMENTS = 25
_Gaps: TypeAlias = dict[tuple[float, int, int], Options]
"""Per-item results, under keys that sort the widest gap first."""


def rsa(a: ArrayLike, b: ArrayLike, *, centre: Centre = "items") -> float:
    """The Spearman correlation of two models' distances over all pairs i < j.

    Distance is 1 - Pearson's r between two vectors. Before that, `centre="items"` subtracts the mean vector,
    `"standardise"` also divides each dimension by its standard deviation, and `"none"` does neither.
    """
    pair = as_pair(a, b)
    return spearman(pair, products(Distances(pair.a, centre), Distances(pair.b, centre)))


def products(a: Distances, b: Distances) -> PairSum[Array]:
    """The sums of u^2, v^2 and uv, for ranks u and v less their means."""
    return PairSum(a, b, _products, operator.add)


def _products(a: Rdm, b: Rdm) -> Array:
    from align_eval.metrics._pairs.rdm_kernels import rank_products

    return np.sum([rank_products(a.rank, a.middle, v, b.middle) for v in np.atleast_2d(b.rank)], axis=0)


def spearman(pair: Pair, pair_sum: PairSum[Array]) -> float:
    uu, vv, uv = pair_sum.total(pair).tolist()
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


def _widest(first: _Gaps, second: _Gaps) -> _Gaps:
    return dict(sorted((first | second).items())[:_DISAGREEMENTS])


def _sums(pair: Pair) -> list[PairSum[Any]]:
    a, b = Distances(pair.a, centring(pair)), Distances(pair.b, centring(pair))
    return [products(a, b), *([PairSum(a, b, _disagreements, _widest)] if pair.explain else [])]


def _score(pair: Pair) -> list[Score]:
    """The rank correlation of two models' distances between all items."""
    own, *explaining = _sums(pair)
    value = spearman(pair, own)
    return [
        Score(value, beside="rsa", samples=[row for gaps in explaining for row in gaps.total(pair).values()])
    ]


RSA = PairSumMetric("rsa", Pair, _score, {"scale", "order", "symmetry"}, PAIR_SUM_TRAITS, sums=_sums)


def cf_rsa(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike, *, centre: Centre = "items") -> float:
    """The Spearman correlation, over all ordered pairs i != j, of d(a_i, a_j) with d(b_i, b_perturbed_j).

    `centre` is as in `rsa`, and the perturbed vectors take their centre and scale from the intact ones.
    With no perturbation this is RSA.
    """
    pair = as_pair(a, b, b_perturbed)
    return spearman(pair, _cf_products(pair, centre))


def _cf_products(pair: Pair, centre: Centre) -> PairSum[Array]:
    return products(Distances(pair.a, centre), Distances(pair.b, centre, pair.b_intact))


def _cf_sums(pair: Pair) -> list[PairSum[Array]]:
    return [_cf_products(pair, centring(pair))] if pair.b_intact else []


def _score_cf_rsa(pair: Pair) -> list[Score]:
    """RSA when the model under test sees one of every two texts perturbed."""
    return [
        Score(spearman(pair, pair_sum), baseline="rsa", samples=per_item(pair)) for pair_sum in _cf_sums(pair)
    ]


CF_RSA = PairSumMetric("cf_rsa", Pair, _score_cf_rsa, {"scale", "order"}, PAIR_SUM_TRAITS, sums=_cf_sums)
