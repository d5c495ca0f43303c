"""Intervals and chance levels, for any metric. docs/statistics.md gives the reasons.

A metric is run again on each `Draw`. Its results make an `Estimate`, and because every model meets the same
draws, a mean, a difference or a maximum of estimates is taken draw by draw and has an interval too.
"""

import itertools
import json
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from align_eval._intervals import margin_of_error
from align_eval.core import Array, Metric, Options, Score, Undefined
from align_eval.harness._failure import Failure

_LEAST_COVERAGE = 0.5

_Place = TypeVar("_Place", bound=Hashable)


@dataclass(frozen=True)
class Draw:
    """The whole sample, one half of it, or the whole with one side's items permuted."""

    kind: Literal["whole", "half", "permuted"]
    index: int = 0
    seed: int = 0

    def keeps(self, n: int) -> Array:
        """Which of n units take part. Halves 2r and 2r + 1 are complementary."""
        if self.kind != "half":
            return np.ones(n, bool)
        return self._permutation(n, 0, self.index // 2) % 2 == self.index % 2

    def order(self, n: int, group: int = 0) -> Array:
        """The order of the permuted side's n items."""
        return self._permutation(n, 1, self.index, group) if self.kind == "permuted" else np.arange(n)

    def _permutation(self, n: int, *stream: int) -> Array:
        # RandomState's stream is frozen, so halves stored by one release pair up with those of the next.
        return np.random.RandomState([self.seed, *stream]).permutation(n)


def default_resamples(units: int) -> int:
    return 16 if units <= 2000 else 4


def draws(seed: int, resamples: int, permutations: int) -> list[Draw]:
    """Permutations follow the whole sample, while the work on it is still in memory."""
    permuted = [Draw("permuted", i, seed) for i in range(permutations)]
    return [Draw("whole"), *permuted, *(Draw("half", i, seed) for i in range(2 * resamples))]


@dataclass(frozen=True, kw_only=True)
class Estimate(Score):
    """A score, with its values on the halves and permutations; NaN where it had none."""

    metric: str
    condition: str | None = None
    failed: bool = False
    halves: Sequence[float] = ()
    permuted: Sequence[float] = ()

    @property
    def key(self) -> tuple[str, str | None, str]:
        return self.metric, self.condition, json.dumps(self.params, sort_keys=True)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.value is None or (margin := margin_of_error(self.halves)) is None:
            return None, None
        return self.value - margin, self.value + margin

    @property
    def chance(self) -> float | None:
        """None too for a score that ignores the reference, such as the silhouette of k-means clusters."""
        known = [value for value in self.permuted if not math.isnan(value)]
        if self.value is None or all(math.isclose(value, self.value, abs_tol=1e-12) for value in known):
            return None
        return float(np.mean(known))

    def renumbered(self, rows: Array) -> "Estimate":
        """With samples that name the task's rows, where the metric saw only `rows` of them."""
        samples = [
            {key: int(rows[value]) if key in ("item", "other") else value for key, value in sample.items()}
            for sample in self.samples
        ]
        return replace(self, samples=samples) if samples else self


def measure(metric: Metric, sample: Any, *, n: int, coverage: float, condition: str | None) -> list[Estimate]:
    """One call of a metric. Whatever goes wrong in it becomes a score without a value."""
    common: Options = {"metric": metric.name, "condition": condition}
    try:
        if coverage < _LEAST_COVERAGE:
            raise Undefined(_too_few(coverage))
        result = metric.score(sample)
        scores = list(result) if isinstance(result, Iterable) else [Score(result)]
        return [Estimate(**vars(_settled(score, n, coverage)), **common) for score in scores]
    except Undefined as reason:
        return [Estimate(None, reason=str(reason), n=n, details={"coverage": coverage}, **common)]
    except Exception as error:
        return [Estimate(None, reason=Failure.of(error).reason, failed=True, **common)]


def _too_few(coverage: float) -> str:
    return f"only {coverage:.0%} of the items have vectors"


def _settled(score: Score, n: int, coverage: float) -> Score:
    coverage *= score.details.get("coverage", 1)  # a metric may have had to leave out more
    if coverage < _LEAST_COVERAGE:
        score = replace(score, value=None, reason=score.reason or _too_few(coverage))
    known = score.value is not None and math.isfinite(score.value)
    return replace(
        score,
        value=float(score.value or 0) if known else None,
        reason="" if known else score.reason or "the metric gave no finite value",
        n=n if score.n is None else score.n,
        details={**score.details, "coverage": coverage},
    )


def resample(
    score: Callable[[Draw], Mapping[_Place, Sequence[Estimate]]], schedule: Sequence[Draw]
) -> dict[_Place, list[Estimate]]:
    """Run `score` on every draw, and attach the other draws' values to those of the first, the whole."""
    whole = score(schedule[0])
    values: dict[tuple[Any, ...], float] = {}
    for draw in schedule[1:]:
        for place, estimates in score(draw).items():
            values |= {(place, each.key, draw): each.value for each in estimates if each.value is not None}

    def on(kind: str, place: _Place, estimate: Estimate) -> list[float]:
        key = estimate.key
        return [values.get((place, key, draw), math.nan) for draw in schedule if draw.kind == kind]

    return {
        place: [replace(e, halves=on("half", place, e), permuted=on("permuted", place, e)) for e in estimates]
        for place, estimates in whole.items()
    }


def combine(estimates: Sequence[Estimate], reduce: Callable[..., Array]) -> Estimate:
    """`reduce` (such as `np.mean`) of the estimates, draw by draw. It has no value if any of them has none."""
    if lacking := [estimate for estimate in estimates if estimate.value is None]:
        return max(lacking, key=lambda estimate: estimate.failed)
    least = [name for name in ("coverage", "effective_pairs") if all(name in e.details for e in estimates)]
    return replace(
        estimates[0],
        value=float(reduce([estimate.value for estimate in estimates], axis=0)),
        halves=reduce([estimate.halves for estimate in estimates], axis=0).tolist(),
        permuted=reduce([estimate.permuted for estimate in estimates], axis=0).tolist(),
        details={name: min(estimate.details[name] for estimate in estimates) for name in least},
        n=min(estimate.n or 0 for estimate in estimates),
        flag=next((estimate.flag for estimate in estimates if estimate.flag), ""),
        samples=(),
    )


def over_model_pairs(values: Mapping[tuple[str, str], float]) -> Options:
    """The mean over directed pairs of models, with the paper's SEM and a jackknife over models.

    Pairs share models, so the SEM, which takes them as independent, is too small.
    """
    models = sorted({model for pair in values for model in pair})
    directions = {
        pair: [values[each] for each in (pair, pair[::-1]) if each in values]
        for pair in itertools.combinations(models, 2)
    }
    pairs = {pair: np.mean(found) for pair, found in directions.items() if found}
    rests = [[value for pair, value in pairs.items() if model not in pair] for model in models]
    means = list(pairs.values())
    return {
        "mean": float(np.mean(means)),
        "sem": float(np.std(means, ddof=1) / math.sqrt(len(means))) if len(means) > 1 else None,
        "jackknife_se": (
            math.sqrt((len(models) - 1) * np.var([np.mean(rest) for rest in rests])) if all(rests) else None
        ),
        "models": len(models),
    }
