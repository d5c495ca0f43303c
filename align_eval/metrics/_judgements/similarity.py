"""Whether a model's cosines order pairs as people's ratings do, and pick the odd one of three as people do.

The cosine is taken after each dimension is standardised, and the plain one is reported beside it.
"""

from collections.abc import Callable
from dataclasses import replace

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
    Triplets,
    Undefined,
    UsageError,
)
from align_eval.metrics._common import (
    NOISE,
    Declared,
    as_matrix,
    average_ranks,
    pearson,
    rank_agreement,
    standardiser,
    unit_length,
)

_TIED = NOISE / 10
"""Cosines that are closer than this differ by rounding alone."""
_GRAM_UP_TO = 40
"""One matrix product is faster than a pair at a time, even if it gives so many times more cosines than needed."""


def _cosines(model: Representation, pairs: Array, standardise: bool) -> Array:
    """The cosine of each pair of rows, or NaN where the model lacks a vector."""
    present = ~np.isnan(model.vectors[:, 0])
    vectors = model.vectors[present]
    if standardise:
        mean, scale = standardiser(vectors)
        vectors = (vectors - mean) * scale
    units = unit_length(vectors)
    known = present[pairs].all(axis=-1)
    first, second = (np.cumsum(present) - 1)[pairs[known]].T
    values = np.full(known.shape, np.nan)
    if len(units) ** 2 <= _GRAM_UP_TO * len(first):
        values[known] = (units @ units.T)[first, second]
    else:
        parts = (slice(start, start + 512) for start in range(0, max(len(first), 1), 512))
        values[known] = np.concatenate([np.vecdot(units[first[at]], units[second[at]]) for at in parts])
    return values


def _both_cosines(score: Callable[[bool], Score]) -> list[Score]:
    """`score(standardise)` for the standardised cosine, and beside it for the plain one."""

    def form(standardise: bool) -> Score:
        try:
            return score(standardise)
        except Undefined as reason:
            return Score(None, reason=str(reason))

    return [form(True), replace(form(False), params={"vectors": "raw"}, beside="plain cosine")]


def _as_design(rows: ArrayLike, width: int, vectors: Array) -> Design:
    shown = np.asarray(rows)
    if shown.ndim != 2 or shown.shape[1] != width or shown.dtype.kind not in "iu":
        raise UsageError(
            f"Expected {width} row numbers for each judgement, not an array of shape {shown.shape}."
        )
    if ((shown < 0) | (shown >= len(vectors))).any():
        raise UsageError(f"Row numbers must lie between 0 and {len(vectors) - 1}.")
    return Design(shown)


def similarity_rho(
    vectors: ArrayLike, pairs: ArrayLike, ratings: ArrayLike, *, standardise: bool = True
) -> float:
    """Spearman's correlation between the ratings of pairs of rows and their cosines.

    Higher ratings mean more similar, and NaN no rating. A pair is unordered, and one that is listed again gets
    its mean rating. A row's pair with itself is left out. Each dimension is first standardised over the rows, unless
    `standardise` is false.
    """
    matrix, values = as_matrix(vectors), np.asarray(ratings, np.float64)
    shown = _as_design(pairs, 2, matrix).shown
    if values.shape != (len(shown),) or np.isinf(values).any():
        raise UsageError(f"Expected a finite rating, or NaN, for each of the {len(shown)} pairs.")
    rated = ~np.isnan(values) & (shown[:, 0] != shown[:, 1])
    distinct, which = np.unique(np.sort(shown[rated]), axis=0, return_inverse=True)
    means = np.bincount(which.ravel(), values[rated]) / np.bincount(which.ravel())
    return _rho(means, _similarities(Representation(matrix), Design(distinct), standardise))


def _similarities(model: Representation, design: Design, standardise: bool) -> Array:
    # Rounded, so that pairs of equal vectors stay tied.
    return _cosines(model, design.shown, standardise).round(10)


def _rho(ratings: Array, similarities: Array) -> float:
    if len(ratings) < 3:
        raise Undefined(f"{len(ratings)} pairs are too few; this score needs 3")
    if np.ptp(similarities) <= _TIED:
        raise Undefined("all the similarities are the same, up to rounding")
    return pearson(average_ranks(ratings), average_ranks(similarities))


def _per_pair(sample: Similarities, similarities: Array) -> list[Options]:
    columns = (
        sample.rows.tolist(),
        sample.ratings.tolist(),
        similarities.tolist(),
        rank_agreement(sample.ratings, similarities),
    )
    keys = ("judgement", "rating", "similarity", "value")
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _score_ratings(sample: Similarities) -> list[Score]:
    """Spearman's rho between people's ratings of pairs and the model's standardised cosines."""

    def form(standardise: bool) -> Score:
        similarities = sample.items.derive(_similarities, sample.design, standardise)[sample.rows]
        value = _rho(sample.ratings, similarities)
        samples = _per_pair(sample, similarities) if sample.explain and standardise else ()
        return Score(value, n=len(sample.rows), samples=samples)

    return _both_cosines(form)


_TRAITS = Traits(
    chance=0.0,
    peak="cross_fitted",
    if_below_chance="is the scale reversed? Set --task-arg values=distances or values=similarities",
)
SIMILARITY_RHO = Declared("similarity_rho", Similarities, _score_ratings, {"scale", "order"}, _TRAITS)


_OTHER_TWO = [[1, 2], [0, 2], [0, 1]]


def odd_one_out(vectors: ArrayLike, triplets: ArrayLike, *, standardise: bool = True) -> float:
    """The share of trials in which the person's choice lies outside the model's most similar pair.

    A trial is three row numbers, with the person's choice last. Pairs that tie share the credit, and chance
    is 1/3. Similarity is the cosine, after each dimension is standardised unless `standardise` is false.
    """
    matrix = as_matrix(vectors)
    picks = _picks(Representation(matrix), _as_design(triplets, 3, matrix), standardise)
    return _agreement(picks, np.tile([0, 0, 1], (len(picks), 1)))


def _picks(model: Representation, design: Design, standardise: bool) -> Array:
    """For each triplet, the share of the model's choice that goes to each of its items."""
    similarities = _cosines(model, design.shown[:, _OTHER_TWO], standardise)
    best = similarities >= similarities.max(axis=1, keepdims=True) - _TIED
    return best / np.maximum(best.sum(axis=1, keepdims=True), 1)


def _agreement(picks: Array, choices: Array) -> float:
    if not len(picks):
        raise Undefined("there are no trials")
    return float(np.vdot(picks, choices) / choices.sum())


def _per_triplet(sample: Triplets, picks: Array) -> list[Options]:
    trials = sample.choices.sum(axis=1)
    columns = (sample.rows, trials, np.vecdot(picks, sample.choices) / trials)
    keys = ("judgement", "trials", "value")
    return [
        dict(zip(keys, row, strict=True))
        for row in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _score_triplets(sample: Triplets) -> list[Score]:
    """The share of trials in which the model picks the same odd one of three as the person did."""

    def form(standardise: bool) -> Score:
        picks = sample.items.derive(_picks, sample.design, standardise).take(sample.rows, axis=0)
        samples = _per_triplet(sample, picks) if sample.explain and standardise else ()
        return Score(_agreement(picks, sample.choices), n=int(sample.choices.sum()), samples=samples)

    return _both_cosines(form)


ODD_ONE_OUT = Declared(
    "odd_one_out", Triplets, _score_triplets, {"scale", "order"}, Traits(chance=1 / 3, peak="cross_fitted")
)
