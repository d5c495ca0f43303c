"""Confidence intervals and chance levels, for any metric. docs/statistics.md gives the reasons.

A metric is run again on each draw. Its results make an `Estimate`, and because every model meets the same
draws, a mean, a difference or a maximum of estimates is taken draw by draw and has an interval too.
"""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from align_eval._intervals import margin_of_error
from align_eval._results.record import MeanOverPairs
from align_eval.core import Array, Judgements, Layer, Main, Metric, Options, Score, Traits, Undefined
from align_eval.harness._jobs import Failure

_LEAST_COVERAGE = 0.5


class ScoreKey(NamedTuple):
    """What tells the scores of one comparison apart."""

    metric: str
    condition: str | None
    params: str = "{}"
    """As JSON. Where a whole metric is undefined, its one score has no params."""


class Peak(NamedTuple):
    """The layer that was chosen for a score, and what is known of that choice."""

    layer: Layer
    cross_fitted: bool = False
    held_out: float | None = None
    """The score if the layer is chosen on one half of the units, and scored on the other."""
    selection_bias: float | None = None


class Drop(NamedTuple):
    """How far a perturbed score lies below the intact one."""

    value: float
    interval: tuple[float, float] | tuple[None, None]


@dataclass(frozen=True, kw_only=True)
class Estimate(Score):
    """A score, with its values on the halves and permutations, which are NaN where it had none.

    Its `details` are the metric's own. What the harness learns of the score has fields.
    """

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
    from_influence: bool = False
    """Whether its values on halves were worked out from the units' influence, and not by running the metric."""
    failed_draw: str = ""
    """What the metric raised on a half or a permutation, if anything."""
    covered: str | None = None
    """A digest of which units were scored, if not all were."""
    peak: Peak | None = None
    drop: Drop | None = None

    @property
    def key(self) -> ScoreKey:
        params = json.dumps(self.params, sort_keys=True) if self.params else "{}"
        return ScoreKey(self.metric, self.condition, params)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.value is None or (margin := margin_of_error(self.halves)) is None:
            return None, None
        return self.value - margin, self.value + margin

    @property
    def chance(self) -> float | None:
        """It is None for a score that ignores the reference, such as the silhouette of k-means clusters."""
        if self.value is None or self.known_chance is not None:
            return None if self.value is None else self.known_chance
        known = [value for value in self.permuted if not math.isnan(value)]
        if all(math.isclose(value, self.value, abs_tol=1e-12) for value in known):
            return None
        return float(np.mean(known))

    def is_named_by(self, main: Main) -> bool:
        """Where a whole metric is undefined, its one score stands for the main setting too."""
        has_params = self.params == main.params or (self.value is None and not self.params)
        return has_params and (self.metric, self.condition) == (main.metric, main.condition)

    def renumbered(self, rows: Array) -> "Estimate":
        """A copy whose per-item results name the task's units, where the metric saw only `rows` of them."""
        samples = [
            {key: int(rows[value]) if key in ("item", "other") else value for key, value in sample.items()}
            for sample in self.samples
        ]
        return replace(self, samples=samples) if samples else self


# From a sample to estimates.


@dataclass(frozen=True)
class NoSample:
    """Why a metric has nothing to score: the score is undefined there, or something failed."""

    reason: str
    failed: bool = False

    @classmethod
    def of(cls, error: Exception) -> "NoSample":
        return cls(str(error)) if isinstance(error, Undefined) else cls(Failure.of(error).reason, failed=True)


def sample_or_why_not(make: Callable[[], object], coverage: float, needs: str) -> object:
    """The sample that `make` gives, or else a `NoSample`. `needs` is what the part asks of a model."""
    if coverage < _LEAST_COVERAGE:
        return NoSample(f"{_too_few(coverage)}; the task needs {needs}" if needs else _too_few(coverage))
    try:
        return make()
    except Exception as error:
        return NoSample.of(error)


def measure(
    metric: Metric, sample: object, *, n: int, coverage: float, condition: str | None
) -> list[Estimate]:
    """Call a metric once. Whatever goes wrong becomes a score without a value."""
    common: Options = {"metric": metric.name, "condition": condition}
    if not isinstance(sample, NoSample):
        try:
            result = metric.score(sample)
            scores = list(result) if isinstance(result, Iterable) else [Score(result)]
            chance = Traits.of(metric).chance
            return [
                Estimate(**_checked(score, n, coverage), **common, known_chance=chance) for score in scores
            ]
        except Exception as error:
            sample = NoSample.of(error)
    if sample.failed:
        return [Estimate(None, reason=sample.reason, failed=True, **common)]
    return [Estimate(None, reason=sample.reason, n=n, coverage=coverage, **common)]


