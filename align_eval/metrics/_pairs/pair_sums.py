"""Sums over all pairs of items. A small sample is summed in whole matrices, and a large one in tiles."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from align_eval.core import Crew, Footprint, Pair, Representation, Undefined, Workload
from align_eval.metrics._common import Declared
from align_eval.metrics._pairs.distances import CENTRED, Centre, Points, points
from align_eval.metrics._pairs.rdm import Rdm, cross_rdm, rdm

_T = TypeVar("_T")

MOST_KEPT = 2500
"""The ranked distances of so many items are kept whole. Beyond that they are made in tiles."""
_TILE_SIDE = 512

# Bytes for each pair of items i < j.
_RANKED = 10  # a model's distance, rank and reach
_SORTING = 8  # its sort keys, until it is ranked
_CROSS_RANKED = 8  # the ranks of the intact-to-perturbed distances, in both orders
_CROSS_SORTING = 110  # ranking those

_TILED = 50e6
"""The further bytes that a matrix in tiles takes, for its bins and the tiles in hand."""


class Distances(NamedTuple):
    """The distances among a model's vectors, or from the `intact` ones to them."""

    model: Representation
    centre: Centre
    intact: Representation | None = None

    def whole(self) -> Rdm:
        derive = self.model.derive
        return derive(cross_rdm, self.centre, self.intact) if self.intact else derive(rdm, self.centre)

    def ends(self) -> tuple[Points, Points | None]:
        """The points that its distances are measured from, and those that they are measured to if they differ."""
        own = self.model.derive(points, self.centre, self.intact)
        return (self.intact.derive(points, self.centre, None), own) if self.intact else (own, None)


@dataclass(frozen=True)
class PairSum(Generic[_T]):
    """A sum over pairs of items: `over(a, b, *args)` gives it for some pairs, and `merge` adds two results."""

    a: Distances
    b: Distances
    over: Callable[..., _T]
    merge: Callable[[_T, _T], _T]
    args: tuple[Hashable, ...] = ()
    ks: tuple[int, ...] = ()
    """The sizes of neighbourhood that it needs."""

    def total(self, pair: Pair) -> _T:
        if not _is_large(pair.a):
            return self.over(self.a.whole(), self.b.whole(), *self.args)
        totals: dict[PairSum[_T], _T] = pair.memo.once(_results)
        return totals[self] if self in totals else _in_tiles([self], _in_this_thread, 1)[self]


@dataclass(frozen=True, kw_only=True)
class PairSumMetric(Declared):
    """A metric that names its sums beforehand, so that one pass over the tiles serves a whole draw."""

    sums: Callable[[Pair], Iterable[PairSum[Any]]]


def _is_large(model: Representation) -> bool:
    return len(model.vectors) > MOST_KEPT


def _results() -> dict[Any, Any]:
    """A memo's place for results that are computed together."""
    return {}


def _in_this_thread(
    function: Callable[[Any, Any], _T], shared: Any, pieces: Sequence[Any], share: float
) -> Iterable[_T]:
    return (function(shared, piece) for piece in pieces)


def _together(asked: Sequence[tuple[Any, Pair]], pool: Crew) -> None:
    """Compute all the sums of a draw's large samples at once, and leave each in its pair's memo."""
    by_size: dict[int, list[tuple[PairSum[Any], Pair]]] = defaultdict(list)
    for metric, pair in asked:
        for wanted in metric.sums(pair) if _is_large(pair.a) else ():
            with suppress(Undefined):  # the metric meets it again, and gives the reason
                wanted.a.ends(), wanted.b.ends()
                by_size[len(pair.a.vectors)].append((wanted, pair))
    for sums in by_size.values():
        totals = _in_tiles(list(dict.fromkeys(wanted for wanted, _ in sums)), pool, 1 / len(by_size))
        for wanted, pair in sums:
            pair.memo.once(_results)[wanted] = totals[wanted]


def _in_tiles(sums: Sequence[PairSum[_T]], pool: Crew, share: float) -> dict[PairSum[_T], _T]:
    from align_eval.metrics._pairs.tiles import IndexedSum, RankIndex, fill_indexes, sum_over_tiles

    ks: dict[Distances, set[int]] = defaultdict(set)
    for wanted in sums:
        ks[wanted.a].update(wanted.ks)
        ks[wanted.b].update(wanted.ks)
    # A reference's rank index is kept with the model, since it serves its partners' permutations too.
    places = {
        matrix: (matrix.model.once(_results), (matrix.centre, matrix.intact, frozenset(ks[matrix])))
        for matrix in ks
    }
    new = {
        matrix: RankIndex.blank(*matrix.ends(), list(ks[matrix]), _TILE_SIDE, 2 * MOST_KEPT)
        for matrix, (kept, key) in places.items()
        if key not in kept
    }
    first_pass = share * len(new) / (len(new) + len(ks))
    fill_indexes(list(new.values()), pool, first_pass)
    indexes = [kept.setdefault(key, new.get(matrix)) for matrix, (kept, key) in places.items()]
    at = {matrix: i for i, matrix in enumerate(places)}
    indexed = [
        IndexedSum(at[wanted.a], at[wanted.b], wanted.over, wanted.args, wanted.merge) for wanted in sums
    ]
    return dict(zip(sums, sum_over_tiles(indexes, indexed, pool, share - first_pass), strict=True))


def _cost(work: Workload) -> Footprint:
    # Matrices of up to MOST_KEPT items count for a large sample too, since its halves may be so small.
    pairs = [sum(math.comb(min(n, MOST_KEPT), 2) for n in sizes) for sizes in work.matrices]
    ranked = (_RANKED + _CROSS_RANKED if work.perturbed else _RANKED) * sum(pairs)
    sorting = (_CROSS_SORTING if work.perturbed else _SORTING) * max(pairs)
    tiled = [n for sizes in work.matrices for n in sizes if n > MOST_KEPT]
    if not tiled:
        return Footprint(ranked, ranked + sorting)
    largest, distances = max(tiled), sum(n * n for n in tiled)
    first_pass = 2 * min(largest, 2**27 / largest) ** 2 + 8192 * largest  # mirror images, and two strips
    # Two passes in float32 count as one in float64. The rest takes as long as 600 operations a distance.
    return Footprint(
        held=ranked + _TILED * len(work.matrices) + 8 * work.texts * work.width,
        working=ranked + max(sorting, first_pass),
        per_side=distances * ((1 if largest**2 < 2**27 else 1.5) * work.width + 600),
        per_link=200 * distances,
    )


PAIR_SUM_TRAITS = replace(CENTRED, together=_together, holds=8, cost=_cost)
