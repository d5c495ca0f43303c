"""Whether a model picks the odd one of three stimuli as people do."""

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Design, Options, Representation, Score, Traits, Triplets, Undefined
from align_eval.metrics._common import Declared, as_matrix
from align_eval.metrics._judgements.cosines import TIED, as_design, both_cosines, cosines

_OTHER_TWO = [[1, 2], [0, 2], [0, 1]]


def odd_one_out(vectors: ArrayLike, triplets: ArrayLike, *, standardise: bool = True) -> float:
    """The share of trials in which the person's choice lies outside the model's most similar pair.

    A trial is three row numbers, with the person's choice last. Pairs that tie share the credit, and chance
    is 1/3. Similarity is the cosine, after each dimension is standardised unless `standardise` is false.
    """
    matrix = as_matrix(vectors)
    picks = _picks(Representation(matrix), as_design(triplets, 3, matrix), standardise)
    return _agreement(picks, np.tile([0, 0, 1], (len(picks), 1)))


def _picks(model: Representation, design: Design, standardise: bool) -> Array:
    """For each triplet, the share of the model's choice that goes to each of its items."""
    similarities = cosines(model, design.shown[:, _OTHER_TWO], standardise)
    best = similarities >= similarities.max(axis=1, keepdims=True) - TIED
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
        dict(zip(keys, row, strict=True)) for row in zip(*(each.tolist() for each in columns), strict=True)
    ]


def _score(sample: Triplets) -> list[Score]:
    """The share of trials in which the model picks the same odd one of three as the person did."""

    def form(standardise: bool) -> Score:
        picks = sample.items.derive(_picks, sample.design, standardise).take(sample.rows, axis=0)
        samples = _per_triplet(sample, picks) if sample.explain and standardise else ()
        return Score(_agreement(picks, sample.choices), n=int(sample.choices.sum()), samples=samples)

    return both_cosines(form)


METRIC = Declared(
    "odd_one_out", Triplets, _score, {"scale", "order"}, Traits(chance=1 / 3, peak="cross_fitted")
)
