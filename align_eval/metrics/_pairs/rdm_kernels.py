"""The compiled loops behind `distances.py` and `rdm.py`."""

import numpy as np

from align_eval.core import Array
from align_eval.metrics._compile import compiled, use_wide_vectors


@compiled()
def place(at: Array, terms: tuple[Array, ...], rows: Array) -> None:
    """Write these rows of `Points`."""
    vectors, mean, scale, shift, stretch, origin = terms
    for row in range(len(at)):
        source, less, times, out = vectors[at[row]], shift[at[row]], stretch[at[row]], rows[row]
        for d in range(len(out)):
            out[d] = ((source[d] - mean[d]) * scale[d] - less) * times - origin[d]


@compiled(inline="always")
def _position(i: int, j: int, n: int) -> np.uint64:
    """Where the pair i < j stands in row order. An unsigned index needs no check for wrapping around."""
    return np.uint64((i * (2 * n - i - 3) >> 1) + j - 1)


@compiled()
def pack(block: Array, start: int, steps: int, fine: float, bits: int, distance: Array, keys: Array) -> None:
    """Write the distances and keys of a block that begins at row and column `start` and runs to the last column."""
    n = start + block.shape[1]
    for row in range(len(block)):
        i = start + row
        source, at = block[row, row + 1 :], _position(i, i + 1, n)
        own_distances, own_keys = distance[at:], keys[at:]
        for p in range(len(source)):
            own_distances[p] = np.int64(np.rint(source[p] * steps))
            own_keys[p] = (np.int64(np.rint(source[p] * fine)) << bits | i) << bits | (i + 1 + p)


@compiled()
def fill_ranks(keys: Array, n: int, bits: int, rank: Array) -> None:
    """Write the doubled rank of every pair, from the sorted keys."""
    first, index = 0, (1 << bits) - 1
    while first < len(keys):
        last = first
        while last + 1 < len(keys) and keys[last + 1] >> 2 * bits == keys[first] >> 2 * bits:
            last += 1
        for tied in range(first, last + 1):
            rank[_position(keys[tied] >> bits & index, keys[tied] & index, n)] = first + last
        first = last + 1


@compiled()
def fill_reaches(keys: Array, n: int, bits: int, reach: Array) -> None:
    """Sorted pairs meet each item's neighbours nearest first, so counting them ranks the neighbours."""
    met, index = np.zeros(n, np.uint16), (1 << bits) - 1
    for key in keys:
        i, j = key >> bits & index, key & index
        met[i] += 1
        met[j] += 1
        reach[_position(i, j, n)] = min(met[i], met[j])


@compiled(fastmath=True)
def rank_products(rank_a: Array, mean_a: float, rank_b: Array, mean_b: float) -> tuple[float, float, float]:
    """The sums of u^2, v^2 and uv, for doubled ranks less their mean."""
    use_wide_vectors()
    uu = vv = uv = 0.0
    for p in range(len(rank_a)):
        u, v = rank_a[p] - mean_a, rank_b[p] - mean_b
        uu += u * u
        vv += v * v
        uv += u * v
    return uu, vv, uv
