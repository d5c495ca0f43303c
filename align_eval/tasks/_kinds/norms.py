"""Words in categories, with people's ratings of how typical they are."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from align_eval.core import (
    Array,
    Concepts,
    Draw,
    Footprint,
    Metric,
    Options,
    Part,
    Protocol,
    Readout,
    Representation,
    Stimulus,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.tasks._kinds.items import ItemData, ItemSet, spelled


@dataclass(frozen=True)
class Norms(ItemData):
    """Words in categories, one row for each membership."""

    items: Sequence[str]
    categories: Sequence[str]
    typicality: Sequence[float] | None = None
    """Higher is more typical. NaN marks a row with no rating."""
    _: KW_ONLY
    readouts: Mapping[str | None, Readout] = field(default_factory=lambda: {None: Readout()})
    """The readout of each condition. The main scores come from condition `None`."""
    keep_last: bool = False
    """Under `paper`, an item that is listed twice keeps only its last row."""

    def under(self, protocol: str, limit: int | None) -> "ConceptSet":
        protocol = Protocol(protocol)
        items, groups = (
            [spelled(text, protocol, self.keep_case) for text in column]
            for column in (self.items, self.categories)
        )
        ratings = [math.nan] * len(items) if self.typicality is None else list(self.typicality)
        if not len(items) == len(groups) == len(ratings) or not all(items) or not all(groups):
            raise UsageError("Every row needs an item, a category and, if any has one, a typicality.")
        rows = list(range(len(items)))
        if protocol.keeps_last_row and self.keep_last:
            rows = list({items[row]: row for row in rows}.values())
        # A word's first row is then its most typical one, which gives its label for clustering.
        rows.sort(
            key=lambda row: (items[row], math.inf if math.isnan(ratings[row]) else -ratings[row], groups[row])
        )
        category_of = {items[row]: groups[row] for row in reversed(rows)}
        words = sorted(_interleaved(category_of)[:limit])
        if not 1 < len({category_of[word] for word in words}) < len(words):
            raise UsageError(
                "The items are all in one category, or each in its own, so scores are meaningless."
            )

        word_at = {word: i for i, word in enumerate(words)}
        rows = [row for row in rows if items[row] in word_at]
        categories = sorted({groups[row] for row in rows})
        category_at = {category: i for i, category in enumerate(categories)}
        cells = {row: (word_at[items[row]], category_at[groups[row]]) for row in rows}
        with_rating = [row for row in rows if not math.isnan(ratings[row])]
        row_of = {cell: row for row, cell in cells.items()}
        return ConceptSet(
            items=[Stimulus(text) for text in (*words, *categories)],
            first_rows=[row_of[word_at[word], category_at[category_of[word]]] for word in words],
            words=words,
            categories=categories,
            labels=np.array([category_at[category_of[word]] for word in words]),
            rated=np.array([cells[row] for row in with_rating], int).reshape(-1, 2),
            typicality=np.array([ratings[row] for row in with_rating], float),
            unit_length=protocol.standardises,
            rows=row_of,
            ceilings=self.ceilings if len(words) == len(category_of) else {},
            **self._item_set_fields(protocol, self.readouts),
        )


@dataclass(frozen=True, kw_only=True)
class ConceptSet(ItemSet):
    """Norms, ready to be scored. The items are the words and then the categories' names.

    Both are sorted, so that no score depends on the order of a file's rows. The units are the words.
    """

    words: Sequence[str]
    categories: Sequence[str]
    labels: Array
    rated: Array
    typicality: Array
    unit_length: bool
    rows: Mapping[tuple[int, int], int]
    """The task's row behind each (word, category)."""
    start: int = 0
    """The row of the vectors at which the condition's items begin."""

    takes = Concepts

    def digest(self) -> str:
        judgements = [array.tolist() for array in (self.labels, self.rated, self.typicality)]
        readout = self.readouts.get(None, Readout())
        return digest([self.words, self.categories, *judgements, readout.template, readout.pooling])

    def parts(self, static: bool = False) -> list[Part]:
        """Static vectors do not depend on the readout, so only the main condition has them."""
        conditions = [name for name in self.readouts if name is None or not static]
        return [replace(self, condition=name, start=i * len(self.items)) for i, name in enumerate(conditions)]

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        n = len(self.words)
        vectors = len(self.readouts) * len(self.items) * width
        # A layer's Gram and distance matrices and their temporaries, for each readout.
        return Footprint(4 * vectors, len(self.readouts) * 40 * (n**2 + n * width), n)

    def vocabulary(self) -> Sequence[str]:
        return self.words

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with words in place of row numbers, and the task's further columns."""
        row = self.rows.get((sample.get("item", -1), sample.get("category", -1)))
        extra = {} if row is None else {name: column[row] for name, column in self.columns.items()}
        names = {"item": self.words, "other": self.words, "category": self.categories}
        named = {key: names[key][value] if key in names else value for key, value in sample.items()}
        return named | ({"columns": extra} if extra else {})

    def units(self) -> int:
        return len(self.words)

    def covered(self, vectors: Vectors) -> Array:
        return vectors.present[self.start : self.start + self.units()]

    def sample(self, vectors: Vectors, draw: Draw) -> Concepts:
        names = self.start + self.units()
        ratings = np.isin(self.rated[:, 0], draw.rows)
        words, categories = self.rated[ratings].T
        items = vectors.every.derive(_words, self.start, self.units())
        if len(draw.rows) < len(items.vectors):
            items = items.subset(np.searchsorted(np.flatnonzero(self.covered(vectors)), draw.rows))
        # People's side is permuted, so the model's clusters need not be found again.
        return Concepts(
            items=items,
            labels=self.labels[draw.shuffled],
            names=vectors.every.vectors[names : names + len(self.categories)],
            rated=np.column_stack([np.searchsorted(draw.rows, words), categories]),
            typicality=self.typicality[ratings][draw.order(len(words))],
            k=len(np.unique(self.labels[self.covered(vectors)])),
            unit_length=self.unit_length,
            seed=draw.seed,
            options=draw.options,
            whole=draw.kind == "whole" and not draw.parent,
            explain=draw.explain,
        )


def _words(every: Representation, start: int, n: int) -> Representation:
    """The words that the model has vectors for. Every draw shares the work on them."""
    vectors = every.vectors[start : start + n]
    return Representation(vectors[~np.isnan(vectors[:, 0])])


def _interleaved(category_of: Mapping[str, str]) -> list[str]:
    """The words, two from each category in turn, so that any first few can still be clustered."""
    members = defaultdict(list)
    for word in sorted(category_of, key=digest):
        members[category_of[word]].append(word)
    twos = ([words[i : i + 2] for i in range(0, len(words), 2)] for _, words in sorted(members.items()))
    return [word for turn in zip_longest(*twos, fillvalue=[]) for two in turn for word in two]
