"""Counterfactual RSA: equation 4 of Wu & Khosla."""

from numpy.typing import ArrayLike

from align_eval.core import Array, Pair, Score
from align_eval.metrics._common import as_pair
from align_eval.metrics._pairs.distances import Centre, centring
from align_eval.metrics._pairs.mutual_knn import per_item
from align_eval.metrics._pairs.rsa import products, spearman
from align_eval.metrics._pairs.tally import TALLIED, Matrix, Tallied, Tally


def cf_rsa(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike, *, centre: Centre = "items") -> float:
    """The Spearman correlation, over all ordered pairs i != j, of d(a_i, a_j) with d(b_i, b_perturbed_j).

    `centre` is as in `rsa`, and the perturbed vectors take their centre and scale from the intact ones.
    With no perturbation this is RSA.
    """
    pair = as_pair(a, b, b_perturbed)
    return spearman(pair, _products(pair, centre))


def _products(pair: Pair, centre: Centre) -> Tally[Array]:
    return products(Matrix(pair.a, centre), Matrix(pair.b, centre, pair.b_intact))


def _tallies(pair: Pair) -> list[Tally[Array]]:
    return [_products(pair, centring(pair))] if pair.b_intact else []


def _score(pair: Pair) -> list[Score]:
    """RSA when the model under test sees one of every two texts perturbed."""
    return [Score(spearman(pair, tally), baseline="rsa", samples=per_item(pair)) for tally in _tallies(pair)]


METRICS = [Tallied("cf_rsa", Pair, _score, {"scale", "order"}, TALLIED, tallies=_tallies)]
