"""One model's representational dissimilarity matrix, ranked once for all its partners."""

from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Representation, Undefined
from align_eval.metrics._common import average_ranks
from align_eval.metrics._pairs.distances import Centre, points

STEPS = 2**29
"""Distances are kept as whole multiples of 1 / STEPS, which is 2e-9. They are ranked more finely."""
_MOST_ITEMS = 2**16 - 1  # a reach has 16 bits
_BLOCK = 512


class Rdm(NamedTuple):
    """Three values for each pair i < j of a matrix or one tile of it, in row order."""

    distance: Array
    """Correlation distance, in steps."""
    rank: Array
    """Twice the distance's rank in the whole matrix, from 0. Ties get their average.

    From intact to perturbed items there are two rows: intact i to perturbed j, and intact j to perturbed i.
    """
    reach: Array
    """The least k at which either item is among the other's k nearest. A tie goes to the lower index."""
    rows: range
    columns: range
    n: int
    """How many items the whole matrix has."""

    @property
    def middle(self) -> float:
        """The mean of the whole matrix's doubled ranks."""
        return self.n * (self.n - 1) * self.rank.ndim / 2 - 1

    def items(self, at: Array) -> tuple[Array, Array]:
        """The i and j of the pairs at these positions."""
        first = np.maximum(np.arange(self.rows.start, self.rows.stop) + 1, self.columns.start)
        ends = np.cumsum(self.columns.stop - first)
        row = np.searchsorted(ends, at, side="right")
        return self.rows.start + row, self.columns.stop - (ends[row] - at)


def rdm(model: Representation, centre: Centre) -> Rdm:
    """Rank all of a model's distances. Each pair's (distance, i, j) is packed into 64 bits, so one sort does it."""
    from align_eval.metrics._pairs import rdm_kernels

    if (n := len(model.vectors)) > _MOST_ITEMS:
        raise Undefined(f"{n} items are too many; the limit is {_MOST_ITEMS}")
    x, bits = points(model, centre), n.bit_length()
    # numpy asks for huge pages, which numba does not, and the kernels write all over these arrays.
    keys, distance, rank, reach = (
        np.empty(n * (n - 1) // 2, kind) for kind in (np.int64, np.uint32, np.uint32, np.uint16)
    )
    for start in range(0, n, _BLOCK):
        block = x.distances(x, range(n)[start : start + _BLOCK], range(start, n))
        rdm_kernels.pack(block, start, STEPS, x.steps(62 - 2 * bits), bits, distance, keys)
    keys.sort()
    rdm_kernels.fill_ranks(keys, n, bits, rank)  # two passes are faster than one that fills both
    rdm_kernels.fill_reaches(keys, n, bits, reach)
    return Rdm(distance, rank, reach, range(n), range(n), n)


def cross_rdm(perturbed: Representation, centre: Centre, intact: Representation) -> Rdm:
    """The ranks alone of the distances from each intact item to every other perturbed one."""
    rows, columns = points(intact, centre), points(perturbed, centre, intact)
    items = range(rows.n)
    keys = np.rint(rows.distances(columns, items, items) * min(rows.steps(), columns.steps()))
    upper = np.triu(np.ones(keys.shape, bool), 1)
    rank = 2 * average_ranks(np.concatenate([keys[upper], keys.T[upper]])) - 2
    return Rdm(np.empty(0), rank.astype(np.uint32).reshape(2, -1), np.empty(0), items, items, rows.n)
