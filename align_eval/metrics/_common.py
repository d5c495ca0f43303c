"""What the metrics share: checking arrays, centring, standardising, correlating, and declaring a metric."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import (
    Array,
    Concepts,
    Invariance,
    Pair,
    Representation,
    Score,
    Traits,
    Undefined,
    UsageError,
)

NOISE = 1e-5
"""The relative difference that float32 inference leaves between two computations of one vector."""


@dataclass(frozen=True)
class Declared:
    """A function of a sample, as a `Metric`. Its docstring becomes the metric's."""

    name: str
    takes: type
    function: Callable[[Any], float | Iterable[Score]]
    invariances: Collection[Invariance] = ()
    traits: Traits = field(default_factory=Traits)

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.function.__doc__)

    def score(self, sample: Any, /) -> float | Iterable[Score]:
        return self.function(sample)


def as_matrix(vectors: ArrayLike) -> Array:
    matrix = np.asarray(vectors, dtype=np.float64)
    if matrix.ndim != 2:
        raise UsageError(f"Expected a matrix of items x width, but the shape is {matrix.shape}.")
    if not np.isfinite(matrix).all():
        raise UsageError("The vectors hold NaN or infinity.")
    return matrix


def as_pair(a: ArrayLike, b: ArrayLike, b_perturbed: ArrayLike | None = None) -> Pair:
    first, second = Representation(as_matrix(a)), Representation(as_matrix(b))
    if len(first.vectors) != len(second.vectors):
        raise UsageError(f"a has {len(first.vectors)} items and b has {len(second.vectors)}.")
    if b_perturbed is None:
        return Pair(first, second)
    perturbed = as_matrix(b_perturbed)
    if perturbed.shape != second.vectors.shape:
        raise UsageError(f"b has the shape {second.vectors.shape} and b_perturbed {perturbed.shape}.")
    return Pair(first, Representation(perturbed), b_intact=second)


def require_items(vectors: Array, least: int) -> None:
    if len(vectors) < least:
        raise Undefined(f"{len(vectors)} items are too few; this score needs {least}")


def require_variety(variance: float, mean: Array) -> None:
    if variance <= NOISE**2 * (mean @ mean):
        raise Undefined("all the vectors are the same, up to rounding")


def centred(vectors: Array) -> Array:
    """The vectors less their mean, in float64."""
    mean = vectors.mean(axis=0, dtype=np.float64)
    deviations = vectors - mean
    require_variety(np.vdot(deviations, deviations) / len(vectors), mean)
    return deviations


def standardiser(vectors: Array) -> tuple[Array, Array]:
    """Each dimension's mean and 1 / SD. A dimension that varies by rounding alone gets 0, which drops it."""
    mean, spread = vectors.mean(axis=0, dtype=np.float64), vectors.std(axis=0, dtype=np.float64)
    varies = spread > NOISE * np.maximum(np.abs(mean), np.median(np.abs(mean)))
    if not varies.any():
        raise Undefined("all the vectors are the same, up to rounding")
    return mean, np.divide(1, spread, out=np.zeros_like(spread), where=varies)


def unit_length(vectors: Array) -> Array:
    vectors = vectors.astype(np.float64, copy=False)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    if (lengths == 0).any():
        raise Undefined("a vector is zero, so it has no direction")
    return vectors / lengths


def pearson(x: Array, y: Array) -> float:
    """The correlation over all entries."""
    x, y = x.ravel() - x.mean(), y.ravel() - y.mean()
    if not (scale := np.linalg.norm(x) * np.linalg.norm(y)):
        raise Undefined("one side of the correlation is constant")
    return float(np.clip(x @ y / scale, -1, 1))


def average_ranks(values: Array) -> Array:
    """As `scipy.stats.rankdata`, whose import would double the start-up time of a run."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[which]


def rank_agreement(x: Array, y: Array) -> list[float]:
    """Each item's part in Spearman's rho, which is their mean: 1 - (z_x - z_y)^2 / 2 of the standardised ranks."""
    known, values = np.isfinite(x) & np.isfinite(y), np.full(len(x), np.nan)
    u, v = average_ranks(x[known]), average_ranks(y[known].round(12))
    if known.any() and u.std() and v.std():
        values[known] = 1 - ((u - u.mean()) / u.std() - (v - v.mean()) / v.std()) ** 2 / 2
    return values.tolist()


def under_protocol(sample: Concepts) -> Concepts:
    """The sample with the vectors that clustering, typicality and L work on.

    In a decoder a few huge dimensions would decide every distance. So if the protocol standardises, each
    dimension is standardised over the task's words, and each vector then gets unit length. The categories'
    names and the halves take their mean and scale from all the words.
    """
    if not sample.unit_length:
        return sample
    whole, _ = sample.items.source or (sample.items, None)
    mean, scale = whole.derive(_mean_and_scale)
    return replace(sample, items=sample.items.derive(_standardised), names=(sample.names - mean) * scale)


def _mean_and_scale(words: Representation) -> tuple[Array, Array]:
    return standardiser(words.vectors)


def _standardised(words: Representation) -> Representation:
    if words.source:
        whole, rows = words.source
        return whole.derive(_standardised).subset(rows)
    mean, scale = words.derive(_mean_and_scale)
    return Representation(unit_length((words.vectors - mean) * scale))
