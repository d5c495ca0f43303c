"""Pairs of words or texts, with people's ratings of how similar they are."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np

from align_eval.core import (
    Array,
    Design,
    Protocol,
    Representation,
    Similarities,
    Stimulus,
    Undefined,
    UsageError,
)
from align_eval.tasks._kinds import ceilings
from align_eval.tasks._kinds.comparisons import Comparisons, ComparisonSet
from align_eval.tasks._kinds.items import Item


@dataclass(frozen=True)
class Ratings(Comparisons):
    """Pairs of words or texts, one row for each rating. `similarity_rho` scores them.

    A pair is unordered, and one that is listed again gets its mean rating. With `participants`, the noise
    ceiling is computed from the ratings, unless `ceilings` gives it.
    """

    pairs: Sequence[Sequence[Item]]
    ratings: Sequence[float]
    """Higher is more similar."""
    _: KW_ONLY
    conditions: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The rows of each condition, if there are several."""

    def under(self, protocol: str, limit: int | None) -> "RatingSet":
        ratings = np.asarray(self.ratings, float)
        if ratings.shape != (len(self.pairs),) or not np.isfinite(ratings).all():
            raise UsageError("Every pair needs one rating, which is a finite number.")
        rows, _, pairs, fields = self._merge(self.pairs, 2, Protocol(protocol), limit)
        conditions: dict[str | None, Array] = {
            name: np.unique(pairs[np.isin(rows, listed)]) for name, listed in self.conditions.items()
        }
        ratings, ceiling = ratings[rows], None
        if len(self.participants):
            # Each person counts once, however often they rated a pair.
            people = np.unique(np.array(self.participants)[rows], return_inverse=True)[1]
            cells, cell = np.unique(np.column_stack([pairs, people]), axis=0, return_inverse=True)
            ratings, pairs = _means(cell.ravel(), ratings), cells[:, 0]
            if "similarity_rho" not in self.ceilings:
                ceiling = ceilings.of_ratings(cells, ratings)
        means = _means(pairs, ratings)
        if not np.ptp(means):
            raise UsageError("All the pairs have the same mean rating, so nothing can correlate with them.")
        fields["conditions"] = conditions or {None: np.arange(len(means))}
        return RatingSet(answers=means, ceilings=self._ceilings_with("similarity_rho", ceiling), **fields)


def _means(groups: Array, values: Array) -> Array:
    # Rounded, so that equal means stay tied in whatever order they were summed.
    return np.array([float(f"{mean:z.12g}") for mean in np.bincount(groups, values) / np.bincount(groups)])


class RatingSet(ComparisonSet):
    """Distinct pairs, whose answers are their mean ratings."""

    takes = Similarities

    def without_context(self) -> list[Stimulus]:
        """Where one word is compared in two texts, only the whole texts can tell its senses apart."""
        if len(self._one_word_twice.shown):
            return [Stimulus(item.text) for item in self.items]
        return self.stimuli()

    def _sample(self, items: Representation, rows: Array, answers: Array, explain: bool) -> Similarities:
        if items.derive(_ignores_context, self._one_word_twice):
            raise Undefined("the model gives a word the same vector in every context")
        return Similarities(items=items, design=self.design, rows=rows, ratings=answers, explain=explain)

    @cached_property
    def _one_word_twice(self) -> Design:
        """The pairs that show one word in two contexts."""
        words = np.array([item.target if item.span else "" for item in self.items])
        first, second = self.design.shown.T
        return Design(
            self.design.shown[(first != second) & (words[first] == words[second]) & (words[first] != "")]
        )


def _ignores_context(model: Representation, pairs: Design) -> bool:
    """Whether most pairs have equal vectors. A few may differ, where a word that starts a text has other tokens."""
    first, second = model.vectors[pairs.shown.T]
    gaps = np.linalg.norm(first - second, axis=1) / np.linalg.norm(first, axis=1)
    return bool((gaps <= 1e-5).sum() > (gaps > 1e-5).sum())
