"""One kind of task: words in categories, with people's ratings of how typical they are."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from itertools import zip_longest
from typing import Any

import numpy as np

from align_eval.core._base import Array, Options, UsageError, digest, lower, normalised
from align_eval.core._data import Ceiling, Dataset, Footprint, Judgements, Part, Readout
from align_eval.core._draws import Draw, Vectors
from align_eval.core._metrics import Metric, Representation
from align_eval.core._models import Stimulus
from align_eval.core._protocol import Protocol


@dataclass(frozen=True)
class Norms(Dataset):
    """Words in categories, one row for each membership."""

    items: Sequence[str]
    categories: Sequence[str]
    typicality: Sequence[float] | None = None
    """Higher is more typical. NaN marks a row with no rating."""
    _: KW_ONLY
    readouts: Mapping[str | None, Readout] = field(default_factory=lambda: {None: Readout()})
    """The readout of each condition. The main scores come from condition `None`."""
    keep_case: bool = False
    """The language capitalises nouns, so `fair` leaves the spelling alone."""
    keep_last: bool = False
    """Under `paper`, an item that is listed twice keeps only its last row."""
    ceilings: Mapping[str, Ceiling] = field(default_factory=dict)
    """The noise ceilings of the whole set, by the name of the metric."""

    def under(self, protocol: str, limit: int | None) -> "ConceptSet":
        return ConceptSet.of(self, Protocol(protocol), limit)


@dataclass(frozen=True, kw_only=True)
class Concepts:
    """One layer's vectors for a task's words, with people's judgements of them."""

    items: Representation
    """One row for each distinct word."""
    labels: Array
    """Each word's category, as a row of `names`."""
    names: Array
    """The vector of each category's name; NaN where the model has none."""
    rated: Array
    """For each rating, the word's row in `items` and the category's row in `names` (ratings x 2)."""
    typicality: Array
    """The ratings. Higher is more typical."""
    k: int
    """How many categories the whole sample has."""
    unit_length: bool = False
    """Whether the protocol standardises each dimension over the words, and then compares unit vectors."""
    seed: int = 0
    options: Options = field(default_factory=dict)
    """The options of the task and its metrics."""
    whole: bool = True
    """False on a half or a permutation, where only values are kept, so that costly details can be left out."""
    explain: bool = False
    """Whether to fill in `Score.samples`."""


