"""A long job's pace: the time that it should take, and the crew that shares out a draw and reports on it."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from align_eval.core import Footprint
from align_eval.harness._plan.links import Link
from align_eval.harness._score.schedule import Turn

_T = TypeVar("_T")
Spread: TypeAlias = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Iterable[Any]]
"""Gives `function(shared, piece)` for each piece, in order."""


def weight(turn: Turn) -> float:
    """A draw's work beside the whole's, where work grows with the square of the units."""
    return (0.25 if turn.kind == "half" else 1) * (1 if turn.inner is None else 0.25)


def seconds(footprint: Footprint, links: Sequence[Link], schedule: Sequence[Turn]) -> float:
    """On one core of this machine."""
    sides, pairs = {side for link in links for side in link.sides}, {frozenset(link) for link in links}
    each = footprint.per_side * len(sides) + footprint.per_link * len(pairs)
    return each * sum(map(weight, schedule)) / _operations_a_second()


@cache
def _operations_a_second() -> float:
    x, y, times = np.ones((512, 512)), np.ones((512, 512)), []
    with threadpool_limits(1, "blas"):
        for _ in range(3):
            start = time.perf_counter()
            np.matmul(x, y)
            times.append(time.perf_counter() - start)
    return 2 * 512**3 / min(times)


class Pace:
    """A `Crew`, which tells `report` what share of the job is done."""

    def __init__(self, spread: Spread, report: Callable[[float], None] | None, total: float) -> None:
        self._spread, self._report, self._total = spread, report, total
        self._done = self._end = self._weight = 0.0

    def begin(self, turn: Turn) -> None:
        self._advance(self._end - self._done)
        self._weight = weight(turn)
        self._end += self._weight

    def __call__(
        self, function: Callable[[Any, Any], _T], shared: Any, pieces: Sequence[Any], share: float
    ) -> Iterator[_T]:
        for result in self._spread(function, shared, pieces):
            self._advance(self._weight * share / len(pieces))
            yield result

    def _advance(self, amount: float) -> None:
        self._done = min(self._done + amount, self._end)
        if self._report:
            self._report(self._done / self._total)
