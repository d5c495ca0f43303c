"""The compiled loops of the survey and the sweep. They start from products of the rows of `Points`.

A key is a distance in whole steps. Keys fall into cells, 2^17 to each doubling, and `edges` cut crowded cells
into bins; `before[cell]` counts the edges in lower cells. All the keys in a bin get their average rank.
"""

import numpy as np
from numba import njit

from align_eval.core import Array
from align_eval.metrics._pairs.rdm import STEPS

CELLS = 12 << 17
_INDEX_BITS = 24
_NEVER = np.iinfo(np.int64).max

_compiled = njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def _key(distance: float, steps: float) -> np.int64:
    return np.int64(np.rint(max(distance, 0.0) * steps))


@_compiled
def _cell(key: int) -> np.uint32:
    """A float32's exponent and leading digits are a logarithm that costs nothing. The least keys get even cells."""
    return np.uint32((np.float32(key + 2**27).view(np.int32) >> 6) - (127 + 27 << 17))


@_compiled
def cells(keys: Array) -> Array:
    return np.array([_cell(key) for key in keys], np.int64)


@_compiled
def _fill_bins(keys: Array, before: Array, edges: Array, bins: Array) -> None:
    for p in range(len(keys)):
        bins[p] = _cell(keys[p])
    for p in range(len(keys) if len(edges) else 0):
        low, high = before[bins[p]], before[bins[p] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if edges[middle] <= keys[p] else (low, middle)
        bins[p] += low


@_compiled
def count(
    products: Array,
    start: int,
    own: Array,
    other: Array,
    steps: float,
    square: bool,
    before: Array,
    edges: Array,
    counts: Array,
) -> None:
    """Add to `counts` a strip's distances right of the diagonal, or if `square` on both sides of it."""
    keys, bins = np.empty(len(other), np.int64), np.empty(len(other), np.uint32)
    for row in range(len(products)):
        i = start + row
        for first, last in ((0, i * square), (i + 1, len(other))):
            source, theirs = products[row, first:last], other[first:last]
            for p in range(last - first):
                keys[p] = _key(own[i] - (source[p] - theirs[p]), steps)
            _fill_bins(keys[: last - first], before, edges, bins)
            for p in range(last - first):
                counts[bins[p]] += 1


@_compiled
def order_keys(products: Array, start: int, own: Array, steps: float) -> Array:
    """Overwrite a strip with numbers that order each row's neighbours: by distance, and then by index."""
    keys = products.view(np.int64)
    for row in range(len(products)):
        line, mine = keys[row], own[start + row]
        for j in range(len(own)):
            line[j] = _key(mine - (np.int64(line[j]).view(np.float64) - own[j]), steps) << _INDEX_BITS | j
        line[start + row] = _NEVER
    return keys


@_compiled
def fill_tile(
    products: Array,
    corner: tuple[int, int],
    own: Array,
    other: Array,
    steps: float,
    before: Array,
    edges: Array,
    ranks: Array,
    ks: Array,
    farthest: Array,
    out: Array,
) -> None:
    """Write the distance, rank and reach of a tile's pairs i < j. A reach is rounded up to one of the `ks`."""
    top, left = corner
    height, width = products.shape
    keys, bins, at = np.empty(width, np.int64), np.empty(width, np.uint32), 0
    for row in range(height):
        i = top + row
        first = max(i + 1, left)
        size = left + width - first
        source, theirs, mine = products[row, first - left :], other[first:], own[i]
        distance, rank, reach = out[0, at:], out[1, at:], out[2, at:]
        for p in range(size):
            exact = mine - (source[p] - theirs[p])
            keys[p], distance[p], reach[p] = _key(exact, steps), max(exact, 0.0) * STEPS, len(own)
        _fill_bins(keys[:size], before, edges, bins)
        for p in range(size):
            rank[p] = ranks[bins[p]]
        for level in range(len(ks)):
            k, from_i, from_j = np.float32(ks[level]), farthest[level, i], farthest[level, first:]
            for p in range(size):
                key = keys[p] << _INDEX_BITS
                near = (key + (first + p) <= from_i) | (key + i <= from_j[p])
                reach[p] = k if near else reach[p]
        at += size
