"""One kind of task: texts on which two models are compared."""

import math
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from align_eval.core._base import Array, Options, UsageError, digest, normalised
from align_eval.core._data import Dataset, Footprint, Judgements, Part
from align_eval.core._draws import Draw, Vectors
from align_eval.core._metrics import Memo, Metric, Representation, Traits
from align_eval.core._models import Stimulus

MOST_KEPT = 2500
"""The built-in metrics keep the ranked distances of so many items. Beyond that they work in tiles."""

# Bytes for each pair of items i < j.
_RANKED = 10  # a model's distance, rank and reach
_SORTING = 8  # its sort keys, until it is ranked
_CROSS = 110  # ranking the intact-to-perturbed distances, in both orders
_COPIES = 8  # bytes for each entry of the vectors: they, and a half or permutation of them, in float32
_TILED = 50e6  # further bytes for a matrix in tiles: its bins, and the tiles in hand


@dataclass(frozen=True)
class Condition:
    """One set of texts on which two models are compared."""

    name: str | None
    texts: Sequence[str]
    _: KW_ONLY
    perturbed: Sequence[str] | None = None
    """What the model under test gets in place of each text. The reference still gets `texts`."""
    groups: Sequence[str] | None = None
    """Each text's group. The score is then the mean over groups, and groups are what is resampled."""
    skip: Collection[str] = ()
    """Metrics of the task that are not scored in this condition."""


@dataclass(frozen=True)
class Sentences(Dataset):
    """Texts on which two models are compared. `origins` and `columns` describe the first condition's rows."""

    conditions: Sequence[Condition]

    def under(self, protocol: str, limit: int | None) -> "SentenceSet":
        return SentenceSet.of(self, limit)


@dataclass(frozen=True)
class Pair:
    """Two models' vectors for the same items: `a` is the reference and `b` the model under test."""

    a: Representation
    b: Representation
    _: KW_ONLY
    b_intact: Representation | None = None
    """In a perturbed condition, where `b` holds the perturbed texts' vectors, those of the intact texts."""
    memo: Memo = field(default_factory=Memo)
    """For work on both models, such as a fitted map, that the task's conditions share."""
    explain: bool = False
    """Whether to fill in `Score.samples`."""
    options: Options = field(default_factory=dict)
    """The options of the task and its metrics."""


