"""Ranked distances a tile at a time, for samples whose matrix is too large to keep.

The first pass over a matrix builds its `RankIndex`: how many distances each bin has, and where neighbourhoods
end. The second computes the distances again, a tile of every matrix at once, and adds up the metrics' sums.
docs/scale.md states how exact that is.

Products in float32 take half the time. Their error hardly moves a rank, but it could move a pair in or out of a
neighbourhood, so both passes compute such a pair's distance again in float64.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from align_eval.core import Array, Crew
from align_eval.metrics._pairs import tile_kernels as kernels
from align_eval.metrics._pairs.distances import Points
from align_eval.metrics._pairs.rdm import STEPS, Rdm

_NEIGHBOUR_BITS = 24
"""An order key is a key followed by the neighbour's row number, which breaks ties."""
_BAND = 2**27
"""The distances in one piece of work. A quarter of them at most are kept for their mirror images."""
_PIECE = 16
"""The tiles in one piece of work. No result depends on how many workers share the pieces."""
_SAMPLE = 400
_CROWDED = 2**-12
"""A cell that holds this share of the distances is cut into bins.

If so many distances lie within float32's error of each other, products are taken in float64.
"""
_BLUR = 2e-6
"""The most that float32 is taken to move a product, as a share of the longest row's squared length."""


_Tiles: TypeAlias = dict[tuple[range, range], Array]


class RankIndex(NamedTuple):
    """What turns any distance of one matrix into its rank and its reach."""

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
    """Those ends as distances."""
    keeps: bool
    """Whether there are so few items that their float32 products take no more room than a whole matrix may."""
    kept: _Tiles
    """Those products, which the second pass then need not compute again."""

    @classmethod
    def blank(
        cls, rows: Points, columns: Points | None, ks: Sequence[int], side: int, most_kept: int
    ) -> "RankIndex":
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
        """Cut the items into tiles' sides. Both passes use the same, so that a distance rounds into the same bin."""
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
            for block in (slice(start, start + 64) for start in range(0, len(i), 64)):
                products[block] = np.einsum("ij,ij->i", x.rows(i[block]), x.rows(j[block]))
        return np.rint((x.own[i] - (products - x.own[j])).clip(0) * self.bins.steps).astype(np.int64)


