"""Counterfactual RSA: equation 4 of Wu & Khosla."""

import math

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Representation, Score, Undefined
from align_eval.metrics._common import Declared, as_pair, average_ranks
from align_eval.metrics._pairs.distances import CENTRED, Centre, centring, points
from align_eval.metrics._pairs.rdm import rdm


def cf_rsa(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike, *, centre: Centre = "items") -> float:
    """The Spearman correlation, over all ordered pairs i != j, of d(a_i, a_j) with d(b_i, b_perturbed_j).

    `centre` is as in `rsa`, and the perturbed vectors take their centre and scale from the intact ones.
    With no perturbation this is RSA.
    """
    return _cf_rsa(as_pair(a, b, b_perturbed), centre)


def _cf_rsa(pair: Pair, centre: Centre) -> float:
    # A's matrix is symmetric, so each of its ranks meets two of B's, and those can be added first.
    u = pair.a.derive(rdm, centre).rank.astype(np.float64)
    u -= u.mean()
    v_both_ways, v_squares = pair.b.derive(_cross_ranks, pair.b_intact, centre)
    if not (scale := math.sqrt(2 * (u @ u) * v_squares)):
        raise Undefined("all the distances of one model are the same")
    return float(u @ v_both_ways / scale)


def _cross_ranks(perturbed: Representation, intact: Representation, centre: Centre) -> tuple[Array, float]:
    """With v the centred ranks of the intact-to-perturbed distances: v_ij + v_ji for i < j, and sum(v^2)."""
    rows = points(intact.vectors, centre)
    columns = points(perturbed.vectors, centre, intact.vectors)
    off_diagonal = ~np.eye(len(rows.own), dtype=bool)
    ranks = average_ranks(np.rint(rows.distances(columns) * min(rows.steps(), columns.steps()))[off_diagonal])
    v = np.zeros(off_diagonal.shape)
    v[off_diagonal] = ranks - ranks.mean()
    return (v + v.T)[np.triu(off_diagonal)], float(np.vdot(v, v))


def _score(pair: Pair) -> list[Score]:
    """RSA when the model under test sees one of every two texts perturbed."""
    return [Score(_cf_rsa(pair, centring(pair)), baseline="rsa", beside="cf_rsa")] if pair.b_intact else []


METRICS = [Declared("cf_rsa", Pair, _score, {"scale", "order"}, CENTRED)]
