"""The compiled pass behind `nw_rsa.py`: the weighted moments of every setting, a cached block at a time.

In each block, weights and ranks are measured from its heaviest pair's. Equation 1 does not change under that, but
at a small tau the weights would otherwise underflow, and the variance would be lost to cancellation. That lets
a tile's blocks be summed in float32. Blocks are merged in float64.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.polynomial import Chebyshev, Polynomial

from align_eval.core import Array
from align_eval.metrics._compile import compiled, use_wide_vectors
from align_eval.metrics._pairs.rdm import STEPS, Rdm

_SCHEMES = ("knn", "geomean", "max")
_KNN, _GEOMEAN, _MAX = range(3)
_W, _WW, _UU, _VV, _UV, _U, _V, _UNIT = range(8)
"""A row of moments: sum(W), sum(W^2), the three centred sums, the two means, and the log of the unit of W."""

_BLOCK_BYTES = 8192
_TAGS = _BLOCK_BYTES // 4
_TOP = 36
"""The heaviest pair weighs 2^36. Float32 then spans e^111, or distances 1.1 apart at the least tau it is used for."""
_LEAST_SINGLE_TAU = 0.01


def _series(degree: int) -> Array:
    """The coefficients, highest first, of the polynomial that is nearest 2^-x between 0 and 1."""
    return Chebyshev.interpolate(lambda x: 2**-x, degree, [0, 1]).convert(kind=Polynomial).coef[::-1]


_SHORT, _LONG = tuple(_series(5).astype(np.float32)), tuple(_series(8))  # to 1e-7 and to 1e-12
_kernel = compiled(fastmath=True, error_model="numpy")
_inner = register_jitable(fastmath=True, error_model="numpy")


def moments(a: Rdm, b: Rdm, schemes: tuple[str, ...], scales: tuple[float, ...]) -> Array:
    """A row for each setting. A scale is k or tau."""
    order, codes, values = _ordered(schemes, scales)
    single = a.rank.dtype == np.float32 and values.min() >= _LEAST_SINGLE_TAU
    room = np.empty(4 * _BLOCK_BYTES + 64, np.uint8)
    aligned = room[-room.ctypes.data % 64 :][
        : 4 * _BLOCK_BYTES
    ]  # so that no vector straddles two cache lines
    scratch = aligned.view(np.float32 if single else np.float64).reshape(4, -1)
    _moments(*a[:3], *b[:3], codes, values, scratch, totals := np.zeros((len(order), 8)))
    return totals[np.argsort(order)]


@lru_cache(64)
def _ordered(schemes: tuple[str, ...], scales: tuple[float, ...]) -> tuple[Array, Array, Array]:
    """The pass is faster on a tau that follows ten times itself: 1, 0.1, 0.01, then 0.3, 0.03."""
    codes, values = np.array([_SCHEMES.index(scheme) for scheme in schemes]), np.array(scales, float)
    order = np.lexsort((-values, np.array([f"{scale:e}".partition("e")[0] for scale in scales]), codes))
    return order, codes[order], values[order]


def merged(first: Array, second: Array) -> Array:
    """The moments of two sets of pairs together."""
    _merge_all(both := first.copy(), second)
    return both


@_kernel
def _merge_all(rows: Array, more: Array) -> None:
    for s in range(len(rows)):
        row = more[s]
        _merge(rows[s], (row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7]))


@_inner
def _merge(row: Array, more: tuple[float, ...]) -> None:
    """Chan's update, which subtracts no large sums."""
    w, ww, uu, vv, uv, u, v, unit = more
    if not w:
        return
    common = max(unit, row[_UNIT]) if row[_W] else unit
    own, theirs = math.exp(row[_UNIT] - common) if row[_W] else 0.0, math.exp(unit - common)
    before, added = row[_W] * own, w * theirs
    share, du, dv = added / (before + added), u - row[_U], v - row[_V]
    row[_W], row[_WW], row[_UNIT] = before + added, row[_WW] * own * own + ww * theirs * theirs, common
    row[_UU] = row[_UU] * own + uu * theirs + before * share * du * du
    row[_VV] = row[_VV] * own + vv * theirs + before * share * dv * dv
    row[_UV] = row[_UV] * own + uv * theirs + before * share * du * dv
    row[_U] = u if share == 1 else row[_U] + share * du
    row[_V] = v if share == 1 else row[_V] + share * dv


