"""Texts on which two models are compared."""

import math
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from align_eval.core import (
    Array,
    Dataset,
    Draw,
    Footprint,
    Judgements,
    Memo,
    Metric,
    Options,
    Pair,
    Part,
    Stimulus,
    Traits,
    UsageError,
    Vectors,
    Workload,
)
from align_eval.core._base import digest, normalised
from align_eval.tasks._kinds.items import dataset_fields

_COPIES = 8
"""Bytes for each entry of the vectors: they, and a half or permutation of them, in float32."""
_LONG_JOB = 2500
"""Beyond so many items, a metric that states no cost but can work in pieces is given all the workers."""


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
        position: dict[str, int] = {}

        def positions(column: Sequence[str], rows: Array) -> Array:
            return np.array(
                [position.setdefault(normalised(column[row]), len(position)) for row in rows], int
            )

        kept = [(condition, _first_rows(condition, limit)) for condition in self.conditions]
        intact = [positions(condition.texts, rows) for condition, rows in kept]
        shared, parts = len(position), []
        for (condition, rows), texts in zip(kept, intact, strict=True):
            perturbed = None if condition.perturbed is None else positions(condition.perturbed, rows)
            number: dict[str, int] = {}
            groups = None
            if condition.groups is not None:
                groups = np.array([number.setdefault(condition.groups[row], len(number)) for row in rows])
            parts.append(
                ConditionPart(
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
        return SentenceSet(list(position), shared, parts, **dataset_fields(self))


@dataclass(frozen=True, kw_only=True)
class ConditionPart(Part):
    """A condition, ready to be scored. Its texts are positions in `SentenceSet.texts`."""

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
    """Sentences, ready to be scored: normalised, cut to `--limit`, and each encoded once."""

    texts: Sequence[str]
    """Every distinct text. The first `intact_count` go to both models, the rest to the model under test alone."""
    intact_count: int
    conditions: Sequence[ConditionPart]

    takes = Pair
    reference = None

    def digest(self) -> str:
        arrays = [(part.condition, part.texts, part.perturbed, part.groups) for part in self.conditions]
        return digest([self.texts, [[np.asarray(value).tolist() for value in row] for row in arrays]])

    def stimuli(self) -> list[Stimulus]:
        return list(self._stimuli)

    @cached_property
    def _stimuli(self) -> list[Stimulus]:
        return [Stimulus(text) for text in self.texts]

    def shared(self) -> int:
        return self.intact_count

    def parts(self, static: bool = False) -> Sequence[ConditionPart]:
        return self.conditions

    def listings(self) -> dict[str, list[Stimulus]]:
        return {"Sentences": self.stimuli()}

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        traits, entries = [Traits.of(metric) for metric in metrics], len(self.texts) * width
        perturbed = any(part.perturbed is not None for part in self.conditions)
        work = Workload([part.matrix_sizes for part in self.conditions], perturbed, len(self.texts), width)
        largest = max(map(max, work.matrices))
        costs = [cost(work) for cost in dict.fromkeys(trait.cost for trait in traits) if cost]
        costs.append(_assumed_cost([trait for trait in traits if not trait.cost], work))
        held, working, _, per_side, per_link = np.sum(costs, axis=0).tolist()
        derived = (max(trait.holds for trait in traits) - _COPIES) * entries
        # A thread holds the work on a permuted model of its own, and three blocks of float64 rows.
        working += 1.3 * derived + 24 * min(largest, 512) * width
        return Footprint(held + derived + _COPIES * entries, working, largest, per_side, per_link)

    def intact(self, condition: str | None) -> ConditionPart | None:
        """For a perturbed condition, the one in which both models see its texts intact."""
        own = self._named(condition)
        plain = (other for other in self.conditions if other.perturbed is None and own.perturbed is not None)
        return next((other for other in plain if np.array_equal(other.texts, own.texts)), None)

    def origin(self, shown: Stimulus) -> str:
        position = self.texts.index(shown.text)
        for part in self.conditions:
            for column in (part.texts, part.perturbed):
                if column is not None and (column == position).any():
                    row = int(part.rows[np.argmax(column == position)])
                    described = self.origins and self._is_described(part)
                    return self.origins[row] if described else f"item {row + 1}"
        raise LookupError(shown)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        """A per-item result with texts in place of row numbers, and the task's further columns."""
        part, described = self._named(condition), dict(sample)
        if part.averaged:
            return described | {"group": part.group_names[sample["group"]]}
        for key in sample.keys() & {"item", "other"}:
            at = int(sample[key])
            described[key] = self.texts[part.texts[at]]
            if part.perturbed is not None:
                described[f"{key}_perturbed"] = self.texts[part.perturbed[at]]
            if self.columns and self._is_described(part):
                row = part.rows[at]
                described[f"{key}_columns"] = {name: column[row] for name, column in self.columns.items()}
        return described

    def _named(self, name: str | None) -> ConditionPart:
        return next(part for part in self.conditions if part.condition == name)

    def _is_described(self, part: ConditionPart) -> bool:
        """Whether the task's origins and columns, which follow its first condition, fit this one too."""
        return np.array_equal(part.texts, self.conditions[0].texts)


def _assumed_cost(traits: Sequence[Traits], work: Workload) -> Footprint:
    """The cost of the metrics that state none: a few values for each pair of items, and their products."""
    held = working = operations = 0
    if any(trait.squares for trait in traits):
        pairs = [sum(math.comb(n, 2) for n in sizes) for sizes in work.matrices]
        held, working = 10 * sum(pairs), 10 * sum(pairs) + 8 * max(pairs)
    if any(trait.together for trait in traits):
        operations = sum(n * n * work.width for sizes in work.matrices for n in sizes if n > _LONG_JOB)
    return Footprint(held, working, per_side=operations)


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