def _too_few(coverage: float) -> str:
    return f"only {coverage:.0%} of the items have vectors"


def _checked(score: Score, n: int, coverage: float) -> Options:
    """The score's fields, without a value unless that is finite and rests on enough of the items."""
    coverage *= score.coverage
    enough = coverage >= _LEAST_COVERAGE
    known = enough and score.value is not None and math.isfinite(score.value)
    why = score.reason or ("the metric gave no finite value" if enough else _too_few(coverage))
    return vars(score) | {
        "value": float(score.value or 0) if known else None,
        "reason": "" if known else why,
        "n": n if score.n is None else score.n,
        "coverage": coverage,
        "details": dict(score.details),
    }


# Estimates that are made of others.


def combine(estimates: Sequence[Estimate], reduce: Callable[..., Array]) -> Estimate:
    """`reduce` (such as `np.mean`) of the estimates, draw by draw. It has no value if any of them has none."""
    if lacking := [estimate for estimate in estimates if estimate.value is None]:
        return max(lacking, key=lambda estimate: estimate.failed)
    least = min(estimates, key=lambda estimate: estimate.coverage)
    return replace(
        estimates[0],
        value=float(reduce([estimate.value for estimate in estimates], axis=0)),
        halves=reduce([estimate.halves for estimate in estimates], axis=0).tolist(),
        permuted=reduce([estimate.permuted for estimate in estimates], axis=0).tolist(),
        coverage=least.coverage,
        covered=least.covered,
        n=min(estimate.n or 0 for estimate in estimates),
        flag=next((estimate.flag for estimate in estimates if estimate.flag), ""),
        failed_draw=max(estimate.failed_draw for estimate in estimates),
        details={},
        samples=(),
        inner={},
        choosing={},
        drop=None,
    )


def mean_of(estimates: Sequence[Estimate], traits: Traits) -> Estimate:
    """The mean of one metric's estimates, with those of its details that it says how to combine."""
    mean = combine(estimates, np.mean)
    if mean.value is None:
        return mean
    details = {
        name: reduce([estimate.details[name] for estimate in estimates])
        for name, reduce in traits.combine_details.items()
        if all(name in estimate.details for estimate in estimates)
    }
    return replace(mean, details=details)


def over_references(
    by_reference: Sequence[Sequence[Estimate]], traits: Mapping[str, Traits]
) -> list[Estimate]:
    """The mean of each score. It has no value if any reference lacks one."""
    tables = [{estimate.key: estimate for estimate in estimates} for estimates in by_reference]
    means = []
    for key, estimate in {key: estimate for table in tables for key, estimate in table.items()}.items():
        terms = [table.get(key) or table.get(ScoreKey(key.metric, key.condition)) for table in tables]
        if all(terms):
            mean = mean_of([term for term in terms if term], traits[key.metric])
            means.append(replace(mean, params=estimate.params))
    return means


def with_drops(estimates: Sequence[Estimate], data: Judgements) -> list[Estimate]:
    """The estimates, each perturbed one with its drop from the intact one."""
    table = {estimate.key: estimate for estimate in estimates}

    def with_drop(estimate: Estimate) -> Estimate:
        if not (intact := data.intact(estimate.condition)):
            return estimate
        baseline = table.get(
            ScoreKey(estimate.baseline or estimate.metric, intact.condition, estimate.key.params)
        )
        if not baseline or (drop := combine([baseline, estimate], np.subtract.reduce)).value is None:
            return estimate
        return replace(estimate, drop=Drop(drop.value, drop.interval))

    return [with_drop(estimate) for estimate in estimates]


def over_model_pairs(values: Mapping[tuple[str, str], float]) -> MeanOverPairs:
    """The mean over directed pairs of models, with the standard error over pairs and a jackknife over models.

    Pairs share models, so that standard error, which takes them as independent, is too small.
    """
    models = sorted({model for pair in values for model in pair})
    directions = {
        pair: [values[direction] for direction in (pair, pair[::-1]) if direction in values]
        for pair in itertools.combinations(models, 2)
    }
    pairs = {pair: np.mean(scores) for pair, scores in directions.items() if scores}
    rests = [[value for pair, value in pairs.items() if model not in pair] for model in models]
    means = list(pairs.values())
    return MeanOverPairs(
        mean=float(np.mean(means)),
        sem=float(np.std(means, ddof=1) / math.sqrt(len(means))) if len(means) > 1 else None,
        jackknife_se=(
            math.sqrt((len(models) - 1) * np.var([np.mean(rest) for rest in rests])) if all(rests) else None
        ),
        models=len(models),
    )