@dataclass(frozen=True, kw_only=True)
class Contrast(Part):
    """A condition whose texts are positions in `SentenceSet.texts`."""

    condition: str | None
    texts: Array
    perturbed: Array | None
    groups: Array | None
    """Each text's group, numbered in order of appearance."""
    group_names: Sequence[str]
    skip: Collection[str]
    averaged: bool
    symmetric: bool
    rows: Array
    """The condition's rows that `--limit` kept."""

    @property
    def matrix_sizes(self) -> list[int]:
        return [len(self.texts)] if self.groups is None else np.bincount(self.groups).tolist()

    def units(self) -> int:
        return len(self.group_names) or len(self.texts)

    def permutations(self, resamples: int) -> int:
        """The more texts, the less one permutation's score varies, and the more it costs."""
        return min(max(3000 // len(self.texts), 1), 2 * resamples)

    def _known(self, vectors: Vectors, rows: Array | slice) -> Array:
        assert vectors.reference
        known = vectors.reference.present[self.texts[rows]] & vectors.present[self.texts[rows]]
        return known if self.perturbed is None else known & vectors.present[self.perturbed[rows]]

    def covered(self, vectors: Vectors) -> Array:
        known = self._known(vectors, slice(None))
        return known if self.groups is None else np.bincount(self.groups, known) / np.bincount(self.groups)

    def sample(self, vectors: Vectors, draw: Draw) -> Pair:
        assert vectors.reference
        # A group's fitted maps are not needed again, and there are many groups.
        rows, shuffled, memo = draw.rows, draw.shuffled, vectors.memo if self.groups is None else Memo()
        if self.groups is not None:
            members = np.flatnonzero(self.groups == (group := int(draw.rows[0])))
            rows = members[self._known(vectors, members)]
            shuffled = rows[draw.order(len(rows), group)]
        a, b = vectors.reference.take(self.texts[rows]), vectors.take(self.texts[shuffled])
        pair = Pair(a, b, memo=memo, explain=draw.explain, options=draw.options)
        if self.perturbed is None:
            return pair
        return replace(pair, b=vectors.take(self.perturbed[shuffled]), b_intact=b)


@dataclass(frozen=True)
class SentenceSet(Judgements):
    """Sentences as they are scored: normalised, cut to `--limit`, and each encoded once."""

    texts: Sequence[str]
    """Every distinct text. The first `intact_count` go to both models, the rest to the model under test alone."""
    intact_count: int
    contrasts: Sequence[Contrast]

    takes = Pair
    reference = None

    @classmethod
    def of(cls, sentences: Sentences, limit: int | None) -> "SentenceSet":
        position: dict[str, int] = {}

        def positions(column: Sequence[str], rows: Array) -> Array:
            return np.array(
                [position.setdefault(normalised(column[row]), len(position)) for row in rows], int
            )

        kept = [(condition, _first_rows(condition, limit)) for condition in sentences.conditions]
        intact = [positions(condition.texts, rows) for condition, rows in kept]
        shared, contrasts = len(position), []
        for (condition, rows), texts in zip(kept, intact, strict=True):
            perturbed = None if condition.perturbed is None else positions(condition.perturbed, rows)
            number: dict[str, int] = {}
            groups = None
            if condition.groups is not None:
                groups = np.array([number.setdefault(condition.groups[row], len(number)) for row in rows])
            contrasts.append(
                Contrast(
                    condition=condition.name,
                    texts=texts,
                    perturbed=perturbed,
                    groups=groups,
                    group_names=list(number),
                    skip=condition.skip,
                    averaged=groups is not None,
                    symmetric=perturbed is None,
                    rows=rows,
                )
            )
        if "" in position or shared < 3:
            raise UsageError(
                "Comparing two models takes at least three different texts, and none may be empty."
            )
        about = {each.name: getattr(sentences, each.name) for each in fields(Dataset)}
        return cls(list(position), shared, contrasts, **about)

    def digest(self) -> str:
        arrays = [(c.condition, c.texts, c.perturbed, c.groups) for c in self.contrasts]
        return digest([self.texts, [[np.asarray(part).tolist() for part in parts] for parts in arrays]])

    def stimuli(self) -> list[Stimulus]:
        return list(self._stimuli)

    @cached_property
    def _stimuli(self) -> list[Stimulus]:
        return [Stimulus(text) for text in self.texts]

    def shared(self) -> int:
        return self.intact_count

    def parts(self, static: bool = False) -> Sequence[Contrast]:
        return self.contrasts

    def listings(self) -> dict[str, list[Stimulus]]:
        return {"Sentences": self.stimuli()}

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        traits, entries = [Traits.of(metric) for metric in metrics], len(self.texts) * width
        sizes = [contrast.matrix_sizes for contrast in self.contrasts]
        largest = max(map(max, sizes))
        kept = (
            largest if any(each.squares for each in traits) else MOST_KEPT
        )  # as a large sample's half may be
        pairs = [sum(math.comb(min(n, kept), 2) for n in some) for some in sizes]
        perturbed = any(contrast.perturbed is not None for contrast in self.contrasts)
        ranked = (_RANKED + 8 * perturbed) * sum(pairs)
        derived = (max(each.holds for each in traits) - _COPIES) * entries
        # A thread holds the work on a permuted model of its own, and three blocks of float64 rows.
        working = ranked + 1.3 * derived + 24 * min(largest, 512) * width
        sorting = (_CROSS if perturbed else _SORTING) * max(pairs)
        held = ranked + derived + _COPIES * entries
        tiled = [n for some in sizes for n in some if n > MOST_KEPT and any(each.together for each in traits)]
        if not tiled:
            return Footprint(held, working + sorting, largest)
        surveying = 2 * min(largest, 2**27 / largest) ** 2 + 8192 * largest  # mirror images, and two strips
        # Two passes in float32 count as one in float64. The rest takes as long as so many operations.
        squares = sum(n * n for n in tiled)
        per_side = squares * ((1 if largest**2 < 2**27 else 1.5) * width + 600)
        return Footprint(
            held + _TILED * len(sizes) + 8 * entries,
            working + max(sorting, surveying),
            largest,
            per_side,
            200 * squares,
        )

    def intact(self, condition: str | None) -> Contrast | None:
        """For a perturbed condition, the one in which both models see its texts intact."""
        own = self._named(condition)
        plain = (other for other in self.contrasts if other.perturbed is None and own.perturbed is not None)
        return next((other for other in plain if np.array_equal(other.texts, own.texts)), None)

    def origin(self, shown: Stimulus) -> str:
        position = self.texts.index(shown.text)
        for contrast in self.contrasts:
            for column in (contrast.texts, contrast.perturbed):
                if column is not None and (column == position).any():
                    row = int(contrast.rows[np.argmax(column == position)])
                    described = self.origins and self._is_described(contrast)
                    return self.origins[row] if described else f"item {row + 1}"
        raise LookupError(shown)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with texts in place of row numbers, and the task's further columns."""
        contrast, described = self._named(condition), dict(sample)
        if contrast.averaged:
            return described | {"group": contrast.group_names[sample["group"]]}
        for key in sample.keys() & {"item", "other"}:
            at = int(sample[key])
            described[key] = self.texts[contrast.texts[at]]
            if contrast.perturbed is not None:
                described[f"{key}_perturbed"] = self.texts[contrast.perturbed[at]]
            if self.columns and self._is_described(contrast):
                row = contrast.rows[at]
                described[f"{key}_columns"] = {name: column[row] for name, column in self.columns.items()}
        return described

    def _named(self, name: str | None) -> Contrast:
        return next(contrast for contrast in self.contrasts if contrast.condition == name)

    def _is_described(self, contrast: Contrast) -> bool:
        """Whether the task's origins and columns, which follow its first condition, fit this one too."""
        return np.array_equal(contrast.texts, self.contrasts[0].texts)


def _first_rows(condition: Condition, limit: int | None) -> Array:
    """The first `limit` rows, or the rows of the first `limit` groups."""
    if any(
        len(column) != len(condition.texts) for column in (condition.perturbed, condition.groups) if column
    ):
        raise UsageError(f"The columns of the condition '{condition.name}' differ in length.")
    if condition.groups is None:
        return np.arange(len(condition.texts))[:limit]
    first = set(list(dict.fromkeys(condition.groups))[:limit])
    return np.flatnonzero([group in first for group in condition.groups])
