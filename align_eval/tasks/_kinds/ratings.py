"""Pairs of words or texts, with people's ratings of how similar they are."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

import numpy as np

from align_eval._surface import SURFACE_FORM, pair_covariates
from align_eval._words import words
from align_eval.core import (
    Array,
    Ceiling,
    Covariates,
    Design,
    Protocol,
    Representation,
    Similarities,
    Stimulus,
    Undefined,
    UsageError,
)
from align_eval.core._base import digest
from align_eval.tasks._kinds import ceilings
from align_eval.tasks._kinds.comparisons import Comparisons, ComparisonSet
from align_eval.tasks._kinds.items import Item, require_a_row_each

_WITH_SURFACE_FORM = range(30, 500_001)
"""How many pairs of texts get covariates unasked. Fewer are too few to fit them, and more would take long."""


@dataclass(frozen=True)
class Ratings(Comparisons):
    """Pairs of words or texts, one row for each rating. `similarity_rho` scores them.

    A pair is unordered, and one that is listed again gets its mean rating. With `participants`, the noise
    ceiling is computed from the ratings, unless `ceilings` gives it.
    """

    pairs: Sequence[Sequence[Item]] | Array
    ratings: Sequence[float] | Array
    """Higher is more similar."""
    _: KW_ONLY
    conditions: Mapping[str | None, Sequence[int]] = field(default_factory=dict)
    """The rows of each condition, if there are several. That of `None` gives the scores without a condition."""
    covariates: Covariates | None = None
    """They have a row for each rating. Pairs of an item with itself are then left out.

    Without them, whole texts get those of their surface form, and the plain score stays the main one.
    """

    def under(self, protocol: str, limit: int | None) -> "RatingSet":
        ratings = np.asarray(self.ratings, float)
        if ratings.shape != (len(self.pairs),) or not np.isfinite(ratings).all():
            raise UsageError("Every pair needs one rating, which is a finite number.")
        require_a_row_each(self.covariates, len(ratings))
        rows, _, pairs, fields = self._merge(self.pairs, 2, Protocol(protocol), limit, not self.covariates)
        means, ceiling = self._mean_ratings(rows, pairs, ratings[rows])
        if not np.ptp(means):
            raise UsageError("All the pairs have the same mean rating, so nothing can correlate with them.")
        covariates = self._covariates(rows, pairs, fields["items"], fields["design"].shown)
        fields["design"] = replace(fields["design"], covariates=covariates)
        conditions = {
            name: np.unique(pairs[np.isin(rows, listed)]) for name, listed in self.conditions.items()
        }
        return RatingSet(
            answers=means,
            conditions=conditions or {None: np.arange(len(means))},
            ceilings=self._ceilings_with("similarity_rho", ceiling),
            given_covariates=covariates.digest() if covariates and self.covariates else "",
            **fields,
        )

    def _mean_ratings(self, rows: Array, pairs: Array, ratings: Array) -> tuple[Array, Ceiling | None]:
        """Each pair's mean, in which a person counts once however often they rated it, and the noise ceiling."""
        if not len(self.participants):
            return _means(pairs, ratings), None
        people = self._people(rows)
        cells, cell = np.unique(pairs * (people.max() + 1) + people, return_inverse=True)
        ratings, (pairs, people) = _means(cell, ratings), np.divmod(cells, people.max() + 1)
        given = "similarity_rho" in self.ceilings
        return _means(pairs, ratings), None if given else ceilings.of_ratings(pairs, people, ratings)

    def _covariates(
        self, rows: Array, pairs: Array, items: Sequence[Stimulus], shown: Array
    ) -> Covariates | None:
        """Those of each distinct pair."""
        if self.covariates:
            means = [_means(pairs, column[rows]) for column in self.covariates.values.T]
            return replace(self.covariates, values=np.column_stack(means))
        if self.readout or len(shown) not in _WITH_SURFACE_FORM or any(item.span for item in items):
            return None
        texts = [item.text for item in items]
        if 2 * sum(len(words(text)) > 1 for text in texts) <= len(texts):  # single words, or names of files
            return None
        return replace(surface_covariates(texts, shown), main=False)


def surface_covariates(texts: Sequence[str], pairs: Array) -> Covariates:
    """Those of each pair of positions in `texts`, which may repeat a text or hold one that no pair has."""
    used, places = np.unique(pairs, return_inverse=True)
    number = {text: at for at, text in enumerate(sorted({texts[at] for at in used}))}
    renumbered = np.array([number[texts[at]] for at in used])[places].reshape(-1, 2)
    return Covariates(pair_covariates(list(number), renumbered), SURFACE_FORM)


def _means(groups: Array, values: Array) -> Array:
    """Rounded to 12 digits, so that equal means stay tied in whatever order they were summed."""
    means = np.bincount(groups, values) / np.bincount(groups)
    scale = 10 ** (11 - np.floor(np.log10(np.maximum(np.abs(means), 1e-290))))
    return np.rint(means * scale) / scale


@dataclass(frozen=True, kw_only=True)
class RatingSet(ComparisonSet):
    """Distinct pairs, whose answers are their mean ratings."""

    given_covariates: str = ""
    """Their digest. Those that follow from the texts have none, so they keep no results from being compared."""

    takes = Similarities

    @property
    def _working(self) -> int:
        return 160 + 12 * self.design.covariates.values.shape[1] if self.design.covariates else 160

    def digest(self) -> str:
        return digest([super().digest(), self.given_covariates])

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
        if not any(item.span for item in self.items):
            return Design(self.design.shown[:0])
        marked = np.array([bool(item.span) for item in self.items])
        word = np.unique([item.target for item in self.items], return_inverse=True)[1]
        first, second = self.design.shown.T
        return Design(
            self.design.shown[
                (first != second) & (word[first] == word[second]) & marked[first] & marked[second]
            ]
        )


def _ignores_context(model: Representation, pairs: Design) -> bool:
    """Whether most pairs have equal vectors. A few may differ, where a word that starts a text has other tokens."""
    first, second = model.vectors[pairs.shown.T]
    gaps = np.linalg.norm(first - second, axis=1) / np.linalg.norm(first, axis=1)
    return bool((gaps <= 1e-5).sum() > (gaps > 1e-5).sum())
