"""The second pass: each tile of every matrix is made once, and serves all the sums that need it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from align_eval.core import Array, Crew
from align_eval.metrics._pairs.rdm import Rdm
from align_eval.metrics._pairs.tiled import kernels
from align_eval.metrics._pairs.tiled.survey import INDEX_BITS, Survey

_RUN = 16
"""The tiles in one piece of work. No result depends on how many workers share the pieces."""


class Sum(NamedTuple):
    """A `Tally`, with positions among the surveys in place of its matrices."""

    a: int
    b: int
    over: Callable[..., Any]
    args: tuple[Any, ...]
    merge: Callable[[Any, Any], Any]


def sweep(surveys: Sequence[Survey], sums: Sequence[Sum], crew: Crew, share: float) -> list[Any]:
    """The total of each sum, over matrices of one size that are cut into the same tiles."""
    every = surveys[0].sides(range(surveys[0].rows.n))
    tiles = [
        (rows, columns) for at, rows in enumerate(every) for columns in every[at:] if columns[-1] > rows[0]
    ]
    run = min(len(every) // 2 + 1, _RUN)
    pieces = [tiles[start : start + run] for start in range(0, len(tiles), run)]
    return _merged(sums, crew(_sweep, (surveys, sums), pieces, share))


def _merged(sums: Sequence[Sum], parts: Iterable[list[Any]]) -> list[Any]:
    return reduce(lambda *two: [each.merge(*both) for each, *both in zip(sums, *two, strict=True)], parts)


def _sweep(shared: tuple[Sequence[Survey], Sequence[Sum]], tiles: Sequence[tuple[range, range]]) -> list[Any]:
    surveys, sums = shared
    largest = max(len(rows) * len(columns) for rows, columns in tiles)
    room = [np.empty((2 if survey.columns else 1, 3, largest), np.float32) for survey in surveys]

    def parts() -> Iterator[list[Any]]:
        for rows, columns in tiles:
            found = list(map(partial(_tile, rows, columns), surveys, room))
            yield [each.over(found[each.a], found[each.b], *each.args) for each in sums]

    return _merged(sums, parts())


def _tile(rows: range, columns: range, survey: Survey, room: Array) -> Rdm:
    x, perturbed, _, _, bins, ranks, ks, _, radii, _, kept = survey
    products, corner = (
        kept[rows, columns] if kept else survey.room(len(rows), len(columns)),
        (rows.start, columns.start),
    )
    directions = [(x, perturbed), (perturbed, x)] if perturbed else [(x, x)]
    for (one, other), out in zip(directions, room, strict=True):
        if not kept:
            survey.products(one, other, rows, columns, products)
        kernels.fill_tile(products, corner, one.own, other.own, bins, ranks, ks, radii, out)
    size = len(rows) * (len(rows) - 1) // 2 if rows == columns else products.size
    distance, rank, reach = room[:, :, :size].swapaxes(0, 1)
    tile = Rdm(distance[0], rank if perturbed else rank[0], reach[0], rows, columns, x.n)
    _settle_reaches(tile, survey, products)
    return tile


def _settle_reaches(tile: Rdm, survey: Survey, products: Array) -> None:
    """Of the pairs at a neighbourhood's very end, by their exact distance and then their index."""
    i, j = tile.items(unsure := np.flatnonzero(tile.reach == 0))
    keys = survey.exact_keys(i, j, products[i - tile.rows.start, j - tile.columns.start]) << INDEX_BITS
    tile.reach[unsure] = tile.n
    for k, ends in zip(survey.ks, survey.ends, strict=True):
        tile.reach[unsure[(keys + j <= ends[i]) | (keys + i <= ends[j])]] = k