@_inner
def _weight(y: Any) -> Any:
    """2 ** (_TOP - y) for y from about 0, or 0 where that underflows. Unlike `exp`, this compiles to vector code."""
    if isinstance(y, np.float32):
        y = min(y, np.float32(127 + _TOP))
        whole, series = np.floor(y), np.float32(0)
        for term in _SHORT:
            series = series * (y - whole) + term
        power = np.int32(np.int32(np.float32(127 + _TOP) - whole) << 23).view(np.float32)
        return series * (power if y < np.float32(125 + _TOP) else np.float32(0))
    z = min(y, 1023.0 + _TOP)
    floor, sum_ = np.floor(z), 0.0
    for coefficient in _LONG:
        sum_ = sum_ * (z - floor) + coefficient
    return sum_ * np.int64((1023 + _TOP - np.int32(floor)) << 52).view(np.float64)


@_inner
def _tagged(x: Any, p: int) -> Any:
    """A float's bits, which are in its order, ending in p. The least of them is totals by vector code."""
    if isinstance(x, np.float32):
        return np.int32(np.float32(x).view(np.int32) & -_TAGS | p)
    return np.float64(x).view(np.int64) & -_TAGS | p


@_inner
def _separate(scheme: int, a: Array, b: Array, out: Array) -> int:
    """What a pair's weight falls with: the mean of its two distances, or the lesser distance or reach.

    Returns the least separated pair, or one that is as near up to rounding.
    """
    use_wide_vectors()
    real = out.dtype.type
    least = _tagged(real(1e30), 0)
    for p in range(len(a)):
        x, y = real(a[p]), real(b[p])
        out[p] = real(0.5) * (x + y) if scheme == _GEOMEAN else min(x, y)
        least = min(least, _tagged(out[p], p))
    return int(least & _TAGS - 1)


@_inner
def _sums(w: Array, u: Array, v: Array, size: int) -> tuple[float, float, float, float, float, float, float]:
    use_wide_vectors()
    real = w.dtype.type
    sw = sww = swu = swv = swuu = swvv = swuv = real(0)
    for p in range(size):
        wu, wv = w[p] * u[p], w[p] * v[p]
        bounded = max(w[p], real(2.0**-60))  # a square that underflows takes a hundred times as long
        sw += w[p]
        sww += bounded * bounded
        swu += wu
        swv += wv
        swuu += wu * u[p]
        swvv += wv * v[p]
        swuv += wu * v[p]
    f = np.float64
    return f(sw), f(sww), f(swu), f(swv), f(swuu), f(swvv), f(swuv)


@_kernel
def _moments(
    distance_a: Array,
    rank_a: Array,
    reach_a: Array,
    distance_b: Array,
    rank_b: Array,
    reach_b: Array,
    schemes: Array,
    scales: Array,
    scratch: Array,
    totals: Array,
) -> None:
    use_wide_vectors()
    real = scratch.dtype.type
    separation, w, u, v = scratch[0], scratch[1], scratch[2], scratch[3]
    lightest = real(
        2.0 ** (_TOP - (125 + _TOP if scratch.itemsize == 4 else 1000) / 10)
    )  # whose tenth power is kept
    for start in range(0, len(rank_a), len(w)):
        block = slice(start, start + len(w))
        block_a, block_b = rank_a[block], rank_b[block]
        size = len(block_a)
        for s, scheme in enumerate(schemes):
            follows = s > 0 and scheme == schemes[s - 1]
            if not follows:
                if scheme == _KNN:
                    heaviest = _separate(scheme, reach_a[block], reach_b[block], separation)
                else:
                    heaviest = _separate(scheme, distance_a[block], distance_b[block], separation)
                least, u0, v0 = separation[heaviest], real(block_a[heaviest]), real(block_b[heaviest])
                for p in range(size):
                    u[p], v[p] = real(block_a[p]) - u0, real(block_b[p]) - v0
            rate = 0.0 if scheme == _KNN else 1 / (scales[s] * STEPS)
            if scheme == _KNN:
                k = real(scales[s])
                for p in range(size):
                    w[p] = real(1) if separation[p] <= k else real(0)
            elif follows and abs(scales[s - 1] / scales[s] - 10) < 1e-12:
                for p in range(size):
                    x = (w[p] if w[p] > lightest else real(0)) * real(2 ** (-0.9 * _TOP))
                    w[p] = _tenth_power(x)
            else:
                halvings = real(rate / math.log(2))
                for p in range(size):
                    w[p] = _weight((separation[p] - least) * halvings)
            sw, sww, swu, swv, swuu, swvv, swuv = _sums(w, u, v, size)
            if sw:
                du, dv = swu / sw, swv / sw
                uu, vv, uv = swuu - swu * du, swvv - swv * dv, swuv - swu * dv
                _merge(totals[s], (sw, sww, uu, vv, uv, u0 + du, v0 + dv, -least * rate))


@_inner
def _tenth_power(x: Any) -> Any:
    square = x * x
    fifth = square * square * x
    return fifth * fifth
