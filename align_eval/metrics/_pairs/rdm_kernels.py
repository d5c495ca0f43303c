"""The compiled loops behind `_rdm.py`."""

import numpy as np
from numba import njit

from align_eval.core import Array


@njit(nogil=True, cache=True, inline="always")
def _position(i: int, j: int, n: int) -> np.uint64:
    """Where the pair i < j stands in row order. An unsigned index needs no check for wrapping around."""
    return np.uint64((i * (2 * n - i - 3) >> 1) + j - 1)


@njit(nogil=True, cache=True)
def pack(correlations: Array, start: int, steps: int, distance: Array, keys: Array) -> None:
    """Write the distances and keys of a block that begins at row and column `start` and runs to the last column."""
    n = start + correlations.shape[1]
    for row in range(len(correlations)):
        i = start + row
        source, at = correlations[row, row + 1 :], _position(i, i + 1, n)
        own_distances, own_keys = distance[at:], keys[at:]
        for p in range(len(source)):
            rounded = np.int64(np.rint((1 - source[p]) * steps))
            own_distances[p], own_keys[p] = rounded, rounded << 32 | i << 16 | (i + 1 + p)


@njit(nogil=True, cache=True)
def fill_ranks(keys: Array, n: int, rank: Array) -> None:
    """Write the doubled rank of every pair, from the sorted keys."""
    first = 0
    while first < len(keys):
        last = first
        while last + 1 < len(keys) and keys[last + 1] >> 32 == keys[first] >> 32:
            last += 1
        for tied in range(first, last + 1):
            rank[_position(keys[tied] >> 16 & 0xFFFF, keys[tied] & 0xFFFF, n)] = first + last
        first = last + 1


@njit(nogil=True, cache=True)
def fill_reaches(keys: Array, n: int, reach: Array) -> None:
    """Sorted pairs meet each item's neighbours nearest first, so counting them ranks the neighbours."""
    met = np.zeros(n, np.uint16)
    for key in keys:
        i, j = key >> 16 & 0xFFFF, key & 0xFFFF
        met[i] += 1
        met[j] += 1
        reach[_position(i, j, n)] = min(met[i], met[j])


@njit(nogil=True, cache=True, fastmath=True)
def rank_products(rank_a: Array, rank_b: Array) -> tuple[float, float, float]:
    """The sums of u^2, v^2 and uv, for doubled ranks less their mean."""
    mean = len(rank_a) - 1.0
    uu = vv = uv = 0.0
    for p in range(len(rank_a)):
        u, v = rank_a[p] - mean, rank_b[p] - mean
        uu += u * u
        vv += v * v
        uv += u * v
    return uu, vv, uv
