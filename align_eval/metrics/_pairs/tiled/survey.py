"""The first pass over a distance matrix: how many distances each bin has, and where neighbourhoods end.

Products in float32 take half the time. Their error hardly moves a rank, but it could move a pair in or out of a
neighbourhood, so both passes compute such a pair's distance again in float64.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from align_eval.core import Array, Crew
from align_eval.metrics._pairs.distances import Points
from align_eval.metrics._pairs.rdm import STEPS
from align_eval.metrics._pairs.tiled import kernels

INDEX_BITS = 24
"""An order key is a key followed by the neighbour's index, which breaks ties."""
_BAND = 2**27
"""The distances in one piece of work. A quarter of them at most are kept for their mirror images."""
_SAMPLE = 400
_CROWDED = 2**-12
"""With this share of the distances, a cell is cut up, and a stretch as narrow as float32's error rules that out."""
_BLUR = 2e-6
"""The most that float32 is taken to move a product, as a share of the longest row's squared length."""


_Tiles: TypeAlias = dict[tuple[range, range], Array]


class Survey(NamedTuple):
    rows: Points
    columns: Points | None
    """The perturbed items, if distances are measured to them. The matrix is then not symmetric."""
    side: int
    """How many rows and columns a whole tile has."""
    single: Array | None
    """The rows in float32, whose products take half the time, if no distances are too alike for that."""
    bins: kernels.Bins
    ranks: Array
    """Twice each bin's average rank, from 0."""
    ks: Array
    """The sizes of neighbourhood, largest first."""
    ends: Array
    """For each k and item, an order key that exactly its k nearest do not exceed."""
    radii: Array
    """The same as distances."""
    keeps: bool
    """Whether there are so few items that their float32 products take no more room than a whole matrix may."""
    kept: _Tiles
    """Those products, which the second pass then need not compute again."""

    @classmethod
    def blank(
        cls, rows: Points, columns: Points | None, ks: Sequence[int], side: int, most_kept: int
    ) -> "Survey":
        bins = _bins(rows, columns)
        single = rows.rows(range(rows.n), np.float32) if bins.blur else None
        ranks, ends = (
            np.empty(kernels.CELLS + len(bins.edges), np.float32),
            np.empty((len(ks), rows.n), np.int64),
        )
        falling = np.array(sorted(ks, reverse=True), np.int64)
        radii = np.empty(ends.shape, np.float32)
        keeps = single is not None and rows.n <= most_kept
        return cls(rows, columns, side, single, bins, ranks, falling, ends, radii, keeps, {})

    def sides(self, items: range) -> list[range]:
        """Both passes multiply the same tiles, so that they round alike and a distance meets its own bin again."""
        return [items[start : start + self.side] for start in range(0, len(items), self.side)]

    def room(self, *shape: int) -> Array:
        return np.empty(shape, np.float64 if self.single is None else np.float32)

    def products(self, one: Points, other: Points, rows: range, columns: range, out: Array) -> None:
        if self.single is None:
            one.products(other, rows, columns, out)
        else:
            np.matmul(
                self.single[rows.start : rows.stop], self.single[columns.start : columns.stop].T, out=out
            )

    def exact_keys(self, i: Array, j: Array, products: Array) -> Array:
        """The keys of some pairs, whose products are computed again unless they are in float64."""
        x = self.rows
        if self.bins.blur:
            products = np.empty(len(i))
            for some in (slice(start, start + 64) for start in range(0, len(i), 64)):
                products[some] = np.einsum("ij,ij->i", x.rows(i[some]), x.rows(j[some]))
        return np.rint((x.own[i] - (products - x.own[j])).clip(0) * self.bins.steps).astype(np.int64)


