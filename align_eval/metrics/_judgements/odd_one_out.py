"""Whether a model's cosines pick the odd one of three as people do."""

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Design, Representation, Score, Traits, Triplets, Undefined
from align_eval.metrics._common import Declared, as_matrix
from align_eval.metrics._judgements.cosines import TIED, as_design, cosines, per_item, pieces, plain_cosine
from align_eval.metrics._judgements.covariates import attempt

_PICKED = np.arange(8) >> np.arange(3)[:, None] & 1
_SHARES = _PICKED / np.maximum(_PICKED.sum(axis=0), 1)
"""For each of the three items, its share of the model's choice under each value of `_picks`."""


def odd_one_out(vectors: ArrayLike, triplets: ArrayLike, *, standardise: bool = True) -> float:
    """The share of trials in which the person's choice lies outside the model's most similar pair.

    A trial is three row numbers, with the person's choice last. Pairs that tie share the credit, and chance
    is 1/3. Similarity is the cosine, after each dimension is standardised unless `standardise` is false.
    """
    matrix = as_matrix(vectors)
    if not len(picks := _picks(Representation(matrix), as_design(triplets, 3, matrix), standardise)):
        raise Undefined("there are no trials")
    return float(_SHARES[2, picks].mean())


def _picks(model: Representation, design: Design, standardise: bool) -> Array:
    """A byte for each triplet. Bit i is set if no pair is more similar than the two items other than i."""
    cosine = cosines(model, standardise, design.shown.size)
    picks = np.zeros(len(design.shown), np.uint8)
    for at in pieces(len(picks)):
        a, b, c = design.shown[at].T
        others = np.array([cosine(b, c), cosine(a, c), cosine(a, b)])
        first, second, third = (others >= others.max(axis=0) - TIED).view(np.uint8)
        picks[at] = first | second << 1 | third << 2
    return picks


def _score(sample: Triplets) -> list[Score]:
    """The share of trials in which the model picks the same odd one of three as the person did."""
    choices = sample.choices.T
    trials = choices[0] + choices[1] + choices[2]

    def form(standardise: bool) -> Score:
        if not (total := int(trials.sum())):
            raise Undefined("there are no trials")
        picks = sample.items.derive(_picks, sample.design, standardise).take(sample.rows)
        credit = np.zeros(len(picks))
        for shares, chosen in zip(_SHARES, choices, strict=True):
            credit += shares.take(picks) * chosen
        value = float(credit.sum() / total)
        explain = sample.explain and standardise
        return Score(
            value,
            n=total,
            influence=lambda: (credit - value * trials) / total,
            samples=per_item(sample.design, sample.rows, trials, trials=trials, value=credit / trials)
            if explain
            else (),
        )

    return [attempt(lambda: form(True)), plain_cosine(lambda: form(False))]


METRIC = Declared(
    "odd_one_out", Triplets, _score, {"scale", "order"}, Traits(chance=1 / 3, peak="cross_fitted")
)
