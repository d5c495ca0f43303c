"""The compiled loops behind `tiles.py`. They start from products of the rows of `Points`.

A key is a distance in whole steps. Keys fall into cells, 2^17 to each doubling, and `edges` cut crowded cells
into bins. All the keys in a bin get their average rank.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from align_eval.core import Array
from align_eval.metrics._compile import compiled, use_wide_vectors
from align_eval.metrics._pairs.rdm import STEPS

CELLS = 12 << 17
_ROUNDING = np.float32(2**-22)

_kernel = compiled(error_model="numpy")


class Bins(NamedTuple):
    steps: float
    blur: float
    """How far off a distance may be, if products are taken in float32. Otherwise 0."""
    edges: Array
    before: Array
    """For each cell, how many edges the lower ones have."""


@register_jitable
def cell(key: Any) -> Any:
    """A float32's exponent and leading digits are a logarithm that costs nothing. The least keys get even cells."""
    return (np.float32(key + 2**27).view(np.int32) >> 6) - (127 + 27 << 17)


@register_jitable
def _key(distance: float, steps: float) -> np.int64:
    return np.int64(np.rint((distance if distance > 0 else 0.0) * steps))


@register_jitable
def _fill_bins(products: Array, mine: float, theirs: Array, bins: Bins, out: Array) -> None:
    use_wide_vectors()
    steps, blur, edges, before = bins
    for p in range(len(products)):
        distance = mine - (products[p] - theirs[p])
        out[p] = cell(_key(distance if distance > blur else 0.0, steps))  # equal vectors stay tied
    for p in range(len(products) if len(edges) else 0):
        key, low, high = _key(mine - (products[p] - theirs[p]), steps), before[out[p]], before[out[p] + 1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if edges[middle] <= key else (low, middle)
        out[p] += low


@_kernel
def count(
    products: Array, start: int, own: Array, other: Array, square: bool, bins: Bins, counts: Array
) -> None:
    """Add to `counts` a strip's distances right of the diagonal, or if `square` on both sides of it."""
    bin_of = np.empty(len(other), np.uint32)
    for row in range(len(products)):
        i = start + row
        for first, last in ((0, i * square), (i + 1, len(other))):
            _fill_bins(products[row, first:last], own[i], other[first:last], bins, bin_of)
            for p in range(last - first):
                counts[bin_of[p]] += 1


@_kernel
def fill_ranks(counts: Array, ranks: Array) -> None:
    below = 0
    for at in range(len(counts)):
        ranks[at] = 2 * below + counts[at] - 1
        below += counts[at]


@_kernel
def mark_around(products: Array, own: Array, rows: Array, least: Array, most: Array, marks: Array) -> None:
    """Where `own - products` lies within each row's bounds, for some rows and without a copy of them."""
    for at in range(len(rows)):
        line, low, high, out = products[rows[at]], least[rows[at]], most[rows[at]], marks[at]
        for j in range(len(own)):
            out[j] = (own[j] - line[j] >= low) & (own[j] - line[j] <= high)


@_kernel
def fill_tile(
    products: Array,
    corner: tuple[int, int],
    own: Array,
    other: Array,
    bins: Bins,
    ranks: Array,
    ks: Array,
    radii: Array,
    out: Array,
) -> None:
    """Write the distance, rank and reach of a tile's pairs i < j.

    A reach is rounded up to one of the `ks`. It is 0 for a pair too near a neighbourhood's end to tell.
    """
    use_wide_vectors()
    (top, left), (height, width), at = corner, products.shape, 0
    bin_of, never, blur = (
        np.empty(width, np.uint32),
        np.float32(len(own)),
        np.float32(bins.blur * STEPS + STEPS / bins.steps),
    )
    for row in range(height):
        i = top + row
        first = i + 1 if i >= left else left
        size = left + width - first
        source, theirs, mine = products[row, first - left :], other[first:], own[i]
        distance, rank, reach = out[0, at:], out[1, at:], out[2, at:]
        for p in range(size):
            exact = mine - (source[p] - theirs[p])
            distance[p], reach[p] = exact * STEPS if exact > 0 else 0.0, never
        for level in range(len(ks)):
            k, from_i, from_j = np.float32(ks[level]), radii[level, i], radii[level, first:]
            for p in range(size):
                radius = max(from_i, from_j[p])
                beyond, doubt = distance[p] - radius, blur + _ROUNDING * radius
                # Written without a branch, or it would not be vectorised.
                reach[p] = min(reach[p], never * np.float32(beyond > doubt) + k * np.float32(beyond < -doubt))
        _fill_bins(source, mine, theirs, bins, bin_of)
        for p in range(size):
            rank[p] = ranks[bin_of[p]]
        at += size
