"""The first pass over a distance matrix: how many distances each bin has, and where neighbourhoods end."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Crew
from align_eval.metrics._pairs.distances import Points
from align_eval.metrics._pairs.tiled import kernels

_STRIP = 256
_BAND = 2**27
"""The distances in one piece of work. A quarter of them at most are kept for their mirror images."""
_SAMPLE = 512
_CROWDED = 2**-13
"""A cell with more than this share of the distances is cut into bins with a quarter of it."""


class Survey(NamedTuple):
    rows: Points
    columns: Points | None
    """The perturbed items, if distances are measured to them. The matrix is then not symmetric."""
    steps: float
    before: Array
    edges: Array
    ranks: Array
    """Twice each bin's average rank, from 0."""
    ks: Array
    """The sizes of neighbourhood, largest first."""
    farthest: Array
    """For each k and item, the order key of its k-th neighbour."""

    @classmethod
    def blank(cls, rows: Points, columns: Points | None, ks: Sequence[int]) -> "Survey":
        steps = min(rows.steps(), (columns or rows).steps())
        edges = _edges(rows, columns or rows, steps)
        # Most matrices have no edges, and then this is never read.
        before = np.bincount(
            kernels.cells(edges) + 1, minlength=kernels.CELLS + 1 if len(edges) else 0
        ).cumsum(dtype=np.int32)
        ranks, farthest = (
            np.empty(kernels.CELLS + len(edges), np.float32),
            np.empty((len(ks), rows.n), np.int64),
        )
        return cls(
            rows, columns, steps, before, edges, ranks, np.sort(np.array(ks, np.int64))[::-1].copy(), farthest
        )


def _edges(rows: Points, columns: Points, steps: float) -> Array:
    """Quantiles of a sample, in crowded cells. Each gets a bin to itself, so that a large tie is ranked exactly."""
    i, j = np.array_split(np.random.RandomState(0).permutation(rows.n)[: 2 * _SAMPLE], 2)
    distances = rows.own[i, None] - (rows.rows(i) @ columns.rows(j).T - columns.own[j])
    keys = np.sort(np.rint(distances.ravel().clip(0) * steps).astype(np.int64))
    cells, stride = kernels.cells(keys), max(int(len(keys) * _CROWDED / 4), 1)
    quantiles = keys[np.bincount(cells)[cells] > 4 * stride][::stride]
    return np.union1d(quantiles, quantiles + 1)


def complete(surveys: Sequence[Survey], crew: Crew, share: float) -> None:
    """Fill in blank surveys."""
    bands = [
        (at, range(start, min(start + height, n)))
        for at, n in enumerate(survey.rows.n for survey in surveys)
        for height in [max(_BAND // n, _STRIP)]
        for start in range(0, n, height)
    ]
    for (at, band), (some, farthest) in zip(bands, crew(_survey, surveys, bands, share), strict=True):
        surveys[at].farthest[:, band.start : band.stop] = farthest
        if not band.start:
            counts = np.zeros(len(some), np.int64)
        counts += some
        if band.stop == surveys[at].rows.n:
            surveys[at].ranks[:] = 2 * np.cumsum(counts) - counts - 1


def _survey(surveys: Sequence[Survey], piece: tuple[int, range]) -> tuple[Array, Array]:
    (rows, perturbed, steps, before, edges, ranks, ks, _), band = surveys[piece[0]], piece[1]
    columns, strips = perturbed or rows, [band[at : at + _STRIP] for at in range(0, len(band), _STRIP)]
    counts, farthest, scratch = np.zeros(len(ranks), np.uint32), [], np.empty((_STRIP, rows.n))
    mirrored: dict[tuple[range, range], Array] = {}
    for number, strip in enumerate(strips):
        products = scratch[: len(strip)]
        left = range(strip.start if perturbed else band.start if len(ks) else 0)
        for part in (left, range(strip.start, rows.n)):
            rows.products(columns, strip, part, products[:, part.start : part.stop])
        kernels.count(
            products, strip.start, rows.own, columns.own, steps, bool(perturbed), before, edges, counts
        )
        if len(ks):
            for later in strips[number + 1 :]:
                mirrored[later, strip] = products[:, later.start : later.stop].copy()
            for earlier in strips[:number]:
                products[:, earlier.start : earlier.stop] = mirrored.pop((strip, earlier)).T
            farthest.append(_kth(kernels.order_keys(products, strip.start, rows.own, steps), ks))
    return counts, np.hstack(farthest) if len(ks) else np.empty((0, len(band)), np.int64)


def _kth(keys: Array, ks: Array) -> Array:
    """Each row's k-th least key, for falling ks: each is sought among what the one before has left."""
    found = np.empty((len(ks), len(keys)), np.int64)
    for level, k in enumerate(ks):
        keys.partition(k - 1, axis=1)
        found[level], keys = keys[:, k - 1], keys[:, :k]
    return found