def _bins(rows: Points, perturbed: Points | None) -> kernels.Bins:
    """Choose bins from a sample of the distances. Each edge has its own bin, so a large tie is ranked exactly."""
    columns = perturbed or rows
    steps, blur = min(rows.steps(), columns.steps()), _BLUR * 2 * float(rows.own.max())
    i, j = np.array_split(np.random.RandomState(0).permutation(rows.n)[: 2 * _SAMPLE], 2)
    distances = rows.own[i, None] - (rows.rows(i) @ columns.rows(j).T - columns.own[j])
    keys = np.sort(np.rint(distances.ravel().clip(0) * steps).astype(np.int64))
    cells, crowd = kernels.cell(keys), max(int(len(keys) * _CROWDED), 8)
    quantiles = keys[:-crowd][cells[:-crowd] == cells[crowd:]]
    edges = np.union1d(quantiles[:: crowd // 8], quantiles[:: crowd // 8] + 1)
    if len(edges) or perturbed or (keys[crowd:] - keys[:-crowd]).min() < blur * steps:
        blur = 0.0
    before = np.bincount(kernels.cell(edges) + 1, minlength=kernels.CELLS + 1 if len(edges) else 0)
    return kernels.Bins(steps, blur, edges, before.cumsum(dtype=np.int32))


def fill_indexes(indexes: Sequence[RankIndex], pool: Crew, share: float) -> None:
    """The first pass, which fills in blank rank indexes."""
    bands = [
        (at, range(start, min(start + height, n)))
        for at, (n, side) in enumerate((index.rows.n, index.side) for index in indexes)
        for height in [max(_BAND // n // side, 1) * side]
        for start in range(0, n, height)
    ]
    counts = np.zeros(0, np.int64)
    for (at, band), (counted, ends, kept) in zip(
        bands, pool(_index_band, indexes, bands, share), strict=True
    ):
        index, counts = indexes[at], np.add(counts, counted, dtype=np.int64) if band.start else counted
        index.ends[:, band.start : band.stop] = ends
        index.kept.update(kept)
        if band.stop == index.rows.n:
            kernels.fill_ranks(counts, index.ranks)
            index.radii[:] = (index.ends >> _NEIGHBOUR_BITS) * (STEPS / index.bins.steps)


def _index_band(indexes: Sequence[RankIndex], piece: tuple[int, range]) -> tuple[Array, Array, _Tiles]:
    index, band = indexes[piece[0]], piece[1]
    rows, other, square = index.rows, index.columns or index.rows, index.columns is not None
    counts, ends = np.zeros(len(index.ranks), np.uint32), np.empty((len(index.ks), rows.n), np.int64)
    keeps, scratch = index.keeps, index.room(index.side, rows.n)
    tiles: _Tiles = {}
    spare = np.empty_like(scratch)
    for strip in index.sides(band):
        products = scratch[: len(strip)]
        for columns in index.sides(range(rows.n)):
            out, upper = products[:, columns.start : columns.stop], columns.start >= strip.start
            if (columns, strip) in tiles and len(ends):
                out[:] = (tiles[columns, strip] if keeps else tiles.pop((columns, strip))).T
            elif upper or square or len(ends):
                index.products(rows, other, strip, columns, out)
                if upper and (keeps or (len(ends) and strip.stop <= columns.start < band.stop)):
                    tiles[strip, columns] = out.copy()
        kernels.count(products, strip.start, rows.own, other.own, square, index.bins, counts)
        if len(ends):
            ends[:, strip.start : strip.stop] = list(_ends(index, products, strip, spare[: len(strip)]))
    return counts, ends[:, band.start : band.stop], tiles


def _ends(index: RankIndex, products: Array, strip: range, spare: Array) -> Iterator[Array]:
    """For each k, the ends of a strip's neighbourhoods."""
    items, own, (steps, blur, *_) = np.array(strip), index.rows.own.astype(products.dtype), index.bins
    products[items - strip.start, items] = -np.inf
    nearer = np.subtract(own, products, out=spare)  # a distance, less a term that is the same along a row
    margin = products.dtype.type(3 * blur + 4 / steps)
    nearer.partition(most := index.ks[0], axis=1)
    nearer[:, :most].sort(axis=1)
    for k in index.ks:
        kth, following = nearer[:, k - 1], nearer[:, k]
        ends = np.rint((index.rows.own[items] + kth + margin / 2) * steps).astype(np.int64) << _NEIGHBOUR_BITS
        # Where the next neighbour is about as near, those around the k-th are put in their exact order.
        unsure = np.flatnonzero(following <= kth + margin)
        least, around = kth - margin, np.empty((len(unsure), len(own)), bool)
        kernels.mark_around(products, own, unsure, least, kth + margin, around)
        row, j = np.divmod(np.flatnonzero(around), len(own))
        keys = index.exact_keys(items[unsure[row]], j, products[unsure[row], j])
        surely = np.count_nonzero(nearer[unsure, :k] < least[unsure, None], axis=1)
        at = np.lexsort((keys, row))[np.searchsorted(row, np.arange(len(unsure))) + k - 1 - surely]
        ends[unsure] = keys[at] << _NEIGHBOUR_BITS | j[at]
        yield ends


class IndexedSum(NamedTuple):
    """A `PairSum`, with positions among the rank indexes in place of its matrices."""

    a: int
    b: int
    over: Callable[..., Any]
    args: tuple[Any, ...]
    merge: Callable[[Any, Any], Any]


def sum_over_tiles(
    indexes: Sequence[RankIndex], sums: Sequence[IndexedSum], pool: Crew, share: float
) -> list[Any]:
    """The second pass, over matrices of one size. Each tile is made once, and serves all the sums that need it."""
    sides = indexes[0].sides(range(indexes[0].rows.n))
    tiles = [
        (rows, columns) for at, rows in enumerate(sides) for columns in sides[at:] if columns[-1] > rows[0]
    ]
    run = min(len(sides) // 2 + 1, _PIECE)
    pieces = [tiles[start : start + run] for start in range(0, len(tiles), run)]
    return _merged(sums, pool(_sum_piece, (indexes, sums), pieces, share))


def _merged(sums: Sequence[IndexedSum], parts: Iterable[list[Any]]) -> list[Any]:
    return reduce(lambda *two: [wanted.merge(*both) for wanted, *both in zip(sums, *two, strict=True)], parts)


def _sum_piece(
    shared: tuple[Sequence[RankIndex], Sequence[IndexedSum]], tiles: Sequence[tuple[range, range]]
) -> list[Any]:
    indexes, sums = shared
    largest = max(len(rows) * len(columns) for rows, columns in tiles)
    room = [np.empty((2 if index.columns else 1, 3, largest), np.float32) for index in indexes]

    def parts() -> Iterator[list[Any]]:
        for rows, columns in tiles:
            made = list(map(partial(_tile, rows, columns), indexes, room))
            yield [wanted.over(made[wanted.a], made[wanted.b], *wanted.args) for wanted in sums]

    return _merged(sums, parts())


def _tile(rows: range, columns: range, index: RankIndex, room: Array) -> Rdm:
    x, perturbed, _, _, bins, ranks, ks, _, radii, _, kept = index
    products, corner = (
        kept[rows, columns] if kept else index.room(len(rows), len(columns)),
        (rows.start, columns.start),
    )
    directions = [(x, perturbed), (perturbed, x)] if perturbed else [(x, x)]
    for (one, other), out in zip(directions, room, strict=True):
        if not kept:
            index.products(one, other, rows, columns, products)
        kernels.fill_tile(products, corner, one.own, other.own, bins, ranks, ks, radii, out)
    size = len(rows) * (len(rows) - 1) // 2 if rows == columns else products.size
    distance, rank, reach = room[:, :, :size].swapaxes(0, 1)
    tile = Rdm(distance[0], rank if perturbed else rank[0], reach[0], rows, columns, x.n)
    _settle_reaches(tile, index, products)
    return tile


def _settle_reaches(tile: Rdm, index: RankIndex, products: Array) -> None:
    """Decide the reaches of the pairs at a neighbourhood's very end, by exact distance and then row number."""
    i, j = tile.items(unsure := np.flatnonzero(tile.reach == 0))
    keys = index.exact_keys(i, j, products[i - tile.rows.start, j - tile.columns.start]) << _NEIGHBOUR_BITS
    tile.reach[unsure] = tile.n
    for k, ends in zip(index.ks, index.ends, strict=True):
        tile.reach[unsure[(keys + j <= ends[i]) | (keys + i <= ends[j])]] = k