@dataclass(frozen=True)
class ConceptSet(Judgements):
    """Words and categories are sorted, so that no score depends on the order of a file's rows."""

    words: Sequence[str]
    categories: Sequence[str]
    labels: Array
    rated: Array
    typicality: Array
    readouts: Mapping[str | None, Readout]
    protocol: Protocol
    rows: Mapping[tuple[int, int], int]
    """The task's row behind each (word, category)."""
    ceilings: Mapping[str, Ceiling]

    takes = Concepts

    @classmethod
    def of(cls, norms: Norms, protocol: Protocol, limit: int | None) -> "ConceptSet":
        folded = protocol.lowers_case and not norms.keep_case
        items, groups = (
            [normalised(lower(text) if folded else text) for text in column]
            for column in (norms.items, norms.categories)
        )
        ratings = [math.nan] * len(items) if norms.typicality is None else list(norms.typicality)
        if not len(items) == len(groups) == len(ratings) or not all(items) or not all(groups):
            raise UsageError("Every row needs an item, a category and, if any has one, a typicality.")
        rows = list(range(len(items)))
        if protocol.keeps_last_row and norms.keep_last:
            rows = list({items[row]: row for row in rows}.values())
        # A word's first row is then its most typical one, which gives its label for clustering.
        rows.sort(
            key=lambda row: (items[row], math.inf if math.isnan(ratings[row]) else -ratings[row], groups[row])
        )
        home = {items[row]: groups[row] for row in reversed(rows)}
        words = sorted(_spread(home)[:limit])
        if not 1 < len({home[word] for word in words}) < len(words):
            raise UsageError(
                "The items are all in one category, or each in its own, so scores are meaningless."
            )

        word_at = {word: i for i, word in enumerate(words)}
        rows = [row for row in rows if items[row] in word_at]
        categories = sorted({groups[row] for row in rows})
        category_at = {category: i for i, category in enumerate(categories)}
        cells = {row: (word_at[items[row]], category_at[groups[row]]) for row in rows}
        with_rating = [row for row in rows if not math.isnan(ratings[row])]
        return cls(
            words,
            categories,
            labels=np.array([category_at[home[word]] for word in words]),
            rated=np.array([cells[row] for row in with_rating], int).reshape(-1, 2),
            typicality=np.array([ratings[row] for row in with_rating], float),
            readouts=norms.readouts,
            protocol=protocol,
            rows={cell: row for row, cell in cells.items()},
            ceilings=norms.ceilings if len(words) == len(home) else {},
            **{each.name: getattr(norms, each.name) for each in fields(Dataset)},
        )

    def digest(self) -> str:
        judgements = [array.tolist() for array in (self.labels, self.rated, self.typicality)]
        readout = self.readouts.get(None, Readout())
        return digest([self.words, self.categories, *judgements, readout.template, readout.pooling])

    def _shown_in(self, readout: Readout) -> list[Stimulus]:
        """The words, then the categories' names."""
        return [readout.stimulus(word) for word in (*self.words, *self.categories)]

    def stimuli(self) -> list[Stimulus]:
        return [shown for readout in self.readouts.values() for shown in self._shown_in(readout)]

    def static_stimuli(self) -> list[Stimulus]:
        return self._shown_in(Readout.static(self.protocol))

    def parts(self, static: bool = False) -> list[Part]:
        """Static vectors do not depend on the readout, so only the main condition has them."""
        conditions = [name for name in self.readouts if name is None or not static]
        each = len(self.words) + len(self.categories)
        return [
            _Reading(data=self, start=i * each, condition=name, ceilings=self.ceilings)
            for i, name in enumerate(conditions)
        ]

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        n = len(self.words)
        vectors = len(self.readouts) * (n + len(self.categories)) * width
        # A layer's Gram and distance matrices and their temporaries, for each readout.
        return Footprint(4 * vectors, len(self.readouts) * 40 * (n**2 + n * width), n)

    def listings(self) -> dict[str, list[Stimulus]]:
        return {f"In {r.template!r}, pooling {r.pooling}": self._shown_in(r) for r in self.readouts.values()}

    def vocabulary(self) -> Sequence[str]:
        return self.words

    def origin(self, shown: Stimulus) -> str:
        rows = (row for (word, _), row in self.rows.items() if self.words[word] == shown.target)
        return next((self.origins[row] for row in rows if self.origins), "an item")

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with words in place of row numbers, and the task's further columns."""
        row = self.rows.get((sample.get("item", -1), sample.get("category", -1)))
        extra = {} if row is None else {name: column[row] for name, column in self.columns.items()}
        names = {"item": self.words, "other": self.words, "category": self.categories}
        own = {key: names[key][value] if key in names else value for key, value in sample.items()}
        return own | ({"columns": extra} if extra else {})


@dataclass(frozen=True, kw_only=True)
class _Reading(Part):
    """The words in one readout, whose vectors begin at the row `start`."""

    data: ConceptSet
    start: int
    condition: str | None
    ceilings: Mapping[str, Ceiling] = field(default_factory=dict)

    def units(self) -> int:
        return len(self.data.words)

    def covered(self, vectors: Vectors) -> Array:
        return vectors.present[self.start : self.start + self.units()]

    def sample(self, vectors: Vectors, draw: Draw) -> Concepts:
        data, names = self.data, self.start + self.units()
        ratings = np.isin(data.rated[:, 0], draw.rows)
        words, categories = data.rated[ratings].T
        items = vectors.every.derive(_words, self.start, self.units())
        if len(draw.rows) < len(items.vectors):
            items = items.subset(np.searchsorted(np.flatnonzero(self.covered(vectors)), draw.rows))
        # People's side is permuted, so the model's clusters need not be found again.
        return Concepts(
            items=items,
            labels=data.labels[draw.shuffled],
            names=vectors.every.vectors[names : names + len(data.categories)],
            rated=np.column_stack([np.searchsorted(draw.rows, words), categories]),
            typicality=data.typicality[ratings][draw.order(len(words))],
            k=len(np.unique(data.labels[self.covered(vectors)])),
            unit_length=data.protocol.standardises,
            seed=draw.seed,
            options=draw.options,
            whole=draw.kind == "whole" and not draw.parent,
            explain=draw.explain,
        )


def _words(every: Representation, start: int, n: int) -> Representation:
    """Those that the model has vectors for. Every draw shares the work on them."""
    vectors = every.vectors[start : start + n]
    return Representation(vectors[~np.isnan(vectors[:, 0])], device=every.device)


def _spread(home: Mapping[str, str]) -> list[str]:
    """The words, two from each category in turn, so that any first few can still be clustered."""
    members = defaultdict(list)
    for word in sorted(home, key=digest):
        members[home[word]].append(word)
    twos = ([words[i : i + 2] for i in range(0, len(words), 2)] for _, words in sorted(members.items()))
    return [word for turn in zip_longest(*twos, fillvalue=[]) for two in turn for word in two]
