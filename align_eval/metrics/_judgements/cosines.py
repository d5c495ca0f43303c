"""The cosines by which a model compares stimuli: after each dimension is standardised, and plain."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Design, Options, Representation, Score, UsageError
from align_eval.metrics._common import NOISE, standardiser, unit_length
from align_eval.metrics._judgements.covariates import attempt

TIED = NOISE / 10
"""Cosines that are closer than this differ by rounding alone."""
_GRAM_UP_TO = 40
"""One matrix product is faster than a pair at a time, even if it gives so many times more cosines than needed."""
_ROWS_AT_ONCE = 2**16
_MOST_LISTED = 100_000
"""With more judgements, the per-item results are means for each stimulus."""


def cosines(model: Representation, standardise: bool, needed: int) -> Callable[[Array, Array], Array]:
    """A function that gives the cosines of rows `first` and `second`, of which about `needed` will be asked for.

    A row without a vector gets 0.
    """
    present = ~np.isnan(model.vectors[:, 0])
    vectors = model.vectors[present]
    if standardise:
        mean, scale = standardiser(vectors)
        vectors = (vectors - mean) * scale
    units = np.zeros(model.vectors.shape)
    units[present] = unit_length(vectors)
    if len(units) ** 2 <= _GRAM_UP_TO * needed:
        gram = units @ units.T
        return lambda first, second: gram.take(first.astype(np.intp) * len(gram) + second)
    return lambda first, second: np.concatenate(
        [np.vecdot(units[first[at]], units[second[at]]) for at in pieces(len(first), 512)]
    )


def pieces(rows: int, size: int = _ROWS_AT_ONCE) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def plain_cosine(score: Callable[[], Score]) -> Score:
    """The main score without standardising, to stand beside it."""
    return replace(attempt(score), params={"vectors": "raw"}, beside="plain cosine")


def as_design(rows: ArrayLike, width: int, vectors: Array) -> Design:
    shown = np.asarray(rows)
    if shown.ndim != 2 or shown.shape[1] != width or shown.dtype.kind not in "iu":
        raise UsageError(
            f"Expected {width} row numbers for each judgement, not an array of shape {shown.shape}."
        )
    if ((shown < 0) | (shown >= len(vectors))).any():
        raise UsageError(f"Row numbers must lie between 0 and {len(vectors) - 1}.")
    return Design(shown)


def per_item(design: Design, rows: Array, weights: Array | None = None, **columns: Array) -> list[Options]:
    """The per-item results of these rows of the design. The score is the weighted mean of the column `value`."""
    if len(rows) <= _MOST_LISTED:
        columns = {"judgement": rows, **columns}
    else:
        weights = np.ones(len(rows)) if weights is None else weights
        shown, size = design.shown[rows].T, int(design.shown.max()) + 1
        counts, sums = (
            np.sum([np.bincount(side, values, size) for side in shown], axis=0)
            for values in (weights, weights * columns["value"])
        )
        used = np.flatnonzero(counts)
        columns = {
            "stimulus": used,
            "judgements": counts[used].astype(int),
            "value": sums[used] / counts[used],
        }
    listed = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in listed]
