"""Correlation distance, and what is done to the vectors before it (Wu & Khosla, appendix F)."""

import math
from typing import Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np

from align_eval.core import Array, Options, Pair, Traits, Undefined, UsageError
from align_eval.metrics._common import NOISE, centred, require_items

Centre: TypeAlias = Literal["items", "none", "standardise"]
"""Subtract the mean stimulus; do nothing; or subtract it and divide each dimension by its deviation."""

_FINEST = 38
"""Distances that agree in this many bits are tied. Any finer, and float64 rounding would part true ties."""


def _check(options: Options) -> None:
    if options["centre"] not in get_args(Centre):
        raise UsageError.unknown("centre", str(options["centre"]), get_args(Centre))


CENTRED = Traits(options={"centre": "items"}, settings=["centre"], check=_check)
"""What every metric on these distances declares."""


def centring(pair: Pair) -> Centre:
    return cast(Centre, pair.options.get("centre", "items"))


class Points(NamedTuple):
    """Items placed so that their correlation distance is half their squared Euclidean distance.

    They lie around the origin, so that distances keep their digits where all vectors point nearly one way.
    """

    rows: Array
    own: Array
    """Half of each row's squared length."""

    def distances(self, other: "Points", rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        products = self.rows[rows] @ other.rows[columns].T
        products -= other.own[columns]
        return np.subtract(self.own[rows, None], products, out=products)

    def steps(self, bits: int = _FINEST) -> float:
        """A power of two that turns every distance into a whole number of at most `bits` bits."""
        diameter = min(math.sqrt(8 * self.own.max()), 2)
        return 2.0 ** (min(bits, _FINEST) - 1 - math.ceil(math.log2(diameter)))


def points(vectors: Array, centre: Centre, intact: Array | None = None) -> Points:
    """Perturbed vectors take their centre, scale and origin from the `intact` ones."""
    _check({"centre": centre})
    require_items(vectors, 3)
    basis = vectors if intact is None else intact
    rows = _directions(_centred(basis, basis, centre))
    origin = rows.mean(axis=0)
    if intact is not None:
        rows = _directions(_centred(vectors, intact, centre))
    rows -= origin
    own = np.einsum("ij,ij->i", rows, rows) / 2
    if own.mean() <= NOISE**2 / 2:
        raise Undefined("all the vectors point the same way, up to rounding")
    return Points(rows, own)


def _centred(vectors: Array, basis: Array, centre: Centre) -> Array:
    deviations = centred(basis)  # under every centring, this refuses vectors that are all the same
    if centre == "none":
        return vectors.astype(np.float64)
    mean = basis.mean(axis=0, dtype=np.float64)
    rows = deviations if vectors is basis else vectors - mean
    if centre == "standardise":
        spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(basis))
        varies = spread > NOISE / 10 * np.abs(mean)  # else dividing would blow rounding up into a signal
        if not varies.all():
            rows, spread = rows.compress(varies, axis=1), spread[varies]
        rows /= spread
    return rows


def _directions(rows: Array) -> Array:
    """Rescales float64 rows in place, so that their dot products are their Pearson correlations."""
    total = np.vdot(rows, rows)
    rows -= rows.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->i", rows, rows)
    if squares.min() <= 1e-24 * total:
        raise Undefined("a centred vector is constant, so its correlation distance is undefined")
    rows /= np.sqrt(squares)[:, None]
    return rows
