"""The draws on which every score is computed, and how their values come together in estimates.

A score is computed on the whole sample first. Permutations then give its chance level, and complementary halves
of the units give its confidence interval. If its layer is cross-fitted, each of those draws is followed by its
own inner halves, so that the choice of a layer is repeated within it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from align_eval.core import Array
from align_eval.core._draws import permutation
from align_eval.harness._score.estimates import Estimate

_Compared = TypeVar("_Compared", bound=Hashable)

# Each use of random numbers has a stream of its own. Stream 1 is that of `Draw.order`.
_HALVES, _INNER_HALVES = 0, 2


class PlannedDraw(NamedTuple):
    """A draw as every model meets it. It becomes a `Draw` once the units without vectors are left out."""

    kind: Literal["whole", "half", "permuted"]
    number: int = 0
    inner: int | None = None
    """For cross-fitting, which half of the draw's own units is scored."""
    choosing: bool = False
    """Whether this inner half serves only to choose the layer. `Draw.choosing` says what that asks of the data."""

    @property
    def is_inner(self) -> bool:
        return self.inner is not None

    @property
    def outer(self) -> "PlannedDraw":
        """The draw that this is an inner half of, or else itself."""
        return PlannedDraw(self.kind, self.number)

    @property
    def follows_from_influence(self) -> bool:
        """Whether a score's value on this draw can be worked out from `Score.influence` on the whole sample."""
        return self.kind == "half" or (self.kind == "whole" and self.is_inner)

    def mask(self, n: int, seed: int) -> Array:
        """Which of n units take part. Halves 2r and 2r + 1 are complementary, and so are inner ones."""
        kept = _half(n, self.number, seed, _HALVES) if self.kind == "half" else np.ones(n, bool)
        # The inner splits are a part of the score's definition, so they do not follow the seed.
        return kept if self.inner is None else kept & _half(n, self.inner, 0, _INNER_HALVES)


WHOLE = PlannedDraw("whole")


def _half(n: int, number: int, seed: int, stream: int) -> Array:
    return permutation(n, seed, stream, number // 2) % 2 == number % 2


def plan_draws(resamples: int, permutations: int, splits: int, fits: bool = False) -> list[PlannedDraw]:
    """All the draws of a job, in order. `splits` counts the pairs of inner halves, and `fits` is `Part.fits`."""
    # Permutations follow the whole sample, while the work on it is still in memory.
    permuted = [PlannedDraw("permuted", i) for i in range(permutations)]
    halves = [PlannedDraw("half", i) for i in range(2 * resamples)]
    draws = []
    for outer in (WHOLE, *permuted, *halves):
        inner = [outer._replace(inner=half) for half in range(2 * splits)]
        draws += [outer, *inner]
        # What a shared fit adds to a half's score cancels in the differences that make the interval.
        if fits and outer.kind != "half":
            draws += [draw._replace(choosing=True) for draw in inner]
    return draws


def score_every_draw(
    score: Callable[[PlannedDraw], Mapping[_Compared, Sequence[Estimate]]], draws: Sequence[PlannedDraw]
) -> dict[_Compared, list[Estimate]]:
    """The estimates of the first draw, which is the whole sample, each with its values on all the others."""
    whole = score(draws[0])
    values = {compared: _DrawValues(draws) for compared in whole}
    for draw in draws[1:]:
        for compared, estimates in score(draw).items():
            values[compared].add(draw, estimates)
    return {compared: list(map(values[compared].attach, estimates)) for compared, estimates in whole.items()}


class _DrawValues:
    """The values that the scores of one comparison took on the draws."""

    def __init__(self, draws: Sequence[PlannedDraw]) -> None:
        self._outer = [draw for draw in draws if not draw.is_inner]
        self._inner_halves = sorted({draw.inner for draw in draws if draw.inner is not None})
        self._values: dict[Hashable, dict[PlannedDraw, float]] = defaultdict(dict)
        self._failures: dict[tuple[str, str | None], dict[str, str]] = defaultdict(dict)
        """By metric and condition, the kinds of draw that failed, each with its reason."""

    def add(self, draw: PlannedDraw, estimates: Sequence[Estimate]) -> None:
        """A permutation of two models is scored in both directions, and their mean is its value."""
        directions = defaultdict(list)
        for estimate in estimates:
            if estimate.failed:
                self._failures[estimate.metric, estimate.condition][draw.kind] = estimate.reason
            elif estimate.value is not None:
                directions[estimate.key].append(estimate.value)
        for key, values in directions.items():
            self._values[key][draw] = fmean(values)

    def attach(self, estimate: Estimate) -> Estimate:
        # The draws on which a metric did not fail are no random sample, so none of that kind is used.
        failures = self._failures[estimate.metric, estimate.condition]
        values = {
            draw: value for draw, value in self._values[estimate.key].items() if draw.kind not in failures
        }
        return replace(
            estimate,
            halves=[values.get(draw, math.nan) for draw in self._outer if draw.kind == "half"],
            permuted=[values.get(draw, math.nan) for draw in self._outer if draw.kind == "permuted"],
            inner=self._on_inner_halves(values, choosing=False),
            choosing=self._on_inner_halves(values, choosing=True),
            failed_draw=next(iter(failures.values()), ""),
        )

    def _on_inner_halves(
        self, values: Mapping[PlannedDraw, float], choosing: bool
    ) -> dict[str, list[list[float]]]:
        """By kind of draw, a row for each outer draw that holds the values of its inner halves."""
        kinds = {draw.kind for draw in values if draw.is_inner and draw.choosing == choosing}
        rows: dict[str, list[list[float]]] = {}
        for outer in self._outer if kinds else ():
            # Every kind is scored on inner halves, but only some kinds have draws that choose.
            if outer.kind in kinds or not choosing:
                inner = [outer._replace(inner=half, choosing=choosing) for half in self._inner_halves]
                rows.setdefault(outer.kind, []).append([values.get(draw, math.nan) for draw in inner])
        return rows
