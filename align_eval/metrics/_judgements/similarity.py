"""Whether a model's cosines order pairs as people's ratings do, beyond what any covariates explain."""

from dataclasses import replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import (
    Array,
    Covariates,
    Design,
    Representation,
    Score,
    Similarities,
    Traits,
    Undefined,
    UsageError,
)
from align_eval.metrics._common import Declared, as_matrix
from align_eval.metrics._judgements.cosines import TIED, as_design, cosines, per_item, pieces, plain_cosine
from align_eval.metrics._judgements.covariates import with_covariates
from align_eval.metrics._judgements.rank_correlation import RankedRatings, Ranks

_STEPS = 10**10
"""Cosines are rounded to whole steps of one part in so many, so that pairs of equal vectors stay tied."""


def similarity_rho(
    vectors: ArrayLike,
    pairs: ArrayLike,
    ratings: ArrayLike,
    *,
    covariates: ArrayLike | None = None,
    standardise: bool = True,
) -> float:
    """Spearman's correlation between the ratings of pairs of rows and their cosines.

    Higher ratings mean more similar, and NaN no rating. A pair is unordered, and one that is listed again gets
    its mean rating. A row's pair with itself is left out. Each dimension is first standardised over the rows, unless
    `standardise` is false. With `covariates` (pairs x covariates) it is the partial correlation: their ranks are
    regressed out of those of both the ratings and the cosines.
    """
    matrix, values = as_matrix(vectors), np.asarray(ratings, np.float64)
    first, second = as_design(pairs, 2, matrix).shown.T.astype(np.int64, copy=False)
    if values.shape != first.shape or np.isinf(values).any():
        raise UsageError(f"Expected a finite rating, or NaN, for each of the {len(first)} pairs.")
    known = None if covariates is None else Covariates(np.asarray(covariates)).values
    if known is not None and len(known) != len(first):
        raise UsageError(
            f"Expected a row of covariates for each of the {len(first)} pairs, not {len(known)}."
        )
    rated = ~np.isnan(values) & (first != second)
    keys = np.minimum(first, second) * len(matrix) + np.maximum(first, second)
    distinct, which, counts = np.unique(keys[rated], return_inverse=True, return_counts=True)

    def means(column: Array) -> Array:
        return np.bincount(which, column[rated]) / counts

    ranked = RankedRatings(means(values), None if known is None else np.column_stack([*map(means, known.T)]))
    design = Design(np.column_stack(np.divmod(distinct, len(matrix))))
    ranks = _ranks(_similarities(Representation(matrix), design, standardise))
    return (ranked.plain(ranks) if known is None else ranked.partial(ranks)).value


def _similarities(model: Representation, design: Design, standardise: bool) -> Array:
    """Each pair's cosine, in `_STEPS`."""
    cosine = cosines(model, standardise, len(design.shown))
    steps = np.empty(len(design.shown), np.int64)
    for at in pieces(len(steps)):
        steps[at] = np.rint(_STEPS * cosine(*design.shown[at].T))
    return steps


def _ranks(similarities: Array) -> Ranks:
    if np.ptp(similarities) <= TIED * _STEPS:
        raise Undefined("all the similarities are the same, up to rounding")
    return Ranks(similarities)


_LAST_RANKED: WeakKeyDictionary[Design, tuple[Array, Array, RankedRatings]] = WeakKeyDictionary()


def _ranked_ratings(sample: Similarities) -> RankedRatings:
    """Every layer of every model meets the same ratings, unless it lacks a vector, so they are ranked once."""
    last = _LAST_RANKED.get(sample.design)
    if last and np.array_equal(last[0], sample.rows) and np.array_equal(last[1], sample.ratings):
        return last[2]
    covariates = sample.design.covariates
    ranked = RankedRatings(sample.ratings, covariates.values[sample.rows] if covariates else None)
    _LAST_RANKED[sample.design] = sample.rows, sample.ratings, ranked
    return ranked


def _score(sample: Similarities) -> list[Score]:
    """Spearman's rho between people's ratings of pairs and the model's standardised cosines."""
    covariates, n = sample.design.covariates, len(sample.rows)

    def similarities(standardise: bool) -> Array:
        return sample.items.derive(_similarities, sample.design, standardise).take(sample.rows)

    ranks = cache(lambda standardise: _ranks(similarities(standardise)))

    def form(is_main: bool, *, beyond: bool, standardise: bool = True) -> Score:
        ratings = _ranked_ratings(sample)
        rho = (ratings.partial if beyond else ratings.plain)(ranks(standardise))
        score = Score(rho.value, n=n, influence=rho.influence, has_ceiling=not beyond)
        if not (is_main and sample.explain):
            return score
        columns = {"rating": sample.ratings, "similarity": similarities(True) / _STEPS, "value": rho.by_row()}
        return replace(score, samples=per_item(sample.design, sample.rows, **columns))

    def alone() -> Score:
        adjusted, fit = _ranked_ratings(sample).explained()
        return Score(adjusted, n=n, influence=fit.influence)

    scores = with_covariates(
        covariates, plain=partial(form, beyond=False), beyond=partial(form, beyond=True), alone=alone
    )
    raw = partial(form, False, beyond=bool(covariates and covariates.main), standardise=False)
    return [*scores, plain_cosine(raw)]


METRIC = Declared(
    "similarity_rho",
    Similarities,
    _score,
    {"scale", "order"},
    Traits(
        chance=0.0,
        peak="cross_fitted",
        if_below_chance="is the scale reversed? Set --task-arg values=distances or values=similarities",
    ),
)
