"""Whether a model orders pairs of stimuli as people's ratings do."""

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import (
    Array,
    Design,
    Options,
    Representation,
    Score,
    Similarities,
    Traits,
    Undefined,
    UsageError,
)
from align_eval.metrics._common import Declared, as_matrix, average_ranks, pearson
from align_eval.metrics._judgements.cosines import TIED, as_design, both_cosines, cosines


def similarity_rho(
    vectors: ArrayLike, pairs: ArrayLike, ratings: ArrayLike, *, standardise: bool = True
) -> float:
    """Spearman's correlation between the ratings of pairs of rows and their cosines.

    Higher ratings mean more similar, and NaN no rating. A pair is unordered, and one that is listed again gets
    its mean rating. A row's pair with itself is left out. Each dimension is first standardised over the rows, unless
    `standardise` is false.
    """
    matrix, values = as_matrix(vectors), np.asarray(ratings, np.float64)
    shown = as_design(pairs, 2, matrix).shown
    if values.shape != (len(shown),) or np.isinf(values).any():
        raise UsageError(f"Expected a finite rating, or NaN, for each of the {len(shown)} pairs.")
    rated = ~np.isnan(values) & (shown[:, 0] != shown[:, 1])
    distinct, which = np.unique(np.sort(shown[rated]), axis=0, return_inverse=True)
    means = np.bincount(which.ravel(), values[rated]) / np.bincount(which.ravel())
    return _rho(means, _similarities(Representation(matrix), Design(distinct), standardise))


def _similarities(model: Representation, design: Design, standardise: bool) -> Array:
    # Rounded, so that pairs of equal vectors stay tied.
    return cosines(model, design.shown, standardise).round(10)


def _rho(ratings: Array, similarities: Array) -> float:
    if len(ratings) < 3:
        raise Undefined(f"{len(ratings)} pairs are too few; this score needs 3")
    if np.ptp(similarities) <= TIED:
        raise Undefined("all the similarities are the same, up to rounding")
    return pearson(average_ranks(ratings), average_ranks(similarities))


def _per_pair(sample: Similarities, similarities: Array) -> list[Options]:
    """The mean of their `value` is rho."""
    ranks = [average_ranks(values) for values in (similarities, sample.ratings)]
    model, people = ((each - each.mean()) / each.std() for each in ranks)
    columns = (
        each.tolist() for each in (sample.rows, sample.ratings, similarities, 1 - (model - people) ** 2 / 2)
    )
    keys = ("judgement", "rating", "similarity", "value")
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _score(sample: Similarities) -> list[Score]:
    """Spearman's rho between people's ratings of pairs and the model's standardised cosines."""

    def form(standardise: bool) -> Score:
        similarities = sample.items.derive(_similarities, sample.design, standardise)[sample.rows]
        value = _rho(sample.ratings, similarities)
        samples = _per_pair(sample, similarities) if sample.explain and standardise else ()
        return Score(value, n=len(sample.rows), samples=samples)

    return both_cosines(form)


_TRAITS = Traits(
    chance=0.0,
    peak="cross_fitted",
    if_below_chance="is the scale reversed? Set --task-arg values=distances or values=similarities",
)
METRIC = Declared("similarity_rho", Similarities, _score, {"scale", "order"}, _TRAITS)
