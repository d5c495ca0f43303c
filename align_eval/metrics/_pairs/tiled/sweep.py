"""The second pass: each tile of every matrix is made once, and serves all the sums that need it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from align_eval.core import Array, Crew
from align_eval.metrics._pairs.rdm import Rdm
from align_eval.metrics._pairs.tiled import kernels
from align_eval.metrics._pairs.tiled.survey import Survey

_SIDE = 512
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
    """The total of each sum, over matrices of one size."""
    items = range(surveys[0].rows.n)
    sides = [items[start : start + _SIDE] for start in items[::_SIDE]]
    tiles = [
        (rows, columns) for at, rows in enumerate(sides) for columns in sides[at:] if columns[-1] > rows[0]
    ]
    run = min(len(sides) // 2 + 1, _RUN)
    pieces = [tiles[start : start + run] for start in range(0, len(tiles), run)]
    return _merged(sums, crew(_sweep, (surveys, sums), pieces, share))


def _merged(sums: Sequence[Sum], parts: Iterable[list[Any]]) -> list[Any]:
    return reduce(lambda *two: [each.merge(*both) for each, *both in zip(sums, *two, strict=True)], parts)


def _sweep(shared: tuple[Sequence[Survey], Sequence[Sum]], tiles: Sequence[tuple[range, range]]) -> list[Any]:
    surveys, sums = shared
    products = np.empty(_SIDE**2)
    room = [np.empty((2 if survey.columns else 1, 3, _SIDE**2), np.float32) for survey in surveys]

    def parts() -> Iterator[list[Any]]:
        for rows, columns in tiles:
            scratch = products[: len(rows) * len(columns)].reshape(len(rows), len(columns))
            found = list(map(partial(_tile, rows, columns, scratch), surveys, room))
            yield [each.over(found[each.a], found[each.b], *each.args) for each in sums]

    return _merged(sums, parts())


def _tile(rows: range, columns: range, products: Array, survey: Survey, room: Array) -> Rdm:
    x, perturbed, *ranking = survey
    for (one, other), out in zip(
        [(x, perturbed), (perturbed, x)] if perturbed else [(x, x)], room, strict=True
    ):
        one.products(other, rows, columns, products)
        kernels.fill_tile(products, (rows.start, columns.start), one.own, other.own, *ranking, out)
    size = len(rows) * (len(rows) - 1) // 2 if rows == columns else products.size
    distance, rank, reach = room[:, :, :size].swapaxes(0, 1)
    return Rdm(distance[0], rank if perturbed else rank[0], reach[0], rows, columns, x.n)