def _bins(rows: Points, perturbed: Points | None) -> kernels.Bins:
    """From a sample of the distances. Each edge gets a bin to itself, so that a large tie is ranked exactly."""
    columns = perturbed or rows
    steps, blur = min(rows.steps(), columns.steps()), _BLUR * 2 * float(rows.own.max())
    i, j = np.array_split(np.random.RandomState(0).permutation(rows.n)[: 2 * _SAMPLE], 2)
    distances = rows.own[i, None] - (rows.rows(i) @ columns.rows(j).T - columns.own[j])
    keys = np.sort(np.rint(distances.ravel().clip(0) * steps).astype(np.int64))
    cells, crowd = kernels.cell(keys), max(int(len(keys) * _CROWDED), 8)
    quantiles = keys[:-crowd][cells[:-crowd] == cells[crowd:]]
    edges = np.union1d(quantiles[:: crowd // 8], quantiles[:: crowd // 8] + 1)
    if len(edges) or perturbed or rows.device != "cpu" or (keys[crowd:] - keys[:-crowd]).min() < blur * steps:
        blur = 0.0
    before = np.bincount(kernels.cell(edges) + 1, minlength=(kernels.CELLS + 1) * bool(len(edges)))
    return kernels.Bins(steps, blur, edges, before.cumsum(dtype=np.int32))


def complete(surveys: Sequence[Survey], crew: Crew, share: float) -> None:
    """Fill in blank surveys."""
    bands = [
        (at, range(start, min(start + height, n)))
        for at, (n, side) in enumerate((survey.rows.n, survey.side) for survey in surveys)
        for height in [max(_BAND // n // side, 1) * side]
        for start in range(0, n, height)
    ]
    counts = np.zeros(0, np.int64)
    for (at, band), (some, ends, kept) in zip(bands, crew(_survey, surveys, bands, share), strict=True):
        survey, counts = surveys[at], np.add(counts, some, dtype=np.int64) if band.start else some
        survey.ends[:, band.start : band.stop] = ends
        survey.kept.update(kept)
        if band.stop == survey.rows.n:
            kernels.fill_ranks(counts, survey.ranks)
            survey.radii[:] = (survey.ends >> INDEX_BITS) * (STEPS / survey.bins.steps)


def _survey(surveys: Sequence[Survey], piece: tuple[int, range]) -> tuple[Array, Array, _Tiles]:
    survey, band = surveys[piece[0]], piece[1]
    rows, other, square = survey.rows, survey.columns or survey.rows, survey.columns is not None
    counts, ends = np.zeros(len(survey.ranks), np.uint32), np.empty((len(survey.ks), rows.n), np.int64)
    keeps, scratch = (
        survey.keeps,
        survey.room(survey.side, rows.n),
    )
    tiles: _Tiles = {}
    spare = np.empty_like(scratch)
    for strip in survey.sides(band):
        products = scratch[: len(strip)]
        for columns in survey.sides(range(rows.n)):
            out, upper = products[:, columns.start : columns.stop], columns.start >= strip.start
            if (columns, strip) in tiles and len(ends):
                out[:] = (tiles[columns, strip] if keeps else tiles.pop((columns, strip))).T
            elif upper or square or len(ends):
                survey.products(rows, other, strip, columns, out)
                if upper and (keeps or (len(ends) and strip.stop <= columns.start < band.stop)):
                    tiles[strip, columns] = out.copy()
        kernels.count(products, strip.start, rows.own, other.own, square, survey.bins, counts)
        if len(ends):
            ends[:, strip.start : strip.stop] = list(_ends(survey, products, strip, spare[: len(strip)]))
    return counts, ends[:, band.start : band.stop], tiles


def _ends(survey: Survey, products: Array, strip: range, spare: Array) -> Iterator[Array]:
    """For each k, the ends of a strip's neighbourhoods."""
    items, own, (steps, blur, *_) = np.array(strip), survey.rows.own.astype(products.dtype), survey.bins
    products[items - strip.start, items] = -np.inf
    nearer = np.subtract(own, products, out=spare)  # a distance, less a term that is the same along a row
    margin = products.dtype.type(3 * blur + 4 / steps)
    nearer.partition(most := survey.ks[0], axis=1)
    nearer[:, :most].sort(axis=1)
    for k in survey.ks:
        kth, following = nearer[:, k - 1], nearer[:, k]
        ends = np.rint((survey.rows.own[items] + kth + margin / 2) * steps).astype(np.int64) << INDEX_BITS
        # Where the next neighbour is about as near, those around the k-th are put in their exact order.
        unsure = np.flatnonzero(following <= kth + margin)
        least, around = kth - margin, np.empty((len(unsure), len(own)), bool)
        kernels.mark_around(products, own, unsure, least, kth + margin, around)
        row, j = np.divmod(np.flatnonzero(around), len(own))
        keys = survey.exact_keys(items[unsure[row]], j, products[unsure[row], j])
        surely = np.count_nonzero(nearer[unsure, :k] < least[unsure, None], axis=1)
        at = np.lexsort((keys, row))[np.searchsorted(row, np.arange(len(unsure))) + k - 1 - surely]
        ends[unsure] = keys[at] << INDEX_BITS | j[at]
        yield ends
