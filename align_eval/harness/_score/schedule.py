"""The draws that a job goes through, and how their values come together in estimates."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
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

    @property
    def outer(self) -> "Turn":
        return self._replace(inner=None)

    def keeps(self, n: int, seed: int) -> Array:
        """Which of n units take part. Halves 2r and 2r + 1 are complementary, inner ones too."""
        kept = _half(n, self.number, seed, 0) if self.kind == "half" else np.ones(n, bool)
        # The inner splits are a part of the score's definition, so they do not follow the seed.
        return kept if self.inner is None else kept & _half(n, self.inner, 0, 2)


def _half(n: int, number: int, seed: int, stream: int) -> Array:
    return permutation(n, seed, stream, number // 2) % 2 == number % 2


def turns(resamples: int, permutations: int, splits: int) -> list[Turn]:
    """Permutations follow the whole sample, while the work on it is still in memory."""
    permuted = [Turn("permuted", i) for i in range(permutations)]
    outer = [Turn("whole"), *permuted, *(Turn("half", i) for i in range(2 * resamples))]
    return [turn._replace(inner=inner) for turn in outer for inner in (None, *range(2 * splits))]


def resample(
    score: Callable[[Turn], Mapping[_Place, Sequence[Estimate]]], schedule: Sequence[Turn]
) -> dict[_Place, list[Estimate]]:
    """Run `score` at every turn, and attach the other turns' values to those of the first, the whole."""
    whole = score(schedule[0])
    values: dict[tuple[Any, ...], dict[Turn, float]] = {}
    failures: dict[tuple[Any, ...], str] = {}
    for turn in schedule[1:]:
        for place, estimates in score(turn).items():
            for each in estimates:
                if each.failed:
                    failures[place, each.metric, each.condition] = each.reason
                elif each.value is not None:
                    values.setdefault((place, each.key), {})[turn] = each.value
    outer = [turn for turn in schedule if turn.inner is None]
    halves = range(len(schedule) // len(outer) - 1)

    def completed(place: _Place, estimate: Estimate) -> Estimate:
        own = values.get((place, estimate.key), {})
        inner: dict[str, list[list[float]]] = {}
        for turn in outer if any(turn.inner is not None for turn in own) else ():
            found = [own.get(turn._replace(inner=half), math.nan) for half in halves]
            inner.setdefault(turn.kind, []).append(found)
        return replace(
            estimate,
            halves=[own.get(turn, math.nan) for turn in outer if turn.kind == "half"],
            permuted=[own.get(turn, math.nan) for turn in outer if turn.kind == "permuted"],
            inner=inner,
            failed_draw=failures.get((place, estimate.metric, estimate.condition), ""),
        )

    return {place: [completed(place, each) for each in estimates] for place, estimates in whole.items()}
