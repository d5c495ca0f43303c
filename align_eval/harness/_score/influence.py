"""A score's values on the draws, where its units are not independent: pairs that share a word, say.

The interval is for a new draw of the words. Halves of the pairs would understate its error. Halves of the words
overstate it, since each keeps only a quarter of the pairs. So the metric is not run again. It gives each pair's
influence on the score, from which the error follows, and the halves are made to have just that error. They still
follow the same splits of the words for every model, so paired tests and means can be taken from them.

Here a "word" is whatever `Part.rests_on` numbers. docs/statistics.md has the formulas and their coverage.
"""

import math
from collections.abc import Sequence

import numpy as np

from align_eval._intervals import standard_error, t_value
from align_eval.core import Array
from align_eval.harness._score.draws import PlannedDraw

_LEAST_IN_A_HALF = 10
_MOST_SHARING = 0.5


class SharedWords:
    """The words of the units that a model is scored on, and how the draws split them."""

    def __init__(self, rests_on: Array, rows: Array, draws: Sequence[PlannedDraw], seed: int) -> None:
        self._words = int(rests_on.max()) + 1
        self._draws = [draw for draw in draws if draw.follows_from_influence]
        self._masks = np.array([draw.mask(self._words, seed) for draw in self._draws])
        self._halves = [
            at for at, draw in enumerate(self._draws) if draw.kind == "half" and not draw.is_inner
        ]

        # A word counts once in a unit. Its repeats get a number of their own, which every half holds.
        self._columns = np.ascontiguousarray(rests_on[rows].T, np.int32)
        for at in range(1, len(self._columns)):
            self._columns[at, (self._columns[:at] == self._columns[at]).any(axis=0)] = self._words
        self._sizes = (self._columns < self._words).sum(axis=0, dtype=np.uint8)
        self._uses = self._by_word(np.ones(len(rows)))

        inner = [at for at, draw in enumerate(self._draws) if draw.kind == "whole"]
        self._within = {at: self._units_within(self._masks[at]) for at in inner}
        if any(len(units) < _LEAST_IN_A_HALF for units, _ in self._within.values()):
            self._within = {}

    def values(self, value: float, influence: Array) -> dict[PlannedDraw, float]:
        """The score on each draw. `influence` has an entry for each of the rows, and sums to 0."""
        by_word = self._by_word(influence)
        variance = self._variance(influence, by_word)
        by_word -= self._uses * (by_word.sum() / self._uses.sum())
        shares = [0.25 if draw.kind == "half" and draw.is_inner else 0.5 for draw in self._draws]
        changes = self._masks @ by_word / shares

        total = float(by_word @ by_word)
        scales = np.full(len(changes), math.sqrt(variance / total) if total else 0.0)
        if found := standard_error(changes[self._halves]):
            error, splits = found
            scale = math.sqrt(variance) * self._for_few_words(splits) / error if error else 0.0
            scales[[draw.kind == "half" for draw in self._draws]] = scale
        changes *= scales

        # The layer is chosen on units that share no word with those on which it is scored.
        for at, (units, weights) in self._within.items():
            changes[at] = len(influence) * np.average(influence[units], weights=weights)
        return dict(zip(self._draws, (value + changes).tolist(), strict=True))

    def _by_word(self, values: Array) -> Array:
        """The sum over the units that hold each word."""
        return np.sum([np.bincount(column, values, self._words + 1) for column in self._columns], axis=0)[:-1]

    def _units_within(self, half: Array) -> tuple[Array, Array]:
        """The units whose words all lie in the half, and the inverse of each one's chance to do so."""
        held = np.append(half, True)
        units = np.flatnonzero(np.logical_and.reduce([held.take(column) for column in self._columns]))
        return units.astype(np.int32), np.exp2(self._sizes[units], dtype=np.float32)

    def _variance(self, influence: Array, by_word: Array) -> float:
        """The cluster-robust variance: the sum of the products of the influences of any units that share a word.

        It is never less than if the units were independent.
        """
        independent = influence @ influence
        shared = by_word @ by_word - np.einsum("i,i,i->", influence, influence, self._sizes) + independent
        # Influences sum to 0, which hides as much of the variance as is the share of products that are kept.
        kept = (self._uses @ self._uses - self._uses.sum() + len(influence)) / len(influence) ** 2
        return float(max(shared / (1 - min(kept, _MOST_SHARING)), independent))

    def _for_few_words(self, splits: int) -> float:
        """How much wider the interval must be if the words give fewer degrees of freedom than the splits do."""
        squares = self._uses**2
        freedom = squares.sum() ** 2 / (squares @ squares) - 1  # by Satterthwaite
        return max(t_value(max(freedom, 1), 0.95) / t_value(splits, 0.95), 1.0)
