"""Intervals and chance levels, for any metric. docs/statistics.md gives the reasons.

A metric is run again on each draw. Its results make an `Estimate`, and because every model meets the same
draws, a mean, a difference or a maximum of estimates is taken draw by draw and has an interval too.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from align_eval._intervals import margin_of_error
from align_eval._results.record import own_details
from align_eval.core import Array, Metric, Options, Score, Traits, Undefined
from align_eval.harness._failure import Failure

_LEAST_COVERAGE = 0.5


@dataclass(frozen=True, kw_only=True)
class Estimate(Score):
    """A score, with its values on the halves and permutations; NaN where it had none."""

    metric: str
    condition: str | None = None
    failed: bool = False
    halves: Sequence[float] = ()
    permuted: Sequence[float] = ()
    known_chance: float | None = None
    inner: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    """For cross-fitting: by kind of draw, each draw's values on the halves of its own units."""
    choosing: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    """The same for the values by which those halves choose a layer, if they are others."""
    failed_draw: str = ""
    """What the metric raised on a half or a permutation, if anything."""

    @property
    def key(self) -> tuple[str, str | None, str]:
        return self.metric, self.condition, json.dumps(self.params, sort_keys=True) if self.params else "{}"

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.value is None or (margin := margin_of_error(self.halves)) is None:
            return None, None
        return self.value - margin, self.value + margin

    @property
    def chance(self) -> float | None:
        """None too for a score that ignores the reference, such as the silhouette of k-means clusters."""
        if self.value is None or self.known_chance is not None:
            return None if self.value is None else self.known_chance
        known = [value for value in self.permuted if not math.isnan(value)]
        if all(math.isclose(value, self.value, abs_tol=1e-12) for value in known):
            return None
        return float(np.mean(known))

    def renumbered(self, rows: Array) -> "Estimate":
        """With samples that name the task's units, where the metric saw only `rows` of them."""
        samples = [
            {key: int(rows[value]) if key in ("item", "other") else value for key, value in sample.items()}
            for sample in self.samples
        ]
        return replace(self, samples=samples) if samples else self


def drawn(make: Callable[[], object], coverage: float, needs: str = "") -> object:
    """The sample that `make` gives, or else the exception that stands for it."""
    try:
        if coverage < _LEAST_COVERAGE:
            return Undefined(_too_few(coverage) + f"; the task needs {needs}" * bool(needs))
        return make()
    except Exception as error:
        return error


def measure(
    metric: Metric, sample: object, *, n: int, coverage: float, condition: str | None
) -> list[Estimate]:
    """One call of a metric on what `drawn` gave. Whatever goes wrong becomes a score without a value."""
    common: Options = {"metric": metric.name, "condition": condition}
    try:
        if isinstance(sample, Exception):
            raise sample
        result = metric.score(sample)
        scores = list(result) if isinstance(result, Iterable) else [Score(result)]
        chance = Traits.of(metric).chance
        return [Estimate(**_settled(score, n, coverage), **common, known_chance=chance) for score in scores]
    except Undefined as reason:
        return [Estimate(None, reason=str(reason), n=n, coverage=coverage, **common)]
    except Exception as error:
        return [Estimate(None, reason=Failure.of(error).reason, failed=True, **common)]


def _too_few(coverage: float) -> str:
    return f"only {coverage:.0%} of the items have vectors"


def _settled(score: Score, n: int, coverage: float) -> Options:
    coverage *= score.coverage
    enough = coverage >= _LEAST_COVERAGE
    known = enough and score.value is not None and math.isfinite(score.value)
    why = score.reason or ("the metric gave no finite value" if enough else _too_few(coverage))
    return vars(score) | {
        "value": float(score.value or 0) if known else None,
        "reason": "" if known else why,
        "n": n if score.n is None else score.n,
        "coverage": coverage,
        "details": own_details(score.details),
    }


def combine(estimates: Sequence[Estimate], reduce: Callable[..., Array]) -> Estimate:
    """`reduce` (such as `np.mean`) of the estimates, draw by draw. It has no value if any of them has none."""
    if lacking := [estimate for estimate in estimates if estimate.value is None]:
        return max(lacking, key=lambda estimate: estimate.failed)
    least = min(estimates, key=lambda estimate: estimate.coverage)
    details = {"covered": least.details["covered"]} if "covered" in least.details else {}
    if all("effective_pairs" in estimate.details for estimate in estimates):
        details["effective_pairs"] = min(estimate.details["effective_pairs"] for estimate in estimates)
    return replace(
        estimates[0],
        value=float(reduce([estimate.value for estimate in estimates], axis=0)),
        halves=reduce([estimate.halves for estimate in estimates], axis=0).tolist(),
        permuted=reduce([estimate.permuted for estimate in estimates], axis=0).tolist(),
        details=details,
        coverage=least.coverage,
        n=min(estimate.n or 0 for estimate in estimates),
        flag=next((estimate.flag for estimate in estimates if estimate.flag), ""),
        failed_draw=max(estimate.failed_draw for estimate in estimates),
        samples=(),
        inner={},
        choosing={},
    )
