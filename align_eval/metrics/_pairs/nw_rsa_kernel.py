"""The compiled pass behind `nw_rsa.py`: the weighted sums of every setting, a cached block at a time."""

import math

import numpy as np
from numba import njit

from align_eval.core import Array

SCHEMES = ("knn", "geomean", "max")
_KNN, _GEOMEAN, _MAX = range(3)
_BLOCK = 1024
_TAYLOR = tuple(math.sqrt(0.5) * math.log(2) ** n / math.factorial(n) for n in range(8, -1, -1))

_compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@_compiled
def _halvings(y: float) -> float:
    """2 ** -y for y >= 0, to 3e-10 relative. Unlike a call to `exp`, this compiles to vector code."""
    whole = np.int32(min(y, 1023.0))  # at 1023 the power below is exactly 0
    rest = 0.5 - (min(y, 1023.0) - whole)
    series = 0.0
    for term in _TAYLOR:
        series = series * rest + term
    return series * float(np.int64((1023 - whole) << 52).view(np.float64))


@_compiled
def _separate(scheme: int, a: Array, b: Array, out: Array) -> None:
    """What a pair's weight falls with: the mean of its two distances, or the lesser distance or reach."""
    if scheme == _GEOMEAN:
        for p in range(len(a)):
            out[p] = 0.5 * (np.float64(a[p]) + np.float64(b[p]))
    else:
        for p in range(len(a)):
            out[p] = min(a[p], b[p])


@_compiled
def _heaviest(scheme: int, distance_a: Array, distance_b: Array) -> tuple[int, float]:
    """The least separated pair, and its separation."""
    separation = np.empty(_BLOCK)
    best, least = 0, 1e300
    for start in range(0, len(distance_a), _BLOCK):
        a, b = distance_a[start : start + _BLOCK], distance_b[start : start + _BLOCK]
        _separate(scheme, a, b, separation)
        closer = 0
        for p in range(len(a)):
            closer += separation[p] < least
        if closer:
            best = start + int(np.argmin(separation[: len(a)]))
            least = separation[best - start]
    return best, least


@_compiled
def _accumulate(w: Array, u: Array, v: Array, size: int, sums: Array) -> None:
    sw = sww = swu = swv = swuu = swvv = swuv = 0.0
    for p in range(size):
        wu, wv = w[p] * u[p], w[p] * v[p]
        sw += w[p]
        sww += w[p] * w[p]
        swu += wu
        swv += wv
        swuu += wu * u[p]
        swvv += wv * v[p]
        swuv += wu * v[p]
    for i, total in enumerate((sw, sww, swu, swv, swuu, swvv, swuv)):
        sums[i] += total


@_compiled
def weighted_sums(
    distance_a: Array,
    rank_a: Array,
    reach_a: Array,
    distance_b: Array,
    rank_b: Array,
    reach_b: Array,
    schemes: Array,
    scales: Array,
) -> Array:
    """Seven sums for each setting. A scale is k, or tau in the distances' unit.

    Weights and ranks are measured from the heaviest pair's. Equation 1 does not change under that, but at a
    small tau the weights would otherwise underflow, and the variance would be lost to cancellation.

    A tau that is a tenth of the one before it costs half as much: its weights are the tenth powers.
    """
    origins = [_heaviest(_GEOMEAN, distance_a, distance_b), _heaviest(_MAX, distance_a, distance_b)]
    sums = np.zeros((len(schemes), 7))
    separation, w, u, v = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, len(rank_a), _BLOCK):
        block = slice(start, start + _BLOCK)
        block_a, block_b = rank_a[block], rank_b[block]
        size = len(block_a)
        for s, scheme in enumerate(schemes):
            origin, least = origins[0 if scheme == _GEOMEAN else 1]
            follows = s > 0 and scheme == schemes[s - 1]
            if not follows:
                u0, v0 = np.float64(rank_a[origin]), np.float64(rank_b[origin])
                for p in range(size):
                    u[p], v[p] = block_a[p] - u0, block_b[p] - v0
                if scheme == _KNN:
                    _separate(scheme, reach_a[block], reach_b[block], separation)
                else:
                    _separate(scheme, distance_a[block], distance_b[block], separation)
            if scheme == _KNN:
                k = scales[s]
                for p in range(size):
                    w[p] = 1.0 if separation[p] <= k else 0.0
            elif follows and abs(scales[s - 1] / scales[s] - 10) < 1e-12:
                for p in range(size):
                    w[p] = w[p] ** 10
            else:
                rate = 1 / (scales[s] * math.log(2))
                for p in range(size):
                    w[p] = _halvings((separation[p] - least) * rate)
            _accumulate(w, u, v, size, sums[s])
    return sums
