"""Two kinds of task in which people compare stimuli: they rate pairs, or pick the odd one of three."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from align_eval.core import (
    Array,
    Ceiling,
    Dataset,
    Design,
    Draw,
    Footprint,
    Metric,
    Options,
    Part,
    Representation,
    Similarities,
    Stimulus,
    Triplets,
    Undefined,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.tasks._judgements import ceilings
from align_eval.tasks._judgements.family import Wording
from align_eval.tasks._judgements.items import Itemised, about
from align_eval.tasks._sampling import shuffled

Unit = Literal["auto", "judgements", "items"]
_MOST_PER_ITEM = 10
"""With more judgements of an item than this, resampling them as if they were independent covers too seldom."""


@dataclass(frozen=True, kw_only=True)
class _Comparisons(Dataset):
    shown: Sequence[Sequence[Stimulus]]
    """The stimuli of each row."""
    wording: Wording = field(default_factory=Wording)
    unit: Unit = "auto"
    """What is resampled."""
    ceiling: Ceiling | None = None
    """Unless set, it is computed from the rows, where they allow that."""

    def _merged(self, protocol: str, limit: int | None) -> "_Merged":
        """Rows that hold the same stimuli, in any order, become one judgement. Nothing depends on their order."""
        spelled = {
            item: self.wording.spelled(item, protocol) for item in {i for row in self.shown for i in row}
        }
        items = sorted(set(spelled.values()), key=lambda item: (item.text, item.span or ()))
        number = {item: i for i, item in enumerate(items)}
        shown = np.array([[number[spelled[item]] for item in row] for row in self.shown])
        sets = np.unique(np.sort(shown), axis=0)
        by_item = self.unit == "items" or (self.unit == "auto" and _is_dense(sets, len(items)))
        rows = np.arange(len(shown))
        if limit is not None:
            kept = shuffled(range(len(items if by_item else sets)), "limit")[:limit]
            units = (
                shown if by_item else np.unique(np.sort(shown), axis=0, return_inverse=True)[1].reshape(-1, 1)
            )
            if not len(rows := np.flatnonzero(np.isin(units, kept).all(axis=1))):
                raise UsageError(f"--limit {limit} leaves no judgement among the items that it keeps.")
        used, first, shown = np.unique(shown[rows], return_index=True, return_inverse=True)
        shown = shown.reshape(len(rows), -1)
        sets, sources, which = np.unique(np.sort(shown), axis=0, return_index=True, return_inverse=True)
        common = about(self) | {
            "items": [items[i] for i in used],
            "first_rows": rows[first // shown.shape[1]].tolist(),
            "wording": self.wording,
            "protocol": protocol,
            "design": Design(sets),
            "sources": rows[sources],
            "by_item": by_item,
        }
        return _Merged(rows, shown, which.ravel(), common)


class _Merged(NamedTuple):
    rows: Array
    """The task's rows that are kept."""
    shown: Array
    """Their items, by number."""
    which: Array
    """Their judgement, by number."""
    common: dict[str, Any]


def _is_dense(sets: Array, items: int) -> bool:
    """Whether the items, and not the judgements of them, are what was sampled."""
    whole_matrix = items >= 8 and len(sets) >= math.comb(items, 2)
    return whole_matrix or sets.size > _MOST_PER_ITEM * items


