"""One model's representational dissimilarity matrix, ranked once for all its partners."""

from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Representation, Undefined
from align_eval.metrics._pairs.distances import Centre, points

STEPS = 2**29
"""Distances are kept as whole multiples of 1 / STEPS, which is 2e-9. They are ranked more finely."""
_MOST_ITEMS = 2**16 - 1  # a reach has 16 bits
_BLOCK = 256


class Rdm(NamedTuple):
    """Three values for each pair i < j, in row order: ten bytes a pair."""

    distance: Array
    """Correlation distance, in steps."""
    rank: Array
    """Twice the distance's rank among all pairs, from 0. Ties get their average."""
    reach: Array
    """The least k at which either item is among the other's k nearest. A tie goes to the lower index."""


def rdm(model: Representation, centre: Centre) -> Rdm:
    """Each pair's (distance, i, j) is packed into 64 bits, so that one plain sort ranks them."""
    from align_eval.metrics._pairs import rdm_kernels

    if (n := len(model.vectors)) > _MOST_ITEMS:
        raise Undefined(f"{n} items are too many; the limit is {_MOST_ITEMS}")
    x, bits = points(model.vectors, centre), n.bit_length()
    # numpy asks for huge pages, which numba does not, and the kernels write all over these arrays.
    keys, *found = (np.empty(n * (n - 1) // 2, kind) for kind in (np.int64, np.uint32, np.uint32, np.uint16))
    distance, rank, reach = found
    for start in range(0, n, _BLOCK):
        block = x.distances(x, slice(start, start + _BLOCK), slice(start, None))
        rdm_kernels.pack(block, start, STEPS, x.steps(62 - 2 * bits), bits, distance, keys)
    keys.sort()
    rdm_kernels.fill_ranks(keys, n, bits, rank)  # two passes are faster than one that fills both
    rdm_kernels.fill_reaches(keys, n, bits, reach)
    return Rdm(distance, rank, reach)
