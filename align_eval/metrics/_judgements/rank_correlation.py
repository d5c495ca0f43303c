"""Spearman's correlation, plain and partial, with each row's influence on it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from align_eval.core import Array, Undefined

_NOTHING_LEFT = 1e-9
"""The share of a variable's variance under which covariates explain it all, up to rounding."""


class Ranks:
    """The average ranks of some values, less their mean."""

    def __init__(self, values: Array) -> None:
        order, ordered = _sorted(values)
        starts = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        self._levels = np.empty(len(values), np.int32)
        """Each value's place among the distinct ones."""
        self._levels[order] = np.cumsum(starts, dtype=np.int32) - 1
        edges = np.append(np.flatnonzero(starts), len(values))
        self.centred = ((edges[:-1] + edges[1:] - len(values)) / 2).take(self._levels)

    def influence(self, gradient: Array) -> Array:
        """What each row does to a score by raising the ranks above its own, given the score's slope in each rank."""
        by_level = np.bincount(self._levels, gradient)
        return (by_level / 2 - np.cumsum(by_level)).take(self._levels)


def _sorted(values: Array) -> tuple[Array, Array]:
    """The order that sorts the values, and the values in it."""
    bits = len(values).bit_length()
    if values.dtype == np.int64 and int(np.abs(values).max()).bit_length() + bits < 64:
        # Sorting numbers that carry their positions in the low bits is several times faster than `argsort`.
        packed = values << bits | np.arange(len(values))
        packed.sort()
        return packed & (2**bits - 1), packed >> bits
    order = np.argsort(values)
    return order, values[order]


Variable: TypeAlias = Mapping[Ranks, float]
"""A weighted sum of ranked columns."""


class Correlation:
    """Pearson's correlation of two variables. `fitted` counts the covariates that were regressed on."""

    def __init__(self, x: Variable, y: Variable, fitted: int = 0) -> None:
        self._variables, self._fitted = (x, y), fitted
        self._x, self._y = _values(x), _values(y)
        self._lengths = float(np.linalg.norm(self._x)), float(np.linalg.norm(self._y))
        if not all(self._lengths):
            raise Undefined("one side of the correlation is constant")
        self._x /= self._lengths[0]
        self._y /= self._lengths[1]
        self.value = float(np.clip(self._x @ self._y, -1, 1))

    def by_row(self) -> Array:
        """Each row's part in the correlation, which is their mean: 1 - (z_x - z_y)^2 / 2."""
        return 1 - (self._x - self._y) ** 2 * (len(self._x) / 2)

    def influence(self) -> Array:
        """The derivative of the correlation by each row's weight, through the sums and through the ranks."""
        x, y, n = self._x, self._y, len(self._x)
        slopes = y - self.value * x, x - self.value * y
        total = (x * slopes[0] + y * slopes[1]) / 2
        for variable, slope, length in zip(self._variables, slopes, self._lengths, strict=True):
            for ranks, weight in variable.items():
                total += weight / length * ranks.influence(slope)
        total -= total.mean()
        # Residuals vary less than the errors that they stand for.
        return total * math.sqrt((n - 1) / (n - 1 - self._fitted)) if self._fitted else total


def _values(variable: Variable) -> Array:
    first, *others = variable
    total = variable[first] * first.centred
    for ranks in others:
        total += variable[ranks] * ranks.centred
    return total


class RankedRatings:
    """Ratings and their covariates (rows x covariates), ranked once for all that is correlated with them."""

    def __init__(self, ratings: Array, covariates: Array | None) -> None:
        if len(ratings) < 3:
            raise Undefined(f"{len(ratings)} pairs are too few; this score needs 3")
        self._ratings = Ranks(ratings)
        self._covariates: Sequence[Ranks] = [] if covariates is None else [*map(Ranks, covariates.T)]

    def plain(self, other: Ranks) -> Correlation:
        return Correlation({other: 1}, {self._ratings: 1})

    def partial(self, other: Ranks) -> Correlation:
        """The correlation of what is left of both, once the covariates are regressed out."""
        rests = self._rest(other, "similarities"), self._rest(self._ratings, "ratings")
        return Correlation(*rests, fitted=self._regression[1])

    def explained(self) -> tuple[float, Correlation]:
        """The multiple correlation of the ratings with the covariates: adjusted for their number, and as it is."""
        fitted, n = self._regression[1], len(self._ratings.centred)
        fit = Correlation(self._fit(self._ratings)[0], {self._ratings: 1}, fitted)
        return math.sqrt(max(1 - (1 - fit.value**2) * (n - 1) / (n - 1 - fitted), 0)), fit

    @cached_property
    def _regression(self) -> tuple[Array, int]:
        """The pseudo-inverse of the covariates' cross-products, and how many of them are independent."""
        products = np.array([[a.centred @ b.centred for a in self._covariates] for b in self._covariates])
        independent = int(np.linalg.matrix_rank(products, rtol=1e-12, hermitian=True))
        if (n := len(self._ratings.centred)) < independent + 3:
            raise Undefined(f"{n} pairs are too few for {independent} covariates")
        return np.linalg.pinv(products, rtol=1e-12, hermitian=True), independent

    def _fit(self, ranks: Ranks) -> tuple[Variable, float]:
        """The least-squares fit from the covariates, and its sum of squares."""
        products = np.array([covariate.centred @ ranks.centred for covariate in self._covariates])
        weights = self._regression[0] @ products
        return dict(zip(self._covariates, weights.tolist(), strict=True)), float(weights @ products)

    def _rest(self, ranks: Ranks, name: str) -> Variable:
        fit, explained = self._fit(ranks)
        if explained >= (1 - _NOTHING_LEFT) * (ranks.centred @ ranks.centred):
            raise Undefined(f"the covariates leave nothing of the {name} to explain")
        return {ranks: 1} | {covariate: -weight for covariate, weight in fit.items()}
