"""The draws that a job goes through, and how their values come together in estimates."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from align_eval.core import Array
from align_eval.core._draws import permutation
from align_eval.harness._score.statistics import Estimate

_Place = TypeVar("_Place", bound=Hashable)


class Turn(NamedTuple):
    """A draw, before it is known which units a model has vectors for."""

    kind: Literal["whole", "half", "permuted"]
    number: int = 0
    inner: int | None = None
    """Which half of that draw's own units is scored, to cross-fit a layer."""
    choosing: bool = False

    @property
    def outer(self) -> "Turn":
        return Turn(self.kind, self.number)

    def keeps(self, n: int, seed: int) -> Array:
        """Which of n units take part. Halves 2r and 2r + 1 are complementary, inner ones too."""
        kept = _half(n, self.number, seed, 0) if self.kind == "half" else np.ones(n, bool)
        # The inner splits are a part of the score's definition, so they do not follow the seed.
        return kept if self.inner is None else kept & _half(n, self.inner, 0, 2)


def _half(n: int, number: int, seed: int, stream: int) -> Array:
    return permutation(n, seed, stream, number // 2) % 2 == number % 2


def turns(resamples: int, permutations: int, splits: int, fits: bool = False) -> list[Turn]:
    """Permutations follow the whole sample, while the work on it is still in memory."""
    permuted = [Turn("permuted", i) for i in range(permutations)]
    outer = [Turn("whole"), *permuted, *(Turn("half", i) for i in range(2 * resamples))]

    def within(turn: Turn) -> list[Turn]:
        inner = [turn._replace(inner=half) for half in range(2 * splits)]
        # What a shared fit adds to a half's score cancels in the differences that make the interval.
        return inner + [each._replace(choosing=True) for each in inner if fits and turn.kind != "half"]

    return [each for turn in outer for each in (turn, *within(turn))]


def resample(
    score: Callable[[Turn], Mapping[_Place, Sequence[Estimate]]], schedule: Sequence[Turn]
) -> dict[_Place, list[Estimate]]:
    """Run `score` at every turn, and attach the other turns' values to those of the first, the whole."""
    whole = score(schedule[0])
    values: dict[tuple[Any, ...], dict[Turn, float]] = defaultdict(dict)
    failures: dict[tuple[Any, ...], dict[str, str]] = defaultdict(dict)
    for turn in schedule[1:]:
        directions = defaultdict(list)
        for place, estimates in score(turn).items():
            for each in estimates:
                if each.failed:
                    failures[place, each.metric, each.condition][turn.kind] = each.reason
                elif each.value is not None:
                    directions[place, each.key].append(each.value)
        for key, found in directions.items():
            values[key][turn] = fmean(found)
    outer = [turn for turn in schedule if turn.inner is None]
    halves = sorted({turn.inner for turn in schedule if turn.inner is not None})

    def within(own: Mapping[Turn, float], choosing: bool) -> dict[str, list[list[float]]]:
        inner: dict[str, list[list[float]]] = {}
        kinds = {turn.kind for turn in own if turn.inner is not None and turn.choosing == choosing}
        for turn in (turn for turn in outer if kinds and (turn.kind in kinds or not choosing)):
            found = [own.get(Turn(turn.kind, turn.number, half, choosing), math.nan) for half in halves]
            inner.setdefault(turn.kind, []).append(found)
        return inner

    def completed(place: _Place, estimate: Estimate) -> Estimate:
        # The draws on which a metric did not fail are no random sample, so none of that kind is used.
        failed = failures[place, estimate.metric, estimate.condition]
        own = {turn: value for turn, value in values[place, estimate.key].items() if turn.kind not in failed}
        return replace(
            estimate,
            halves=[own.get(turn, math.nan) for turn in outer if turn.kind == "half"],
            permuted=[own.get(turn, math.nan) for turn in outer if turn.kind == "permuted"],
            inner=within(own, False),
            choosing=within(own, True),
            failed_draw=next(iter(failed.values()), ""),
        )

    return {place: [completed(place, each) for each in estimates] for place, estimates in whole.items()}
