"""A model's similarity of two stimuli: their cosine, after each dimension is standardised."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Design, Representation, Score, Undefined, UsageError
from align_eval.metrics._common import NOISE, standardiser, unit_length

TIED = NOISE / 10
"""Cosines that are closer than this differ by rounding alone."""
_GRAM_UP_TO = 40
"""A matrix product is so much faster than one pair at a time that it pays to compute this many too many."""


def cosines(model: Representation, pairs: Array, standardise: bool) -> Array:
    """For each pair of rows. NaN where the model lacks a vector."""
    present = ~np.isnan(model.vectors[:, 0])
    vectors = model.vectors[present]
    if standardise:
        mean, scale = standardiser(vectors)
        vectors = (vectors - mean) * scale
    units = unit_length(vectors)
    known = present[pairs].all(axis=-1)
    first, second = (np.cumsum(present) - 1)[pairs[known]].T
    found = np.full(known.shape, np.nan)
    if len(units) ** 2 <= _GRAM_UP_TO * len(first):
        found[known] = (units @ units.T)[first, second]
    else:
        parts = (slice(start, start + 512) for start in range(0, max(len(first), 1), 512))
        found[known] = np.concatenate([np.vecdot(units[first[at]], units[second[at]]) for at in parts])
    return found


def both_cosines(score: Callable[[bool], Score]) -> list[Score]:
    """`score(standardise)` for the standardised cosine, and beside it for the plain one."""

    def form(standardise: bool) -> Score:
        try:
            return score(standardise)
        except Undefined as reason:
            return Score(None, reason=str(reason))

    return [form(True), replace(form(False), params={"vectors": "raw"}, beside="plain cosine")]


def as_design(rows: ArrayLike, width: int, vectors: Array) -> Design:
    shown = np.asarray(rows)
    if shown.ndim != 2 or shown.shape[1] != width or shown.dtype.kind not in "iu":
        raise UsageError(
            f"Expected {width} row numbers for each judgement, not an array of shape {shown.shape}."
        )
    if ((shown < 0) | (shown >= len(vectors))).any():
        raise UsageError(f"Row numbers must lie between 0 and {len(vectors) - 1}.")
    return Design(shown)
