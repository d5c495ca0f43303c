"""What ratings and triplets share: each judgement compares a few items, and either can be what is resampled."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from align_eval.core import (
    Array,
    Design,
    Draw,
    Footprint,
    Metric,
    Options,
    Part,
    Protocol,
    Readout,
    Representation,
    UsageError,
    Vectors,
)
from align_eval.core._base import digest
from align_eval.tasks._kinds.items import Item, ItemData, ItemSet, as_stimulus
from align_eval.tasks._sampling import shuffled

Resample: TypeAlias = Literal["auto", "judgements", "items"]
_MOST_PER_ITEM = 10
"""With more judgements of each item, intervals that treat the judgements as independent are too narrow."""


@dataclass(frozen=True, kw_only=True)
class Comparisons(ItemData):
    """Rows in which people compared items, as a task loads them."""

    readout: Readout | None = None
    """The template in which words are shown, such as `Readout()`. Without one, items are shown as they are."""
    participants: Sequence[str] = ()
    """Who judged each row, if that is known."""
    resample: Resample = "auto"
    """What is resampled for the interval. `auto` takes the items if each was judged many times."""

    def _merge(
        self, table: Sequence[Sequence[Item]], width: int, protocol: Protocol, limit: int | None
    ) -> tuple[Array, Array, Array, dict[str, Any]]:
        """Make one judgement of the rows that hold the same items, in any order.

        It returns the rows that `limit` keeps, the numbers of their items, the number of each row's
        judgement, and the fields of a `ComparisonSet`. No score depends on the order of the rows.
        """
        if not len(table) or any(isinstance(row, str) or len(row) != width for row in table):
            raise UsageError(f"There must be at least one row, and every row needs {width} items.")
        if len(self.participants) not in (0, len(table)):
            raise UsageError("Every row needs a participant, if any has one.")
        if self.resample not in get_args(Resample):
            raise UsageError.unknown("value of resample", self.resample, get_args(Resample))
        distinct = {item for row in table for item in row}
        stimuli = {item: as_stimulus(item, protocol, self.readout, self.keep_case) for item in distinct}
        items = sorted(set(stimuli.values()), key=lambda item: (item.text, item.span or ()))
        number = {item: i for i, item in enumerate(items)}
        shown = np.array([[number[stimuli[item]] for item in row] for row in table])
        sets, judgements = np.unique(np.sort(shown), axis=0, return_inverse=True)
        by_item = self.resample == "items" or (self.resample == "auto" and _is_dense(sets, len(items)))
        rows = np.arange(len(shown))
        if limit is not None:
            kept = shuffled(range(len(items if by_item else sets)), "limit")[:limit]
            units = shown if by_item else judgements.reshape(-1, 1)
            if not len(rows := np.flatnonzero(np.isin(units, kept).all(axis=1))):
                raise UsageError(f"--limit {limit} leaves no judgement among the items that it keeps.")
        used, first, shown = np.unique(shown[rows], return_index=True, return_inverse=True)
        shown = shown.reshape(len(rows), -1)
        sets, sources, judgements = np.unique(np.sort(shown), axis=0, return_index=True, return_inverse=True)
        fields = self._item_set_fields(protocol, {None: self.readout} if self.readout else {}) | {
            "items": [items[i] for i in used],
            "first_rows": rows[first // width].tolist(),
            "design": Design(sets),
            "source_rows": rows[sources],
            "by_item": by_item,
            "needs": "vectors for words in context" if items[used[0]].span else "",
        }
        return rows, shown, judgements.ravel(), fields


def _is_dense(sets: Array, items: int) -> bool:
    """Whether the items, and not the judgements of them, are what was sampled."""
    whole_matrix = items >= 8 and len(sets) >= math.comb(items, 2)
    return whole_matrix or sets.size > _MOST_PER_ITEM * items


@dataclass(frozen=True, kw_only=True)
class ComparisonSet(ItemSet):
    """Distinct judgements, ready to be scored. The units are a condition's judgements, or else the items."""

    design: Design
    answers: Array
    """What people answered, for each judgement."""
    source_rows: Array
    """The task's first row for each judgement."""
    conditions: Mapping[str | None, Array]
    """The judgements of each condition."""
    by_item: bool
    needs: str = ""

    def parts(self, static: bool = False) -> list[Part]:
        return [replace(self, condition=name) for name in self.conditions]

    def units(self) -> int:
        return len(self.items if self.by_item else self.conditions[self.condition])

    def _among(self, items: Array) -> Array:
        """For each judgement of the condition, whether this mask holds all its items."""
        among = np.logical_and.reduce([items[column] for column in self.design.shown.T])
        return among[self.conditions[self.condition]]

    def covered(self, vectors: Vectors) -> Array:
        complete = self._among(vectors.present)
        if not self.by_item:
            return complete
        if not complete.any():
            return np.zeros(len(self.items), int)
        # The items that have vectors are weighted so that coverage is still the share of judgements.
        return vectors.present * (complete.mean() / vectors.present.mean())

    def sample(self, vectors: Vectors, draw: Draw) -> object:
        drawn = self._among(np.bincount(draw.rows, minlength=self.units()) > 0) if self.by_item else draw.rows
        rows = self.conditions[self.condition][drawn]
        answers = self.answers.take(rows[draw.order(len(rows))], axis=0)
        return self._sample(vectors.every, rows, answers, draw.explain)

    @abstractmethod
    def _sample(self, items: Representation, rows: Array, answers: Array, explain: bool) -> object:
        """What the metrics get for these rows of the design."""

    def digest(self) -> str:
        conditions = [(name, rows.tolist()) for name, rows in self.conditions.items()]
        judgements = self.design.shown.tolist(), self.answers.tolist()
        return digest([self._stimuli_to_digest(), *judgements, conditions, self.by_item])

    def footprint(self, metrics: Sequence[Metric], width: int) -> Footprint:
        entries, shown = len(self.items) * width, self.design.shown.size
        return Footprint(4 * entries + 16 * shown, 32 * entries + 400 * shown)

    def describe(self, condition: str | None, sample: Options) -> dict[str, Any]:
        values = dict(sample)
        if (judgement := values.pop("judgement", None)) is None:
            return values
        texts = [self.items[i].text for i in self.design.shown[judgement]]
        columns = {name: column[self.source_rows[judgement]] for name, column in self.columns.items()}
        values |= {name: columns.pop(name) for name in ("category", "group") if name in columns}
        names = dict(zip(("item", "other", "third"), texts, strict=False))
        return names | values | ({"columns": columns} if columns else {})
