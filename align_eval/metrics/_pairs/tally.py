"""Sums over all pairs of items. A small sample's come from whole matrices, and a large one's from tiles."""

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


class Matrix(NamedTuple):
    """The distances among a model's vectors, or from the `intact` ones to them."""

    model: Representation
    centre: Centre
    intact: Representation | None = None

    def whole(self) -> Rdm:
        derive = self.model.derive
        return derive(cross_rdm, self.centre, self.intact) if self.intact else derive(rdm, self.centre)

    def ends(self) -> tuple[Points, Points | None]:
        """What its distances are measured from, and to if that is not the same."""
        own = self.model.derive(points, self.centre, self.intact)
        return (self.intact.derive(points, self.centre, None), own) if self.intact else (own, None)


@dataclass(frozen=True)
class Tally(Generic[_T]):
    """`over(a, b, *args)` for any set of pairs, and how to `merge` its results for two sets."""

    a: Matrix
    b: Matrix
    over: Callable[..., _T]
    merge: Callable[[_T, _T], _T]
    args: tuple[Hashable, ...] = ()
    ks: tuple[int, ...] = ()
    """The values with which it compares reaches."""

    def total(self, pair: Pair) -> _T:
        if not _is_large(pair.a):
            return self.over(self.a.whole(), self.b.whole(), *self.args)
        totals: dict[Tally[_T], _T] = pair.memo.once(_kept)
        return totals[self] if self in totals else _in_tiles([self], _alone, 1)[self]


@dataclass(frozen=True, kw_only=True)
class Tallied(Declared):
    """A metric that names its tallies beforehand, so that one sweep serves all metrics and pairs of a draw."""

    tallies: Callable[[Pair], Iterable[Tally[Any]]]


def _is_large(model: Representation) -> bool:
    return len(model.vectors) > MOST_KEPT


def _kept() -> dict[Any, Any]:
    """A memo's place for results that are found together."""
    return {}


def _alone(
    function: Callable[[Any, Any], _T], shared: Any, pieces: Sequence[Any], share: float
) -> Iterable[_T]:
    return (function(shared, piece) for piece in pieces)


def _together(asked: Sequence[tuple[Any, Pair]], crew: Crew) -> None:
    by_size: dict[int, list[tuple[Tally[Any], Pair]]] = defaultdict(list)
    for metric, pair in asked:
        for tally in metric.tallies(pair) if _is_large(pair.a) else ():
            with suppress(Undefined):  # the metric meets it again, and gives the reason
                tally.a.ends(), tally.b.ends()
                by_size[len(pair.a.vectors)].append((tally, pair))
    for wanted in by_size.values():
        found = _in_tiles(list(dict.fromkeys(tally for tally, _ in wanted)), crew, 1 / len(by_size))
        for tally, pair in wanted:
            pair.memo.once(_kept)[tally] = found[tally]


def _in_tiles(tallies: Sequence[Tally[_T]], crew: Crew, share: float) -> dict[Tally[_T], _T]:
    from align_eval.metrics._pairs.tiled.survey import Survey, complete
    from align_eval.metrics._pairs.tiled.sweep import Sum, sweep

    ks: dict[Matrix, set[int]] = defaultdict(set)
    for tally in tallies:
        ks[tally.a].update(tally.ks)
        ks[tally.b].update(tally.ks)
    # A reference's survey serves its partners' permutations too.
    places = {m: (m.model.once(_kept), (m.centre, m.intact, frozenset(ks[m]))) for m in ks}
    new = {
        m: Survey.blank(*m.ends(), list(ks[m]), _TILE_SIDE, 2 * MOST_KEPT)
        for m, (kept, key) in places.items()
        if key not in kept
    }
    surveying = share * len(new) / (len(new) + len(ks))
    complete(list(new.values()), crew, surveying)
    surveys = [kept.setdefault(key, new.get(m)) for m, (kept, key) in places.items()]
    at = {matrix: i for i, matrix in enumerate(places)}
    sums = [Sum(at[each.a], at[each.b], each.over, each.args, each.merge) for each in tallies]
    return dict(zip(tallies, sweep(surveys, sums, crew, share - surveying), strict=True))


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


TALLIED = replace(CENTRED, together=_together, holds=8, cost=_cost)
