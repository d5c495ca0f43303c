"""How long a large job should take, and how far it has come."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from align_eval.core import Footprint
from align_eval.harness._score.comparisons import LayerComparison, count_undirected, layers_of
from align_eval.harness._score.draws import PlannedDraw

_T = TypeVar("_T")
ParallelMap: TypeAlias = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Iterable[Any]]
"""Gives `function(shared, piece)` for each piece, in order."""


def relative_cost(draw: PlannedDraw) -> float:
    """A draw's work as a share of the whole sample's, where work grows with the square of the units."""
    return (0.25 if draw.kind == "half" else 1) * (0.25 if draw.is_inner else 1)


def expected_seconds(
    footprint: Footprint, comparisons: Sequence[LayerComparison], draws: Sequence[PlannedDraw]
) -> float:
    """How long the draws take on one core of this machine."""
    layers, pairs = len(layers_of(comparisons)), count_undirected(comparisons)
    operations = footprint.per_side * layers + footprint.per_link * pairs
    return operations * sum(map(relative_cost, draws)) / _operations_a_second()


@cache
def _operations_a_second() -> float:
    x, y, times = np.ones((512, 512)), np.ones((512, 512)), []
    with threadpool_limits(1, "blas"):
        for _ in range(3):
            start = time.perf_counter()
            np.matmul(x, y)
            times.append(time.perf_counter() - start)
    return 2 * 512**3 / min(times)


class ReportingPool:
    """The worker pool that `Traits.together` gets. It tells `report` what share of the job is done."""

    def __init__(
        self, parallel_map: ParallelMap, report: Callable[[float], None] | None, total_cost: float
    ) -> None:
        self._map, self._report, self._total_cost = parallel_map, report, total_cost
        self._done = self._end_of_draw = self._draw_cost = 0.0

    def start(self, draw: PlannedDraw) -> None:
        """Count the last draw as done, and begin this one."""
        self._advance(self._end_of_draw - self._done)
        self._draw_cost = relative_cost(draw)
        self._end_of_draw += self._draw_cost

    def __call__(
        self, function: Callable[[Any, Any], _T], shared: Any, pieces: Sequence[Any], share: float
    ) -> Iterator[_T]:
        for result in self._map(function, shared, pieces):
            self._advance(self._draw_cost * share / len(pieces))
            yield result

    def _advance(self, cost: float) -> None:
        self._done = min(self._done + cost, self._end_of_draw)
        if self._report:
            self._report(self._done / self._total_cost)
