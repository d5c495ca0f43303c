"""Correlation distance, and what is done to the vectors before it (Wu & Khosla, appendix F)."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast, get_args

import numpy as np

from align_eval.core import (
    DEFAULT_PROTOCOL,
    Array,
    Options,
    Pair,
    Protocol,
    Representation,
    Traits,
    Undefined,
    UsageError,
)
from align_eval.metrics._common import NOISE, require_items, require_variety

Centre: TypeAlias = Literal["items", "none", "standardise"]
"""Subtract the mean stimulus; do nothing; or subtract it and divide each dimension by its deviation."""

_BLOCK = 512
_FEW = 128  # rows that stay in the cache
_FINEST = 38
"""Distances that agree in this many bits are tied. Any finer, and float64 rounding would part true ties."""


def _check(options: Options) -> None:
    if options["centre"] not in get_args(Centre):
        raise UsageError.unknown("centre", str(options["centre"]), get_args(Centre))


CENTRED = Traits(
    options={"centre": DEFAULT_PROTOCOL.centre},
    by_protocol={protocol: {"centre": protocol.centre} for protocol in Protocol},
    settings=["centre"],
    check=_check,
    squares=False,
)
"""What every metric between two models declares."""


def centring(pair: Pair) -> Centre:
    return cast(Centre, pair.options["centre"])


@dataclass(frozen=True, eq=False)
class Points:
    """Items placed so that their correlation distance is half their squared Euclidean distance.

        row i = ((vectors[i] - mean) * scale - shift[i]) * stretch[i] - origin

    The origin is their mean, so that distances keep their digits where all vectors point nearly one way.
    Rows are made as they are needed: kept in float64, they would treble a model's memory.
    """

    vectors: Array
    mean: Array
    scale: Array
    shift: Array
    stretch: Array
    origin: Array
    own: Array
    """Half of each row's squared length."""

    @property
    def n(self) -> int:
        return len(self.vectors)

    def rows(self, at: range | Array, kind: type = np.float64) -> Array:
        from align_eval.metrics._pairs.rdm_kernels import place

        rows: Array = np.empty((len(at), len(self.mean)), kind)
        terms = self.vectors, self.mean, self.scale, self.shift, self.stretch, self.origin
        place(np.arange(at.start, at.stop) if isinstance(at, range) else at, terms, rows)
        return rows

    def products(self, other: "Points", rows: range, columns: range, out: Array) -> None:
        left = self.rows(rows)
        for start in range(0, len(columns), _BLOCK):
            block = slice(start, start + _BLOCK)
            right = left if other is self and columns[block] == rows else other.rows(columns[block])
            np.matmul(left, right.T, out=out[:, block])

    def distances(self, other: "Points", rows: range, columns: range) -> Array:
        self.products(other, rows, columns, out := np.empty((len(rows), len(columns))))
        out -= other.own[columns.start : columns.stop]
        return np.subtract(self.own[rows.start : rows.stop, None], out, out=out)

    def steps(self, bits: int = _FINEST) -> float:
        """A power of two that turns every distance into a whole number of at most `bits` bits."""
        diameter = min(math.sqrt(8 * self.own.max()), 2)
        return 2.0 ** (min(bits, _FINEST) - 1 - math.ceil(math.log2(diameter)))


def points(model: Representation, centre: Centre, intact: Representation | None = None) -> Points:
    """Perturbed vectors take their centre, scale and origin from the `intact` ones."""
    _check({"centre": centre})
    require_items(model.vectors, 3)
    kept, mean, scale = _centring((intact or model).vectors, centre)
    vectors, n = model.vectors if kept.all() else model.vectors.compress(kept, axis=1), len(model.vectors)
    vectors = np.ascontiguousarray(vectors).view()
    vectors.flags.writeable = False  # numba would compile anew for each kind of array
    x = Points(vectors, mean, scale, np.zeros(n), np.ones(n), np.zeros(len(mean)), np.empty(n))
    blocks = [range(n)[start : start + _FEW] for start in range(0, n, _FEW)]

    # Pearson's r is the product of two rows that each have mean 0 and length 1. The terms are filled in by turns.
    x.shift[:] = np.concatenate([x.rows(block).mean(axis=1) for block in blocks])
    squares = np.concatenate([_squares(x.rows(block)) for block in blocks])
    if squares.min() <= 1e-24 * (squares.sum() + len(mean) * x.shift @ x.shift):
        raise Undefined("a centred vector is constant, so its correlation distance is undefined")
    x.stretch[:] = squares**-0.5
    x.origin[:] = points(intact, centre).origin if intact else sum(x.rows(b).sum(axis=0) for b in blocks) / n
    x.own[:] = np.concatenate([_squares(x.rows(block)) for block in blocks]) / 2
    if x.own.mean() <= NOISE**2 / 2:
        raise Undefined("all the vectors point the same way, up to rounding")
    return x


def _centring(vectors: Array, centre: Centre) -> tuple[Array, Array, Array]:
    """Which dimensions are kept, what is subtracted from those, and what they are multiplied by."""
    mean = vectors.mean(axis=0, dtype=np.float64)
    blocks = (vectors[start : start + _FEW] - mean for start in range(0, len(vectors), _FEW))
    variance = sum((_squares(block.T) for block in blocks), np.zeros(len(mean))) / len(vectors)
    require_variety(variance.sum(), mean)
    if centre == "standardise":
        varies = variance > (NOISE / 10 * mean) ** 2  # else dividing would blow rounding up into a signal
        return varies, mean[varies], variance[varies] ** -0.5
    return np.ones(len(mean), bool), mean if centre == "items" else np.zeros(len(mean)), np.ones(len(mean))


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)