@dataclass(frozen=True, kw_only=True)
class Ratings(_Comparisons):
    """Pairs of stimuli, one row for each rating."""

    ratings: Sequence[float]
    """Higher is more similar."""
    participants: Sequence[str] = ()
    parts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The rows of each condition, if there are several."""

    def under(self, protocol: str, limit: int | None) -> "RatedPairs":
        rows, _, which, common = self._merged(protocol, limit)
        ratings, ceiling = np.asarray(self.ratings, float)[rows], self.ceiling
        if self.participants:
            # Each person counts once, however often they rated a pair.
            people = np.unique(np.array(self.participants)[rows], return_inverse=True)[1]
            cells, cell = np.unique(np.column_stack([which, people]), axis=0, return_inverse=True)
            ratings = _means(cell.ravel(), ratings)
            ceiling = ceiling or ceilings.of_ratings(cells, ratings)
        means = _means(cells[:, 0] if self.participants else which, ratings)
        if not np.ptp(means):
            raise UsageError("All the pairs have the same mean rating, so nothing can correlate with them.")
        parts: dict[str | None, Array] = {
            name: np.unique(which[np.isin(rows, some)]) for name, some in self.parts.items()
        }
        return RatedPairs(
            answers=means, subsets=parts or {None: np.arange(len(means))}, ceiling=ceiling, **common
        )


def _means(groups: Array, values: Array) -> Array:
    # Rounded, so that equal means stay tied in whatever order they were summed.
    return np.array([float(f"{mean:z.12g}") for mean in np.bincount(groups, values) / np.bincount(groups)])


@dataclass(frozen=True, kw_only=True)
class Trials(_Comparisons):
    """Three stimuli in each row, of which a person chose the last as the odd one out."""

    participants: Sequence[str] = ()

    def under(self, protocol: str, limit: int | None) -> "ChosenTriplets":
        rows, shown, which, common = self._merged(protocol, limit)
        # Homonyms can put one word into a triplet twice. Either place then stands for the same choice.
        chosen = (np.sort(shown) == shown[:, 2:]).argmax(axis=1)
        choices = np.zeros((which.max() + 1, 3))
        np.add.at(choices, (which, chosen), 1)
        people = np.array(self.participants)[rows] if self.participants else np.arange(len(rows))
        ceiling = self.ceiling or ceilings.of_choices(which, chosen, people)
        return ChosenTriplets(
            answers=choices, subsets={None: np.arange(len(choices))}, ceiling=ceiling, **common
        )


@dataclass(frozen=True, kw_only=True)
class _Compared(Itemised):
    metric: ClassVar[str]
    """The one that the ceiling is for."""
    design: Design
    answers: Array
    sources: Array
    """The task's first row for each judgement."""
    subsets: Mapping[str | None, Array]
    """The judgements of each condition."""
    by_item: bool
    ceiling: Ceiling | None

    def parts(self, static: bool = False) -> list[Part]:
        return [_Subset(self, condition) for condition in self.subsets]

    def judged(self, items: Representation, rows: Array, draw: Draw) -> object:
        raise NotImplementedError

    def digest(self) -> str:
        subsets = [(name, rows.tolist()) for name, rows in self.subsets.items()]
        return digest(
            [self._described(), self.design.shown.tolist(), self.answers.tolist(), subsets, self.by_item]
        )

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        entries, shown = len(self.items) * width, self.design.shown.size
        return Footprint(4 * entries + 16 * shown, 32 * entries + 400 * shown)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        own = dict(sample)
        if (at := own.pop("judgement", None)) is None:
            return own
        texts = [self.items[i].text for i in self.design.shown[at]]
        extra = {name: column[self.sources[at]] for name, column in self.columns.items()}
        own |= {name: extra.pop(name) for name in ("category", "group") if name in extra}
        names = dict(zip(("item", "other", "third"), texts, strict=False))
        return names | own | ({"columns": extra} if extra else {})

    def _answers(self, rows: Array, draw: Draw) -> Array:
        return self.answers.take(rows[draw.order(len(rows))], axis=0)


class RatedPairs(_Compared):
    takes, metric = Similarities, "similarity_rho"

    def judged(self, items: Representation, rows: Array, draw: Draw) -> Similarities:
        if items.derive(_ignores_context, self._one_word_twice):
            raise Undefined("the model gives a word the same vector in every context")
        ratings = self._answers(rows, draw)
        return Similarities(items=items, design=self.design, rows=rows, ratings=ratings, explain=draw.explain)

    @cached_property
    def _one_word_twice(self) -> Design:
        """The pairs that show one word in two contexts."""
        words = np.array([item.target if item.span else "" for item in self.items])
        first, second = self.design.shown.T
        return Design(
            self.design.shown[(first != second) & (words[first] == words[second]) & (words[first] != "")]
        )


def _ignores_context(model: Representation, pairs: Design) -> bool:
    """Most and not all, since a tokenizer may cut a word otherwise at the start of a sentence."""
    first, second = model.vectors[pairs.shown.T]
    gaps = np.linalg.norm(first - second, axis=1) / np.linalg.norm(first, axis=1)
    return bool((gaps <= 1e-5).sum() > (gaps > 1e-5).sum())


class ChosenTriplets(_Compared):
    takes, metric = Triplets, "odd_one_out"

    def judged(self, items: Representation, rows: Array, draw: Draw) -> Triplets:
        choices = self._answers(rows, draw)
        return Triplets(items=items, design=self.design, rows=rows, choices=choices, explain=draw.explain)


class _Subset(Part):
    """The judgements of one condition. Its units are those, or else the task's items."""

    def __init__(self, data: _Compared, condition: str | None) -> None:
        self._data, self.condition, self._rows = data, condition, data.subsets[condition]
        self.ceilings = {data.metric: data.ceiling} if data.ceiling else {}
        self.needs = "vectors for words in context" if data.items[0].span else ""

    def units(self) -> int:
        return len(self._data.items if self._data.by_item else self._rows)

    def _among(self, items: Array) -> Array:
        return np.logical_and.reduce([items[column] for column in self._data.design.shown.T])[self._rows]

    def covered(self, vectors: Vectors) -> Array:
        whole = self._among(vectors.present)
        if not self._data.by_item:
            return whole
        # Every item that is there counts for so much that coverage is the share of judgements.
        return (
            vectors.present * (whole.mean() / vectors.present.mean()) if whole.any() else 0 * vectors.present
        )

    def sample(self, vectors: Vectors, draw: Draw) -> object:
        drawn = draw.rows
        if self._data.by_item:
            drawn = self._among(np.bincount(draw.rows, minlength=self.units()) > 0)
        return self._data.judged(vectors.every, self._rows[drawn], draw)
